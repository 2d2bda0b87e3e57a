//! What the agent that has claimed a task can ask the cluster agent to do, and the answers.
//!
//! A site agent has no credentials for the cluster, so this is its only way to it. Each answer is
//! encrypted to the claim's holder, and is never stored.

use std::num::NonZeroU16;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sealed::Secret;
use crate::check::Check;
use crate::host::NodeState;
use crate::value::ids::Attempt;
use crate::value::method::Method;
use crate::value::{Address, HostPort, KeadmVersion, NodeName, Period};
use crate::wire;

/// A [`ClusterOp`] for one claimed attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterRequest {
    /// The attempt that the sender has claimed. The cluster agent checks this with the coordinator.
    pub attempt: Attempt,
    /// The operation to do.
    pub want: ClusterOp,
}

impl ClusterRequest {
    /// Decodes a request. An operation that only a newer agent knows becomes
    /// [`ClusterOp::Unknown`].
    pub fn read(bytes: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            attempt: Attempt,
        }

        if let Ok(request) = wire::decode(bytes) {
            return Some(request);
        }
        let Envelope { attempt } = wire::decode(bytes).ok()?;
        Some(Self {
            attempt,
            want: ClusterOp::Unknown,
        })
    }
}

/// A [`ClusterRequest`] with the form in which its sender takes the answer. Each of the two can be
/// decoded as the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClusterCall {
    /// What the sender asks for.
    #[serde(flatten)]
    pub request: ClusterRequest,
    /// Whether it can read [`ClusterAnswer::Bytes`]. A site agent of the first release can't.
    #[serde(default)]
    pub accepts_bytes: bool,
}

impl ClusterCall {
    /// Returns the call of an agent of this release.
    pub fn new(request: ClusterRequest) -> Self {
        Self {
            request,
            accepts_bytes: true,
        }
    }

    /// Decodes a call, as [`ClusterRequest::read`] does.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            accepts_bytes: bool,
        }

        Some(Self {
            request: ClusterRequest::read(bytes)?,
            accepts_bytes: wire::decode(bytes).is_ok_and(|it: Envelope| it.accepts_bytes),
        })
    }
}

/// The cluster agent's answer, encrypted to the holder of the claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum ClusterAnswer {
    /// In base64, which is a third larger. The first release knows only this form.
    Text(String),
    /// As raw bytes.
    Bytes {
        /// The encrypted answer.
        #[serde(with = "serde_bytes")]
        sealed: Vec<u8>,
    },
}

/// An operation of the cluster agent. New variants have named fields, so that they can gain more.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClusterOp {
    /// Returns a [`Survey`], for this method if the job names none.
    Survey(Option<Method>),
    /// Returns a [`Lookup`].
    Lookup {
        /// The Node's name.
        name: NodeName,
        /// The machine id of the host that has the name, or is to get it.
        machine_id: String,
    },
    /// Returns a [`Ticket`] for the Node name that the task has reserved.
    Ticket,
    /// Returns the [`Secret`] for OpenShift's assisted service, if the cluster has one.
    AssistedToken,
    /// Returns the [`NodeDetail`] of the task's Node, if it exists.
    Leaver,
    /// Cordons the task's Node, which has this UID, and evicts all pods that it has at present.
    /// Returns a [`Drain`]. Only the first release's agents need it: see [`ClusterOp::Evict`].
    Drain(String),
    /// Deletes the task's Node, which has this UID, and fails if a finalizer keeps it.
    Removal(String),
    /// Returns the [`Artifact`]s of this software.
    Listing(Software),
    /// Returns a [`Piece`] of this software's artifact with this SHA-256, from this offset.
    Piece(Software, String, u64),
    /// An operation that only a newer agent knows.
    Unknown,
    /// Returns the cluster's CAs in PEM, if the task's join command needs more than their hashes.
    ClusterCa {},
    /// Makes the task's Node schedulable again, if it was the task's own job that cordoned it.
    Uncordon {
        /// The Node's UID.
        uid: String,
    },
    /// Cordons the task's Node, and tries once to evict each pod. Returns a [`DrainRound`].
    Evict {
        /// The Node's UID.
        uid: String,
        /// The UIDs of the pods that the last round has left, or `None` in the first round. Pods
        /// that have arrived since the first round are left alone.
        pods: Option<Vec<String>>,
        /// How long the whole drain may take.
        timeout: Period,
    },
    /// Gets a file from the job's source, and returns it as an [`Artifact`].
    FindFile {
        /// The file.
        file: SourceFile,
        /// Which copy of it will do.
        freshness: Freshness,
    },
    /// Returns a [`Piece`] of a file from the job's source.
    ReadFile {
        /// The file.
        file: SourceFile,
        /// The SHA-256 that [`ClusterOp::FindFile`] has returned.
        sha256: String,
        /// Where the piece starts.
        offset: u64,
    },
    /// Returns the cluster's KubeletConfiguration in YAML, if it can be read.
    KubeletConfig,
    /// Returns why the API server cannot reach the kubelet that the task has joined, if it cannot.
    KubeletDialError,
    /// Returns the [`NodeHealth`] of the task's Node, if it exists.
    Health {},
    /// Returns the [`DrainForecast`] of the task's Node, and changes nothing.
    Forecast {
        /// How long the whole drain may take.
        timeout: Period,
    },
}

