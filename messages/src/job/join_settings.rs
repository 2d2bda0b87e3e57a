//! The settings for joining a host, over SSH or from user-data.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::preparation::Preparation;
use crate::document::{Field, Fields, Problem, Read};
use crate::value::method::Method;
use crate::value::{
    HostPath, HostPort, ImageRepository, KeadmVersion, MirrorUrl, Namespace, Period,
    RuntimeEndpoint, SettingKey, SettingValue, SiteName, choice,
};

/// How the hosts of a job are joined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JoinSettings {
    /// Needed only where the cluster allows both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    /// How long a Node has to become Ready once the join command has ended. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_timeout: Option<Period>,
    /// Trusts a host whose key is not known yet. A changed key is still refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept_new_host_keys: bool,
    /// Approves the hosts' CSRs that pass every rule, and later their renewals; kubeadm only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve_csrs: bool,
    /// The container runtime's CRI socket. The default is the one found on the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_endpoint: Option<RuntimeEndpoint>,
    /// Installs and configures what the host lacks: containerd, and the kubelet or what edgecore
    /// needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install: bool,
    /// With install: uploads the kubelet and kubeadm as plain binaries, in place of their packages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes_binaries: bool,
    /// A mirror of dl.k8s.io/release for those binaries. The default is the agent's
    /// --kubernetes-from, else dl.k8s.io.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes_from: Option<MirrorUrl>,
    /// Logs in even to a recorded host whose Node is Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recheck: bool,
    /// Only in a dry run: checks each host as if the node that has its name had been removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub as_replacement: bool,
    /// Proxies and mirrors for installing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preparation: Preparation,
    /// Settings for keadm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keadm: Keadm,
    /// Settings for kubeadm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubeadm: Kubeadm,
    /// Secret values of keadm.set that the CLI has encrypted, each to its site's key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sealed_settings: BTreeMap<SiteName, String>,
}

impl JoinSettings {
    /// Returns the method that the job names, or else the one that it has settings for.
    pub fn chosen_method(&self) -> Option<Method> {
        let for_binaries = self.installs_binaries().then_some(Method::Kubeadm);
        let configured = || self.configured_methods().next().or(for_binaries);
        self.method.or_else(configured)
    }

    /// Returns the namespace in which cloudcore runs.
    pub fn kubeedge_namespace(&self) -> &str {
        self.keadm.namespace.as_deref().unwrap_or("kubeedge")
    }

    /// Returns how long a Node has to become Ready once the join command has ended.
    pub fn ready_timeout(&self) -> Period {
        self.ready_timeout.unwrap_or(Period::minutes(5))
    }

    /// Returns whether the kubelet and kubeadm are to be uploaded as plain binaries.
    pub fn installs_binaries(&self) -> bool {
        self.kubernetes_binaries || self.kubernetes_from.is_some()
    }

    /// Returns the methods whose own section has a setting.
    pub(super) fn configured_methods(&self) -> impl Iterator<Item = Method> {
        Method::ALL.iter().copied().filter(|method| match method {
            Method::Keadm => !is_default(&self.keadm),
            Method::Kubeadm => !is_default(&self.kubeadm),
        })
    }

    /// Reads only the method and the methods' own sections.
    pub(crate) fn read_methods(fields: &mut Fields<'_>) -> Self {
        Self {
            method: fields.optional("method"),
            keadm: fields.or_default("keadm"),
            kubeadm: fields.or_default("kubeadm"),
            ..Self::default()
        }
    }

    pub(super) fn read_from(fields: &mut Fields<'_>) -> Self {
        Self {
            ready_timeout: fields.optional("readyTimeout"),
            accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
            approve_csrs: fields.or_default("approveCsrs"),
            install: fields.or_default("install"),
            kubernetes_binaries: fields.or_default("kubernetesBinaries"),
            kubernetes_from: fields.optional("kubernetesFrom"),
            recheck: fields.or_default("recheck"),
            as_replacement: fields.or_default("asReplacement"),
            preparation: fields.or_default("preparation"),
            runtime_endpoint: fields.optional("runtimeEndpoint"),
            sealed_settings: fields.or_default("sealedSettings"),
            ..Self::read_methods(fields)
        }
    }
}

/// Settings for keadm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Keadm {
    /// The KubeEdge release to install. The default is cloudcore's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<KeadmVersion>,
    /// A mirror of KubeEdge's releases. The default is the agent's --keadm-from, else GitHub.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<MirrorUrl>,
    /// HOST:PORT at which hosts reach cloudcore. The default is found in the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloudcore: Option<HostPort>,
    /// The port at which cloudcore issues certificates. The default is found in the cluster, else
    /// 10002.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cert_port: Option<NonZeroU16>,
    /// The folder on the host for edgecore's certificate and key; v1.18 or later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cert_path: Option<HostPath>,
    /// cloudcore's namespace. The default is kubeedge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Namespace>,
    /// The default is the driver that the host's container runtime uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cgroup_driver: Option<CgroupDriver>,
    /// Where hosts pull KubeEdge's images from; v1.11 or later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_repository: Option<ImageRepository>,
    /// Neither pulls nor starts the MQTT broker, as releases up to v1.15 do by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_mqtt: bool,
    /// Values for edgecore.yaml, by path; v1.18 or later.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<SettingKey, SettingValue>,
}

impl Keadm {
    /// Returns a problem for each setting that this version of keadm has no flag for.
    pub fn problems_with(&self, version: &KeadmVersion) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut require = |field: &str, minor| {
            if version.minor() < minor {
                let fix = format!("keadm {version} does not support this; use v1.{minor} or later");
                problems.push(Problem::new(field, fix));
            }
        };

        if self.image_repository.is_some() {
            require("keadm.imageRepository", 11);
        }
        if self.cert_path.is_some() {
            require("keadm.certPath", 18);
        }
        if !self.set.is_empty() {
            require("keadm.set", 18);
        }
        problems
    }

    /// Returns the problems that can be found without knowing the cluster's version.
    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut problems = match &self.version {
            Some(version) => self.problems_with(version),
            None => Vec::new(),
        };

        for (path, value) in &self.set {
            if value.is_misread_as_map() {
                let fix = "a list item can't contain a colon, because keadm would read the list \
                           as a map {KEY:VALUE,...}; set each item separately, as PATH[0]=ITEM";
                problems.push(Problem::new(format!("keadm.set.{path}"), fix));
            }
        }
        problems
    }
}

impl Read for Keadm {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                version: fields.optional("version"),
                from: fields.optional("from"),
                cloudcore: fields.optional("cloudcore"),
                cert_port: fields.optional("certPort"),
                cert_path: fields.optional("certPath"),
                namespace: fields.optional("namespace"),
                cgroup_driver: fields.optional("cgroupDriver"),
                image_repository: fields.optional("imageRepository"),
                no_mqtt: fields.or_default("noMqtt"),
                set: fields.or_default("set"),
            })
        })
    }
}

choice!(
    /// How a container runtime manages cgroups.
    CgroupDriver, "a cgroup driver" {
        /// Through systemd.
        Systemd = "systemd",
        /// Directly.
        Cgroupfs = "cgroupfs",
    }
);

/// Settings for kubeadm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Kubeadm {
    /// HOST:PORT at which hosts first reach the API server. The default is the one in the
    /// cluster-info ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_server: Option<HostPort>,
}

impl Read for Kubeadm {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                api_server: fields.optional("apiServer"),
            })
        })
    }
}
