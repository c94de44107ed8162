//! The real binary.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};

use prometheus_parse::{Scrape, Value};
use tempfile::TempDir;
use tokio::process::Command;

use super::process::Process;
use super::{client, eventually};

pub const BINARY: &str = env!("CARGO_BIN_EXE_otolith");
pub const ANY_METRICS_PORT: &str =
    "service.telemetry.metrics.readers=[{pull: {exporter: {prometheus: {port: 0}}}}]";

/// No proxy, cluster or exporter settings leak in from the shell.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().env("HOME", "/nonexistent").args(arguments);
    command
}

/// A configuration in which an OTLP receiver feeds all signals through `processors` to `exporters`.
/// Both are YAML maps, and every component in them is used.
pub fn relay(processors: &str, exporters: &str) -> String {
    let ids = |map: &str| {
        let map: serde_json::Map<_, _> = serde_saphyr::from_str(map).unwrap();
        map.keys().cloned().collect::<Vec<_>>().join(", ")
    };
    let pipeline =
        format!("{{receivers: [otlp], processors: [{}], exporters: [{}]}}", ids(processors), ids(exporters));
    format!(
        "receivers: {{otlp: {{protocols: {{grpc: {{endpoint: '127.0.0.1:0'}}, http: {{endpoint: '127.0.0.1:0'}}}}}}}}\n\
         processors: {processors}\nexporters: {exporters}\n\
         service: {{pipelines: {{traces: {pipeline}, metrics: {pipeline}, logs: {pipeline}}}}}\n"
    )
}

pub struct Otolith(Process);

impl Otolith {
    /// Each of `settings` is the value of a `--set`.
    pub async fn start(config: &str, settings: &[&str]) -> Self {
        Self::spawn(&mut Self::configured(config, settings)).ready().await
    }

    pub fn configured(config: &str, settings: &[&str]) -> Command {
        let mut command = command(&["--config", &format!("yaml:{config}"), "--set", ANY_METRICS_PORT]);
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        Self(Process::spawn(command))
    }

    pub async fn ready(self) -> Self {
        self.line_with("is ready").await;
        self
    }

    /// The address that was bound for the setting whose key holds `part`.
    pub async fn address(&self, part: &str) -> SocketAddr {
        let find = async || {
            let output = self.output();
            let mut listeners =
                output.lines().filter_map(|line| line.split_once("listening on ")?.1.split_once(" for "));
            listeners.find(|(_, setting)| setting.contains(part)).map(|(address, _)| address.parse().unwrap())
        };
        eventually(&format!("the listener for {part}"), find).await
    }

    pub async fn http(&self) -> SocketAddr {
        self.address("protocols.http").await
    }

    pub async fn grpc(&self) -> SocketAddr {
        self.address("protocols.grpc").await
    }

    /// The sum of Otolith's own series that have this name and these labels.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> usize {
        let page = client::get(self.address("telemetry.metrics").await, "/metrics").await.text();
        let samples = Scrape::parse(page.lines().map(|line| Ok(line.to_owned()))).unwrap().samples;
        let values: Vec<_> = samples
            .iter()
            .filter(|sample| {
                sample.metric == name
                    && labels.iter().all(|&(key, value)| sample.labels.get(key) == Some(value))
            })
            .map(|sample| match sample.value {
                Value::Counter(value) | Value::Gauge(value) => value as usize,
                _ => panic!("{name} is neither a counter nor a gauge"),
            })
            .collect();
        assert!(!values.is_empty(), "no {name} with {labels:?} in:\n{page}");
        values.iter().sum()
    }

    pub async fn metric_reaches(&self, name: &str, labels: &[(&str, &str)], value: usize) {
        let has_reached = async || (self.metric(name, labels).await == value).then_some(());
        eventually(&format!("{name} {labels:?} to be {value}"), has_reached).await;
    }
}

impl Deref for Otolith {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0
    }
}

impl DerefMut for Otolith {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.0
    }
}

/// A working directory for commands that end by themselves.
pub struct Folder(TempDir);

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.run_with(&[], arguments)
    }

    pub fn run_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Finished {
        let output = command(arguments)
            .into_std()
            .envs(variables.iter().copied())
            .current_dir(&self.0)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Finished {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Standard error, of a command that must have failed with `code`.
    #[track_caller]
    pub fn failure(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self.stderr
    }
}
