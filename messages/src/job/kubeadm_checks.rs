//! Which of kubeadm's preflight checks test the same things as Muster's.

use super::target::HostSettings;
use crate::check::Waiver;
use crate::value::KubeadmCheck;

/// Each waivable code, with the names of kubeadm's checks that fail for the same cause.
const SAME_CAUSE: [(&str, &[&str]); 9] = [
    ("host.cgroups", &["SystemVerification"]),
    ("host.cri", &["CRI"]),
    (
        "host.ip_forward",
        &[
            "FileContent--proc-sys-net-ipv4-ip_forward",
            "FileContent--proc-sys-net-ipv6-conf-default-forwarding",
        ],
    ),
    (
        "host.kernel",
        &[
            "SystemVerification",
            "FileContent--proc-sys-net-bridge-bridge-nf-call-iptables",
            "FileContent--proc-sys-net-bridge-bridge-nf-call-ip6tables",
        ],
    ),
    ("host.kubelet_running", &["Port-10250"]),
    ("host.runtime_version", &["ContainerRuntimeVersion"]),
    ("host.swap", &["Swap"]),
    (
        TOOL_MISSING,
        &[
            "FileExisting-conntrack",
            "FileExisting-cp",
            "FileExisting-crictl",
            "FileExisting-ip",
            "FileExisting-iptables",
            "FileExisting-losetup",
            "FileExisting-mount",
            "FileExisting-nsenter",
        ],
    ),
    ("version.skew", &["KubeletVersion"]),
];

/// Muster's check also covers kubeadm itself, so ignoring one of kubeadm's does not waive it.
const TOOL_MISSING: &str = "host.tool_missing";

impl Waiver {
    /// Returns the names of kubeadm's checks that would stop the join in spite of this waiver.
    pub fn kubeadm_checks(&self) -> &'static [&'static str] {
        let row = SAME_CAUSE.iter().find(|(code, _)| *code == &**self);
        row.map_or(&[], |(_, names)| names)
    }
}

impl HostSettings {
    /// Returns the waivers for Muster's own versions of the checks that kubeadm is to ignore.
    pub(super) fn implied_waivers(&self) -> Vec<Waiver> {
        let is_ignored = |name: &&str| {
            let matches = |given: &KubeadmCheck| given.is_all() || given.eq_ignore_ascii_case(name);
            self.ignore_preflight_errors.iter().any(matches)
        };

        SAME_CAUSE
            .iter()
            .filter(|(code, names)| *code != TOOL_MISSING && names.iter().any(is_ignored))
            .filter_map(|(code, _)| code.parse().ok())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn implied_by(name: &str) -> Vec<String> {
        let settings = HostSettings {
            ignore_preflight_errors: vec![name.parse().unwrap()],
            ..HostSettings::default()
        };
        let waivers = settings.implied_waivers();
        waivers.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn ignoring_one_of_kubeadms_checks_waives_musters_own() {
        assert_eq!(implied_by("swap"), ["host.swap"]);
        assert_eq!(implied_by("FileExisting-conntrack"), [""; 0]);
        assert_eq!(implied_by("all").len(), SAME_CAUSE.len() - 1);
    }
}
