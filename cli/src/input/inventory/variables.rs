//! Finds Ansible's `group_vars` and `host_vars` files.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::{FileReader, directory, inline_hosts};
use crate::error::{Error, Result};
use crate::input::is_stdin;

const SUBDIRECTORIES: [&str; 2] = ["group_vars", "host_vars"];
/// The extensions of variable files, in the order in which Ansible tries them.
const EXTENSIONS: [&str; 4] = ["", "yml", "yaml", "json"];

/// The variable files below one directory.
pub(super) struct VariableFiles<'a> {
    directory: &'a Path,
    /// Which of [`SUBDIRECTORIES`] exist.
    subdirectories: Vec<&'static str>,
    files: &'a FileReader,
    /// The first error. The inventory reader's callback has no way to return it.
    error: RefCell<Option<Error>>,
}

impl<'a> VariableFiles<'a> {
    /// Finds the variable files that belong to the inventories at `paths`, from the lowest
    /// precedence to the highest. They are in an inventory directory, or next to an inventory file.
    pub(super) fn next_to(paths: &'a [PathBuf], files: &'a FileReader) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        for path in paths {
            let directory = match path.parent() {
                _ if is_stdin(path) || inline_hosts(path).is_some() => continue,
                Some(parent) if !path.is_dir() => parent,
                _ => path,
            };
            let mut subdirectories = SUBDIRECTORIES.to_vec();
            subdirectories.retain(|name| directory.join(name).is_dir());

            if !subdirectories.is_empty() {
                found.retain(|earlier| earlier.directory != directory);
                found.push(Self {
                    directory,
                    subdirectories,
                    files,
                    error: RefCell::default(),
                });
            }
        }
        found
    }

    /// Returns the path and the content of each file for a name such as `group_vars/shops`.
    pub(super) fn read(&self, name: &str) -> Vec<(String, Vec<u8>)> {
        if self.error.borrow().is_some() {
            return Vec::new();
        }
        self.try_read(name).unwrap_or_else(|error| {
            self.error.replace(Some(error));
            Vec::new()
        })
    }

    /// Returns the error that stopped [`Self::read`], if there was one.
    pub(super) fn take_error(&self) -> Option<Error> {
        self.error.take()
    }

    fn try_read(&self, name: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let Some(found) = self.find(name) else {
            return Ok(Vec::new());
        };
        directory::walk(&found, holds_variables)?
            .iter()
            .map(|path| Ok((path.display().to_string(), self.files.read(path)?)))
            .collect()
    }

    /// Returns the first of `NAME`, `NAME.yml`, `NAME.yaml` and `NAME.json` that exists, as Ansible
    /// does. It may be a directory.
    fn find(&self, name: &str) -> Option<PathBuf> {
        let (subdirectory, owner) = name.split_once('/')?;
        // The name of a host or a group must not lead out of the directory.
        let is_file_name = !owner.is_empty() && !owner.contains('/') && !owner.starts_with('.');
        if !is_file_name || !self.subdirectories.contains(&subdirectory) {
            return None;
        }

        let base = self.directory.join(name);
        let mut candidates = EXTENSIONS
            .iter()
            .map(|extension| base.with_added_extension(extension));
        candidates.find(|path| path.exists())
    }
}

/// Returns whether Ansible reads this entry of a directory of variable files.
fn holds_variables(path: &Path) -> bool {
    let is_backup = path.as_os_str().as_encoded_bytes().ends_with(b"~");
    let has_known_extension = match path.extension() {
        None => true,
        Some(extension) => EXTENSIONS.iter().any(|known| extension == *known) && !path.is_dir(),
    };
    has_known_extension && !is_backup
}
