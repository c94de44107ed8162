//! The HTTP client of a job or discovery: credentials, redirects, and certificates that get renewed.

mod config;
mod oauth2;

use std::net::IpAddr;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use parking_lot::Mutex;

use self::config::{Auth, Transport};
use self::oauth2::Tokens;
use crate::net::{self, Body, BodyReader, HttpClient, HttpUrl};

pub use config::ClientConfig;

const MAX_REDIRECTS: usize = 10;

pub struct Client {
    config: ClientConfig,
    connections: Connections,
    tokens: Tokens,
}

/// An answer with status 200.
pub struct Answer {
    pub headers: HeaderMap,
    pub body: BodyReader<Incoming>,
    /// Of the server that was asked first; unknown behind a proxy.
    pub peer: Option<IpAddr>,
}

impl Client {
    pub fn new(config: ClientConfig) -> Self {
        Self { config, connections: Connections::default(), tokens: Tokens::default() }
    }

    /// One request with the configured credentials, whose answer may have any status.
    pub async fn send(&self, mut request: http::Request<Body>) -> Result<http::Response<Incoming>> {
        request.headers_mut().extend(self.credentials().await?);
        self.connections.send(&self.config.transport, request).await
    }

    pub async fn get(&self, first: &HttpUrl, headers: &HeaderMap) -> Result<Answer> {
        let (mut url, mut peer, mut credentials) = (first.clone(), None, self.credentials().await?);
        for hop in 0..=MAX_REDIRECTS {
            let mut request = http::Request::get(url.uri()).body(Body::default())?;
            request.headers_mut().extend([headers.clone(), credentials.clone()].into_iter().flatten());
            let (head, body) = self.connections.send(&self.config.transport, request).await?.into_parts();
            peer = if hop == 0 { net::peer_of(&head) } else { peer };
            let location = head
                .headers
                .get(header::LOCATION)
                .filter(|_| head.status.is_redirection() && self.config.follow_redirects);
            match (head.status, location) {
                (StatusCode::OK, _) => {
                    return Ok(Answer { headers: head.headers, body: BodyReader::new(body), peer });
                }
                (_, Some(location)) => {
                    let next = url
                        .url()
                        .join(&String::from_utf8_lossy(location.as_bytes()))
                        .context("the redirect is not valid")?;
                    url = next.try_into().map_err(anyhow::Error::msg)?;
                }
                (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => {
                    bail!("it answered {status}; check the credentials")
                }
                (status, _) => bail!("it answered {status}; check `metrics_path` and `scheme`"),
            }
            // Secrets stay with the host that they were meant for, and never leave TLS.
            if url.url().host() != first.url().host() || (first.is_https() && !url.is_https()) {
                credentials.clear();
            }
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }

    async fn credentials(&self) -> Result<HeaderMap> {
        let authorization = match &self.config.auth {
            None => None,
            Some(Auth::Basic { username, password }) => Some(basic(&username.reveal()?, &password.reveal()?)),
            Some(Auth::Header { scheme, credentials }) => Some(format!("{scheme} {}", credentials.reveal()?)),
            Some(Auth::OAuth2(config)) => {
                Some(self.tokens.authorization(config).await.context("cannot get an OAuth2 token")?)
            }
        };
        let own = self.config.headers.iter().map(|(name, value)| Ok((name.clone(), value.reveal()?)));
        let mut headers = HeaderMap::new();
        let own: Vec<_> = own.collect::<Result<_>>()?;
        for (name, value) in own.into_iter().chain(authorization.map(|value| (header::AUTHORIZATION, value)))
        {
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| anyhow!("the value of `{name}` has a control character"))?;
            value.set_sensitive(true);
            headers.try_append(name, value)?;
        }
        Ok(headers)
    }
}

fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
}

/// Pools for plain text and for TLS, each made at its first use, and again when a certificate
/// file changes. A file that is missing fails a request, not the start.
#[derive(Default)]
struct Connections([Mutex<Option<(HttpClient, FileTimes)>>; 2]);

type FileTimes = [Option<SystemTime>; 3];

/// Takes its connection out of the pool if a request is given up. An HTTP/2 connection outlives its
/// requests, so one that has gone silent would otherwise fail every later scrape too.
struct Unanswered(Option<CaptureConnection>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some(capture) = &self.0 {
            capture.connection_metadata().iter().for_each(|connection| connection.poison());
        }
    }
}

impl Connections {
    async fn send(
        &self,
        transport: &Transport,
        mut request: http::Request<Body>,
    ) -> Result<http::Response<Incoming>> {
        let client = self.client(transport, request.uri().scheme_str() == Some("https"))?;
        let for_proxy = transport.proxy.authorization_for(request.uri());
        request.headers_mut().extend(for_proxy.map(|value| (header::PROXY_AUTHORIZATION, value)));
        request.headers_mut().entry(header::USER_AGENT).or_insert(net::USER_AGENT);
        let mut unanswered = Unanswered(Some(capture_connection(&mut request)));
        let response = client.request(request).await;
        unanswered.0 = None;
        response.map_err(|error| anyhow!(net::explain(&error)))
    }

    fn client(&self, Transport { tls, offer, proxy }: &Transport, uses_tls: bool) -> Result<HttpClient> {
        let (mut slot, modified) = (self.0[usize::from(uses_tls)].lock(), tls.modified());
        if let Some((client, _)) = slot.as_ref().filter(|(_, seen)| *seen == modified) {
            return Ok(client.clone());
        }
        let client = net::http_client(tls.connector(uses_tls, *offer, proxy.clone())?);
        Ok(slot.insert((client, modified)).0.clone())
    }
}
