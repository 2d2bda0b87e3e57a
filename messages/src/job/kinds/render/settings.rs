//! The settings that all machines of a `Render` job share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::machine::RenderTarget;
use crate::document::{Field, Fields, Read};
use crate::job::is_default;
use crate::job::join_settings::{JoinSettings, Keadm, Kubeadm};
use crate::job::preparation::Preparation;
use crate::job::target::HostSettings;
use crate::value::method::Method;
use crate::value::{
    FileMode, HostPath, Image, Ip, KubeadmCheck, KubeletArgs, Labels, MirrorUrl, Namespace, Period,
    Release, RuntimeEndpoint, ShellCommand, SshKey, Taint, choice,
};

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
    /// A public key of the CLI. With it, the user-data is encrypted to that key and no Secret is
    /// made.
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
    /// Flags for their kubelets, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubelet_args: KubeletArgs,
    /// The names of kubeadm's checks that may fail, or all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_preflight_errors: Vec<KubeadmCheck>,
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
    /// Commands and secret values of keadm.set that the CLI has encrypted to the cluster's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_settings: Option<String>,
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
    /// Returns the settings of the equivalent join over SSH, or `None` for an OpenShift profile.
    pub fn as_join(&self) -> Option<JoinSettings> {
        Some(JoinSettings {
            method: Some(self.profile.method()?),
            keadm: self.keadm.clone(),
            kubeadm: self.kubeadm.clone(),
            install: !self.no_install,
            preparation: self.preparation.clone(),
            runtime_endpoint: self.runtime_endpoint.clone(),
            ..JoinSettings::default()
        })
    }

    /// Returns a machine's own settings, merged over those that all machines have.
    pub fn host_settings(&self, machine: &RenderTarget) -> HostSettings {
        machine.own_settings().or(&self.shared_settings())
    }

    /// Returns the host settings that all machines have.
    pub(super) fn shared_settings(&self) -> HostSettings {
        HostSettings {
            labels: self.labels.clone(),
            taints: self.taints.clone(),
            kubelet_args: self.kubelet_args.clone(),
            ignore_preflight_errors: self.ignore_preflight_errors.clone(),
            ..HostSettings::default()
        }
    }

    pub(super) fn read_from(fields: &mut Fields<'_>, profile: Profile) -> Self {
        Self {
            profile,
            namespace: fields.optional("namespace"),
            recipient: fields.optional("recipient"),
            gzip: fields.or_default("gzip"),
            cloud_provider: fields.optional("cloudProvider"),
            upgrade: fields.or_default("upgrade"),
            ssh_keys: fields.or_default("sshKeys"),
            labels: fields.or_default("labels"),
            taints: fields.or_default("taints"),
            kubelet_args: fields.or_default("kubeletArgs"),
            ignore_preflight_errors: fields.or_default("ignorePreflightErrors"),
            files: fields.or_default("files"),
            commands: fields.or_default("commands"),
            template: fields.optional("template"),
            sealed_inputs: fields.optional("sealedInputs"),
            sealed_settings: fields.optional("sealedSettings"),
            token_ttl: fields.optional("tokenTtl"),
            no_install: fields.or_default("noInstall"),
            preparation: fields.or_default("preparation"),
            runtime_endpoint: fields.optional("runtimeEndpoint"),
            keadm: fields.or_default("keadm"),
            kubeadm: fields.or_default("kubeadm"),
            openshift: fields.or_default("openshift"),
        }
    }
}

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
    /// Returns the method by which the machine joins, or `None` for OpenShift's own way.
    pub(super) fn method(self) -> Option<Method> {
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

impl Read for ExtraFile {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let path = fields.required("path");
            let content = fields.required("content");
            let base64 = fields.or_default("base64");
            let mode = fields.optional("mode");
            Some(Self {
                path: path?,
                content: content?,
                base64,
                mode,
            })
        })
    }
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

impl Read for Openshift {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                pool: fields.optional("pool"),
                config_server: fields.optional("configServer"),
                version: fields.optional("version"),
                dns: fields.or_default("dns"),
                hyperkube_image: fields.optional("hyperkubeImage"),
                crio_rpm: fields.optional("crioRpm"),
                keep_selinux: fields.or_default("keepSelinux"),
                keep_firewalld: fields.or_default("keepFirewalld"),
            })
        })
    }
}
