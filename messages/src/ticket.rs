//! What a site asks of the cluster role. Answers are encrypted to the claim's holder and never stored.

use std::fmt;
use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::host::NodeState;
use crate::job::Method;
use crate::task::Attempt;
use crate::value::{HostPort, KeadmVersion, NodeName};

/// A site's question.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ask {
    /// The attempt whose claim the site holds.
    pub attempt: Attempt,
    /// What it wants.
    pub want: Want,
}

/// The content of an [`Ask`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Want {
    /// A [`Briefing`] on this Node name. It changes nothing.
    Briefing(NodeName),
    /// A [`Ticket`] for the Node name that the task has reserved.
    Ticket,
}

/// What a site must know of the cluster to plan a join.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Briefing {
    /// Where and how hosts enter.
    pub entrance: Entrance,
    /// The Node of the name asked about.
    pub node: Option<NodeState>,
}

/// Where and how hosts enter a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entrance {
    /// Through the API server.
    Kubeadm(KubeadmEntrance),
    /// Through cloudcore.
    Keadm(KeadmEntrance),
}

impl Entrance {
    /// The method that uses this entrance.
    pub fn method(&self) -> Method {
        match self {
            Self::Kubeadm(_) => Method::Kubeadm,
            Self::Keadm(_) => Method::Keadm,
        }
    }
}

/// The API server, as kubeadm finds and verifies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KubeadmEntrance {
    /// Its address.
    pub api_server: HostPort,
    /// The SHA-256 of each of the cluster's CA public keys, in hex.
    pub ca_key_hashes: Vec<String>,
}

/// cloudcore, as keadm finds and verifies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeadmEntrance {
    /// Its WebSocket address.
    pub cloudcore: HostPort,
    /// The port at which it issues certificates.
    pub cert_port: NonZeroU16,
    /// The port of its tunnel, if it is known to have one.
    pub tunnel_port: Option<NonZeroU16>,
    /// The SHA-256 of its whole CA certificate, in hex.
    pub ca_hash: String,
    /// The release to install.
    pub version: KeadmVersion,
}

/// Leave to join, fetched at the last moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    /// The state of things now.
    pub briefing: Briefing,
    /// The token. None is given while a Node has the name.
    pub token: Option<Secret>,
}

/// An SSH credential as the CLI encrypts it to a site's key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SealedCredential {
    /// The text of each private key file.
    pub keys: Vec<Secret>,
    /// The password for the login and for sudo.
    pub password: Option<Secret>,
}

/// Text that must not be logged.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// Wraps the text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
