//! A job on joined nodes asks only for the host records of those nodes.

use muster_messages::api::{HostsRequest, RequestKind};
use serde_json::{Value, json};

use super::scripted_coordinator::{ScriptedCoordinator, refusal, sample};

/// Returns a page with the record of `till-1`, which is in the site `shop`.
fn records() -> Value {
    let mut record = sample("Page<HostRecord>")["items"][0].take();
    record["site"] = json!("shop");
    record["credential"] = Value::Null;
    json!({"items": [record]})
}

/// Runs a leave with a password, and returns the sites that the password was encrypted to.
fn sites_with_password(coordinator: &ScriptedCoordinator, nodes: &str) -> Vec<String> {
    let user = coordinator.user().with("MUSTER_SSH_PASSWORD", "secret");
    user.run(&format!("leave {nodes} --yes --detach")).exits(0);

    let job = &coordinator.bodies(RequestKind::Submit)[0];
    let credentials = job["sealedCredentials"].as_object().unwrap();
    credentials.keys().cloned().collect()
}

#[test]
fn a_leave_asks_for_its_nodes_by_name() {
    let coordinator = ScriptedCoordinator::start();
    coordinator.reply(RequestKind::Hosts, records());

    assert_eq!(sites_with_password(&coordinator, "till-1"), ["shop"]);
    assert_eq!(
        coordinator.bodies(RequestKind::Hosts),
        [json!({"from": 0, "names": ["till-1"]})]
    );
}

#[test]
fn many_names_are_asked_for_in_chunks() {
    let names: Vec<_> = (0..=2 * HostsRequest::MOST_NAMES)
        .map(|number| format!("till-{number}"))
        .collect();
    let coordinator = ScriptedCoordinator::start();

    let leave = format!("leave {} --yes --detach", names.join(" "));
    coordinator.user().run(&leave).exits(0);

    let mut asked_for = Vec::new();
    for request in coordinator.bodies(RequestKind::Hosts) {
        let chunk = request["names"].as_array().unwrap();
        assert!(chunk.len() <= HostsRequest::MOST_NAMES);
        asked_for.extend_from_slice(chunk);
    }
    assert_eq!(asked_for, names);
}

#[test]
fn a_coordinator_that_refuses_names_is_asked_for_all_records() {
    let coordinator = ScriptedCoordinator::start();
    coordinator.answer(RequestKind::Hosts, |request| match request.get("names") {
        Some(_) => refusal("request.invalid", "names: unknown field"),
        None => records(),
    });

    assert_eq!(sites_with_password(&coordinator, "till-1"), ["shop"]);
}

#[test]
fn another_refusal_stops_the_leave() {
    let coordinator = ScriptedCoordinator::start();
    coordinator.reply(
        RequestKind::Hosts,
        refusal("store.unavailable", "it is down"),
    );

    coordinator.user().run("leave till-1 --yes").exits(3);

    assert_eq!(coordinator.bodies(RequestKind::Hosts).len(), 1);
    assert!(coordinator.bodies(RequestKind::Submit).is_empty());
}
