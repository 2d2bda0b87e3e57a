//! Where NATS is, and how to log in to it.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use async_nats::rustls::crypto::CryptoProvider;
use async_nats::rustls::pki_types::pem::PemObject;
use async_nats::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use async_nats::rustls::{ClientConfig, RootCertStore};
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::credential::CredentialInfo;
use crate::error::{During, Error};
use crate::key_file::read_text;

/// The addresses of NATS, with the credentials and TLS settings for it.
///
/// It displays as its addresses, without any password.
#[derive(Clone, Default)]
pub struct Endpoint {
    /// One or more servers of the same cluster. The first URL may hold a user and password, or a
    /// token.
    pub servers: Vec<ServerAddr>,
    /// A NATS credentials file.
    pub creds: Option<PathBuf>,
    /// A file with an NKey's seed.
    pub nkey: Option<PathBuf>,
    /// The CA from an [`Enrolment`](crate::Enrolment), in PEM. With any CA, TLS is required.
    pub enrolled_ca: Option<String>,
    /// A file of CAs, which is used in place of [`Endpoint::enrolled_ca`].
    pub ca: Option<PathBuf>,
    /// The files of a client certificate and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The JetStream domain.
    pub domain: Option<String>,
    /// The prefix of the subjects on which replies arrive.
    pub inbox: Option<String>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let urls: Vec<_> = self.servers.iter().map(url_without_login).collect();
        f.write_str(&urls.join(","))
    }
}

impl Endpoint {
    /// Adds this endpoint's credentials, TLS settings and inbox prefix to `options`.
    pub(crate) fn configure(&self, options: ConnectOptions) -> Result<ConnectOptions, Error> {
        let options = self.add_credentials(options)?;
        let options = self.add_tls(options)?;
        match &self.inbox {
            Some(prefix) => Ok(options.custom_inbox_prefix(prefix)),
            None => Ok(options),
        }
    }

    /// Describes the credentials file, if Muster has issued it.
    pub(crate) fn credential(&self) -> Option<CredentialInfo> {
        CredentialInfo::within(&read_text(self.creds.as_ref()?).ok()?)
    }

    /// Returns whether every server is on this machine.
    pub(crate) fn is_loopback(&self) -> bool {
        self.servers.iter().map(ServerAddr::host).all(|host| {
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        })
    }

    /// Returns whether this client refuses a server that offers no TLS.
    pub(crate) fn requires_tls(&self) -> bool {
        self.ca.is_some()
            || self.enrolled_ca.is_some()
            || self.identity.is_some()
            || self
                .servers
                .iter()
                .all(|server| matches!(server.scheme(), "tls" | "wss"))
    }

    fn add_credentials(&self, mut options: ConnectOptions) -> Result<ConnectOptions, Error> {
        if let Some(path) = &self.creds {
            let text = read_text(path).during(reading(path))?;
            options = options.credentials(&text).during(reading(path))?;
        }
        if let Some(path) = &self.nkey {
            options = options.nkey(read_user_seed(path)?);
        }

        if let Some(server) = self.servers.first()
            && let Some(user) = server.username()
        {
            options = match server.password() {
                Some(password) => options.user_and_password(unescape(user)?, unescape(password)?),
                None => options.token(unescape(user)?),
            };
        }
        Ok(options)
    }

    fn add_tls(&self, mut options: ConnectOptions) -> Result<ConnectOptions, Error> {
        if let Some(path) = &self.ca {
            options = options
                .add_root_certificates(path.clone())
                .require_tls(true);
        } else if let Some(pem) = &self.enrolled_ca {
            options = options
                .tls_client_config(self.tls_config(pem)?)
                .require_tls(true);
        }

        if let Some((certificate, key)) = self.identity.clone() {
            options = options
                .add_client_certificate(certificate, key)
                .require_tls(true);
        }
        Ok(options)
    }

