//! Both transports on one port, for senders that are told only an address.

use std::net::IpAddr;

use http::Method;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::grpc::Grpc;
use super::http::Http;
use super::{Door, Server};
use crate::net::{self, Handler, ListenAddress, Listener, Response};
use crate::otlp::PerSignal;
use crate::pipeline::{Meter, Routes};

const MAX_REQUEST_BYTES: usize = 64 << 20;

struct Either<F> {
    grpc: Grpc,
    http: Http,
    on_refusal: F,
}

impl Listener {
    /// Serves OTLP/gRPC and OTLP/HTTP until `stop`. `on_refusal` hears the path of each export that
    /// was not taken.
    pub async fn serve_otlp(
        self,
        routes: Routes,
        on_refusal: impl Fn(&str) + Send + Sync + 'static,
        stop: CancellationToken,
    ) {
        let door = |transport| {
            let endpoint = ListenAddress::localhost(self.address.port());
            let server = Server { transport, endpoint, limit: MAX_REQUEST_BYTES, limit_key: None };
            Door::new("otlp", &server, &routes, &Meter::default())
        };
        let http = Http { door: door("http"), paths: PerSignal::new(|signal| signal.http_path().to_owned()) };
        let either = Either { grpc: Grpc(door("grpc")), http, on_refusal };
        self.serve(either, stop).await;
    }
}

impl<F: Fn(&str) + Send + Sync + 'static> Handler for Either<F> {
    async fn handle(&self, request: http::Request<Incoming>, peer: IpAddr) -> Response {
        let (is_export, uri) = (request.method() == Method::POST, request.uri().clone());
        let response = match net::media_type(request.headers()).starts_with("application/grpc") {
            true => self.grpc.handle(request, peer).await,
            false => self.http.handle(request, peer).await,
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
