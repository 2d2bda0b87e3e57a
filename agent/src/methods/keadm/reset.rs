//! Undoes a join with keadm, in the form that is safe for the host's release.
//!
//! `keadm reset` alone is not enough: before v1.20 it does nothing unless edgecore is running. So
//! the script always stops edgecore and removes its files too.

use muster_messages::failure::{Code, Failure};
use muster_messages::job::Method;

use super::command;
use crate::host::{Facts, Script, System};
use crate::methods::interface::Reset;
use crate::version::minor_and_patch;

/// Returns the reset for a host that leaves. It runs keadm's own, where that is safe.
pub(super) fn for_host(system: &System) -> Reset {
    match safe_arguments(system) {
        Some(arguments) => Reset {
            description: format!("run keadm {arguments}"),
            script: script(arguments),
        },
        None => Reset {
            description: "stop edgecore and remove its files".to_owned(),
            script: remove_files(),
        },
    }
}

/// Returns the script that stops edgecore and removes its files, without running keadm.
pub(super) fn remove_files() -> Script {
    script("")
}

/// Fails if the host runs cloudcore, which keeps its files in `/etc/kubeedge` too.
pub(super) fn refuse_cloudcore(facts: &Facts) -> Result<(), Failure> {
    if facts.system.runs("cloudcore") && facts.has_traces_of(Method::Keadm) {
        return Err(Failure::new(
            Code::NODE_CONTROL_PLANE,
            "the host runs cloudcore, and a reset would remove cloudcore's files",
            "move cloudcore first, or stop edgecore manually and use --unreachable",
        ));
    }
    Ok(())
}

fn script(arguments: &str) -> Script {
    let arguments: Vec<_> = arguments.split_whitespace().map(str::to_owned).collect();
    command::script("clean up after keadm", include_str!("reset.sh"), &arguments)
}

/// Returns the arguments with which the host's keadm resets it safely, or `None` if there are none.
///
/// A bare `keadm reset` deletes the cluster's kubeedge namespace if root has a kubeconfig.
fn safe_arguments(system: &System) -> Option<&'static str> {
    // Every form removes all of Kubernetes' containers on the host, also those of a kubelet.
    if system.runs("kubelet") {
        return None;
    }

    let arguments = match minor_and_patch(system.version_of("keadm"))? {
        (..=10, _) => "reset --force",
        // These releases give the kubeconfig's flag the wrong name.
        (16, ..=4) => "reset --force --cloudcore-ipport=/nonexistent",
        (..=16, _) => "reset --force --kube-config=/nonexistent",
        _ => "reset edge --force",
    };
    Some(arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host_with(keadm: &str) -> System {
        System {
            versions: [("keadm".into(), keadm.into())].into(),
            ..System::default()
        }
    }

    #[test]
    fn keadm_never_gets_to_see_a_kubeconfig() {
        for (version, expected) in [
            ("v1.11.0", "reset --force --kube-config=/nonexistent"),
            ("v1.16.4", "reset --force --cloudcore-ipport=/nonexistent"),
            ("v1.16.5", "reset --force --kube-config=/nonexistent"),
            ("v1.17.0", "reset edge --force"),
            ("v1.23.1-12+abc", "reset edge --force"),
        ] {
            assert_eq!(safe_arguments(&host_with(version)), Some(expected));
        }
    }

    #[test]
    fn a_keadm_of_unknown_version_is_not_run() {
        assert_eq!(safe_arguments(&host_with("")), None);
        assert_eq!(safe_arguments(&host_with("v0.0.0-master")), None);
    }

    #[test]
    fn keadm_is_not_run_beside_a_kubelet() {
        let mut system = host_with("v1.23.1");
        system.running.push("kubelet".into());

        assert_eq!(safe_arguments(&system), None);
    }
}
