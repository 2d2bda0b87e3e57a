//! What a real agent tells coordinators about itself.

use futures::StreamExt;
use muster_messages::call::{Announcement, HEARTBEAT, Heartbeat, ShortHeartbeat};
use muster_messages::job::{Feature, JobKind};
use muster_messages::task::Role;
use muster_messages::value::Period;
use muster_messages::{subject, wire};

use crate::support::{Fleet, Muster, WAIT_LIMIT, block_on, eventually};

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

/// Starts an agent for the site shop, and returns its first heartbeats.
fn first_heartbeats(fleet: &Fleet, flags: &str, count: usize) -> Vec<Vec<u8>> {
    let bus = fleet.connect();
    let subject = subject::heartbeats(&Role::Site("shop".parse().unwrap()));
    let heartbeats = block_on(bus.client().subscribe(subject)).unwrap();
    block_on(bus.flush());

    let _agent = fleet.agent(&format!("--role site --site shop --stats-via off {flags}"));
    let payloads = heartbeats.take(count).map(|it| it.payload.to_vec());
    block_on(async { tokio::time::timeout(WAIT_LIMIT, payloads.collect()).await }).unwrap()
}

#[test]
fn a_site_on_short_heartbeats_stays_online_and_takes_tasks_after_nats_restarts() {
    let mut fleet = Fleet::start();
    let user = fleet.user();
    let _agent = fleet.agent("--role site --site shop --allow 127.0.0.0/8 --stats-via off");

    // By the third short one, the last full heartbeat would have expired.
    fleet.with_bus(async |bus| {
        let subject = subject::heartbeats(&Role::Site("shop".parse().unwrap()));
        let heartbeats = bus.client().subscribe(subject).await.unwrap();
        let short = heartbeats
            .filter(|it| std::future::ready(wire::decode::<ShortHeartbeat>(&it.payload).is_ok()));
        let four = tokio::time::timeout(WAIT_LIMIT, short.take(4).count());
        assert_eq!(four.await.unwrap(), 4);
    });
    user.run("agents").exits(0).stdout_has(" online ");

    // The agent's pull has 40 s or more to run by now, and the server forgets it.
    fleet.restart_server_after("true");
    eventually("the coordinator is back", || user.succeeds("muster agents"));
    let scan = user.run("hostkeys --site shop 127.0.0.1:1 --timeout 30s -o json");
    scan.fails_with("ssh.unreachable");
}

#[test]
fn a_longer_interval_is_announced_once_the_coordinator_has_agreed() {
    let sent = first_heartbeats(&Fleet::start(), "--heartbeat-interval 6s", 4);

    let interval = |payload| wire::decode::<Announcement>(payload).unwrap().interval();
    assert_eq!(interval(&sent[0]), HEARTBEAT);
    assert!(sent.iter().any(|it| interval(it) == Period::seconds(6)));
}

#[test]
fn a_coordinator_of_the_first_release_gets_full_heartbeats_every_five_seconds() {
    let released = released_binary!();
    let mut fleet = Fleet::start_server(Muster::new().running(&released));
    fleet.coordinator = Some(fleet.start_coordinator());

    for payload in first_heartbeats(&fleet, "--heartbeat-interval 1m", 6) {
        let announcement: Announcement = wire::decode(&payload).unwrap();
        assert_eq!(announcement.interval(), HEARTBEAT);
    }
}

#[test]
fn a_short_heartbeat_of_an_unknown_agent_brings_a_roll_call() {
    let fleet = Fleet::start();

    fleet.with_bus(async |bus| {
        let client = bus.client();
        let mut roll_calls = client.subscribe(subject::ROLL_CALL).await.unwrap();
        let subject = subject::heartbeats(&Role::Site("shop".parse().unwrap()));
        let short = wire::encode(&ShortHeartbeat::from(("forgotten".to_owned(), 0, 0)));

        let until_called = async {
            while tokio::time::timeout(HEARTBEAT.duration(), roll_calls.next())
                .await
                .is_err()
            {
                client
                    .publish(subject.clone(), short.clone().into())
                    .await
                    .unwrap();
            }
        };
        tokio::time::timeout(WAIT_LIMIT, until_called)
            .await
            .unwrap();
    });
}
