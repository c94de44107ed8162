//! Checks what is sent over OTLP, until a signal comes or a command ends.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::sync::Notify;

use crate::cli::report;
use crate::cli::signals::Signals;
use crate::net::{ListenAddress, ServerSettings};
use crate::otlp::Batch;
use crate::pipeline::{Host, Meter, Pipeline, Processor, Routes, Unprocessable};
use crate::receivers::serve_otlp;
use crate::semconv::check::{Checker, Outcome};

/// How long requests under way have to finish, and a command has to stop.
const GRACE: Duration = Duration::from_secs(5);
const SETTING: &str = "--listen";
const VARIABLES: &str = "OTEL_EXPORTER_OTLP_";
/// Settings for the real backend, which would send telemetry past the check or keep it from connecting.
const REPLACED: [&str; 5] = ["ENDPOINT", "INSECURE", "CERTIFICATE", "CLIENT_KEY", "HEADERS"];

pub struct Live {
    sink: Arc<Sink>,
    address: SocketAddr,
    host: Host,
}

struct Sink {
    checker: Mutex<Checker<'static>>,
    arrival: Notify,
    /// How many exports were refused, and the path of the last.
    refused: Mutex<(usize, String)>,
}

impl Processor for Arc<Sink> {
    fn process(&self, batch: &mut Batch) -> Result<(), Unprocessable> {
        self.checker.lock().check(batch, "otlp");
        self.arrival.notify_one();
        Ok(())
    }
}

impl Live {
    pub fn start(checker: Checker<'static>, address: Option<&ListenAddress>) -> Result<Self> {
        let any_port = ListenAddress { host: Ipv4Addr::LOCALHOST.to_string(), port: 0 };
        let server = ServerSettings::plain(SETTING, address.cloned().unwrap_or(any_port));
        let sink = Arc::new(Sink {
            checker: Mutex::new(checker),
            arrival: Notify::new(),
            refused: Mutex::default(),
        });
        let routes = Routes::new(|signal| {
            let mut pipeline = Pipeline::default();
            pipeline.add_processor("check", signal, Box::new(sink.clone()), &Meter::default());
            vec![Arc::new(pipeline)]
        });
        let (host, witness) = (Host::default(), sink.clone());
        let on_refusal = move |path: &str| {
            let mut refused = witness.refused.lock();
            *refused = (refused.0 + 1, path.to_owned());
        };
        serve_otlp(&host, server, &routes, on_refusal)?;
        host.let_data_flow();
        Ok(Self { sink, address: host.address(SETTING).context("no address was bound")?, host })
    }

    pub async fn until_stopped(self, idle_timeout: Option<Duration>) -> Result<(Outcome, Option<String>)> {
        let mut signals = Signals::listen()?;
        report(format_args!(
            "listening on {} for OTLP/gRPC and OTLP/HTTP; Ctrl-C ends the check\n",
            self.address
        ));
        let limit = idle_timeout.unwrap_or(Duration::MAX);
        let silence =
            async { while tokio::time::timeout(limit, self.sink.arrival.notified()).await.is_ok() {} };
        tokio::select! {
            () = signals.stop() => {}
            () = silence => {}
        }
        let hint = format!("point OTEL_EXPORTER_OTLP_ENDPOINT at http://{}", self.address);
        self.finish(None, &hint).await
    }

    /// Unless the command `may_print`, its output goes to standard error, and leaves a report parseable.
    pub async fn around(
        self,
        program: &OsStr,
        arguments: &[OsString],
        may_print: bool,
    ) -> Result<(Outcome, Option<String>)> {
        let mut command = Command::new(program);
        let is_replaced =
            |name: &str| name.starts_with(VARIABLES) && REPLACED.iter().any(|end| name.ends_with(end));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_replaced)) {
            command.env_remove(name);
        }
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        command.env(format!("{VARIABLES}ENDPOINT"), format!("http://{address}"));
        command.env(format!("{VARIABLES}INSECURE"), "true").args(arguments);
        if !may_print {
            command.stdout(io::stderr());
        }
        let program = program.display();
        let mut signals = Signals::listen()?;
        let mut child = command.spawn().with_context(|| format!("cannot run `{program}`"))?;
        let failure = tokio::select! {
            status = child.wait() => {
                let status = status?;
                (!status.success()).then(|| format!("`{program}` failed, with {status}"))
            }
            () = signals.stop() => {
                end(&mut child, &mut signals).await.with_context(|| format!("cannot stop `{program}`"))?;
                Some(format!("a signal stopped the check before `{program}` ended"))
            }
        };
        self.finish(failure, "does the command export OTLP, and flush before it exits?").await
    }

    async fn finish(self, failure: Option<String>, hint: &str) -> Result<(Outcome, Option<String>)> {
        _ = tokio::time::timeout(GRACE, self.host.stop_receivers()).await;
        let (checker, refused) = (self.sink.checker.lock(), self.sink.refused.lock());
        let (records, (refusals, path)) = (checker.records(), &*refused);
        let lost = (*refusals > 0)
            .then(|| format!("requests refused: {refusals}, the last to {path}; records checked: {records}"));
        match (records, failure.or(lost)) {
            (0, Some(failure)) => bail!("{failure}; no telemetry arrived"),
            (0, None) => bail!("no telemetry arrived, so there is nothing to check; {hint}"),
            (_, failure) => Ok((checker.outcome()?, failure)),
        }
    }
}

/// Asks first, so that the command can flush its telemetry. A second signal ends the wait.
async fn end(child: &mut Child, signals: &mut Signals) -> io::Result<()> {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        kill_process(pid, Signal::TERM)?;
    }
    tokio::select! {
        status = child.wait() => return status.map(drop),
        () = tokio::time::sleep(GRACE) => {}
        () = signals.stop() => {}
    }
    child.kill().await
}
