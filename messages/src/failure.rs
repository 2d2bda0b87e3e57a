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
    REQUEST_INVALID = "request.invalid", "The request or the job is invalid. The `problems` field lists each error.";
    REQUEST_CONFLICT = "request.conflict", "The idempotency key belongs to another job, or the job's state does not allow this request.";
    REQUEST_FORBIDDEN = "request.forbidden", "The user's role or scope does not allow the request. The message names the missing right.";
    REQUEST_NOT_FOUND = "request.not_found", "The job, target or host record does not exist.";
    SERVICE_UNREACHABLE = "service.unreachable", "The CLI could not reach NATS or a coordinator.";
    CLIENT_OUTDATED = "client.outdated", "The coordinator sent a reply that only a newer CLI can read.";
    SERVICE_BUSY = "service.busy", "The coordinator has too many requests or unfinished jobs.";
    SERVICE_CLOCK = "service.clock", "The clock of an agent or of NATS differs from the coordinator's by more than 30 seconds.";
    STORE_FULL = "store.full", "A JetStream stream is nearly full, so the coordinator accepts no new jobs.";
    STORE_UNAVAILABLE = "store.unavailable", "JetStream did not respond, or refused a write.";
    STORE_DAMAGED = "store.damaged", "A stored record can't be read, so the coordinator skips it.";
    STORE_RESTORED = "store.restored", "The store was lost or restored. A task that had not ended in the backup has an unknown outcome.";
    AUDIT_UNAVAILABLE = "audit.unavailable", "The audit log can't be read or written, so verified users can change nothing.";
    BROKER_VERSION = "broker.version", "nats-server is older than 2.10.";
    BROKER_WEAK = "broker.weak", "NATS has no TLS or no authentication, or its storage settings can lose jobs.";
    AGENT_OFFLINE = "agent.offline", "A cluster or site has no agent online.";
    AGENT_VERSION = "agent.version", "An agent's version differs from the coordinator's.";
    AGENT_PANIC = "agent.panic", "An agent panicked during the task. This is a bug in Muster.";
    AGENT_UNSUPERVISED = "agent.unsupervised", "The agent can't change itself, because it runs in a container or was not started by `muster supervise`.";
    AGENT_SIGNATURE = "agent.signature", "A binary or a credential for the agent is not signed by the root key, or its signature is too old.";
    AGENT_BINARY = "agent.binary", "The job has no binary for the agent's architecture, or the binary does not run on its machine.";
    AGENT_CREDENTIAL = "agent.credential", "The agent could not connect to NATS with its new credential, and has kept the old one.";
    AGENT_STORAGE = "agent.storage", "The agent can't write to its state directory, for example because the disk is full.";
    AGENT_REVERTED = "agent.reverted", "The restarted agent crashed or did not reach the coordinator in time, and is back on its old binary and credential.";
    TASK_REFUSED = "task.refused", "An agent discarded a message in its queue that was malformed, unsigned or addressed to another role.";
    TASK_CANCELLED = "task.cancelled", "The job was cancelled.";
    TASK_EXPIRED = "task.expired", "The job reached its timeout or deadline before the task finished.";
    TASK_BLOCKED = "task.blocked", "Nodes that a job has left out of service use up the limit of the site or the cluster, so the task did not start.";
    TASK_ABANDONED = "task.abandoned", "Every attempt at the task was interrupted, for example because its agent stopped.";
    TASK_UNSUPPORTED = "task.unsupported", "The agent, the join method or their version does not support what the job asks for.";
    CLUSTER_MISMATCH = "cluster.mismatch", "The agent is connected to a different cluster than the one that the job is for.";
    CLUSTER_UNREACHABLE = "cluster.unreachable", "The API server or the cluster agent did not respond.";
    CLUSTER_FORBIDDEN = "cluster.forbidden", "The user in the agent's kubeconfig is missing an RBAC permission.";
    CLUSTER_REJECTED = "cluster.rejected", "The API server rejected a request, or its certificate is not trusted. A retry will not help.";
    CLUSTER_NOT_FOUND = "cluster.not_found", "The Cluster API workload cluster or Karmada member does not exist.";
    CLUSTER_NOT_READY = "cluster.not_ready", "The Karmada member is not Ready, or the workload cluster has no kubeconfig yet.";
    CLUSTER_CONFIG = "cluster.config", "The kubeconfig or credentials stored for the cluster are invalid, or refer to a local program or file.";
    CLUSTER_METHOD = "cluster.method", "Muster can't choose a join method. The cluster supports both kubeadm and keadm, neither, or not the requested one.";
    CLUSTER_BOOTSTRAP = "cluster.bootstrap", "The cluster-info ConfigMap is invalid, or kube-controller-manager is not signing it.";
    CLOUDCORE_ABSENT = "cloudcore.absent", "cloudcore is not installed, or is not running.";
    CLOUDCORE_ADDRESS = "cloudcore.address", "Muster found no address at which hosts can reach cloudcore.";
    CLOUDCORE_VERSION = "cloudcore.version", "cloudcore's version could not be read.";
    CLOUDCORE_TOKEN = "cloudcore.token", "cloudcore's join token is missing, invalid or expired.";
    CLOUDCORE_CERTIFICATE = "cloudcore.certificate", "cloudcore's certificate is not valid for the address that hosts connect to, or its CA does not match the token.";
    CLOUDCORE_NODE_LIMIT = "cloudcore.node_limit", "The job's hosts would exceed cloudcore's `nodeLimit`.";
    VERSION_SKEW = "version.skew", "The version skew between the node and the cluster is not supported.";
    SITE_ADDRESS_REFUSED = "site.address_refused", "The address is outside the site agent's allowed ranges (`--allow`).";
    SITE_CREDENTIAL = "site.credential", "The site agent does not have the SSH credential, or can't read it.";
    SITE_DENIED = "site.denied", "The site agent was started with `--deny`, and refuses `exec`, or `ssh` and `proxy`.";
    SITE_WINDOW = "site.window", "The site's maintenance window is too short for the work on one node and its rollback.";
    SITE_RETIRED = "site.retired", "The site is retired, so no host joins it, and no task waits for its agent.";
    SESSION_UNAVAILABLE = "session.unavailable", "The NATS permissions or accounts are from before `muster ssh` and `muster proxy`.";
    SESSION_GRANT = "session.grant", "The site agent refused a session's grant, because it is altered, expired, used or meant for others.";
    SESSION_LIMIT = "session.limit", "The site agent has too many open sessions, in all or for this user.";
    SESSION_CANCELED = "session.canceled", "The user interrupted or closed a session before it had ended.";
    SESSION_LOST = "session.lost", "A session has ended because one side went silent, lost data, or had its credentials revoked.";
    SSH_UNREACHABLE = "ssh.unreachable", "No SSH server answered at the address.";
    SSH_HOST_KEY_UNKNOWN = "ssh.host_key_unknown", "The SSH host key is not trusted yet.";
    SSH_HOST_KEY_MISMATCH = "ssh.host_key_mismatch", "The SSH host key differs from the expected key, or is revoked.";
    SSH_AUTH = "ssh.auth", "SSH authentication failed, or the account can't run commands.";
    SSH_SUDO = "ssh.sudo", "The SSH user could not become root with sudo.";
    SSH_LOST = "ssh.lost", "The SSH connection was lost, or timed out.";
    HOST_COMMAND = "host.command", "One of Muster's own commands failed on the host.";
    HOST_NAME = "host.name", "The host name is not a valid Node name.";
    HOST_MACHINE_ID = "host.machine_id", "The host has no machine id in `/etc/machine-id`.";
    HOST_MACHINE_ID_TAKEN = "host.machine_id_taken", "Another Node, or another host in the job, has the same machine id. This is common with cloned images.";
    HOST_CPU = "host.cpu", "keadm or the kubelet is not available for the host's CPU architecture.";
    HOST_TOOL_MISSING = "host.tool_missing", "A program that the join needs is not installed.";
    HOST_USERLAND = "host.userland", "The host does not have glibc, which keadm and edgecore need.";
    HOST_RUNTIME = "host.runtime", "No usable container runtime is running on the host.";
    HOST_CRI = "host.cri", "The container runtime does not serve the Container Runtime Interface (CRI).";
    HOST_CNI = "host.cni", "The host has no CNI configuration, or a plugin that the configuration needs is missing.";
    HOST_CGROUPS = "host.cgroups", "A cgroup controller that the node needs is disabled.";
    HOST_CGROUP_DRIVER = "host.cgroup_driver", "The node and the container runtime would use different cgroup drivers.";
    HOST_KUBELET_RUNNING = "host.kubelet_running", "Another kubelet or kube-proxy is already running on the host.";
    HOST_CLOCK = "host.clock", "The host's clock differs from the agent's by more than 30 seconds.";
    HOST_DISK = "host.disk", "The host has too little free disk space.";
    HOST_SWAP = "host.swap", "Swap is enabled. By default, the kubelet does not start with swap.";
    HOST_IP_FORWARD = "host.ip_forward", "IP forwarding is disabled, and kubeadm requires it.";
    HOST_CLOUD_UNREACHABLE = "host.cloud_unreachable", "The host can't connect to the API server or to cloudcore.";
    HOST_SHELL = "host.shell", "Root's shell on the host can't start programs.";
    HOST_PROXY = "host.proxy", "The host's proxy settings would send the node's traffic through a proxy that can't forward it.";
    HOST_NODE_IP = "host.node_ip", "The Node's IP address is not an address of the host, or may be unreachable from the cluster.";
    HOST_RESOLV_CONF = "host.resolv_conf", "The resolv.conf file that the kubelet passes to pods is missing or unusable.";
    HOST_KERNEL = "host.kernel", "The kernel is too old, or a module that the node needs is missing.";
    HOST_RUNTIME_VERSION = "host.runtime_version", "The container runtime is too old for the kubelet.";
    HOST_SANDBOX_IMAGE = "host.sandbox_image", "The host does not have the pause image that every pod needs, and can't pull it.";
    HOST_REBOOT = "host.reboot", "The node would not start again after a reboot.";
    HOST_PACKAGES = "host.packages", "The host's package manager or its repositories can't provide what `--install` or `muster patch` needs.";
    HOST_DATA_LOSS = "host.data_loss", "The job would delete or overwrite something on the host that Muster did not create.";
    HOST_MISMATCH = "host.mismatch", "The host at that address is a different machine from the Node's.";
    HOST_MOVED = "host.moved", "The node's machine is at a different address from the recorded one. As a warning, Muster has followed it.";
    HOST_OTHER_CLUSTER = "host.other_cluster", "The host belongs to another cluster.";
    HOST_OTHER_NAME = "host.other_name", "The host has already joined this cluster under another name.";
    HOST_LEFTOVERS = "host.leftovers", "The host has files from an earlier join that Muster did not start.";
    HOST_NODE_GONE = "host.node_gone", "The host joined earlier, but its Node has been deleted.";
    HOST_SERVICE_DOWN = "host.service_down", "The host has joined, but its kubelet or edgecore is not running.";
    KUBERNETES_DOWNLOAD = "kubernetes.download", "A Kubernetes binary, package or package index could not be downloaded, or the source lacks that version.";
    KUBERNETES_CHECKSUM = "kubernetes.checksum", "A Kubernetes binary or package does not match its checksum, its signature or its version.";
    KUBERNETES_KEY_EXPIRED = "kubernetes.key_expired", "The signing key of the Kubernetes package repository has expired.";
    KEADM_DOWNLOAD = "keadm.download", "The keadm archive or its checksum file could not be downloaded.";
    KEADM_CHECKSUM = "keadm.checksum", "The keadm archive does not match its checksum, or does not contain keadm.";
    KEADM_UPLOAD = "keadm.upload", "keadm was not copied to the host intact, or does not run there.";
    IMAGES_ARCHIVE = "images.archive", "An image archive can't be read, has no checksum, or does not match its checksum.";
    IMAGES_IMPORT = "images.import", "The host's container runtime could not import an image archive, or pull an image.";
    INSTALL_FAILED = "install.failed", "Installing or configuring the host's packages failed.";
    RENDER_INPUT = "render.input", "An input for the user-data is missing or invalid. As a warning, the input looks wrong.";
    RENDER_TEMPLATE = "render.template", "The user-data template is invalid, or exceeds its time or memory limit.";
    RENDER_TOO_LARGE = "render.too_large", "The user-data exceeds the size limit of the cloud provider or of Muster.";
    RENDER_SECRET = "render.secret", "A Secret with the machine's name exists and is not from Muster, or the namespace does not exist.";
    JOIN_FAILED = "join.failed", "kubeadm or keadm failed, or was interrupted.";
    NODE_NAME_TAKEN = "node.name_taken", "Another machine already has this Node name.";
    NODE_STALE = "node.stale", "The cluster still has a Node from an earlier join of this machine.";
    NODE_NEVER_REGISTERED = "node.never_registered", "The join command succeeded, but the Node was never registered.";
    NODE_NOT_READY = "node.not_ready", "The Node exists, but did not become Ready in time.";
    NODE_LABELS = "node.labels", "The Node is Ready, but a label could not be applied to it.";
    NODE_NOT_DELETED = "node.not_deleted", "The Node still exists after it was deleted, for example because it has a finalizer.";
    NODE_NOT_FOUND = "node.not_found", "No Node and no host record have that name.";
    NODE_CONTROL_PLANE = "node.control_plane", "The Node is part of the control plane, or its host runs cloudcore.";
    NODE_ALIVE = "node.alive", "The Node is still Ready, but the job says that its host is unreachable, or the host does not have the Node's credentials.";
    NODE_REPLACED = "node.replaced", "The node joined after the job that removes or changes it was planned.";
    NODE_UNMANAGED = "node.unmanaged", "The node is in no site, or in another site than the job says.";
    NODE_NOT_OWNED = "node.not_owned", "The job would remove a label or taint that Muster did not set.";
    NODE_DIFFERS = "node.differs", "The host has already joined, with other labels, taints or settings than the job gives. This is only a warning.";
    NODE_BUSY = "node.busy", "Another job is working on the node, or a leave has not finished.";
    NODE_AMBIGUOUS = "node.ambiguous", "Several Nodes have the machine's address, or its name and its address match different Nodes.";
    NODE_PREEXISTING = "node.preexisting", "The Node is older than the job, so it may belong to an earlier machine.";
    CSR_NOT_ISSUED = "csr.not_issued", "The Node is Ready, but its kubelet has no serving certificate.";
    ASSISTED_UNAUTHORIZED = "assisted.unauthorized", "OpenShift's assisted service on the machine rejected the token.";
    ASSISTED_FAILED = "assisted.failed", "OpenShift's assisted service on the machine reports that the installation failed.";
    DRAIN_DATA_LOSS = "drain.data_loss", "The drain would evict pods that no controller will replace, or that have emptyDir volumes.";
    DRAIN_BLOCKED = "drain.blocked", "An eviction was refused, or a pod did not terminate in time.";
    APPLY_FAILED = "apply.failed", "An object is invalid, or the API server rejected it.";
    APPLY_CONFLICT = "apply.conflict", "Another field manager owns a field that the apply would change.";
    EXEC_FAILED = "exec.failed", "The command ended with an exit status other than 0.";
    EXEC_TIMED_OUT = "exec.timed_out", "The command was stopped, because it reached its own time limit or that of the job.";
    EXEC_UNKNOWN = "exec.unknown", "The command may have run, but its result was lost, for example in a reboot. Muster does not run it again.";
    NODE_UNHEALTHY = "node.unhealthy", "The node was not Ready before the job changed it, or did not become Ready and stay so afterward.";
    NODE_CHECK_FAILED = "node.check_failed", "The command of `--check` failed on the host.";
    UPGRADE_SKEW = "upgrade.skew", "The node can't move to that version, because of its own version or the control plane's.";
    UPGRADE_UNSUPPORTED_HOST = "upgrade.unsupported_host", "Muster can't upgrade the software as it is installed on the host.";
    UPGRADE_KUBELET_FLAG = "upgrade.kubelet_flag", "The kubelet runs with a flag that the new version has removed.";
    UPGRADE_KUBELET_SETTINGS = "upgrade.kubelet_settings", "The node has kubelet settings of its own, which an upgrade keeps.";
    UPGRADE_IN_PROGRESS = "upgrade.in_progress", "An earlier upgrade of the host is neither confirmed nor rolled back yet, or keadm's lock file exists.";
    UPGRADE_FAILED = "upgrade.failed", "The new version could not be installed.";
    UPGRADE_ROLLED_BACK = "upgrade.rolled_back", "The upgrade failed or was not confirmed, and the node is back on its old version.";
    UPGRADE_ROLLBACK_FAILED = "upgrade.rollback_failed", "The upgrade failed, and Muster has not seen the node return to its old version.";
    REBOOT_FAILED = "reboot.failed", "The host did not shut down, or did not come back in time.";
    PATCH_UNSUPPORTED = "patch.unsupported", "The host has neither apt nor dnf, or its `/usr` is read-only.";
    PATCH_FAILED = "patch.failed", "The updates could not be downloaded or installed.";
    LOGS_NONE = "logs.none", "No logs could be collected from the target.";
    TRANSFER_LOST = "transfer.lost", "Uploads or stored results have expired, are corrupted, or are encrypted to another key.";
    RESET_FAILED = "reset.failed", "The host still has the node's credentials or service after the reset.";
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

/// Returns an object's name for a command that a user may paste, or else the placeholder `NAME`.
///
/// Kubernetes allows almost any text in the names of some kinds, such as CSRs.
pub fn name_in_command(name: &str) -> &str {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:".contains(c);
    if name.starts_with('-') || !name.chars().all(is_plain) {
        return "NAME";
    }
    name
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
