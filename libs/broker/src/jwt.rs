//! NATS's JWTs, and the credentials file that holds a user's JWT.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use muster_messages::wire::sha256_hex;
use nkeys::KeyPair;
use serde_json::{Value, json};

const TRAFFIC_LIMITS: &[&str] = &["subs", "data", "payload"];
const CONNECTION_LIMITS: &[&str] = &["conn", "imports", "exports"];
const JETSTREAM_LIMITS: &[&str] = &["mem_storage", "disk_storage", "streams", "consumer"];

/// Returns the operator's own JWT, which the server's configuration names as its root of trust.
pub(crate) fn operator(operator: &KeyPair) -> String {
    sign(operator, operator, "operator", json!({"name": "muster"}))
}

/// Returns an account's JWT.
pub(crate) fn account(operator: &KeyPair, account: &KeyPair, claims: Value) -> String {
    sign(operator, account, "account", claims)
}

/// Returns the text of a NATS credentials file: the user's JWT and seed.
pub(crate) fn credentials_file(account: &KeyPair, user: &KeyPair, claims: Value) -> String {
    format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        sign(account, user, "user", claims),
        seed(user)
    )
}

/// Completes and signs `claims`, which has a `name` and may have NATS's own claims in `nats`.
fn sign(issuer: &KeyPair, subject: &KeyPair, kind: &str, mut claims: Value) -> String {
    claims["nats"]["type"] = kind.into();
    claims["nats"]["version"] = 2.into();
    claims["iss"] = issuer.public_key().into();
    claims["sub"] = subject.public_key().into();
    claims["jti"] = sha256_hex(claims.to_string().as_bytes()).into();

    let header = json!({"typ": "JWT", "alg": "ed25519-nkey"});
    let signed = format!(
        "{}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(header.to_string()),
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    );
    let signature = issuer.sign(signed.as_bytes()).expect("a seed can sign");

    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

/// Returns the private half of a key pair, as text.
pub(crate) fn seed(key: &KeyPair) -> String {
    key.seed().expect("these keys are made from seeds")
}

/// Returns the limits of an account that may do anything except use JetStream.
pub(crate) fn account_limits() -> Value {
    let mut limits = unlimited(&[TRAFFIC_LIMITS, CONNECTION_LIMITS].concat());
    limits["wildcards"] = true.into();
    limits
}

/// Returns the limits of an account that may also use JetStream.
pub(crate) fn jetstream_account_limits() -> Value {
    let mut limits = unlimited(&[TRAFFIC_LIMITS, CONNECTION_LIMITS, JETSTREAM_LIMITS].concat());
    limits["wildcards"] = true.into();
    limits
}

/// Returns the limits of a user whose traffic is not limited.
pub(crate) fn user_limits() -> Value {
    unlimited(TRAFFIC_LIMITS)
}

/// Lifts the named limits. NATS takes a limit that is left out as zero.
fn unlimited(names: &[&str]) -> Value {
    names
        .iter()
        .map(|&name| (name.to_owned(), json!(-1)))
        .collect()
}

/// Returns a permission for these subjects and no others.
///
/// NATS takes an empty `allow` list as "allow everything", so no subjects become a `deny`.
pub(crate) fn allow_only(subjects: &BTreeSet<String>) -> Value {
    if subjects.is_empty() {
        json!({"deny": [">"]})
    } else {
        json!({"allow": subjects})
    }
}
