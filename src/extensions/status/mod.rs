//! Answers questions about this process and what it sees. It is read-only.

mod disruption;

use std::net::IpAddr;

use anyhow::Result;
use http::StatusCode;
use hyper::body::Incoming;

use self::disruption::Disruption;
use crate::net::{self, Handler, ListenAddress, Response};
use crate::pipeline::{Context, Extension, Host};

struct Status {
    id: String,
    endpoint: Option<ListenAddress>,
    /// Serves that one route, for pods that should see no other.
    disruption_endpoint: Option<ListenAddress>,
    disruption: Disruption,
}

pub fn build(cx: &Context<'_>) -> Option<Box<dyn Extension>> {
    let [endpoint, disruption_endpoint] =
        ["endpoint", "disruption_endpoint"].map(|key| cx.config.child(key).read().flatten());
    let cluster = cx
        .clusters
        .with_signals()
        .or_else(|| disruption_endpoint.as_ref().map(|_| cx.clusters.cluster(&Default::default())));
    let disruption = Disruption(cluster.map(|cluster| cluster.signals_with_gangs()));
    Some(Box::new(Status { id: cx.id.to_owned(), endpoint, disruption_endpoint, disruption }))
}

impl Extension for Status {
    fn start(self: Box<Self>, host: &Host) -> Result<()> {
        if let Some(address) = &self.disruption_endpoint {
            host.serve_status(
                &format!("extensions.{}.disruption_endpoint", self.id),
                address,
                self.disruption.clone(),
            )?;
        }
        let (setting, pages) = (
            format!("extensions.{}.endpoint", self.id),
            Pages { host: host.clone(), disruption: self.disruption },
        );
        match &self.endpoint {
            Some(address) => host.serve_status(&setting, address, pages),
            // Flags switch this on unasked, and that must not keep a second process from starting.
            None => host.serve_status(&setting, &ListenAddress::localhost(55679), pages).or_else(|error| {
                tracing::warn!("{error}; going on without the status routes");
                Ok(())
            }),
        }
    }
}

struct Pages {
    host: Host,
    disruption: Disruption,
}

impl Handler for Pages {
    async fn handle(&self, request: http::Request<Incoming>, peer: IpAddr) -> Response {
        match request.uri().path() {
            "/v1/targets" => self.targets().await,
            disruption::PATH => self.disruption.handle(request, peer).await,
            _ => net::respond(
                StatusCode::NOT_FOUND,
                "text/plain",
                "the routes are /v1/targets and /v1/disruption\n",
            ),
        }
    }
}

impl Pages {
    async fn targets(&self) -> Response {
        // Relabeling all of a large cluster takes a while.
        let host = self.host.clone();
        match tokio::task::spawn_blocking(move || host.published("targets").to_string()).await {
            Ok(json) => net::respond(StatusCode::OK, "application/json", json),
            Err(error) => net::respond(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
        }
    }
}
