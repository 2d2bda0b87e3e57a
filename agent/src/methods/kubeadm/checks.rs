//! The preflight checks that only kubeadm has.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::{CgroupDriver, JoinSettings};

use crate::host::{Membership, ServingCertificate, System};
use crate::methods::interface::Candidate;
use crate::methods::runtime::RuntimeChoice;
use crate::version;

/// Returns kubeadm's own checks of a host that is to join.
pub(super) fn before_join(candidate: &Candidate<'_>) -> Vec<Check> {
    let system = &candidate.facts.system;

    let mut checks = vec![swap(system), ip_forward(system)];
    checks.extend(cgroup_driver(candidate));
    checks.extend(version_skew(
        &candidate.cluster.kubernetes,
        system.version_of("kubelet"),
        system.version_of("kubeadm"),
    ));
    checks
}

/// Warns if the job is to approve CSRs but a joined host's kubelet will request no certificate.
///
/// Muster does not reconfigure a kubelet that has joined.
pub(super) fn serving_certificate(
    membership: &Membership,
    settings: &JoinSettings,
) -> Option<Check> {
    if !settings.approve_csrs || membership.serving_certificate != ServingCertificate::SelfSigned {
        return None;
    }
    Some(Check::warning(
        Code::CSR_NOT_ISSUED,
        "the kubelet signs its own serving certificate, and asks for none",
        "set serverTLSBootstrap: true in /var/lib/kubelet/config.yaml, restart the kubelet, and \
         join again",
    ))
}

/// Warns of swap. It does not fail, since the cluster's kubelet configuration may allow swap.
fn swap(system: &System) -> Check {
    let Some(device) = &system.swap else {
        return Check::passed(Code::HOST_SWAP, "swap is off");
    };
    Check::warning(
        Code::HOST_SWAP,
        format!("swap is on at {device}, and a kubelet refuses that unless failSwapOn is false"),
        "run `swapoff -a`, and take swap out of /etc/fstab",
    )
}

fn ip_forward(system: &System) -> Check {
    if system.forwards_ip {
        return Check::passed(Code::HOST_IP_FORWARD, "IP forwarding is on");
    }
    Check::failed(
        Code::HOST_IP_FORWARD,
        "IP forwarding is off",
        "put net.ipv4.ip_forward=1 in a file in /etc/sysctl.d, and run `sysctl --system`",
    )
}

/// Warns of a runtime that does not use the kubelet's default cgroup driver.
fn cgroup_driver(candidate: &Candidate<'_>) -> Option<Check> {
    let runtime = RuntimeChoice::Cri.runtime(candidate.facts, candidate.settings)?;
    if runtime.active_cgroup_driver()? != CgroupDriver::Cgroupfs {
        return None;
    }

    let message = format!(
        "{} uses the cgroup driver cgroupfs; with kubeadm's default of systemd, pods may keep \
         restarting",
        runtime.kind
    );
    Some(Check::warning(
        Code::HOST_CGROUP_DRIVER,
        message,
        "switch it to systemd; in containerd, SystemdCgroup = true",
    ))
}

/// Applies Kubernetes' version skew policy. Returns `None` if a version is not known.
fn version_skew(server: &str, kubelet: &str, kubeadm: &str) -> Option<Check> {
    let server_minor = version::minor(server)?;
    let kubelet_minor = version::minor(kubelet)?;
    let kubeadm_minor = version::minor(kubeadm)?;
    let max_behind = if kubelet_minor < 25 { 2 } else { 3 };

    let fix = format!("install kubeadm and the kubelet v1.{server_minor} on the host");
    let failed = |message: String| Check::failed(Code::VERSION_SKEW, message, &fix);

    let check = if kubelet_minor > server_minor {
        failed(format!(
            "the kubelet {kubelet} is newer than the API server {server}"
        ))
    } else if server_minor - kubelet_minor > max_behind {
        failed(format!(
            "the kubelet {kubelet} is more than {max_behind} releases behind the API server \
             {server}"
        ))
    } else if kubeadm_minor > server_minor + 1 {
        failed(format!(
            "kubeadm {kubeadm} does not work with an API server as old as {server}"
        ))
    } else if kubeadm_minor < server_minor {
        let message = format!(
            "kubeadm {kubeadm} is older than the API server {server}, and may not read the \
             cluster's configuration"
        );
        Check::warning(Code::VERSION_SKEW, message, &fix)
    } else {
        let message = format!("the kubelet {kubelet} suits the API server {server}");
        Check::passed(Code::VERSION_SKEW, message)
    };
    Some(check)
}

#[cfg(test)]
mod tests {
    use muster_messages::check::Outcome;

    use super::version_skew;

    fn outcome(server: u32, kubelet: u32, kubeadm: u32) -> Outcome {
        let version = |minor| format!("v1.{minor}.2");
        let check = version_skew(&version(server), &version(kubelet), &version(kubeadm));
        check.unwrap().outcome
    }

    #[test]
    fn the_kubelet_may_be_three_releases_behind_and_none_ahead() {
        assert_eq!(outcome(34, 34, 34), Outcome::Passed);
        assert_eq!(outcome(34, 31, 35), Outcome::Passed);
        assert_eq!(outcome(26, 24, 26), Outcome::Passed);

        assert_eq!(outcome(34, 35, 34), Outcome::Failed);
        assert_eq!(outcome(34, 30, 34), Outcome::Failed);
        assert_eq!(outcome(27, 24, 27), Outcome::Failed);
        assert_eq!(outcome(34, 34, 36), Outcome::Failed);

        assert_eq!(outcome(34, 33, 33), Outcome::Warning);
    }
}
