//! OpenSSH's known_hosts files. russh's own reader ignores wildcards, `@revoked` and `@cert-authority`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use russh::keys::PublicKey;
use russh::keys::ssh_key::public::KeyData;
use wildmatch::WildMatch;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marker {
    None,
    CertAuthority,
    Revoked,
}

/// One line that applies to a host.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) marker: Marker,
    pub(crate) key: KeyData,
    /// `FILE:LINE`.
    pub(crate) origin: String,
}

/// The known_hosts files in force. They are read at each connection, so edits take effect at once.
#[derive(Clone, Debug, Default)]
pub struct KnownHosts {
    /// New keys go to the first of these.
    pub(crate) own: Vec<PathBuf>,
    pub(crate) system: Vec<PathBuf>,
    pub(crate) hashes_new: bool,
}

impl KnownHosts {
    /// These files alone.
    pub fn new(files: Vec<PathBuf>) -> Self {
        Self {
            own: files,
            ..Self::default()
        }
    }

    /// The host's plain keys that are not revoked, in OpenSSH's form. With none for its port, those for port 22.
    pub fn keys_of(&self, host: &str, port: u16) -> Result<Vec<String>, Error> {
        let host = crate::config::canonical(host);
        let (own, portless) = (
            self.entries(&name(&host, port))?,
            self.entries(&name(&host, 22))?,
        );
        let is_plain = |entry: &&Entry| entry.marker == Marker::None;
        let is_revoked = |key: &KeyData| {
            own.iter()
                .chain(&portless)
                .any(|entry| entry.marker == Marker::Revoked && entry.key == *key)
        };
        let entries = if own.iter().any(|entry| is_plain(&entry)) {
            &own
        } else {
            &portless
        };
        let trusted = entries
            .iter()
            .filter(is_plain)
            .filter(|entry| !is_revoked(&entry.key));
        Ok(trusted.map(|entry| openssh(&entry.key)).collect())
    }

    pub(crate) fn entries(&self, name: &str) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        for path in self.own.iter().chain(&self.system) {
            match std::fs::read(path) {
                Ok(bytes) => entries.extend(parse(&decode(&bytes), name, path)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // Taking an unreadable file for an empty one would turn a changed key into a new one.
                Err(source) => {
                    return Err(Error::File {
                        path: path.clone(),
                        source,
                    });
                }
            }
        }
        Ok(entries)
    }

    /// Adds a key to the first file.
    pub(crate) fn add(&self, name: &str, key: &KeyData) -> Result<(), Error> {
        let Some(path) = self.own.first() else {
            return Ok(());
        };
        let name = if self.hashes_new { &hashed(name) } else { name };
        let append = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let mut file = std::fs::OpenOptions::new()
                .create(true)
                .append(true)
                .open(path)?;
            let unfinished_line = std::fs::read(path)?
                .last()
                .is_some_and(|&last| last != b'\n');
            // One write, so that lines from several connections don't interleave.
            file.write_all(
                format!(
                    "{}{name} {}\n",
                    if unfinished_line { "\n" } else { "" },
                    openssh(key)
                )
                .as_bytes(),
            )
        };
        append().map_err(|source| Error::File {
            path: path.clone(),
            source,
        })
    }
}

/// The name under which OpenSSH files a host.
pub(crate) fn name(host: &str, port: u16) -> String {
    let host = host.to_lowercase();
    if port == 22 {
        host
    } else {
        format!("[{host}]:{port}")
    }
}

pub(crate) fn openssh(key: &KeyData) -> String {
    PublicKey::from(key.clone())
        .to_openssh()
        .unwrap_or_default()
}

