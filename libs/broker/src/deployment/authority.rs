//! A deployment's root keys, and the record of every credential that they have issued. No I/O.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use muster_bus::{CredentialInfo, Enrolment, SealingKey, Signer};
use muster_messages::access::User;
use muster_messages::api::sites::SiteEnrollment;
use muster_messages::permission::{Party, Permissions};
use muster_messages::value::{Address, SiteName};
use nkeys::KeyPair;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::accounts::{Account, Accounts, JETSTREAM_DOMAIN};
use super::tls::{self, CertifiedKey};
use super::websocket::Transport;
use crate::error::{Error, Result};
use crate::jwt;

pub(super) const AGENT_DAYS: u16 = 730;
const PERSON_DAYS: u16 = 365;
/// How far this machine's clock may be ahead of the NATS server's.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The content of `authority.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Authority {
    /// The names in NATS's certificate. New credentials dial the first.
    pub(super) hosts: Vec<Address>,
    pub(super) port: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) websocket_port: Option<u16>,
    /// The transport of new credentials, if the present command has chosen one.
    #[serde(skip)]
    pub(super) chosen_transport: Option<Transport>,
    pub(super) issued: Vec<Issued>,
    /// What is known of sites, apart from their credentials.
    #[serde(default)]
    pub(super) sites: BTreeMap<SiteName, SiteEnrollment>,
    #[serde(flatten)]
    pub(super) accounts: Accounts,
    /// The signing key that agents trust. It endorses each coordinator's key.
    root_key: String,
    pub(super) ca: CertifiedKey,
}

/// The record of one credential.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Issued {
    /// Whom the credential is for.
    pub parties: Vec<Party>,
    /// The NATS user's public key, which a revocation names.
    pub(super) user: String,
    /// When it was issued.
    pub issued: Timestamp,
    /// When it stops working.
    pub expires: Timestamp,
    /// Whether it has been revoked.
    pub revoked: bool,
    /// The role and scope of a person who was enrolled with one. Any other operator is an admin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rights: Option<User>,
    /// Whether it has the permissions for verified users, which the first release did not issue.
    #[serde(default)]
    pub supports_verified_users: bool,
    /// The address ranges that a site may connect to. A renewal keeps them.
    allow: Vec<String>,
    /// Whether it dials the WebSocket listener. A renewal keeps that.
    #[serde(default)]
    pub(super) uses_websocket: bool,
    /// An agent's private key for sealed secrets. A renewal keeps it, so that agents with the old
    /// and the new credential can work side by side.
    pub(super) sealing_key: Option<String>,
    /// Whether it was issued to be delivered over NATS. An agent may still revert such a credential
    /// after it has connected with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_renewal: bool,
}

/// A credential that has just been issued.
pub(super) struct Credential {
    /// The content of its file.
    pub(super) text: String,
    pub(super) expires: Timestamp,
}

impl Authority {
    pub(super) fn generate(hosts: Vec<Address>, port: u16) -> Result<Self> {
        Ok(Self {
            hosts,
            port,
            websocket_port: None,
            chosen_transport: None,
            issued: Vec::new(),
            sites: BTreeMap::new(),
            accounts: Accounts::generate(),
            root_key: Signer::generate(),
            ca: tls::generate_ca()?,
        })
    }

    /// Returns the URL of NATS's own port.
    pub(super) fn url(&self) -> String {
        self.url_with("tls", self.port)
    }

    /// Returns the URL that a credential dials.
    fn url_for(&self, record: &Issued) -> String {
        match self.websocket_port {
            Some(port) if record.uses_websocket => self.url_with("wss", port),
            _ => self.url(),
        }
    }

    fn url_with(&self, scheme: &str, port: u16) -> String {
        let host: &str = self.hosts.first().map_or("", |host| host);
        if host.contains(':') {
            format!("{scheme}://[{host}]:{port}")
        } else {
            format!("{scheme}://{host}:{port}")
        }
    }

