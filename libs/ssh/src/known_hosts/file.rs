//! One known_hosts file, in a form in which a host is quick to look up.

use std::collections::HashMap;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use russh::keys::PublicKey;

use super::{Entry, Marker};
use crate::host_name;

/// How a host name starts if `HashKnownHosts` has hashed it. `SALT|HASH` follows.
const HASHED_PREFIX: &str = "|1|";

/// The lines of a file. Each `usize` is a position in `lines`.
#[derive(Default)]
pub(super) struct ParsedFile {
    lines: Vec<Line>,
    by_name: HashMap<String, Vec<usize>>,
    /// Lists of patterns, in lowercase.
    patterns: Vec<(String, usize)>,
    /// Each has its own salt, so a lookup has to try them all.
    hashed: Vec<(HashedName, usize)>,
}

struct Line {
    number: usize,
    marker: Marker,
    /// `ALGORITHM BASE64`. It is decoded only if the line applies.
    key: String,
}

struct HashedName {
    salt: hmac::Key,
    hash: Vec<u8>,
}

impl ParsedFile {
    pub(super) fn new(text: &str) -> Self {
        let mut file = Self::default();
        for (number, line) in (1..).zip(text.lines()) {
            if let Some((hosts, line)) = parse_line(number, line) {
                file.add(hosts, line);
            }
        }
        file
    }

    /// Returns the lines that apply to `name`, in their order. `path` is where the file is.
    pub(super) fn entries(&self, name: &str, path: &Path) -> Vec<Entry> {
        let named = self.by_name.get(&name.to_ascii_lowercase());
        let mut positions = named.cloned().unwrap_or_default();
        for (patterns, position) in &self.patterns {
            if host_name::matches_patterns(patterns.split(','), name) {
                positions.push(*position);
            }
        }
        for (hashed, position) in &self.hashed {
            if hmac::sign(&hashed.salt, name.as_bytes()).as_ref() == hashed.hash {
                positions.push(*position);
            }
        }
        positions.sort_unstable();
        positions.dedup();

        let entry = |position: usize| {
            let line = &self.lines[position];
            Some(Entry {
                marker: line.marker,
                key: PublicKey::from_openssh(&line.key).ok()?.key_data().clone(),
                origin: format!("{}:{}", path.display(), line.number),
            })
        };
        positions.into_iter().filter_map(entry).collect()
    }

    fn add(&mut self, hosts: &str, line: Line) {
        let position = self.lines.len();
        self.lines.push(line);

        if let Some(hashed) = hosts.strip_prefix(HASHED_PREFIX) {
            self.hashed
                .extend(parse_hashed(hashed).map(|name| (name, position)));
        } else if hosts.contains(['*', '?', '!']) {
            self.patterns.push((hosts.to_lowercase(), position));
        } else {
            for host in hosts.split(',') {
                let positions = self.by_name.entry(host.to_ascii_lowercase());
                positions.or_default().push(position);
            }
        }
    }
}

/// Parses `[MARKER] HOSTS ALGORITHM KEY`. Like OpenSSH, it skips a line that it cannot read.
fn parse_line(number: usize, line: &str) -> Option<(&str, Line)> {
    let mut words = line.split_whitespace();
    let (marker, hosts) = match words.next()? {
        "@revoked" => (Marker::Revoked, words.next()?),
        "@cert-authority" => (Marker::CertAuthority, words.next()?),
        other if other.starts_with(['#', '@']) => return None,
        hosts => (Marker::Plain, hosts),
    };

    let key = format!("{} {}", words.next()?, words.next()?);
    Some((
        hosts,
        Line {
            number,
            marker,
            key,
        },
    ))
}

fn parse_hashed(text: &str) -> Option<HashedName> {
    let (salt, hash) = text.split_once('|')?;
    Some(HashedName {
        salt: salt_key(&BASE64_STANDARD.decode(salt).ok()?),
        hash: BASE64_STANDARD.decode(hash).ok()?,
    })
}

/// Hashes a name with a new salt.
pub(super) fn hash_name(name: &str) -> String {
    let salt: [u8; 20] = rand::random();
    format!(
        "{HASHED_PREFIX}{}|{}",
        BASE64_STANDARD.encode(salt),
        BASE64_STANDARD.encode(hmac::sign(&salt_key(&salt), name.as_bytes()))
    )
}

fn salt_key(salt: &[u8]) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt)
}
