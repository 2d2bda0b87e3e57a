//! Checks, before anything is changed, that the join can work.

use muster_messages::call::Intent;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Method;
use muster_messages::task::JoinOrder;
use muster_messages::ticket::Entrance;

use super::keadm;
use super::plan::Plan;

pub(super) fn check(plan: &Plan, order: &JoinOrder) -> Vec<Failure> {
    if plan.intent == Intent::Keep {
        return Vec::new();
    }
    let cpu = if plan.method == Method::Keadm { keadm::architecture(&plan.facts).err() } else { None };
    settings(plan, order).into_iter().chain(tools(plan)).chain(cpu).collect()
}

/// A job that leaves the method or the version open could not be checked against them when it was accepted.
fn settings(plan: &Plan, order: &JoinOrder) -> Vec<Failure> {
    let mut problems = order.target.host.settings.problems_with(plan.method);
    if let Entrance::Keadm(entrance) = &plan.entrance {
        problems.extend(order.settings.keadm.problems_with(&entrance.version));
    }
    problems.iter().map(|problem| Failure::new(Code::TASK_UNSUPPORTED, problem.to_string(), "change the job")).collect()
}

fn tools(plan: &Plan) -> Option<Failure> {
    let own: &[&str] = match plan.method {
        // keadm itself calls bash, pidof and sudo, even as root.
        Method::Keadm => &["bash", "gzip", "pidof", "sha256sum", "sudo", "tar"],
        Method::Kubeadm => &["kubeadm", "kubelet"],
    };
    let needed = ["flock", "setsid", "systemctl", "timeout"].iter().chain(own).copied();
    let missing: Vec<&str> = needed.filter(|tool| !plan.facts.tools.iter().any(|found| found == tool)).collect();
    (!missing.is_empty()).then(|| {
        Failure::new(
            Code::HOST_TOOL_MISSING,
            format!("the host lacks {}", missing.join(", ")),
            "install what is missing",
        )
    })
}
