//! Reads the release numbers of Kubernetes and KubeEdge, whose major version is always 1.

/// Returns the second and third numbers of `v1.MINOR.PATCH`, ignoring whatever follows them.
pub(crate) fn minor_and_patch(version: &str) -> Option<(u32, u32)> {
    let rest = version.trim().trim_start_matches('v').strip_prefix("1.")?;
    let mut numbers = rest.split(|c: char| !c.is_ascii_digit());

    let minor = numbers.next()?.parse().ok()?;
    let patch = numbers.next()?.parse().ok()?;
    Some((minor, patch))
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
