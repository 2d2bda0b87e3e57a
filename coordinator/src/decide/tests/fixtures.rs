//! The jobs, machines and inputs that the tests share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::call::{Intent, Report};
use muster_messages::event::{Action, Body, Steer, Step, TaskEvent, TaskState};
use muster_messages::failure::Code;
use muster_messages::host::{Machine, NodeState};
use muster_messages::job::{Completion, Job, JobKind, Method};
use muster_messages::nodes::NodeList;
use muster_messages::task::{QueueScope, Role};
use muster_messages::transfer::Packer;
use muster_messages::value::{ClusterName, JobId, TransferId};
use muster_messages::watch::{NodeObservation, Observation};

use crate::decide::permit::Permits;
use crate::decide::site::StoredSites;
use crate::decide::{
    AgentCaller, Availability, Input, JobRecord, ScheduleContext, Scheduler, TaskRecord,
};

/// The id of the machine that every join finds.
pub(super) const MACHINE_ID: &str = "m";

pub(super) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Returns the record of a job that was accepted at second 0, bound to the cluster `u`.
pub(super) fn accepted(job: Job) -> JobRecord {
    let mut record = JobRecord::new("j1".parse().unwrap(), job, QueueScope::shared(), at(0));
    for cluster in record.unbound_clusters() {
        record.bind(&cluster, "u");
    }
    record
}

/// Returns the record of a job with these fields.
pub(super) fn job_with(fields: &str) -> JobRecord {
    let text = format!("{{apiVersion: muster/v1, {fields}}}");
    accepted(Job::parse(text.as_bytes()).unwrap())
}

/// Returns a join of four hosts, two at a time. The first host is in the site `off`.
pub(super) fn join_job() -> JobRecord {
    job_with(
        "kind: Join, concurrency: 2, timeout: 10m,
         hosts: [{address: a, site: off}, {address: b}, {address: c}, {address: d}]",
    )
}

/// Returns a job of each kind.
pub(super) fn jobs_of_all_kinds() -> impl Iterator<Item = JobRecord> {
    JobKind::ALL
        .iter()
        .map(|kind| accepted(Job::example(kind).unwrap()))
}

pub(super) fn steer(job: &mut JobRecord, action: Action, second: i64) {
    job.steer(Steer {
        action,
        at: at(second),
        by: None,
        reason: None,
    });
}

pub(super) fn machine(id: &str) -> Machine {
    Machine {
        name: "n".parse().unwrap(),
        machine_id: id.into(),
        host_key: "ssh-ed25519 AAAA".parse().unwrap(),
        hostname: "n".into(),
        addresses: Vec::new(),
        method: Method::Kubeadm,
        version: "v1.34.0".into(),
    }
}

/// Returns an agent that calls with this key.
pub(super) fn holder(attempt: u32, key: &str) -> AgentCaller {
    AgentCaller {
        attempt,
        holder: Some(key.into()),
    }
}

pub(super) fn watch(attempt: u32) -> AgentCaller {
    AgentCaller {
        attempt,
        holder: None,
    }
}

/// Returns the claim of the agent with the key `a`.
pub(super) fn claim(attempt: u32) -> Input {
    Input::Claim(holder(attempt, "a"), "agent".into())
}

/// Returns a report of the agent with the key `a`, in the first attempt.
pub(super) fn reports(report: Report) -> Input {
    Input::Report(holder(1, "a"), Box::new(report))
}

pub(super) fn reserve(intent: Intent) -> Report {
    Report::Reserve {
        machine: machine(MACHINE_ID),
        intent,
        awaits_serving: false,
    }
}

pub(super) fn step(step: Step) -> Report {
    let message = step.to_string();
    Report::Step { step, message }
}

/// Returns one final report of each sort.
pub(super) fn final_reports() -> Vec<Report> {
    let message = String::from("done");
    let (_, output) = Packer::new(TransferId::of("another attempt")).finish();
    let nodes = NodeList {
        cluster: ClusterName::default(),
        kurl_enabled: None,
        ha: None,
        warnings: Vec::new(),
        nodes: Vec::new(),
        next: None,
    };
    vec![
        Report::Verify,
        Report::Left(message.clone()),
        Report::Scanned(machine(MACHINE_ID).host_key),
        Report::Listed(Box::new(nodes)),
        Report::Rendered {
            message: message.clone(),
            sealed: None,
        },
        Report::Delivered {
            message: message.clone(),
            output: output.clone(),
            failure: None,
        },
        Report::Done {
            message,
            output: Some(output),
        },
    ]
}

/// Returns the report that ends a task with this completion, if a report does.
pub(super) fn final_report(completion: Completion) -> Option<Report> {
    let mut reports = final_reports().into_iter();
    reports.find(|report| report.completion() == Some(completion))
}

/// Returns the observation of a Node that reports this machine id.
pub(super) fn node(machine_id: &str, not_ready: Option<&str>) -> Observation {
    let node = NodeState {
        name: "n".into(),
        is_edge: false,
        uid: "u".into(),
        machine_id: machine_id.into(),
        not_ready: not_ready.map(Into::into),
    };
    Observation::Seen(NodeObservation {
        node: Some(node),
        ..NodeObservation::default()
    })
}

