//! Why something failed, in a form that both people and programs can act on.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A stable name for a cause of failure. Later releases may add more.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Code(Cow<'static, str>);

macro_rules! codes {
    ($($name:ident = $code:literal, $meaning:literal;)+) => {
        impl Code {
            $(#[doc = $meaning] pub const $name: Self = Self(Cow::Borrowed($code));)+

            /// Every code that this build can give, with its meaning.
            pub const ALL: &[(Self, &str)] = &[$((Self::$name, $meaning)),+];
        }
    };
}

codes! {
    REQUEST_INVALID = "request.invalid", "The request or job is malformed; `problems` lists why.";
    REQUEST_CONFLICT = "request.conflict", "The idempotency key belongs to another job, or the job's state does not allow this.";
    REQUEST_NOT_FOUND = "request.not_found", "No such job, target or host record is stored.";
    SERVICE_UNREACHABLE = "service.unreachable", "The CLI got no answer from NATS or from a coordinator.";
    CLIENT_OUTDATED = "client.outdated", "The coordinator sent something that only a newer CLI can read.";
    SERVICE_BUSY = "service.busy", "The coordinator has too many requests or unfinished jobs.";
    STORE_FULL = "store.full", "A stream is nearly full, so no new job is accepted.";
    STORE_UNAVAILABLE = "store.unavailable", "JetStream did not answer or refused a write.";
    STORE_DAMAGED = "store.damaged", "A stored record cannot be read, and is set aside.";
    BROKER_VERSION = "broker.version", "nats-server is older than 2.10.";
    BROKER_WEAK = "broker.weak", "NATS has no TLS, no login, or storage that can lose jobs.";
    AGENT_OFFLINE = "agent.offline", "A cluster or site has no agent online.";
    AGENT_VERSION = "agent.version", "An agent's version is not the coordinator's.";
    AGENT_PANIC = "agent.panic", "A bug made an agent panic in the middle of the task.";
    TASK_REFUSED = "task.refused", "An agent has set aside a message in its queue that was malformed, unsigned or misaddressed.";
    TASK_CANCELLED = "task.cancelled", "The job was cancelled.";
    TASK_EXPIRED = "task.expired", "The job's timeout passed.";
    TASK_ABANDONED = "task.abandoned", "Agents kept falling silent in the middle of the task.";
    TASK_UNSUPPORTED = "task.unsupported", "The agent, the method or its version can't do what the job asks.";
    CLUSTER_MISMATCH = "cluster.mismatch", "The agent's cluster is not the one that the job is pinned to.";
    CLUSTER_UNREACHABLE = "cluster.unreachable", "The API server or the cluster's agent did not answer.";
    CLUSTER_FORBIDDEN = "cluster.forbidden", "The agent's kubeconfig lacks a permission.";
    CLUSTER_REJECTED = "cluster.rejected", "The API server refused a request or its certificate is not trusted, and a retry would not help.";
    CLUSTER_NOT_FOUND = "cluster.not_found", "There is no such workload cluster or member.";
    CLUSTER_NOT_READY = "cluster.not_ready", "Karmada does not report the member Ready, or the workload cluster has no kubeconfig yet.";
    CLUSTER_CONFIG = "cluster.config", "The cluster's stored kubeconfig or credentials are malformed, or name a program or a file.";
    CLUSTER_METHOD = "cluster.method", "The cluster allows neither method, both, or not the one asked for.";
    CLUSTER_BOOTSTRAP = "cluster.bootstrap", "The cluster's cluster-info ConfigMap is unusable or is not being signed.";
    CLOUDCORE_ABSENT = "cloudcore.absent", "cloudcore is not installed, or is not running.";
    CLOUDCORE_ADDRESS = "cloudcore.address", "No address of cloudcore was found that hosts could reach.";
    CLOUDCORE_VERSION = "cloudcore.version", "cloudcore's version could not be read.";
    CLOUDCORE_TOKEN = "cloudcore.token", "cloudcore's token is missing, malformed or expired.";
    CLOUDCORE_CERTIFICATE = "cloudcore.certificate", "cloudcore's certificate lacks the address that hosts dial, or has another CA than its token.";
    CLOUDCORE_NODE_LIMIT = "cloudcore.node_limit", "cloudcore's `nodeLimit` leaves no room for the job's hosts.";
    VERSION_SKEW = "version.skew", "The node's version is too far from the cluster's.";
    SITE_ADDRESS_REFUSED = "site.address_refused", "The address is outside the ranges that the agent allows.";
    SITE_CREDENTIAL = "site.credential", "The credential is unknown to the agent, or can't be read.";
    SSH_UNREACHABLE = "ssh.unreachable", "No SSH server answered at the address.";
    SSH_HOST_KEY_UNKNOWN = "ssh.host_key_unknown", "The host's key is not known.";
    SSH_HOST_KEY_MISMATCH = "ssh.host_key_mismatch", "The host's key is not the expected one, or is revoked.";
    SSH_AUTH = "ssh.auth", "The host refused the login.";
    SSH_SUDO = "ssh.sudo", "The user could not become root.";
    SSH_LOST = "ssh.lost", "The connection broke or went silent.";
    HOST_COMMAND = "host.command", "One of Muster's own commands failed on the host.";
    HOST_NAME = "host.name", "The host's own name can't be a Node's name.";
    HOST_MACHINE_ID = "host.machine_id", "The host has no machine id.";
    HOST_MACHINE_ID_TAKEN = "host.machine_id_taken", "Another Node, or another host of the job, has the same machine id.";
    HOST_CPU = "host.cpu", "keadm or the kubelet is not built for the host's CPU.";
    HOST_TOOL_MISSING = "host.tool_missing", "A program that the join needs is not installed.";
    HOST_USERLAND = "host.userland", "The host lacks glibc, which keadm and edgecore need.";
    HOST_RUNTIME = "host.runtime", "No container runtime that the node can use is running.";
    HOST_CRI = "host.cri", "The container runtime does not serve CRI.";
    HOST_CNI = "host.cni", "The host has no CNI configuration, or lacks a plugin that it names.";
    HOST_CGROUPS = "host.cgroups", "A cgroup controller that the node needs is off.";
    HOST_CGROUP_DRIVER = "host.cgroup_driver", "The node and the container runtime would use different cgroup drivers.";
    HOST_KUBELET_RUNNING = "host.kubelet_running", "Some other kubelet or kube-proxy is running on the host.";
    HOST_CLOCK = "host.clock", "The host's clock is more than 30 s from the agent's.";
    HOST_DISK = "host.disk", "The host has too little free disk space.";
    HOST_SWAP = "host.swap", "Swap is on, which a kubelet refuses by default.";
    HOST_IP_FORWARD = "host.ip_forward", "IP forwarding is off, which kubeadm refuses.";
    HOST_CLOUD_UNREACHABLE = "host.cloud_unreachable", "The host can't open a connection to the API server or to cloudcore.";
    HOST_SHELL = "host.shell", "Root's shell on the host cannot start programs.";
    HOST_PROXY = "host.proxy", "The host's proxy settings would send the node's traffic to a proxy that can't carry it.";
    HOST_NODE_IP = "host.node_ip", "The Node would get an address that the host lacks, or that the cluster may not reach.";
    HOST_RESOLV_CONF = "host.resolv_conf", "The resolver file that the kubelet gives to pods is missing or unusable.";
    HOST_KERNEL = "host.kernel", "The kernel is too old, or lacks a module that the node needs.";
    HOST_RUNTIME_VERSION = "host.runtime_version", "The container runtime is too old for the kubelet.";
    HOST_SANDBOX_IMAGE = "host.sandbox_image", "The host lacks the pause image that every pod needs, and can't pull it.";
    HOST_REBOOT = "host.reboot", "The node would not come back after a reboot.";
    HOST_PACKAGES = "host.packages", "The host's package manager or its repositories can't provide what `--install` needs.";
    HOST_DATA_LOSS = "host.data_loss", "The job would delete or overwrite something on the host that Muster did not create.";
    HOST_MISMATCH = "host.mismatch", "The host at that address is not the Node's machine.";
    HOST_OTHER_CLUSTER = "host.other_cluster", "The host belongs to another cluster.";
    HOST_OTHER_NAME = "host.other_name", "The host has joined this cluster under another name.";
    HOST_LEFTOVERS = "host.leftovers", "Files of a join that Muster did not start are in the way.";
    HOST_NODE_GONE = "host.node_gone", "The host had joined, but its Node has been deleted.";
    HOST_SERVICE_DOWN = "host.service_down", "The host has joined, but its kubelet or edgecore is not running.";
    KEADM_DOWNLOAD = "keadm.download", "The keadm archive or its checksum could not be fetched.";
    KEADM_CHECKSUM = "keadm.checksum", "The keadm archive does not match its checksum, or holds no keadm.";
    KEADM_UPLOAD = "keadm.upload", "keadm did not arrive whole on the host, or does not run there.";
    IMAGES_ARCHIVE = "images.archive", "An image archive is unreadable, has no checksum, or does not match it.";
    IMAGES_IMPORT = "images.import", "The host's container runtime did not take an image archive.";
    INSTALL_FAILED = "install.failed", "Installing or configuring the host's packages failed.";
    RENDER_INPUT = "render.input", "An input of the user-data is missing, malformed or doubtful.";
    RENDER_TEMPLATE = "render.template", "The template has a mistake.";
    RENDER_TOO_LARGE = "render.too_large", "The user-data is over the cloud's limit.";
    RENDER_SECRET = "render.secret", "A Secret that Muster did not make has the machine's name.";
    JOIN_FAILED = "join.failed", "kubeadm or keadm failed, or was cut short.";
    NODE_NAME_TAKEN = "node.name_taken", "Another machine has this Node name.";
    NODE_STALE = "node.stale", "A Node is left from this machine's earlier membership.";
    NODE_NEVER_REGISTERED = "node.never_registered", "The join command succeeded, but no Node appeared.";
    NODE_NOT_READY = "node.not_ready", "The Node exists, but did not become Ready in time.";
    NODE_LABELS = "node.labels", "The Node is Ready, but a label could not be applied to it.";
    NODE_NOT_DELETED = "node.not_deleted", "The Node still exists after its deletion, as when it has a finalizer.";
    NODE_NOT_FOUND = "node.not_found", "There is no Node and no host record of that name.";
    NODE_CONTROL_PLANE = "node.control_plane", "The Node is part of the control plane, or its host runs cloudcore.";
    NODE_ALIVE = "node.alive", "The Node is Ready, though its host is called unreachable or has no credentials.";
    NODE_REPLACED = "node.replaced", "The node has joined since the job that removes it was accepted.";
    NODE_BUSY = "node.busy", "Another job is working on the node, or a leave has not finished.";
    NODE_AMBIGUOUS = "node.ambiguous", "Several Nodes have the machine's address, or its name and its address lead to different ones.";
    NODE_PREEXISTING = "node.preexisting", "The Node is older than the job, so it may be that of an earlier machine.";
    CSR_NOT_ISSUED = "csr.not_issued", "The Node is Ready, but its kubelet got no serving certificate.";
    ASSISTED_UNAUTHORIZED = "assisted.unauthorized", "The machine's assisted service is up, and refuses the token.";
    ASSISTED_FAILED = "assisted.failed", "The machine's assisted service says that the installation has failed.";
    DRAIN_DATA_LOSS = "drain.data_loss", "The drain removes pods that no controller will replace, or that have emptyDir volumes.";
    DRAIN_BLOCKED = "drain.blocked", "An eviction was refused, or a pod did not go in time.";
    APPLY_FAILED = "apply.failed", "An object is malformed, or the API server refused it.";
    APPLY_CONFLICT = "apply.conflict", "Another manager owns a field that the object would change.";
    LOGS_NONE = "logs.none", "Nothing could be collected from the target.";
    TRANSFER_LOST = "transfer.lost", "Manifests or results have expired, are damaged, or are encrypted to another key.";
    RESET_FAILED = "reset.failed", "The host still holds the node's credentials or service after its reset.";
}

impl Code {
    /// Returns the part before the dot, which says where the fault is.
    pub fn area(&self) -> &str {
        self.0.split('.').next().unwrap_or_default()
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A failure, with what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} ({code})")]
#[non_exhaustive]
pub struct Failure {
    /// The stable code for the cause.
    pub code: Code,
    /// The cause, for people.
    pub message: String,
    /// What to do next.
    pub fix: String,
    /// Redacted lines of output or of the journal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
}

impl Failure {
    /// Returns a failure without evidence.
    pub fn new(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            fix: fix.into(),
            evidence: Vec::new(),
        }
    }

    /// Adds lines of evidence.
    #[must_use]
    pub fn with_evidence(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(lines);
        self
    }
}

/// Formats an error and its causes as one line. A cause that is already quoted is left out.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}