/// What a site agent can download through the cluster agent. Each names a CPU architecture.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Software {
    /// The archive of this keadm release, followed by its checksum file.
    Keadm(KeadmVersion, String),
    /// The container image archives.
    Images(String),
}

/// A file of Kubernetes, by its path below a source. The job or the agent says where that source is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SourceFile {
    /// Below dl.k8s.io/release, or a mirror of it.
    Release(String),
    /// Below pkgs.k8s.io, or a mirror of it.
    Repository(String),
}

impl SourceFile {
    /// Returns the path below the source.
    pub fn path(&self) -> &str {
        match self {
            Self::Release(path) | Self::Repository(path) => path,
        }
    }
}

/// Which copy of a [`SourceFile`] is good enough.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Freshness {
    /// Only the one that the source has now.
    Latest,
    /// Any that has this SHA-256, in hex.
    Sha256(String),
}

/// A file that a site agent can download through the cluster agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// The file's name, with no directory.
    pub name: String,
    /// The file's SHA-256, in hex.
    pub sha256: String,
}

/// A range of bytes of an [`Artifact`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    /// The bytes from the requested offset. It is empty at the end of the file.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The size of the whole file.
    pub total: u64,
}

/// The result of the cluster's preflight, which a site agent needs to plan a join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// The method to join with. It is `None` if neither the job nor the cluster settles it.
    pub method: Option<Method>,
    /// Where hosts join. It is `None` if one of the checks says why they cannot.
    pub entrance: Option<JoinEndpoint>,
    /// The results of the cluster's checks.
    pub checks: Vec<Check>,
    /// The API server's version.
    pub kubernetes: String,
    /// The DaemonSets that install a CNI configuration on nodes, or `None` if they cannot be read.
    pub cni_installers: Option<Vec<String>>,
}

/// The Nodes that have a host's name or its machine id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    /// The Node that has the name.
    pub node: Option<NodeState>,
    /// The name of another Node that has the machine id.
    pub twin: Option<String>,
}

/// What a site agent needs to know about a Node before it works on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeDetail {
    /// The Node's identity and health.
    pub state: NodeState,
    /// Its InternalIP.
    pub address: Option<Address>,
    /// The number of pods that a drain would evict.
    pub pods: usize,
    /// Those of the pods that no controller would replace, or that would lose an emptyDir.
    pub at_risk: Vec<String>,
}

