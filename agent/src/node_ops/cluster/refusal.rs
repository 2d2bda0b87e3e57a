//! Why the cluster agent will not touch a Node, with the advice that suits each kind of task.

use muster_messages::failure::{Code, Failure};
use muster_messages::task::{LeaveOrder, Work};

pub(super) fn control_plane(name: &str, work: &Work) -> Failure {
    let fix = match work {
        Work::Leave(_) => {
            "remove it with the tool that set the cluster up, which also removes its etcd member"
        }
        Work::Upgrade(_) => {
            "Muster upgrades only workers, and the control plane must be upgraded first; use the \
             tool that set the cluster up, such as `kubeadm upgrade apply`"
        }
        _ => "Muster works only on workers, since it can't tell whether etcd would keep its quorum",
    };
    let message = format!("{name} is a control-plane node");
    Failure::new(Code::NODE_CONTROL_PLANE, message, fix)
}

/// Returns the failure for a node that took the name after the job was accepted.
pub(super) fn replaced(name: &str, work: &Work) -> Failure {
    let mut failure = LeaveOrder::replaced(name);
    if !matches!(work, Work::Leave(_)) {
        failure.fix = "to include the new node, submit a new job".to_owned();
    }
    failure
}
