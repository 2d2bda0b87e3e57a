//! Which machine may have a Node name.

use muster_messages::call::Intent;
use muster_messages::failure::Code;
use muster_messages::host::{HostRecord, Joined, Machine, Route};
use muster_messages::value::ClusterName;

use super::fixtures::{at, join_job, machine};
use crate::decide::reservation;

/// How far the recorded machine `m`, at the address `a`, has got.
#[derive(Clone, Copy, PartialEq)]
enum Recorded {
    FailedToJoin,
    BeingJoined,
    Joined,
}

/// The record that a reservation stores.
#[derive(Debug, PartialEq)]
enum Stored {
    NotJoined,
    StillJoined,
}

pub(super) fn record(machine_id: &str, address: &str) -> HostRecord {
    HostRecord {
        cluster: ClusterName::default(),
        managed: None,
        cluster_uid: "u".into(),
        machine: Machine {
            addresses: vec![address.into()],
            ..machine(machine_id)
        },
        route: Route {
            site: "s".parse().unwrap(),
            address: address.parse().unwrap(),
            port: None,
            user: None,
            credential: None,
        },
        reserved_by: join_job().task_id(0),
        approves_csrs: false,
        joined: None,
    }
}

fn reserve(recorded: Recorded, wanted: HostRecord, intent: Intent) -> Result<Stored, Code> {
    let mut existing = record("m", "a");
    if recorded == Recorded::Joined {
        existing.joined = Some(Joined {
            node_uid: "u".into(),
            at: at(0),
        });
    }

    let is_contested = recorded == Recorded::BeingJoined;
    match reservation::reserve(Some(&existing), is_contested, wanted, intent) {
        Ok(record) if record.joined.is_some() => Ok(Stored::StillJoined),
        Ok(_) => Ok(Stored::NotJoined),
        Err(failure) => Err(failure.code),
    }
}

#[test]
fn a_failed_join_binds_nobody() {
    let result = reserve(Recorded::FailedToJoin, record("other", "b"), Intent::Join);
    assert_eq!(result, Ok(Stored::NotJoined));
}

#[test]
fn a_name_that_is_being_joined_stays_with_its_machine_and_address() {
    let reserve = |wanted, intent| reserve(Recorded::BeingJoined, wanted, intent);
    let taken = Err(Code::NODE_NAME_TAKEN);

    assert_eq!(reserve(record("other", "a"), Intent::Join), taken);
    assert_eq!(reserve(record("m", "clone"), Intent::Join), taken);
    assert_eq!(
        reserve(record("m", "a"), Intent::Retry),
        Ok(Stored::NotJoined)
    );
}

#[test]
fn a_name_that_has_joined_stays_with_its_machine() {
    let reserve = |wanted, intent| reserve(Recorded::Joined, wanted, intent);

    assert_eq!(
        reserve(record("other", "a"), Intent::Join),
        Err(Code::NODE_NAME_TAKEN)
    );
    assert_eq!(
        reserve(record("m", "a"), Intent::Retry),
        Err(Code::HOST_NODE_GONE)
    );
    assert_eq!(
        reserve(record("m", "moved"), Intent::Keep),
        Ok(Stored::StillJoined)
    );
    assert_eq!(
        reserve(record("m", "a"), Intent::Join),
        Ok(Stored::NotJoined)
    );
}
