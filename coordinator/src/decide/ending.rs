//! What to tell the user when a task ends without an answer from its host.

use jiff::{SignedDuration, Timestamp};
use muster_messages::event::TaskState;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::NodeState;
use muster_messages::stage::{Csr, CsrState, Stage};
use muster_messages::watch::Sighting;

use super::task::Watch;
use super::{JobRecord, TaskRecord};

const RUN_AGAIN: &str =
    "run the job again: it takes up work that is under way, and never repeats it";

pub(super) fn cancelled(task: &TaskRecord) -> (TaskState, Failure) {
    let failure = if task.has_touched_host() {
        Failure::new(
            Code::TASK_CANCELLED,
            "cancelled after work on the host or in the cluster had begun, which may still finish",
            RUN_AGAIN,
        )
    } else if task.trail.is_monitored {
        Failure::new(
            Code::TASK_CANCELLED,
            format!("cancelled; last: {}", task.status.message),
            "submit the job again to go on",
        )
    } else {
        Failure::new(
            Code::TASK_CANCELLED,
            "cancelled before the host was changed",
            "submit the job again to go on",
        )
    };
    (TaskState::Cancelled, failure)
}

pub(super) fn spared(blocked: &str) -> (TaskState, Failure) {
    let message = format!("not started, since the drain of {blocked} failed");
    (
        TaskState::Cancelled,
        Failure::new(
            Code::TASK_CANCELLED,
            message,
            "mend that, and run the job again",
        ),
    )
}

pub(super) fn abandoned(task: &TaskRecord) -> (TaskState, Failure) {
    let message = format!(
        "{} attempts were cut short by agents that stopped",
        task.status.attempt
    );
    let fix = format!(
        "read the logs of the agents of site {}, then {RUN_AGAIN}",
        task.status.site
    );
    let state = if task.has_touched_host() {
        TaskState::Unknown
    } else {
        TaskState::Failed
    };
    (state, Failure::new(Code::TASK_ABANDONED, message, fix))
}

pub(super) fn expired(task: &TaskRecord, job: &JobRecord, now: Timestamp) -> (TaskState, Failure) {
    let status = &task.status;
    if task.trail.is_monitored {
        return (TaskState::Expired, stopped_short(task, now));
    }
    if let Some(watch) = task
        .watch
        .as_ref()
        .filter(|_| status.state == TaskState::Verifying)
    {
        return without_ready_node(watch, task.trail.sighting.as_ref());
    }
    let limit = job.job.common().rollout.deadline.map_or_else(
        || format!("timeout of {}", job.job.timeout()),
        |_| "deadline".to_owned(),
    );
    let message = format!("the job's {limit} passed; last: {}", status.message);
    let (state, fix) = match status.state {
        _ if task.has_touched_host() => (TaskState::Unknown, RUN_AGAIN),
        TaskState::Waiting => (
            TaskState::Expired,
            "start that agent (`muster agents` lists them), and submit the job again",
        ),
        _ => (
            TaskState::Expired,
            "submit the job again with a longer timeout",
        ),
    };
    (state, Failure::new(Code::TASK_EXPIRED, message, fix))
}