/// What a Node says about the software that it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeHealth {
    /// The Node's identity, and whether it is Ready.
    pub state: NodeState,
    /// Its `kubeletVersion`.
    pub kubelet_version: String,
    /// The boot ID of its host.
    pub boot_id: String,
    /// When its Lease was last renewed, by its host's clock. `None` if it has no Lease.
    pub lease_renewed: Option<Timestamp>,
    /// Whether it is cordoned, by anyone.
    pub is_cordoned: bool,
}

impl NodeHealth {
    /// Describes a Node of which only `state` is known.
    pub fn new(state: NodeState) -> Self {
        Self {
            state,
            kubelet_version: String::new(),
            boot_id: String::new(),
            lease_renewed: None,
            is_cordoned: false,
        }
    }
}

/// What would be in the way of a drain that began now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DrainForecast {
    /// The checks of whether the drain would get through.
    pub checks: Vec<Check>,
    /// Whether a disruption budget is short only because some of its pods are being replaced.
    pub may_clear: bool,
}

/// The pods that are left after one round of a drain. The drain is complete when there are none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    /// The pods whose eviction was refused, each with the reason.
    pub refused: Vec<String>,
    /// The pods that are evicted and have not stopped yet.
    pub stopping: Vec<String>,
}

/// The result of one round of evictions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DrainRound {
    /// The pods that are left. The drain is complete when there are none.
    pub remaining: Vec<RemainingPod>,
    /// In a dry run, the checks of whether the real run would get through.
    pub checks: Vec<Check>,
}

/// A pod that a drain still waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemainingPod {
    /// The pod's UID.
    pub uid: String,
    /// What it waits for.
    pub holdup: Holdup,
    /// The same for people, with the pod's name.
    pub cause: String,
    /// What to do if it stays.
    pub fix: String,
}

impl RemainingPod {
    /// Describes the pod with this UID.
    pub fn new(uid: &str, holdup: Holdup, cause: String, fix: String) -> Self {
        Self {
            uid: uid.to_owned(),
            holdup,
            cause,
            fix,
        }
    }
}

/// What keeps a pod on a Node that is being drained. The most serious sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Holdup {
    /// Its eviction is refused, and waiting will not change that.
    Denied,
    /// Its eviction is refused for now.
    Refused,
    /// It is evicted and should be gone, but a finalizer or its kubelet keeps it.
    Stuck,
    /// It is evicted, and within its grace period.
    Stopping,
    /// It is evicted, on a Node that is not Ready and so may never confirm that it has stopped.
    Unconfirmed,
}

/// The server that hosts contact to join a cluster, and how they verify it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinEndpoint {
    /// The API server.
    Kubeadm(KubeadmEndpoint),
    /// KubeEdge's cloudcore.
    Keadm(KeadmEndpoint),
}

impl JoinEndpoint {
    /// Returns the method that uses this endpoint.
    pub fn method(&self) -> Method {
        match self {
            Self::Kubeadm(_) => Method::Kubeadm,
            Self::Keadm(_) => Method::Keadm,
        }
    }
}

/// The API server, as kubeadm finds and verifies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KubeadmEndpoint {
    /// The API server's address.
    pub api_server: HostPort,
    /// The SHA-256 of each of the cluster's CA public keys, in hex.
    pub ca_key_hashes: Vec<String>,
}

/// cloudcore, as keadm finds and verifies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeadmEndpoint {
    /// cloudcore's WebSocket address.
    pub cloudcore: HostPort,
    /// The port at which it issues certificates.
    pub cert_port: NonZeroU16,
    /// The port of its tunnel, if it is known to have one.
    pub tunnel_port: Option<NonZeroU16>,
    /// The SHA-256 of its whole CA certificate, in hex.
    pub ca_hash: String,
    /// The KubeEdge release to install.
    pub version: KeadmVersion,
}

/// The endpoint and the token for one join. An agent fetches it just before it runs the command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    /// Where hosts join at present.
    pub entrance: JoinEndpoint,
    /// The token. None is given while a Node has the name.
    pub token: Option<Secret>,
}
