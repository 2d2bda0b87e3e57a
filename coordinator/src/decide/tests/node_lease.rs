//! Which task may work on a node, and how the others wait.

use std::sync::Arc;

use muster_messages::call::{AttemptStatus, Intent, Report};
use muster_messages::event::{Action, TaskState};
use muster_messages::failure::{Code, Failure};
use muster_messages::host::Machine;
use muster_messages::task::TaskId;

use super::fixtures::*;
use crate::decide::node_lease::{Contender, Holder, Party, Verdict, contend};
use crate::decide::{Input, JobRecord, TaskRecord, reason_to_pause};

/// A job with one task, for the node `n`.
struct Task {
    job: JobRecord,
    task: TaskRecord,
}

/// A [`Verdict`] without its details.
#[derive(Debug, PartialEq)]
enum Expected {
    Take,
    IdentifyFirst,
    Wait,
    Refuse(Code),
}

impl Task {
    fn new(fields: &str) -> Self {
        let job = job_with(fields);
        let task = after_in(&job, first_task(&job), 0, &[Input::Queue(None)]);
        Self { job, task }
    }

    fn join(host: &str) -> Self {
        Self::new(&format!("kind: Join, hosts: [{{name: n, {host}}}]"))
    }

    fn leave() -> Self {
        Self::new("kind: Leave, nodes: [{name: n}]")
    }

    /// Stands for any other kind that takes a lease. The rules single out only joins and leaves.
    fn other_kind() -> Self {
        Self::new("kind: Nodes")
    }

    fn after(mut self, inputs: &[Input]) -> Self {
        self.task = after_in(&self.job, self.task, 1, inputs);
        self
    }

    fn party(&self) -> Party<'_> {
        Party {
            job: &self.job,
            task: &self.task,
        }
    }

    fn running(&self) -> Holder<'_> {
        Holder {
            party: self.party(),
            is_interrupted: false,
        }
    }

    fn interrupted(&self) -> Holder<'_> {
        Holder {
            party: self.party(),
            is_interrupted: true,
        }
    }

    fn against(&self, holder: Holder<'_>, machine: Option<&Machine>) -> Expected {
        let contender = Contender {
            party: self.party(),
            node: &"n".parse().unwrap(),
            machine,
        };
        match contend(contender, holder) {
            Verdict::Take => Expected::Take,
            Verdict::IdentifyFirst => Expected::IdentifyFirst,
            Verdict::Wait(_) => Expected::Wait,
            Verdict::Refuse(failure) => Expected::Refuse(failure.code),
        }
    }
}

fn other_task(job: &str) -> TaskId {
    TaskId {
        job: job.parse().unwrap(),
        target: 0,
    }
}

fn wait_for(job: &str) -> Input {
    Input::WaitForLease {
        caller: holder(1, "a"),
        node: "n".parse().unwrap(),
        holder: other_task(job),
    }
}

#[test]
fn a_contender_waits_for_a_running_holder_but_a_leave_is_refused_during_a_join() {
    let join = Task::join("address: a");
    let leave = Task::leave();
    let other = Task::other_kind();

    assert_eq!(
        leave.against(join.running(), None),
        Expected::Refuse(Code::NODE_BUSY)
    );
    for contender in [&join, &other] {
        assert_eq!(contender.against(join.running(), None), Expected::Wait);
    }
    for contender in [&join, &leave, &other] {
        assert_eq!(contender.against(leave.running(), None), Expected::Wait);
        assert_eq!(contender.against(other.running(), None), Expected::Wait);
    }
}

#[test]
fn nobody_waits_for_an_interrupted_command_and_only_a_join_takes_over_from_a_join() {
    let join = Task::join("address: a");
    let leave = Task::leave();
    let other = Task::other_kind();
    let busy = Expected::Refuse(Code::NODE_BUSY);

    assert_eq!(join.against(join.interrupted(), None), Expected::Take);
    for contender in [&leave, &other] {
        assert_eq!(contender.against(join.interrupted(), None), busy);
    }
    for contender in [&join, &leave, &other] {
        assert_eq!(contender.against(leave.interrupted(), None), busy);
        assert_eq!(contender.against(other.interrupted(), None), busy);
    }
}

