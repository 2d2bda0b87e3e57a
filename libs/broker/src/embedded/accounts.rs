//! The embedded broker's operator, account and user.
//!
//! They are JWTs, so that any NATS client can log in with `--creds`.

use std::io;
use std::path::Path;
use std::str::FromStr;

use muster_bus::KeyError;
use muster_messages::subject::STATE_STREAM;
use nkeys::KeyPair;
use serde_json::json;

use crate::error::{Result, with_file};
use crate::{files, jwt};

/// The name of the one user's credentials file, in the broker's directory.
pub(super) const CREDS_FILE: &str = "muster.creds";

/// The broker's keys. They are stored as one seed per line, in this order.
struct Keys {
    operator: KeyPair,
    system: KeyPair,
    account: KeyPair,
    user: KeyPair,
}

impl Keys {
    /// Returns the text of a new key file.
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
        let mut lines = text.lines();
        let mut next_key = || {
            let seed = lines.next().unwrap_or_default();
            KeyPair::from_seed(seed).map_err(|_| KeyError::Malformed("the broker's keys"))
        };

        Ok(Self {
            operator: next_key()?,
            system: next_key()?,
            account: next_key()?,
            user: next_key()?,
        })
    }
}

/// Writes the credentials file, and returns the part of the server's configuration that accepts it.
pub(super) fn set_up(directory: &Path) -> Result<String> {
    let keys: Keys = muster_bus::read_or_create(&directory.join("keys"), Keys::generate)?;
    let store = directory.join("jetstream");
    adopt_store(&store, &keys.account.public_key()).map_err(with_file(&store))?;

    let claims = json!({"name": "muster", "nats": jwt::user_limits()});
    let creds = jwt::credentials_file(&keys.account, &keys.user, claims);
    let creds_path = directory.join(CREDS_FILE);
    // The text is the same at every start, and a synced write would slow each one down.
    if !std::fs::read(&creds_path).is_ok_and(|present| present == creds.as_bytes()) {
        files::write_private(&creds_path, &creds)?;
    }

    let system_claims = json!({"name": "system"});
    let claims = json!({"name": "muster", "nats": {"limits": jwt::jetstream_account_limits()}});
    let preloaded = json!({
        keys.system.public_key(): jwt::account(&keys.operator, &keys.system, system_claims),
        keys.account.public_key(): jwt::account(&keys.operator, &keys.account, claims),
    });

    Ok(format!(
        "operator: \"{}\"\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {preloaded:#}\n",
        jwt::operator(&keys.operator),
        keys.system.public_key()
    ))
}

/// Gives the stored data to `account`, if that has none because the keys were generated again.
///
/// NATS keeps an account's streams in a directory that is named after the account's public key.
fn adopt_store(store: &Path, account: &str) -> io::Result<()> {
    let own = store.join(account);
    if own.exists() || !store.exists() {
        return Ok(());
    }

    let mut earlier = Vec::new();
    for entry in store.read_dir()? {
        let path = entry?.path();
        if let Ok(state) = path.join("streams").join(STATE_STREAM).metadata() {
            earlier.push((state.modified()?, path));
        }
    }
    match earlier.into_iter().max() {
        Some((_, latest)) => std::fs::rename(latest, own),
        None => Ok(()),
    }
}
