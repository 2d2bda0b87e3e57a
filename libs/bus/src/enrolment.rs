//! The one file that a party needs: NATS's own credentials file, with what Muster adds after it.

use jiff::Timestamp;
use muster_messages::permission::Party;
use serde::{Deserialize, Serialize};

use crate::KeyError;

const OPENING: &str = "# For Muster. NATS's own tools read only what is above.";

/// What Muster adds to a credentials file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolment {
    /// Whom it is for.
    pub parties: Vec<Party>,
    /// When it stops working.
    pub expires: Timestamp,
    /// NATS's URL.
    pub nats: String,
    /// The CA of NATS's certificate, in PEM.
    pub ca: String,
    /// The domain by which it reaches JetStream, from another account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// For a site: the ranges that it may connect to, if not the usual ones.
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
    /// The whole file, given NATS's part.
    pub fn after(&self, creds: &str) -> String {
        format!(
            "{creds}\n{OPENING}\n{}\n",
            serde_json::to_string_pretty(self).expect("it is plain data")
        )
    }

    /// `None` for a credentials file that Muster did not make.
    pub fn within(file: &str) -> Result<Option<Self>, KeyError> {
        // A parser's message could quote a key.
        let malformed = |_| KeyError::Malformed("a whole credentials file; copy it again");
        file.split_once(OPENING)
            .map(|(_, json)| serde_json::from_str(json).map_err(malformed))
            .transpose()
    }
}
