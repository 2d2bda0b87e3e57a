//! Which site a node belongs to, and which nodes a command's selectors match.

use muster_messages::fleet::NodeObject;
use muster_messages::task::Work;
use serde_json::{Value, json};

use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, assert_has};

fn node(labels: &Value) -> NodeObject {
    serde_json::from_value(json!({"ready": true, "labels": labels})).unwrap()
}

/// A cluster with `till-1` and `till-2` joined in `shop-1`, and Nodes that have only labels.
fn two_shops(fleet: &Fleet) -> ScriptedAgent {
    let cluster = ScriptedAgent::cluster("default").start(fleet);
    let site = ScriptedAgent::site("shop-1").start(fleet);
    let job = fleet.api().submit(
        "{apiVersion: muster/v1, kind: Join, defaults: {site: shop-1}, hosts: [
            {name: till-1, address: 10.0.0.1, labels: {ring: canary}},
            {name: till-2, address: 10.0.0.2}]}",
    );
    for _ in 0..2 {
        let join = site.next_task();
        let Work::Join(order) = &join.task.work else {
            panic!("the site got no join");
        };
        assert_eq!(json!(order.host.settings.labels)["muster/site"], "shop-1");
        join.succeed();
        cluster.next_task().succeed();
    }
    assert_eq!(fleet.api().wait_for_end(&job)["state"], "succeeded");

    // A kubelet may claim any site, but the host record comes first.
    let claimed = json!({"ring": "canary", "muster/site": "shop-2"});
    cluster.put_node("till-1", node(&claimed));
    for name in ["kiosk-1", "kiosk-2", "kiosk-3"] {
        cluster.put_node(name, node(&json!({"muster/site": "shop-2"})));
    }
    let mut control_plane = node(&json!({"ring": "canary"}));
    control_plane.control_plane = true;
    cluster.put_node("main", control_plane);
    cluster
}

/// Submits a command's job, and returns each target as `SITE/NAME`.
fn targets_of(fleet: &Fleet, command: &str) -> String {
    let run = fleet.user().run(&format!("{command} --detach -o json"));
    let job = run.exits(0).json()["job"].as_str().unwrap().to_owned();
    let tasks = fleet.api().status(&job)["tasks"].take();
    fleet.api().expect_ok("cancel", json!({"job": job}));

    let title = |task: &Value| format!("{}/{}", task["site"], task["target"]).replace('"', "");
    let titles: Vec<_> = tasks.as_array().unwrap().iter().map(title).collect();
    titles.join(" ")
}

#[test]
fn the_fleet_has_each_name_once_across_pages_and_forgets_a_node_that_leaves() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let cluster = two_shops(&fleet);

    let first = api.expect_ok("fleet", "{}");
    assert_eq!(first["items"].as_array().unwrap().len(), 3);
    let rest = api.expect_ok("fleet", json!({"from": first["next"]}));
    let [main, joined, without_node] = rest["items"].as_array().unwrap().as_slice() else {
        panic!("{rest}");
    };
    assert_eq!(main["node"]["controlPlane"], true);
    assert_eq!(joined["host"]["route"]["address"], "10.0.0.1");
    assert_eq!(
        joined["assigned"],
        json!({"site": "shop-1", "labels": {"ring": "canary"}})
    );
    assert_eq!(without_node["name"], "till-2");
    assert!(without_node["node"].is_null() && rest["next"].is_null());

    let job = api
        .submit("{apiVersion: muster/v1, kind: Leave, unreachable: true, nodes: [{name: till-1}]}");
    cluster.next_task().succeed();
    api.wait_for_end(&job);
    let left = &api.expect_ok("fleet", "{from: till-1}")["items"][0];
    assert!(
        left["host"].is_null() && left["assigned"].is_null(),
        "{left}"
    );
}

