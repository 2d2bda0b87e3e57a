use muster_messages::call::HEARTBEAT;
use muster_messages::job::JobKind;
use muster_messages::value::Period;

use super::*;
use crate::agents::heard::MISSED_HEARTBEATS;

fn queue() -> Queue {
    Queue {
        lane: QueueScope::shared(),
        role: Role::Site("shop".parse().unwrap()),
    }
}

fn announce(presence: &Presence, name: &str, features: &BTreeSet<Feature>) {
    presence.update(announcement(name, features));
}

fn announcement(name: &str, features: &BTreeSet<Feature>) -> Announcement {
    let heartbeat = Heartbeat {
        agent: name.to_owned(),
        version: "0.1.0".to_owned(),
        queue: queue(),
        cluster_uid: None,
        sealing_key: None,
        tasks: 0,
        leaving: false,
    };
    Announcement::new(heartbeat, features.clone())
}

fn newer_features() -> BTreeSet<Feature> {
    BTreeSet::from([Feature::for_kind(&JobKind::Unknown("Future".to_owned()))])
}

#[test]
fn an_agent_that_has_not_been_heard_from_supports_only_the_first_release() {
    let presence = Presence::new();
    assert!(presence.supports(queue(), "a", &Feature::of_first_release()));
    assert!(!presence.supports(queue(), "a", &newer_features()));

    announce(&presence, "a", &newer_features());
    assert!(presence.supports(queue(), "a", &newer_features()));
}

#[tokio::test(start_paused = true)]
async fn a_restarted_agent_has_one_row_and_a_dead_one_of_a_pair_keeps_its_own() {
    let presence = Presence::new();
    let features = Feature::of_first_release();
    let listed_after = async |heartbeats: &[&str]| {
        for name in heartbeats {
            announce(&presence, name, &features);
        }
        tokio::time::advance(HEARTBEAT.duration() * MISSED_HEARTBEATS).await;
        let agents = presence.list().into_iter();
        agents.map(|agent| agent.status.agent).collect::<Vec<_>>()
    };

    assert_eq!(listed_after(&["a-1", "a-2", "a-3"]).await, ["a-3"]);
    let pair = listed_after(&["a-3", "b-1", "a-3"]).await;
    assert_eq!(pair, ["a-3", "b-1"]);
}

#[tokio::test(start_paused = true)]
async fn short_heartbeats_keep_a_known_agent_online_for_three_of_its_intervals() {
    let presence = Presence::new();
    let short = ShortHeartbeat::from(("a".to_owned(), 3, Timestamp::now().as_second()));
    assert_eq!(presence.renew(&queue(), &short), Err(UnknownAgent));
    assert!(!presence.is_online(&queue()));

    let mut metered = announcement("a", &newer_features());
    metered.interval = Some(Period::minutes(1));
    presence.update(metered);
    for _ in 0..2 {
        tokio::time::advance(Duration::from_secs(179)).await;
        assert!(presence.supports(queue(), "a", &newer_features()));
        assert_eq!(presence.renew(&queue(), &short), Ok(None));
    }

    tokio::time::advance(Duration::from_secs(180)).await;
    assert!(!presence.is_online(&queue()));
    assert_eq!(presence.renew(&queue(), &short).unwrap().unwrap().tasks, 3);
    assert!(presence.is_online(&queue()));
}

#[test]
fn the_first_outdated_agent_of_a_role_is_named_and_only_in_its_lane() {
    let presence = Presence::new();
    announce(&presence, "a", &newer_features());
    for name in ["d", "b", "c"] {
        announce(&presence, name, &Feature::of_first_release());
    }

    let outdated = presence.outdated_agent(&queue(), &newer_features());
    assert_eq!(outdated.unwrap().name, "b");
    let other_lane = Queue {
        lane: QueueScope::numbered(1),
        ..queue()
    };
    assert_eq!(
        presence.outdated_agent(&other_lane, &newer_features()),
        None
    );
}

#[tokio::test(start_paused = true)]
async fn the_version_changes_when_an_agent_comes_changes_or_falls_silent() {
    let presence = Presence::new();
    let mut version = presence.version();
    let mut has_changed = || std::mem::replace(&mut version, presence.version()) != version;

    announce(&presence, "a", &newer_features());
    assert!(has_changed());
    for _ in 0..10 {
        tokio::time::advance(HEARTBEAT.duration()).await;
        announce(&presence, "a", &newer_features());
        assert!(!has_changed());
    }

    announce(&presence, "a", &Feature::of_first_release());
    assert!(has_changed());
    tokio::time::advance(HEARTBEAT.duration() * MISSED_HEARTBEATS).await;
    assert!(has_changed());
    assert!(!has_changed());
}
