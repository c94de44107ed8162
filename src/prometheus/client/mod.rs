//! The HTTP client of a job or discovery: its credentials, and redirects.

mod config;

use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use http::{HeaderMap, StatusCode, header};
use hyper::body::Incoming;

use self::config::Auth;
use crate::metadata::Metadata;
use crate::net::auth::{ClientAuth, Tokens, basic, secret_value};
use crate::net::{self, Body, BodyReader, HttpClient, HttpUrl, Transport};

pub use config::ClientConfig;

const MAX_REDIRECTS: usize = 10;
/// Each target has a connection, whose buffer would otherwise grow as large as its page.
const MAX_READ_BUFFER: usize = 32 << 10;

pub struct Client {
    config: ClientConfig,
    /// A certificate file that is missing fails a request, not the start.
    http: HttpClient,
    tokens: Option<Tokens>,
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
        let tokens = match &config.auth {
            Some(Auth::OAuth2(oauth2)) => Some(Tokens::new(*oauth2.clone())),
            _ => None,
        };
        let transport = Transport { max_read_buffer: Some(MAX_READ_BUFFER), ..config.transport.clone() };
        Self { http: HttpClient::new(transport), config, tokens }
    }

    /// One request with the configured credentials, whose answer may have any status.
    pub async fn send(&self, mut request: http::Request<Body>) -> Result<http::Response<Incoming>> {
        request.headers_mut().extend(self.credentials().await?);
        self.http.send(request).await
    }

    pub async fn get(&self, first: &HttpUrl, headers: &HeaderMap) -> Result<Answer> {
        let (mut url, mut peer, mut credentials) = (first.clone(), None, self.credentials().await?);
        for hop in 0..=MAX_REDIRECTS {
            let mut request = http::Request::get(url.uri()).body(Body::default())?;
            request.headers_mut().extend([headers.clone(), credentials.clone()].into_iter().flatten());
            let (head, body) = self.http.send(request).await?.into_parts();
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
                    if let Some(tokens) = self.tokens.as_ref().filter(|_| status == StatusCode::UNAUTHORIZED)
                    {
                        tokens.note_refused(&credentials).await;
                    }
                    bail!("it answered {status}; check the credentials")
                }
                (status, _) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                    bail!("it answered {status}; see the server's own log")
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
            None | Some(Auth::OAuth2(_)) => None,
            Some(Auth::Basic { username, password }) => Some(basic(&username.reveal()?, &password.reveal()?)),
            Some(Auth::Header { scheme, credentials }) => Some(format!("{scheme} {}", credentials.reveal()?)),
        };
        let own = self.config.headers.iter().map(|(name, value)| Ok((name.clone(), value.reveal()?)));
        let mut headers = HeaderMap::new();
        let own: Vec<_> = own.collect::<Result<_>>()?;
        for (name, value) in own.into_iter().chain(authorization.map(|value| (header::AUTHORIZATION, value)))
        {
            let value = secret_value(&value).with_context(|| format!("cannot send `{name}`"))?;
            headers.try_append(name, value)?;
        }
        if let Some(tokens) = &self.tokens {
            tokens.sign(&mut headers, &Metadata::default()).await?;
        }
        Ok(headers)
    }
}
