//! Which agent measures a node, and what the user is told where none can.
//!
//! The Nodes have no host records, as if they had joined from user-data. Most are the same host.

use std::future::ready;
use std::time::Duration;

use futures::StreamExt;
use muster_messages::sample::{Reason, Trouble};
use muster_messages::site_stats::{HostReading, StatsAnswer, StatsCall};
use muster_messages::value::Period;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{SUMMARY, StandIns, is_measured_by_site, ssh_connections, wait_for_node};
use crate::support::{Cluster, Fleet, Host, Muster, assert_has, block_on, eventually, lab_file};

const TILLS: [&str; 6] = ["till-1", "till-2", "till-3", "till-4", "till-5", "till-6"];

/// Adds a Node of `site` at `address`, where no kubelet listens.
fn add_unreadable<'a>(
    stand_ins: &'a mut StandIns,
    name: &str,
    site: &str,
    address: &str,
) -> &'a mut Value {
    let node = stand_ins.add(name, None);
    node["metadata"]["labels"] = json!({"muster/site": site});
    node["status"]["addresses"][0]["address"] = address.into();
    node
}

/// Waits until a node's usage is unknown for `reason`, and returns the message.
#[track_caller]
fn wait_for_reason(user: &Muster, name: &str, reason: &str) -> String {
    let node = wait_for_node(user, name, |node| {
        node["cpu"]["unknown"]["reason"] == reason
    });
    node["cpu"]["unknown"]["message"].to_string()
}

/// Sends, on the subject of the site `sender`, a failed reading of a node in the name of an agent.
fn send_reading(fleet: &Fleet, sender: &str, [site, agent, node]: [&str; 3], message: &str) {
    let trouble = Trouble {
        reason: Reason::BadReply,
        message: message.to_owned(),
    };
    let mut call = StatsCall::new(site.parse().unwrap(), agent.to_owned(), Period::minutes(1));
    let part = call.clusters.entry("prod".parse().unwrap()).or_default();
    let reading = HostReading::new(Err(trouble), Duration::ZERO);
    part.readings.insert(node.parse().unwrap(), reading);

    let subject = format!("muster.v1.calls.site.{sender}");
    let _: StatsAnswer = fleet.with_bus(async |bus| {
        let answer = bus.request(subject, &call, Duration::from_secs(60));
        answer.await.unwrap()
    });
}

#[test]
fn each_node_has_one_reader_and_each_obstacle_has_its_fix() {
    needs_lab!();
    let cluster = Cluster::own("site-stats");
    let host = Host::bare("tills");
    let fleet = Fleet::start();
    let user = fleet.user();

    let mut stand_ins = StandIns::new();
    stand_ins.add("reachable", Some((200, SUMMARY)))["metadata"]["labels"] =
        json!({"muster/site": "shop"});
    for name in TILLS {
        add_unreadable(&mut stand_ins, name, "shop", &host.address);
    }
    add_unreadable(&mut stand_ins, "outside", "shop", "10.77.0.250");
    add_unreadable(&mut stand_ins, "swapped", "annex", &host.address);
    for site in ["keyless", "quiet"] {
        add_unreadable(&mut stand_ins, site, site, &host.address);
    }

    let _cluster_agents = ["a", "b"].map(|name| {
        fleet.agent(&format!(
            "--role cluster --cluster prod --name {name} --stats-interval 2s --kubeconfig {}",
            cluster.kubeconfig
        ))
    });
    let site_agent = |flags: &str| {
        fleet.agent(&format!(
            "--role site --user root --allow {} --stats-interval 1s {flags}",
            host.address
        ))
    };
    let with_key = |flags: &str| site_agent(&format!("--identity {} {flags}", lab_file("id")));
    let [first, second] = ["c", "d"].map(|name| with_key(&format!("--site shop --name {name}")));
    let _annex = with_key("--site annex --name e");
    let _quiet = with_key("--site quiet --stats-via off");
    let _keyless = site_agent(&format!(
        "--site keyless --known-hosts {}",
        lab_file("known_hosts")
    ));
    stand_ins.start(&cluster);
    let other_machine = json!({"status": {"nodeInfo": {"machineID": "0123456789abcdef"}}});
    cluster.patch("node swapped --subresource status", &other_machine);

    let message = wait_for_reason(&user, "till-1", "ssh");
    let fix = format!("hostkeys --site shop {}", host.address);
    assert_has(&message, &format!("`muster {fix}`"));
    assert_eq!(host.logins(), 0);
    user.run(&fix).exits(0);
    for name in TILLS {
        wait_for_node(&user, name, is_measured_by_site);
    }
    for (agent, _) in [&first, &second] {
        agent.wait_for_metric(r#"muster_agent_scrapes_total{outcome="ok",via="node"}"#);
    }

    assert_has(&wait_for_reason(&user, "outside", "ssh"), "--allow");
    assert_has(&wait_for_reason(&user, "keyless", "ssh"), "--identity");
    wait_for_node(&user, "quiet", |node| {
        let message = node["cpu"]["unknown"]["message"].to_string();
        message.contains("the agent of site quiet does not measure nodes")
    });

    // Each till has had one login for all of its readings, and the reachable node has had none.
    let seen = stand_ins.requests_to("reachable").len();
    eventually("the kubelet is read five more times", || {
        stand_ins.requests_to("reachable").len() >= seen + 5
    });
    let times = &stand_ins.requests_to("reachable")[seen..];
    assert!(times[4] - times[0] > 3.0 * 2.0, "{times:?}");
    assert_eq!(host.logins(), TILLS.len());
    let reachable = wait_for_node(&user, "reachable", |node| node["cpu"]["used"] == 0.25);
    assert!(reachable["viaSite"].is_null(), "{reachable}");

    first.0.signal(Signal::KILL);
    eventually("the other agent has every till", || {
        host.logins() > TILLS.len() && ssh_connections(&host) == TILLS.len()
    });
    for name in TILLS {
        wait_for_node(&user, name, is_measured_by_site);
    }

    // A site is heard only on its own subject, and only about its own nodes.
    let bus = fleet.connect();
    let subject = "muster.v1.metrics.prod.*".to_owned();
    let samples = block_on(bus.samples(subject)).unwrap();
    block_on(bus.flush());
    send_reading(&fleet, "annex", ["annex", "e", "till-1"], "forged");
    send_reading(&fleet, "annex", ["shop", "d", "till-1"], "forged");
    send_reading(&fleet, "annex", ["annex", "e", "swapped"], "genuine");
    let mut sent = samples
        .map(|sample| format!("{sample:?}"))
        .filter(|text| ready(text.contains("forged") || text.contains("genuine")));
    let first_published = block_on(async { timeout(Duration::from_secs(60), sent.next()).await });
    assert_has(&first_published.unwrap().unwrap(), "genuine");

    user.run(&format!("hostkeys --site annex {}", host.address))
        .exits(0);
    assert_has(
        &wait_for_reason(&user, "swapped", "wrong_node"),
        "machine id",
    );

    cluster.kubectl("delete node till-1 till-2");
    eventually("the site logs out for deleted Nodes", || {
        ssh_connections(&host) == TILLS.len() - 2
    });
}