#[test]
fn each_command_takes_the_same_selectors() {
    let fleet = Fleet::start();
    let _cluster = two_shops(&fleet);
    let user = fleet.user();
    let sheet = user.write(
        "shops.csv",
        "name,address,site\ntill-2,10.0.0.2,shop-1\nkiosk-1,10.0.0.1,shop-2\n",
    );
    let leave = |selectors: &str| targets_of(&fleet, &format!("leave -y {selectors}"));

    assert_eq!(leave("--site shop-1"), "shop-1/till-1 shop-1/till-2");
    assert_eq!(leave("-l ring=canary"), "shop-1/till-1");
    assert_eq!(
        leave(&format!("-i {sheet}")),
        "shop-2/kiosk-1 shop-1/till-2"
    );
    assert_eq!(
        leave(&format!("-i {sheet} --limit shop-1")),
        "shop-1/till-2"
    );
    assert_eq!(leave("kiosk-2 till-2 --site '*-2'"), "shop-2/kiosk-2");
    assert_eq!(leave("--all").split(' ').count(), 5);
    assert_eq!(leave("kiosk-3"), "shop-2/kiosk-3");
    assert_eq!(leave("kiosk-3 --site shop-1"), "shop-1/kiosk-3");

    let logs = targets_of(&fleet, "logs --site shop-2 -l '!ring' kiosk-2 till-2");
    assert_has(&logs, "shop-2/machines/kiosk-2");
    assert!(!logs.contains("till-2"), "{logs}");

    let hosts = |selectors: &str| {
        let run = fleet.user().run(&format!("hosts {selectors} -o json"));
        let records = run.exits(0).json();
        json!(Vec::from_iter(
            records.as_array().unwrap().iter().map(|it| &it["name"])
        ))
    };
    assert_eq!(hosts("--site shop-1"), json!(["till-1", "till-2"]));
    assert_eq!(hosts("--site shop-2"), json!([]));
    assert_eq!(hosts("-l ring"), json!(["till-1"]));
    assert_eq!(hosts(&format!("-i {sheet}")), json!(["till-2"]));

    for (selectors, cause) in [
        ("", "no node is selected"),
        ("-l ''", "--selector is empty"),
        ("--site ''", "is not a site pattern"),
        ("--site 'shop-*,!shop-01'", "--site has shop-01"),
    ] {
        let refusal = fleet.user().run(&format!("leave -y {selectors}")).exits(2);
        assert_has(&refusal.stderr, cause);
    }
}

#[test]
fn a_mistyped_name_is_refused_and_does_not_wait_for_the_default_site() {
    let fleet = Fleet::start();
    let _cluster = two_shops(&fleet);
    let user = fleet.user();
    user.write("uptime.sh", "uptime");

    for command in [
        "leave till-1 till-9",
        "reboot till-9",
        "patch till-9",
        "upgrade till-9 --to v1.34.3",
        "exec till-9 --script uptime.sh",
    ] {
        let refusal = user.run(&format!("{command} --yes --detach")).exits(2);
        assert_has(&refusal.stderr, "the cluster has no node named till-9;");
    }
    assert_eq!(user.run("jobs -o json").json().as_array().unwrap().len(), 1);

    // A Node with no site, and a name with an address or a site, may wait for an agent.
    for (nodes, target) in [
        ("main", "default/main"),
        ("till-9=10.0.0.9", "default/till-9"),
        ("till-9 --site shop-9", "shop-9/till-9"),
    ] {
        assert_eq!(targets_of(&fleet, &format!("leave -y {nodes}")), target);
    }
}

#[test]
fn a_leave_with_an_idempotency_key_can_be_repeated_after_its_node_has_left() {
    let fleet = Fleet::start();
    let cluster = two_shops(&fleet);
    let user = fleet.user();
    let leave = "leave till-2 --unreachable --yes --idempotency-key step-1 -o json";

    let job = user.run(&format!("{leave} --detach")).exits(0).job();
    cluster.next_task().succeed();
    fleet.api().wait_for_end(&job);

    assert_eq!(user.run(leave).exits(0).job(), job);
}
