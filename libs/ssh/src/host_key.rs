//! Decides whether the key that a server shows is the right one.

use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use crate::known_hosts::{self, Entry, KnownHosts, Marker};
use crate::{Error, Login};

/// A key that a host showed and that nothing vouches for. It displays as the host and its fingerprint.
#[derive(Clone, Debug)]
pub struct UnknownKey {
    name: String,
    pub(crate) key: KeyData,
    known_hosts: KnownHosts,
}

impl UnknownKey {
    /// Adds it to the user's known_hosts file.
    pub fn trust(&self) -> Result<(), Error> {
        self.known_hosts.add(&self.name, &self.key)
    }
}

impl std::fmt::Display for UnknownKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.name, fingerprint(&self.key))
    }
}

/// What one host's key should be.
#[derive(Clone)]
pub(crate) struct Expectation {
    pin: Option<(String, &'static str)>,
    accept_new: bool,
    known_hosts: KnownHosts,
    /// What a host certificate must name.
    principal: String,
    /// What known_hosts calls the host.
    name: String,
    entries: Vec<Entry>,
    /// Lines for the same host on port 22, which OpenSSH also accepts.
    portless: Vec<Entry>,
}

impl Expectation {
    pub(crate) fn new(login: &Login) -> Result<Self, Error> {
        let Login {
            settings,
            known_hosts,
            ..
        } = login;
        let principal = settings
            .host_key_alias
            .clone()
            .unwrap_or_else(|| settings.host_name.clone());
        let name = known_hosts::name(
            &principal,
            if settings.host_key_alias.is_some() {
                22
            } else {
                settings.port
            },
        );
        Ok(Self {
            entries: known_hosts.entries(&name)?,
            portless: if name == principal {
                Vec::new()
            } else {
                known_hosts.entries(&principal)?
            },
            pin: login.pin.clone(),
            accept_new: login.accept_new,
            known_hosts: known_hosts.clone(),
            principal,
            name,
        })
    }

    /// The key types to ask for, with those on file first: a server shows only one of its keys.
    pub(crate) fn algorithms(&self) -> Vec<Algorithm> {
        let on_file: Vec<Algorithm> = match &self.pin {
            Some((pin, _)) => PublicKey::from_openssh(pin)
                .iter()
                .map(PublicKey::algorithm)
                .collect(),
            None => self
                .marked(Marker::None)
                .map(|entry| entry.key.algorithm())
                .collect(),
        };
        let mut algorithms = russh::Preferred::DEFAULT.key.to_vec();
        algorithms.retain(|algorithm| *algorithm != Algorithm::Rsa { hash: None });
        algorithms
            .sort_by_key(|algorithm| !on_file.iter().any(|known| same_family(known, algorithm)));
        algorithms
    }

    /// A fingerprint does not tell its key's type, so each type may have to be tried.
    pub(crate) fn is_fingerprint(&self) -> bool {
        self.pin
            .as_ref()
            .is_some_and(|(pin, _)| pin.starts_with("SHA256:"))
    }

    pub(crate) fn trusts_an_authority(&self) -> bool {
        self.pin.is_none() && self.marked(Marker::CertAuthority).next().is_some()
    }

    /// Whether no particular key is expected.
    pub(crate) fn is_open(&self) -> bool {
        self.pin.is_none() && self.own_keys().next().is_none()
    }

    /// Returns the server's key if it is to be trusted.
    pub(crate) fn verify(&self, shown: &PublicKeyOrCertificate) -> Result<KeyData, Error> {
        let key = key_of(shown);
        let certificate = if let PublicKeyOrCertificate::Certificate(certificate) = shown {
            Some(certificate)
        } else {
            None
        };
        let is_involved = |entry: &&Entry| {
            entry.key == key || certificate.is_some_and(|shown| *shown.signature_key() == entry.key)
        };
        if let Some(entry) = self.marked(Marker::Revoked).find(is_involved) {
            return Err(Error::HostKeyRevoked {
                place: self.name.clone(),
                revoked_by: entry.origin.clone(),
            });
        }
        let changed = |expected_by: &str| {
            Err(Error::HostKeyChanged {
                place: self.name.clone(),
                offered: fingerprint(&key),
                expected_by: expected_by.to_owned(),
            })
        };
        if let Some((pin, origin)) = &self.pin {
            let matches = *pin == known_hosts::openssh(&key)
                || *pin == key.fingerprint(HashAlg::Sha256).to_string();
            return if matches { Ok(key) } else { changed(origin) };
        }
        // A certificate that does not hold up leaves its key to be judged like any other.
        if certificate.is_some_and(|certificate| self.certifies(certificate))
            || self.own_keys().any(|entry| entry.key == key)
        {
            return Ok(key);
        }
        if let Some(entry) = self.own_keys().last() {
            return changed(&entry.origin);
        }
        if self.marked(Marker::None).any(|entry| entry.key == key) {
            return Ok(key);
        }
        let unknown = UnknownKey {
            name: self.name.clone(),
            key,
            known_hosts: self.known_hosts.clone(),
        };
        if !self.accept_new {
            return Err(Error::HostKeyUnknown(Box::new(unknown)));
        }
        unknown.trust()?;
        tracing::warn!("trusting the new host key of {unknown}, unverified");
        Ok(unknown.key)
    }

    fn certifies(&self, certificate: &Certificate) -> bool {
        let authorities: Vec<_> = self
            .marked(Marker::CertAuthority)
            .map(|entry| entry.key.fingerprint(HashAlg::Sha256))
            .collect();
        let principals = certificate.valid_principals();
        certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && certificate.validate(&authorities).is_ok()
            && (principals.is_empty()
                || known_hosts::matches_patterns(
                    principals.iter().map(String::as_str),
                    &self.principal,
                ))
    }

    fn marked(&self, marker: Marker) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .chain(&self.portless)
            .filter(move |entry| entry.marker == marker)
    }

    fn own_keys(&self) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(|entry| entry.marker == Marker::None)
    }
}

fn fingerprint(key: &KeyData) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

pub(crate) fn key_of(shown: &PublicKeyOrCertificate) -> KeyData {
    match shown {
        PublicKeyOrCertificate::PublicKey { key, .. } => key.key_data().clone(),
        PublicKeyOrCertificate::Certificate(certificate) => certificate.public_key().clone(),
    }
}

/// One RSA key serves every RSA signature algorithm.
pub(crate) fn same_family(a: &Algorithm, b: &Algorithm) -> bool {
    a == b || matches!((a, b), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}
