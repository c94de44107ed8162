//! `service.telemetry`: Otolith's own logs and metrics.

use std::net::IpAddr;

use anyhow::Result;
use http::StatusCode;
use hyper::body::Incoming;
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};
use serde::Deserialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Section;
use crate::net::{self, Handler, ListenAddress, Response};
use crate::pipeline::{Host, Meter};

const METRICS_PORT: u16 = 8888;

pub struct Telemetry {
    pub meter: Meter,
    logs: Logs,
    registry: Registry,
    /// Empty at `level: none`.
    endpoints: Vec<ListenAddress>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Logs {
    level: LogLevel,
    encoding: LogEncoding,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LogLevel {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LogEncoding {
    #[default]
    Console,
    Json,
}

/// All metrics are cheap enough to keep, so the levels above `none` are alike.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    None,
    Basic,
    Normal,
    Detailed,
}

impl Telemetry {
    pub fn read(config: &Section<'_>) -> Self {
        let at_traces = config.child("traces").child("level");
        if at_traces.read::<Option<Level>>().flatten().is_some_and(|level| level != Level::None) {
            at_traces.warning(
                "this has no effect: Otolith makes no spans of its own",
                "remove it, or write `none`",
            );
        }
        let metrics = config.child("metrics");
        let mut endpoints: Vec<_> = metrics.child("readers").items().iter().filter_map(read_reader).collect();
        if metrics.child("level").read().flatten() == Some(Level::None) {
            endpoints.clear();
        } else if endpoints.is_empty() {
            endpoints.push(ListenAddress::localhost(METRICS_PORT));
        }
        let registry = Registry::new();
        let meter = if endpoints.is_empty() { Meter::default() } else { meter_for(&registry) };
        Self { meter, logs: config.child("logs").read().unwrap_or_default(), registry, endpoints }
    }

    pub fn start_logging(&self) {
        let level = match self.logs.level {
            LogLevel::Debug => LevelFilter::DEBUG,
            LogLevel::Info => LevelFilter::INFO,
            LogLevel::Warn => LevelFilter::WARN,
            LogLevel::Error => LevelFilter::ERROR,
        };
        // Libraries stay quiet: their faults reach our own messages, and their traces show headers.
        let logs = tracing_subscriber::registry().with(Targets::new().with_target("otolith", level));
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.logs.encoding {
            LogEncoding::Console => logs.with(lines).init(),
            LogEncoding::Json => logs.with(lines.json().flatten_event(true)).init(),
        }
    }

    pub fn serve_metrics(&self, host: &Host) -> Result<()> {
        for endpoint in &self.endpoints {
            let page = MetricsPage { registry: self.registry.clone(), _keeps_recording: self.meter.clone() };
            host.serve_status("service.telemetry.metrics.readers", endpoint, page).map_err(|error| {
                anyhow::anyhow!("{error} (or switch Otolith's own metrics off: --set service.telemetry.metrics.level=none)")
            })?;
        }
        Ok(())
    }
}

fn read_reader(reader: &Section<'_>) -> Option<ListenAddress> {
    #[derive(Deserialize)]
    struct Config {
        host: Option<String>,
        port: Option<u16>,
    }
    let at = reader.child("pull").child("exporter").child("prometheus");
    for plain in ["without_units", "without_type_suffix", "without_scope_info"].map(|key| at.child(key)) {
        if plain.read().flatten() == Some(false) {
            plain.warning("this has no effect: names and labels are always plain", "remove it");
        }
    }
    let Config { host, port } = at.read()?;
    let host = host.map_or_else(|| "localhost".to_owned(), |host| host.trim_matches(['[', ']']).to_owned());
    Some(ListenAddress { host, port: port.unwrap_or(METRICS_PORT) })
}

/// Names stay as the Collector's are by default: no `_total`, no unit and no scope label.
fn meter_for(registry: &Registry) -> Meter {
    let reader = opentelemetry_prometheus::exporter()
        .with_registry(registry.clone())
        .without_counter_suffixes()
        .without_units()
        .scope_info_enabled(false)
        .build()
        .expect("a new registry has no collector to clash with");
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let resource = Resource::builder_empty().with_service_name("otolith").with_attribute(version).build();
    Meter::new(SdkMeterProvider::builder().with_reader(reader).with_resource(resource).build())
}

struct MetricsPage {
    registry: Registry,
    _keeps_recording: Meter,
}

impl Handler for MetricsPage {
    async fn handle(&self, request: http::Request<Incoming>, _: IpAddr) -> Response {
        if request.uri().path() != "/metrics" {
            return net::respond(StatusCode::NOT_FOUND, "text/plain", "the metrics are at /metrics\n");
        }
        match TextEncoder::new().encode_to_string(&self.registry.gather()) {
            Ok(page) => net::respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", page),
            Err(error) => net::respond(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
        }
    }
}
