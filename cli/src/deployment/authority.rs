//! A deployment's root keys, and the record of every credential that they have issued. No I/O.

use jiff::{SignedDuration, Timestamp};
use muster_bus::{Enrolment, KeyError, SealingKey, Signer};
use muster_messages::permission::{self, Bridge, Party, Permissions};
use muster_messages::value::Address;
use nkeys::KeyPair;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::tls;
use crate::error::{Error, Result};
use crate::jwt;

/// An account with no JetStream answers `$JS.API` by itself, so agents have the other account's as if in this domain.
const DOMAIN: &str = "muster";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Authority {
    /// The names in NATS's certificate. Credentials dial the first.
    pub(crate) hosts: Vec<Address>,
    pub(crate) port: u16,
    pub(crate) issued: Vec<Issued>,
    /// NATS takes the later of two versions of an account, and counts in seconds.
    revised: i64,
    operator: Seed,
    system_account: Seed,
    trusted_account: Seed,
    field_account: Seed,
    /// Agents trust it, and it endorses each coordinator's key.
    root_key: String,
    pub(super) ca: tls::Pair,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Issued {
    pub(crate) parties: Vec<Party>,
    pub(crate) user: String,
    pub(crate) issued: Timestamp,
    pub(crate) expires: Timestamp,
    pub(crate) revoked: bool,
    /// Its renewal keeps these, so that the old and the new can work side by side.
    allow: Vec<String>,
    sealing_key: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Seed(KeyPair);

impl TryFrom<String> for Seed {
    type Error = KeyError;

    fn try_from(text: String) -> std::result::Result<Self, KeyError> {
        KeyPair::from_seed(&text)
            .map(Self)
            .map_err(|_| KeyError::Malformed("a seed"))
    }
}

impl From<Seed> for String {
    fn from(seed: Seed) -> Self {
        jwt::seed(&seed.0)
    }
}

impl Authority {
    pub(crate) fn generate(hosts: Vec<Address>, port: u16) -> Result<Self> {
        let account = || Seed(KeyPair::new_account());
        Ok(Self {
            hosts,
            port,
            issued: Vec::new(),
            revised: Timestamp::now().as_second(),
            operator: Seed(KeyPair::new_operator()),
            system_account: account(),
            trusted_account: account(),
            field_account: account(),
            root_key: Signer::generate(),
            ca: tls::authority()?,
        })
    }

    pub(crate) fn url(&self) -> String {
        let host = self
            .hosts
            .first()
            .map(ToString::to_string)
            .unwrap_or_default();
        if host.contains(':') {
            format!("tls://[{host}]:{}", self.port)
        } else {
            format!("tls://{host}:{}", self.port)
        }
    }

    fn account(&self, is_trusted: bool) -> &KeyPair {
        if is_trusted {
            &self.trusted_account.0
        } else {
            &self.field_account.0
        }
    }

    /// Returns the text of a credentials file, and when it expires. With no `allow`, a renewal keeps the last.
    pub(crate) fn issue(
        &mut self,
        parties: Vec<Party>,
        days: u16,
        allow: Vec<String>,
    ) -> Result<(String, Timestamp)> {
        let issued = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        let expires = issued
            .checked_add(SignedDuration::from_hours(i64::from(days) * 24))
            .unwrap_or(Timestamp::MAX);
        let (user, root) = (KeyPair::new_user(), self.root_key.parse::<Signer>()?);
        let is_agent = parties.iter().any(|party| party.role().is_some());
        let Permissions { publish, subscribe } =
            Permissions::of(&parties, is_agent.then_some(DOMAIN));
        let mut nats = jwt::user_limits();
        (nats["pub"], nats["sub"]) = (jwt::only(&publish), jwt::only(&subscribe));
        let claims = json!({"name": name_of(&parties), "iat": issued.as_second(), "exp": expires.as_second(), "nats": nats});
        let creds = jwt::creds(
            self.account(parties.iter().all(Party::is_trusted)),
            &user,
            claims,
        );

        let last = self
            .issued
            .iter()
            .rfind(|earlier| earlier.parties == parties);
        let kept_key = last
            .filter(|last| !last.revoked)
            .and_then(|last| last.sealing_key.clone());
        let enrolment = Enrolment {
            expires,
            nats: self.url(),
            ca: self.ca.certificate.clone(),
            domain: is_agent.then(|| DOMAIN.to_owned()),
            allow: last
                .filter(|_| allow.is_empty())
                .map_or(allow, |last| last.allow.clone()),
            coordinator_key: is_agent.then(|| root.verifier().to_string()),
            sealing_key: is_agent.then(|| kept_key.unwrap_or_else(SealingKey::generate)),
            signing_key: parties
                .contains(&Party::Coordinator)
                .then(|| root.delegate(expires)),
            parties,
        };
        let text = enrolment.after(&creds);
        let Enrolment {
            parties,
            allow,
            sealing_key,
            ..
        } = enrolment;
        self.issued.push(Issued {
            parties,
            user: user.public_key(),
            issued,
            expires,
            revoked: false,
            allow,
            sealing_key,
        });
        Ok((text, expires))
    }

    /// Revokes the credentials that are for all of these parties, and returns how many there are.
    pub(crate) fn revoke(&mut self, parties: &[Party], keep_latest: bool) -> Result<usize> {
        let is_theirs =
            |issued: &&mut Issued| parties.iter().all(|party| issued.parties.contains(party));
        let mut theirs: Vec<_> = self.issued.iter_mut().filter(is_theirs).collect();
        if theirs.is_empty() {
            return Err(Error::bad_input(format!(
                "{} has no credentials; see `muster enroll --list`",
                name_of(parties)
            )));
        }
        if let Some(kept) = theirs.pop_if(|_| keep_latest)
            && let Some(wider) = theirs.iter().find(|old| {
                !old.revoked
                    && old
                        .parties
                        .iter()
                        .any(|party| !kept.parties.contains(party))
            })
        {
            let (old, new) = (name_of(&wider.parties), name_of(&kept.parties));
            return Err(Error::bad_input(format!(
                "the latest credentials, for {new}, do not replace those for {old}; enroll the same roles again, or revoke those by all their roles"
            )));
        }
        theirs.iter_mut().for_each(|issued| issued.revoked = true);
        self.revised = Timestamp::now().as_second().max(self.revised + 1);
        Ok(theirs.len())
    }

    /// The JWTs of the trusted account and of the field's, which hold the revocations.
    pub(super) fn accounts(&self) -> [String; 2] {
        [true, false].map(|is_trusted| {
            let (own, other): (Vec<_>, Vec<_>) = permission::bridges().into_iter().partition(|bridge| bridge.is_from_trusted == is_trusted);
            let kind = |bridge: &Bridge| if bridge.is_service { "service" } else { "stream" };
            // A pull is answered with many tasks.
            let answers = |bridge: &Bridge| bridge.is_service.then_some(if bridge.subject.contains(".MSG.NEXT.") { "Stream" } else { "Singleton" });
            let exports = own.iter().map(|bridge| json!({"subject": bridge.subject, "type": kind(bridge), "response_type": answers(bridge)}));
            let exporter = self.account(!is_trusted).public_key();
            let imports = other.iter().map(|bridge| {
                let local = bridge.subject.strip_prefix("$JS.API.").map(|request| format!("$JS.{DOMAIN}.API.{request}"));
                json!({"subject": bridge.subject, "local_subject": local, "type": kind(bridge), "account": exporter})
            });
            let revoked = self.issued.iter().filter(|issued| issued.revoked);
            let nats = json!({
                "limits": jwt::account_limits(is_trusted),
                "exports": exports.collect::<Value>(),
                "imports": imports.collect::<Value>(),
                "revocations": revoked.map(|issued| (issued.user.clone(), issued.expires.as_second().into())).collect::<Map<_, _>>(),
            });
            let claims = json!({"name": if is_trusted { "muster" } else { "muster-field" }, "iat": self.revised, "nats": nats});
            jwt::sign(&self.operator.0, self.account(is_trusted), "account", claims)
        })
    }

    /// The part of NATS's configuration that says whom it lets in.
    pub(super) fn accounts_conf(&self) -> String {
        let (operator, system, [trusted, field]) =
            (&self.operator.0, &self.system_account.0, self.accounts());
        let claims = json!({"name": "system", "nats": {"limits": jwt::account_limits(false)}});
        let preloaded = json!({
            system.public_key(): jwt::sign(operator, system, "account", claims),
            self.account(true).public_key(): trusted,
            self.account(false).public_key(): field,
        });
        let operator = jwt::sign(operator, operator, "operator", json!({"name": "muster"}));
        format!(
            "# Muster rewrites this file.\noperator: \"{operator}\"\nsystem_account: {}\nresolver_preload: {preloaded:#}\n",
            system.public_key()
        )
    }

    /// Credentials that can update accounts, for the next hour.
    pub(super) fn system_creds(&self) -> String {
        let claims = json!({"name": "muster revoke", "exp": Timestamp::now().as_second() + 3600, "nats": jwt::user_limits()});
        jwt::creds(&self.system_account.0, &KeyPair::new_user(), claims)
    }
}

pub(crate) fn name_of(parties: &[Party]) -> String {
    parties
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join("+")
}
