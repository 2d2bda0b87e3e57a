//! Decides whether to trust the host key that a server presents.

use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use crate::host_name::{self, DEFAULT_PORT};
use crate::known_hosts::{self, Entry, KnownHosts, Marker};
use crate::unknown_key::describe;
use crate::{Error, Settings};

/// The only host key that a login accepts.
#[derive(Clone)]
pub(crate) struct PinnedKey {
    /// A key in OpenSSH's format, or its `SHA256:` fingerprint.
    pub(crate) key: String,
    /// Where the pin comes from, for error messages.
    pub(crate) origin: &'static str,
}

/// The keys that one host may present.
#[derive(Clone)]
pub(crate) struct HostKeyPolicy {
    pub(crate) pin: Option<PinnedKey>,
    /// A key in OpenSSH's format that is accepted, but unlike a pin rules out no other.
    pub(crate) trusted_key: Option<String>,
    /// Whether to trust the host if it has no key in known_hosts.
    pub(crate) accept_new: bool,
    known_hosts: KnownHosts,
    /// The name that a host certificate must be valid for.
    principal: String,
    /// The name under which known_hosts lists the host.
    name: String,
    entries: Vec<Entry>,
    /// The lines for the same host on port 22, which OpenSSH also accepts.
    default_port_entries: Vec<Entry>,
}

impl HostKeyPolicy {
    /// Reads what the known_hosts files say about a host.
    pub(crate) fn load(settings: &Settings, known_hosts: &KnownHosts) -> Result<Self, Error> {
        let (principal, port) = match &settings.host_key_alias {
            Some(alias) => (alias, DEFAULT_PORT),
            None => (&settings.host_name, settings.port),
        };
        let name = known_hosts::entry_name(principal, port);

        let entries = known_hosts.entries(&name)?;
        let default_port_entries = if name == *principal {
            Vec::new()
        } else {
            known_hosts.entries(principal)?
        };
        Ok(Self {
            pin: None,
            trusted_key: None,
            accept_new: false,
            known_hosts: known_hosts.clone(),
            principal: principal.clone(),
            name,
            entries,
            default_port_entries,
        })
    }

    /// Returns the key algorithms to ask for. Those of the expected keys come first, because a
    /// server presents only one of its keys.
    pub(crate) fn algorithms(&self) -> Vec<Algorithm> {
        let expected: Vec<Algorithm> = match &self.pin {
            Some(pin) => PublicKey::from_openssh(&pin.key)
                .iter()
                .map(PublicKey::algorithm)
                .collect(),
            None => self
                .entries_marked(Marker::Plain)
                .map(|entry| entry.key.algorithm())
                .collect(),
        };

        let mut algorithms = russh::Preferred::DEFAULT.key.to_vec();
        // This one signs with SHA-1.
        algorithms.retain(|algorithm| *algorithm != Algorithm::Rsa { hash: None });
        algorithms.sort_by_key(|algorithm| {
            let is_expected = expected.iter().any(|other| same_key_type(other, algorithm));
            !is_expected
        });
        algorithms
    }

    /// Returns whether the pin is a fingerprint. That does not reveal the key's type, so every
    /// type may have to be tried.
    pub(crate) fn pins_fingerprint(&self) -> bool {
        let pin = self.pin.as_ref();
        pin.is_some_and(|pin| pin.key.starts_with("SHA256:"))
    }

    /// Returns whether a host certificate could be accepted.
    pub(crate) fn accepts_certificates(&self) -> bool {
        self.pin.is_none() && self.entries_marked(Marker::CertAuthority).next().is_some()
    }

    /// Returns whether a particular key is expected, by a pin or by known_hosts.
    pub(crate) fn expects_key(&self) -> bool {
        self.pin.is_some() || self.keys_on_this_port().next().is_some()
    }

    /// Returns the server's key if it is trusted. A new key is added to known_hosts if the policy
    /// accepts new keys.
    pub(crate) fn verify(&self, presented: &PublicKeyOrCertificate) -> Result<KeyData, Error> {
        let key = key_of(presented);
        let certificate = match presented {
            PublicKeyOrCertificate::Certificate(certificate) => Some(certificate),
            PublicKeyOrCertificate::PublicKey { .. } => None,
        };
        self.check_not_revoked(&key, certificate)?;

        if let Some(pin) = &self.pin {
            if !matches_pin(&key, pin) {
                return Err(self.key_changed(&key, pin.origin));
            }
            return Ok(key);
        }

        if self.trusted_key == Some(known_hosts::to_openssh(&key)) {
            return Ok(key);
        }

        // The key of an invalid certificate is judged like any other key.
        let is_certified = certificate.is_some_and(|certificate| self.is_valid(certificate));
        if is_certified || self.keys_on_this_port().any(|entry| entry.key == key) {
            return Ok(key);
        }
        if let Some(entry) = self.keys_on_this_port().last() {
            return Err(self.key_changed(&key, &entry.origin));
        }
        if self
            .entries_marked(Marker::Plain)
            .any(|entry| entry.key == key)
        {
            return Ok(key);
        }
        self.accept_or_refuse_new(key)
    }

