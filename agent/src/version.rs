//! Reads release numbers. The major version of Kubernetes and KubeEdge is always 1.

/// By how many minor versions a kubelet from v1.25 on may be older than the API server and kubeadm.
pub(crate) const KUBELET_MAX_BEHIND: u32 = 3;

/// Returns the numbers of `vMAJOR.MINOR.PATCH`, ignoring whatever follows them.
pub(crate) fn numbers(version: &str) -> Option<[u32; 3]> {
    let text = version.trim().trim_start_matches('v');
    let mut numbers = text.split(|c: char| !c.is_ascii_digit());
    let mut next = || numbers.next()?.parse().ok();
    Some([next()?, next()?, next()?])
}

/// Returns the second and third numbers of `v1.MINOR.PATCH`.
pub(crate) fn minor_and_patch(version: &str) -> Option<(u32, u32)> {
    match numbers(version)? {
        [1, minor, patch] => Some((minor, patch)),
        _ => None,
    }
}

/// Returns the second number of `v1.MINOR.PATCH`.
pub(crate) fn minor(version: &str) -> Option<u32> {
    minor_and_patch(version).map(|(minor, _)| minor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_suffix_is_ignored() {
        assert_eq!(minor_and_patch("v1.30.4-eks-a737599"), Some((30, 4)));
        assert_eq!(minor_and_patch("1.9.11+k3s1"), Some((9, 11)));
        assert_eq!(minor_and_patch("v2.0.0"), None);
        assert_eq!(minor_and_patch("latest"), None);
    }
}
