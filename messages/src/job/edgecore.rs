//! What a host's kubelet settings become in edgecore.yaml, since edgecore has no kubelet flags.

use super::target::HostSettings;
use crate::document::Problem;
use crate::value::{KeadmVersion, SettingValue};

/// The section of edgecore.yaml that holds the kubelet's configuration.
const SECTION: &str = "modules.edged.tailoredKubeletConfig";

/// The kubelet flags that edgecore has an equivalent for, each with its key in [`SECTION`].
const EQUIVALENTS: [(&str, &str); 11] = [
    ("cluster-dns", "clusterDNS"),
    ("cluster-domain", "clusterDomain"),
    ("container-log-max-files", "containerLogMaxFiles"),
    ("container-log-max-size", "containerLogMaxSize"),
    ("fail-swap-on", "failSwapOn"),
    ("image-gc-high-threshold", "imageGCHighThresholdPercent"),
    ("image-gc-low-threshold", "imageGCLowThresholdPercent"),
    ("max-pods", "maxPods"),
    ("pod-max-pids", "podPidsLimit"),
    ("resolv-conf", "resolvConf"),
    ("serialize-image-pulls", "serializeImagePulls"),
];

/// The first minor release whose `--set` converts a value to the type of such a key.
const FIRST_WITH_CONVERSION: u32 = 21;

impl HostSettings {
    /// Returns the paths and values in edgecore.yaml that stand for the kubelet's arguments.
    ///
    /// An argument that has no equivalent is left out; [`Self::problems_with`] reports it.
    pub fn edgecore_values(&self) -> impl Iterator<Item = (String, SettingValue)> {
        let arguments = self.kubelet_args.iter();
        arguments.filter_map(|(flag, value)| equivalent(flag, value).ok())
    }

    /// Returns a problem if this release of keadm can't apply the kubelet's arguments.
    pub fn problem_with_keadm(&self, version: &KeadmVersion) -> Option<Problem> {
        if self.kubelet_args.is_empty() || version.minor() >= FIRST_WITH_CONVERSION {
            return None;
        }
        let fix = format!(
            "keadm {version} can't set kubelet flags; use v1.{FIRST_WITH_CONVERSION} or later"
        );
        Some(Problem::new("kubeletArgs", fix))
    }

    /// Returns a problem for each setting that no release of keadm can apply.
    pub(super) fn keadm_problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();

        if !self.taints.is_empty() {
            let fix = "keadm can't set taints; use kubectl taint after the join";
            problems.push(Problem::new("taints", fix));
        }
        if let Some(node_ip) = &self.node_ip
            && node_ip.addresses().count() != 1
        {
            let fix = "with keadm, set exactly one of the host's addresses";
            problems.push(Problem::new("nodeIp", fix));
        }
        if !self.ignore_preflight_errors.is_empty() {
            let fix = "this applies only to kubeadm's checks; with keadm, use --waive to skip one \
                       of Muster's checks";
            problems.push(Problem::new("ignorePreflightErrors", fix));
        }

        for (flag, value) in &self.kubelet_args {
            if let Err(fix) = equivalent(flag, value) {
                problems.push(Problem::new(format!("kubeletArgs.{flag}"), fix));
            }
        }
        problems
    }
}

/// Returns the path and the value for one kubelet flag, or a message for the user.
fn equivalent(flag: &str, value: &str) -> Result<(String, SettingValue), String> {
    let Some((_, key)) = EQUIVALENTS.iter().find(|(known, _)| *known == flag) else {
        return Err(format!(
            "edgecore has no kubelet flags, and Muster knows no equivalent setting for this one; \
             if edgecore.yaml has a key for it, use --set {SECTION}.KEY=VALUE"
        ));
    };

    let value = match flag {
        "cluster-dns" if value.contains(':') => {
            return Err("keadm can't set a list of IPv6 addresses".to_owned());
        }
        "cluster-dns" => format!("{{{value}}}").parse::<SettingValue>(),
        _ => value.parse(),
    };
    let value = value.map_err(|error| error.to_string())?;
    Ok((format!("{SECTION}.{key}"), value))
}
