//! Sends metrics by Prometheus remote write, one request at a time so that series stay in order.

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use serde::Deserialize;

use super::{LeftOut, read_translation};
use crate::config::Duration;
use crate::exporters::client::{Connections, http_failure, retry_after};
use crate::net::{self, ClientTls, Headers, HttpClient, HttpUrl};
use crate::otlp::{Request, Signal};
use crate::pipeline::Context;
use crate::pipeline::delivery::{Exporter, ExporterPlan, Failure, Receipt, Settings};
use crate::prometheus::export::{Protocol, Translation};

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
    config: Config,
    translation: Translation,
    left_out: LeftOut,
}

pub fn build(cx: &Context<'_>) -> Option<ExporterPlan> {
    let settings = Settings::in_order(&cx.config, Duration::secs(30));
    let (translation, left_out) =
        (read_translation(cx, "external_labels", "disable_scope_info"), LeftOut::new(cx));
    let config: Config = cx.config.read()?;
    // The client's keys stood beside the others before they got a block of their own.
    let at_http =
        Some(cx.config.child("http")).filter(|http| http.is_set()).unwrap_or_else(|| cx.config.clone());
    let tls = ClientTls::read(&at_http.child("tls"));
    let HttpConfig { endpoint: url, headers: Headers(mut headers) } = at_http.read()?;
    tls.warn_unless_it_fits(url.is_https(), &at_http.child("tls"));

    let [media_type, version] = config.protobuf_message.headers().map(HeaderValue::from_static);
    headers.entry(header::USER_AGENT).or_insert(net::USER_AGENT);
    headers.extend(HeaderMap::from_iter([
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_ENCODING, HeaderValue::from_static("snappy")),
        (VERSION, version),
    ]));
    let open = move |_: &_| {
        let client = Connections::open(&tls, url.is_https())?;
        Ok(RemoteWrite { client, url, headers, config, translation, left_out })
    };
    Some(ExporterPlan::new(settings, open).only_for(vec![Signal::Metrics]))
}

#[async_trait]
impl Exporter for RemoteWrite {
    fn encode(&self, request: &Request) -> Vec<Bytes> {
        let (message, left_out) =
            self.config.protobuf_message.encode(request, &self.translation, self.config.send_metadata);
        self.left_out.note(left_out, "deltas, or exponential histograms below scale -4");
        // Only a message of over 4 GiB cannot be compressed, and the backend will say so.
        vec![snap::raw::Encoder::new().compress_vec(&message).unwrap_or_default().into()]
    }

    async fn send(&self, _: Signal, payload: Vec<Bytes>) -> Result<Receipt, Failure> {
        let (head, body) = self.client.exchange(&self.url, &self.headers, payload).await?;
        if head.status.is_success() {
            // A receiver of 1.0 alone reads a 2.0 request as an empty one.
            let confirms = |name: &HeaderName| name.as_str().starts_with("x-prometheus-remote-write-");
            if self.config.protobuf_message == Protocol::V2 && !head.headers.keys().any(confirms) {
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
