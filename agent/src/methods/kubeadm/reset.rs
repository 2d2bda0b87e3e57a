//! Undoes a join with `kubeadm reset`.

use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Method};

use crate::host::{Facts, Script};
use crate::methods::runtime::RuntimeChoice;

/// The only form of `kubeadm reset` that Muster runs or suggests.
///
/// The skipped phase empties etcd's data directory, also on a worker where etcd is a service that
/// kubeadm did not set up. Muster joins only workers, so no etcd on a host is Muster's.
pub(super) const RESET_COMMAND: &str = "kubeadm reset --force --skip-phases=remove-etcd-member";

/// Returns the script that runs [`RESET_COMMAND`] against the node's runtime.
pub(super) fn script(facts: &Facts, settings: &JoinSettings) -> Script {
    let socket = RuntimeChoice::Cri.endpoint(facts, settings);
    Script::new("reset kubeadm", include_str!("reset.sh"))
        .with("command", RESET_COMMAND)
        .with("socket", &socket.unwrap_or_default())
}

/// Returns the same script, followed by one that ends the pods that kubeadm could not.
pub(super) fn script_for_leave(facts: &Facts) -> Script {
    script(facts, &JoinSettings::default()).followed_by(include_str!("end_pods.sh"))
}

/// Fails if the host has the static pod of an API server or of etcd.
pub(super) fn refuse_control_plane(facts: &Facts) -> Result<(), Failure> {
    let has_control_plane = facts
        .traces_of(Method::Kubeadm)
        .any(|path| path.ends_with("/kube-apiserver.yaml") || path.ends_with("/etcd.yaml"));
    if has_control_plane {
        return Err(Failure::new(
            Code::NODE_CONTROL_PLANE,
            "the host runs a control plane's static pods",
            "remove it with the tool that set the cluster up",
        ));
    }
    Ok(())
}
