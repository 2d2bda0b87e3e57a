//! Compares lists of packages, and puts the differences into words.

use std::collections::BTreeMap;

use muster_messages::job::PackageChange;

use crate::runtime::one_line;

/// The packages that a patch never changes, as patterns for apt and dnf.
///
/// The last covers `kubernetes-cni`, and the distributions' own packages such as `kubernetes1.34`.
pub(super) const KUBERNETES: [&str; 5] =
    ["kubelet", "kubeadm", "kubectl", "cri-tools*", "kubernetes*"];

/// The longest name or version that is kept whole.
const MAX_CHARS: usize = 200;
/// How many packages a message names.
const NAMED: usize = 5;

/// Returns whether a package is one of [`KUBERNETES`]. Its name may end in an architecture.
pub(super) fn is_kubernetes(package: &str) -> bool {
    let name = package.split([':', '.']).next().unwrap_or(package);
    KUBERNETES
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == *pattern,
        })
}

/// Builds a change from text that a host has printed, with each value cut to one short line.
pub(super) fn change(name: &str, from: Option<&str>, to: Option<&str>) -> PackageChange {
    let clean = |text| one_line(text, MAX_CHARS);

    let mut change = PackageChange::default();
    change.name = clean(name);
    change.from = from.map(clean);
    change.to = to.map(clean);
    change
}

/// Pairs the lines `NAME VERSION` that have gone with those that are new, in order of name.
///
/// A name can occur twice on one side, since rpm keeps several kernels.
pub(super) fn compare<'a>(
    gone: impl Iterator<Item = &'a str>,
    new: impl Iterator<Item = &'a str>,
) -> Vec<PackageChange> {
    let mut versions: BTreeMap<&str, (Vec<&str>, Vec<&str>)> = BTreeMap::new();
    for (name, version) in gone.filter_map(|line| line.split_once(' ')) {
        versions.entry(name).or_default().0.push(version);
    }
    for (name, version) in new.filter_map(|line| line.split_once(' ')) {
        versions.entry(name).or_default().1.push(version);
    }

    let mut changes = Vec::new();
    for (name, (from, to)) in versions {
        for index in 0..from.len().max(to.len()) {
            let from = from.get(index).copied();
            changes.push(change(name, from, to.get(index).copied()));
        }
    }
    changes
}

/// Describes a pending change as a step of a dry run.
pub(super) fn step(change: &PackageChange) -> String {
    let name = &change.name;
    match (&change.from, &change.to) {
        (Some(from), Some(to)) => format!("update {name} from {from} to {to}"),
        (None, Some(to)) => format!("install {name} {to}"),
        (Some(from), None) => format!("remove {name} {from}"),
        (None, None) => format!("remove {name}"),
    }
}

/// Counts and names the changed packages, as in "2 packages (bash, curl)".
pub(super) fn summary(changes: &[PackageChange]) -> String {
    let names: Vec<_> = changes.iter().map(|change| change.name.as_str()).collect();
    match names.len() {
        0 => "no package".to_owned(),
        1 => format!("1 package ({})", first_few(&names)),
        count => format!("{count} packages ({})", first_few(&names)),
    }
}

/// Lists the first few names, and counts the rest.
pub(super) fn first_few(names: &[impl AsRef<str>]) -> String {
    let named: Vec<_> = names.iter().take(NAMED).map(AsRef::as_ref).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubernetes_packages_are_known_under_each_systems_names() {
        for name in [
            "kubelet",
            "kubeadm.x86_64",
            "kubectl:i386",
            "kubernetes-cni",
            "kubernetes1.34-client.aarch64",
            "cri-tools1.34.x86_64",
        ] {
            assert!(is_kubernetes(name), "{name}");
        }
        for name in ["kubectx", "kubelet-exporter", "python3-kubernetes", "cri-o"] {
            assert!(!is_kubernetes(name), "{name}");
        }
    }

    #[test]
    fn versions_are_paired_by_name_and_none_is_lost() {
        let gone = ["zlib 1", "kernel 5", "old 3"];
        let new = ["kernel 7", "kernel 8", "added 1:2", "zlib 2"];

        let changes = compare(gone.into_iter(), new.into_iter());

        assert_eq!(
            changes.iter().map(step).collect::<Vec<_>>(),
            [
                "install added 1:2",
                "update kernel from 5 to 7",
                "install kernel 8",
                "remove old 3",
                "update zlib from 1 to 2",
            ]
        );
    }

    #[test]
    fn a_summary_stays_short() {
        let changes = vec![change("a", None, None); 7];

        assert_eq!(summary(&changes[..1]), "1 package (a)");
        assert_eq!(summary(&changes), "7 packages (a, a, a, a, a and 2 more)");
    }
}
