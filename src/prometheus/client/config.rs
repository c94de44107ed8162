//! The HTTP client keys of a job or discovery.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use http::{HeaderMap, HeaderName, HeaderValue};
use hyper_util::client::proxy::matcher::Matcher;
use serde::Deserialize;

use crate::config::{Secret, Section};
use crate::files;
use crate::net::{ClientTls, Headers, HttpUrl, Offer, Proxy, TlsVersion};

const MAX_SECRET_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct ClientConfig {
    pub(super) auth: Option<Auth>,
    pub(super) headers: Vec<(HeaderName, Credential)>,
    pub(super) follow_redirects: bool,
    pub(super) transport: Transport,
}

#[derive(Clone, Debug)]
pub struct Transport {
    pub tls: ClientTls,
    pub offer: Offer,
    pub proxy: Proxy,
}

#[derive(Clone, Debug)]
pub enum Auth {
    Basic { username: Credential, password: Credential },
    Header { scheme: String, credentials: Credential },
    OAuth2(Box<OAuth2>),
}

#[derive(Clone, Debug)]
pub struct OAuth2 {
    pub client_id: String,
    pub client_secret: Credential,
    pub token_url: HttpUrl,
    pub form: Vec<(String, String)>,
    pub transport: Transport,
}

#[derive(Clone, Debug)]
pub enum Credential {
    Inline(Secret),
    /// Read at each use, since tokens are rotated.
    File(PathBuf),
    Empty,
}

impl Credential {
    fn read(at: &Section<'_>, key: &'static str, file_key: &'static str, folder: &Path) -> Self {
        match (at.child(key).read().flatten(), at.child(file_key).read::<Option<PathBuf>>().flatten()) {
            (Some(_), Some(_)) => {
                at.child(file_key).error(format!("`{key}` is set too"), "keep one of them");
                Self::Empty
            }
            (Some(secret), None) => Self::Inline(secret),
            (None, Some(path)) => Self::File(folder.join(path)),
            (None, None) => Self::Empty,
        }
    }

    pub fn reveal(&self) -> Result<String> {
        Ok(match self {
            Self::Inline(secret) => secret.expose().to_owned(),
            Self::File(path) => {
                let text = files::read_text(path, MAX_SECRET_BYTES);
                text.with_context(|| format!("cannot read {}", path.display()))?.trim().to_owned()
            }
            Self::Empty => String::new(),
        })
    }
}

impl ClientConfig {
    /// Paths are taken from `folder`. No file is opened.
    pub fn read(at: &Section<'_>, folder: &Path) -> Self {
        let mut headers = Vec::new();
        for (name, at) in at.child("http_headers").entries() {
            let inline =
                ["values", "secrets"].into_iter().flat_map(|key| at.child(key).read::<Vec<_>>()).flatten();
            let files =
                at.child("files").read::<Vec<PathBuf>>().into_iter().flatten().map(|path| folder.join(path));
            let values = inline.map(Credential::Inline).chain(files.map(Credential::File));
            match HeaderName::try_from(name) {
                Ok(name) => headers.extend(values.map(|value| (name.clone(), value))),
                Err(_) => at.error("this is not the name of a header", "use letters, digits and `-`"),
            }
        }
        let follow_redirects = at.child("follow_redirects").read().flatten().unwrap_or(true);
        let offer =
            if at.child("enable_http2").read().flatten() == Some(false) { Offer::Http1 } else { Offer::Both };
        Self {
            auth: Auth::read(at, folder),
            headers,
            follow_redirects,
            transport: Transport::read(at, offer, folder),
        }
    }

    /// Reads `tls`, `headers` and `proxy_url` as the Collector's own clients spell them.
    pub fn read_collector_keys(at: &Section<'_>) -> Self {
        let Headers(headers) = at.child("headers").read().unwrap_or_default();
        let credential = |value: &HeaderValue| {
            Credential::Inline(String::from_utf8_lossy(value.as_bytes()).into_owned().into())
        };
        Self {
            auth: None,
            headers: headers.iter().map(|(name, value)| (name.clone(), credential(value))).collect(),
            follow_redirects: false,
            transport: Transport {
                tls: ClientTls::read(&at.child("tls")),
                offer: Offer::Both,
                proxy: read_proxy(at),
            },
        }
    }

    /// Reads credentials for more requests to the server of `base`, which go its way and with its headers.
    pub fn read_over(at: &Section<'_>, base: &Self) -> Self {
        let mut own = Self::read(at, Path::new(""));
        let of_transport =
            ["tls_config", "proxy_url", "no_proxy", "proxy_from_environment", "proxy_connect_header"];
        for unused in of_transport.map(|key| at.child(key)).iter().filter(|key| key.is_set()) {
            unused.warning("this has no effect", "write `tls` and the proxy's keys beside `endpoint`");
        }
        for (key, always) in [("follow_redirects", base.follow_redirects), ("enable_http2", true)] {
            if at.child(key).read().flatten() == Some(!always) {
                at.child(key).warning(format!("this has no effect: it is always {always} here"), "remove it");
            }
        }
        own.headers.extend_from_slice(&base.headers);
        Self { auth: own.auth, headers: own.headers, ..base.clone() }
    }

    /// Whether any request would read a file.
    pub fn reads_files(&self) -> bool {
        let (credentials, token_transport) = match &self.auth {
            None => (Vec::new(), None),
            Some(Auth::Basic { username, password }) => (vec![username, password], None),
            Some(Auth::Header { credentials, .. }) => (vec![credentials], None),
            Some(Auth::OAuth2(oauth2)) => (vec![&oauth2.client_secret], Some(&oauth2.transport)),
        };
        let mut credentials = self.headers.iter().map(|(_, value)| value).chain(credentials);
        let mut certificates = (token_transport.into_iter().chain([&self.transport]))
            .flat_map(|Transport { tls, .. }| [&tls.ca_file, &tls.cert_file, &tls.key_file]);
        credentials.any(|credential| matches!(credential, Credential::File(_)))
            || certificates.any(Option::is_some)
    }
}

