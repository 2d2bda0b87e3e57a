//! The embedded broker's operator, account and user, in NATS's JWT form so that any client can take `--creds`.

use std::path::Path;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use muster_bus::KeyError;
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::error::{Result, with_file};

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
        let keys = [KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account(), KeyPair::new_user()];
        keys.iter().map(|key| seed(key) + "\n").collect()
    }
}

impl FromStr for Keys {
    type Err = KeyError;

    fn from_str(text: &str) -> std::result::Result<Self, KeyError> {
        let mut keys = text.lines().map(KeyPair::from_seed);
        let mut next = || keys.next().and_then(|key| key.ok()).ok_or(KeyError::Malformed("the broker's keys"));
        Ok(Self { operator: next()?, system: next()?, account: next()?, user: next()? })
    }
}

/// Writes the credentials file, and returns the part of the server's configuration that accepts it.
pub(super) fn set_up(folder: &Path) -> Result<String> {
    let Keys { operator, system, account, user } = muster_bus::read_or_create(&folder.join("keys"), Keys::generate)?;
    let unlimited = |names: &[&str]| names.iter().map(|&name| (name.to_owned(), json!(-1))).collect::<Value>();
    let traffic = ["subs", "data", "payload"];
    let limits = unlimited(&[&traffic[..], &["conn", "mem_storage", "disk_storage", "streams", "consumer"]].concat());

    let user_jwt = jwt(&account, &user, "muster", "user", unlimited(&traffic));
    let creds = format!(
        "-----BEGIN NATS USER JWT-----\n{user_jwt}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        seed(&user)
    );
    let path = folder.join(CREDS);
    if std::fs::read_to_string(&path).ok().as_ref() != Some(&creds) {
        muster_bus::write_private(&path, creds.as_bytes()).map_err(with_file(&path))?;
    }
    let preloaded = json!({
        system.public_key(): jwt(&operator, &system, "system", "account", json!({})),
        account.public_key(): jwt(&operator, &account, "muster", "account", json!({"limits": limits})),
    });
    let operator = jwt(&operator, &operator, "muster", "operator", json!({}));
    Ok(format!(
        "operator: \"{operator}\"\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {preloaded:#}\n",
        system.public_key()
    ))
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, name: &str, kind: &str, mut nats: Value) -> String {
    (nats["type"], nats["version"]) = (kind.into(), 2.into());
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "name": name, "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let signed = parts.join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).expect("a seed can sign")))
}

fn seed(key: &KeyPair) -> String {
    key.seed().expect("these keys are made from seeds")
}