fn without_ready_node(watch: &Watch, sighting: Option<&Sighting>) -> (TaskState, Failure) {
    let (name, method) = (&watch.machine.name, watch.machine.method);
    let fix = format!(
        "mend what `journalctl -u {}` shows on the host, then run the job again",
        method.service()
    );
    let failure = match sighting.map(|seen| &seen.node) {
        Some(None) => Failure::new(
            Code::NODE_NEVER_REGISTERED,
            format!("{method} ended, but no Node {name} appeared"),
            fix,
        ),
        Some(Some(node))
            if !node.machine_id.is_empty() && !node.is_of(&watch.machine.machine_id) =>
        {
            Failure::new(
                Code::NODE_NAME_TAKEN,
                format!(
                    "the Node {name} reports the machine id {}, which is not this host's",
                    node.machine_id
                ),
                "give this host another name",
            )
        }
        Some(Some(NodeState {
            not_ready: Some(reason),
            ..
        })) => Failure::new(
            Code::NODE_NOT_READY,
            format!("the Node {name} is not Ready: {reason}"),
            fix,
        ),
        Some(Some(_)) if watch.awaits_serving => {
            let (why, fix) = sighting
                .and_then(held_up_by)
                .unwrap_or(("it has asked for none".to_owned(), fix));
            Failure::new(
                Code::CSR_NOT_ISSUED,
                format!("the Node {name} is Ready, but has no serving certificate: {why}"),
                fix,
            )
        }
        Some(Some(_)) | None => {
            let message = format!("no agent of the cluster could confirm the Node {name}");
            return (
                TaskState::Unknown,
                Failure::new(Code::CLUSTER_UNREACHABLE, message, RUN_AGAIN),
            );
        }
    };
    (TaskState::Failed, failure)
}

/// The machine's latest CSR if it has no certificate, and what to do about that.
fn held_up_by(sighting: &Sighting) -> Option<(String, String)> {
    let Csr {
        name,
        purpose,
        state,
        rule,
        reason,
        ..
    } = sighting.csrs.as_ref()?.last()?;
    let reason = reason.as_deref().unwrap_or_default();
    let by_hand = format!("if it is this machine's, run `kubectl certificate approve {name}`");
    let (what, fix) = match (state, rule) {
        (CsrState::Issued, _) => return None,
        (CsrState::Pending, Some(rule)) => (format!("breaks the rule {rule}: {reason}"), by_hand),
        (CsrState::Pending, None) => ("is pending".to_owned(), by_hand),
        (CsrState::Approved, _) => (
            "is approved, but not issued".to_owned(),
            "check kube-controller-manager's signer".to_owned(),
        ),
        (CsrState::Denied | CsrState::Failed, _) => (
            format!("was refused: {reason}"),
            "mend that, and restart the kubelet".to_owned(),
        ),
    };
    Some((format!("the {purpose} CSR {name} {what}"), fix))
}

fn stopped_short(task: &TaskRecord, now: Timestamp) -> Failure {
    let (status, sighting) = (&task.status, task.trail.sighting.as_ref());
    let waited = SignedDuration::from_secs(
        now.duration_since(status.started.unwrap_or(now))
            .as_secs_f64()
            .round() as i64,
    );
    let place = status
        .stage
        .map_or("had reached no stage".to_owned(), |stage| {
            format!("had stopped at the stage {stage}")
        });
    let ambiguity = status
        .checks
        .iter()
        .find(|check| check.code == Code::NODE_AMBIGUOUS);
    let is_unready = sighting.is_some_and(|seen| {
        seen.node
            .as_ref()
            .is_some_and(|node| node.not_ready.is_some())
    });
    let (last, fix) = match (
        ambiguity,
        sighting.and_then(held_up_by).filter(|_| !is_unready),
    ) {
        (Some(doubt), _) => (doubt.message.clone(), doubt.fix.clone()),
        (None, Some(held)) => held,
        (None, None) => {
            let fix = match status.stage {
                _ if sighting.is_none() => "check the API server and the cluster's agent",
                None => "check the address, and that the machine is up and has begun to join",
                Some(Stage::AssistedAvailable) => {
                    "read the assisted service's messages with `muster explain`"
                }
                Some(Stage::Ready) => {
                    "check that the kubelet has serverTLSBootstrap; an issued CSR is kept for only an hour"
                }
                Some(_) => "read the kubelet's journal on the machine",
            };
            (status.message.clone(), fix.to_owned())
        }
    };
    Failure::new(
        Code::TASK_EXPIRED,
        format!("after {waited:#}, the machine {place}: {last}"),
        fix,
    )
}
