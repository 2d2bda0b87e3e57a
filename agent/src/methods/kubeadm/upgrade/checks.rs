//! The checks of the target version against the node, its host and the control plane.

use muster_messages::check::Check;
use muster_messages::failure::Code;

use crate::methods::kubeadm::waivers::FIRST_TO_REFUSE_CGROUP_V1;
use crate::version::{self, KUBELET_MAX_BEHIND};

/// KubeEdge's releases have numbers that Kubernetes had years ago, up to about this minor.
const LAST_KUBEEDGE_MINOR: u32 = 25;

/// Applies the version skew policy to a kubelet's move. Returns `None` if a version is not known.
pub(super) fn skew(server: &str, from: &str, to: &str) -> Option<Check> {
    const CODE: Code = Code::UPGRADE_SKEW;
    let server_minor = version::minor(server)?;
    let from_minor = version::minor(from)?;
    let to_minor = version::minor(to)?;

    let check = if to_minor <= LAST_KUBEEDGE_MINOR && to_minor + KUBELET_MAX_BEHIND < from_minor {
        Check::failed(
            CODE,
            format!("{to} looks like a KubeEdge release, but the node was joined with kubeadm"),
            format!(
                "pass a Kubernetes release, such as --to {server}, and upgrade KubeEdge nodes in \
                 a job of their own"
            ),
        )
    } else if version::numbers(to) > version::numbers(server) {
        Check::failed(
            CODE,
            format!("the kubelet {to} would be newer than the API server {server}"),
            format!("upgrade the control plane to {to} first"),
        )
    } else if to_minor > from_minor + 1 {
        let next = from_minor + 1;
        Check::failed(
            CODE,
            format!("kubeadm can't skip a minor release, as from v1.{from_minor} to v1.{to_minor}"),
            format!(
                "upgrade to v1.{next} first, or run `muster leave` and then `muster join --install`"
            ),
        )
    } else if to_minor < server_minor {
        Check::warning(
            CODE,
            format!(
                "kubeadm {to} is older than the API server {server}, and may not read the \
                 cluster's configuration"
            ),
            "if the upgrade fails, run `muster leave` and then `muster join --install`",
        )
    } else {
        let message = format!("the kubelet {to} is compatible with the API server {server}");
        Check::passed(CODE, message)
    };
    Some(check)
}

/// Fails if the kubelet on the disk is not the one that runs, since a rollback restores the former.
pub(super) fn installed_version(installed: &str, running: &str) -> Option<Check> {
    if version::numbers(installed)? == version::numbers(running)? {
        return None;
    }
    Some(Check::failed(
        Code::UPGRADE_UNSUPPORTED_HOST,
        format!(
            "the Node runs the kubelet {running}, but {installed} is installed, so a rollback \
             could not restore it"
        ),
        format!("install the kubelet {running} again, or restart the kubelet"),
    ))
}

/// Returns whether the release `to` refuses a host's cgroups unless it is told to accept them.
pub(super) fn refuses_cgroups(has_cgroup_v2: bool, to: &str) -> bool {
    !has_cgroup_v2 && version::minor(to) >= Some(FIRST_TO_REFUSE_CGROUP_V1)
}

/// Checks the cgroup version. `accepts_v1` is whether the kubelet has `failCgroupV1: false`.
pub(super) fn cgroups(has_cgroup_v2: bool, accepts_v1: bool, to: &str) -> Check {
    const CODE: Code = Code::HOST_CGROUPS;
    const FIX: &str =
        "add systemd.unified_cgroup_hierarchy=1 to the kernel's command line, and reboot";

    if !refuses_cgroups(has_cgroup_v2, to) {
        let version = if has_cgroup_v2 { "v2" } else { "v1" };
        Check::passed(CODE, format!("the kubelet {to} supports cgroup {version}"))
    } else if accepts_v1 {
        let message = format!("the host uses cgroup v1, which is deprecated in the kubelet {to}");
        Check::warning(CODE, message, FIX)
    } else {
        Check::failed(
            CODE,
            format!("the host uses cgroup v1, on which the kubelet {to} does not start"),
            format!("{FIX}; or set failCgroupV1: false in the kubelet's settings"),
        )
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::check::Outcome::{Failed, Passed, Warning};

    use super::*;

    #[test]
    fn a_kubelet_moves_one_minor_release_at_most_and_never_past_the_api_server() {
        for (from, to, outcome, words) in [
            ("v1.33.4", "v1.34.3", Passed, "compatible"),
            ("v1.34.0", "v1.34.1", Passed, "compatible"),
            ("v1.32.0", "v1.33.4", Warning, "older than the API server"),
            (
                "v1.34.0",
                "v1.34.4",
                Failed,
                "control plane to v1.34.4 first",
            ),
            (
                "v1.34.0",
                "v1.35.0",
                Failed,
                "control plane to v1.35.0 first",
            ),
            (
                "v1.32.9",
                "v1.34.3",
                Failed,
                "v1.33 first, or run `muster leave`",
            ),
            ("v1.34.0", "v1.23.1", Failed, "KubeEdge"),
        ] {
            let check = skew("v1.34.3", from, to).unwrap();
            assert_eq!(check.outcome, outcome, "{from} to {to}");
            let text = format!("{} {}", check.message, check.fix);
            assert!(text.contains(words), "{text}");
        }
    }

    #[test]
    fn hosts_that_skip_the_same_release_have_the_same_message() {
        assert_eq!(
            skew("v1.34.3", "v1.32.1", "v1.34.3"),
            skew("v1.34.3", "v1.32.9", "v1.34.3")
        );
    }

    #[test]
    fn cgroup_v1_needs_consent_from_the_release_that_refuses_it() {
        assert_eq!(cgroups(false, false, "v1.34.3").outcome, Passed);
        assert_eq!(cgroups(true, false, "v1.35.0").outcome, Passed);
        assert_eq!(cgroups(false, false, "v1.35.0").outcome, Failed);
        assert_eq!(cgroups(false, true, "v1.35.0").outcome, Warning);
    }

    #[test]
    fn a_kubelet_that_was_replaced_but_not_restarted_is_refused() {
        assert!(installed_version("v1.34.0", "v1.34.0").is_none());
        assert!(installed_version("v1.34.3", "v1.34.0").is_some());
    }
}
