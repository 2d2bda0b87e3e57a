use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::call::{Intent, Report, Standing};
use muster_messages::event::{Body, Step, TaskState};
use muster_messages::failure::Code;
use muster_messages::host::{HostRecord, Joined, Machine, NodeState, Route};
use muster_messages::job::{Job, Method};
use muster_messages::task::{Lane, Role, Task, TaskId};
use muster_messages::watch::{Observation, Sighting};
use muster_messages::wire;

use super::*;

mod rollouts;
mod simulation;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn job() -> JobRecord {
    let text = "{apiVersion: muster/v1, kind: Join, clusterUid: u, concurrency: 2, timeout: 10m,
        hosts: [{address: a, site: off}, {address: b}, {address: c}, {address: d}]}";
    JobRecord::new(
        "j1".parse().unwrap(),
        Job::parse(text.as_bytes()).unwrap(),
        Lane::shared(),
        at(0),
    )
}

fn machine(id: &str) -> Machine {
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

fn site(attempt: u32, holder: &str) -> Caller {
    Caller {
        attempt,
        holder: Some(holder.into()),
    }
}

const WATCH: Caller = Caller {
    attempt: 1,
    holder: None,
};

fn says(report: Report) -> Input {
    Input::Report(site(1, "a"), Box::new(report))
}

fn sees(machine_id: &str, not_ready: Option<&str>) -> Input {
    Input::Observe(WATCH, node_of(machine_id, not_ready))
}

fn node_of(machine_id: &str, not_ready: Option<&str>) -> Observation {
    let (machine_id, not_ready) = (machine_id.into(), not_ready.map(Into::into));
    let node = NodeState {
        name: "n".into(),
        is_edge: false,
        uid: "u".into(),
        machine_id,
        not_ready,
    };
    Observation::Seen(Sighting {
        node: Some(node),
        ..Sighting::default()
    })
}

fn until_joining() -> Vec<Input> {
    vec![
        Input::Queue(None),
        Input::Claim(site(1, "a"), "agent".into()),
        says(Report::Reserve {
            machine: machine("m"),
            intent: Intent::Join,
            awaits_serving: false,
        }),
        says(Report::Step {
            step: Step::Join,
            message: "joining".into(),
        }),
    ]
}

fn then(task: TaskRecord, second: i64, inputs: &[Input]) -> TaskRecord {
    inputs.iter().fold(task, |task, input| {
        task.apply(&job(), input, at(second)).unwrap_or(task)
    })
}

fn all_pending(job: &JobRecord) -> Vec<Arc<TaskRecord>> {
    job.targets()
        .iter()
        .enumerate()
        .map(|(index, target)| Arc::new(TaskRecord::pending(index, target)))
        .collect()
}

fn pending() -> TaskRecord {
    TaskRecord::pending(1, &job().job.targets()[1])
}

fn joining() -> TaskRecord {
    then(pending(), 0, &until_joining())
}

fn outcome(task: &TaskRecord) -> (TaskState, Option<Code>) {
    (
        task.status.state,
        task.status
            .failure
            .as_ref()
            .map(|failure| failure.code.clone()),
    )
}

#[test]
fn only_this_machines_ready_node_after_the_join_is_success() {
    let early = then(joining(), 1, &[sees("m", None)]);
    assert_eq!(early.status.state, TaskState::Running);
    let verifying = then(
        early,
        1,
        &[
            says(Report::Verify),
            sees("other", None),
            sees("", None),
            sees("m", Some("no CNI")),
        ],
    );
    assert_eq!(verifying.status.state, TaskState::Verifying);
    let from_the_site = Input::Observe(site(1, "a"), node_of("m", None));
    assert_eq!(verifying.apply(&job(), &from_the_site, at(2)), None);
    assert_eq!(
        outcome(&then(verifying, 2, &[sees("m", None)])),
        (TaskState::Succeeded, None)
    );
}

#[test]
fn repeating_any_input_changes_nothing() {
    let mut task = pending();
    for input in until_joining().into_iter().chain([
        says(Report::Verify),
        sees("m", Some("soon")),
        sees("m", None),
    ]) {
        task = task.apply(&job(), &input, at(1)).unwrap();
        assert_eq!(task.apply(&job(), &input, at(1)), None, "{input:?}");
    }
}

#[test]
fn every_kind_of_task_survives_the_wire() {
    let monitor = "{apiVersion: muster/v1, kind: Monitor, clusterUid: u, approveCsrs: true, machines: [{name: n, address: 'fd00::1'}]}";
    let monitor = JobRecord::new(
        "j2".parse().unwrap(),
        Job::parse(monitor.as_bytes()).unwrap(),
        Lane::shared(),
        at(0),
    );
    let following = TaskRecord::pending(0, &monitor.targets()[0])
        .apply(&monitor, &Input::Queue(None), at(0))
        .unwrap();
    for (job, task) in [(job(), joining()), (monitor, following)] {
        for order in [job.work(&task).unwrap(), job.watch(&task).unwrap()] {
            assert_eq!(wire::decode::<Task>(&wire::encode(&order)).unwrap(), order);
        }
    }
}

#[test]
fn an_attempt_has_one_holder() {
    let task = then(joining(), 1, &[Input::Claim(site(1, "b"), "other".into())]);
    assert_eq!(
        (task.standing(&site(1, "a")), task.standing(&site(1, "b"))),
        (Standing::Working, Standing::Superseded)
    );
    assert_eq!(pending().standing(&site(1, "a")), Standing::Deferred);
    let cancelled = then(
        pending(),
        0,
        &[
            Input::Queue(None),
            Input::Cancel,
            Input::Claim(site(1, "a"), "agent".into()),
        ],
    );
    assert_eq!(cancelled.standing(&site(1, "a")), Standing::Ended);
}

#[test]
fn a_lapsed_attempt_loses_its_say_and_its_ticket_but_the_watch_can_finish() {
    let renewed = then(
        then(joining(), 20, &[Input::Renew(site(1, "a"))]),
        49,
        &[Input::Lapse],
    );
    assert!(renewed.joining().is_some());
    let lapsed = then(renewed, 50, &[Input::Lapse]);
    assert_eq!(
        (lapsed.standing(&site(1, "a")), lapsed.joining()),
        (Standing::Superseded, None)
    );
    assert_eq!(lapsed.apply(&job(), &says(Report::Verify), at(51)), None);

    let ended = then(lapsed, 52, &[sees("m", None)]);
    assert_eq!(ended.status.state, TaskState::Succeeded);
    let finals = ended
        .outbox
        .iter()
        .filter(|event| matches!(&event.body, Body::TaskChanged(change) if change.is_final));
    assert_eq!(
        finals.map(|event| &*event.id).collect::<Vec<_>>(),
        ["j1.1.1.4", "j1.1.2.7"]
    );
}

#[test]
fn time_running_out_is_told_apart_by_what_is_known() {
    let verifying = || then(joining(), 1, &[says(Report::Verify)]);
    let cases = [
        (pending(), TaskState::Expired, Code::TASK_EXPIRED),
        (joining(), TaskState::Unknown, Code::TASK_EXPIRED),
        (verifying(), TaskState::Unknown, Code::CLUSTER_UNREACHABLE),
        (
            then(
                verifying(),
                1,
                &[Input::Observe(
                    WATCH,
                    Observation::Seen(Sighting::default()),
                )],
            ),
            TaskState::Failed,
            Code::NODE_NEVER_REGISTERED,
        ),
        (
            then(verifying(), 1, &[sees("m", Some("no CNI"))]),
            TaskState::Failed,
            Code::NODE_NOT_READY,
        ),
        (
            then(verifying(), 1, &[sees("other", None)]),
            TaskState::Failed,
            Code::NODE_NAME_TAKEN,
        ),
    ];
    for (task, state, code) in cases {
        assert_eq!(
            outcome(&then(task, 600, &[Input::Expire])),
            (state, Some(code))
        );
    }
}

#[test]
fn an_offline_site_waits_and_takes_no_room() {
    let job = job();
    let mut tasks = all_pending(&job);
    let is_online = |role: &Role| *role != Role::Site("off".parse().unwrap());
    let due = |tasks: &[Arc<TaskRecord>], second| {
        format!(
            "{:?}",
            schedule(
                &job,
                tasks,
                &Circumstances {
                    now: at(second),
                    is_online: &is_online,
                    settled: true
                }
            )
        )
    };
    assert_eq!(
        due(&tasks, 0),
        r#"[(0, Wait("waiting for an agent of site off")), (1, Queue(None)), (2, Queue(None))]"#
    );

    tasks[0] = Arc::new(then(pending(), 0, &[Input::Cancel]));
    (tasks[1], tasks[2]) = (Arc::new(joining()), Arc::new(joining()));
    assert_eq!(due(&tasks, 1), "[]");
    tasks[1] = Arc::new(then(
        joining(),
        20,
        &[says(Report::Verify), Input::Renew(site(1, "a"))],
    ));
    assert_eq!(due(&tasks, 30), "[(2, Lapse), (3, Queue(None))]");
    assert_eq!(due(&tasks, 615), "[(1, Expire), (2, Expire), (3, Expire)]");
}

#[test]
fn a_name_stays_with_its_machine() {
    let record = |id: &str, address: &str, joined: bool| HostRecord {
        cluster: Default::default(),
        managed: None,
        cluster_uid: "u".into(),
        machine: Machine {
            addresses: vec![address.into()],
            ..machine(id)
        },
        route: Route {
            site: "s".parse().unwrap(),
            address: address.parse().unwrap(),
            port: None,
            user: None,
            credential: None,
        },
        reserved_by: TaskId {
            job: "j1".parse().unwrap(),
            target: 0,
        },
        approves_csrs: false,
        joined: joined.then(|| Joined {
            node_uid: "u".into(),
            at: at(0),
        }),
    };
    let verdict = |joined, contested, id, address, intent| {
        let stored = reserve(
            Some(&record("m", "a", joined)),
            contested,
            record(id, address, false),
            intent,
        );
        stored
            .map(|record| record.joined.is_some())
            .map_err(|failure| failure.code)
    };
    assert_eq!(verdict(false, false, "other", "b", Intent::Join), Ok(false));
    assert_eq!(
        verdict(false, true, "other", "a", Intent::Join),
        Err(Code::NODE_NAME_TAKEN)
    );
    assert_eq!(
        verdict(false, true, "m", "clone", Intent::Join),
        Err(Code::NODE_NAME_TAKEN)
    );
    assert_eq!(verdict(false, true, "m", "a", Intent::Retry), Ok(false));
    assert_eq!(
        verdict(true, false, "other", "a", Intent::Join),
        Err(Code::NODE_NAME_TAKEN)
    );
    assert_eq!(
        verdict(true, false, "m", "a", Intent::Retry),
        Err(Code::HOST_NODE_GONE)
    );
    assert_eq!(verdict(true, false, "m", "moved", Intent::Keep), Ok(true));
    assert_eq!(verdict(true, false, "m", "a", Intent::Join), Ok(false));
}
