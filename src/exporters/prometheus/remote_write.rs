//! Sends metrics by Prometheus remote write, one request at a time so that series stay in order.

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{LeftOut, check_size, read_translation};
use crate::config::Duration;
use crate::exporters::client::{Connections, http_failure, retry_after};
use crate::net::{self, ClientTls, Headers, HttpClient, HttpUrl};
use crate::otlp::{Request, Signal};
use crate::pipeline::Context;
use crate::pipeline::delivery::{Exporter, ExporterPlan, Failure, Receipt, Settings};
use crate::prometheus::export::{Encoder, Protocol};

const VERSION: HeaderName = HeaderName::from_static("x-prometheus-remote-write-version");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    protobuf_message: Protocol,
    send_metadata: bool,
}

#[derive(Deserialize)]
struct HttpConfig {
    endpoint: HttpUrl,
    #[serde(default)]
    headers: Headers,
}

struct RemoteWrite {
    client: Connections<HttpClient>,
    url: HttpUrl,
    headers: HeaderMap,
    protocol: Protocol,
    encoder: Mutex<Encoder>,
    left_out: LeftOut,
}

pub fn build(cx: &Context<'_>) -> Option<ExporterPlan> {
    let settings = Settings::in_order(&cx.config, Duration::secs(30));
    let (translation, left_out) =
        (read_translation(cx, "external_labels", "disable_scope_info"), LeftOut::new(cx));
    let Config { protobuf_message: protocol, send_metadata } = cx.config.read()?;
    // The client's keys stood beside the others before they got a block of their own.
    let at_http =
        Some(cx.config.child("http")).filter(|http| http.is_set()).unwrap_or_else(|| cx.config.clone());
    let tls = ClientTls::read(&at_http.child("tls"));
    let HttpConfig { endpoint: url, headers: Headers(mut headers) } = at_http.read()?;
    tls.warn_unless_it_fits(url.is_https(), &at_http.child("tls"));

    let [media_type, version] = protocol.headers().map(HeaderValue::from_static);
    headers.entry(header::USER_AGENT).or_insert(net::USER_AGENT);
    headers.extend(HeaderMap::from_iter([
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_ENCODING, HeaderValue::from_static("snappy")),
        (VERSION, version),
    ]));
    let open = move |_: &_| {
        let client = Connections::open(&tls, url.is_https())?;
        let encoder = Mutex::new(Encoder::new(protocol, translation, send_metadata));
        Ok(RemoteWrite { client, url, headers, protocol, encoder, left_out })
    };
    Some(ExporterPlan::new(settings, open).only_for(vec![Signal::Metrics]))
}

#[async_trait]
impl Exporter for RemoteWrite {
    fn encode(&self, request: &Request) -> Vec<Bytes> {
        let mut encoder = self.encoder.lock();
        let Ok((message, left_out)) = encoder.encode(request) else { return Vec::new() };
        self.left_out.note(left_out, "deltas, no name, or exponential histograms below scale -4");
        vec![Bytes::copy_from_slice(message)]
    }

    async fn send(&self, _: Signal, payload: Vec<Bytes>) -> Result<Receipt, Failure> {
        check_size(&payload)?;
        let (head, body) = self.client.exchange(&self.url, &self.headers, payload).await?;
        if head.status.is_success() {
            // A receiver of 1.0 alone reads a 2.0 request as an empty one.
            let confirms = |name: &HeaderName| name.as_str().starts_with("x-prometheus-remote-write-");
            if self.protocol == Protocol::V2 && !head.headers.keys().any(confirms) {
                let cause = "it did not confirm remote write 2.0; remove `protobuf_message`";
                return Err(Failure::Permanent(cause.to_owned()));
            }
            return Ok(Receipt::default());
        }
        match http_failure(&head, String::from_utf8_lossy(&body).trim()) {
            Failure::Permanent(cause) if head.status.is_server_error() => {
                Err(Failure::Retryable { cause, after: retry_after(&head.headers) })
            }
            failure => Err(failure),
        }
    }

    fn abandon_connections(&self) {
        self.client.renew();
    }

    fn destination(&self, _: Signal) -> String {
        self.url.to_string()
    }
}
