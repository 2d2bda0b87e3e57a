//! Pins and host records, with a real coordinator and scripted agents.

use muster_messages::call::Report;
use muster_messages::value::HostKey;
use muster_messages::wire;
use serde_json::{Value, json};

use super::pins_of;
use crate::support::scripted::ScriptedAgent;
use crate::support::{Cluster, Fleet, Host, lab_file};

const OTHER_KEY: &str = "ssh-ed25519 AAAAother000";

/// Stores a pin as the first release did, with no address.
fn pin_as_released(fleet: &Fleet, address: &str) {
    let hash = wire::sha256_hex(format!("{address} 22").as_bytes());
    let key = format!("pin.default.{}", &hash[..32]);
    fleet.with_bus(async |bus| {
        let bucket = bus.jetstream().get_key_value("MUSTER_STATE").await.unwrap();
        bucket
            .put(key, wire::encode(&OTHER_KEY).into())
            .await
            .unwrap();
    });
}

#[test]
fn a_pin_and_the_record_at_its_address_change_together_or_are_reported() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let user = fleet.user();
    let site = ScriptedAgent::site("default").start(&fleet);
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    let other: HostKey = OTHER_KEY.parse().unwrap();
    let other_pin = |address| format!("default {address} {}", other.fingerprint());

    pin_as_released(&fleet, "a");
    pin_as_released(&fleet, "b");
    assert_eq!(pins_of(&user), [other_pin("-"), other_pin("-")]);
    user.run("pins delete b").exits(0);
    user.run("pins delete b").exits(2).stderr_has("no pin");

    let join = api.submit("{apiVersion: muster/v1, kind: Join, hosts: [{name: till, address: a}]}");
    site.next_task().succeed();
    cluster.next_task().succeed();
    api.wait_for_end(&join);
    let recorded: HostKey = api.list("hosts")[0]["hostKey"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(
        pins_of(&user),
        [format!("default a {}", recorded.fingerprint())]
    );

    let scan =
        api.submit("{apiVersion: muster/v1, kind: HostKeys, replace: true, hosts: [{address: a}]}");
    let task = site.next_task();
    task.claim();
    task.report(Report::Scanned(other.clone()));
    let warning = api.wait_for_end(&scan)["tasks"][0]["checks"][0].take();
    assert_eq!(warning["code"], "ssh.host_key_mismatch");
    let conflict = || user.run("pins -o jsonl").json()["conflictsWith"].take();
    assert_eq!(conflict(), "till");

    api.expect_ok("pin", json!({"name": "till", "hostKey": recorded}));
    assert_eq!(conflict(), Value::Null);
    assert_ne!(pins_of(&user), [other_pin("a")]);
}

#[test]
fn after_a_leave_the_same_machine_can_join_again_and_another_key_is_only_unknown() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let user = fleet.user();
    let host = Host::new("rejoined");
    let _cluster_agent = fleet.cluster_agent(&cluster, "default");
    let _site_agent = fleet.agent(&format!("--role site --identity {}", lab_file("id")));
    let join = format!("join {} -o json", host.arg());

    user.run(&format!("hostkeys {}", host.arg())).exits(0);
    user.run(&join).exits(0);
    user.run("leave rejoined --yes").exits(0);
    assert_eq!(pins_of(&user), [""; 0]);
    user.run(&format!("{join} --dry-run")).exits(0);

    host.sh("cd /etc/ssh; rm ssh_host_*; ssh-keygen -A");
    host.reboot();
    user.run(&join).fails_with("ssh.host_key_unknown");
    user.run(&format!("{join} --accept-new-host-keys --dry-run"))
        .exits(0);
}
