//! The preflight checks that only kubeadm has.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::{CgroupDriver, JoinSettings};

use super::waivers::FIRST_TO_REFUSE_CGROUP_V1;
use super::{node_ip, resolver, versions};
use crate::host::{Facts, Membership, Runtime, RuntimeKind, ServingCertificate, System};
use crate::methods::interface::Candidate;
use crate::methods::runtime::RuntimeChoice;
use crate::version;

/// Returns kubeadm's own checks of a host that is to join.
pub(super) fn before_join(candidate: &Candidate<'_>) -> Vec<Check> {
    let system = &candidate.facts.system;

    let mut checks = vec![swap(candidate), ip_forward(system)];
    checks.extend(kubelet_unit(candidate.facts));
    checks.extend(bridge_filter(system));
    checks.extend(cgroup_version(candidate));
    checks.extend(node_ip::checks(candidate));
    checks.extend(resolver::check(candidate));

    if let Some(runtime) = RuntimeChoice::Cri.runtime(candidate.facts, candidate.settings) {
        checks.extend(cgroup_driver(candidate, runtime));
        if runtime.kind == RuntimeKind::Containerd {
            let containerd = system.version_of("containerd");
            checks.extend(versions::containerd(
                containerd,
                candidate.kubelet_version(),
            ));
        }
    }
    checks.extend(versions::version_skew(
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
        "the kubelet uses a self-signed serving certificate, and does not request one",
        "set serverTLSBootstrap: true in /var/lib/kubelet/config.yaml, restart the kubelet, and \
         join again",
    ))
}

/// Checks that systemd can start the kubelet with the files that kubeadm writes.
fn kubelet_unit(facts: &Facts) -> Option<Check> {
    let unit = facts.service("kubelet");
    if unit.is_masked() {
        return Some(Check::failed(
            Code::HOST_SERVICE_DOWN,
            "kubelet.service is masked",
            "run `systemctl unmask kubelet` on the host",
        ));
    }

    let problem = if unit.is_missing() {
        "the host has a kubelet, but no kubelet.service"
    } else if unit.runs_directly("kubelet") && unit.kubelet_flag("bootstrap-kubeconfig").is_none() {
        "kubelet.service does not pass --bootstrap-kubeconfig, so kubeadm's drop-in \
         10-kubeadm.conf may be missing"
    } else {
        return None;
    };
    let fix = "reinstall the packages kubelet and kubeadm, which contain the unit and the drop-in";
    Some(Check::failed(Code::HOST_TOOL_MISSING, problem, fix))
}

/// Checks that swap is off now and after a reboot, unless the kubelet allows it.
fn swap(candidate: &Candidate<'_>) -> Check {
    const TURN_OFF: &str = "run `swapoff -a`, and remove swap from /etc/fstab";
    let system = &candidate.facts.system;
    let is_refused = match candidate.kubelet_flag("fail-swap-on") {
        Some(value) => Some(value != "false"),
        None => candidate
            .kubelet_config
            .map(|config| config.fail_swap_on != Some(false)),
    };

    match (&system.swap, &system.next_boot.swap_file) {
        (Some(device), _) if is_refused == Some(true) => Check::failed(
            Code::HOST_SWAP,
            format!("swap is on at {device}, and this cluster's kubelets do not start with swap"),
            TURN_OFF,
        ),
        (Some(device), _) => Check::warning(
            Code::HOST_SWAP,
            format!(
                "swap is on at {device}, and the kubelet does not start with swap unless \
                 failSwapOn is false"
            ),
            TURN_OFF,
        ),
        (None, Some(file)) if is_refused != Some(false) => Check::warning(
            Code::HOST_REBOOT,
            format!(
                "swap is off, but {file} turns it on at boot, and the kubelet then won't start"
            ),
            format!("remove swap from {file}, or add --install"),
        ),
        (None, _) => Check::passed(Code::HOST_SWAP, "swap is off"),
    }
}

fn ip_forward(system: &System) -> Check {
    if !system.forwards_ip {
        return Check::failed(
            Code::HOST_IP_FORWARD,
            "IP forwarding is off",
            "put net.ipv4.ip_forward=1 in a file in /etc/sysctl.d, and run `sysctl --system`",
        );
    }
    match &system.next_boot.forwarding_off_file {
        Some(file) => Check::warning(
            Code::HOST_REBOOT,
            format!("IP forwarding is on, but {file} turns it off at boot"),
            format!("set net.ipv4.ip_forward=1 in {file}"),
        ),
        None => Check::passed(Code::HOST_IP_FORWARD, "IP forwarding is on"),
    }
}

/// Checks for the module that kube-proxy and most network add-ons need.
fn bridge_filter(system: &System) -> Option<Check> {
    if !system
        .missing_modules
        .iter()
        .any(|name| name == "br_netfilter")
    {
        return system.next_boot.loses_br_netfilter.then(|| {
            Check::warning(
                Code::HOST_REBOOT,
                "the kernel module br_netfilter is loaded, but nothing loads it at boot",
                "run `echo br_netfilter >/etc/modules-load.d/br_netfilter.conf` on the host",
            )
        });
    }

    let kernel = &system.kernel;
    Some(Check::failed(
        Code::HOST_KERNEL,
        format!(
            "the kernel {kernel} does not have the br_netfilter module, which pod networking needs"
        ),
        format!(
            "install it: kernel-modules-extra-{kernel} on RHEL, linux-modules-extra-{kernel} on Ubuntu"
        ),
    ))
}

/// Fails on cgroup v1 with a kubelet that refuses it.
fn cgroup_version(candidate: &Candidate<'_>) -> Option<Check> {
    let kubelet = candidate.kubelet_version();
    if candidate.facts.system.has_cgroup_v2 || version::minor(kubelet)? < FIRST_TO_REFUSE_CGROUP_V1
    {
        return None;
    }
    Some(Check::failed(
        Code::HOST_CGROUPS,
        format!("the host uses cgroup v1, which kubeadm and the kubelet {kubelet} do not support"),
        "add systemd.unified_cgroup_hierarchy=1 to the kernel's command line, and reboot",
    ))
}

/// Warns of a runtime that does not use the kubelet's cgroup driver.
fn cgroup_driver(candidate: &Candidate<'_>, runtime: &Runtime) -> Option<Check> {
    let driver = runtime.active_cgroup_driver()?;
    let configured = candidate
        .kubelet_config
        .and_then(|config| config.cgroup_driver);
    let flag = candidate
        .kubelet_flag("cgroup-driver")
        .and_then(|value| value.parse().ok());
    let kubelets = flag.or(configured).unwrap_or(CgroupDriver::Systemd);

    // From these releases on, the kubelet asks the runtime for its driver.
    let containerd = version::numbers(candidate.facts.system.version_of("containerd"));
    let is_asked = runtime.kind == RuntimeKind::Containerd
        && containerd >= Some([2, 0, 0])
        && version::minor(candidate.kubelet_version()) >= Some(31);
    if driver == kubelets || is_asked {
        return None;
    }

    let name = runtime.kind;
    let is_systemd = kubelets == CgroupDriver::Systemd;
    let origin = if is_systemd {
        "kubeadm's default"
    } else {
        "the kubelet's setting"
    };
    Some(Check::warning(
        Code::HOST_CGROUP_DRIVER,
        format!(
            "{name} uses the cgroup driver {driver}; with {origin} of {kubelets}, pods may keep restarting"
        ),
        format!(
            "change the runtime's cgroup driver to {kubelets}; in containerd, set SystemdCgroup = \
             {is_systemd}"
        ),
    ))
}
