//! Sends OTLP. What the two transports share is here.

pub mod grpc;
pub mod http;

use ::http::{HeaderMap, HeaderName, HeaderValue, header};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

use crate::config::Section;
use crate::net::{self, ClientTls, Compressor, Headers};
use crate::pipeline::delivery::Receipt;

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

/// The responses of all three signals are alike on the wire. One that cannot be read is still a
/// success: the status said so, and sending again would duplicate the data.
fn protobuf_receipt(response: &[u8]) -> Receipt {
    let partial =
        ExportTraceServiceResponse::decode(response).ok().and_then(|response| response.partial_success);
    let partial = partial.unwrap_or_default();
    Receipt { rejected: partial.rejected_spans.try_into().unwrap_or(0), message: partial.error_message }
}
