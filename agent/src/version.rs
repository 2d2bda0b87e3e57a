//! Release numbers, as far as Muster compares them.

/// The second and third numbers of `v1.MINOR.PATCH`, whatever follows them.
pub(crate) fn minor_and_patch(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version
        .trim()
        .trim_start_matches('v')
        .strip_prefix("1.")?
        .split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

pub(crate) fn minor(version: &str) -> Option<u32> {
    minor_and_patch(version).map(|(minor, _)| minor)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_vendors_suffix_is_ignored() {
        let read =
            ["v1.30.4-eks-a737599", "1.9.11+k3s1", "v2.0.0", "latest"].map(super::minor_and_patch);
        assert_eq!(read, [Some((30, 4)), Some((9, 11)), None, None]);
    }
}
