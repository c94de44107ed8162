//! Serves the latest value of each series at `/metrics`, for a Prometheus to scrape.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::{StatusCode, header};
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde::Deserialize;

use super::{LeftOut, check_size, read_translation};
use crate::config::Duration;
use crate::metadata::Metadata;
use crate::net::{self, Handler, Peer, Response, Role};
use crate::otlp::{Request, Signal};
use crate::pipeline::delivery::{Exporter, ExporterPlan, Failure, Receipt, Settings};
use crate::pipeline::{Context, Host};
use crate::prometheus::export::{Exposition, PAGE_MEDIA_TYPE};

#[derive(Deserialize)]
struct Config {
    metric_expiration: Option<Duration>,
    #[serde(default)]
    send_timestamps: bool,
}

struct PageExporter {
    exposition: Arc<Mutex<Exposition>>,
    left_out: LeftOut,
}

struct Page {
    exposition: Arc<Mutex<Exposition>>,
    with_timestamps: bool,
}

pub fn build(cx: &Context<'_>) -> Option<ExporterPlan> {
    let (translation, left_out) =
        (read_translation(cx, "const_labels", "without_scope_info"), LeftOut::new(cx));
    let at_open_metrics = cx.config.child("enable_open_metrics");
    if at_open_metrics.read().flatten() == Some(true) {
        at_open_metrics.no_effect("the page is in the text format, without exemplars", "");
    }
    let (settings, server) = (Settings::local(cx).unbatched(), cx.server(&cx.config, Role::Status, None));
    let (Config { metric_expiration, send_timestamps }, server) = (cx.config.read()?, server?);
    if metric_expiration.is_some_and(|after| after.0.is_zero()) {
        cx.config
            .child("metric_expiration")
            .error("the page would always be empty", "write a time such as `5m`");
    }
    let expire_after = metric_expiration.unwrap_or(Duration::secs(300)).0;
    // A reload keeps the page, unless its series would now have other names.
    let key = format!("{} {translation:?} {expire_after:?}", cx.id);
    let exposition = cx.lasting.adopt(&key, || Mutex::new(Exposition::new(translation, expire_after)));
    let open = move |host: &Host| {
        host.serve(&server, Page { exposition: exposition.clone(), with_timestamps: send_timestamps })?;
        Ok(PageExporter { exposition, left_out })
    };
    Some(ExporterPlan::new(settings, open).only_for(vec![Signal::Metrics]))
}

#[async_trait]
impl Exporter for PageExporter {
    /// Keeping the values is all there is to do.
    fn encode(&self, request: &Request) -> Vec<Bytes> {
        let Ok(left_out) = self.exposition.lock().update(request) else { return Vec::new() };
        self.left_out.note(left_out, "deltas, exponential histograms, no name, or over 2,000,000 series");
        vec![Bytes::new()]
    }

    async fn send(&self, _: Signal, _: &Metadata, payload: Vec<Bytes>) -> Result<Receipt, Failure> {
        check_size(&payload)?;
        Ok(Receipt::default())
    }

    fn destination(&self, _: Signal) -> String {
        "its page".to_owned()
    }
}

impl Handler for Page {
    async fn answer(&self, request: http::Request<Incoming>, _: &Peer) -> Response {
        if request.uri().path() != "/metrics" {
            return net::respond(StatusCode::NOT_FOUND, "text/plain", "the metrics are at /metrics\n");
        }
        let accept =
            request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let page = self.exposition.lock().page(accept.contains("escaping=allow-utf-8"), self.with_timestamps);
        net::respond(StatusCode::OK, PAGE_MEDIA_TYPE, page)
    }
}
