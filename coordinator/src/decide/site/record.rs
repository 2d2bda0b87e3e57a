//! A site as it is stored, and how enrollments, users and heartbeats change it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::sites::{Dated, SiteChange, SiteEnrollment};
use muster_messages::api::{Installation, UpdateMethod};
use muster_messages::value::{SiteName, TimeZone, Window};
use serde::{Deserialize, Serialize};

/// How far the stored time of an online agent's last heartbeat may lag.
///
/// Each write waits for the disk, so 2,000 sites must not write with each heartbeat.
const ONLINE_LAG: SignedDuration = SignedDuration::from_mins(15);
/// The same for an offline agent. It covers the difference between two coordinators' clocks.
const OFFLINE_LAG: SignedDuration = SignedDuration::from_secs(2);
/// How many supervised agents are stored for a site. Those that were heard last are kept.
const MAX_SUPERVISED: usize = 16;

/// All sites' records, by name.
pub(crate) type StoredSites = BTreeMap<SiteName, Arc<SiteRecord>>;

/// A site as it is stored. The names of its fields are part of the storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SiteRecord {
    pub(crate) site: SiteName,
    /// Whether the site is meant to have an agent: it was enrolled, has had one, or a job of the
    /// service has needed one. A site that only embedded commands or user-data use is not.
    pub(crate) needs_agent: bool,
    /// The agent that was heard from last.
    pub(crate) agent: Option<SiteAgent>,
    /// The agents that keep their names. One that is switched off still needs its credential.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) supervised: Vec<SiteAgent>,
    /// When each credential that has not been revoked expires.
    pub(super) credentials: Option<Dated<Vec<Timestamp>>>,
    /// The enrolled hosts that have never been nodes, each by its Node name or its address.
    pub(crate) unjoined: Dated<Vec<String>>,
    pub(super) time_zone: Dated<TimeZone>,
    pub(super) window: Dated<Option<Window>>,
    /// When the site was retired.
    pub(super) retired: Option<Timestamp>,
    /// When it was last put back into use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reinstated: Option<Timestamp>,
}

/// What a heartbeat has said about an agent of a site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SiteAgent {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) sealing_key: Option<String>,
    pub(crate) credential_expires: Option<Timestamp>,
    #[serde(default)]
    pub(crate) installation: Installation,
    /// When that heartbeat came.
    pub(crate) seen: Timestamp,
}

impl SiteRecord {
    pub(crate) fn new(site: SiteName) -> Self {
        Self {
            site,
            needs_agent: false,
            agent: None,
            supervised: Vec::new(),
            credentials: None,
            unjoined: Dated::default(),
            time_zone: Dated::default(),
            window: Dated::default(),
            retired: None,
            reinstated: None,
        }
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.is_some()
    }

    pub(crate) fn window(&self) -> Option<Window> {
        self.window.value
    }

    pub(crate) fn time_zone(&self) -> TimeZone {
        self.time_zone.value.clone()
    }

    /// Returns when the window or the time zone was last set.
    pub(crate) fn schedule_changed(&self) -> Timestamp {
        self.window.at.max(self.time_zone.at)
    }

    /// Takes in the parts of an enrollment that are newer than the stored ones.
    ///
    /// A retired site stays retired, since renewing a whole inventory enrolls closed sites too.
    pub(crate) fn enroll(&mut self, enrollment: &SiteEnrollment) {
        let SiteEnrollment {
            credentials,
            hosts,
            time_zone,
            window,
            ..
        } = enrollment.clone();

        self.needs_agent = true;
        keep_later(&mut self.unjoined, hosts);
        keep_later(&mut self.time_zone, time_zone);
        keep_later(&mut self.window, window.map(|window| window.map(Some)));

        // Each list dates all credentials anew, which alone is not worth a write.
        if let Some(new) = credentials {
            let stored = self.credentials.as_ref();
            if stored.is_none_or(|stored| new.at > stored.at && new.value != stored.value) {
                self.credentials = Some(new);
            }
        }
    }

