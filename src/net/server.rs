//! The one HTTP server. It speaks HTTP/1.1 and HTTP/2, so it also carries gRPC.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderValue, StatusCode};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Body, ListenAddress};
use crate::throttle::Throttle;

/// Large frames and windows let a whole request arrive in a few reads.
const MAX_FRAME: u32 = 1 << 20;
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 8 << 20;
/// Accepting fails while descriptors have run out, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub type Response = http::Response<Body>;

pub trait Handler: Send + Sync + 'static {
    fn handle(&self, request: http::Request<Incoming>, peer: IpAddr)
    -> impl Future<Output = Response> + Send;
}

pub fn respond(status: StatusCode, media_type: &'static str, content: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Body::new(vec![content.into()]));
    *response.status_mut() = status;
    response.headers_mut().insert(http::header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    /// `setting` names the key that a user would change if the address cannot be had.
    pub fn bind(address: &ListenAddress, setting: &str) -> Result<Self> {
        Self::try_bind(address).map_err(|error| {
            let fix = match error.kind() {
                io::ErrorKind::AddrInUse => "stop the program that holds the port, or change",
                io::ErrorKind::PermissionDenied => "ports below 1024 need privileges, so change",
                _ => "name an address of this machine in",
            };
            anyhow!("cannot listen on {address}: {error}; {fix} `{setting}`")
        })
    }

    fn try_bind(ListenAddress { host, port }: &ListenAddress) -> io::Result<Self> {
        let mut candidates = Vec::new();
        if host.is_empty() {
            candidates.extend([SocketAddr::from(([0u16; 8], *port)), SocketAddr::from(([0u8; 4], *port))]);
        } else {
            // Like the Collector, take a name's IPv4 address. Falling back to another would hide
            // that the port is taken.
            candidates.extend((host.as_str(), *port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6));
        }
        let socket = std::net::TcpListener::bind(&candidates[..])?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket: TcpListener::from_std(socket)? })
    }

    /// Serves until `stop`, then returns once the requests under way have been answered.
    pub async fn serve(self, handler: impl Handler, stop: CancellationToken) {
        let (handler, connections, faults) = (Arc::new(handler), TaskTracker::new(), Throttle::default());
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    connections.spawn(converse(
                        stream,
                        peer.ip().to_canonical(),
                        handler.clone(),
                        stop.child_token(),
                    ));
                }
                Err(error) => {
                    if faults.fault() {
                        tracing::warn!("cannot accept connections on {}: {error}", self.address);
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
        drop(self.socket);
        connections.close();
        connections.wait().await;
    }
}

async fn converse(stream: TcpStream, peer: IpAddr, handler: Arc<impl Handler>, stop: CancellationToken) {
    _ = stream.set_nodelay(true);
    let service = service_fn(|request| {
        let handler = handler.clone();
        async move { handler.handle(request, peer).map(Ok::<_, Infallible>).await }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http2()
        .max_frame_size(MAX_FRAME)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let outcome = match stop.run_until_cancelled(connection.as_mut()).await {
        Some(outcome) => outcome,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!("the connection from {peer} ended: {error}");
    }
}
