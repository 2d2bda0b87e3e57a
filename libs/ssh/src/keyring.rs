//! Reads key files, and remembers the ones that have been unlocked.

use std::collections::HashMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use secrecy::SecretString;

use crate::key::{Key, NO_PASSPHRASE};
use crate::{Error, text};

/// A cache of key files, each read and unlocked once. Clones share it.
#[derive(Clone, Default)]
pub struct Keyring {
    keys: Arc<Mutex<HashMap<PathBuf, Key>>>,
    passphrase: Option<SecretString>,
}

// A panic cannot leave the cache half-updated: each update is one insertion.
impl UnwindSafe for Keyring {}
impl RefUnwindSafe for Keyring {}

impl Keyring {
    /// Creates a keyring that tries `passphrase` on every locked key.
    pub fn new(passphrase: Option<SecretString>) -> Self {
        Self {
            keys: Arc::default(),
            passphrase,
        }
    }

    /// Reads a key. It is returned locked if the keyring's passphrase does not open it.
    pub fn read(&self, path: &Path) -> Result<Key, Error> {
        if let Some(key) = self.keys.lock().get(path) {
            return Ok(key.clone());
        }

        let mut key = read_key_file(path, None)?;
        if key.is_locked()
            && let Some(passphrase) = &self.passphrase
        {
            match read_key_file(path, Some(passphrase)) {
                Ok(unlocked) => key = unlocked,
                Err(Error::Key { reason, .. }) => key.lock_reason = reason,
                Err(error) => return Err(error),
            }
        }
        Ok(self.remember(path, key))
    }

    /// Reads a key that has to work without an ssh-agent, and fails if it stays locked.
    pub fn read_unlocked(
        &self,
        path: &Path,
        passphrase: Option<&SecretString>,
    ) -> Result<Key, Error> {
        let key = self.read(path)?;
        if !key.is_locked() {
            return Ok(key);
        }

        let Some(passphrase) = passphrase.or(self.passphrase.as_ref()) else {
            return Err(key.error(NO_PASSPHRASE));
        };
        let unlocked = read_key_file(path, Some(passphrase))?;
        Ok(self.remember(path, unlocked))
    }

    fn remember(&self, path: &Path, key: Key) -> Key {
        self.keys.lock().insert(path.to_owned(), key.clone());
        key
    }
}

fn read_key_file(path: &Path, passphrase: Option<&SecretString>) -> Result<Key, Error> {
    let text = text::read_file(path).map_err(|error| Error::file(path, error))?;
    Key::parse(&text.replace("\r\n", "\n"), path, passphrase)
}
