use muster_messages::failure::Code;
use muster_messages::job::{Host, HostSettings};
use muster_messages::replacement::{Replacement, SavedReplacement};
use muster_messages::value::HostKey;
use serde_json::{Value, json};

use super::confirm::labels_and_taints;
use super::situation::Situation;

const OLD_KEY: &str = "ssh-ed25519 AAAAold0";
const NEW_KEY: &str = "ssh-ed25519 AAAAnew0";

fn key(text: &str) -> HostKey {
    text.parse().unwrap()
}

fn record(host_key: &str, job: &str, has_joined: bool) -> Value {
    let joined = has_joined.then(|| json!({"nodeUid": "u", "at": "2027-01-01T00:00:00Z"}));
    json!({
        "cluster": "prod", "clusterUid": "c", "name": "till", "machineId": "m", "hostKey": host_key,
        "hostname": "till", "addresses": ["192.168.1.21"], "method": "kubeadm", "version": "v1",
        "site": "shop", "address": "192.168.1.21", "user": "ops", "port": 2222,
        "approvesCsrs": true, "reservedBy": {"job": job, "target": 0}, "joined": joined,
    })
}

fn node(is_ready: bool) -> Value {
    json!({
        "machineId": "m",
        "ready": is_ready,
        "addresses": ["192.168.1.21"],
        "labels": {
            "ring": "1", "team": "pos", "muster/site": "shop", "kubernetes.io/arch": "arm64",
            "feature.node.kubernetes.io/cpu-model.id": "7", "node-role.kubernetes.io/till": "",
        },
        "taints": [
            "own:NoSchedule", "theirs=1:NoExecute", "node.kubernetes.io/unreachable:NoExecute",
            "node.kubernetes.io/unschedulable:NoSchedule",
        ],
    })
}

fn situation(record: Value, node: Value, saved: Option<&Replacement>) -> Situation {
    let assigned = json!({"site": "shop", "labels": {"ring": "1"}, "taints": ["own:NoSchedule"]});
    let saved = saved.map(|it| SavedReplacement::new(it.clone(), Default::default(), None));
    let status = json!({
        "clusterUid": "c",
        "node": {"name": "till", "node": node, "assigned": assigned},
        "record": record,
        "saved": saved,
    });
    Situation(serde_json::from_value(status).unwrap())
}

fn dead() -> Situation {
    situation(record(OLD_KEY, "j00000001", true), node(false), None)
}

fn host(situation: &Situation, argument: &str) -> Result<Host, Code> {
    let host = situation.new_host(&argument.parse().unwrap());
    host.map_err(|failure| failure.code)
}

fn replacement(situation: &Situation, host_key: &str) -> Replacement {
    let mut host = host(situation, "till").unwrap();
    host.host_key = Some(key(host_key));
    situation.replacement_by(&host, &HostSettings::default())
}

fn inherited(replacement: &Replacement) -> String {
    let settings = &replacement.host.settings;
    labels_and_taints(&settings.labels, &settings.taints)
}

fn check(situation: &Situation, host_key: &str) -> Result<(), Code> {
    let result = situation.check(Some(&key(host_key)));
    result.map_err(|failure| failure.code)
}

#[test]
fn the_new_node_inherits_what_people_set_and_muster_owns_only_its_own() {
    let replacement = replacement(&dead(), NEW_KEY);

    assert_eq!(
        inherited(&replacement),
        "node-role.kubernetes.io/till=, ring=1, team=pos, own:NoSchedule, theirs=1:NoExecute"
    );
    assert_eq!(
        json!([replacement.foreign_labels, replacement.foreign_taints]),
        json!([
            ["node-role.kubernetes.io/till", "team"],
            ["theirs=1:NoExecute"]
        ])
    );
    assert!(replacement.approve_csrs);
}

#[test]
fn without_the_node_its_assignment_is_inherited() {
    let deleted = situation(record(OLD_KEY, "j00000001", true), Value::Null, None);
    let replacement = replacement(&deleted, NEW_KEY);

    assert_eq!(inherited(&replacement), "ring=1, own:NoSchedule");
}

#[test]
fn the_new_host_is_reached_like_the_old_one_unless_its_address_is_in_doubt() {
    let destination = |situation, argument| host(situation, argument).map(|it| it.destination());
    let dead = dead();
    let mut moved_node = node(false);
    moved_node["addresses"] = json!(["192.168.1.77"]);
    let moved = situation(record(OLD_KEY, "j00000001", true), moved_node.clone(), None);
    let from_user_data = situation(Value::Null, moved_node, None);

    assert_eq!(destination(&dead, "till").unwrap(), "ops@192.168.1.21:2222");
    assert_eq!(destination(&dead, "till=pi@b").unwrap(), "pi@b:2222");
    assert_eq!(destination(&moved, "till"), Err(Code::HOST_MOVED));
    assert_eq!(
        destination(&from_user_data, "till").unwrap(),
        "192.168.1.77"
    );
}

#[test]
fn every_stage_of_a_replacement_gives_the_same_host_again() {
    let begun = replacement(&dead(), NEW_KEY);
    let new_record = |has_joined| record(NEW_KEY, "j00000002", has_joined);
    let bare_node = |is_ready| json!({"machineId": "m", "ready": is_ready});

    for (record, node) in [
        (record(OLD_KEY, "j00000001", true), node(false)),
        (record(OLD_KEY, "j00000001", true), Value::Null),
        (Value::Null, Value::Null),
        (new_record(false), Value::Null),
        (new_record(false), bare_node(false)),
        (new_record(true), bare_node(true)),
    ] {
        let stage = situation(record, node, Some(&begun));
        assert_eq!(check(&stage, NEW_KEY), Ok(()));
        assert_eq!(replacement(&stage, NEW_KEY), begun);
    }
}

#[test]
fn a_ready_node_is_refused_unless_it_is_the_new_machine() {
    // The machine keeps its key and its machine id when it is reinstalled.
    let begun = replacement(&dead(), OLD_KEY);
    let ready = |job, saved| situation(record(OLD_KEY, job, true), node(true), saved);
    let alive = Err(Code::NODE_ALIVE);

    assert_eq!(check(&ready("j00000001", None), OLD_KEY), alive);
    assert_eq!(check(&ready("j00000001", Some(&begun)), OLD_KEY), alive);
    assert_eq!(check(&ready("j00000002", Some(&begun)), NEW_KEY), alive);
    assert_eq!(check(&ready("j00000002", Some(&begun)), OLD_KEY), Ok(()));
}

#[test]
fn a_replacement_whose_machine_has_joined_and_died_is_over() {
    let begun = replacement(&dead(), NEW_KEY);
    let died = situation(
        record(NEW_KEY, "j00000002", true),
        node(false),
        Some(&begun),
    );

    assert_eq!(died.unfinished(), None);
}

#[test]
fn only_another_machine_at_another_address_is_a_rival() {
    let begun = replacement(&dead(), NEW_KEY);
    let removed = situation(Value::Null, Value::Null, Some(&begun));
    let is_rival = |argument, host_key| {
        let host = host(&removed, argument).unwrap();
        removed.check_no_rival(&host, &key(host_key)).is_err()
    };

    assert!(is_rival("till=b", OLD_KEY));
    assert!(!is_rival("till=b", NEW_KEY));
    assert!(!is_rival("till", OLD_KEY));
}