/// Returns the first attempt's watch reporting a Node.
pub(super) fn sees(machine_id: &str, not_ready: Option<&str>) -> Input {
    Input::Observe(watch(1), node(machine_id, not_ready))
}

/// Returns the inputs that take a join from pending to running `kubeadm join`.
pub(super) fn inputs_until_joining() -> Vec<Input> {
    vec![
        Input::Queue(None),
        claim(1),
        reports(reserve(Intent::Join)),
        reports(step(Step::Join)),
    ]
}

/// Returns a task of `job` after all of `inputs` have come at this second.
pub(super) fn after_in(
    job: &JobRecord,
    mut task: TaskRecord,
    second: i64,
    inputs: &[Input],
) -> TaskRecord {
    for input in inputs {
        task = task.apply(job, input, at(second)).unwrap_or(task);
    }
    task
}

/// Returns [`after_in`] for a task of [`join_job`].
pub(super) fn after(task: TaskRecord, second: i64, inputs: &[Input]) -> TaskRecord {
    after_in(&join_job(), task, second, inputs)
}

pub(super) fn pending_tasks(job: &JobRecord) -> Vec<Arc<TaskRecord>> {
    let pending = |(index, target)| Arc::new(TaskRecord::pending(index, target));
    job.targets().iter().enumerate().map(pending).collect()
}

pub(super) fn first_task(job: &JobRecord) -> TaskRecord {
    TaskRecord::pending(0, &job.targets()[0])
}

/// Returns the second task of [`join_job`], before anything has happened to it.
pub(super) fn pending() -> TaskRecord {
    TaskRecord::pending(1, &join_job().targets()[1])
}

/// Returns the same task while its host runs `kubeadm join`. It was claimed at second 0.
pub(super) fn joining() -> TaskRecord {
    after(pending(), 0, &inputs_until_joining())
}

pub(super) fn outcome(task: &TaskRecord) -> (TaskState, Option<Code>) {
    (task.status.state, task.failure_code().cloned())
}

/// Returns all events of a task. No test publishes any, so they are all in its outbox.
pub(super) fn events(task: &TaskRecord) -> Vec<&TaskEvent> {
    let mut events = Vec::new();
    for event in &task.outbox {
        if let Body::TaskChanged(changed) = &event.body {
            events.push(&**changed);
        }
    }
    events
}

/// Returns the inputs that the scheduler finds due at this second.
pub(super) fn due(
    job: &JobRecord,
    tasks: &[Arc<TaskRecord>],
    second: i64,
    is_online: impl Fn(&Role) -> bool,
) -> Vec<(usize, Input)> {
    let agents = Availability {
        is_online: &is_online,
        outdated: &|_| None,
        impairments: &|_| Default::default(),
    };
    due_with(job, tasks, second, 0, agents)
}

/// Does the same as [`due`], on a coordinator whose own clock is `skew` seconds ahead.
pub(super) fn due_with(
    job: &JobRecord,
    tasks: &[Arc<TaskRecord>],
    second: i64,
    skew: i64,
    agents: Availability<'_>,
) -> Vec<(usize, Input)> {
    let context = ScheduleContext {
        now: at(second + skew),
        claim_time: at(second),
        agents,
        sites: &StoredSites::new(),
        is_settled: true,
    };
    schedule(job, tasks, &context, &Permits::default())
}

/// Returns the inputs that a new scheduler finds due.
///
/// It also checks that a scheduler which has followed the job through the test's earlier calls, and
/// so looks only at what has changed, decides the same.
pub(super) fn schedule(
    job: &JobRecord,
    tasks: &[Arc<TaskRecord>],
    context: &ScheduleContext<'_>,
    permits: &Permits,
) -> Vec<(usize, Input)> {
    thread_local! {
        static FOLLOWERS: RefCell<HashMap<JobId, (Arc<JobRecord>, Scheduler)>> = RefCell::default();
    }
    let new = || {
        let job = Arc::new(job.clone());
        (job.clone(), Scheduler::new(job, tasks.to_vec()))
    };
    let run = |scheduler: &mut Scheduler| {
        let is_needed = scheduler.begin_round(context);
        is_needed.then(|| scheduler.decide(context.now, permits))
    };
    let expected = run(&mut new().1).unwrap_or_default();

    FOLLOWERS.with_borrow_mut(|followers| {
        let (known, follower) = followers.entry(job.id.clone()).or_insert_with(new);
        if known.job != job.job || follower.tasks().len() != tasks.len() {
            (*known, *follower) = new();
        } else if **known != *job {
            *known = Arc::new(job.clone());
            follower.note_job(known);
        }
        for task in tasks {
            if follower.tasks()[task.status.index] != *task {
                follower.note_task(task.clone());
            }
        }
        follower.note_surroundings();
        follower.note_time();

        let decided = run(follower);
        assert!(decided.as_ref().is_none_or(|it| it.pause == expected.pause));
        let inputs = decided.unwrap_or_default().inputs;
        assert_eq!(format!("{inputs:?}"), format!("{:?}", expected.inputs));
    });
    expected.inputs
}
