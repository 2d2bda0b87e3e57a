//! Paths in the user's home directory.

use std::path::PathBuf;

pub(super) fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

/// Returns `~/.ssh`.
pub(crate) fn user_directory() -> PathBuf {
    home().join(".ssh")
}

/// Replaces a leading `~/` with the home directory.
pub(super) fn expand_home(path: &str) -> PathBuf {
    match path.strip_prefix("~/") {
        Some(rest) => home().join(rest),
        None => PathBuf::from(path),
    }
}
