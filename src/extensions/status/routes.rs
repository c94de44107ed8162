//! What is served at `endpoint`. Nothing here changes anything, and no report is made before it is asked for.

use std::sync::Arc;

use http::{HeaderValue, Method, StatusCode, Uri, Version, header};
use hyper::body::{Body as _, Incoming};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::answer::{self, Parameters, Refusal};
use super::assets;
use super::disruption::{self, Disruption};
use super::hosts::AllowedHosts;
use super::tap::Tapping;
use crate::net::{self, Body, Handler, Peer, Response};
use crate::pipeline::{Overview, Search};
use crate::prometheus::TARGET_STATES;
use crate::prometheus::export::PAGE_MEDIA_TYPE;

/// Each is served at `/v1/TOPIC`, as the list of the reports that components publish under it.
const TOPICS: [&str; 6] = ["pipelines", "gpus", "gangs", "legacy", "delays", "forecasts"];
/// Further requests wait, so that however many readers there are, the pipelines keep their cores.
const REPORTS_AT_ONCE: usize = 2;
const MAX_TARGETS_ON_A_PAGE: usize = 1000;
const MAX_SEARCH_BYTES: usize = 256;

pub struct Routes {
    host: Overview,
    loaded: Timestamp,
    hosts: AllowedHosts,
    disruption: Disruption,
    tapping: Option<Tapping>,
    turns: Arc<Semaphore>,
}

impl Handler for Routes {
    async fn answer(&self, request: http::Request<Incoming>, _: &Peer) -> Response {
        let mut response = self.route(&request).await.unwrap_or_else(Refusal::into_response);
        let headers = [
            (header::CONTENT_SECURITY_POLICY, assets::POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
            (header::ALLOW, "GET, HEAD"),
        ];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        // hyper does this itself only for HTTP/1.
        if request.method() == Method::HEAD && request.version() == Version::HTTP_2 {
            let length = std::mem::take::<Body>(response.body_mut()).size_hint().lower();
            response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
        }
        response
    }
}

impl Routes {
    pub fn new(host: Overview, hosts: AllowedHosts, disruption: Disruption, has_tap: bool) -> Self {
        let (tapping, turns) = (has_tap.then(Tapping::default), Semaphore::new(REPORTS_AT_ONCE).into());
        Self { host, loaded: Timestamp::now(), hosts, disruption, tapping, turns }
    }

    async fn route(&self, request: &http::Request<Incoming>) -> Result<Response, Refusal> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this server is read-only; ask with GET",
            ));
        }
        let (uri, path) = (request.uri(), request.uri().path());
        // Pods ask this by whatever name they know, and it tells only of the pod that they name.
        if path == disruption::PATH {
            return self.disruption.verdict(uri).await;
        }
        self.hosts.check(request)?;
        if let Some(topic) = TOPICS.into_iter().find(|&topic| path.strip_prefix("/v1/") == Some(topic)) {
            return self.work(move |host| answer::json(&host.published(topic))).await;
        }
        match path {
            "/v1/summary" => self.summary().await,
            "/v1/targets" => {
                let search = search_for_targets(uri)?;
                self.work(move |host| answer::json(&host.searched("targets", search))).await
            }
            "/v1/tap" => self.tap(uri).await,
            "/metrics" => self.work(own_metrics).await?,
            // Where the Collector's `zpages` are.
            _ if path.starts_with("/debug/") => Ok(redirect_to_page()),
            _ => match assets::at(path) {
                Some((media_type, content)) => Ok(net::respond(StatusCode::OK, media_type, content)),
                None => Err(not_found()),
            },
        }
    }

    /// The parts that the service publishes, as one object.
    async fn summary(&self) -> Result<Response, Refusal> {
        let is_serving = self.host.serving_since().is_some();
        let mut summary =
            json!({ "is_serving": is_serving, "loaded": self.loaded, "has_tap": self.tapping.is_some() });
        let parts = self.work(|host| host.published("summary")).await?;
        for (name, value) in parts.as_array().into_iter().flatten().filter_map(Value::as_object).flatten() {
            summary[name] = value.clone();
        }
        Ok(answer::json(&summary))
    }

    async fn tap(&self, uri: &Uri) -> Result<Response, Refusal> {
        let Some(tapping) = &self.tapping else {
            let why = "the tap is off, since it shows users' data; set `tap: true` on the `status` extension";
            return Err(Refusal::new(StatusCode::FORBIDDEN, why));
        };
        let (catch, loaded) = (tapping.catch(uri, &self.host).await?, self.loaded);
        self.work(move |_| {
            answer::json(&json!({ "loaded": loaded, "sample": catch.map(|it| it.describe()) }))
        })
        .await
    }

    /// Off the runtime's workers, since a large cluster takes a while. A reader that hangs up does not
    /// end its turn, because the work goes on.
    async fn work<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Overview) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (host, turn) = (self.host.clone(), self.turns.clone().acquire_owned().await);
        let working = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            job(&host)
        });
        working.await.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }
}

fn search_for_targets(uri: &Uri) -> Result<Search, Refusal> {
    let parameters = Parameters::of(uri, &["search", "state", "offset", "limit"])?;
    let words = parameters.text("search").unwrap_or_default();
    if words.len() > MAX_SEARCH_BYTES {
        return Err(Refusal::bad_request(format!("`search` may have {MAX_SEARCH_BYTES} bytes at most")));
    }
    let states =
        Vec::from_iter(parameters.text("state").iter().flat_map(|all| all.split(',')).map(str::to_owned));
    if let Some(state) = states.iter().find(|state| !TARGET_STATES.contains(&state.as_str())) {
        return Err(Refusal::bad_request(format!(
            "there is no state `{state}`, only {}",
            TARGET_STATES.join(", ")
        )));
    }
    let offset = parameters.number("offset", 0..=u32::MAX as usize)?;
    let limit =
        parameters.number("limit", 0..=MAX_TARGETS_ON_A_PAGE)?.or(offset.and(Some(MAX_TARGETS_ON_A_PAGE)));
    let offset = offset.unwrap_or_default();
    Ok(Search::new(words, states, limit.map(|limit| offset..offset.saturating_add(limit))))
}

/// The page of the first `pull` reader, so that one forwarded port is enough for `otolith status`.
fn own_metrics(host: &Overview) -> Result<Response, Refusal> {
    match host.published("metrics")[0].as_str() {
        Some(page) => Ok(net::respond(StatusCode::OK, PAGE_MEDIA_TYPE, page.to_owned())),
        None => Err(Refusal::new(StatusCode::NOT_FOUND, "`service.telemetry.metrics` has no `pull` reader")),
    }
}

fn redirect_to_page() -> Response {
    let mut response = net::respond(StatusCode::FOUND, "text/plain", "the status page is at /\n");
    response.headers_mut().insert(header::LOCATION, HeaderValue::from_static("/"));
    response
}

fn not_found() -> Refusal {
    let topics = TOPICS.join(", ");
    let why = format!("the page is at /, and under /v1/ are summary, {topics}, targets, disruption and tap");
    Refusal::new(StatusCode::NOT_FOUND, why)
}
