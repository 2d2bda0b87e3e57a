//! The limits on unavailable nodes, with real coordinators and scripted agents.

use std::thread;

use muster_messages::call::Report;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::fleet::NodeObject;
use rustix::process::Signal;
use serde_json::json;

use crate::support::scripted::{ScriptedAgent, ScriptedTask};
use crate::support::{Fleet, assert_has, eventually};

/// Returns a reboot of nodes of one site.
fn reboot(site: &str, nodes: &[&str], fields: &str) -> String {
    let nodes: Vec<_> = nodes
        .iter()
        .map(|name| json!({"name": name, "site": site}))
        .collect();
    format!(
        "{{apiVersion: muster/v1, kind: Reboot, nodes: {}, {fields}}}",
        json!(nodes)
    )
}

fn claim_next(site: &ScriptedAgent) -> ScriptedTask {
    let task = site.next_task();
    task.claim();
    task
}

#[test]
fn the_cap_holds_across_jobs_with_two_coordinators_and_after_both_have_crashed() {
    const SITES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

    let mut fleet = Fleet::start();
    let second_coordinator = fleet.start_coordinator();
    let api = fleet.api();
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let sites = SITES.map(|name| ScriptedAgent::site(name).start(&fleet));
    let jobs = SITES.map(|name| api.submit(reboot(name, &[name], "maxUnavailable: 2")));

    let tasks = sites.each_ref().map(|site| {
        let task = site.next_task();
        // A coordinator that has not yet heard of the agent puts the claim off.
        eventually("it is claimed", || task.try_claim().standing.is_live());
        task
    });
    let permitted = thread::scope(|scope| {
        let calls = tasks
            .each_ref()
            .map(|task| scope.spawn(|| task.is_permitted()));
        calls.map(|call| call.join().unwrap())
    });
    let (working, refused): (Vec<_>, Vec<_>) = (0..SITES.len()).partition(|&it| permitted[it]);
    assert_eq!(working.len(), 2);

    second_coordinator.signal(Signal::KILL);
    fleet.coordinator.take().unwrap().signal(Signal::KILL);
    fleet.coordinator = Some(fleet.start_coordinator());
    for &index in &refused {
        let task = api.wait_for_task(&jobs[index], 0, "waiting");
        assert_has(
            task["message"].as_str().unwrap(),
            "has nodes out of service",
        );
    }

    // All but one of the jobs that wait are canceled, so that it is clear which goes on.
    let (&next, others) = refused.split_first().unwrap();
    for &index in others {
        api.expect_ok("cancel", json!({"job": jobs[index]}));
    }
    assert_eq!(api.status(&jobs[next])["tasks"][0]["state"], "waiting");
    let finished = &tasks[working[0]];
    finished.report(finished.final_report());

    drop(tasks);
    let task = claim_next(&sites[next]);
    assert!(task.is_permitted());
    assert_eq!(task.task.attempt.number, 1);
}

#[test]
fn a_node_that_is_left_unavailable_blocks_its_site_until_it_is_ready() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("shop").start(&fleet);
    let mut node = NodeObject::default();
    cluster.put_node("till-1", node.clone());

    api.submit(reboot("shop", &["till-1"], ""));
    let broken = claim_next(&site);
    assert!(broken.is_permitted());
    broken.begin(Step::Reboot);
    broken.report(Report::Failed(Failure::new(Code::NODE_UNHEALTHY, "", "")));

    let job = api.submit(reboot("shop", &["till-2"], ""));
    assert!(!claim_next(&site).is_permitted());
    let failure = api.wait_for_end(&job)["tasks"][0]["failure"].take();
    assert_eq!(failure["code"], "task.blocked");
    assert_has(failure["fix"].as_str().unwrap(), "repair till-1");

    let regardless = api.submit(reboot("shop", &["till-3"], "rollout: {siteConcurrency: 2}"));
    let task = claim_next(&site);
    assert!(task.is_permitted());
    task.succeed();
    api.wait_for_end(&regardless);

    node.ready = true;
    cluster.put_node("till-1", node);
    api.expect_ok("retry", json!({"job": job}));
    // The task may prepare before the coordinator has seen the repair.
    let is_permitted = || claim_next(&site).is_permitted();
    assert!(is_permitted() || is_permitted());
}