impl Auth {
    fn read(at: &Section<'_>, folder: &Path) -> Option<Self> {
        let [basic, header, oauth2] =
            ["basic_auth", "authorization", "oauth2"].map(|key| Some(at.child(key)).filter(Section::is_set));
        let bearer = Credential::read(at, "bearer_token", "bearer_token_file", folder);
        let kinds = [
            basic.map(|at| Self::Basic {
                username: Credential::read(&at, "username", "username_file", folder),
                password: Credential::read(&at, "password", "password_file", folder),
            }),
            header.map(|at| Self::Header {
                scheme: at.child("type").read().flatten().unwrap_or_else(|| "Bearer".to_owned()),
                credentials: Credential::read(&at, "credentials", "credentials_file", folder),
            }),
            (!matches!(bearer, Credential::Empty))
                .then(|| Self::Header { scheme: "Bearer".to_owned(), credentials: bearer }),
            oauth2.and_then(|at| OAuth2::read(&at, folder)).map(|oauth2| Self::OAuth2(Box::new(oauth2))),
        ];
        let mut kinds = kinds.into_iter().flatten();
        let first = kinds.next();
        if kinds.next().is_some() {
            at.error(
                "more than one kind of authentication is set",
                "keep one of `basic_auth`, `authorization`, `bearer_token` and `oauth2`",
            );
        }
        first
    }
}

impl OAuth2 {
    fn read(at: &Section<'_>, folder: &Path) -> Option<Self> {
        #[derive(Deserialize)]
        struct Config {
            client_id: String,
            token_url: HttpUrl,
            scopes: Option<Vec<String>>,
            endpoint_params: Option<BTreeMap<String, Secret>>,
            grant_type: Option<Grant>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Grant {
            ClientCredentials,
        }
        let client_secret = Credential::read(at, "client_secret", "client_secret_file", folder);
        let transport = Transport::read(at, Offer::Both, folder);
        let Config {
            client_id,
            token_url,
            scopes,
            endpoint_params,
            grant_type: None | Some(Grant::ClientCredentials),
        } = at.read()?;
        let mut form = BTreeMap::from([("grant_type".to_owned(), "client_credentials".to_owned())]);
        form.extend(scopes.map(|scopes| ("scope".to_owned(), scopes.join(" "))));
        form.extend(
            endpoint_params.into_iter().flatten().map(|(name, value)| (name, value.expose().to_owned())),
        );
        Some(Self { client_id, client_secret, token_url, form: Vec::from_iter(form), transport })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TlsConfig {
    ca: Option<Secret>,
    cert: Option<Secret>,
    key: Option<Secret>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    server_name: Option<String>,
    insecure_skip_verify: bool,
    min_version: Option<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Version {
    Tls12,
    Tls13,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProxyConfig {
    /// It may hold a password.
    proxy_url: Option<Secret>,
    no_proxy: String,
    proxy_from_environment: bool,
    proxy_connect_header: BTreeMap<String, Vec<Secret>>,
}

impl Transport {
    fn read(at: &Section<'_>, offer: Offer, folder: &Path) -> Self {
        let at_tls = at.child("tls_config");
        let config: TlsConfig = at_tls.read().unwrap_or_default();
        let [ca_file, cert_file, key_file] =
            [config.ca_file, config.cert_file, config.key_file].map(|path| Some(folder.join(path?)));
        let tls = ClientTls {
            ca_file,
            cert_file,
            key_file,
            ca_pem: config.ca,
            cert_pem: config.cert,
            key_pem: config.key,
            server_name_override: config.server_name,
            insecure_skip_verify: config.insecure_skip_verify,
            min_version: if let Some(Version::Tls13) = config.min_version {
                TlsVersion::V1_3
            } else {
                TlsVersion::V1_2
            },
            ..ClientTls::default()
        };
        tls.check(&at_tls, [("ca_file", "ca"), ("cert_file", "cert"), ("key_file", "key")], "server_name");
        Self { tls, offer, proxy: read_proxy(at) }
    }
}

fn read_proxy(at: &Section<'_>) -> Proxy {
    let config: ProxyConfig = at.read().unwrap_or_default();
    let matcher = match (config.proxy_url, config.proxy_from_environment) {
        (Some(url), false) if url::Url::parse(url.expose()).is_ok_and(|url| url.scheme() == "http") => {
            Some(Matcher::builder().all(url.expose()).no(&config.no_proxy).build())
        }
        (Some(_), _) => {
            at.child("proxy_url").error(
                "this must be an `http://` URL, and stand alone",
                "correct it, or remove `proxy_from_environment`",
            );
            None
        }
        (None, from_environment) => {
            if !config.no_proxy.is_empty() {
                at.child("no_proxy").error("this goes with `proxy_url`", "set that, or remove this");
            }
            from_environment.then(Matcher::from_env)
        }
    };
    let mut connect_headers = HeaderMap::new();
    for (name, value) in config
        .proxy_connect_header
        .iter()
        .flat_map(|(name, values)| values.iter().map(move |value| (name, value)))
    {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose()).ok());
        if header.is_none_or(|(name, value)| connect_headers.try_append(name, value).is_err()) {
            at.child("proxy_connect_header")
                .entry(name)
                .error("this cannot be sent as a header", "remove control characters");
        }
    }
    Proxy { matcher: matcher.map(Arc::new), connect_headers }
}
