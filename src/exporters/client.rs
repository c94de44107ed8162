//! What the exporters that speak HTTP share.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, Method, Uri, header, response};
use parking_lot::Mutex;

use crate::net::{self, Body, BodyReader, ClientTls, HttpClient, HttpUrl, Offer, Proxy};
use crate::pipeline::delivery::Failure;

pub const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// Makes a client's connections, and makes them anew when told to. Calls under way keep theirs.
pub struct Connections<T> {
    current: Mutex<T>,
    make: Box<dyn Fn() -> T + Send + Sync>,
}

impl<T: Clone> Connections<T> {
    pub fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self { current: Mutex::new(make()), make: Box::new(make) }
    }

    pub fn get(&self) -> T {
        self.current.lock().clone()
    }

    pub fn renew(&self) {
        *self.current.lock() = (self.make)();
    }
}

impl Connections<HttpClient> {
    pub fn open(tls: &ClientTls, uses_tls: bool) -> Result<Self> {
        let connector = tls.connector(uses_tls, Offer::Both, Proxy::default())?;
        Ok(Self::new(move || net::http_client(connector.clone())))
    }

    /// The status alone decides what happens to the data, so a body that cannot be read is empty.
    pub async fn exchange(
        &self,
        url: &HttpUrl,
        headers: &HeaderMap,
        payload: Vec<Bytes>,
    ) -> Result<(response::Parts, Vec<u8>), Failure> {
        let response = self.get().request(post(url.uri(), headers, payload)).await;
        let (head, body) = response.map_err(|error| Failure::retryable(net::explain(&error)))?.into_parts();
        let body = BodyReader::new(body).content(&head.headers, MAX_RESPONSE_BYTES).await.unwrap_or_default();
        Ok((head, body))
    }
}

pub fn post(uri: Uri, headers: &HeaderMap, payload: Vec<Bytes>) -> http::Request<Body> {
    let mut request = http::Request::new(Body::new(payload));
    *request.method_mut() = Method::POST;
    *request.uri_mut() = uri;
    *request.headers_mut() = headers.clone();
    request
}

pub fn http_failure(response::Parts { status, headers, .. }: &response::Parts, message: &str) -> Failure {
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
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
