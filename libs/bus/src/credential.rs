//! What a credentials file says about itself. Nothing here verifies it; NATS does that.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;

use crate::enrolment::Enrolment;

/// How many characters of a NATS user's public key are its credential's ID.
const ID_LENGTH: usize = 12;

/// The identity and the lifetime of a credential that Muster has issued.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CredentialInfo {
    /// The ID under which lists and metrics show it.
    pub id: String,
    /// When it was issued.
    pub issued: Timestamp,
    /// When it stops working.
    pub expires: Timestamp,
}

impl CredentialInfo {
    /// Reads the text of a credentials file. Returns `None` if Muster has not issued it.
    pub fn within(file: &str) -> Option<Self> {
        let claims = jwt_claims(file)?;
        Some(Self {
            id: Self::id_of(claims["sub"].as_str()?),
            issued: Timestamp::from_second(claims["iat"].as_i64()?).ok()?,
            expires: Enrolment::within(file).ok()??.expires,
        })
    }

    /// Returns the ID of the credential whose NATS user has this public key.
    pub fn id_of(public_key: &str) -> String {
        public_key.chars().take(ID_LENGTH).collect()
    }
}

/// Returns the claims of the JWT in a credentials file.
pub fn jwt_claims(file: &str) -> Option<Value> {
    let mut lines = file.lines();
    lines.find(|line| line.contains("BEGIN NATS USER JWT"))?;

    let payload = lines.next()?.split('.').nth(1)?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}
