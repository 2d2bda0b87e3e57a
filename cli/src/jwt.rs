//! NATS's JWTs, and the credentials file that holds a user's.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use muster_messages::wire::sha256_hex;
use nkeys::KeyPair;
use serde_json::{Value, json};

const TRAFFIC: [&str; 3] = ["subs", "data", "payload"];

/// `claims` has a `name`, and NATS's own part in `nats`.
pub(crate) fn sign(issuer: &KeyPair, subject: &KeyPair, kind: &str, mut claims: Value) -> String {
    (claims["nats"]["type"], claims["nats"]["version"]) = (kind.into(), 2.into());
    (claims["iss"], claims["sub"]) = (issuer.public_key().into(), subject.public_key().into());
    claims["jti"] = sha256_hex(claims.to_string().as_bytes()).into();
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let signed = parts.join(".");
    format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).expect("a seed can sign"))
    )
}

/// A limit that is left out is zero.
fn unlimited(names: &[&str]) -> Value {
    names
        .iter()
        .map(|&name| (name.to_owned(), json!(-1)))
        .collect()
}

pub(crate) fn account_limits(has_jetstream: bool) -> Value {
    let storage = if has_jetstream {
        &["mem_storage", "disk_storage", "streams", "consumer"][..]
    } else {
        &[]
    };
    let mut limits = unlimited(&[&TRAFFIC[..], &["conn", "imports", "exports"], storage].concat());
    limits["wildcards"] = true.into();
    limits
}

pub(crate) fn user_limits() -> Value {
    unlimited(&TRAFFIC)
}

pub(crate) fn creds(account: &KeyPair, user: &KeyPair, claims: Value) -> String {
    format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        sign(account, user, "user", claims),
        seed(user)
    )
}

pub(crate) fn seed(key: &KeyPair) -> String {
    key.seed().expect("these keys are made from seeds")
}

/// A permission to use these subjects alone. To NATS, an empty list would allow everything.
pub(crate) fn only(subjects: &std::collections::BTreeSet<String>) -> Value {
    if subjects.is_empty() {
        json!({"deny": [">"]})
    } else {
        json!({"allow": subjects})
    }
}
