//! The state machine of one task.

use muster_messages::call::{AttemptStatus, Report};
use muster_messages::event::{Action, Body, Step, TaskState};
use muster_messages::failure::{Code, Failure};
use muster_messages::watch::{NodeObservation, Observation};

use super::fixtures::*;
use crate::decide::Input;

fn sees_no_node() -> Input {
    Input::Observe(watch(1), Observation::Seen(NodeObservation::default()))
}

#[test]
fn a_join_succeeds_only_on_its_own_ready_node_after_the_host_is_done() {
    let early = after(joining(), 1, &[sees(MACHINE_ID, None)]);
    assert_eq!(early.status.state, TaskState::Running);

    let inputs = [
        reports(Report::Verify),
        sees("other", None),
        sees("", None),
        sees(MACHINE_ID, Some("no CNI")),
    ];
    let verifying = after(early, 1, &inputs);
    assert_eq!(verifying.status.state, TaskState::Verifying);

    let from_the_site = Input::Observe(holder(1, "a"), node(MACHINE_ID, None));
    assert_eq!(verifying.apply(&join_job(), &from_the_site, at(2)), None);

    let ended = after(verifying, 2, &[sees(MACHINE_ID, None)]);
    assert_eq!(outcome(&ended), (TaskState::Succeeded, None));
}

#[test]
fn repeating_any_input_changes_nothing() {
    let job = join_job();
    let mut inputs = inputs_until_joining();
    inputs.extend([
        reports(Report::Verify),
        sees(MACHINE_ID, Some("soon")),
        sees(MACHINE_ID, None),
    ]);

    let mut task = pending();
    for input in inputs {
        task = task.apply(&job, &input, at(1)).unwrap();
        assert_eq!(task.apply(&job, &input, at(1)), None, "{input:?}");
    }
}

#[test]
fn an_attempt_has_one_holder() {
    let first = holder(1, "a");
    let second = holder(1, "b");

    let task = after(
        joining(),
        1,
        &[Input::Claim(second.clone(), "other".into())],
    );
    assert_eq!(task.status_for(&first), AttemptStatus::Working);
    assert_eq!(task.status_for(&second), AttemptStatus::Superseded);

    assert_eq!(pending().status_for(&first), AttemptStatus::Deferred);
    let canceled = after(pending(), 0, &[Input::Queue(None), Input::Cancel, claim(1)]);
    assert_eq!(canceled.status_for(&first), AttemptStatus::Ended);
}

#[test]
fn an_expired_claim_ends_its_attempt_but_the_watch_can_finish_the_task() {
    let agent = holder(1, "a");
    let renewed = after(joining(), 20, &[Input::Renew(agent.clone())]);
    let renewed = after(renewed, 49, &[Input::ClaimExpired]);
    assert!(renewed.joining().is_some());

    let expired = after(renewed, 50, &[Input::ClaimExpired]);
    assert_eq!(expired.status_for(&agent), AttemptStatus::Superseded);
    assert_eq!(expired.joining(), None);
    let late_report = reports(Report::Verify);
    assert_eq!(expired.apply(&join_job(), &late_report, at(51)), None);

    let ended = after(expired, 52, &[sees(MACHINE_ID, None)]);
    assert_eq!(ended.status.state, TaskState::Succeeded);
    let final_events: Vec<_> = ended
        .outbox
        .iter()
        .filter(|event| matches!(&event.body, Body::TaskChanged(change) if change.is_final))
        .map(|event| event.id.as_str())
        .collect();
    assert_eq!(final_events, ["j1.1.1.4", "j1.1.2.7"]);
}

#[test]
fn the_outcome_of_an_expired_join_depends_on_what_is_known() {
    use TaskState::{Expired, Failed, Unknown};

    let verifying = || after(joining(), 1, &[reports(Report::Verify)]);
    let having = |input| after(verifying(), 1, &[input]);
    let not_ready = sees(MACHINE_ID, Some("no CNI"));
    let cases = [
        (pending(), Expired, Code::TASK_EXPIRED),
        (joining(), Unknown, Code::TASK_EXPIRED),
        (verifying(), Unknown, Code::CLUSTER_UNREACHABLE),
        (having(sees_no_node()), Failed, Code::NODE_NEVER_REGISTERED),
        (having(not_ready), Failed, Code::NODE_NOT_READY),
        (having(sees("other", None)), Failed, Code::NODE_NAME_TAKEN),
    ];

    for (task, state, code) in cases {
        let expired = after(task, 600, &[Input::Expire]);
        assert_eq!(outcome(&expired), (state, Some(code)));
    }
}

#[test]
fn a_refused_watch_leaves_a_join_unknown_unless_only_its_labels_are_missing() {
    for (code, state) in [
        (Code::CLUSTER_FORBIDDEN, TaskState::Unknown),
        (Code::NODE_LABELS, TaskState::Failed),
    ] {
        let refusal = Observation::Refused(Failure::new(code.clone(), "", ""));
        let task = after(joining(), 1, &[Input::Observe(watch(1), refusal)]);
        assert_eq!(outcome(&task), (state, Some(code)));
    }
}

#[test]
fn the_message_about_an_outage_goes_when_the_api_server_answers_again() {
    let outage = Input::Observe(watch(1), Observation::Blind("refused".into()));
    let join = join_job();
    let verifying = after(joining(), 1, &[reports(Report::Verify)]);
    let monitor = job_with("kind: Monitor, machines: [{name: n}]");
    let monitoring = after_in(&monitor, first_task(&monitor), 0, &[Input::Queue(None)]);

    let with_no_outage = after_in(&monitor, monitoring.clone(), 1, &[sees_no_node()]);
    assert_eq!(with_no_outage.status.message, "waiting for the machine");

    for (job, task) in [(join, verifying), (monitor, monitoring)] {
        let during = after_in(&job, task, 1, &[outage.clone(), outage.clone()]);
        assert!(during.status.message.ends_with("refused"));

        let afterward = after_in(&job, during, 2, &[sees_no_node()]);
        assert_eq!(afterward.status.message, "waiting for the Node");
    }
}

#[test]
fn a_cancel_after_an_upload_says_so_and_a_pause_still_holds_the_task_back() {
    let message_of_cancel = |task| after(task, 2, &[Input::Cancel]).status.message;
    let claimed = after(pending(), 0, &[Input::Queue(None), claim(1)]);
    assert!(message_of_cancel(claimed.clone()).contains("before the host was changed"));

    let inputs = [
        reports(step(Step::Upload)),
        reports(Report::Release("stopped".into())),
    ];
    let uploaded = after(claimed, 1, &inputs);
    assert!(message_of_cancel(uploaded.clone()).contains("copied to the host"));

    let mut job = join_job();
    steer(&mut job, Action::Pause, 2);
    assert!(job.is_paused_for(&uploaded));
}

#[test]
fn an_unreachable_cluster_fails_only_the_last_attempt() {
    let failure = Failure::new(Code::CLUSTER_UNREACHABLE, "down", "wait");
    let mut task = joining();
    assert_eq!(
        after(task.clone(), 1, &[reports(Report::Failed(failure.clone()))])
            .status
            .state,
        TaskState::Pending
    );

    task.status.attempt = 10;
    let report = Input::Report(holder(10, "a"), Box::new(Report::Failed(failure.clone())));
    assert_eq!(after(task, 1, &[report]).status.failure, Some(failure));
}
