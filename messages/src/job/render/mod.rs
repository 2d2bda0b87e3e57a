//! The `Render` job.

mod read;
mod rules;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use read::read;
pub(super) use rules::check;

use super::{
    Common, HostSettings, JoinSettings, Keadm, Kubeadm, Method, Preparation, Target, is_default,
};
use crate::value::{
    Cidr, FileMode, HostPath, Image, Interface, Ip, Labels, MirrorUrl, Namespace, NodeName, Period,
    Release, RuntimeEndpoint, ShellCommand, SshKey, Taint, choice,
};

choice!(
    /// What a machine becomes.
    #[derive(Default)]
    Profile, "a profile" {
        /// A worker that joins with kubeadm.
        #[default]
        Kubeadm = "kubeadm",
        /// A KubeEdge node.
        Keadm = "keadm",
        /// A worker for today's OpenShift, through Ignition.
        Openshift = "openshift",
        /// A CentOS 7 worker for OpenShift 4.1 or 4.2.
        OpenshiftLegacy = "openshift-legacy",
    }
);

impl Profile {
    fn method(self) -> Option<Method> {
        match self {
            Self::Kubeadm => Some(Method::Kubeadm),
            Self::Keadm => Some(Method::Keadm),
            Self::Openshift | Self::OpenshiftLegacy => None,
        }
    }
}

choice!(
    /// Where a machine runs.
    Cloud, "a cloud provider" {
        /// Amazon EC2.
        Aws = "aws",
        /// Microsoft Azure.
        Azure = "azure",
        /// DigitalOcean.
        Digitalocean = "digitalocean",
        /// Google Compute Engine.
        Gce = "gce",
        /// Hetzner Cloud.
        Hetzner = "hetzner",
        /// KubeVirt.
        Kubevirt = "kubevirt",
        /// Linode.
        Linode = "linode",
        /// OpenStack.
        Openstack = "openstack",
        /// Equinix Metal.
        Packet = "packet",
        /// VMware vSphere.
        Vsphere = "vsphere",
        /// Alibaba Cloud.
        Alibaba = "alibaba",
        /// Anexia.
        Anexia = "anexia",
        /// Scaleway.
        Scaleway = "scaleway",
        /// No real cloud.
        Fake = "fake",
    }
);

/// Makes machines' first-boot user-data, and stores each in a Secret named after its machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Render {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// What the machines have in common.
    #[serde(flatten)]
    pub settings: RenderSettings,
    /// The machines.
    #[schemars(length(min = 1))]
    pub machines: Vec<Blank>,
}

impl Render {
    pub(super) fn targets(&self) -> Vec<Target> {
        self.machines
            .iter()
            .map(|machine| Target::named(&machine.name, self.common.default_site()))
            .collect()
    }
}

/// What the machines of a job have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RenderSettings {
    /// What they become.
    pub profile: Profile,
    /// The Secrets' namespace. The default is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Namespace>,
    /// A public key of the CLI. With it, the user-data is encrypted to that key and no Secret is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipient: Option<String>,
    /// Compresses the user-data; only with a recipient.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gzip: bool,
    /// Their cloud, whose limit on the size is checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud_provider: Option<Cloud>,
    /// Upgrades all packages first, and reboots if that needs it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade: bool,
    /// Lines for the default user's authorized_keys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ssh_keys: Vec<SshKey>,
    /// Their Nodes' labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Their Nodes' taints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Further files. The job is stored, so they should hold no secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<ExtraFile>,
    /// Commands for sh, which run before the set-up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commands: Vec<ShellCommand>,
    /// A Tera template, in place of the profile's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Files and credentials that the CLI has encrypted to the cluster's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_inputs: Option<String>,
    /// How long each machine's bootstrap token lasts. The default is 24h.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_ttl: Option<Period>,
    /// Installs no package, for images that have them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_install: bool,
    /// Proxies and mirrors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preparation: Preparation,
    /// The CRI socket of the image's own runtime, in place of containerd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_endpoint: Option<RuntimeEndpoint>,
    /// Settings for keadm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keadm: Keadm,
    /// Settings for kubeadm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubeadm: Kubeadm,
    /// Settings for the two OpenShift profiles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub openshift: Openshift,
}

impl RenderSettings {
    /// The same as a join would have it; `None` for OpenShift.
    pub fn as_join(&self) -> Option<JoinSettings> {
        let method = self.profile.method()?;
        let Self {
            keadm,
            kubeadm,
            preparation,
            runtime_endpoint,
            ..
        } = self.clone();
        let install = !self.no_install;
        Some(JoinSettings {
            method: Some(method),
            keadm,
            kubeadm,
            install,
            preparation,
            runtime_endpoint,
            ..JoinSettings::default()
        })
    }

    /// A machine's labels and taints, with those that all have.
    pub fn host_settings(&self, machine: &Blank) -> HostSettings {
        marks(&machine.labels, &machine.taints).or(&marks(&self.labels, &self.taints))
    }
}

fn marks(labels: &Labels, taints: &[Taint]) -> HostSettings {
    HostSettings {
        labels: labels.clone(),
        taints: taints.to_vec(),
        ..HostSettings::default()
    }
}

/// A machine that has yet to boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Blank {
    /// Its name, and its Node's.
    pub name: NodeName,
    /// Its Node's own labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Its Node's own taints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Its static addresses. The default is what its image does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
}

impl From<NodeName> for Blank {
    fn from(name: NodeName) -> Self {
        Self {
            name,
            labels: Labels::new(),
            taints: Vec::new(),
            network: Network::default(),
        }
    }
}

/// Static addresses for one interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Network {
    /// Each with its prefix length.
    #[serde(default, skip_serializing_if = "is_default")]
    pub addresses: Vec<Cidr>,
    /// The default route.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Ip>,
    /// Name servers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dns: Vec<Ip>,
    /// The default is the machine's first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interface: Option<Interface>,
}

/// A file to write on each machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct ExtraFile {
    /// Its path.
    pub path: HostPath,
    /// Its content.
    pub content: String,
    /// Whether that is in base64.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base64: bool,
    /// Its mode, in octal. The default is 0600.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<FileMode>,
}

/// Settings for the two OpenShift profiles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Openshift {
    /// openshift: the machine config pool. The default is worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Namespace>,
    /// openshift: the machine-config server's URL, in place of the one that the cluster has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_server: Option<MirrorUrl>,
    /// openshift-legacy: OpenShift's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Release>,
    /// openshift-legacy: the cluster's name servers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dns: Vec<Ip>,
    /// openshift-legacy: the image that holds hyperkube. The default is OKD's for that version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hyperkube_image: Option<Image>,
    /// openshift-legacy: CRI-O's package. The default is 1.13.11 for CentOS 7 on x86-64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crio_rpm: Option<MirrorUrl>,
    /// openshift-legacy: does not make SELinux permissive.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_selinux: bool,
    /// openshift-legacy: does not turn firewalld off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_firewalld: bool,
}
