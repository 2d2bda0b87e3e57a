//! When a task may follow a machine to another address.

use muster_messages::host::{HostRecord, Joined};

use super::fixtures::{at, join_job};
use super::reservation::record;
use crate::decide::relocation::{Moves, moved_record};

fn joined_at(address: &str) -> HostRecord {
    let joined = Joined {
        node_uid: "u".into(),
        at: at(0),
    };
    HostRecord {
        joined: Some(joined),
        ..record("m", address)
    }
}

fn may_follow(record: &HostRecord, moves: &Moves, site: &str, from: &str, to: &str) -> bool {
    let site = site.parse().unwrap();
    let moved = moved_record(
        record,
        moves,
        &site,
        &from.parse().unwrap(),
        &to.parse().unwrap(),
    );
    moved.is_some_and(|moved| *moved.route.address == *to)
}

#[test]
fn only_an_identified_machine_is_followed_and_only_by_its_own_site() {
    let none = Moves::default();
    let mut awaiting_new_machine = joined_at("a");
    awaiting_new_machine.machine.machine_id.clear();

    assert!(may_follow(&joined_at("a"), &none, "s", "a", "b"));
    assert!(!may_follow(&joined_at("a"), &none, "s", "a", "a"));
    assert!(!may_follow(&joined_at("a"), &none, "other", "a", "b"));
    assert!(!may_follow(&record("m", "a"), &none, "s", "a", "b"));
    assert!(!may_follow(&awaiting_new_machine, &none, "s", "a", "b"));
}

#[test]
fn a_machine_is_followed_from_its_first_and_its_recent_addresses() {
    let mut moves = Moves::default();
    for number in 0..20 {
        let from = format!("a{number}").parse().unwrap();
        moves = moves.after(&from, join_job().task_id(0));
    }
    let may_follow_from = |from| may_follow(&joined_at("b"), &moves, "s", from, "b");

    assert!(may_follow_from("a0"));
    assert!(may_follow_from("a19"));
    assert!(!may_follow_from("a1"));
    assert!(!may_follow_from("mistyped"));
}