    /// Issues and records a credential. If `allow` is empty, a renewal keeps the earlier ranges.
    pub(super) fn issue(
        &mut self,
        parties: Vec<Party>,
        days: Option<u16>,
        allow: Vec<String>,
    ) -> Result<Credential> {
        let key = KeyPair::new_user();
        let record = self.new_record(parties, &key, days, allow);
        self.sign(record, &key)
    }

    /// Issues and records a credential that allows only the requests of `user`.
    pub(super) fn issue_to_user(&mut self, user: &User, days: Option<u16>) -> Result<Credential> {
        let key = KeyPair::new_user();
        let parties = vec![Party::Operator(user.name.clone())];
        let mut record = self.new_record(parties, &key, days, Vec::new());
        record.rights = Some(user.clone());
        self.sign(record, &key)
    }

    /// Returns the key that agents trust.
    pub(super) fn root(&self) -> Result<Signer> {
        Ok(self.root_key.parse()?)
    }

    /// Records a new credential, and returns its file.
    fn sign(&mut self, record: Issued, user: &KeyPair) -> Result<Credential> {
        let root = self.root()?;

        let mut enrolment = Enrolment {
            parties: record.parties.clone(),
            expires: record.expires,
            nats: self.url_for(&record),
            ca: self.ca.certificate.clone(),
            domain: None,
            allow: record.allow.clone(),
            coordinator_key: None,
            sealing_key: record.sealing_key.clone(),
            signing_key: None,
        };
        if is_agent(&record.parties) {
            enrolment.domain = Some(JETSTREAM_DOMAIN.to_owned());
            enrolment.coordinator_key = Some(root.verifier().to_string());
        }
        if record.parties.contains(&Party::Coordinator) {
            enrolment.signing_key = Some(root.delegate(record.expires));
        }

        let nats_part = self.nats_credentials(&record, user, enrolment.domain.as_deref());
        let credential = Credential {
            text: enrolment.after(&nats_part),
            expires: record.expires,
        };
        self.issued.push(record);
        Ok(credential)
    }

    /// Describes a new credential, which takes over what it can from the same parties' last one.
    fn new_record(
        &self,
        parties: Vec<Party>,
        user: &KeyPair,
        days: Option<u16>,
        mut allow: Vec<String>,
    ) -> Issued {
        let default_days = if is_person(&parties) {
            PERSON_DAYS
        } else {
            AGENT_DAYS
        };
        let lifetime = SignedDuration::from_hours(i64::from(days.unwrap_or(default_days)) * 24);
        // A JWT counts in whole seconds.
        let issued = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();

        // An agent that is given a further site or role still runs in the same network.
        let has_same_holder = |it: &&Issued| it.parties.iter().any(|party| parties.contains(party));
        let uses_websocket = match self.chosen_transport {
            Some(transport) => transport == Transport::WebSocket,
            None => self
                .issued
                .iter()
                .rfind(has_same_holder)
                .is_some_and(|it| it.uses_websocket),
        };

        let mut sealing_key = None;
        if let Some(last) = self.issued.iter().rfind(|last| last.parties == parties) {
            if allow.is_empty() {
                allow.clone_from(&last.allow);
            }
            if !last.revoked {
                sealing_key.clone_from(&last.sealing_key);
            }
        }
        if is_agent(&parties) {
            sealing_key.get_or_insert_with(SealingKey::generate);
        }

        Issued {
            parties,
            user: user.public_key(),
            issued,
            expires: issued.checked_add(lifetime).unwrap_or(Timestamp::MAX),
            revoked: false,
            rights: None,
            supports_verified_users: true,
            allow,
            uses_websocket,
            sealing_key,
            is_renewal: false,
        }
    }