    /// Returns this record with what it lacks of an `earlier` one, from a backup.
    pub(crate) fn merged_with_earlier(&self, earlier: &Self) -> Self {
        let mut merged = self.clone();
        let earlier = earlier.clone();

        merged.needs_agent |= earlier.needs_agent;
        merged.agent = merged.agent.or(earlier.agent);
        merged.credentials = merged.credentials.or(earlier.credentials);
        for agent in &earlier.supervised {
            merged.note_supervised(agent, true);
        }
        keep_later(&mut merged.unjoined, Some(earlier.unjoined));
        keep_later(&mut merged.time_zone, Some(earlier.time_zone));
        keep_later(&mut merged.window, Some(earlier.window));

        let still_holds = |time: &Timestamp| Some(*time) > self.reinstated;
        merged.retired = merged.retired.or(earlier.retired.filter(still_holds));
        merged
    }

    /// Applies a user's request.
    pub(crate) fn change(&mut self, change: &SiteChange, now: Timestamp) {
        match change.retired {
            Some(true) => self.retired = self.retired.or(Some(now)),
            Some(false) if self.is_retired() => (self.retired, self.reinstated) = (None, Some(now)),
            Some(false) | None => {}
        }
        if let Some(time_zone) = &change.time_zone {
            set(&mut self.time_zone, time_zone.clone(), now);
        }
        if change.window.is_some() || change.no_window {
            set(&mut self.window, change.window, now);
        }
        if change.forget_unjoined {
            set(&mut self.unjoined, Vec::new(), now);
        }
    }

    /// Takes in an agent's last heartbeat, if it is news that is worth a write.
    pub(crate) fn note_heartbeat(&mut self, agent: &SiteAgent, is_online: bool) {
        if agent.is_news(self.agent.as_ref(), is_online) {
            self.needs_agent = true;
            self.agent = Some(agent.clone());
        }
    }

    /// Does the same for the list of supervised agents, if `agent` is one.
    pub(crate) fn note_supervised(&mut self, agent: &SiteAgent, is_online: bool) {
        let stored = self.supervised.iter().find(|it| it.name == agent.name);
        if agent.installation.updates == UpdateMethod::Remote && agent.is_news(stored, is_online) {
            self.supervised.retain(|it| it.name != agent.name);
            self.supervised.push(agent.clone());
            self.supervised.sort_by_key(|it| Reverse(it.seen));
            self.supervised.truncate(MAX_SUPERVISED);
        }
    }

    /// Returns whether the credential with this expiry time can't connect any more.
    pub(super) fn has_lapsed(&self, expires: Timestamp, now: Timestamp) -> bool {
        let issued = self.credentials.as_ref();
        expires < now || issued.is_some_and(|issued| !issued.value.contains(&expires))
    }
}

impl SiteAgent {
    /// Returns the agent of which the first release has stored only a key, at the time `seen`.
    pub(crate) fn with_only_key(key: String, seen: Timestamp) -> Self {
        Self {
            name: "unknown".to_owned(),
            version: "unknown".to_owned(),
            sealing_key: Some(key),
            credential_expires: None,
            installation: Installation::default(),
            seen,
        }
    }

    /// Returns whether this heartbeat is worth a write that replaces the `stored` one.
    fn is_news(&self, stored: Option<&Self>, is_online: bool) -> bool {
        stored.is_none_or(|stored| {
            let lag = self.seen.duration_since(stored.seen);
            if !self.is_same_as(stored) {
                lag.is_positive()
            } else if is_online {
                lag > ONLINE_LAG
            } else {
                lag > OFFLINE_LAG
            }
        })
    }

    /// Returns whether two heartbeats differ only in their time.
    fn is_same_as(&self, other: &Self) -> bool {
        let at_same_time = Self {
            seen: self.seen,
            ..other.clone()
        };
        *self == at_same_time
    }
}

fn keep_later<T>(stored: &mut Dated<T>, new: Option<Dated<T>>) {
    if let Some(new) = new
        && new.at > stored.at
    {
        *stored = new;
    }
}

/// Changes a value. Its time never goes back, so the enrollment that it replaces can't return.
fn set<T: PartialEq>(stored: &mut Dated<T>, value: T, now: Timestamp) {
    if stored.value != value {
        *stored = Dated::new(value, now.max(stored.at));
    }
}
