//! The site agent's stats loop: it measures the hosts that the coordinator names, and sends it the
//! readings. [`muster_messages::site_stats`] describes the exchange.

mod counters;
mod error;
mod meter;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{During, Error};
use muster_messages::failure::describe;
use muster_messages::site_stats::{CALL_INTERVAL, StatsAnswer, StatsCall, StatsOrder};
use muster_messages::subject;
use muster_messages::task::Role;
use muster_messages::value::{ClusterName, NodeName, SiteName};
use tokio::time::{Instant, sleep};

use self::meter::{Meter, Shared};
use crate::kubelet::StatsConfig;
use crate::roles::site::Site;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// How long a call waits for the readings of the site's other hosts.
const LINGER: Duration = Duration::from_millis(300);

/// For how long after a task the agent calls once a second. A large cluster's list of nodes is
/// not up to date at once.
const FAST_POLLING_TIME: Duration = Duration::from_secs(4);

/// How long hosts are measured without the coordinator's confirmation. It covers a restart of the
/// coordinator or of the cluster agent. After it, another agent may have the hosts.
const UNCONFIRMED_LIMIT: Duration = Duration::from_secs(60);

/// The time between calls to a coordinator that ignores them, as the first release does with a
/// warning in its log. A newer coordinator sends a roll call when it starts, which ends the wait.
const IGNORED_CALL_INTERVAL: Duration = Duration::from_secs(300);

/// After this many calls with no answer, the coordinator is assumed to ignore them.
const MAX_IGNORED_CALLS: u32 = 8;

/// Starts to measure the nodes of the site `name`.
pub(crate) async fn start(
    site: &Arc<Site>,
    name: SiteName,
    config: StatsConfig,
) -> Result<(), Error> {
    let client = site.agent.bus.client();
    let roll_calls =
        (client.subscribe(subject::ROLL_CALL).await).during("subscribe to heartbeat requests")?;

    let collector = Collector {
        shared: Arc::new(Shared::new(site.clone(), name, config)),
        clusters: BTreeMap::new(),
        fast_polling_until: Instant::now() + FAST_POLLING_TIME,
        unanswered_calls: Some(0),
    };
    site.agent.spawn_until_stopping(collector.run(roll_calls));
    Ok(())
}

struct Collector {
    shared: Arc<Shared>,
    clusters: BTreeMap<ClusterName, ClusterMeters>,
    fast_polling_until: Instant,
    /// How many calls were made before the first answer; `None` once there has been one.
    unanswered_calls: Option<u32>,
}

/// The meters for one cluster's order.
struct ClusterMeters {
    digest: String,
    confirmed: Instant,
    meters: BTreeMap<NodeName, Meter>,
}

impl Collector {
    async fn run(mut self, mut roll_calls: async_nats::Subscriber) {
        let shared = self.shared.clone();
        loop {
            tokio::select! {
                () = sleep(self.time_to_next_call()) => {}
                () = shared.reading_taken.notified() => {}
                () = shared.site.task_ended(&shared.name) => self.start_fast_polling(),
                Some(_) = roll_calls.next() => {
                    self.unanswered_calls = Some(0);
                    self.start_fast_polling();
                }
            }
            sleep(LINGER).await;

            if shared.site.agent.bus.is_connected() {
                self.call().await;
            }
            self.clusters
                .retain(|_, cluster| cluster.confirmed.elapsed() < UNCONFIRMED_LIMIT);
        }
    }

    fn start_fast_polling(&mut self) {
        self.fast_polling_until = Instant::now() + FAST_POLLING_TIME;
    }

    fn is_polling_fast(&self) -> bool {
        Instant::now() < self.fast_polling_until
    }

    /// Returns how long to wait if no reading comes.
    fn time_to_next_call(&self) -> Duration {
        let second = Duration::from_secs(1);
        if self.is_polling_fast() {
            second
        } else if self
            .unanswered_calls
            .is_some_and(|calls| calls >= MAX_IGNORED_CALLS)
        {
            IGNORED_CALL_INTERVAL
        } else {
            // The extra time lets the next readings start the call.
            self.shared.config.interval.min(CALL_INTERVAL).duration() + LINGER
        }
    }

    /// Sends the new readings, and follows the answer.
    async fn call(&mut self) {
        let shared = self.shared.clone();
        let agent = &shared.site.agent;
        let subject = subject::calls(&Role::Site(shared.name.clone()));

        let call = self.next_call();
        let answer: StatsAnswer = match agent.bus.request(subject, &call, ANSWER_TIMEOUT).await {
            Ok(answer) => answer,
            Err(error) => {
                tracing::debug!("{}", describe(&error));
                self.unanswered_calls = self.unanswered_calls.map(|calls| calls + 1);
                return;
            }
        };
        self.unanswered_calls = None;

        for (cluster, signed) in answer {
            match signed.map(|signed| self.verify(&signed)) {
                Some(Ok(order)) => self.apply_order(order),
                Some(Err(cause)) => tracing::warn!("refused an order to measure nodes: {cause}"),
                None => self.confirm(&cluster),
            }
        }
    }

    fn next_call(&self) -> StatsCall {
        let shared = &self.shared;
        let agent = shared.site.agent.name.clone();
        let mut call = StatsCall::new(shared.name.clone(), agent, shared.config.interval);
        call.after_task = self.is_polling_fast();

        for (name, cluster) in &self.clusters {
            let part = call.clusters.entry(name.clone()).or_default();
            part.digest.clone_from(&cluster.digest);
            part.readings = (cluster.meters.iter())
                .filter_map(|(node, meter)| Some((node.clone(), meter.take_reading()?)))
                .collect();
        }
        call
    }

    /// Returns the order in a message, or the reason why this agent must not follow it.
    fn verify(&self, signed: &[u8]) -> Result<StatsOrder, String> {
        let trusted = &self.shared.site.agent.coordinator;
        let order: StatsOrder = trusted.verify(signed).map_err(|error| describe(&error))?;

        if order.site != self.shared.name {
            return Err(format!("it is addressed to site {}", order.site));
        }
        if order.expires <= Timestamp::now() {
            return Err("it has expired; check this machine's clock".to_owned());
        }
        Ok(order)
    }

    /// Starts and stops meters to match an order. One whose target is unchanged keeps running.
    fn apply_order(&mut self, order: StatsOrder) {
        let digest = order.digest();
        let previous = self.clusters.remove(&order.cluster);
        let mut running = previous.map(|cluster| cluster.meters).unwrap_or_default();

        let mut meters = BTreeMap::new();
        for (node, target) in order.targets {
            let meter = (running.remove(&node))
                .filter(|meter| meter.target == target)
                .unwrap_or_else(|| Meter::start(&self.shared, node.clone(), target));
            meters.insert(node, meter);
        }

        if !meters.is_empty() {
            let cluster = ClusterMeters {
                digest,
                confirmed: Instant::now(),
                meters,
            };
            self.clusters.insert(order.cluster, cluster);
        }
    }

    fn confirm(&mut self, cluster: &ClusterName) {
        if let Some(cluster) = self.clusters.get_mut(cluster) {
            cluster.confirmed = Instant::now();
        }
    }
}
