//! Decides whether the key that a server shows is the right one.

use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};

use crate::Error;
use crate::known_hosts::{self, Entry, KnownHosts, Marker};

/// How a host's key is verified.
#[derive(Clone, Debug, Default)]
pub struct HostKeyPolicy {
    /// A key or `SHA256:` fingerprint, and where it comes from. When set, no other key is accepted.
    pub pin: Option<(String, &'static str)>,
    /// Consulted when there is no pin. A key that they revoke is refused even if it is pinned.
    pub known_hosts: KnownHosts,
    /// Whether a host with no key on file is trusted, and added to the first file.
    pub accept_new: bool,
}

/// A policy applied to one host.
#[derive(Clone)]
pub(crate) struct Expectation {
    policy: HostKeyPolicy,
    name: String,
    entries: Vec<Entry>,
    /// Lines for the same host on port 22, which OpenSSH also accepts.
    portless: Vec<Entry>,
}

impl Expectation {
    pub(crate) fn new(policy: &HostKeyPolicy, host: &str, port: u16) -> Result<Self, Error> {
        let name = known_hosts::name(host, port);
        let portless =
            if port == 22 { Vec::new() } else { policy.known_hosts.entries(&known_hosts::name(host, 22))? };
        Ok(Self { entries: policy.known_hosts.entries(&name)?, portless, policy: policy.clone(), name })
    }

    /// The key types to ask for, with those on file first: a server shows only one of its keys.
    pub(crate) fn algorithms(&self) -> Vec<Algorithm> {
        let on_file: Vec<Algorithm> = match &self.policy.pin {
            Some((pin, _)) => PublicKey::from_openssh(pin).iter().map(PublicKey::algorithm).collect(),
            None => self.plain_keys().chain(&self.portless).map(|entry| entry.key.algorithm()).collect(),
        };
        let mut algorithms = russh::Preferred::DEFAULT.key.to_vec();
        algorithms.retain(|algorithm| *algorithm != Algorithm::Rsa { hash: None });
        algorithms.sort_by_key(|algorithm| !on_file.iter().any(|known| same_family(known, algorithm)));
        algorithms
    }

    /// A fingerprint does not tell its key's type, so each type may have to be tried.
    pub(crate) fn is_fingerprint(&self) -> bool {
        self.policy.pin.as_ref().is_some_and(|(pin, _)| pin.starts_with("SHA256:"))
    }

    /// Returns the server's key if it is to be trusted.
    pub(crate) fn verify(&self, shown: &PublicKeyOrCertificate) -> Result<KeyData, Error> {
        let key = key_of(shown);
        let place = self.name.clone();
        let offered = format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256));
        let mut all = self.entries.iter().chain(&self.portless);
        if let Some(entry) = all.find(|entry| entry.marker == Marker::Revoked && entry.key == key) {
            return Err(Error::HostKeyRevoked { place, revoked_by: entry.origin.clone() });
        }
        if let Some((pin, origin)) = &self.policy.pin {
            let matches = *pin == known_hosts::openssh(&key) || *pin == key.fingerprint(HashAlg::Sha256).to_string();
            let expected_by = (*origin).to_owned();
            return if matches { Ok(key) } else { Err(Error::HostKeyChanged { place, offered, expected_by }) };
        }
        if self.plain_keys().any(|entry| entry.key == key) {
            return Ok(key);
        }
        if let Some(entry) = self.plain_keys().last() {
            return Err(Error::HostKeyChanged { place, offered, expected_by: entry.origin.clone() });
        }
        if self.portless.iter().any(|entry| entry.marker == Marker::None && entry.key == key) {
            return Ok(key);
        }
        if !self.policy.accept_new {
            return Err(Error::HostKeyUnknown { place, offered });
        }
        self.policy.known_hosts.add(&self.name, &key)?;
        tracing::warn!("trusting the new host key of {place}, unverified: {offered}");
        Ok(key)
    }

    fn plain_keys(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.marker == Marker::None)
    }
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