    /// Builds a TLS configuration that trusts only the CA in `pem`.
    ///
    /// It includes the client certificate, since async-nats ignores one that is given beside it.
    fn tls_config(&self, pem: &str) -> Result<ClientConfig, Error> {
        const OPERATION: &str = "read the CA in the credentials file";

        let ca = CertificateDer::from_pem_slice(pem.as_bytes()).during(OPERATION)?;
        let mut roots = RootCertStore::empty();
        roots.add(ca).during(OPERATION)?;

        let provider = CryptoProvider::get_default()
            .ok_or("no TLS provider is installed")
            .during(OPERATION)?;
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .during(OPERATION)?
            .with_root_certificates(roots);
        let Some((certificate_path, key_path)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };

        let chain = CertificateDer::pem_file_iter(certificate_path)
            .and_then(Iterator::collect)
            .during(reading(certificate_path))?;
        let key = PrivateKeyDer::from_pem_file(key_path).during(reading(key_path))?;
        builder
            .with_client_auth_cert(chain, key)
            .during(reading(key_path))
    }
}

fn url_without_login(server: &ServerAddr) -> String {
    let scheme = server.scheme();
    let host = server.host();
    let port = server.port();

    if host.contains(':') {
        format!("{scheme}://[{host}]:{port}")
    } else {
        format!("{scheme}://{host}:{port}")
    }
}

/// Finds the seed of a user's NKey in a file, which may hold other text too.
fn read_user_seed(path: &Path) -> Result<String, Error> {
    let text = read_text(path).during(reading(path))?;
    text.split_whitespace()
        .find(|word| word.starts_with("SU"))
        .map(str::to_owned)
        .ok_or("it contains no NKey user seed (a word that starts with SU)")
        .during(reading(path))
}

/// Undoes the percent-encoding of a part of a URL.
fn unescape(part: &str) -> Result<String, Error> {
    percent_decode_str(part)
        .decode_utf8()
        .map(Cow::into_owned)
        .map_err(|_| "it is not UTF-8 text; write a literal % as %25")
        .during("read the login in the URL of NATS")
}

/// Names the operation of reading a file, for an error.
fn reading(path: &Path) -> String {
    format!("read {}", path.display())
}

#[cfg(test)]
mod tests {
    use muster_messages::failure::describe;

    use super::*;

    #[test]
    fn a_password_in_a_url_is_unescaped_or_refused() {
        assert_eq!(unescape("caf%C3%A9%25").unwrap(), "café%");
        assert!(describe(&unescape("caf%E9").unwrap_err()).ends_with("%25"));
    }

    #[test]
    fn credentials_and_seeds_may_be_utf_16_but_not_windows_1252() {
        let seed = nkeys::KeyPair::new_user().seed().unwrap();
        let text = format!(
            "-----BEGIN NATS USER JWT-----\r\na.b.c\r\n------END NATS USER JWT------\r\n\r\n\
             -----BEGIN USER NKEY SEED-----\r\n{seed}\r\n------END USER NKEY SEED------\r\n"
        );
        let marked = format!("\u{feff}{text}");
        let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let windows_1252 = [text.as_bytes(), b"# caf\xe9\r\n"].concat();

        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("shop.creds");
        let with_creds = Endpoint {
            creds: Some(path.clone()),
            ..Endpoint::default()
        };
        let with_nkey = Endpoint {
            nkey: Some(path.clone()),
            ..Endpoint::default()
        };

        for endpoint in [with_creds, with_nkey] {
            std::fs::write(&path, &utf16).unwrap();
            assert!(endpoint.configure(ConnectOptions::new()).is_ok());

            std::fs::write(&path, &windows_1252).unwrap();
            let message = describe(&endpoint.configure(ConnectOptions::new()).err().unwrap());
            assert!(message.contains("shop.creds"), "{message}");
            assert!(message.ends_with("as UTF-8"), "{message}");
        }
    }
}
