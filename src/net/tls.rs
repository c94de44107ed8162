//! TLS for clients.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme, WantsVerifier,
};
use serde::Deserialize;

use super::Proxy;
use crate::config::{Secret, Section};
use crate::files;

const MAX_PEM_BYTES: usize = 16 << 20;

/// Speaks TLS to `https` URLs, and plain text to `http` ones.
pub type Connector = HttpsConnector<Proxy>;

/// The versions of HTTP that a client offers in the TLS handshake.
#[derive(Clone, Copy, Debug)]
pub enum Offer {
    Http1,
    Http2,
    Both,
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The `tls` block of a client.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClientTls {
    /// Use no TLS at all. A URL's scheme, where there is one, says the same.
    pub insecure: bool,
    pub insecure_skip_verify: bool,
    pub server_name_override: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub ca_pem: Option<Secret>,
    pub include_system_ca_certs_pool: bool,
    pub cert_file: Option<PathBuf>,
    pub cert_pem: Option<Secret>,
    pub key_file: Option<PathBuf>,
    pub key_pem: Option<Secret>,
    pub min_version: TlsVersion,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub enum TlsVersion {
    #[default]
    #[serde(rename = "1.2")]
    V1_2,
    #[serde(rename = "1.3")]
    V1_3,
}

impl ClientTls {
    /// Reads and checks the block, without opening its files.
    pub fn read(config: &Section<'_>) -> Self {
        let tls: Self = config.read().unwrap_or_default();
        tls.check(
            config,
            [("ca_file", "ca_pem"), ("cert_file", "cert_pem"), ("key_file", "key_pem")],
            "server_name_override",
        );
        tls
    }

    /// Takes the names that the settings have in `config`, since Prometheus spells them otherwise.
    pub fn check(
        &self,
        config: &Section<'_>,
        rivals: [(&'static str, &'static str); 3],
        name_key: &'static str,
    ) {
        for (file, pem) in rivals {
            if config.child(file).is_set() && config.child(pem).is_set() {
                config.child(pem).error(format!("`{file}` is set too"), "keep one of them");
            }
        }
        if self.has_certificate() != (self.key_file.is_some() || self.key_pem.is_some()) {
            config
                .error("a client certificate and its key go together", "set both `cert_file` and `key_file`");
        }
        if self.server_name().is_err() {
            config.child(name_key).error("this is not a host name", "write it without scheme or port");
        }
    }

    /// For clients whose URL decides whether TLS is used.
    pub fn warn_unless_it_fits(&self, is_https: bool, config: &Section<'_>) {
        if is_https && self.insecure {
            let help = "to trust any certificate, write `insecure_skip_verify: true`";
            config.child("insecure").warning("this has no effect on an `https://` URL", help);
        } else if !is_https && self.is_customised() {
            config.warning("this has no effect on an `http://` URL", "begin the endpoint with `https://`");
        }
    }

    pub fn has_ca(&self) -> bool {
        self.ca_file.is_some() || self.ca_pem.is_some()
    }

    /// Whether any setting makes sense only if TLS is used.
    pub fn is_customised(&self) -> bool {
        self.has_ca()
            || self.has_certificate()
            || self.insecure_skip_verify
            || self.server_name_override.is_some()
            || matches!(self.min_version, TlsVersion::V1_3)
    }

    /// Opens the files.
    pub fn connector(&self, uses_tls: bool, offer: Offer, proxy: Proxy) -> Result<Connector> {
        let config = match uses_tls {
            true => self.client_config()?,
            // Spares a plain-text client the time and memory of the system's certificates.
            false => self.builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth(),
        };
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
        if let Some(name) = self.server_name()? {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        Ok(match offer {
            Offer::Http1 => builder.enable_http1().wrap_connector(proxy),
            Offer::Http2 => builder.enable_http2().wrap_connector(proxy),
            Offer::Both => builder.enable_all_versions().wrap_connector(proxy),
        })
    }

    /// When each file was last written, to notice a certificate that has been renewed.
    pub fn modified(&self) -> [Option<SystemTime>; 3] {
        [&self.ca_file, &self.cert_file, &self.key_file]
            .map(|file| file.as_ref()?.metadata().ok()?.modified().ok())
    }

    fn has_certificate(&self) -> bool {
        self.cert_file.is_some() || self.cert_pem.is_some()
    }

    fn server_name(&self) -> Result<Option<ServerName<'static>>> {
        Ok(self
            .server_name_override
            .clone()
            .filter(|name| !name.is_empty())
            .map(ServerName::try_from)
            .transpose()?)
    }

    fn builder(&self) -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
        let builder = ClientConfig::builder_with_provider(crypto_provider().into());
        Ok(match self.min_version {
            TlsVersion::V1_2 => builder.with_safe_default_protocol_versions()?,
            TlsVersion::V1_3 => builder.with_protocol_versions(&[&rustls::version::TLS13])?,
        })
    }

    fn client_config(&self) -> Result<ClientConfig> {
        let builder = self.builder()?;
        let builder = if self.insecure_skip_verify {
            let algorithms = builder.crypto_provider().signature_verification_algorithms;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms)))
        } else {
            builder.with_root_certificates(self.roots()?)
        };
        let chain =
            read_pem(&self.cert_file, &self.cert_pem).context("cannot load the client certificate")?;
        let keys: Vec<PrivateKeyDer<'_>> =
            read_pem(&self.key_file, &self.key_pem).context("cannot load the client key")?;
        match keys.into_iter().next() {
            Some(key) => {
                builder.with_client_auth_cert(chain, key).context("the client certificate and key do not fit")
            }
            None => Ok(builder.with_no_client_auth()),
        }
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        for certificate in read_pem(&self.ca_file, &self.ca_pem).context("cannot load the CA")? {
            roots.add(certificate).context("cannot use the CA")?;
        }
        if !self.has_ca() || self.include_system_ca_certs_pool {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        ensure!(
            !roots.is_empty(),
            "this system has no CA certificates; install them, or set the TLS `ca_file`"
        );
        Ok(roots)
    }
}

/// The objects in a PEM file or setting; none if neither is given.
fn read_pem<T: PemObject>(file: &Option<PathBuf>, inline: &Option<Secret>) -> Result<Vec<T>> {
    let (name, text) = match (file, inline) {
        (Some(path), _) => {
            let name = path.display().to_string();
            (name.clone(), files::read_text(path, MAX_PEM_BYTES).context(name)?)
        }
        (None, Some(pem)) => ("the inline PEM".to_owned(), pem.expose().to_owned()),
        (None, None) => return Ok(Vec::new()),
    };
    // The parser's own errors quote the text, which may be a key.
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(objects) if !objects.is_empty() => Ok(objects),
        _ => bail!("{name} does not hold it in PEM form"),
    }
}

/// `insecure_skip_verify`: the server must hold its certificate's key, but may be anyone.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
