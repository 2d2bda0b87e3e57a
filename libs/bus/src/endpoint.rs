//! Where NATS is, and how to log in.

use std::path::{Path, PathBuf};

use async_nats::rustls::crypto::CryptoProvider;
use async_nats::rustls::pki_types::pem::PemObject;
use async_nats::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use async_nats::rustls::{ClientConfig, RootCertStore};
use async_nats::{ConnectOptions, ServerAddr};

use crate::{During, Error};

/// Where NATS is, and how to log in.
#[derive(Clone, Default)]
pub struct Endpoint {
    /// One or more servers of the same cluster. A URL may hold a user and password, or a token.
    pub servers: Vec<ServerAddr>,
    /// A credentials file.
    pub creds: Option<PathBuf>,
    /// A file with an NKey's seed.
    pub nkey: Option<PathBuf>,
    /// The CA in an [`Enrolment`](crate::Enrolment). With any CA, TLS is required.
    pub enrolled_ca: Option<String>,
    /// A file of CAs, which comes first.
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// JetStream's domain.
    pub domain: Option<String>,
    /// The prefix of the subjects on which answers come.
    pub inbox: Option<String>,
}

impl std::fmt::Display for Endpoint {
    /// Leaves out any password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = |server: &ServerAddr| match server.host() {
            host if host.contains(':') => {
                format!("{}://[{host}]:{}", server.scheme(), server.port())
            }
            host => format!("{}://{host}:{}", server.scheme(), server.port()),
        };
        f.write_str(&self.servers.iter().map(shown).collect::<Vec<_>>().join(","))
    }
}

impl Endpoint {
    pub(crate) async fn log_in(
        &self,
        mut options: ConnectOptions,
    ) -> Result<ConnectOptions, Error> {
        let reading = |path: &Path| format!("read {}", path.display());
        if let Some(path) = &self.creds {
            options = options.credentials_file(path).await.during(reading(path))?;
        }
        if let Some(path) = &self.nkey {
            let text = std::fs::read_to_string(path).during(reading(path))?;
            let seed = text
                .split_whitespace()
                .find(|word| word.starts_with("SU"))
                .ok_or("it holds no user's seed");
            options = options.nkey(seed.during(reading(path))?.to_owned());
        }
        options = match self
            .servers
            .first()
            .map(|server| (server.username(), server.password()))
        {
            Some((Some(user), Some(password))) => {
                options.user_and_password(decoded(user), decoded(password))
            }
            Some((Some(token), None)) => options.token(decoded(token)),
            _ => options,
        };
        options = match (&self.ca, &self.enrolled_ca) {
            (Some(path), _) => options
                .add_root_certificates(path.clone())
                .require_tls(true),
            (None, Some(pem)) => options
                .tls_client_config(trusting(pem, self.identity.as_ref())?)
                .require_tls(true),
            (None, None) => options,
        };
        if let Some((certificate, key)) = self.identity.clone() {
            options = options
                .add_client_certificate(certificate, key)
                .require_tls(true);
        }
        Ok(match &self.inbox {
            Some(prefix) => options.custom_inbox_prefix(prefix),
            None => options,
        })
    }

    pub(crate) fn is_local(&self) -> bool {
        let is_loopback = |host: &str| {
            host == "localhost"
                || host
                    .parse()
                    .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        };
        self.servers.iter().all(|server| is_loopback(server.host()))
    }

    pub(crate) fn requires_tls(&self) -> bool {
        self.ca.is_some()
            || self.enrolled_ca.is_some()
            || self.identity.is_some()
            || self.servers.iter().all(ServerAddr::tls_required)
    }
}

fn decoded(part_of_url: &str) -> String {
    percent_encoding::percent_decode_str(part_of_url)
        .decode_utf8_lossy()
        .into_owned()
}

/// With a whole configuration, async-nats ignores a client certificate that is not in it.
fn trusting(pem: &str, identity: Option<&(PathBuf, PathBuf)>) -> Result<ClientConfig, Error> {
    const OPERATION: &str = "read the CA in the credentials file";
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(pem.as_bytes()).during(OPERATION)?)
        .during(OPERATION)?;
    let provider = CryptoProvider::get_default()
        .ok_or("no TLS provider is installed")
        .during(OPERATION)?;
    let builder =
        ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.during(OPERATION)?.with_root_certificates(roots);
    let Some((certificate, key)) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let reading = |path: &Path| format!("read {}", path.display());
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .during(reading(certificate))?;
    builder
        .with_client_auth_cert(
            chain,
            PrivateKeyDer::from_pem_file(key).during(reading(key))?,
        )
        .during(reading(key))
}
