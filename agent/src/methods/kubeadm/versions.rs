//! The checks of the versions of kubeadm, the kubelet and containerd against each other.

use muster_messages::check::Check;
use muster_messages::failure::Code;

use crate::version::{self, KUBELET_MAX_BEHIND};

/// The first minor release whose kubelet needs a call that only containerd 2 has.
const FIRST_TO_NEED_CONTAINERD_2: u32 = 38;
/// The first minor release whose kubelet needs version 1 of CRI, which came with containerd 1.6.
const FIRST_TO_NEED_CRI_V1: u32 = 26;

/// Checks containerd against the kubelet. Returns `None` if a version is not known.
pub(super) fn containerd(containerd: &str, kubelet: &str) -> Option<Check> {
    const CODE: Code = Code::HOST_RUNTIME_VERSION;
    let installed = version::numbers(containerd)?;
    let minor = version::minor(kubelet)?;

    // containerd's project tests each Kubernetes release with these releases and their later patches.
    let tested: &[[u32; 3]] = match minor {
        ..34 => &[[1, 6, 0]],
        34 => &[[1, 6, 39], [1, 7, 28]],
        35 => &[[1, 7, 28]],
        36.. => &[[2, 2, 0]],
    };
    let [major, newest_minor, patch] = *tested.last()?;
    let fix = format!(
        "install containerd {major}.{newest_minor}.{patch} or later, such as Docker's package containerd.io"
    );

    let required = match minor {
        ..FIRST_TO_NEED_CRI_V1 => return None,
        FIRST_TO_NEED_CRI_V1..FIRST_TO_NEED_CONTAINERD_2 => [1, 6, 0],
        FIRST_TO_NEED_CONTAINERD_2.. => [2, 0, 0],
    };
    if installed < required {
        let message = format!("the kubelet {kubelet} does not start with containerd {containerd}");
        return Some(Check::failed(CODE, message, fix));
    }

    let is_tested = |first: &[u32; 3]| installed[..2] == first[..2] && installed >= *first;
    if installed < *tested.last()? && !tested.iter().any(is_tested) {
        let message = format!(
            "containerd {containerd} is older than the version recommended for the kubelet \
             {kubelet}"
        );
        return Some(Check::warning(CODE, message, fix));
    }
    Some(Check::passed(
        CODE,
        format!("containerd {containerd} is compatible with the kubelet {kubelet}"),
    ))
}

/// Applies Kubernetes' version skew policy. Returns `None` if a version is not known.
pub(super) fn version_skew(server: &str, kubelet: &str, kubeadm: &str) -> Option<Check> {
    let server_minor = version::minor(server)?;
    let kubelet_minor = version::minor(kubelet)?;
    let kubeadm_minor = version::minor(kubeadm)?;
    let max_behind = if kubelet_minor < 25 {
        2
    } else {
        KUBELET_MAX_BEHIND
    };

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
    } else if kubeadm_minor > kubelet_minor + KUBELET_MAX_BEHIND {
        failed(format!(
            "the kubelet {kubelet} is more than {KUBELET_MAX_BEHIND} releases behind kubeadm \
             {kubeadm}"
        ))
    } else if kubeadm_minor < server_minor {
        let message = format!(
            "kubeadm {kubeadm} is older than the API server {server}, and may not read the \
             cluster's configuration"
        );
        Check::warning(Code::VERSION_SKEW, message, &fix)
    } else {
        let message = format!("the kubelet {kubelet} is compatible with the API server {server}");
        Check::passed(Code::VERSION_SKEW, message)
    };
    Some(check)
}

#[cfg(test)]
mod tests {
    use muster_messages::check::Outcome;

    use super::{containerd, version_skew};

    #[test]
    fn containerd_fails_below_what_the_kubelet_needs_and_warns_below_what_is_tested() {
        for (version, kubelet, expected) in [
            ("1.4.13~ds1", "v1.26.0", Outcome::Failed),
            ("v1.7.28", "v1.38.0", Outcome::Failed),
            ("1.6.20~ds1", "v1.34.3", Outcome::Warning),
            ("1.7.24~ds1", "v1.34.3", Outcome::Warning),
            ("v2.1.5", "v1.36.0", Outcome::Warning),
            ("1.6.39", "v1.34.3", Outcome::Passed),
            ("v2.0.0", "v1.35.0", Outcome::Passed),
            ("v2.2.1", "v1.38.0", Outcome::Passed),
        ] {
            let outcome = containerd(version, kubelet).unwrap().outcome;
            assert_eq!(outcome, expected, "{version} with {kubelet}");
        }
    }

    fn outcome(server: u32, kubelet: u32, kubeadm: u32) -> Outcome {
        let version = |minor| format!("v1.{minor}.2");
        let check = version_skew(&version(server), &version(kubelet), &version(kubeadm));
        check.unwrap().outcome
    }

    #[test]
    fn the_kubelet_may_be_three_releases_behind_and_none_ahead() {
        assert_eq!(outcome(34, 34, 34), Outcome::Passed);
        assert_eq!(outcome(34, 31, 34), Outcome::Passed);
        assert_eq!(outcome(26, 24, 26), Outcome::Passed);

        assert_eq!(outcome(34, 31, 35), Outcome::Failed);
        assert_eq!(outcome(34, 35, 34), Outcome::Failed);
        assert_eq!(outcome(34, 30, 34), Outcome::Failed);
        assert_eq!(outcome(27, 24, 27), Outcome::Failed);
        assert_eq!(outcome(34, 34, 36), Outcome::Failed);

        assert_eq!(outcome(34, 33, 33), Outcome::Warning);
    }
}
