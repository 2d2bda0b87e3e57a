//! Which agents are online. This comes from heartbeats alone, and is not stored.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::{AgentInfo, AgentStatus};
use muster_messages::call::{Announcement, Heartbeat, ShortHeartbeat};
use muster_messages::job::Feature;
use muster_messages::task::{Queue, QueueScope, Role};
use muster_messages::value::{ClusterName, SiteName};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::heard::Agent;
use crate::decide::session::SessionAgent;
use crate::decide::site::{HeardAgent, SiteAgent};
use crate::decide::{Impairments, OutdatedAgent, WrongClock};
use crate::metrics::gauges::RoleHealth;

/// How long agents have to answer the roll call before they count as offline.
pub(crate) const SETTLING_TIME: Duration = Duration::from_secs(2);
/// How long a silent agent of the service stays in the list of agents.
const AGENT_RETENTION: Duration = Duration::from_secs(24 * 3600);
/// How long a cluster with no agent stays in the metrics, which keeps its alert firing.
const CLUSTER_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// The agents that this coordinator has heard from. Clones share one state.
#[derive(Clone)]
pub(crate) struct Presence {
    state: Arc<Mutex<State>>,
    /// When every running agent will have had time to be heard.
    settled_at: Instant,
    site_agents_changed: Arc<Notify>,
}

/// A short heartbeat has come from an agent whose full one is not known.
#[derive(Debug, PartialEq)]
pub(super) struct UnknownAgent;

#[derive(Default)]
struct State {
    /// The agents of each queue, by name.
    agents: HashMap<Queue, BTreeMap<String, Agent>>,
    /// When each cluster of the service last sent a heartbeat, even from an agent that has left.
    last_heartbeats: BTreeMap<Role, Timestamp>,
    /// For each site of the service, the last agent that has said that it is leaving.
    departed: BTreeMap<SiteName, SiteAgent>,
    /// See [`Presence::version`].
    version: u64,
    /// When to look for agents that have fallen silent. None can have before then.
    next_sweep: Option<Instant>,
}

impl Presence {
    pub(crate) fn new() -> Self {
        Self {
            state: Arc::default(),
            settled_at: Instant::now() + SETTLING_TIME,
            site_agents_changed: Arc::default(),
        }
    }

    /// Takes in a heartbeat. Returns whether its agent has just come online.
    pub(super) fn update(&self, announcement: Announcement) -> bool {
        self.insert(Agent::new(announcement))
    }

    /// Takes in a short heartbeat of a queue's agent. Returns that agent's full one, if it has just
    /// come back online.
    pub(super) fn renew(
        &self,
        queue: &Queue,
        short: &ShortHeartbeat,
    ) -> Result<Option<Heartbeat>, UnknownAgent> {
        let agent = {
            let state = self.state.lock();
            let known = state.agents.get(queue).and_then(|it| it.get(&short.agent));
            known.ok_or(UnknownAgent)?.renewed_by(short)
        };
        let heartbeat = agent.heartbeat.clone();
        Ok(self.insert(agent).then_some(heartbeat))
    }

    fn insert(&self, mut agent: Agent) -> bool {
        let queue = agent.heartbeat.queue.clone();
        let name = agent.heartbeat.agent.clone();
        let is_leaving = agent.heartbeat.leaving;

        let mut guard = self.state.lock();
        let state = &mut *guard;
        if queue.lane.is_shared() && matches!(queue.role, Role::Cluster(_)) {
            state
                .last_heartbeats
                .insert(queue.role.clone(), Timestamp::now());
        }
        let offline_at = agent.offline_at();
        state.next_sweep = Some(state.next_sweep.map_or(offline_at, |it| it.min(offline_at)));

        let peers = state.agents.entry(queue).or_default();
        let known = peers.get(&name).filter(|known| known.is_online());
        let has_come_online = known.is_none() && !is_leaving;
        if let Some(known) = known {
            agent.steady_skew(known);
        }
        if known.is_none_or(|known| !known.is_like(&agent)) {
            state.version += 1;
            if agent.site().is_some() {
                self.site_agents_changed.notify_one();
            }
        }

        if has_come_online {
            peers.retain(|_, peer| {
                peer.has_successor = true;
                !peer.is_replaced()
            });
        }
        if is_leaving && let Some(site) = agent.site() {
            state.departed.insert(site.clone(), agent.as_site_agent());
        }
        // A supervised agent will be back, and until then its credential must not count as unused.
        if is_leaving && !agent.keeps_name() {
            peers.remove(&name);
        } else {
            peers.insert(name, agent);
        }
        has_come_online
    }

    /// Returns a number that changes whenever an agent comes online, goes offline, or changes.
    pub(crate) fn version(&self) -> u64 {
        let mut state = self.state.lock();
        if state.next_sweep.is_some_and(|time| time <= Instant::now()) {
            state.sweep();
        }
        state.version
    }

    /// Waits until every running agent has had time to be heard.
    pub(crate) async fn settled(&self) {
        tokio::time::sleep_until(self.settled_at).await;
    }

