//! The inputs of an inventory.

use super::table::Sheet;

/// One input of an inventory: a text file, or a sheet of a workbook.
pub struct Source(pub(super) Content);

pub(super) enum Content {
    File {
        name: String,
        bytes: Vec<u8>,
        /// Whether the file is skipped if it is not an inventory.
        is_optional: bool,
    },
    Sheet(Sheet),
}

impl Source {
    /// Creates a source from a file that the user named. `name` is shown in errors.
    pub fn file(name: &str, bytes: Vec<u8>) -> Self {
        Self::new(name, bytes, false)
    }

    /// Creates a source from a file that was found in a directory. If it is not an inventory at
    /// all, it is skipped with a note, as in Ansible.
    pub fn directory_entry(name: &str, bytes: Vec<u8>) -> Self {
        Self::new(name, bytes, true)
    }

    fn new(name: &str, bytes: Vec<u8>, is_optional: bool) -> Self {
        Self(Content::File {
            name: name.to_owned(),
            bytes,
            is_optional,
        })
    }
}

impl From<Sheet> for Source {
    fn from(sheet: Sheet) -> Self {
        Self(Content::Sheet(sheet))
    }
}
