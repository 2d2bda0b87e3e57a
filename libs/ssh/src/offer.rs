//! Lists the keys and certificates to offer to a server, in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, PrivateKey};

use crate::agent::AgentKey;
use crate::{Key, Login};

/// A key to offer, with or without a certificate.
#[derive(Clone)]
pub(crate) struct Offer {
    /// How an error message names it.
    pub(crate) description: String,
    pub(crate) public: KeyData,
    pub(crate) certificate: Option<Certificate>,
    /// `None` if the ssh-agent signs.
    pub(crate) private: Option<Arc<PrivateKey>>,
}

impl Offer {
    fn with_certificate(&self, certificate: &Certificate, user: &str) -> Self {
        let mut description = format!("the certificate of {}", self.description);
        if let Some(defect) = likely_defect(certificate, user) {
            description += &format!(" (which {defect})");
        }
        Self {
            description,
            certificate: Some(certificate.clone()),
            ..self.clone()
        }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.public == other.public && self.certificate == other.certificate
    }
}

/// Returns the login's own keys and then the ssh-agent's, each after its certificates.
pub(crate) fn list(login: &Login, agent_keys: &[AgentKey]) -> VecDeque<Offer> {
    let certificates = certificates(login, agent_keys);

    let mut offers = VecDeque::new();
    for key in usable_keys(login, agent_keys) {
        let certified = certificates
            .iter()
            .filter(|certificate| *certificate.public_key() == key.public)
            .map(|certificate| key.with_certificate(certificate, &login.settings.user));
        for offer in certified.chain([key.clone()]) {
            if !offers.iter().any(|earlier| offer.is_same_as(earlier)) {
                offers.push_back(offer);
            }
        }
    }
    offers
}

/// Returns the keys that this process or the ssh-agent can sign with, without certificates.
fn usable_keys(login: &Login, agent_keys: &[AgentKey]) -> Vec<Offer> {
    let mut keys = Vec::new();
    for key in &login.credential.keys {
        let Some(public) = &key.public else {
            continue;
        };
        if key.private.is_some() || agent_keys.iter().any(|held| held.public == *public) {
            keys.push(Offer {
                description: format!("the key {}", key.origin().display()),
                public: public.clone(),
                certificate: None,
                private: key.private.clone(),
            });
        }
    }

    if !login.settings.identities_only {
        keys.extend(agent_keys.iter().map(|held| Offer {
            description: format!("the ssh-agent key {:?}", held.comment),
            public: held.public.clone(),
            certificate: None,
            private: None,
        }));
    }
    keys
}

/// Returns the certificates from `CertificateFile`, from beside the keys and from the ssh-agent.
fn certificates(login: &Login, agent_keys: &[AgentKey]) -> Vec<Certificate> {
    let files = login.settings.certificate_files.iter();
    let configured = files.filter_map(|path| Certificate::read_file(path).ok());
    let beside_keys = login.credential.keys.iter().filter_map(Key::certificate);
    let in_agent = agent_keys.iter().filter_map(|key| key.certificate.clone());
    configured.chain(beside_keys).chain(in_agent).collect()
}

/// Says why a server will probably refuse a certificate. It is offered anyway, since the server's
/// clock and its principals decide.
fn likely_defect(certificate: &Certificate, user: &str) -> Option<String> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let principals = certificate.valid_principals();

    if certificate.valid_before() <= now.as_secs() {
        Some("has expired".to_owned())
    } else if certificate.valid_after() > now.as_secs() {
        Some("is not valid yet".to_owned())
    } else if principals.is_empty() || principals.iter().any(|name| name == user) {
        None
    } else {
        Some(format!("is for {}", principals.join(", ")))
    }
}
