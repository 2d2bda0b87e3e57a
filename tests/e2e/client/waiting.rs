//! The summary of waiting tasks comes from the list of agents, and not from the tasks' messages.

use muster_messages::api::RequestKind;
use serde_json::{Value, json};

use super::scripted_coordinator::{JOB, ScriptedCoordinator, job, sample, task};
use crate::support::assert_has;

fn waiting(index: usize, site: &str, message: &str) -> Value {
    let mut task = task(index, "waiting");
    task["site"] = json!(site);
    task["message"] = json!(message);
    task
}

/// Returns what `muster jobs` prints for a running job with these tasks.
fn summary(coordinator: &ScriptedCoordinator, kind: &str, tasks: &[Value]) -> String {
    coordinator.reply(RequestKind::Status, job(kind, "running", tasks));
    let run = coordinator.user().run(&format!("jobs {JOB}"));
    run.exits(0).stdout
}

#[test]
fn an_offline_site_is_named_whatever_the_message_says() {
    let coordinator = ScriptedCoordinator::start();
    let tasks = [
        waiting(0, "west", "some wording"),
        waiting(1, "west", "another wording"),
    ];

    let output = summary(&coordinator, "Join", &tasks);

    assert_has(&output, "offline, with 2 targets waiting: site west\n");
}

#[test]
fn an_offline_cluster_is_named_before_its_sites() {
    let coordinator = ScriptedCoordinator::start();
    let mut agents = sample("Page<AgentStatus>");
    for agent in agents["items"].as_array_mut().unwrap() {
        agent["online"] = json!(false);
    }
    coordinator.reply(RequestKind::Agents, agents);
    let tasks = [waiting(0, "shop", "some wording")];

    assert_has(&summary(&coordinator, "Join", &tasks), ": cluster prod\n");
    assert_has(&summary(&coordinator, "HostKeys", &tasks), ": site shop\n");
}

#[test]
fn a_task_that_waits_for_something_else_is_not_called_offline() {
    let coordinator = ScriptedCoordinator::start();
    let upgrade = "waiting for shop-box to be upgraded";

    // The site of the Apply job has no agent, and the job needs none.
    for (kind, site) in [("Join", "shop"), ("Apply", "prod"), ("Defragment", "west")] {
        let tasks = [waiting(0, site, upgrade), waiting(1, site, upgrade)];

        let output = summary(&coordinator, kind, &tasks);

        assert_has(&output, &format!("2 targets: {upgrade}\n"));
        assert!(!output.contains("offline"), "{output}");
    }
}
