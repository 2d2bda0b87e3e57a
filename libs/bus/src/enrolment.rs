//! The one file that a party needs: a NATS credentials file, followed by Muster's own settings.

use jiff::Timestamp;
use muster_messages::permission::Party;
use serde::{Deserialize, Serialize};

use crate::error::KeyError;

/// The line after which Muster's part of the file begins.
const SEPARATOR: &str = "# For Muster. NATS's own tools read only what is above.";

/// The settings and keys that Muster adds to a NATS credentials file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolment {
    /// The parties as which its holder may act.
    pub parties: Vec<Party>,
    /// When the credentials stop working.
    pub expires: Timestamp,
    /// The URL of NATS.
    pub nats: String,
    /// The CA of NATS's certificate, in PEM.
    pub ca: String,
    /// The domain by which its holder reaches JetStream from another account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// For a site: the address ranges that it may connect to, if not the default ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// For an agent: the text of its [`Verifier`](crate::Verifier).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coordinator_key: Option<String>,
    /// For an agent: the text of its [`SealingKey`](crate::SealingKey).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealing_key: Option<String>,
    /// For a coordinator: the text of its [`Signer`](crate::Signer).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signing_key: Option<String>,
}

impl Enrolment {
    /// Returns the text of the whole file: the NATS credentials `creds`, followed by this.
    pub fn after(&self, creds: &str) -> String {
        let json = serde_json::to_string_pretty(self).expect("it is plain data");
        format!("{creds}\n{SEPARATOR}\n{json}\n")
    }

    /// Reads Muster's part of a credentials file. Returns `None` if the file has no such part.
    pub fn within(file: &str) -> Result<Option<Self>, KeyError> {
        let Some((_, json)) = file.split_once(SEPARATOR) else {
            return Ok(None);
        };

        // The parser's message could quote a key.
        serde_json::from_str(json)
            .map(Some)
            .map_err(|_| KeyError::Malformed("a complete credentials file; copy it again"))
    }
}
