//! Logging in.

use std::path::Path;
use std::sync::Arc;

use russh::client::AuthResult;
use russh::keys::{PrivateKey, PrivateKeyWithHashAlg};
use russh::{MethodKind, MethodSet};
use secrecy::{ExposeSecret, SecretString};

use crate::connect::Handle;
use crate::{Error, Login};

/// A private key.
#[derive(Clone)]
pub struct Key {
    private: Arc<PrivateKey>,
    origin: String,
}

impl Key {
    /// Reads a key file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = std::fs::read_to_string(path).map_err(|source| Error::File { path: path.to_owned(), source })?;
        Self::parse(&text, &path.display().to_string())
    }

    /// Reads a key's text. Errors call it `origin`.
    pub fn parse(text: &str, origin: &str) -> Result<Self, Error> {
        let origin = origin.to_owned();
        let reason = match russh::keys::decode_secret_key(text, None) {
            Ok(private) => return Ok(Self { private: Arc::new(private), origin }),
            Err(russh::keys::Error::KeyIsEncrypted) => "it has a passphrase".to_owned(),
            Err(_) if text.starts_with("ssh-") || text.starts_with("ecdsa-") => "it is the public half".to_owned(),
            Err(error) => format!("it is not a private key in a known format ({error})"),
        };
        Err(Error::Key { origin, reason })
    }

    /// The key as [`Key::parse`] takes it.
    pub fn export(&self) -> Result<SecretString, Error> {
        let text = self.private.to_openssh(russh::keys::ssh_key::LineEnding::LF);
        text.map(|text| text.as_str().into())
            .map_err(|error| Error::Key { origin: self.origin.clone(), reason: error.to_string() })
    }
}

/// What a user proves itself with.
#[derive(Clone, Default)]
pub struct Credential {
    /// Offered first, in order.
    pub keys: Vec<Key>,
    /// For the login, and for sudo.
    pub password: Option<SecretString>,
}

/// The state of one login: what has been tried, and what the server would still take.
struct Attempts {
    accepted: MethodSet,
    tried: Vec<String>,
}

impl Attempts {
    fn allows(&self, method: MethodKind) -> bool {
        self.accepted.contains(&method)
    }

    fn succeeded(&mut self, what: impl Into<String>, result: AuthResult) -> bool {
        self.tried.push(what.into());
        match result {
            AuthResult::Success => return true,
            // Empty when the server has hung up, and then the last list is the more useful.
            AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty() => {}
            AuthResult::Failure { remaining_methods, .. } => self.accepted = remaining_methods,
        }
        false
    }
}

pub(crate) async fn log_in(handle: &mut Handle, login: &Login) -> Result<(), Error> {
    let lost = |_| Error::Lost { operation: "log in" };
    let Login { user, credential, .. } = login;
    let mut attempts = match handle.authenticate_none(user).await.map_err(lost)? {
        AuthResult::Success => return Ok(()),
        AuthResult::Failure { remaining_methods, .. } => Attempts { accepted: remaining_methods, tried: Vec::new() },
    };
    for key in &credential.keys {
        if !attempts.allows(MethodKind::PublicKey) {
            break;
        }
        let is_rsa = key.private.algorithm().is_rsa();
        let hash = if is_rsa { handle.best_supported_rsa_hash().await.map_err(lost)?.flatten() } else { None };
        let result = handle.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.private.clone(), hash)).await;
        if attempts.succeeded(format!("the key {}", key.origin), result.map_err(lost)?) {
            return Ok(());
        }
    }
    if let Some(password) = &credential.password
        && attempts.allows(MethodKind::Password)
    {
        let result = handle.authenticate_password(user, password.expose_secret()).await;
        if attempts.succeeded("the password", result.map_err(lost)?) {
            return Ok(());
        }
    }
    Err(Error::Denied {
        user: user.clone(),
        place: login.place(),
        tried: if attempts.tried.is_empty() { "nothing".to_owned() } else { attempts.tried.join(", ") },
        accepted: attempts.accepted.iter().map(<&str>::from).collect::<Vec<_>>().join(", "),
    })
}
