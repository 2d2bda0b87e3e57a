//! The `Join` job.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Host, HostSettings, Preparation, Roster, is_default};
use crate::value::{
    HostPath, HostPort, ImageRepository, KeadmVersion, MirrorUrl, Namespace, Period,
    RuntimeEndpoint, SettingKey, SettingValue, choice,
};

choice!(
    /// The program that joins a host.
    Method, "a way to join" {
        /// KubeEdge's keadm, for an edge node.
        Keadm = "keadm",
        /// Kubernetes' kubeadm, for a worker node.
        Kubeadm = "kubeadm",
    }
);

impl Method {
    /// The systemd service that keeps such a node in its cluster.
    pub fn service(self) -> &'static str {
        match self {
            Self::Keadm => "edgecore",
            Self::Kubeadm => "kubelet",
        }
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

/// Joins hosts over SSH and waits until their Nodes are Ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Join {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How the hosts are joined.
    #[serde(flatten)]
    pub settings: JoinSettings,
    /// Settings for every host that lacks its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: HostSettings,
    /// The hosts to join.
    #[schemars(length(min = 1))]
    pub hosts: Vec<Host>,
}

impl Join {
    pub(super) fn roster(&self) -> Roster<'_> {
        Roster {
            common: &self.common,
            defaults: &self.defaults,
            hosts: &self.hosts,
        }
    }
}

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
    /// Installs and configures what the host lacks: containerd, and the kubelet or what edgecore needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install: bool,
    /// Logs in even to a recorded host whose Node is Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recheck: bool,
    /// Proxies and mirrors for installing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preparation: Preparation,
    /// Settings for keadm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keadm: Keadm,
    /// Settings for kubeadm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubeadm: Kubeadm,
}

impl JoinSettings {
    /// The method that the job names, or implies by the one that it has settings for.
    pub fn chosen_method(&self) -> Option<Method> {
        let implied = [
            (Method::Keadm, is_default(&self.keadm)),
            (Method::Kubeadm, is_default(&self.kubeadm)),
        ];
        self.method.or_else(|| {
            implied
                .into_iter()
                .find_map(|(method, unset)| (!unset).then_some(method))
        })
    }

    /// cloudcore's namespace.
    pub fn kubeedge_namespace(&self) -> &str {
        self.keadm.namespace.as_deref().unwrap_or("kubeedge")
    }

    /// How long a Node has to become Ready once the join command has ended.
    pub fn ready_timeout(&self) -> Period {
        self.ready_timeout.unwrap_or(Period::minutes(5))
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
    /// The port at which cloudcore issues certificates. The default is found in the cluster, else 10002.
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
    /// Values for edgecore.yaml, by path; v1.18 or later.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<SettingKey, SettingValue>,
}

/// Settings for kubeadm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Kubeadm {
    /// HOST:PORT at which hosts first reach the API server. The default is the one in the cluster-info ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_server: Option<HostPort>,
}
