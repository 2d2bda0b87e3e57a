//! The last heartbeat of one role of one agent, and the forms in which others see it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use muster_messages::api::{AgentInfo, AgentStatus, Installation, UpdateMethod};
use muster_messages::call::{Announcement, Heartbeat, ShortHeartbeat};
use muster_messages::job::Feature;
use muster_messages::relay::ListenerId;
use muster_messages::task::Role;
use muster_messages::value::{Period, SiteName};
use tokio::time::Instant;

use crate::decide::OutdatedAgent;
use crate::decide::session::SessionAgent;
use crate::decide::site::SiteAgent;

/// An agent is offline after it has missed this many heartbeats.
pub(super) const MISSED_HEARTBEATS: u32 = 3;
/// The most characters of a heartbeat's texts that go into a site's record or a metric.
const MAX_STORED_CHARS: usize = 100;
/// A clock that differs by no more than this many seconds counts as correct.
const SKEW_TOLERANCE: u64 = 30;
/// A skew that changes by no more than this many seconds counts as the same. Heartbeats' delays vary.
const SKEW_JITTER: u64 = 10;

/// The last heartbeat of one role of one agent.
#[derive(Clone)]
pub(super) struct Agent {
    pub(super) heartbeat: Heartbeat,
    pub(super) features: BTreeSet<Feature>,
    pub(super) installation: Installation,
    credential_expires: Option<Timestamp>,
    listener: Option<ListenerId>,
    /// The time between its heartbeats.
    interval: Period,
    pub(super) is_api_server_down: bool,
    /// How many seconds its clock is ahead, or behind.
    pub(super) skew: Option<i64>,
    /// Whether another agent of its role has come online since.
    pub(super) has_successor: bool,
    /// When the heartbeat came, by the monotonic clock.
    pub(super) received: Instant,
    /// When the heartbeat came, by the wall clock.
    last_seen: Timestamp,
}

impl Agent {
    /// Takes in a heartbeat that has just arrived.
    pub(super) fn new(announcement: Announcement) -> Self {
        let interval = announcement.interval();
        let mut installation = announcement.installation;
        for text in [
            &mut installation.credential_id,
            &mut installation.binary_sha256,
            &mut installation.arch,
        ] {
            *text = text.as_deref().map(shortened);
        }

        Self {
            interval,
            is_api_server_down: announcement.is_api_server_down,
            skew: announcement.clock.and_then(skew_of),
            heartbeat: announcement.heartbeat,
            features: announcement.features,
            installation,
            credential_expires: announcement.credential_expires,
            listener: announcement.listener,
            has_successor: false,
            received: Instant::now(),
            last_seen: Timestamp::now(),
        }
    }

    /// Returns the agent as of a short heartbeat that has just arrived.
    pub(super) fn renewed_by(&self, short: &ShortHeartbeat) -> Self {
        let mut agent = Self {
            skew: skew_of(short.clock),
            has_successor: false,
            received: Instant::now(),
            last_seen: Timestamp::now(),
            ..self.clone()
        };
        agent.heartbeat.tasks = short.tasks;
        agent
    }

    /// Keeps the skew of the agent's `earlier` heartbeat if it is about the same, so that the
    /// messages which name it stay the same.
    pub(super) fn steady_skew(&mut self, earlier: &Self) {
        if let (Some(new), Some(old)) = (self.skew, earlier.skew)
            && new.abs_diff(old) <= SKEW_JITTER
        {
            self.skew = earlier.skew;
        }
    }

    pub(super) fn is_online(&self) -> bool {
        !self.heartbeat.leaving && Instant::now() < self.offline_at()
    }

    /// Returns when the agent counts as offline, unless another heartbeat comes.
    pub(super) fn offline_at(&self) -> Instant {
        self.received + self.interval.duration() * MISSED_HEARTBEATS
    }

    /// Returns whether two heartbeats differ in nothing that jobs or sites depend on.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.heartbeat.leaving == other.heartbeat.leaving
            && self.heartbeat.cluster_uid == other.heartbeat.cluster_uid
            && self.heartbeat.version == other.heartbeat.version
            && self.is_api_server_down == other.is_api_server_down
            && self.skew == other.skew
            && self.features == other.features
            && self.installation == other.installation
    }

    /// Returns whether the agent has the same name after a restart, as a supervised one does.
    pub(super) fn keeps_name(&self) -> bool {
        self.installation.updates == UpdateMethod::Remote
    }

    /// Returns whether the agent has most likely restarted under a new name.
    pub(super) fn is_replaced(&self) -> bool {
        self.has_successor && !self.keeps_name() && !self.is_online()
    }

    /// Returns the site that the agent serves, unless it is embedded or has another role.
    pub(super) fn site(&self) -> Option<&SiteName> {
        let queue = &self.heartbeat.queue;
        match &queue.role {
            Role::Site(site) if queue.lane.is_shared() => Some(site),
            _ => None,
        }
    }

    pub(super) fn as_site_agent(&self) -> SiteAgent {
        SiteAgent {
            name: shortened(&self.heartbeat.agent),
            version: shortened(&self.heartbeat.version),
            sealing_key: self.heartbeat.sealing_key.as_deref().map(shortened),
            credential_expires: self.credential_expires,
            installation: self.installation.clone(),
            seen: self.last_seen,
        }
    }

    pub(super) fn as_session_agent(&self) -> SessionAgent {
        SessionAgent {
            name: self.heartbeat.agent.clone(),
            supports_sessions: self.features.contains(&Feature::sessions()),
            listener: self.listener.clone(),
            sealing_key: self.heartbeat.sealing_key.clone(),
            silence: self.received.elapsed(),
        }
    }

    pub(super) fn as_outdated(&self, required: &BTreeSet<Feature>) -> OutdatedAgent {
        OutdatedAgent {
            name: self.heartbeat.agent.clone(),
            role: self.heartbeat.queue.role.clone(),
            version: self.heartbeat.version.clone(),
            lacks: required.difference(&self.features).cloned().collect(),
        }
    }

    pub(super) fn info(&self) -> AgentInfo {
        let heartbeat = self.heartbeat.clone();
        let status = AgentStatus {
            agent: heartbeat.agent,
            role: heartbeat.queue.role,
            online: self.is_online(),
            embedded: !heartbeat.queue.lane.is_shared(),
            last_seen: self.last_seen,
            tasks: heartbeat.tasks,
            version: heartbeat.version,
            cluster_uid: heartbeat.cluster_uid,
            sealing_key: heartbeat.sealing_key,
        };
        let mut info = AgentInfo::new(status, self.credential_expires, self.installation.clone());
        info.clock_skew_seconds = self.skew.filter(|_| info.status.online);
        info
    }
}

/// Returns how many seconds a clock that shows `clock` now is ahead, unless it counts as correct.
fn skew_of(clock: i64) -> Option<i64> {
    let skew = clock.saturating_sub(Timestamp::now().as_second());
    (skew.unsigned_abs() > SKEW_TOLERANCE).then_some(skew)
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_STORED_CHARS).collect()
}
