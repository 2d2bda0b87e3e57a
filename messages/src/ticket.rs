//! What a site asks of the cluster role. Answers are encrypted to the claim's holder and never stored.

use std::fmt;
use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::check::Check;
use crate::host::NodeState;
use crate::job::{ExtraFile, Method};
use crate::task::Attempt;
use crate::value::{Address, HostPort, KeadmVersion, NodeName};

/// A site's question.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ask {
    /// The attempt whose claim the site holds.
    pub attempt: Attempt,
    /// What it wants.
    pub want: Want,
}

impl Ask {
    /// Decodes a question, also one from a newer agent that wants what this build does not know.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            attempt: Attempt,
        }
        let unknown = |Envelope { attempt }| Self {
            attempt,
            want: Want::Unknown,
        };
        crate::wire::decode(bytes)
            .or_else(|_| crate::wire::decode(bytes).map(unknown))
            .ok()
    }
}

/// The content of an [`Ask`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Want {
    /// A [`Survey`], for this method if the job leaves it open. It changes nothing.
    Survey(Option<Method>),
    /// A [`Lookup`]. It changes nothing.
    Lookup {
        /// The Node's name.
        name: NodeName,
        /// The machine id of the host that has the name, or wants it.
        machine_id: String,
    },
    /// A [`Ticket`] for the Node name that the task has reserved.
    Ticket,
    /// The [`Secret`] that a machine's assisted service takes, if the cluster has one.
    AssistedToken,
    /// The leaving node's [`NodeDetail`], if it has a Node. It changes nothing.
    Leaver,
    /// That the leaving Node, which has this UID, be cordoned and its pods evicted. The answer is a [`Drain`].
    Drain(String),
    /// That the leaving Node, which has this UID, be deleted.
    Removal(String),
    /// The [`Artifact`]s of this software.
    Listing(Software),
    /// A [`Piece`] of its artifact with this SHA-256, from this position.
    Piece(Software, String, u64),
    /// What a newer agent knows.
    Unknown,
}

/// What a site can get from head office, for the CPU that is named.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Software {
    /// This release's archive, then its checksum file.
    Keadm(KeadmVersion, String),
    /// The image archives.
    Images(String),
}

/// A file that head office has for sites.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// Its name, with no folder.
    pub name: String,
    /// In hex.
    pub sha256: String,
}

/// Some bytes of an [`Artifact`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    /// None at its end.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The length of the whole.
    pub total: u64,
}

/// What a site must know of the cluster to plan a join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// `None` when the job leaves it open and the cluster does not settle it.
    pub method: Option<Method>,
    /// `None` when one of the checks says why hosts can't enter.
    pub entrance: Option<Entrance>,
    /// The cluster's own checks.
    pub checks: Vec<Check>,
    /// The API server's version.
    pub kubernetes: String,
    /// The DaemonSets that install a CNI configuration on nodes; `None` if that can't be told.
    pub cni_installers: Option<Vec<String>>,
}

/// The Nodes that bear on one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    /// The Node of the name asked about.
    pub node: Option<NodeState>,
    /// The name of another Node with the machine id asked about.
    pub twin: Option<String>,
}

/// A Node that is to leave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeDetail {
    /// Its identity and health.
    pub state: NodeState,
    /// Its InternalIP.
    pub address: Option<Address>,
    /// How many pods a drain would evict.
    pub pods: usize,
    /// Some of them that no controller would replace, or that would lose an emptyDir.
    pub at_risk: Vec<String>,
}

/// How far a drain has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    /// The pods whose eviction was refused, each with the reason.
    pub refused: Vec<String>,
    /// The pods that are evicted and have yet to stop.
    pub stopping: Vec<String>,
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
    /// Where and how hosts enter now.
    pub entrance: Entrance,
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

/// What a render needs that may be secret, as the CLI encrypts it to a cluster's key.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RenderInputs {
    /// Further files.
    pub files: Vec<ExtraFile>,
    /// For openshift-legacy: the cloud provider's configuration.
    pub cloud_config: Option<String>,
    /// For openshift-legacy: the kubelet's first kubeconfig, with no reference to another file.
    pub kubeconfig: Option<String>,
    /// The CA of that kubeconfig's cluster, or for openshift of the machine-config server.
    pub ca: Option<String>,
    /// For openshift-legacy: the registries' credentials.
    pub pull_secret: Option<String>,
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
