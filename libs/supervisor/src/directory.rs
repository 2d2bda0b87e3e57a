//! The directory that a supervisor shares with its agent.
//!
//! | Path | Content |
//! |---|---|
//! | `state.json` | The [`State`] |
//! | `state.copy.json` | The same, in case the disk damages the first |
//! | `versions/SHA256/muster` | A binary |
//! | `versions/SHA256/partial` | A binary that is being downloaded |
//! | `secrets/SHA256` | A credentials file or an SSH key |
//! | `lock` | Locked while a supervisor runs |

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use muster_fetch::{Hasher, SHA256};
use tempfile::NamedTempFile;

use crate::state::{Setup, State};

const STATE: &str = "state.json";
const STATE_COPY: &str = "state.copy.json";
const VERSIONS: &str = "versions";
const SECRETS: &str = "secrets";

/// The directory that a supervisor shares with its agent.
///
/// Its methods block, and return only once their writes would survive a power cut.
#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

impl Directory {
    /// Opens the directory at `path`, and creates it if it is missing.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        for name in [VERSIONS, SECRETS] {
            create_directory(&path.join(name))?;
        }
        Ok(Self(path))
    }

    /// Returns the directory's path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Reads the state. A directory that has none gives an empty one.
    pub fn load(&self) -> io::Result<State> {
        let read = |name| -> io::Result<State> {
            Ok(serde_json::from_slice(&fs::read(self.0.join(name))?)?)
        };
        match read(STATE).or_else(|error| read(STATE_COPY).map_err(|_| error)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::default()),
            result => result,
        }
    }

    /// Replaces the state.
    ///
    /// It is stored twice, since only the state names the credential that has not been revoked.
    pub fn save(&self, state: &State) -> io::Result<()> {
        let content = serde_json::to_vec_pretty(state)?;
        replace(&self.0, STATE_COPY, &content)?;
        replace(&self.0, STATE, &content)
    }

    /// Returns the path of the binary with this hash.
    pub fn binary(&self, sha256: &str) -> PathBuf {
        self.version(sha256).join("muster")
    }

    /// Returns whether that binary is there, and is intact.
    pub fn has_binary(&self, sha256: &str) -> bool {
        Hasher::of_file(&SHA256, &self.binary(sha256)).is_ok_and(|hash| hash == sha256)
    }

    /// Makes room for a binary by deleting all others but the current one. Returns the file to
    /// download it to, which may have its beginning already.
    pub fn begin_download(&self, sha256: &str, current: &Setup) -> io::Result<PathBuf> {
        let is_kept = |name: &str| name == sha256 || current.binary.as_deref() == Some(name);
        for unused in self.entries_except(VERSIONS, is_kept)? {
            fs::remove_dir_all(unused)?;
        }

        create_directory(&self.version(sha256))?;
        Ok(self.partial(sha256))
    }

    /// Turns a download into a binary. If it has another hash, deletes it and returns false.
    pub fn finish_download(&self, sha256: &str) -> io::Result<bool> {
        let partial = self.partial(sha256);
        if Hasher::of_file(&SHA256, &partial)? != sha256 {
            fs::remove_file(partial)?;
            return Ok(false);
        }

        fs::set_permissions(&partial, Permissions::from_mode(0o700))?;
        sync(&partial)?;
        fs::rename(partial, self.binary(sha256))?;
        sync(&self.version(sha256))?;
        sync(&self.0.join(VERSIONS))?;
        Ok(true)
    }

    /// Returns the path of the secret with this name.
    pub fn secret(&self, name: &str) -> PathBuf {
        self.0.join(SECRETS).join(name)
    }

    /// Stores a secret, and returns its name.
    pub fn store_secret(&self, text: &str) -> io::Result<String> {
        let mut hasher = Hasher::new(&SHA256);
        hasher.write_all(text.as_bytes())?;
        let name = hasher.hex();

        replace(&self.0.join(SECRETS), &name, text.as_bytes())?;
        Ok(name)
    }

    /// Deletes the secrets that `current` does not use.
    pub fn remove_unused_secrets(&self, current: &Setup) -> io::Result<()> {
        let used = || current.credentials.iter().chain(&current.ssh_keys);
        let is_kept = |name: &str| used().any(|used| used == name);
        for unused in self.entries_except(SECRETS, is_kept)? {
            fs::remove_file(unused)?;
        }
        Ok(())
    }

    /// Keeps other supervisors out for as long as the returned file is open.
    pub(crate) fn lock(&self) -> io::Result<File> {
        let file = File::create(self.0.join("lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(io::Error::other(
                "another supervisor uses it; give each agent its own state directory",
            )),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn version(&self, sha256: &str) -> PathBuf {
        self.0.join(VERSIONS).join(sha256)
    }

    fn partial(&self, sha256: &str) -> PathBuf {
        self.version(sha256).join("partial")
    }

    fn entries_except(
        &self,
        subdirectory: &str,
        is_kept: impl Fn(&str) -> bool,
    ) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(self.0.join(subdirectory))? {
            let entry = entry?;
            if !is_kept(&entry.file_name().to_string_lossy()) {
                paths.push(entry.path());
            }
        }
        Ok(paths)
    }
}

fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file atomically, with mode 0600.
fn replace(directory: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(directory.join(name))?;
    sync(directory)
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