    /// Waits until a site's agent has come online, changed or left. Only one caller may wait at a time.
    pub(crate) async fn site_agent_came_or_left(&self) {
        self.site_agents_changed.notified().await;
    }

    /// Returns the service's agents of each site, online or not.
    pub(crate) fn site_agents(&self) -> BTreeMap<SiteName, Vec<HeardAgent>> {
        let newest_features = Feature::settings_and_waivers();
        let state = self.state.lock();

        let mut sites = BTreeMap::<_, Vec<_>>::new();
        for (site, agent) in &state.departed {
            sites.entry(site.clone()).or_default().push(HeardAgent {
                agent: agent.clone(),
                is_online: false,
                is_older_build: false,
            });
        }
        for agent in state.all() {
            if let Some(site) = agent.site() {
                sites.entry(site.clone()).or_default().push(HeardAgent {
                    agent: agent.as_site_agent(),
                    is_online: agent.is_online(),
                    is_older_build: !newest_features.is_subset(&agent.features),
                });
            }
        }
        sites
    }

    /// Returns the roles that have an agent online in `lane`.
    pub(crate) fn online_roles(&self, lane: &QueueScope) -> HashSet<Role> {
        let state = self.state.lock();
        let queues = state.online().map(|agent| &agent.heartbeat.queue);
        let in_lane = queues.filter(|queue| queue.lane == *lane);
        in_lane.map(|queue| queue.role.clone()).collect()
    }

    pub(crate) fn is_online(&self, queue: &Queue) -> bool {
        self.state.lock().online_in(queue).next().is_some()
    }

    /// Returns whether `lane` belongs to an embedded command that is not running.
    ///
    /// Just after this coordinator's start, it first gives that command's agent time to be heard.
    pub(crate) async fn has_command_stopped(&self, lane: &QueueScope) -> bool {
        if lane.is_shared() || !self.online_roles(lane).is_empty() {
            return false;
        }
        self.settled().await;
        self.online_roles(lane).is_empty()
    }

    /// Returns an online agent of `queue` that lacks one of the `required` features.
    ///
    /// Of several it returns the first by name, so that all coordinators name the same.
    pub(crate) fn outdated_agent(
        &self,
        queue: &Queue,
        required: &BTreeSet<Feature>,
    ) -> Option<OutdatedAgent> {
        let state = self.state.lock();
        let outdated = state
            .online_in(queue)
            .find(|agent| !required.is_subset(&agent.features));
        outdated.map(|agent| agent.as_outdated(required))
    }

    /// Returns what is wrong around the online agents of `queue`.
    pub(crate) fn impairments(&self, queue: &Queue) -> Impairments {
        let state = self.state.lock();
        let mut agents = state.online_in(queue).peekable();
        let is_api_server_down = agents.peek().is_some() && agents.all(|it| it.is_api_server_down);

        let skewed = state.online_in(queue).filter_map(|it| Some((it.skew?, it)));
        let fastest = skewed
            .max_by_key(|(skew, _)| *skew)
            .and_then(|(skew, agent)| {
                Some(WrongClock {
                    ahead: SignedDuration::from_secs(skew),
                    description: agent.info().describe_clock()?,
                })
            });
        Impairments {
            is_api_server_down,
            fastest_wrong_clock: fastest,
        }
    }

    /// Returns whether the agent of this name has all of the `required` features.
    ///
    /// An agent can pull a task before its first heartbeat has arrived. Until then it is taken to
    /// have only the features of the first release.
    pub(crate) fn supports(&self, queue: Queue, name: &str, required: &BTreeSet<Feature>) -> bool {
        let state = self.state.lock();
        match state.agents.get(&queue).and_then(|agents| agents.get(name)) {
            Some(agent) if agent.is_online() => required.is_subset(&agent.features),
            _ => required.is_subset(&Feature::of_first_release()),
        }
    }

    /// Returns the names of each role's online agents in the service, and whether each has `feature`.
    pub(crate) fn support_for(&self, feature: &Feature) -> HashMap<Role, Vec<(String, bool)>> {
        let mut roles: HashMap<_, Vec<_>> = HashMap::new();
        for agent in self.state.lock().online() {
            let Heartbeat {
                agent: name, queue, ..
            } = &agent.heartbeat;
            if queue.lane.is_shared() {
                let agents = roles.entry(queue.role.clone()).or_default();
                agents.push((name.clone(), agent.features.contains(feature)));
            }
        }
        roles
    }

    /// Returns the online agents of a site's queue, for choosing one that relays a session.
    pub(crate) fn session_agents(&self, queue: &Queue) -> Vec<SessionAgent> {
        let state = self.state.lock();
        state
            .online_in(queue)
            .map(Agent::as_session_agent)
            .collect()
    }

    /// Returns the UID of the cluster that a queue's online agents serve, if they all agree.
    pub(crate) fn cluster_uid(&self, queue: &Queue) -> Option<String> {
        self.agreed_value(queue, |heartbeat| heartbeat.cluster_uid.as_ref())
    }

