//! Serves the scrape targets as JSON, at `/v1/targets`. It is read-only.

use std::net::IpAddr;

use anyhow::Result;
use http::StatusCode;
use hyper::body::Incoming;

use crate::net::{self, Handler, ListenAddress, Response};
use crate::pipeline::{Context, Extension, Host};

struct Status {
    id: String,
    endpoint: ListenAddress,
}

pub fn build(cx: &Context<'_>) -> Option<Box<dyn Extension>> {
    let endpoint =
        cx.config.child("endpoint").read().flatten().unwrap_or_else(|| ListenAddress::localhost(55679));
    Some(Box::new(Status { id: cx.id.to_owned(), endpoint }))
}

impl Extension for Status {
    fn start(self: Box<Self>, host: &Host) -> Result<()> {
        host.serve_status(&format!("extensions.{}.endpoint", self.id), &self.endpoint, Pages(host.clone()))
    }
}

struct Pages(Host);

impl Handler for Pages {
    async fn handle(&self, request: http::Request<Incoming>, _: IpAddr) -> Response {
        if request.uri().path() != "/v1/targets" {
            return net::respond(StatusCode::NOT_FOUND, "text/plain", "the targets are at /v1/targets\n");
        }
        // Relabeling all of a large cluster takes a while.
        let host = self.0.clone();
        match tokio::task::spawn_blocking(move || host.published("targets").to_string()).await {
            Ok(json) => net::respond(StatusCode::OK, "application/json", json),
            Err(error) => net::respond(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
        }
    }
}
