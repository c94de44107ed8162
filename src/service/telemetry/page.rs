//! A `pull` reader: the page that Prometheus scrapes.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use http::StatusCode;
use hyper::body::Incoming;
use opentelemetry::Key;
use opentelemetry_prometheus::PrometheusExporter;
use prometheus::{Registry, TextEncoder};
use serde::Deserialize;

use super::resource::Identity;
use crate::config::Section;
use crate::net::{self, Handler, ListenAddress, Peer, Response, ServerSettings};
use crate::pipeline::Host;
use crate::prometheus::export::{PAGE_MEDIA_TYPE, Selection};

const PORT: u16 = 8888;

pub struct Page {
    pub address: ListenAddress,
    pub naming: Naming,
}

/// As in the Collector, names are plain unless told otherwise: no `_total`, unit or scope label.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Naming {
    without_scope_info: Option<bool>,
    without_type_suffix: Option<bool>,
    without_units: Option<bool>,
    with_resource_constant_labels: Selection,
}

impl Default for Page {
    fn default() -> Self {
        Self { address: ListenAddress::localhost(PORT), naming: Naming::default() }
    }
}

impl Page {
    pub fn read(config: &Section<'_>) -> Self {
        let host = config.child("host").read::<Option<String>>().flatten();
        let host =
            host.map_or_else(|| "localhost".to_owned(), |host| host.trim_matches(['[', ']']).to_owned());
        let port = config.child("port").read().flatten().unwrap_or(PORT);
        Self { address: ListenAddress { host, port }, naming: config.read().unwrap_or_default() }
    }

    pub fn serve(&self, registry: &Registry, host: &Host) -> Result<()> {
        let published = registry.clone();
        host.publish("metrics", move || TextEncoder::new().encode_to_string(&published.gather()).ok().into());
        let server = ServerSettings::plain("service.telemetry.metrics.readers", self.address.clone());
        host.serve(&server, Gatherer(registry.clone())).map_err(|error| {
            anyhow!(
                "{error} (or switch Otolith's own metrics off: --set service.telemetry.metrics.level=none)"
            )
        })
    }
}

impl Naming {
    pub fn reader(&self, registry: &Registry, identity: &Identity) -> PrometheusExporter {
        let labels = identity.attributes.keys().filter(|name| self.with_resource_constant_labels.has(name));
        let mut reader = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .with_resource_selector(labels.cloned().map(Key::from).collect::<HashSet<_>>())
            .scope_info_enabled(self.without_scope_info == Some(false));
        if self.without_type_suffix != Some(false) {
            reader = reader.without_counter_suffixes();
        }
        if self.without_units != Some(false) {
            reader = reader.without_units();
        }
        reader.build().expect("a new registry has no collector to clash with")
    }
}

struct Gatherer(Registry);

impl Handler for Gatherer {
    async fn answer(&self, request: http::Request<Incoming>, _: &Peer) -> Response {
        if request.uri().path() != "/metrics" {
            return net::respond(StatusCode::NOT_FOUND, "text/plain", "the metrics are at /metrics\n");
        }
        match TextEncoder::new().encode_to_string(&self.0.gather()) {
            Ok(page) => net::respond(StatusCode::OK, PAGE_MEDIA_TYPE, page),
            Err(error) => net::respond(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
        }
    }
}
