//! An OTLP backend that takes HTTP and gRPC on one port, and answers as it is told to.
//! gRPC goes through tonic's generated servers, and all decoding through prost.

use std::io::Read;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use http_body_util::Full;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::{LogsService, LogsServiceServer};
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::{logs, metrics, trace};
use otolith::internal::Signal;
use parking_lot::Mutex;
use prost::Message;
use tonic::codec::CompressionEncoding::{Gzip, Zstd};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use tower::ServiceExt;

use super::eventually;
use super::server::{Options, Request, Response, Server, response};
use super::telemetry::{Export, Logs, Metrics, Traces};

#[derive(Clone, Debug)]
pub struct Arrival {
    pub export: Export,
    pub path: String,
    pub headers: HeaderMap,
    /// The body as it was sent.
    pub body: bytes::Bytes,
    pub time: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Ok,
    Partial {
        rejected: i64,
    },
    /// The status for each transport, and the seconds to wait.
    Error(u16, Code, Option<u64>),
}

impl Reply {
    pub const UNAVAILABLE: Self = Self::Error(503, Code::Unavailable, None);
    pub const TOO_LARGE: Self = Self::Error(413, Code::ResourceExhausted, None);
}

type Judge = Arc<dyn Fn(Arrival) -> Reply + Send + Sync>;

/// A server that keeps nothing.
pub async fn serve(options: Options, judge: impl Fn(Arrival) -> Reply + Send + Sync + 'static) -> Server {
    let judge: Judge = Arc::new(judge);
    Server::start(options, move |request| Call { judge: judge.clone(), request }.answer()).await
}

pub struct Backend {
    pub address: SocketAddr,
    log: Arc<Mutex<Vec<(Arrival, Reply)>>>,
    _server: Server,
}

impl Backend {
    pub async fn start() -> Self {
        Self::scripted([]).await
    }

    /// Gives these replies in turn, and after them takes everything.
    pub async fn scripted(replies: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>) -> Self {
        let replies = Mutex::new(replies.into_iter());
        Self::with(Options::default(), move |_| replies.lock().next().unwrap_or(Reply::Ok)).await
    }

    pub async fn with(options: Options, judge: impl Fn(&Arrival) -> Reply + Send + Sync + 'static) -> Self {
        let log = Arc::<Mutex<Vec<_>>>::default();
        let shared_log = log.clone();
        let server = serve(options, move |arrival| {
            let reply = judge(&arrival);
            shared_log.lock().push((arrival, reply));
            reply
        });
        let server = server.await;
        Self { address: server.address, log, _server: server }
    }

    /// Every request, whatever the reply was.
    pub fn attempts(&self) -> Vec<Arrival> {
        self.log.lock().iter().map(|(arrival, _)| arrival.clone()).collect()
    }

    pub fn accepted(&self) -> Vec<Export> {
        self.log
            .lock()
            .iter()
            .filter(|(_, reply)| *reply == Reply::Ok)
            .map(|(arrival, _)| arrival.export.clone())
            .collect()
    }

    pub fn find(&self, is_wanted: impl Fn(&Export) -> bool) -> Option<Export> {
        self.log.lock().iter().map(|(arrival, _)| &arrival.export).find(|export| is_wanted(export)).cloned()
    }

    /// What was accepted, once it holds at least this many records.
    pub async fn records(&self, count: usize) -> Vec<Export> {
        let enough = async || {
            Some(self.accepted()).filter(|all| all.iter().map(Export::records).sum::<usize>() >= count)
        };
        eventually(&format!("{count} records at the backend"), enough).await
    }

    /// The numbers of the accepted spans, sorted.
    pub fn span_numbers(&self) -> Vec<u64> {
        let mut numbers: Vec<_> = self.accepted().iter().flat_map(Export::span_numbers).collect();
        numbers.sort_unstable();
        numbers
    }
}

#[derive(Clone)]
struct Call {
    judge: Judge,
    request: Request,
}

impl Call {
    async fn answer(self) -> Response {
        macro_rules! grpc {
            ($server:ident) => {{
                let request = self.request.clone().map(Full::new);
                let server = $server::new(self).accept_compressed(Gzip).accept_compressed(Zstd);
                server.oneshot(request).await.unwrap()
            }};
        }
        let path = self.request.uri().path().to_owned();
        let signal =
            Signal::ALL.into_iter().find(|signal| path.contains(signal.name().trim_end_matches('s')));
        match (signal.expect("the path names a signal"), path.ends_with("/Export")) {
            (Signal::Traces, true) => grpc!(TraceServiceServer),
            (Signal::Metrics, true) => grpc!(MetricsServiceServer),
            (Signal::Logs, true) => grpc!(LogsServiceServer),
            (signal, false) => self.answer_http(signal),
        }
    }

    fn answer_http(&self, signal: Signal) -> Response {
        let header = |name| self.request.headers().get(name).map_or("", |value| value.to_str().unwrap());
        let (mut body, sent) = (Vec::new(), &self.request.body()[..]);
        match header("content-encoding") {
            "gzip" => _ = flate2::read::GzDecoder::new(sent).read_to_end(&mut body).unwrap(),
            "zstd" => body = zstd::decode_all(sent).unwrap(),
            _ => body.extend(sent),
        }
        let export = match header("content-type") {
            "application/json" => Export::from_json(signal, &body),
            _ => Export::decode(signal, &body).unwrap(),
        };
        match self.judge(export) {
            Reply::Error(status, _, None) => response(status, &[], "scripted"),
            Reply::Error(status, _, Some(seconds)) => {
                response(status, &[("retry-after", &seconds.to_string())], "scripted")
            }
            reply => response(200, &[("content-type", "application/x-protobuf")], success(reply)),
        }
    }

    fn answer_grpc<R: Message + Default>(&self, export: Export) -> Result<tonic::Response<R>, Status> {
        match self.judge(export) {
            Reply::Error(_, code, None) => Err(Status::new(code, "scripted")),
            Reply::Error(_, code, Some(seconds)) => Err(Status::with_error_details(
                code,
                "scripted",
                ErrorDetails::with_retry_info(Some(Duration::from_secs(seconds))),
            )),
            reply => Ok(R::decode(&success(reply)[..]).unwrap().into()),
        }
    }

    fn judge(&self, export: Export) -> Reply {
        let (path, headers) = (self.request.uri().path().to_owned(), self.request.headers().clone());
        (self.judge)(Arrival {
            export,
            path,
            headers,
            body: self.request.body().clone(),
            time: Instant::now(),
        })
    }
}

fn success(reply: Reply) -> Vec<u8> {
    let Reply::Partial { rejected } = reply else { return Vec::new() };
    let partial = trace::v1::ExportTracePartialSuccess {
        rejected_spans: rejected,
        error_message: "too old".to_owned(),
    };
    trace::v1::ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec()
}

macro_rules! service {
    ($service:ident, $signal:ident, $response:ty) => {
        #[tonic::async_trait]
        impl $service for Call {
            async fn export(
                &self,
                request: tonic::Request<$signal>,
            ) -> Result<tonic::Response<$response>, Status> {
                self.answer_grpc(Export::$signal(request.into_inner()))
            }
        }
    };
}

service!(TraceService, Traces, trace::v1::ExportTraceServiceResponse);
service!(MetricsService, Metrics, metrics::v1::ExportMetricsServiceResponse);
service!(LogsService, Logs, logs::v1::ExportLogsServiceResponse);
