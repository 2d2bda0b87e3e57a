//! What user-data is made from. A template sees each field under its own name.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Preparation;

/// One machine, whatever its profile.
#[derive(Clone, Default, Serialize)]
pub struct Machine {
    /// Its name, and its Node's.
    pub name: String,
    /// Its Node's labels.
    pub labels: BTreeMap<String, String>,
    /// Its Node's taints, as `KEY=VALUE:EFFECT`.
    pub taints: Vec<String>,
    /// Lines for the default user's authorized_keys.
    pub ssh_keys: Vec<String>,
    /// The user's own files.
    pub files: Vec<File>,
    /// The user's own shell commands, which run before the set-up.
    pub commands: Vec<String>,
    /// Its static addresses.
    pub network: Option<Network>,
    /// The cloud that it runs in.
    pub cloud_provider: Option<String>,
    /// Whether all its packages are upgraded first.
    pub upgrade: bool,
}

/// A file to write on the machine.
#[derive(Clone, Serialize)]
pub struct File {
    /// Its absolute path.
    pub path: String,
    /// Its mode, in octal.
    pub mode: String,
    /// Its content.
    pub content: String,
    /// Whether that is in base64.
    pub base64: bool,
}

impl File {
    pub(crate) fn new(path: &str, mode: &str, content: impl Into<String>) -> Self {
        Self {
            path: path.to_owned(),
            mode: mode.to_owned(),
            content: content.into(),
            base64: false,
        }
    }
}

/// Static addresses for one interface.
#[derive(Clone, Serialize)]
pub struct Network {
    /// `None` for the machine's first.
    pub interface: Option<String>,
    /// Each with its prefix length.
    pub addresses: Vec<String>,
    /// The default route.
    pub gateway: Option<String>,
    /// Name servers.
    pub dns: Vec<String>,
}

/// How the machine becomes a node.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Profile {
    /// A CentOS 7 worker for OpenShift 4.1 or 4.2.
    Legacy(Legacy),
    /// A worker for today's OpenShift.
    Pointer(Pointer),
    /// A kubeadm or KubeEdge node.
    Node(Box<Node>),
}

/// The inputs of [`Profile::Legacy`].
#[derive(Clone, Serialize)]
pub struct Legacy {
    /// The image that holds hyperkube.
    pub hyperkube_image: String,
    /// The URL of CRI-O's package.
    pub crio_rpm: String,
    /// The cluster's name servers.
    pub dns: Vec<String>,
    /// The cloud provider's configuration.
    pub cloud_config: String,
    /// The kubeconfig with which the kubelet asks for its first certificate.
    pub kubeconfig: String,
    /// The cluster's CA.
    pub ca: String,
    /// The registries' credentials.
    pub pull_secret: String,
    /// Leaves SELinux as the image has it.
    pub keep_selinux: bool,
    /// Leaves firewalld as the image has it.
    pub keep_firewalld: bool,
}

/// The inputs of [`Profile::Pointer`].
#[derive(Clone, Serialize)]
pub struct Pointer {
    /// The URL of the pool's configuration on the machine-config server.
    pub source: String,
    /// That server's CA, as a data URL.
    pub ca_url: String,
}

/// The inputs of [`Profile::Node`].
#[derive(Clone, Serialize)]
pub struct Node {
    /// What to install and configure first.
    #[serde(skip)]
    pub preparation: Preparation,
    /// Whether the machine may reboot for that.
    #[serde(skip)]
    pub may_reboot: bool,
    /// The script that joins.
    #[serde(skip)]
    pub join: String,
    /// The script that clears a failed join.
    #[serde(skip)]
    pub clear: String,
    /// A file that is there once the machine has its credentials.
    #[serde(skip)]
    pub credential: String,
    /// The version of Kubernetes or KubeEdge.
    pub version: String,
    /// `HOST:PORT` of the API server or of cloudcore.
    pub server: String,
    /// The SHA-256 by which that is verified.
    pub ca_hashes: Vec<String>,
    /// The token.
    pub token: String,
    /// When it expires.
    pub token_expires: String,
}
