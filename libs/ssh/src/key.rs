//! A user's keys, certificates and password.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, PrivateKey, PublicKey};
use secrecy::{ExposeSecret, SecretString};

use crate::text::quote;
use crate::{Error, pem};

/// Why a key is locked if no passphrase has been tried on it.
pub(crate) const NO_PASSPHRASE: &str = "it needs a passphrase, and none was given";

/// The keys and the password with which a user logs in.
#[derive(Clone, Default)]
pub struct Credential {
    /// The keys to offer first, in order.
    pub keys: Vec<Key>,
    /// The password for the login and for sudo.
    pub password: Option<SecretString>,
    /// Whether to use only these keys, and none from ssh_config, `~/.ssh` or an ssh-agent.
    pub is_exact: bool,
}

/// A user's key. Without its private half, it works only through an ssh-agent that holds that.
#[derive(Clone)]
pub struct Key {
    pub(crate) private: Option<Arc<PrivateKey>>,
    /// `None` for a locked key in a format that also encrypts the public half.
    pub(crate) public: Option<KeyData>,
    /// The certificate that was imported with the key.
    imported_certificate: Option<Certificate>,
    origin: PathBuf,
    /// Why the key is still locked, if it is.
    pub(crate) lock_reason: String,
}

impl Key {
    /// Parses what [`Key::export`] wrote. `origin` names the key in error messages.
    pub fn import(text: &str, origin: &str) -> Result<Self, Error> {
        let (certificate, key) = text.split_once('\n').unwrap_or_default();
        Ok(Self {
            imported_certificate: Certificate::from_openssh(certificate).ok(),
            ..Self::parse(key, origin.as_ref(), None)?
        })
    }

    /// Generates an Ed25519 key. `comment` ends its line in `authorized_keys`.
    pub fn generate(comment: &str) -> Self {
        let mut private = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random()));
        private.set_comment(comment);
        Self {
            public: Some(private.public_key().key_data().clone()),
            private: Some(Arc::new(private)),
            imported_certificate: None,
            origin: comment.into(),
            lock_reason: String::new(),
        }
    }

    /// Returns the public half of an unlocked key, as a line for `authorized_keys`.
    pub fn authorized_line(&self) -> Option<String> {
        self.private.as_ref()?.public_key().to_openssh().ok()
    }

    /// Serializes the certificate, if there is one, and the private key without its passphrase.
    pub fn export(&self) -> Result<SecretString, Error> {
        let Some(private) = &self.private else {
            return Err(self.error("its private key is missing, or needs a passphrase"));
        };

        let key = private
            .to_openssh(LineEnding::LF)
            .map_err(|error| self.error(error.to_string()))?;
        let certificate = self
            .certificate()
            .and_then(|certificate| certificate.to_openssh().ok())
            .unwrap_or_default();
        Ok(format!("{certificate}\n{}", *key).into())
    }

    /// Returns the file that the key was read from, or the name that it was imported under.
    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// Returns whether the key still needs its passphrase.
    pub fn is_locked(&self) -> bool {
        let is_public_file = self.origin.extension().is_some_and(|ext| ext == "pub");
        self.private.is_none() && !is_public_file
    }

    /// Returns the imported certificate, or else the one in `KEY-cert.pub`. That file is read each
    /// time, since certificates are short-lived and get replaced.
    pub(crate) fn certificate(&self) -> Option<Certificate> {
        if let Some(certificate) = &self.imported_certificate {
            return Some(certificate.clone());
        }

        let origin = self.origin.to_string_lossy();
        let path = format!("{}-cert.pub", origin.trim_end_matches(".pub"));
        Certificate::read_file(path.as_ref()).ok()
    }

    /// Parses a public or a private key. Without a `passphrase`, an encrypted one stays locked.
    pub(crate) fn parse(
        text: &str,
        origin: &Path,
        passphrase: Option<&SecretString>,
    ) -> Result<Self, Error> {
        let mut key = Self {
            private: None,
            public: None,
            imported_certificate: None,
            origin: origin.to_owned(),
            lock_reason: NO_PASSPHRASE.to_owned(),
        };
        if let Ok(public) = PublicKey::from_openssh(text.trim()) {
            key.public = Some(public.key_data().clone());
            return Ok(key);
        }

        let private = match passphrase {
            Some(passphrase) => decrypt(text, origin, passphrase).map(Some),
            None => decode_unless_encrypted(text),
        };
        match private.map_err(|reason| key.error(reason))? {
            Some(private) => {
                key.public = Some(private.public_key().key_data().clone());
                key.private = Some(Arc::new(private));
            }
            None => key.public = public_half_of_locked(text, origin),
        }
        Ok(key)
    }

    pub(crate) fn error(&self, reason: impl Into<String>) -> Error {
        Error::Key {
            origin: self.origin.display().to_string(),
            reason: reason.into(),
        }
    }
}

/// Decodes a private key, and returns `None` if it needs a passphrase. An error is the reason.
fn decode_unless_encrypted(text: &str) -> Result<Option<PrivateKey>, String> {
    match russh::keys::decode_secret_key(text, None) {
        Ok(private) => Ok(Some(private)),
        Err(russh::keys::Error::KeyIsEncrypted) => Ok(None),
        // The PEM formats say so in their header.
        Err(_) if text.contains("ENCRYPTED") => Ok(None),
        Err(error) => Err(format!("it is not a key in a known format ({error})")),
    }
}

/// Decodes an encrypted private key. An error is the reason.
fn decrypt(text: &str, origin: &Path, passphrase: &SecretString) -> Result<PrivateKey, String> {
    if let Some(cipher) = pem::unsupported_cipher(text) {
        let path = quote(&origin.to_string_lossy());
        return Err(format!(
            "the cipher {cipher} is not supported; convert the key with `ssh-keygen -p -f {path}`"
        ));
    }

    let passphrase = passphrase.expose_secret();
    let decoded = match pem::decrypt(text, passphrase) {
        Some(plain) => russh::keys::decode_secret_key(plain.expose_secret(), None),
        None => russh::keys::decode_secret_key(text, Some(passphrase)),
    };
    decoded.map_err(|_| "the passphrase is wrong".to_owned())
}

/// Returns the public half of a locked key: from the key itself in OpenSSH's format, and otherwise
/// from the `.pub` file beside it.
fn public_half_of_locked(text: &str, origin: &Path) -> Option<KeyData> {
    let public = match PrivateKey::from_openssh(text) {
        Ok(locked) => locked.public_key().clone(),
        Err(_) => russh::keys::load_public_key(format!("{}.pub", origin.display())).ok()?,
    };
    Some(public.key_data().clone())
}