    /// Returns the part of a credentials file that NATS's own tools read.
    fn nats_credentials(&self, record: &Issued, user: &KeyPair, domain: Option<&str>) -> String {
        let permissions = match &record.rights {
            Some(user) => Permissions::of_user(user),
            None => Permissions::of(&record.parties, domain),
        };
        let mut nats = jwt::user_limits();
        nats["pub"] = jwt::allow_only(&permissions.publish);
        nats["sub"] = jwt::allow_only(&permissions.subscribe);

        let claims = json!({
            "name": credential_name(&record.parties),
            "iat": record.issued.as_second(),
            "exp": record.expires.as_second(),
            "nats": nats,
        });
        let account = if record.parties.iter().all(Party::is_trusted) {
            Account::Trusted
        } else {
            Account::Field
        };
        jwt::credentials_file(self.accounts.key(account), user, claims)
    }

    /// Revokes each credential that covers all of `parties`, and returns how many there are.
    pub(super) fn revoke(&mut self, parties: &[Party], keep_latest: bool) -> Result<usize> {
        let mut matching: Vec<_> = self
            .issued
            .iter_mut()
            .filter(|issued| issued.covers(parties))
            .collect();
        if matching.is_empty() {
            return Err(Error::NeverIssued(credential_name(parties)));
        }

        if keep_latest && let Some(latest) = matching.pop() {
            let wider = matching
                .iter()
                .find(|earlier| !earlier.revoked && !latest.covers(&earlier.parties));
            if let Some(earlier) = wider {
                return Err(Error::NotReplaced {
                    latest: credential_name(&latest.parties),
                    earlier: credential_name(&earlier.parties),
                });
            }
        }

        for issued in &mut matching {
            issued.revoked = true;
        }
        self.accounts.mark_revised();
        Ok(matching.len())
    }

    /// Returns the revoked users, in the form of an account's JWT.
    ///
    /// The JWT has a size limit, so it leaves out the credentials that NATS refuses as long expired.
    pub(super) fn revocations(&self) -> Map<String, Value> {
        let now = Timestamp::now();
        self.issued
            .iter()
            .filter(|issued| issued.revoked && now.duration_since(issued.expires) < CLOCK_MARGIN)
            .map(|issued| (issued.user.clone(), issued.expires.as_second().into()))
            .collect()
    }
}

impl Issued {
    /// Returns the ID under which lists and metrics show the credential.
    pub fn id(&self) -> String {
        CredentialInfo::id_of(&self.user)
    }

    /// Returns whether the credential is for a person or a user's program.
    pub fn is_for_user(&self) -> bool {
        is_person(&self.parties)
    }

    /// Returns whether NATS accepts the credential now.
    pub fn is_valid(&self) -> bool {
        !self.revoked && self.expires > Timestamp::now()
    }

    /// Returns the user that the credential proves, if it proves one.
    pub fn verified_user(&self) -> Option<User> {
        match (&self.rights, &self.parties[..]) {
            (Some(user), _) => Some(user.clone()),
            (None, [Party::Operator(name)]) if self.supports_verified_users => {
                Some(User::admin(name.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn covers(&self, parties: &[Party]) -> bool {
        parties.iter().all(|party| self.parties.contains(party))
    }
}

fn is_agent(parties: &[Party]) -> bool {
    parties.iter().any(|party| party.role().is_some())
}

pub(super) fn is_person(parties: &[Party]) -> bool {
    parties.iter().any(Party::is_user)
}

/// Returns the name of a credential for these parties, as in its file's name and in listings.
pub fn credential_name(parties: &[Party]) -> String {
    let names: Vec<_> = parties.iter().map(ToString::to_string).collect();
    names.join("+")
}

/// Returns the `permissions` block that an existing NATS server must grant to these parties.
pub fn permissions_config(parties: &[Party], jetstream_domain: Option<&str>) -> Value {
    as_config(&Permissions::of(parties, jetstream_domain))
}

/// Does the same as [`permissions_config`], for a verified user.
pub fn user_permissions_config(user: &User) -> Value {
    as_config(&Permissions::of_user(user))
}

fn as_config(permissions: &Permissions) -> Value {
    json!({
        "publish": jwt::allow_only(&permissions.publish),
        "subscribe": jwt::allow_only(&permissions.subscribe),
    })
}