    /// Returns the lane and the name of an online cluster agent whose name and UID `is_wanted`.
    ///
    /// The service's agents come first.
    pub(crate) fn find_cluster_agent(
        &self,
        is_wanted: impl Fn(&ClusterName, &str) -> bool,
    ) -> Option<(QueueScope, ClusterName)> {
        let state = self.state.lock();
        let wanted = state.online().filter_map(|agent| {
            let Heartbeat {
                queue, cluster_uid, ..
            } = &agent.heartbeat;
            let Role::Cluster(name) = &queue.role else {
                return None;
            };
            is_wanted(name, cluster_uid.as_ref()?).then(|| (queue.lane.clone(), name.clone()))
        });
        wanted.max_by_key(|(lane, _)| lane.is_shared())
    }

    /// Returns the public key of a queue's online agents, if they all have the same one.
    pub(crate) fn sealing_key(&self, queue: &Queue) -> Option<String> {
        self.agreed_value(queue, |heartbeat| heartbeat.sealing_key.as_ref())
    }

    fn agreed_value(
        &self,
        queue: &Queue,
        field: fn(&Heartbeat) -> Option<&String>,
    ) -> Option<String> {
        let state = self.state.lock();
        let mut values = state
            .online_in(queue)
            .filter_map(|agent| field(&agent.heartbeat));

        let first = values.next()?;
        let all_agree = values.all(|value| value == first);
        all_agree.then(|| first.clone())
    }

    /// Returns the health of each cluster of the service that has been heard from recently.
    pub(crate) fn cluster_health(&self) -> BTreeMap<Role, RoleHealth> {
        let now = Timestamp::now();
        let mut state = self.state.lock();
        state
            .last_heartbeats
            .retain(|_, time| now.duration_since(*time).unsigned_abs() < CLUSTER_RETENTION);

        let mut roles = BTreeMap::new();
        for (role, &last_heartbeat) in &state.last_heartbeats {
            let health = RoleHealth {
                agents_online: 0,
                last_heartbeat,
            };
            roles.insert(role.clone(), health);
        }
        for queue in state.online().map(|agent| &agent.heartbeat.queue) {
            if queue.lane.is_shared()
                && let Some(health) = roles.get_mut(&queue.role)
            {
                health.agents_online += 1;
            }
        }
        roles
    }

    /// Lists the agents of all lanes, sorted by role and name.
    pub(crate) fn list(&self) -> Vec<AgentInfo> {
        self.list_where(|_| true)
    }

    /// Lists the agents of one lane, sorted by role and name.
    pub(crate) fn list_in(&self, lane: &QueueScope) -> Vec<AgentStatus> {
        let agents = self.details_in(lane).into_iter();
        agents.map(|agent| agent.status).collect()
    }

    /// Does the same as [`Self::list_in`], with all that is known of each agent.
    pub(crate) fn details_in(&self, lane: &QueueScope) -> Vec<AgentInfo> {
        self.list_where(|queue| queue.lane == *lane)
    }

    /// Lists the agents of some queues. An embedded agent is listed only while it is online.
    fn list_where(&self, is_wanted: impl Fn(&Queue) -> bool) -> Vec<AgentInfo> {
        let state = self.state.lock();
        let mut agents: Vec<_> = state
            .all()
            .filter(|agent| is_wanted(&agent.heartbeat.queue) && !agent.is_replaced())
            .map(Agent::info)
            .filter(|agent| agent.status.online || !agent.status.embedded)
            .collect();
        agents.sort_by_cached_key(|agent| (agent.status.role.clone(), agent.status.agent.clone()));
        agents
    }
}

impl State {
    fn all(&self) -> impl Iterator<Item = &Agent> {
        self.agents.values().flat_map(BTreeMap::values)
    }

    fn online(&self) -> impl Iterator<Item = &Agent> {
        self.all().filter(|agent| agent.is_online())
    }

    fn online_in(&self, queue: &Queue) -> impl Iterator<Item = &Agent> + use<'_> {
        let agents = self
            .agents
            .get(queue)
            .into_iter()
            .flat_map(BTreeMap::values);
        agents.filter(|agent| agent.is_online())
    }

    /// Notes the agents that have gone offline since the last sweep, and forgets those that are long gone.
    fn sweep(&mut self) {
        let since = self.next_sweep;
        let has_gone_offline =
            |agent: &Agent| !agent.is_online() && Some(agent.offline_at()) >= since;
        let next_sweep = self.online().map(Agent::offline_at).min();
        let has_changed = self.all().any(has_gone_offline);
        self.version += u64::from(has_changed);
        self.next_sweep = next_sweep;

        self.agents.retain(|_, agents| {
            agents.retain(|_, agent| {
                agent.received.elapsed() < AGENT_RETENTION && !agent.is_replaced()
            });
            !agents.is_empty()
        });
    }
}

#[cfg(test)]
mod tests;