#[test]
fn a_join_at_another_address_waits_only_if_it_may_be_the_same_machine() {
    let contender = Task::join("address: 10.0.0.2");
    let found = |id: &str, addresses: &[&str]| Machine {
        addresses: addresses.iter().map(ToString::to_string).collect(),
        ..machine(id)
    };
    let against =
        |holder: &Task, machine: Machine| contender.against(holder.running(), Some(&machine));
    let taken = Expected::Refuse(Code::NODE_NAME_TAKEN);

    let by_ip = Task::join("address: 10.0.0.1");
    assert_eq!(
        contender.against(by_ip.running(), None),
        Expected::IdentifyFirst
    );
    assert_eq!(against(&by_ip, found("x", &["10.0.0.2"])), taken);
    assert_eq!(
        against(&by_ip, found("x", &["10.0.0.1", "10.0.0.2"])),
        Expected::Wait
    );

    let by_name = Task::join("address: till.example");
    assert_eq!(against(&by_name, found("x", &["10.0.0.2"])), Expected::Wait);

    let identified = by_name.after(&[claim(1), reports(reserve(Intent::Join))]);
    assert_eq!(against(&identified, machine(MACHINE_ID)), Expected::Wait);
    assert_eq!(against(&identified, machine("x")), taken);
    assert_eq!(against(&identified, found(MACHINE_ID, &["clone"])), taken);

    let in_other_site = Task::join("address: 10.0.0.2, site: other");
    assert_eq!(against(&in_other_site, found("x", &["10.0.0.2"])), taken);
}

#[test]
fn a_lease_lasts_across_attempts_but_not_past_the_end_a_retry_or_the_job() {
    let first = Task::leave().after(&[claim(1)]);
    let lease = first.party().lease();

    let second_attempt = first.after(&[reports(Report::Release("stopped".into()))]);
    assert_eq!(second_attempt.task.status.attempt, 2);
    assert!(second_attempt.party().holds(&lease));

    let failure = Failure::new(Code::NODE_BUSY, "", "");
    let mut ended =
        second_attempt.after(&[Input::Queue(None), Input::Refuse(holder(2, "a"), failure)]);
    assert_eq!(ended.task.status.state, TaskState::Failed);
    assert!(!ended.party().holds(&lease));

    steer(&mut ended.job, Action::Retry, 2);
    let retried = ended.after(&[Input::Reopen]);
    assert!(!retried.task.has_ended());
    assert!(!retried.party().holds(&lease));

    let mut with_same_id = Task::leave();
    with_same_id.job.created = at(1000);
    assert!(!with_same_id.party().holds(&lease));
}

#[test]
fn a_dry_run_takes_no_lease() {
    assert!(Task::leave().job.takes_node_lease());
    let dry_run = Task::new("kind: Leave, dryRun: true, nodes: [{name: n}]");
    assert!(!dry_run.job.takes_node_lease());
}

#[test]
fn waiting_for_a_lease_spends_no_attempt_and_no_budget() {
    let mut join =
        Task::new("kind: Join, rollout: {maxFailures: 0}, hosts: [{address: a}, {address: b}]");

    for _ in 0..20 {
        join = join.after(&[claim(1), wait_for("j2")]);
        let status = &join.task.status;
        assert_eq!((status.state, status.attempt), (TaskState::Waiting, 1));
        assert!(status.message.contains("j2"), "{}", status.message);
        assert_eq!(
            join.task.status_for(&holder(1, "a")),
            AttemptStatus::Deferred
        );

        let mut tasks = pending_tasks(&join.job);
        tasks[0] = Arc::new(join.task.clone());
        assert_eq!(reason_to_pause(&join.job, &tasks), None);
        assert!(matches!(
            due(&join.job, &tasks, 1, |_| true)[..],
            [(1, Input::Queue(_))]
        ));

        join = join.after(&[Input::LeaseFreed(other_task("j3"))]);
        assert_eq!(join.task.status.state, TaskState::Waiting);
        join = join.after(&[Input::LeaseFreed(other_task("j2")), Input::Queue(None)]);
        assert_eq!(join.task.blocker, None);
    }
}

#[test]
fn only_the_agent_that_is_about_to_work_can_make_a_task_wait() {
    let claimed_by_another = Task::leave().after(&[Input::Claim(holder(1, "b"), "other".into())]);
    let task = claimed_by_another.after(&[wait_for("j2")]).task;
    assert_eq!(task.status.state, TaskState::Running);
}

#[test]
fn a_task_that_expires_while_it_waits_names_the_holders_job() {
    let expired = Task::leave().after(&[wait_for("j2"), Input::Expire]).task;
    assert_eq!(
        outcome(&expired),
        (TaskState::Expired, Some(Code::TASK_EXPIRED))
    );
    assert!(
        expired
            .status
            .failure
            .unwrap()
            .fix
            .contains("muster cancel j2")
    );
}
