//! Users' keys, certificates and passwords.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use russh::keys::ssh_key::LineEnding;
use russh::keys::{Certificate, PrivateKey, PublicKey};
use secrecy::{ExposeSecret, SecretString};

use crate::{Error, pem};

const NO_PASSPHRASE: &str = "it has a passphrase, and none was given";

/// What a user proves itself with.
#[derive(Clone, Default)]
pub struct Credential {
    /// Offered first, in order.
    pub keys: Vec<Key>,
    /// For the login, and for sudo.
    pub password: Option<SecretString>,
    /// Whether these are all: no key from ssh_config, `~/.ssh` or an agent is added.
    pub is_exact: bool,
}

/// A user's key. Without its private half, it works only through an agent that holds that.
#[derive(Clone)]
pub struct Key {
    pub(crate) private: Option<Arc<PrivateKey>>,
    pub(crate) public: Option<PublicKey>,
    /// One that came with the key's text.
    certificate: Option<Certificate>,
    pub(crate) origin: PathBuf,
    /// Why it is locked.
    pub(crate) obstacle: String,
}

impl Key {
    /// Reads what [`Key::export`] wrote. Messages call it `origin`.
    pub fn import(text: &str, origin: &str) -> Result<Self, Error> {
        let (certificate, key) = text.split_once('\n').unwrap_or_default();
        Ok(Self {
            certificate: Certificate::from_openssh(certificate).ok(),
            ..Self::parse(key, origin.as_ref(), None)?
        })
    }

    /// The key without its passphrase, and its certificate.
    pub fn export(&self) -> Result<SecretString, Error> {
        let private = self
            .private
            .as_ref()
            .ok_or_else(|| self.error("its private half is locked or absent"))?;
        let text = private
            .to_openssh(LineEnding::LF)
            .map_err(|error| self.error(error.to_string()))?;
        let certificate = self
            .certificate()
            .and_then(|certificate| certificate.to_openssh().ok())
            .unwrap_or_default();
        Ok(format!("{certificate}\n{}", *text).into())
    }

    /// The file that it came from.
    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// Read at each login, since certificates are short-lived and get replaced.
    pub(crate) fn certificate(&self) -> Option<Certificate> {
        let stem = self.origin.to_string_lossy();
        let beside = || {
            Certificate::read_file(format!("{}-cert.pub", stem.trim_end_matches(".pub")).as_ref())
                .ok()
        };
        self.certificate.clone().or_else(beside)
    }

    /// Whether it has yet to be given its passphrase.
    pub fn is_locked(&self) -> bool {
        self.private.is_none()
            && self
                .origin
                .extension()
                .is_none_or(|extension| extension != "pub")
    }

    fn parse(text: &str, origin: &Path, passphrase: Option<&SecretString>) -> Result<Self, Error> {
        let key = Self {
            private: None,
            public: None,
            certificate: None,
            origin: origin.to_owned(),
            obstacle: NO_PASSPHRASE.to_owned(),
        };
        if let Ok(public) = PublicKey::from_openssh(text.trim()) {
            return Ok(Self {
                public: Some(public),
                ..key
            });
        }
        if let Some((cipher, _)) = pem::cipher(text).filter(|_| passphrase.is_some())
            && !pem::is_supported(cipher)
        {
            return Err(key.error(format!(
                "{cipher} is not supported; `ssh-keygen -p -f FILE` converts it"
            )));
        }
        let (is_encrypted, phrase) = (
            text.contains("ENCRYPTED"),
            passphrase.map(ExposeSecret::expose_secret),
        );
        let decoded = match phrase.and_then(|phrase| pem::decrypt(text, phrase)) {
            Some(plain) => russh::keys::decode_secret_key(plain.expose_secret(), None),
            None => russh::keys::decode_secret_key(text, phrase),
        };
        match decoded {
            Ok(private) => Ok(Self {
                public: Some(private.public_key().clone()),
                private: Some(Arc::new(private)),
                ..key
            }),
            Err(_) if passphrase.is_some() => Err(key.error("the passphrase is wrong")),
            Err(error) if is_encrypted || matches!(error, russh::keys::Error::KeyIsEncrypted) => {
                let inside = PrivateKey::from_openssh(text)
                    .ok()
                    .map(|locked| locked.public_key().clone());
                let beside =
                    || russh::keys::load_public_key(format!("{}.pub", origin.display())).ok();
                Ok(Self {
                    public: inside.or_else(beside),
                    ..key
                })
            }
            Err(error) => Err(key.error(format!("it is not a key in a known format ({error})"))),
        }
    }

    fn error(&self, reason: impl Into<String>) -> Error {
        Error::Key {
            origin: self.origin.display().to_string(),
            reason: reason.into(),
        }
    }
}

/// Key files, each read and unlocked once. Clones share them.
#[derive(Clone, Default)]
pub struct Keyring {
    keys: Arc<Mutex<HashMap<PathBuf, Key>>>,
    passphrase: Option<SecretString>,
}

impl Keyring {
    /// `passphrase` is tried on every locked key.
    pub fn new(passphrase: Option<SecretString>) -> Self {
        Self {
            keys: Arc::default(),
            passphrase,
        }
    }

    /// Reads a key. One that the keyring's passphrase does not open comes back locked.
    pub fn read(&self, path: &Path) -> Result<Key, Error> {
        if let Some(key) = self.lock().get(path) {
            return Ok(key.clone());
        }
        let mut key = Key::parse(&text_of(path)?, path, None)?;
        if let Some(passphrase) = self.passphrase.as_ref().filter(|_| key.is_locked()) {
            match self.unlock(path, passphrase) {
                Ok(unlocked) => key = unlocked,
                Err(Error::Key { reason, .. }) => key.obstacle = reason,
                Err(error) => return Err(error),
            }
        }
        self.lock().insert(path.to_owned(), key.clone());
        Ok(key)
    }

    /// Reads a key that has to work without an agent.
    pub fn read_unlocked(
        &self,
        path: &Path,
        passphrase: Option<&SecretString>,
    ) -> Result<Key, Error> {
        match (self.read(path)?, passphrase.or(self.passphrase.as_ref())) {
            (key, Some(passphrase)) if key.is_locked() => self.unlock(path, passphrase),
            (key, None) if key.is_locked() => Err(key.error(NO_PASSPHRASE)),
            (key, _) => Ok(key),
        }
    }

    fn unlock(&self, path: &Path, passphrase: &SecretString) -> Result<Key, Error> {
        let key = Key::parse(&text_of(path)?, path, Some(passphrase))?;
        self.lock().insert(path.to_owned(), key.clone());
        Ok(key)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<PathBuf, Key>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn text_of(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(|source| Error::File {
        path: path.to_owned(),
        source,
    })?;
    Ok(crate::known_hosts::decode(&bytes).replace("\r\n", "\n"))
}
