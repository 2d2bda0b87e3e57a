//! The embedded broker's operator, account and user, in NATS's JWT form so that any client can take `--creds`.

use std::path::Path;
use std::str::FromStr;

use muster_bus::KeyError;
use nkeys::KeyPair;
use serde_json::json;

use crate::error::Result;
use crate::jwt;

pub(super) const CREDS: &str = "muster.creds";

/// The seeds, one to a line.
struct Keys {
    operator: KeyPair,
    system: KeyPair,
    account: KeyPair,
    user: KeyPair,
}

impl Keys {
    fn generate() -> String {
        let keys = [
            KeyPair::new_operator(),
            KeyPair::new_account(),
            KeyPair::new_account(),
            KeyPair::new_user(),
        ];
        keys.iter().map(|key| jwt::seed(key) + "\n").collect()
    }
}

impl FromStr for Keys {
    type Err = KeyError;

    fn from_str(text: &str) -> std::result::Result<Self, KeyError> {
        let mut keys = text.lines().map(KeyPair::from_seed);
        let mut next = || {
            keys.next()
                .and_then(|key| key.ok())
                .ok_or(KeyError::Malformed("the broker's keys"))
        };
        Ok(Self {
            operator: next()?,
            system: next()?,
            account: next()?,
            user: next()?,
        })
    }
}

/// Writes the credentials file, and returns the part of the server's configuration that accepts it.
pub(super) fn set_up(folder: &Path) -> Result<String> {
    let Keys {
        operator,
        system,
        account,
        user,
    } = muster_bus::read_or_create(&folder.join("keys"), Keys::generate)?;
    let creds = jwt::creds(
        &account,
        &user,
        json!({"name": "muster", "nats": jwt::user_limits()}),
    );
    crate::state::write_if_changed(&folder.join(CREDS), &creds)?;
    let claims = json!({"name": "muster", "nats": {"limits": jwt::account_limits(true)}});
    let preloaded = json!({
        system.public_key(): jwt::sign(&operator, &system, "account", json!({"name": "system"})),
        account.public_key(): jwt::sign(&operator, &account, "account", claims),
    });
    let operator = jwt::sign(&operator, &operator, "operator", json!({"name": "muster"}));
    Ok(format!(
        "operator: \"{operator}\"\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {preloaded:#}\n",
        system.public_key()
    ))
}
