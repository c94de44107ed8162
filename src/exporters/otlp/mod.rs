//! Sends OTLP. What the two transports share is here.

pub mod grpc;
pub mod http;

use std::time::{Duration, SystemTime};

use ::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header, response};
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use parking_lot::Mutex;
use prost::Message;

use crate::config::Section;
use crate::net::{self, Body, ClientTls, Compressor, Headers};
use crate::pipeline::delivery::{Failure, Receipt};

const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// The settings that both clients have.
struct ClientConfig {
    headers: HeaderMap,
    compressor: Compressor,
    tls: ClientTls,
}

impl ClientConfig {
    fn read(config: &Section<'_>) -> Self {
        let Headers(mut headers) = config.child("headers").read().unwrap_or_default();
        headers.entry(header::USER_AGENT).or_insert(net::USER_AGENT);
        Self { headers, compressor: Compressor::read(config), tls: ClientTls::read(&config.child("tls")) }
    }

    /// Sets a header that describes the body, and so is not the user's to choose.
    fn reserve_header(&mut self, config: &Section<'_>, name: HeaderName, value: Option<HeaderValue>) {
        if self.headers.remove(&name).is_some_and(|own| Some(&own) != value.as_ref()) {
            config.child("headers").warning(format!("`{name}` has no effect: Otolith sets it"), "remove it");
        }
        self.headers.extend(value.map(|value| (name, value)));
    }
}

/// Makes a client's connections, and makes them anew when told to. Calls under way keep theirs.
struct Connections<T> {
    current: Mutex<T>,
    make: Box<dyn Fn() -> T + Send + Sync>,
}

impl<T: Clone> Connections<T> {
    fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self { current: Mutex::new(make()), make: Box::new(make) }
    }

    fn get(&self) -> T {
        self.current.lock().clone()
    }

    fn renew(&self) {
        *self.current.lock() = (self.make)();
    }
}

fn post(uri: Uri, headers: &HeaderMap, payload: Vec<Bytes>) -> ::http::Request<Body> {
    let mut request = ::http::Request::new(Body::new(payload));
    *request.method_mut() = Method::POST;
    *request.uri_mut() = uri;
    *request.headers_mut() = headers.clone();
    request
}

/// The responses of all three signals are alike on the wire. One that cannot be read is still a
/// success: the status said so, and sending again would duplicate the data.
fn protobuf_receipt(response: &[u8]) -> Receipt {
    let partial =
        ExportTraceServiceResponse::decode(response).ok().and_then(|response| response.partial_success);
    let partial = partial.unwrap_or_default();
    Receipt { rejected: partial.rejected_spans.try_into().unwrap_or(0), message: partial.error_message }
}

fn http_failure(response::Parts { status, headers, .. }: &response::Parts, message: &str) -> Failure {
    let fix = match status.as_u16() {
        401 | 403 => " (check the credentials in `headers`)",
        300..=399 | 404 | 405 | 415 => " (check `endpoint`)",
        _ => "",
    };
    let cause = format!("it answered {status}{fix}{}{message}", if message.is_empty() { "" } else { ": " });
    match status.as_u16() {
        429 | 502..=504 => Failure::Retryable { cause, after: retry_after(headers) },
        413 => Failure::TooLarge(cause),
        _ => Failure::Permanent(cause),
    }
}

/// `Retry-After` is a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
