//! Answers 200 while data may flow, and 503 during start and shutdown.
//!
//! A backend's outage does not count: a restart would lose the queue and mend nothing.

use std::net::IpAddr;

use anyhow::Result;
use http::StatusCode;
use hyper::body::Incoming;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::net::{self, Handler, ListenAddress, Response};
use crate::pipeline::{Context, Extension, Host};

#[derive(Deserialize)]
struct Config {
    endpoint: Option<ListenAddress>,
    #[serde(default)]
    path: String,
}

struct HealthCheck {
    id: String,
    config: Config,
}

pub fn build(cx: &Context<'_>) -> Option<Box<dyn Extension>> {
    Some(Box::new(HealthCheck { id: cx.id.to_owned(), config: cx.config.read()? }))
}

impl Extension for HealthCheck {
    fn start(self: Box<Self>, host: &Host) -> Result<()> {
        let endpoint = self.config.endpoint.unwrap_or_else(|| ListenAddress::localhost(13133));
        let path = format!("/{}", self.config.path.trim_start_matches('/'));
        let probe = Probe { path, host: host.clone(), started: Timestamp::now() };
        host.serve_status(&format!("extensions.{}.endpoint", self.id), &endpoint, probe)
    }
}

struct Probe {
    path: String,
    host: Host,
    started: Timestamp,
}

impl Handler for Probe {
    async fn handle(&self, request: http::Request<Incoming>, _: IpAddr) -> Response {
        // As in the Collector, a path that ends in a slash also answers for all below it.
        let path = request.uri().path();
        let (status, answer) =
            if path != self.path && !(self.path.ends_with('/') && path.starts_with(&self.path)) {
                (StatusCode::NOT_FOUND, json!({ "status": "Not found" }))
            } else if self.host.is_serving() {
                let uptime = format!("{:.3}s", self.started.duration_until(Timestamp::now()).as_secs_f64());
                (
                    StatusCode::OK,
                    json!({ "status": "Server available", "upSince": self.started, "uptime": uptime }),
                )
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, json!({ "status": "Server not available" }))
            };
        net::respond(status, "application/json", answer.to_string())
    }
}
