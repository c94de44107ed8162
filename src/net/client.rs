//! The HTTP client, and words for what goes wrong with it.

use std::error::Error;
use std::io;
use std::net::IpAddr;

use anyhow::{anyhow, ensure};
use http::{HeaderValue, header};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpInfo;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::{Body, BodyReader, ClientTls, Connector, HttpUrl, Offer, Proxy};

pub const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("otolith/", env!("CARGO_PKG_VERSION")));

pub type HttpClient = Client<Connector, Body>;

pub fn http_client(connector: Connector) -> HttpClient {
    Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector)
}

/// The content of a page that is asked for once, of at most `limit` bytes.
pub async fn get(url: &HttpUrl, accept: &'static str, limit: usize) -> anyhow::Result<Vec<u8>> {
    let client =
        http_client(ClientTls::default().connector(url.is_https(), Offer::Both, Proxy::default())?);
    let request =
        http::Request::get(url.uri()).header(header::ACCEPT, accept).header(header::USER_AGENT, USER_AGENT);
    let response = client.request(request.body(Body::default())?).await;
    let (head, body) = response.map_err(|error| anyhow!(explain(&error)))?.into_parts();
    ensure!(head.status.is_success(), "it answered {}", head.status);
    Ok(BodyReader::new(body).content(&head.headers, limit).await?)
}

/// The address that a response came from.
pub fn peer_of(response: &http::response::Parts) -> Option<IpAddr> {
    response.extensions.get::<HttpInfo>().map(|info| info.remote_addr().ip().to_canonical())
}

/// The root cause of a failed call, followed by the usual fix if there is one.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    // An I/O error hides the error that it wraps from `source`.
    let causes = std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    });
    let root = causes.last().unwrap_or(error);
    let fix = match (
        root.downcast_ref::<rustls::Error>(),
        root.downcast_ref::<io::Error>().map(io::Error::kind),
    ) {
        (Some(rustls::Error::InvalidCertificate(_)), _) => {
            "check the name, and give its CA as the TLS `ca_file`"
        }
        (Some(rustls::Error::InvalidMessage(_)), _) => {
            "it does not speak TLS; for plain text, use an `http://` URL or, with gRPC, `tls.insecure: true`"
        }
        (_, Some(io::ErrorKind::ConnectionRefused)) => {
            "check that it is running, and that the address is right"
        }
        _ => match root.to_string() {
            // These come from hyper, h2 and the resolver, with no type to tell them by.
            text if text.contains("invalid HTTP version") => {
                "it does not speak HTTP/1; if that is a gRPC port, use gRPC"
            }
            text if text.contains("frame with invalid size") => {
                "it does not speak gRPC; if that is an HTTP port, use HTTP"
            }
            text if text.contains("failed to lookup address") => "check the host's name",
            text => return text,
        },
    };
    format!("{root}; {fix}")
}
