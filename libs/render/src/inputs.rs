//! The inputs of user-data.
//!
//! A template sees each serialized field as a variable of the same name, so the names are part of
//! the interface.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Preparation;

/// The settings of one machine that apply with any [`Profile`].
#[derive(Clone, Default, Serialize)]
pub struct Machine {
    /// The host name, which is also the name of its Node.
    pub name: String,
    /// The labels of the machine's Node.
    pub labels: BTreeMap<String, String>,
    /// The taints of the machine's Node, each as `KEY=VALUE:EFFECT`.
    pub taints: Vec<String>,
    /// Lines for the default user's authorized_keys.
    pub ssh_keys: Vec<String>,
    /// Extra files to write.
    pub files: Vec<File>,
    /// Extra shell commands, which run before the setup.
    pub commands: Vec<String>,
    /// Static addresses, in place of DHCP.
    pub network: Option<Network>,
    /// The cloud that the machine runs in, such as `aws`.
    pub cloud_provider: Option<String>,
    /// Whether to upgrade all packages first.
    pub upgrade: bool,
}

/// A file to write on the machine.
#[derive(Clone, Serialize)]
pub struct File {
    /// The absolute path on the machine.
    pub path: String,
    /// The permissions in octal, such as `0644`.
    pub mode: String,
    /// The text of the file, or its bytes in base64.
    pub content: String,
    /// Whether `content` is in base64.
    pub base64: bool,
}

impl File {
    /// Creates a text file.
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
    /// The interface's name; `None` for the machine's first Ethernet interface.
    pub interface: Option<String>,
    /// The addresses, each with its prefix length.
    pub addresses: Vec<String>,
    /// The next hop of the default route.
    pub gateway: Option<String>,
    /// The addresses of the name servers.
    pub dns: Vec<String>,
}

/// The kind of node that a machine becomes, which selects the built-in template.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Profile {
    /// A CentOS 7 worker for OpenShift 4.1 or 4.2.
    Legacy(Legacy),
    /// A worker for a later OpenShift, whose Ignition config points at the machine-config server.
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
    /// The content of the kubelet's `--cloud-config` file.
    pub cloud_config: String,
    /// The kubeconfig with which the kubelet asks for its first certificate.
    pub kubeconfig: String,
    /// The cluster's CA certificate, in PEM.
    pub ca: String,
    /// The credentials for container registries, as in Docker's `config.json`.
    pub pull_secret: String,
    /// Whether to leave SELinux as the image has it.
    pub keep_selinux: bool,
    /// Whether to leave firewalld as the image has it.
    pub keep_firewalld: bool,
}

/// The inputs of [`Profile::Pointer`].
#[derive(Clone, Serialize)]
pub struct Pointer {
    /// The URL of the pool's configuration on the machine-config server.
    pub source: String,
    /// The machine-config server's CA certificate, as a data URL.
    pub ca_url: String,
}

/// The inputs of [`Profile::Node`].
#[derive(Clone, Serialize)]
pub struct Node {
    /// What to install and configure before the join.
    #[serde(skip)]
    pub preparation: Preparation,
    /// Whether the machine may reboot if the preparation needs it.
    #[serde(skip)]
    pub may_reboot: bool,
    /// The script that joins the machine to the cluster.
    #[serde(skip)]
    pub join: String,
    /// The script that cleans up after a failed join.
    #[serde(skip)]
    pub clear: String,
    /// The path of a file that exists once the node has its credentials.
    #[serde(skip)]
    pub credential: String,
    /// The version of Kubernetes or KubeEdge.
    pub version: String,
    /// `HOST:PORT` of the API server or of cloudcore.
    pub server: String,
    /// The SHA-256 hashes by which the server's CA is verified.
    pub ca_hashes: Vec<String>,
    /// The token with which the machine joins.
    pub token: String,
    /// The time at which the token expires.
    pub token_expires: String,
}
