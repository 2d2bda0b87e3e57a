//! The state directory: keys, the embedded NATS server's store, and downloads.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use muster_bus::{SealingKey, Signer};
use muster_messages::task::QueueScope;

use crate::error::{Error, Result, with_file};

/// A state directory that exists.
pub(crate) struct StateDir(PathBuf);

impl StateDir {
    /// Opens the given directory, or else the user's default one. It is created if it is missing.
    pub(crate) fn open(given: Option<&Path>) -> Result<Self> {
        let path = given
            .map(Path::to_owned)
            .or_else(default_path)
            .ok_or_else(|| Error::bad_input("there is no home directory; pass --state-dir"))?;

        create_private_dir(&path)?;
        Ok(Self(path.canonicalize().map_err(with_file(&path))?))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the directory for downloads.
    pub(crate) fn cache(&self) -> Result<PathBuf> {
        self.subdirectory("cache")
    }

    /// Returns the file that an embedded command keeps locked while it runs.
    pub(crate) fn scope_file(&self, scope: &QueueScope) -> Result<PathBuf> {
        Ok(self.subdirectory("lanes")?.join(scope.to_string()))
    }

    /// Returns the coordinator's signing key, and stores its public half for agents.
    pub(crate) fn signer(&self) -> Result<Signer> {
        let signer: Signer =
            muster_bus::read_or_create(&self.0.join("coordinator.key"), Signer::generate)?;

        let path = self.coordinator_public_key();
        let public_key = format!("{}\n", signer.verifier()).into_bytes();
        // A synced write would slow down every embedded command.
        if !std::fs::read(&path).is_ok_and(|present| present == public_key) {
            muster_bus::write_private(&path, &public_key).map_err(with_file(&path))?;
        }
        Ok(signer)
    }

    /// Returns the file in which a coordinator that uses this directory stores its public key.
    pub(crate) fn coordinator_public_key(&self) -> PathBuf {
        self.0.join("coordinator.pub")
    }

    /// Returns the key with which an agent decrypts the secrets in jobs.
    pub(crate) fn sealing_key(&self) -> Result<SealingKey> {
        let path = self.0.join("site.key");
        Ok(muster_bus::read_or_create(&path, SealingKey::generate)?)
    }

    /// Returns a subdirectory that only its owner can enter, whatever the state directory allows.
    fn subdirectory(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        create_private_dir(&path)?;
        Ok(path)
    }
}

fn default_path() -> Option<PathBuf> {
    let state_home = match std::env::var_os("XDG_STATE_HOME").map(PathBuf::from) {
        Some(path) if path.is_absolute() => path,
        _ => std::env::home_dir()?.join(".local/state"),
    };
    Some(state_home.join("muster"))
}

/// Creates a directory and its missing parents, with mode 0700.
pub(crate) fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(with_file(path))
}
