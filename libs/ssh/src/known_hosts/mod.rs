//! Reads and extends OpenSSH's known_hosts files.
//!
//! russh has a reader of its own, but it ignores wildcards, `@revoked` and `@cert-authority`.

mod cache;
mod file;

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use russh::keys::PublicKey;
use russh::keys::ssh_key::public::KeyData;

use self::file::hash_name;
use crate::host_name::{self, DEFAULT_PORT};
use crate::{Error, UnknownKey};

/// What a line says about its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marker {
    /// The key is the host's own.
    Plain,
    /// The key signs the host's certificates.
    CertAuthority,
    /// The key must never be accepted.
    Revoked,
}

/// One line that applies to a host.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) marker: Marker,
    pub(crate) key: KeyData,
    /// Where the line is, as `FILE:LINE`.
    pub(crate) origin: String,
}

/// A set of known_hosts files. Each is read again when it has changed, so edits take effect at once.
#[derive(Clone, Debug, Default)]
pub struct KnownHosts {
    /// New keys are added to the first of these.
    pub(crate) user_files: Vec<PathBuf>,
    pub(crate) global_files: Vec<PathBuf>,
    pub(crate) hashes_new_names: bool,
}

impl KnownHosts {
    /// Uses only these files. New keys are added to the first.
    pub fn new(files: Vec<PathBuf>) -> Self {
        Self {
            user_files: files,
            ..Self::default()
        }
    }

    /// Returns the host's own keys that are not revoked, in OpenSSH's format. If it has none on
    /// this port, it returns those for port 22.
    pub fn keys_of(&self, host: &str, port: u16) -> Result<Vec<String>, Error> {
        let host = host_name::canonical(host);
        let on_port = self.entries(&entry_name(&host, port))?;
        let on_default_port = match port {
            DEFAULT_PORT => Vec::new(),
            _ => self.entries(&entry_name(&host, DEFAULT_PORT))?,
        };

        let is_plain = |entry: &Entry| entry.marker == Marker::Plain;
        let is_revoked = |key: &KeyData| {
            let mut all = on_port.iter().chain(&on_default_port);
            all.any(|entry| entry.marker == Marker::Revoked && entry.key == *key)
        };
        let entries = if on_port.iter().any(is_plain) {
            &on_port
        } else {
            &on_default_port
        };
        Ok(entries
            .iter()
            .filter(|entry| is_plain(entry) && !is_revoked(&entry.key))
            .map(|entry| to_openssh(&entry.key))
            .collect())
    }

    /// Returns the lines of all files that apply to an [`entry_name`].
    pub(crate) fn entries(&self, name: &str) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        for path in self.user_files.iter().chain(&self.global_files) {
            match cache::read(path) {
                Ok(file) => entries.extend(file.entries(name, path)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // Treating an unreadable file as empty would make a changed key look new.
                Err(error) => return Err(Error::file(path, error)),
            }
        }
        Ok(entries)
    }

    /// Describes a key that these files lack, so that it can be added later.
    pub(crate) fn unknown_key(&self, name: &str, key: KeyData) -> UnknownKey {
        UnknownKey {
            name: name.to_owned(),
            key,
            file: self.user_files.first().cloned(),
            hashes_name: self.hashes_new_names,
        }
    }
}

impl UnknownKey {
    /// Adds the key to the user's known_hosts file.
    pub fn trust(&self) -> Result<(), Error> {
        let Some(path) = &self.file else {
            return Ok(());
        };

        let name = if self.hashes_name {
            hash_name(&self.name)
        } else {
            self.name.clone()
        };
        append_line(path, &format!("{name} {}", to_openssh(&self.key)))
            .map_err(|error| Error::file(path, error))
    }
}

/// Returns the name under which known_hosts lists a host: `host`, or `[host]:port`.
pub(crate) fn entry_name(host: &str, port: u16) -> String {
    let host = host.to_lowercase();
    if port == DEFAULT_PORT {
        host
    } else {
        format!("[{host}]:{port}")
    }
}

/// Formats a key as `ALGORITHM BASE64`.
pub(crate) fn to_openssh(key: &KeyData) -> String {
    PublicKey::from(key.clone())
        .to_openssh()
        .unwrap_or_default()
}

/// Appends a line, creating the file and its directory if needed.
fn append_line(path: &Path, line: &str) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory)?;
    }
    let mut file = OpenOptions::new().create(true).append(true).open(path)?;

    let separator = match std::fs::read(path)?.last() {
        None | Some(b'\n') => "",
        Some(_) => "\n",
    };
    // One write, so that lines from several connections do not interleave.
    file.write_all(format!("{separator}{line}\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

    fn parse(text: &str, name: &str, path: &Path) -> Vec<Entry> {
        file::ParsedFile::new(text).entries(name, path)
    }

    #[test]
    fn a_hashed_line_applies_only_to_its_own_name() {
        let text = format!("{} {KEY}\n|1|broken|| {KEY}", hash_name("a"));
        assert_eq!(parse(&text, "a", Path::new("f")).len(), 1);
        assert_eq!(parse(&text, "b", Path::new("f")).len(), 0);
    }

    #[test]
    fn lines_apply_by_name_port_and_pattern() {
        let text = format!(
            "# note\n\
             A,b\t{KEY} c\r\n\
             [a]:2 {KEY}\n\
             *.x,!no.x {KEY}\n\
             @revoked * {KEY}\n\
             a ssh-rsa broken\n"
        );
        let origins = |name| -> Vec<String> {
            let entries = parse(&text, name, Path::new("f"));
            entries.into_iter().map(|entry| entry.origin).collect()
        };

        assert_eq!(origins("a"), ["f:2", "f:5"]);
        assert_eq!(origins("[a]:2"), ["f:3", "f:5"]);
        assert_eq!(origins("yes.x"), ["f:4", "f:5"]);
        assert_eq!(origins("no.x"), ["f:5"]);
    }

    #[test]
    fn a_new_key_starts_its_own_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("a {KEY}")).unwrap();
        let known_hosts = KnownHosts::new(vec![file.path().into()]);
        let key = PublicKey::from_openssh(KEY).unwrap();

        let unknown = known_hosts.unknown_key(&entry_name("B", 2), key.key_data().clone());
        unknown.trust().unwrap();

        assert_eq!(
            std::fs::read_to_string(&file).unwrap(),
            format!("a {KEY}\n[b]:2 {KEY}\n")
        );
    }

    #[test]
    fn a_latin1_comment_does_not_hide_a_key() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [b"a ", KEY.as_bytes(), b" caf\xe9\n"].concat()).unwrap();

        let known_hosts = KnownHosts::new(vec![file.path().into()]);
        assert_eq!(known_hosts.keys_of("a", 22).unwrap(), [KEY]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 500,
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_line_counts_only_if_it_names_the_host(
            hosts in "(@revoked |#|\\|1\\|)?[ab,!|= é]{0,8}",
        ) {
            let matches = |hosts: &str| parse(&format!("{hosts} {KEY}"), "a", Path::new("")).len();

            assert_eq!(matches("a"), 1);
            assert!(matches(&hosts) == 0 || hosts.split([',', ' ']).any(|host| host == "a"));
        }
    }
}
