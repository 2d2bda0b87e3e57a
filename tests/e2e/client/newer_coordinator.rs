//! A newer coordinator sends kinds and items that this CLI does not know.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_messages::api::RequestKind;
use serde_json::{Value, json};

use super::scripted_coordinator::{JOB, ScriptedCoordinator, event, job, sample, task};
use crate::support::assert_has;

const ONE_SKIPPED: &str = "1 item needs a newer CLI";

/// Returns an item that no list of this CLI can decode.
fn unreadable() -> Value {
    json!({"shape": "of a later release"})
}

/// Puts an unreadable item at the start of a reply's list.
fn with_unreadable(mut reply: Value, list: &str) -> Value {
    reply[list].as_array_mut().unwrap().insert(0, unreadable());
    reply
}

/// Scripts a job that has ended, with its last event.
fn ended_job(status: Value) -> ScriptedCoordinator {
    let coordinator = ScriptedCoordinator::start();
    coordinator.publish(&[event("job.ended", status.clone())]);
    coordinator.reply(RequestKind::Status, status);
    coordinator
}

#[test]
fn each_list_shows_the_items_that_it_can_read_and_counts_the_others() {
    let coordinator = ScriptedCoordinator::start();
    let user = coordinator.user();

    for (kind, type_name) in [
        (RequestKind::Jobs, "Page<JobSummary>"),
        (RequestKind::Hosts, "Page<HostRecord>"),
        (RequestKind::Refused, "Page<Refusal>"),
        (RequestKind::Clusters, "Page<ClusterStatus>"),
        (RequestKind::Csrs, "Page<Csr>"),
        (RequestKind::Agents, "Page<AgentStatus>"),
    ] {
        let command = format!("{kind} -o json");
        coordinator.reply(kind, sample(type_name));
        let whole = user.run(&command).exits(0);
        assert_eq!(whole.stderr, "", "{kind}");
        assert_ne!(whole.json(), json!([]), "{kind}");

        coordinator.reply(kind, with_unreadable(sample(type_name), "items"));
        let partial = user.run(&command).exits(0);
        assert_eq!(partial.json(), whole.json(), "{kind}");
        assert_has(&partial.stderr, ONE_SKIPPED);
    }

    let requests = coordinator.received();
    assert!(requests.iter().all(|request| request.has_client_header));
}

#[test]
fn skipped_items_are_counted_across_pages() {
    let coordinator = ScriptedCoordinator::start();
    coordinator.answer(RequestKind::Jobs, |request| {
        match request["from"].as_u64() {
            Some(0) => json!({"items": [unreadable()], "next": 1}),
            _ => json!({"items": [unreadable(), job("Join", "running", &[])]}),
        }
    });

    let run = coordinator.user().run("jobs -o json").exits(0);

    assert_eq!(run.json()[0]["job"], JOB);
    assert_has(&run.stderr, "2 items need a newer CLI");
}

#[test]
fn nodes_are_read_one_by_one() {
    let coordinator = ScriptedCoordinator::start();
    let reply = with_unreadable(sample("NodeList"), "nodes");
    coordinator.reply(RequestKind::Nodes, reply);

    let run = coordinator.user().run("nodes -o json").exits(0);

    assert_eq!(run.json()["nodes"], sample("NodeList")["nodes"]);
    assert_has(&run.stderr, ONE_SKIPPED);
}

#[test]
fn a_job_of_an_unknown_kind_is_shown_under_its_own_name() {
    let status = job("Defragment", "succeeded", &[task(0, "succeeded")]);
    let coordinator = ScriptedCoordinator::start();
    let events = [
        event("job.accepted", status.clone()),
        event("job.ended", status.clone()),
    ];
    coordinator.publish(&events);
    coordinator.reply(RequestKind::Jobs, json!({"items": [status]}));
    coordinator.reply(RequestKind::Status, status);
    coordinator.reply(
        RequestKind::Watch,
        json!({"events": [], "next": 0, "ended": true}),
    );
    let user = coordinator.user();

    for command in [
        "jobs".to_owned(),
        format!("jobs {JOB} -o json"),
        format!("explain {JOB}"),
        "watch".to_owned(),
        "watch -o jsonl".to_owned(),
    ] {
        let output = user.run(&command).exits(0).text();
        assert_has(&output, "Defragment");
        assert!(!output.contains("newer CLI"), "{output}");
    }
}

#[test]
fn an_unreadable_task_is_left_out_and_the_job_still_fails() {
    let tasks = [task(0, "rolled-back"), task(1, "succeeded")];
    let coordinator = ended_job(job("Join", "failed", &tasks));
    let user = coordinator.user();

    let shown = user.run(&format!("jobs {JOB} -o json")).exits(0);
    assert_eq!(shown.json()["tasks"], json!([tasks[1]]));
    assert_has(&shown.stderr, ONE_SKIPPED);

    let watched = user.run(&format!("watch {JOB}")).exits(1);
    assert_has(&watched.stdout, "till-1");
    assert_has(&watched.stderr, ONE_SKIPPED);
}

#[test]
fn watch_ends_with_the_job_even_if_its_last_event_is_unreadable() {
    let coordinator = ScriptedCoordinator::start();
    coordinator.publish(&[event("job.ended", unreadable())]);
    coordinator.reply(RequestKind::Status, job("Join", "failed", &[]));

    let run = coordinator.user().run(&format!("watch {JOB}")).exits(1);

    assert_has(&run.stderr, ONE_SKIPPED);
}

