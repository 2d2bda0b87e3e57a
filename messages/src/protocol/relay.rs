//! The messages of a session between a user and a site's agent.
//!
//! The user presents a [`SessionGrant`] in an [`Open`], and gets an [`OpenAnswer`]. From then on,
//! both send encrypted [`Frame`]s. The agent ends with a [`SessionReport`] to the coordinator.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::audit::AuditEntry;
use crate::failure::Failure;
use crate::host::HostRecord;
use crate::job::Host;
pub use crate::value::session::{ListenerId, SessionAddress, SessionId, SessionKey, SessionMode};
use crate::value::{HostKey, Period};

/// How long a grant can be used to open its session.
pub const GRANT_LIFETIME: Period = Period::seconds(60);

/// How long one side may be silent before the other ends the session.
pub const SILENCE_LIMIT: Period = Period::seconds(15);

/// The coordinator's signed permission to open one session, at one agent, to one host and port.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionGrant {
    /// The site, the user and the session's ID.
    pub session: SessionAddress,
    /// The only agent that may accept the grant.
    pub listener: ListenerId,
    /// When the grant stops being valid. An open session goes on.
    pub expires: Timestamp,
    /// What the session is for.
    pub mode: SessionMode,
    /// The public key that the user has made for this session.
    pub key: SessionKey,
    /// Where to connect.
    pub target: SessionTarget,
    /// The audit entry of the request. The coordinator completes it when the agent reports back.
    pub entry: AuditEntry,
}

impl SessionGrant {
    /// Returns a grant that is valid from `now`.
    pub fn new(
        session: SessionAddress,
        listener: ListenerId,
        mode: SessionMode,
        key: SessionKey,
        target: SessionTarget,
        entry: AuditEntry,
        now: Timestamp,
    ) -> Self {
        Self {
            session,
            listener,
            expires: GRANT_LIFETIME.after(now),
            mode,
            key,
            target,
            entry,
        }
    }
}

/// The host of a session, with what the coordinator knows of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionTarget {
    /// The address and the login. Without a port, it is the host's SSH port.
    pub host: Host,
    /// Its host record, if it has one.
    pub record: Option<HostRecord>,
    /// The SSH key that is pinned to its site, address and port.
    pub pinned: Option<HostKey>,
    /// Whether a leave has dropped that pin, so that the key is trusted but not required.
    pub is_pin_dropped: bool,
}

impl From<Host> for SessionTarget {
    fn from(host: Host) -> Self {
        Self {
            host,
            record: None,
            pinned: None,
            is_pin_dropped: false,
        }
    }
}

/// A user's first message to the agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Open {
    /// A signed [`SessionGrant`].
    #[serde(with = "serde_bytes")]
    pub grant: Vec<u8>,
    /// The user's half of the session's keys, encrypted to the site's key.
    pub sealed_secret: String,
}

impl Open {
    /// Returns a message with these parts.
    pub fn new(grant: Vec<u8>, sealed_secret: String) -> Self {
        Self {
            grant,
            sealed_secret,
        }
    }
}

/// The agent's answer to an [`Open`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OpenAnswer {
    /// The grant is valid.
    Accepted {
        /// The agent's half of the session's keys, encrypted to the key in the grant.
        sealed_secret: String,
    },
    /// There will be no session.
    Refused {
        /// The reason.
        failure: Failure,
    },
}

/// One message of an open session, before it is encrypted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Frame {
    /// The next item. Only items count against the window.
    Item(Item),
    /// How many bytes of items the sender has consumed in all. It is also the keep-alive.
    Consumed(u64),
    /// The session is over, possibly because of a failure. The peer confirms it with the same frame.
    Close(Option<Failure>),
}

/// The content of a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Item {
    /// The user's first item. The agent connects to the host only after it.
    Start(Box<Start>),
    /// The agent's first item: the connection is open, or the program runs.
    Started,
    /// Bytes of the connection, or of the program's standard input or output.
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Bytes of the program's standard error.
    Stderr(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The user has no more input.
    EndOfInput,
    /// The user's terminal has a new size.
    Resize(TerminalSize),
    /// The program has exited with this status. For a connection, 0 says that both sides are done.
    Exit(u32),
    /// The host has no more to send on the connection, but may still be reading.
    EndOfOutput,
}

/// What the agent is to run. For a proxy, all fields have their defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Start {
    /// A command line, or a program and its arguments. If it is empty, root's shell is started.
    pub command: Vec<String>,
    /// The value of `TERM` and the size, if the program is to have a terminal.
    pub terminal: Option<(String, TerminalSize)>,
    /// The character that the terminal's erase key sends.
    pub erase_key: Option<u8>,
    /// An SSH credential that is encrypted to the site's key, for use in place of the site's own.
    pub sealed_credential: Option<String>,
    /// The host's key from the user's known_hosts, if the grant has none.
    pub host_key: Option<HostKey>,
    /// Whether to trust the host if none of its keys is known.
    pub accept_new_host_key: bool,
}

/// The size of a terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    /// The width.
    pub columns: u16,
    /// The height.
    pub rows: u16,
}

/// How many bytes of data one side of a session has carried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    /// The bytes to the other side.
    pub sent: u64,
    /// The bytes from the other side.
    pub received: u64,
}

/// An agent's account of a session that has ended or was refused. It has none of the content.
///
/// The agent sends it on the subject of its calls, until it gets an empty answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionReport {
    /// The address on which the user asked for the session.
    pub session: SessionAddress,
    /// Identifies this report, so that a repeated one is stored once.
    pub at: Timestamp,
    /// The signed grant, if it was authentic.
    #[serde(with = "serde_bytes")]
    pub grant: Option<Vec<u8>>,
    /// How long the session lasted, or `None` if the agent refused it.
    pub duration: Option<Duration>,
    /// The data that the agent has sent to the user, and received.
    pub traffic: Traffic,
    /// The exit status of the program, if one has exited.
    pub exit_status: Option<u32>,
    /// Why the session was refused, or has broken.
    pub failure: Option<Failure>,
}

impl SessionReport {
    /// Returns the report of a session in which nothing has happened.
    pub fn new(session: SessionAddress, at: Timestamp) -> Self {
        Self {
            session,
            at,
            grant: None,
            duration: None,
            traffic: Traffic::default(),
            exit_status: None,
            failure: None,
        }
    }
}
