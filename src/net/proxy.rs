//! Opens TCP connections, directly or through an HTTP proxy.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::uri::Scheme;
use http::{HeaderMap, HeaderValue, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt};

/// The default is no proxy.
#[derive(Clone, Debug, Default)]
pub struct Proxy {
    pub matcher: Option<Arc<Matcher>>,
    /// Sent when a tunnel is opened.
    pub connect_headers: HeaderMap,
}

impl Proxy {
    /// A plain request is read by the proxy itself, so it must carry the proxy's credentials.
    pub fn authorization_for(&self, uri: &Uri) -> Option<HeaderValue> {
        self.matcher.as_ref()?.intercept(uri).filter(|_| !is_https(uri))?.basic_auth().cloned()
    }
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

impl Service<Uri> for Proxy {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, destination: Uri) -> Self::Future {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let via = self.matcher.as_ref().and_then(|matcher| matcher.intercept(&destination));
        let mut headers = self.connect_headers.clone();
        Box::pin(async move {
            let Some(via) = via else {
                return Ok(Stream { tcp: tcp.oneshot(destination).await?, route: Route::Direct });
            };
            if via.uri().scheme() != Some(&Scheme::HTTP) {
                return Err("only an `http://` proxy is supported".into());
            }
            if !is_https(&destination) {
                return Ok(Stream { tcp: tcp.oneshot(via.uri().clone()).await?, route: Route::Forwarded });
            }
            headers.extend(via.basic_auth().map(|value| (http::header::PROXY_AUTHORIZATION, value.clone())));
            let tunnel = Tunnel::new(via.uri().clone(), tcp).with_headers(headers);
            Ok(Stream { tcp: tunnel.oneshot(destination).await?, route: Route::Tunnelled })
        })
    }
}

pub struct Stream {
    tcp: TokioIo<TcpStream>,
    route: Route,
}

enum Route {
    Direct,
    Forwarded,
    Tunnelled,
}

impl Connection for Stream {
    /// Only a direct connection tells its peer's address, which otherwise would be the proxy's.
    fn connected(&self) -> Connected {
        match self.route {
            Route::Direct => self.tcp.connected(),
            Route::Forwarded => Connected::new().proxy(true),
            Route::Tunnelled => Connected::new(),
        }
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.tcp.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}
