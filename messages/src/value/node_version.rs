//! The versions that an inventory declares for a node, and that an upgrade moves it to.

use super::checked_text;
use super::rule::{Checked, accept_if, is_made_of};

/// What edgecore puts between the kubelet's version and its own.
const KUBEEDGE_SEPARATOR: &str = "-kubeedge-";

checked_text!(
    /// A release of Kubernetes or KubeEdge, such as `v1.34.3`, or a minor version, such as `v1.34`.
    NodeVersion, "a version of Kubernetes or KubeEdge", node_version
);

fn node_version(text: &str) -> Checked {
    let version = text.strip_prefix(['v', 'V']).unwrap_or(text);
    let parsed = semver::Version::parse(version);
    let parsed = parsed.or_else(|_| semver::Version::parse(&format!("{version}.0")));

    // A spreadsheet turns 1.30 into 1.3, which must not pass for a version.
    let is_valid = parsed.is_ok_and(|parsed| parsed.major == 1 && parsed.minor >= 10)
        && is_made_of(version, ".-+", 64);
    let fix = "use a form such as v1.34 or v1.34.3";
    accept_if(is_valid, &format!("v{version}"), fix)
}

impl NodeVersion {
    /// Returns whether a Node that reports this `kubeletVersion` runs this version.
    ///
    /// A KubeEdge node reports the kubelet's version and KubeEdge's, and either may match.
    pub fn is_run_by(&self, kubelet_version: &str) -> bool {
        kubelet_version.split(KUBEEDGE_SEPARATOR).any(|actual| {
            let rest = actual.strip_prefix(&**self);
            rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        })
    }
}

checked_text!(
    /// One release of Kubernetes or KubeEdge, such as `v1.34.3`.
    TargetVersion, "a release of Kubernetes or KubeEdge", target_version
);

fn target_version(text: &str) -> Checked {
    let fix = "use all three numbers, such as v1.34.3";
    let version = node_version(text).map_err(|_| fix)?;
    accept_if(semver::Version::parse(&version[1..]).is_ok(), &version, fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_matches_whole_numbers_of_the_kubelet_or_of_kubeedge() {
        for (declared, actual, expected) in [
            ("1.34.3", "v1.34.3", true),
            ("V1.34", "v1.34.3", true),
            ("v1.34.3", "v1.34.3+k3s1", true),
            ("v1.34.3", "v1.34.30", false),
            ("v1.33", "v1.34.3", false),
            ("v1.23.1", "v1.32.10-kubeedge-v1.23.1", true),
            ("v1.32", "v1.32.10-kubeedge-v1.23.1", true),
            ("v1.23.0", "v1.32.10-kubeedge-v1.23.1", false),
        ] {
            let declared: NodeVersion = declared.parse().unwrap();
            assert_eq!(declared.is_run_by(actual), expected, "{declared} {actual}");
        }
    }

    #[test]
    fn a_target_is_one_release() {
        assert_eq!(&*"1.34.3".parse::<TargetVersion>().unwrap(), "v1.34.3");
        for text in ["1.34", "latest", "1.34.3; id", "2.0.0"] {
            assert!(text.parse::<TargetVersion>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_version_of_other_software_is_not_taken_for_one() {
        for text in ["", "1", "1.3", "4.12.0", "22.04", "latest", "1.34.x"] {
            assert!(text.parse::<NodeVersion>().is_err(), "{text}");
        }
    }
}
