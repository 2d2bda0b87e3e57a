//! What to tell the user when a task ends without an answer from its host.

use muster_messages::event::TaskState;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::NodeState;

use super::task::{Sighting, Watch};
use super::{JobRecord, TaskRecord};

const RUN_AGAIN: &str = "run the job again: it takes up work that is under way, and never repeats it";

pub(super) fn cancelled(task: &TaskRecord) -> (TaskState, Failure) {
    let failure = if task.status.changed {
        Failure::new(
            Code::TASK_CANCELLED,
            "cancelled after work on the host or its Node had begun, which may still finish",
            RUN_AGAIN,
        )
    } else {
        Failure::new(Code::TASK_CANCELLED, "cancelled before the host was changed", "submit the job again to go on")
    };
    (TaskState::Cancelled, failure)
}

pub(super) fn spared(blocked: &str) -> (TaskState, Failure) {
    let message = format!("not started, since the drain of {blocked} failed");
    (TaskState::Cancelled, Failure::new(Code::TASK_CANCELLED, message, "mend that, and run the job again"))
}

pub(super) fn abandoned(task: &TaskRecord) -> (TaskState, Failure) {
    let message = format!("{} attempts were cut short by agents that stopped", task.status.attempt);
    let fix = format!("read the logs of the agents of site {}, then {RUN_AGAIN}", task.status.site);
    let state = if task.status.changed { TaskState::Unknown } else { TaskState::Failed };
    (state, Failure::new(Code::TASK_ABANDONED, message, fix))
}

pub(super) fn expired(task: &TaskRecord, job: &JobRecord) -> (TaskState, Failure) {
    let status = &task.status;
    if let Some(watch) = task.watch.as_ref().filter(|_| status.state == TaskState::Verifying) {
        return without_ready_node(watch);
    }
    let message = format!("the job's timeout of {} passed; last: {}", job.job.timeout(), status.message);
    let (state, fix) = match status.state {
        _ if status.changed => (TaskState::Unknown, RUN_AGAIN),
        TaskState::Waiting => {
            (TaskState::Expired, "start that agent (`muster agents` lists them), and submit the job again")
        }
        _ => (TaskState::Expired, "submit the job again with a longer timeout"),
    };
    (state, Failure::new(Code::TASK_EXPIRED, message, fix))
}

fn without_ready_node(watch: &Watch) -> (TaskState, Failure) {
    let (name, method) = (&watch.machine.name, watch.machine.method);
    let fix = format!("mend what `journalctl -u {}` shows on the host, then run the job again", method.service());
    let failure = match &watch.sighting {
        Sighting::NoNode => {
            Failure::new(Code::NODE_NEVER_REGISTERED, format!("{method} ended, but no Node {name} appeared"), fix)
        }
        Sighting::Node(node) if !node.machine_id.is_empty() && !node.is_of(&watch.machine.machine_id) => Failure::new(
            Code::NODE_NAME_TAKEN,
            format!("the Node {name} reports the machine id {}, which is not this host's", node.machine_id),
            "give this host another name",
        ),
        Sighting::Node(NodeState { not_ready: Some(reason), .. }) => {
            Failure::new(Code::NODE_NOT_READY, format!("the Node {name} is not Ready: {reason}"), fix)
        }
        Sighting::Node(_) | Sighting::NotLooked => {
            let message = format!("no agent of the cluster could confirm the Node {name}");
            return (TaskState::Unknown, Failure::new(Code::CLUSTER_UNREACHABLE, message, RUN_AGAIN));
        }
    };
    (TaskState::Failed, failure)
}