    /// Fails if the key, or the authority that signed its certificate, is revoked.
    fn check_not_revoked(
        &self,
        key: &KeyData,
        certificate: Option<&Certificate>,
    ) -> Result<(), Error> {
        let authority = certificate.map(Certificate::signature_key);
        for entry in self.entries_marked(Marker::Revoked) {
            if entry.key == *key || Some(&entry.key) == authority {
                return Err(Error::HostKeyRevoked {
                    place: self.name.clone(),
                    revoked_by: entry.origin.clone(),
                });
            }
        }
        Ok(())
    }

    fn accept_or_refuse_new(&self, key: KeyData) -> Result<KeyData, Error> {
        let unknown = self.known_hosts.unknown_key(&self.name, key);
        if !self.accept_new {
            return Err(Error::HostKeyUnknown(Box::new(unknown)));
        }

        unknown.trust()?;
        tracing::warn!("trusting the new host key of {unknown} without verification");
        Ok(unknown.key)
    }

    /// Returns whether a trusted authority has certified this host.
    fn is_valid(&self, certificate: &Certificate) -> bool {
        let authorities: Vec<_> = self
            .entries_marked(Marker::CertAuthority)
            .map(|entry| entry.key.fingerprint(HashAlg::Sha256))
            .collect();
        let principals = certificate.valid_principals();
        let names_this_host = principals.is_empty()
            || host_name::matches_patterns(principals.iter().map(String::as_str), &self.principal);

        certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && certificate.validate(&authorities).is_ok()
            && names_this_host
    }

    fn key_changed(&self, offered: &KeyData, expected_by: &str) -> Error {
        Error::HostKeyChanged {
            place: self.name.clone(),
            offered: describe(offered),
            expected_by: expected_by.to_owned(),
        }
    }

    /// Returns the lines with this marker, for the host's own port and for port 22.
    fn entries_marked(&self, marker: Marker) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .chain(&self.default_port_entries)
            .filter(move |entry| entry.marker == marker)
    }

    fn keys_on_this_port(&self) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(|entry| entry.marker == Marker::Plain)
    }
}

fn matches_pin(key: &KeyData, pin: &PinnedKey) -> bool {
    pin.key == known_hosts::to_openssh(key)
        || pin.key == key.fingerprint(HashAlg::Sha256).to_string()
}

/// Returns the host's own key, with or without a certificate around it.
pub(crate) fn key_of(presented: &PublicKeyOrCertificate) -> KeyData {
    match presented {
        PublicKeyOrCertificate::PublicKey { key, .. } => key.key_data().clone(),
        PublicKeyOrCertificate::Certificate(certificate) => certificate.public_key().clone(),
    }
}

/// Returns whether one key serves both algorithms, as an RSA key does for every RSA signature.
pub(crate) fn same_key_type(a: &Algorithm, b: &Algorithm) -> bool {
    a == b || matches!((a, b), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::public::Ed25519PublicKey;

    use super::*;
    use crate::{Login, Setup};

    fn key(byte: u8) -> KeyData {
        KeyData::Ed25519(Ed25519PublicKey([byte; 32]))
    }

    fn verify(login: &Login, key: KeyData) -> Result<KeyData, Error> {
        login
            .host_key_policy()?
            .verify(&PublicKeyOrCertificate::PublicKey {
                key: key.into(),
                hash_alg: None,
            })
    }

    #[test]
    fn a_pin_takes_the_place_of_known_hosts() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("edge {}", known_hosts::to_openssh(&key(1)))).unwrap();
        let setup = Setup {
            known_hosts: Some(KnownHosts::new(vec![file.path().into()])),
            ..Setup::default()
        };
        let mut login = setup.login(&"edge".parse().unwrap(), None).unwrap();
        assert!(verify(&login, key(1)).is_ok());
        assert!(verify(&login, key(2)).is_err());

        login.pin(&known_hosts::to_openssh(&key(2)), "the job");

        assert!(verify(&login, key(2)).is_ok());
        for other in [key(1), key(3)] {
            assert!(matches!(
                verify(&login, other),
                Err(Error::HostKeyChanged { expected_by, .. }) if expected_by == "the job"
            ));
        }
    }
}
