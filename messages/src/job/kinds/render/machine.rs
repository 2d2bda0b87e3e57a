//! The settings that each machine of a `Render` job has for itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::job::is_default;
use crate::job::target::HostSettings;
use crate::value::{
    Cidr, Interface, Ip, KubeadmCheck, KubeletArgs, Labels, NodeIp, NodeName, SiteName, Taint,
};

/// A machine that has yet to boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields, rename = "Blank")]
#[non_exhaustive]
pub struct RenderTarget {
    /// Its name, and its Node's.
    pub name: NodeName,
    /// The site that it belongs to. Its Node gets the label muster/site.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// Its Node's own labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Its Node's own taints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// Its static addresses. The default is what its image does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
    /// Its Node's address, or IPV4,IPV6 for dual stack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_ip: Option<NodeIp>,
    /// Its kubelet's own flags, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubelet_args: KubeletArgs,
    /// The names of kubeadm's checks that may fail on it, or all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_preflight_errors: Vec<KubeadmCheck>,
}

impl RenderTarget {
    /// Returns the machine's own settings, as a host of a join would have them.
    pub(super) fn own_settings(&self) -> HostSettings {
        HostSettings {
            labels: self.labels.clone(),
            taints: self.taints.clone(),
            node_ip: self.node_ip.clone(),
            kubelet_args: self.kubelet_args.clone(),
            ignore_preflight_errors: self.ignore_preflight_errors.clone(),
            ..HostSettings::default()
        }
    }
}

impl From<NodeName> for RenderTarget {
    fn from(name: NodeName) -> Self {
        Self {
            name,
            site: None,
            labels: Labels::new(),
            taints: Vec::new(),
            network: Network::default(),
            node_ip: None,
            kubelet_args: KubeletArgs::new(),
            ignore_preflight_errors: Vec::new(),
        }
    }
}

impl Read for RenderTarget {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let name = fields.required("name");
            let site = fields.optional("site");
            let network = fields.or_default("network");
            let labels = fields.or_default("labels");
            let taints = fields.or_default("taints");
            let node_ip = fields.optional("nodeIp");
            let kubelet_args = fields.or_default("kubeletArgs");
            let ignore_preflight_errors = fields.or_default("ignorePreflightErrors");
            Some(Self {
                name: name?,
                site,
                labels,
                taints,
                network,
                node_ip,
                kubelet_args,
                ignore_preflight_errors,
            })
        })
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

impl Read for Network {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                addresses: fields.or_default("addresses"),
                gateway: fields.optional("gateway"),
                dns: fields.or_default("dns"),
                interface: fields.optional("interface"),
            })
        })
    }
}
