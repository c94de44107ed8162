//! The flags that say which configuration to use.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::Findings;
use crate::config::{Document, MAX_TEXT_BYTES, Problems, Source};
use crate::files;
use crate::memory::Budget;
use crate::net::{self, HttpUrl};
use crate::pipeline::Lasting;
use crate::service::{Gates, Service, Shortcuts};

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Configuration {
    /// A file in the Collector's YAML, or `env:NAME`, `yaml:TEXT` or a URL; later ones override earlier
    #[arg(long, value_name = "URI", conflicts_with_all = ["scrape", "prometheus_config", "monitors", "export", "remote_write", "kubernetes"])]
    config: Vec<String>,
    /// Override one setting, as in `processors.batch.timeout=2s`
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Start without the receivers, protocols, signals, exporters, connectors and extensions that
    /// Otolith lacks. Processors and authenticators are never skipped
    #[arg(long)]
    skip_unsupported: bool,
    /// The Collector's feature gates, as in `+a,-b`
    #[arg(long, value_name = "GATES", value_delimiter = ',', allow_hyphen_values = true)]
    feature_gates: Vec<String>,
    /// Scrape this Prometheus page every 15 s
    #[arg(long, value_name = "URL")]
    scrape: Vec<String>,
    /// Scrape what this prometheus.yml describes
    #[arg(long, value_name = "FILE")]
    prometheus_config: Option<String>,
    /// Scrape what the cluster's ServiceMonitors and PodMonitors describe
    #[arg(long)]
    monitors: bool,
    /// Look only at the pods and targets of the node that K8S_NODE_NAME names, as one of a DaemonSet
    #[arg(long)]
    node_local: bool,
    /// Scrape only targets that have no node: those that --node-local leaves
    #[arg(long, conflicts_with = "node_local")]
    nodeless: bool,
    /// Scrape only the Ith of N parts of the targets, counted from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
    /// Send OTLP to http(s)://HOST:PORT or grpc(s)://HOST:PORT [default: the OTEL_EXPORTER_OTLP_*
    /// variables, or else print]
    #[arg(long, value_name = "URL")]
    export: Option<String>,
    /// Send metrics to this Prometheus remote write URL
    #[arg(long, value_name = "URL")]
    remote_write: Option<String>,
    /// Add pods, GPU owners, gangs and drains, from the cluster in KUBECONFIG or the one that Otolith runs in
    #[arg(long)]
    kubernetes: bool,
    /// Take the cluster from the output of `kubectl get pods -A -o yaml` or `-o json`
    #[arg(long, value_name = "FILE")]
    k8s_snapshot: Option<String>,
    /// Reload when a file of the configuration changes, as on SIGHUP
    #[arg(long)]
    pub watch: bool,
}

impl Configuration {
    /// Prints any warnings.
    pub fn build(&self) -> Result<(Document, Service)> {
        self.first_attempt().reported()
    }

    /// For a graph that follows no other.
    pub fn first_attempt(&self) -> Attempt {
        self.attempt(&Lasting::default(), &Budget::default())
    }

    /// Reads the sources afresh, for a graph that follows the one with `lasting` and `budget`.
    pub fn attempt(&self, lasting: &Lasting, budget: &Budget) -> Attempt {
        let problems = Problems::new(self.skip_unsupported);
        let gates = Gates::read(&self.feature_gates, &problems);
        let sources = self.sources().map_err(|error| problems.of_flags(format!("{error:#}")));
        Attempt::of(&sources.unwrap_or_default(), &gates, problems, lasting, budget)
    }

    fn sources(&self) -> Result<Vec<Source>> {
        let mut sources: Vec<_> = self.config.iter().map(|uri| source_of(uri)).collect();
        if sources.is_empty() {
            let shortcuts = Shortcuts {
                scrape: &self.scrape,
                prometheus_config: self.prometheus_config.as_deref(),
                monitors: self.monitors,
                remote_write: self.remote_write.as_deref(),
                export: self.export.as_deref(),
                kubernetes: self.kubernetes,
                has_snapshot: self.k8s_snapshot.is_some(),
                set: &self.set,
            };
            sources.push(Source::Generated { origin: "the flags", settings: shortcuts.settings()? });
        }
        for (origin, key, value) in [
            ("--k8s-snapshot", "service::kubernetes::snapshot", self.k8s_snapshot.as_deref()),
            ("--node-local", "service::scrape::targets", self.node_local.then_some("node_local")),
            ("--nodeless", "service::scrape::targets", self.nodeless.then_some("nodeless")),
            ("--shard", "service::scrape::shard", self.shard.as_deref()),
        ] {
            sources.extend(value.map(|value| Source::Generated { origin, settings: json!({ key: value }) }));
        }
        sources.extend(self.set.iter().cloned().map(Source::Set));
        Ok(sources)
    }
}

fn source_of(uri: &str) -> Source {
    if !uri.starts_with("http://") && !uri.starts_with("https://") {
        return Source::Uri(uri.to_owned());
    }
    match HttpUrl::try_from(uri.to_owned()) {
        Ok(url) => {
            // A thread of its own, since the caller may be inside a runtime or not.
            let text = std::thread::scope(|scope| scope.spawn(|| fetch(&url)).join());
            let text = text.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Source::Fetched { origin: url.to_string(), text: text.map_err(|error| format!("{error:#}")) }
        }
        Err(error) => Source::Fetched { origin: "--config".to_owned(), text: Err(error) },
    }
}

fn fetch(url: &HttpUrl) -> Result<String> {
    let get = async { tokio::time::timeout(FETCH_TIMEOUT, net::get(url, "*/*", MAX_TEXT_BYTES)).await };
    let content = super::block_on(async { get.await.context("it did not answer in time")? })?;
    Ok(files::decode(&content)?)
}

pub struct Attempt {
    /// `None` if one of the problems is an error.
    pub built: Option<(Document, Service)>,
    pub problems: Problems,
}

impl Attempt {
    fn of(sources: &[Source], gates: &Gates, problems: Problems, lasting: &Lasting, budget: &Budget) -> Self {
        let document = Document::load_with(sources, gates.appends_lists, &problems);
        let service =
            document.as_ref().and_then(|document| Service::build_with(document, &problems, lasting, budget));
        Self { built: document.zip(service), problems }
    }

    /// Starts logging, and logs any warnings.
    pub fn logged(self) -> Result<Service> {
        let (_, service) = self.built.ok_or_else(|| Findings(self.problems.to_string()))?;
        service.start_logging();
        self.problems.log();
        Ok(service)
    }

    /// Prints any warnings.
    pub fn reported(self) -> Result<(Document, Service)> {
        let built = self.built.ok_or_else(|| Findings(self.problems.to_string()))?;
        super::report(self.problems);
        Ok(built)
    }
}

pub fn build(sources: &[Source]) -> Result<(Document, Service)> {
    Attempt::of(sources, &Gates::default(), Problems::default(), &Lasting::default(), &Budget::default())
        .reported()
}
