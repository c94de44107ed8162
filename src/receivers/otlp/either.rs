//! Both transports on one port, for senders that are told only an address.

use anyhow::Result;
use http::Method;
use hyper::body::Incoming;
use tonic::Status;

use super::door::House;
use super::grpc::Grpc;
use super::http::Http;
use crate::memory::Budget;
use crate::net::{self, Handler, Peer, Response, Role, ServerSettings, UploadLimits};
use crate::otlp::PerSignal;
use crate::pipeline::{Host, Meter, Routes};

const MAX_REQUEST_BYTES: usize = 64 << 20;

struct Either<F> {
    grpc: Grpc,
    http: Http,
    on_refusal: F,
}

/// Serves OTLP/gRPC and OTLP/HTTP. `on_refusal` hears the path of each export that was not taken.
pub fn serve_otlp(
    host: &Host,
    mut server: ServerSettings,
    routes: &Routes,
    on_refusal: impl Fn(&str) + Send + Sync + 'static,
) -> Result<()> {
    server.role = Role::Http;
    let (meter, budget) = (Meter::default(), Budget::default());
    let house = House { id: "otlp", routes, meter: &meter, budget: &budget, limiter: None };
    let door = |role| house.door(role, UploadLimits::of(MAX_REQUEST_BYTES));
    let http = Http { door: door(Role::Http), paths: PerSignal::new(|signal| signal.http_path().to_owned()) };
    host.serve(&server, Either { grpc: Grpc(door(Role::Grpc)), http, on_refusal })
}

impl<F: Fn(&str) + Send + Sync + 'static> Handler for Either<F> {
    async fn answer(&self, request: http::Request<Incoming>, peer: &Peer) -> Response {
        let (is_export, uri) = (request.method() == Method::POST, request.uri().clone());
        let response = match net::media_type(request.headers()).starts_with("application/grpc") {
            true => self.grpc.answer(request, peer).await,
            false => self.http.answer(request, peer).await,
        };
        // A gRPC call that succeeds has its status in the trailers.
        if is_export
            && (!response.status().is_success() || response.headers().contains_key(Status::GRPC_STATUS))
        {
            (self.on_refusal)(uri.path());
        }
        response
    }
}
