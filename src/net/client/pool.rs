//! The HTTP client: a pool of connections, which is made anew when a certificate file changes.

use std::error::Error;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use http::{Uri, header};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::sync::Semaphore;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::connect::Stream;
use super::cookies::Cookies;
use super::explain::causes;
use super::proxy::{host_of, is_https};
use super::{Proxy, Secrets, USER_AGENT, explain, read_go_keys};
use crate::config::{self, Section};
use crate::net::{Body, BodyReader, ClientTls, HttpUrl, Offer, Renewed};

const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

/// How requests reach their server. The default uses no proxy.
#[derive(Clone, Debug, Default)]
pub struct Transport {
    pub tls: ClientTls,
    pub offer: Offer,
    pub proxy: Proxy,
    /// Stands in for the host of every URL.
    pub socket: Option<PathBuf>,
    /// Of an HTTP/1 connection, which keeps it while idle. An answer's head must fit in it.
    pub max_read_buffer: Option<usize>,
    pub tuning: Tuning,
}

#[derive(Clone, Debug, Default)]
pub struct Tuning {
    idle_timeout: Option<config::Duration>,
    max_idle: Option<usize>,
    max_requests: Option<NonZero<u16>>,
    ping_after: Option<Duration>,
    ping_timeout: Option<Duration>,
    keeps_cookies: bool,
}

impl Transport {
    pub fn from_environment() -> Self {
        Self { proxy: Proxy::from_environment(), ..Self::default() }
    }

    /// Reads the Collector's keys for an HTTP client, but for those that shape a request.
    pub fn read(at: &Section<'_>) -> Self {
        read_go_keys(at);
        let tries_http2 = at.child("force_attempt_http2").read().flatten().unwrap_or(true);
        Self {
            tls: ClientTls::read(&at.child("tls")),
            offer: if tries_http2 { Offer::Both } else { Offer::Http1 },
            proxy: Proxy::read(at),
            socket: None,
            max_read_buffer: None,
            tuning: Tuning::read(at),
        }
    }

    async fn connect(self: Arc<Self>, tls: Option<Arc<ClientConfig>>, destination: Uri) -> Result<Stream> {
        let stream = match (&self.socket, self.proxy.before(&destination)) {
            (Some(socket), _) => Stream::unix(socket).await?,
            (None, Some(via)) => {
                Stream::through(via, destination.clone(), self.proxy.connect_headers.clone()).await?
            }
            (None, None) => Stream::direct(destination.clone()).await?,
        };
        match tls {
            Some(tls) => stream.secure(tls, self.tls.server_name(host_of(&destination))?).await,
            None => Ok(stream),
        }
    }
}

impl Tuning {
    fn read(at: &Section<'_>) -> Self {
        let keepalive = at.child("keepalive");
        let either = |old, new| keepalive.child(new).or_flat(at.child(old));
        let is_old_switch = !keepalive.child("enabled").is_set();
        let is_off = either("disable_keep_alives", "enabled").read().flatten() == Some(is_old_switch);
        let max_idle =
            ["max_idle_conns", "max_idle_conns_per_host"].map(|key| either(key, key).read::<Option<usize>>());
        let max_idle = max_idle.into_iter().flatten().flatten().filter(|max| *max > 0).min();
        let [ping_after, ping_timeout] = ["http2_read_idle_timeout", "http2_ping_timeout"]
            .map(|key| at.child(key).read().flatten().and_then(config::Duration::limit));
        Self {
            idle_timeout: either("idle_conn_timeout", "idle_conn_timeout").read().flatten(),
            max_idle: if is_off { Some(0) } else { max_idle },
            max_requests: at.child("max_conns_per_host").read().flatten().and_then(NonZero::new),
            ping_after,
            ping_timeout,
            keeps_cookies: at.block("cookies").is_some(),
        }
    }
}

type Pool = Client<BoxCloneSyncService<Uri, TokioIo<Stream>, BoxError>, Body>;
type MadeWith = Option<Arc<ClientConfig>>;

/// Opens nothing until it is used, so a client of plain text never loads the system's certificates.
pub struct HttpClient {
    transport: Arc<Transport>,
    tls: Renewed<ClientConfig>,
    /// For plain text, and for TLS with the certificates that it was made with.
    pools: Mutex<[Option<(Pool, MadeWith)>; 2]>,
    turns: Semaphore,
    cookies: Option<Cookies>,
}

impl Default for HttpClient {
    fn default() -> Self {
        Self::new(Transport::from_environment())
    }
}

impl HttpClient {
    pub fn new(transport: Transport) -> Self {
        let Tuning { max_requests, keeps_cookies, .. } = transport.tuning;
        Self {
            tls: transport.tls.follow(transport.offer),
            pools: Mutex::default(),
            turns: Semaphore::new(max_requests.map_or(Semaphore::MAX_PERMITS, |max| max.get().into())),
            cookies: keeps_cookies.then(Cookies::default),
            transport: transport.into(),
        }
    }

