//! A deployment's NATS operator and accounts, and the JWTs that describe them to the server.

use jiff::Timestamp;
use muster_bus::KeyError;
use muster_messages::api::RequestKind;
use muster_messages::permission::{self, Bridge};
use muster_messages::subject;
use nkeys::KeyPair;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::jwt;

/// The JetStream domain under which the field account reaches the trusted account's JetStream.
///
/// An account without JetStream answers `$JS.API` by itself, so the import needs another prefix.
pub(super) const JETSTREAM_DOMAIN: &str = "muster";

/// How long the credentials last that a command makes for its own use.
const OWN_CREDS_SECONDS: i64 = 3600;

/// One of the two accounts that credentials belong to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Account {
    /// Has JetStream. It is for the parties that `Party::is_trusted` names.
    Trusted,
    /// Reaches only what the trusted account exports. It is for every other party.
    Field,
}

impl Account {
    pub(super) const ALL: [Self; 2] = [Self::Trusted, Self::Field];

    fn other(self) -> Self {
        match self {
            Self::Trusted => Self::Field,
            Self::Field => Self::Trusted,
        }
    }

    fn exporter_of(bridge: &Bridge) -> Self {
        if bridge.is_from_trusted {
            Self::Trusted
        } else {
            Self::Field
        }
    }
}

/// The keys of the operator and the accounts.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Accounts {
    /// When the accounts last changed, in Unix seconds. NATS keeps the later of two versions.
    revised: i64,
    operator: Seed,
    system_account: Seed,
    trusted_account: Seed,
    field_account: Seed,
}

impl Accounts {
    pub(super) fn generate() -> Self {
        Self {
            revised: Timestamp::now().as_second(),
            operator: Seed(KeyPair::new_operator()),
            system_account: Seed(KeyPair::new_account()),
            trusted_account: Seed(KeyPair::new_account()),
            field_account: Seed(KeyPair::new_account()),
        }
    }

    pub(super) fn key(&self, account: Account) -> &KeyPair {
        match account {
            Account::Trusted => &self.trusted_account.0,
            Account::Field => &self.field_account.0,
        }
    }

    /// Makes the next JWTs later than all before, even within one second.
    pub(super) fn mark_revised(&mut self) {
        self.revised = Timestamp::now().as_second().max(self.revised + 1);
    }

    /// Returns an account's JWT. `revocations` maps users' public keys to Unix seconds.
    pub(super) fn jwt(&self, account: Account, revocations: &Map<String, Value>) -> String {
        let mut exports = Vec::new();
        let mut imports = Vec::new();
        for bridge in permission::bridges() {
            if Account::exporter_of(&bridge) == account {
                exports.push(export(&bridge));
            } else {
                imports.push(import(&bridge, self.key(account.other())));
            }
        }

        let (name, limits) = match account {
            Account::Trusted => ("muster", jwt::jetstream_account_limits()),
            Account::Field => ("muster-field", jwt::account_limits()),
        };
        let claims = json!({
            "name": name,
            "iat": self.revised,
            "nats": {
                "limits": limits,
                "exports": exports,
                "imports": imports,
                "revocations": revocations,
            },
        });
        jwt::account(&self.operator.0, self.key(account), claims)
    }

    /// Returns the part of NATS's configuration that says who may log in.
    pub(super) fn server_config(&self, revocations: &Map<String, Value>) -> String {
        let operator = &self.operator.0;
        let system = &self.system_account.0;

        let system_claims = json!({"name": "system", "nats": {"limits": jwt::account_limits()}});
        let mut preloaded = json!({
            system.public_key(): jwt::account(operator, system, system_claims),
        });
        for account in Account::ALL {
            preloaded[self.key(account).public_key()] = self.jwt(account, revocations).into();
        }

        format!(
            "# Muster rewrites this file.\n\
             operator: \"{}\"\n\
             system_account: {}\n\
             resolver_preload: {preloaded:#}\n",
            jwt::operator(operator),
            system.public_key()
        )
    }

    /// Returns short-lived credentials that may update accounts on the running server.
    pub(super) fn system_credentials(&self) -> String {
        short_lived_credentials(&self.system_account.0, "muster revoke", jwt::user_limits())
    }

    /// Returns short-lived credentials that may only tell the coordinator of enrolled sites, and
    /// list the sites and the agents.
    pub(super) fn registrar_credentials(&self) -> String {
        let mut rights = jwt::user_limits();
        let requests = [
            RequestKind::Register,
            RequestKind::Sites,
            RequestKind::Agents,
        ];
        rights["pub"] = jwt::allow_only(&requests.map(subject::request).into());
        rights["sub"] = jwt::allow_only(&["_INBOX.>".to_owned()].into());
        short_lived_credentials(self.key(Account::Trusted), "muster enroll", rights)
    }
}

fn short_lived_credentials(account: &KeyPair, name: &str, rights: Value) -> String {
    let claims = json!({
        "name": name,
        "exp": Timestamp::now().as_second() + OWN_CREDS_SECONDS,
        "nats": rights,
    });
    jwt::credentials_file(account, &KeyPair::new_user(), claims)
}

fn export(bridge: &Bridge) -> Value {
    let response_type = if !bridge.is_service {
        None
    } else if bridge.subject.contains(".MSG.NEXT.") {
        // One pull is answered with many tasks.
        Some("Stream")
    } else {
        Some("Singleton")
    };

    json!({
        "subject": bridge.subject,
        "type": export_type(bridge),
        "response_type": response_type,
    })
}

fn import(bridge: &Bridge, exporter: &KeyPair) -> Value {
    let local_subject = bridge
        .subject
        .strip_prefix("$JS.API.")
        .map(|request| format!("$JS.{JETSTREAM_DOMAIN}.API.{request}"));

    json!({
        "subject": bridge.subject,
        "local_subject": local_subject,
        "type": export_type(bridge),
        "account": exporter.public_key(),
    })
}

fn export_type(bridge: &Bridge) -> &'static str {
    if bridge.is_service {
        "service"
    } else {
        "stream"
    }
}

/// A key pair that is stored as its seed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Seed(KeyPair);

impl TryFrom<String> for Seed {
    type Error = KeyError;

    fn try_from(text: String) -> Result<Self, KeyError> {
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