/// The lines that apply to `name`. Like OpenSSH, it skips those that it can't read.
fn parse(text: &str, name: &str, path: &Path) -> Vec<Entry> {
    let entry = |(index, line): (usize, &str)| {
        let mut words = line.split_whitespace();
        let (marker, hosts) = match words.next()? {
            "@revoked" => (Marker::Revoked, words.next()?),
            "@cert-authority" => (Marker::CertAuthority, words.next()?),
            other if other.starts_with(['#', '@']) => return None,
            hosts => (Marker::None, hosts),
        };
        if !applies(hosts, name) {
            return None;
        }
        let key = PublicKey::from_openssh(&format!("{} {}", words.next()?, words.next()?)).ok()?;
        Some(Entry {
            marker,
            key: key.key_data().clone(),
            origin: format!("{}:{}", path.display(), index + 1),
        })
    };
    text.lines().enumerate().filter_map(entry).collect()
}

fn applies(hosts: &str, name: &str) -> bool {
    let Some((salt, hash)) = hosts
        .strip_prefix("|1|")
        .and_then(|hashed| hashed.split_once('|'))
    else {
        // A fleet's file is read for each of its hosts, so the usual line must be cheap.
        if !hosts.contains(['*', '?', '!']) {
            return hosts.split(',').any(|host| host.eq_ignore_ascii_case(name));
        }
        return matches_patterns(hosts.to_lowercase().split(','), name);
    };
    let (Ok(salt), Ok(hash)) = (BASE64_STANDARD.decode(salt), BASE64_STANDARD.decode(hash)) else {
        return false;
    };
    salted_hash(&salt, name).as_ref() == hash
}

fn hashed(name: &str) -> String {
    let salt: [u8; 20] = rand::random();
    format!(
        "|1|{}|{}",
        BASE64_STANDARD.encode(salt),
        BASE64_STANDARD.encode(salted_hash(&salt, name))
    )
}

fn salted_hash(salt: &[u8], name: &str) -> hmac::Tag {
    hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt),
        name.as_bytes(),
    )
}

/// Text as an editor or PowerShell saved it, with or without a byte order mark.
pub(crate) fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// OpenSSH's pattern lists: some pattern matches, and none that starts with `!` does.
pub(crate) fn matches_patterns<'a>(
    patterns: impl IntoIterator<Item = &'a str>,
    name: &str,
) -> bool {
    let mut matched = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(negated) if WildMatch::new(negated).matches(name) => return false,
            Some(_) => {}
            None => matched |= WildMatch::new(pattern).matches(name),
        }
    }
    matched
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

    #[test]
    fn lines_apply_by_name_port_and_pattern() {
        let text = format!(
            "# note\nA,b\t{KEY} c\r\n[a]:2 {KEY}\n*.x,!no.x {KEY}\n@revoked * {KEY}\na ssh-rsa broken\n"
        );
        let lines = |name| {
            parse(&text, name, Path::new("f"))
                .into_iter()
                .map(|entry| entry.origin)
                .collect::<Vec<_>>()
        };
        assert_eq!(lines("a"), ["f:2", "f:5"]);
        assert_eq!(lines("[a]:2"), ["f:3", "f:5"]);
        assert_eq!(lines("yes.x"), ["f:4", "f:5"]);
        assert_eq!(lines("no.x"), ["f:5"]);
    }

    #[test]
    fn a_new_key_starts_its_own_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("a {KEY}")).unwrap();
        let known = KnownHosts::new(vec![file.path().into()]);
        known
            .add(
                &name("B", 2),
                PublicKey::from_openssh(KEY).unwrap().key_data(),
            )
            .unwrap();
        assert_eq!(
            std::fs::read_to_string(&file).unwrap(),
            format!("a {KEY}\n[b]:2 {KEY}\n")
        );
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 500, failure_persistence: None, ..proptest::test_runner::Config::default() })]

        #[test]
        fn a_line_counts_only_if_it_names_the_host(hosts in "(@revoked |#|\\|1\\|)?[ab,!|= é]{0,8}") {
            let line = format!("{hosts} ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43));
            assert_eq!(parse(&format!("a {}", &line[hosts.len() + 1..]), "a", Path::new("")).len(), 1);
            assert!(parse(&line, "a", Path::new("")).is_empty() || hosts.split([',', ' ']).any(|host| host == "a"));
        }
    }
}