    /// Finds a bad certificate file now, and not at the first request.
    pub fn load_certificates(&self) -> Result<()> {
        self.tls.get().map(drop)
    }

    /// Those that a request to `url` carries, other than in the caller's headers.
    pub fn secrets_in(&self, url: &HttpUrl) -> Secrets {
        let mut secrets = Secrets::in_query(url);
        self.transport.proxy.authorization_for(&url.uri()).inspect(|value| secrets.add_header(value));
        secrets
    }

    /// The answer may have any status. An error comes with its usual fix.
    pub async fn send(&self, request: http::Request<Body>) -> Result<http::Response<Incoming>> {
        let _turn = self.turns.acquire().await?;
        let (mut head, body) = request.into_parts();
        let uri = head.uri.clone();
        head.headers.extend(
            self.transport.proxy.authorization_for(&uri).map(|value| (header::PROXY_AUTHORIZATION, value)),
        );
        head.headers.entry(header::USER_AGENT).or_insert(USER_AGENT);
        self.cookies.iter().for_each(|cookies| cookies.add_to(&mut head.headers, &uri));

        let (pool, mut request) = (self.pool(is_https(&uri))?, http::Request::from_parts(head, body));
        let mut unanswered = Unanswered(Some(capture_connection(&mut request)));
        let response = pool.request(request).await;
        unanswered.0 = None;
        let response = response.map_err(|error| self.failure(&error))?;
        self.cookies.iter().for_each(|cookies| cookies.keep(response.headers(), &uri));
        Ok(response)
    }

    /// Requests under way keep theirs.
    pub fn abandon_connections(&self) {
        *self.pools.lock() = Default::default();
    }

    fn failure(&self, error: &(dyn Error + 'static)) -> anyhow::Error {
        let is_too_large =
            causes(error).any(|it| it.downcast_ref().is_some_and(hyper::Error::is_parse_too_large));
        match self.transport.max_read_buffer.filter(|_| is_too_large) {
            Some(max) => anyhow!("the headers of its answer are too many, or more than {} KiB", max >> 10),
            None => anyhow!(explain(error)),
        }
    }

    fn pool(&self, uses_tls: bool) -> Result<Pool> {
        let tls = uses_tls.then(|| self.tls.get()).transpose()?;
        let slot = &mut self.pools.lock()[usize::from(uses_tls)];
        slot.take_if(|(_, made_with)| made_with.as_ref().map(Arc::as_ptr) != tls.as_ref().map(Arc::as_ptr));
        Ok(slot.get_or_insert_with(|| (self.new_pool(tls.clone()), tls)).0.clone())
    }

    fn new_pool(&self, tls: Option<Arc<ClientConfig>>) -> Pool {
        let (transport, tuning) = (self.transport.clone(), &self.transport.tuning);
        let connect =
            tower::service_fn(move |destination| transport.clone().connect(tls.clone(), destination));
        // A plain conversion would hide the type of the cause from `explain`.
        let connect = connect.map_err(anyhow::Error::reallocate_into_boxed_dyn_error_without_backtrace);
        let mut builder = Client::builder(TokioExecutor::new());
        if let Some(max) = self.transport.max_read_buffer {
            builder.http1_max_buf_size(max);
        }
        builder
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(tuning.idle_timeout.map_or(Some(IDLE_TIMEOUT), config::Duration::limit))
            .pool_max_idle_per_host(tuning.max_idle.unwrap_or(usize::MAX))
            .http2_keep_alive_interval(tuning.ping_after)
            .http2_keep_alive_timeout(tuning.ping_timeout.unwrap_or(PING_TIMEOUT))
            .http2_keep_alive_while_idle(true)
            .build(BoxCloneSyncService::new(connect.map_response(TokioIo::new)))
    }
}

/// Takes its connection out of the pool if a request is given up. An HTTP/2 connection outlives its
/// requests, so one that has gone silent would otherwise fail every later request too.
struct Unanswered(Option<CaptureConnection>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some(capture) = &self.0 {
            capture.connection_metadata().iter().for_each(|connection| connection.poison());
        }
    }
}

/// The content of a page that is asked for once, of at most `limit` bytes.
pub async fn get(url: &HttpUrl, accept: &'static str, limit: usize) -> Result<Vec<u8>> {
    let request = http::Request::get(url.uri()).header(header::ACCEPT, accept).body(Body::default())?;
    let (head, body) = HttpClient::default().send(request).await?.into_parts();
    ensure!(head.status.is_success(), "it answered {}", head.status);
    Ok(BodyReader::new(body).content(&head.headers, limit).await?)
}
