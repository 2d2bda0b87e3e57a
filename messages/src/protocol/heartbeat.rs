//! The messages by which agents tell coordinators that they are online.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::Installation;
use crate::job::Feature;
use crate::value::Period;
use crate::value::ids::{HEARTBEAT, Queue};
use crate::value::session::ListenerId;

/// Tells coordinators that an agent is online in one of its roles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The agent's name.
    pub agent: String,
    /// The version of its binary.
    pub version: String,
    /// The queue that it pulls from.
    pub queue: Queue,
    /// For a cluster agent: the UID of the namespace kube-system.
    pub cluster_uid: Option<String>,
    /// The public key to which credentials and inputs for this role are encrypted.
    pub sealing_key: Option<String>,
    /// The number of tasks that it is working on.
    pub tasks: usize,
    /// Whether this is the last heartbeat of an agent that is stopping.
    pub leaving: bool,
}

/// A [`Heartbeat`] with what the agent supports. Each of the two can be decoded as the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Announcement {
    /// The agent's name, role and load.
    #[serde(flatten)]
    pub heartbeat: Heartbeat,
    /// What the agent supports in this role. An agent of the first release sends no such field.
    #[serde(default = "Feature::of_first_release")]
    pub features: BTreeSet<Feature>,
    /// The agent's binary and its credential.
    #[serde(default)]
    pub installation: Installation,
    /// When that credential expires, if the agent knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_expires: Option<Timestamp>,
    /// The ID under which a site's agent takes sessions, unless NATS does not permit that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listener: Option<ListenerId>,
    /// The time by the agent's clock, in seconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<i64>,
    /// Whether a cluster's agent has lost its API server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_api_server_down: bool,
    /// The time between its heartbeats, if that is longer than [`HEARTBEAT`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Period>,
}

impl Announcement {
    /// The longest time that an agent may leave between its heartbeats.
    pub const LONGEST_INTERVAL: Period = Period::minutes(5);

    /// Adds an agent's features to its heartbeat.
    pub fn new(heartbeat: Heartbeat, features: BTreeSet<Feature>) -> Self {
        Self {
            heartbeat,
            features,
            installation: Installation::default(),
            credential_expires: None,
            listener: None,
            clock: None,
            is_api_server_down: false,
            interval: None,
        }
    }

    /// Returns the time between the agent's heartbeats, within the allowed range.
    pub fn interval(&self) -> Period {
        let announced = self.interval.unwrap_or(HEARTBEAT);
        announced.clamp(HEARTBEAT, Self::LONGEST_INTERVAL)
    }
}

/// Tells coordinators that a site's agent is still online, and that its last [`Announcement`] holds.
///
/// It is encoded without field names, to save traffic, so it can't gain a field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "ShortFields", into = "ShortFields")]
#[non_exhaustive]
pub struct ShortHeartbeat {
    /// The agent's name.
    pub agent: String,
    /// The number of tasks that it is working on.
    pub tasks: usize,
    /// The time by its clock, in seconds since 1970.
    pub clock: i64,
}

type ShortFields = (String, usize, i64);

impl From<ShortFields> for ShortHeartbeat {
    fn from((agent, tasks, clock): ShortFields) -> Self {
        Self {
            agent,
            tasks,
            clock,
        }
    }
}

impl From<ShortHeartbeat> for ShortFields {
    fn from(heartbeat: ShortHeartbeat) -> Self {
        (heartbeat.agent, heartbeat.tasks, heartbeat.clock)
    }
}

/// A call that asks whether the coordinator knows [`ShortHeartbeat`] and longer intervals.
///
/// The answer is empty. A coordinator of the first release gives none.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ShortHeartbeatQuery {
    /// The only form so far.
    ShortHeartbeats,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::JobKind;
    use crate::value::ids::{QueueScope, Role};
    use crate::wire;

    #[test]
    fn heartbeats_and_announcements_are_read_as_each_other() {
        let heartbeat = Heartbeat {
            agent: "shop-1".to_owned(),
            version: "0.1.0".to_owned(),
            queue: Queue {
                lane: QueueScope::shared(),
                role: Role::Site("shop".parse().unwrap()),
            },
            cluster_uid: None,
            sealing_key: Some("key".to_owned()),
            tasks: 2,
            leaving: false,
        };
        let features = BTreeSet::from([Feature::for_kind(&JobKind::Join)]);
        let announcement = Announcement::new(heartbeat.clone(), features);

        let sent = wire::encode(&announcement);
        assert_eq!(wire::decode::<Announcement>(&sent).unwrap(), announcement);
        assert_eq!(wire::decode::<Heartbeat>(&sent).unwrap(), heartbeat);

        let released: Announcement = wire::decode(&wire::encode(&heartbeat)).unwrap();
        assert_eq!(released.features, Feature::of_first_release());
    }

    #[test]
    fn a_short_heartbeat_has_no_field_names() {
        let short = ShortHeartbeat::from(("shop-1".to_owned(), 2, 1_800_000_000));

        let sent = wire::encode(&short);
        assert_eq!(sent, b"\x01\x93\xa6shop-1\x02\xce\x6b\x49\xd2\x00");
        assert_eq!(wire::decode::<ShortHeartbeat>(&sent).unwrap(), short);
        assert!(wire::decode::<Announcement>(&sent).is_err());
    }
}