#[test]
fn explain_reads_past_a_page_of_unreadable_events() {
    let steer = json!({
        "job": JOB,
        "cluster": "prod",
        "sequence": 1,
        "action": "cancel",
        "at": "2026-01-01T00:00:00Z",
        "by": "alice",
    });
    let coordinator = ScriptedCoordinator::start();
    coordinator.reply(RequestKind::Status, job("Join", "cancelled", &[]));
    coordinator.answer(RequestKind::Watch, move |request| {
        let from = request["from"].as_u64().unwrap();
        let events = match from {
            0 => vec![event("job.audited", unreadable())],
            1 => vec![event("job.steered", steer.clone())],
            _ => Vec::new(),
        };
        json!({"events": events, "next": from + 1, "ended": from > 1})
    });

    let run = coordinator.user().run(&format!("explain {JOB}")).exits(0);

    assert_has(&run.stdout, "cancel, requested by alice");
    assert_has(&run.stderr, ONE_SKIPPED);
}

#[test]
fn doctor_does_not_pass_a_check_that_it_cannot_read() {
    let check = |outcome| json!({"part": "broker", "code": "broker.version", "outcome": outcome, "message": ""});
    let coordinator = ScriptedCoordinator::start();
    let user = coordinator.user();

    coordinator.reply(RequestKind::Doctor, json!({"items": [check("passed")]}));
    user.run("doctor").exits(0);

    let checks = json!({"items": [check("passed"), check("fatal")]});
    coordinator.reply(RequestKind::Doctor, checks);
    assert_has(&user.run("doctor").exits(1).stderr, ONE_SKIPPED);
}

#[test]
fn no_command_guesses_its_job_from_an_incomplete_list() {
    let coordinator = ScriptedCoordinator::start();
    let jobs = json!({"items": [unreadable(), job("Join", "paused", &[])]});
    coordinator.reply(RequestKind::Jobs, jobs);

    for command in ["watch", "resume", "retry"] {
        let run = coordinator.user().run(command).exits(2);
        assert_has(&run.stderr, ONE_SKIPPED);
    }

    let requests = coordinator.received();
    assert!(requests.iter().all(|request| request.name == "jobs"));
}

#[test]
fn no_job_guesses_its_cluster_from_an_incomplete_list() {
    let coordinator = ScriptedCoordinator::start();
    let agents = with_unreadable(sample("Page<AgentStatus>"), "items");
    coordinator.reply(RequestKind::Agents, agents);
    let user = coordinator.user();
    let leave = "leave till-1 --yes --detach";

    assert_has(&user.run(leave).exits(2).stderr, "--cluster");
    assert!(coordinator.bodies(RequestKind::Submit).is_empty());

    let named = user.run(&format!("{leave} --cluster prod")).exits(0);
    assert_has(&named.stderr, ONE_SKIPPED);
}

#[test]
fn an_unreadable_key_does_not_hide_the_key_of_an_offline_site() {
    let coordinator = ScriptedCoordinator::start();
    coordinator.reply(RequestKind::Agents, json!({"items": []}));
    let keys = with_unreadable(sample("Page<RoleKey>"), "items");
    coordinator.reply(RequestKind::Keys, keys);
    let user = coordinator.user().with("MUSTER_SSH_PASSWORD", "secret");

    let run = user.run("join 192.0.2.1 --site shop --detach").exits(0);

    let submitted = &coordinator.bodies(RequestKind::Submit)[0];
    assert!(submitted["sealedCredentials"]["shop"].is_string());
    assert_has(&run.stderr, ONE_SKIPPED);
}

#[test]
fn logs_are_not_collected_from_only_some_sources() {
    let coordinator = ScriptedCoordinator::start();
    let sources = with_unreadable(sample("Page<LogSource>"), "items");
    coordinator.reply(RequestKind::Sources, sources);

    let run = coordinator.user().run("logs till-1 --detach").exits(3);

    assert_has(&run.stderr, ONE_SKIPPED);
    assert!(coordinator.bodies(RequestKind::Submit).is_empty());
}

#[test]
fn fetching_logs_fails_if_a_task_is_unreadable() {
    let tasks = [unreadable(), task(1, "succeeded")];
    let coordinator = ended_job(job("Logs", "succeeded", &tasks));

    let fetch = format!("logs --job {JOB} --out logs");
    let run = coordinator.user().run(&fetch).exits(3);

    assert_has(&run.stderr, ONE_SKIPPED);
}

#[test]
fn render_fails_if_some_user_data_is_unreadable() {
    let coordinator = ended_job(job("Render", "succeeded", &[task(0, "succeeded")]));
    coordinator.reply(RequestKind::Userdata, json!({"items": [unreadable()]}));

    let render = "render --name till-0 --out user-data";
    let run = coordinator.user().run(render).exits(3);

    assert_has(&run.stderr, ONE_SKIPPED);
}

#[test]
fn a_retry_does_not_succeed_while_a_task_is_unreadable() {
    let paused = |first| job("Join", "paused", &[task(0, first), task(1, "rolled-back")]);
    let pause = json!({
        "job": JOB,
        "cluster": "prod",
        "sequence": 1,
        "action": "pause",
        "at": "2026-01-01T00:00:00Z",
    });
    let coordinator = ScriptedCoordinator::start();
    coordinator.publish(&[event("job.steered", pause)]);

    // The first task has failed until the retry, and has succeeded after it.
    let has_retried = Arc::new(AtomicBool::new(false));
    let retry_flag = has_retried.clone();
    coordinator.answer(RequestKind::Retry, move |_| {
        retry_flag.store(true, Ordering::SeqCst);
        paused("pending")
    });
    coordinator.answer(RequestKind::Status, move |_| {
        if has_retried.load(Ordering::SeqCst) {
            paused("succeeded")
        } else {
            paused("failed")
        }
    });

    let run = coordinator.user().run(&format!("retry {JOB}")).exits(1);

    assert_has(&run.stderr, ONE_SKIPPED);
}
