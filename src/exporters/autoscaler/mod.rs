//! Turns metrics into signals, and serves those to the HPA and KEDA. It never scales anything.

mod definition;
mod distribution;
mod external;
mod lead_time;
mod own_metrics;
mod report;
mod routes;
mod sample;
mod signal;
mod table;
mod tally;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashSet;
use http::StatusCode;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::external::ExternalMetrics;
use self::lead_time::LeadTimes;
use self::routes::Routes;
use self::sample::Part;
use self::signal::Signal;
use self::table::Now;
use crate::config::suggest;
use crate::forecast::{self, Forecasts};
use crate::metadata::Metadata;
use crate::net::{self, ListenAddress, Response, Role};
use crate::otlp::{self, Request};
use crate::pipeline::delivery::{Exporter, ExporterPlan, Failure, Receipt, Settings};
use crate::pipeline::{Context, Host};

const DEFAULT_PORT: u16 = 55681;
const TICK: Duration = Duration::from_secs(1);
const MAX_NAME_BYTES: usize = 200;

struct Signals {
    /// By name. Graphs share signals during a reload, and must lock them in one order.
    all: Vec<Signal>,
    /// The names of all metrics that are read.
    wanted: HashSet<String>,
    lead_times: LeadTimes,
}

type Refusal = (StatusCode, String);

pub fn build(cx: &Context<'_>) -> Option<ExporterPlan> {
    let (settings, signals) = (Settings::local(cx).unbatched(), Arc::new(Signals::read(cx)));
    let server = cx.server(&cx.config, Role::Status, Some(ListenAddress::localhost(DEFAULT_PORT)));
    let external =
        cx.config.block("external_metrics").and_then(|at| ExternalMetrics::read(cx, &at, &signals));
    let server = server?;
    own_metrics::publish(cx, &signals);
    let id = cx.id.to_owned();
    let open = move |host: &Host| {
        host.serve(&server, Routes(signals.clone()))?;
        if let Some((server, api)) = external {
            host.serve(&server, api)?;
        }
        host.receive(|stop| signals.clone().run(stop));
        let reported = signals.clone();
        host.publish("forecasts", move || report::of(&id, &reported));
        Ok(Autoscaler(signals))
    };
    Some(ExporterPlan::new(settings, open).only_for(vec![otlp::Signal::Metrics]))
}

impl Signals {
    fn read(cx: &Context<'_>) -> Self {
        let mut all = Vec::<Signal>::new();
        for (name, at) in cx.config.child("signals").entries() {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
            if name.len() > MAX_NAME_BYTES
                || name.trim_matches('.').is_empty()
                || !name.chars().all(is_allowed)
            {
                at.error(
                    "this cannot name a signal in a URL",
                    "use up to 200 letters, digits, `_`, `-`, `.` and `:`",
                );
            } else if let Some(twin) = all.iter().find(|other| other.name.eq_ignore_ascii_case(name)) {
                at.error(
                    format!("the HPA asks in lower case, and could not tell this from `{}`", twin.name),
                    "rename it",
                );
            }
            all.push(Signal::read(cx, name, &at));
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        let names = all.iter().flat_map(|signal| signal.definition.measures()).flat_map(|it| &it.metrics);
        let wholes =
            names.flat_map(|name| Part::SUFFIXES.map(|(_, suffix)| name.strip_suffix(suffix))).flatten();
        let has_forecast = all.iter().any(|signal| signal.forecast.is_some());
        let wanted = wholes.chain([sample::UP]).chain(has_forecast.then_some(lead_time::METRIC));
        Self { wanted: wanted.map(str::to_owned).collect(), lead_times: LeadTimes::new(cx), all }
    }

    fn find(&self, name: &str) -> Result<&Signal, Refusal> {
        self.all.iter().find(|signal| signal.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let help = match self.all.is_empty() {
                true => "add one under `signals`".to_owned(),
                false => suggest(name, self.all.iter().map(|signal| signal.name.as_str())),
            };
            (StatusCode::NOT_FOUND, format!("there is no signal `{name}`; {help}"))
        })
    }

    async fn run(self: Arc<Self>, stop: CancellationToken) {
        let mut maintaining = JoinSet::new();
        for (forecasts, settings) in self.forecasts() {
            forecasts.configure(settings.clone());
            maintaining.spawn(forecasts.clone().maintain());
        }
        while stop.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
            self.all.iter().for_each(|signal| signal.tick(&self.lead_times));
        }
        maintaining.shutdown().await;
        _ = tokio::task::spawn_blocking(move || self.forecasts().for_each(|(forecasts, _)| forecasts.save()))
            .await;
    }

    fn forecasts(&self) -> impl Iterator<Item = &(Arc<Forecasts>, forecast::Settings)> {
        self.all.iter().filter_map(|signal| signal.forecast.as_ref())
    }
}

struct Autoscaler(Arc<Signals>);

#[async_trait]
impl Exporter for Autoscaler {
    /// Keeping the values is all there is to do.
    fn encode(&self, request: &Request) -> Vec<Bytes> {
        let (Signals { all, wanted, lead_times }, now) = (&*self.0, Now::read());
        let mut updates = Vec::from_iter(all.iter().map(|signal| signal.update(now)));
        // Other scrapers may put `up` after the stale markers that it explains.
        sample::for_each(
            request,
            |name| name == sample::UP,
            |up| {
                updates
                    .iter_mut()
                    .filter(|_| up.is_failed_scrape())
                    .for_each(|update| update.take_failure(up))
            },
        );
        sample::for_each(
            request,
            |name| wanted.contains(name),
            |sample| {
                if sample.metric.name == lead_time::METRIC {
                    lead_times.take(sample);
                }
                updates.iter_mut().for_each(|update| update.take(sample));
            },
        );
        Vec::new()
    }

    async fn send(&self, _: otlp::Signal, _: &Metadata, _: Vec<Bytes>) -> Result<Receipt, Failure> {
        Ok(Receipt::default())
    }

    fn destination(&self, _: otlp::Signal) -> String {
        "its signals".to_owned()
    }
}

fn respond(status: StatusCode, body: &Value) -> Response {
    net::respond(status, "application/json", format!("{body}\n"))
}
