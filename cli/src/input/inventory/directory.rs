//! Lists the files in a directory that Ansible would read.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result, with_file};
use crate::input::is_hidden;

/// The most entries in a directory tree. It also ends a loop of symbolic links.
const MAX_ENTRIES: usize = 100_000;

/// The entries that Ansible always skips in an inventory directory.
const ANSIBLE_NAMES: [&str; 3] = ["group_vars", "host_vars", "vars_plugins"];
/// The directories into which Kubespray writes secrets. Its `ansible.cfg` skips them.
const KUBESPRAY_NAMES: [&str; 2] = ["artifacts", "credentials"];
/// The default of Ansible's `INVENTORY_IGNORE_EXTS`.
const IGNORED_SUFFIXES: [&str; 12] = [
    "~", ".bak", ".cfg", ".md", ".orig", ".pyc", ".pyo", ".retry", ".rpm", ".rst", ".swp", ".txt",
];
/// The start of the name of the lock file that Excel keeps next to an open workbook.
const EXCEL_LOCK_PREFIX: &str = "~$";

/// Lists the inventory files in a directory and below it.
pub(super) fn inventory_files(directory: &Path) -> Result<Vec<PathBuf>> {
    walk(directory, |path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_ignored = ANSIBLE_NAMES.contains(&&*name)
            || KUBESPRAY_NAMES.contains(&&*name)
            || IGNORED_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
            || name.starts_with(EXCEL_LOCK_PREFIX);
        !is_ignored
    })
}

/// Lists the files in a directory tree, sorted by name within each directory.
///
/// It skips hidden entries, and the files and directories that `is_wanted` rejects.
pub(super) fn walk(root: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending = vec![root.to_owned()];
    let mut entry_count = 0;

    while let Some(path) = pending.pop() {
        let metadata = path.metadata().map_err(with_file(&path))?;
        if metadata.is_file() {
            files.push(path);
        } else if metadata.is_dir() {
            let mut entries = Vec::new();
            for entry in path.read_dir().map_err(with_file(&path))? {
                entries.push(entry.map_err(with_file(&path))?.path());
                entry_count += 1;
                if entry_count > MAX_ENTRIES {
                    let cause = format!("the directory has more than {MAX_ENTRIES} entries");
                    return Err(Error::unusable_file(root, cause));
                }
            }
            entries.retain(|entry| !is_hidden(entry) && is_wanted(entry));
            entries.sort();
            pending.extend(entries.into_iter().rev());
        }
    }
    Ok(files)
}
