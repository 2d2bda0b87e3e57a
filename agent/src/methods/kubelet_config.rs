//! The settings that a cluster gives to every kubelet, where they depend on the host.

use muster_messages::job::CgroupDriver;
use serde::Deserialize;

/// The fields of a KubeletConfiguration that the preflight needs. `None` is the kubelet's default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KubeletConfig {
    pub(crate) resolv_conf: Option<String>,
    pub(crate) fail_swap_on: Option<bool>,
    pub(crate) cgroup_driver: Option<CgroupDriver>,
}

impl KubeletConfig {
    /// Parses the YAML in the ConfigMap `kubelet-config`.
    pub(crate) fn parse(yaml: &str) -> Option<Self> {
        serde_saphyr::from_str(yaml).ok()
    }
}
