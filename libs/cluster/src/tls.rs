//! TLS with a client certificate of X.509 version 1, which `openssl x509 -req` makes by default.
//!
//! The API server takes such a certificate. rustls can send it too, but can't parse it to compare
//! it with its key, as it does for kube. So that comparison is made here.

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::Config;
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use secrecy::ExposeSecret;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tower::BoxError;
use x509_parser::parse_x509_certificate;
use x509_parser::x509::X509Version;

/// A client certificate of version 1.
struct V1Certificate {
    /// The certificate, followed by any intermediate ones.
    chain: Vec<CertificateDer<'static>>,
    public_key: Vec<u8>,
}

impl V1Certificate {
    /// Returns `None` for any other certificate, and for one that can't be read. kube handles those.
    fn of(user: &AuthInfo) -> Option<Self> {
        let data = user.client_certificate_data.as_deref();
        let pem = read(data, user.client_certificate.as_ref()).ok()?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().collect();

        let (_, leaf) = parse_x509_certificate(chain.first()?).ok()?;
        if leaf.version() != X509Version::V1 {
            return None;
        }
        let public_key = leaf.public_key().raw.to_vec();
        Some(Self { chain, public_key })
    }
}

/// Returns whether the user's client certificate is of version 1.
pub(crate) fn has_v1_certificate(config: &Config) -> bool {
    V1Certificate::of(&config.auth_info).is_some()
}

/// Returns kube's TLS configuration, with a client certificate of any version.
pub(crate) fn client_config(config: &Config) -> Result<ClientConfig, BoxError> {
    let user = &config.auth_info;
    let Some(certificate) = V1Certificate::of(user) else {
        return Ok(config.rustls_client_config()?);
    };

    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous.rustls_client_config()?;

    let data = user.client_key_data.as_ref().map(|key| key.expose_secret());
    let key = read(data, user.client_key.as_ref())
        .ok()
        .and_then(|pem| PrivateKeyDer::from_pem_slice(&pem).ok())
        .ok_or("its client key is not a valid PEM-encoded private key")?;
    let key = tls.crypto_provider().key_provider.load_private_key(key)?;
    if key
        .public_key()
        .is_some_and(|public| public.as_ref() != certificate.public_key.as_slice())
    {
        return Err("its client key does not match its client certificate".into());
    }

    let identity = CertifiedKey::new(certificate.chain, key);
    tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    Ok(tls)
}

/// Reads what a kubeconfig gives in base64, or else as a file.
fn read(data: Option<&str>, file: Option<impl AsRef<Path>>) -> Result<Vec<u8>, BoxError> {
    match (data, file) {
        (Some(data), _) => Ok(BASE64_STANDARD.decode(data)?),
        (None, Some(file)) => Ok(std::fs::read(file)?),
        (None, None) => Err("it is not set".into()),
    }
}
