//! The state folder: keys, the embedded broker's store, and downloads.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use muster_bus::{SealingKey, Signer};

use muster_messages::task::Lane;

use crate::error::{Error, Result, with_file};
use crate::flags::Common;

pub(crate) struct StateDir(PathBuf);

impl StateDir {
    pub(crate) fn open(common: &Common) -> Result<Self> {
        let xdg = || {
            std::env::var_os("XDG_STATE_HOME")
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let default = || {
            Some(
                xdg()
                    .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?
                    .join("muster"),
            )
        };
        let path = common
            .state_dir
            .clone()
            .or_else(default)
            .ok_or_else(|| Error::bad_input("no home folder; give --state-dir"))?;
        make_private(&path)?;
        Ok(Self(path.canonicalize().map_err(with_file(&path))?))
    }

    /// A sub-folder that only its owner can enter, whatever the state folder itself allows.
    pub(crate) fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        make_private(&path).map(|()| path)
    }

    /// The file that an embedded command keeps locked while it runs.
    pub(crate) fn lane(&self, lane: &Lane) -> Result<PathBuf> {
        Ok(self.folder("lanes")?.join(lane.to_string()))
    }

    /// The coordinator's key. Its public half is kept beside it, for agents.
    pub(crate) fn signer(&self) -> Result<Signer> {
        let signer: Signer =
            muster_bus::read_or_create(&self.0.join("coordinator.key"), Signer::generate)?;
        write_if_changed(
            &self.coordinator_public_key(),
            &format!("{}\n", signer.verifier()),
        )?;
        Ok(signer)
    }

    pub(crate) fn coordinator_public_key(&self) -> PathBuf {
        self.0.join("coordinator.pub")
    }

    pub(crate) fn site_key(&self) -> Result<SealingKey> {
        Ok(muster_bus::read_or_create(
            &self.0.join("site.key"),
            SealingKey::generate,
        )?)
    }
}

/// Spares the usual start a synced write.
pub(crate) fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if std::fs::read_to_string(path).is_ok_and(|present| present == text) {
        return Ok(());
    }
    muster_bus::write_private(path, text.as_bytes()).map_err(with_file(path))
}

pub(crate) fn make_private(path: &Path) -> Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(with_file(path))
}
