//! What a real agent tells coordinators about itself.

use futures::StreamExt;
use muster_messages::call::{Announcement, Heartbeat};
use muster_messages::job::{Feature, JobKind};
use muster_messages::task::Role;
use muster_messages::{subject, wire};

use crate::support::{Fleet, WAIT_LIMIT};

/// Returns the payload of the next heartbeat for a role.
fn next_heartbeat(fleet: &Fleet, role: &Role) -> Vec<u8> {
    fleet.with_bus(async |bus| {
        let client = bus.client();
        let mut heartbeats = client.subscribe(subject::heartbeats(role)).await.unwrap();
        client.publish(subject::ROLL_CALL, "".into()).await.unwrap();

        let message = tokio::time::timeout(WAIT_LIMIT, heartbeats.next()).await;
        message.unwrap().unwrap().payload.to_vec()
    })
}

#[test]
fn a_site_agent_announces_the_kinds_that_it_runs() {
    let fleet = Fleet::start();
    let _agent = fleet.agent("--role site --site shop --allow 127.0.0.0/8");

    let payload = next_heartbeat(&fleet, &Role::Site("shop".parse().unwrap()));
    let announcement: Announcement = wire::decode(&payload).unwrap();
    let announces = |kind| announcement.features.contains(&Feature::for_kind(&kind));
    assert!(announces(JobKind::Join));
    assert!(announces(JobKind::HostKeys));
    assert!(!announces(JobKind::Apply));

    // A coordinator of the first release reads the same message as a plain heartbeat.
    let heartbeat: Heartbeat = wire::decode(&payload).unwrap();
    assert_eq!(heartbeat, announcement.heartbeat);
}
