//! The names and keys that identify a session of `muster ssh` or `muster proxy`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::rule::{Checked, accept_if, is_made_of};
use super::{SiteName, checked_text, choice};

const ID_BYTES: usize = 16;
const KEY_BYTES: usize = 32;

choice!(
    /// What a session is for.
    #[non_exhaustive]
    SessionMode, "a kind of session" {
        /// A shell or a command as root. The site's agent logs in to the host.
        Ssh = "ssh",
        /// A plain connection to one port.
        Proxy = "proxy",
    }
);

checked_text!(
    /// Identifies a session.
    SessionId, "a session ID", id
);

impl SessionId {
    /// Returns the ID that is named after a random number.
    pub fn numbered(number: u128) -> Self {
        Self(format!("{number:032x}").into())
    }
}

checked_text!(
    /// Identifies one agent of a site, from its start until it stops.
    ListenerId, "a listener ID", id
);

impl ListenerId {
    /// Returns the ID that is named after random bytes.
    pub fn from_random(bytes: &[u8; 32]) -> Self {
        Self(hex::encode(&bytes[..ID_BYTES]).into())
    }
}

fn id(text: &str) -> Checked {
    let fix = "use the ID in the coordinator's reply";
    accept_if(is_made_of(text, "", 2 * ID_BYTES), text, fix)
}

checked_text!(
    /// An X25519 public key, in base64.
    SessionKey, "a public key", key
);

fn key(text: &str) -> Checked {
    let bytes = BASE64_STANDARD.decode(text).unwrap_or_default();
    let fix = "use an X25519 public key, in base64";
    accept_if(bytes.len() == KEY_BYTES, text, fix)
}

/// What a session's subjects name. NATS permissions tie the site and the user to them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionAddress {
    /// The site of the host.
    pub site: SiteName,
    /// The two tokens that stand for the user, as in the subject of the user's requests.
    pub user: String,
    /// The session's ID.
    pub id: SessionId,
}

impl SessionAddress {
    /// Returns an address with these parts.
    pub fn new(site: SiteName, user: String, id: SessionId) -> Self {
        Self { site, user, id }
    }
}
