//! What is known of one node's usage, and who is to read it next. Nothing here does I/O.
//!
//! A node agent comes first, then the cluster agent's own routes, and last the site's agent.

use std::time::Duration;

use muster_messages::sample::{Reading, Reason, Sample, Trouble, Via};
use muster_messages::value::Period;
use tokio::time::Instant;

/// The longest that the cluster agent leaves a node to its site before it tries its own routes again.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(600);

/// A reading, and how long it stays valid.
#[derive(Clone)]
pub(crate) struct CachedReading {
    pub(crate) reading: Reading,
    pub(crate) taken: Instant,
    pub(crate) valid_for: Duration,
}

impl CachedReading {
    /// Wraps a reading that has just come from an agent with this `interval`.
    pub(crate) fn received(reading: Reading, interval: Period) -> Self {
        Self {
            reading,
            taken: Instant::now(),
            valid_for: Sample::currency_of(interval),
        }
    }

    pub(crate) fn has_usage(&self) -> bool {
        self.reading.outcome.is_ok()
    }

    fn is_valid(&self) -> bool {
        self.taken.elapsed() < self.valid_for
    }
}

/// The latest readings of one node.
#[derive(Default)]
pub(crate) struct Latest {
    /// From a node agent or a cluster agent.
    of_kubelet: Option<CachedReading>,
    /// From the site's agent. It stays after it has expired, until the kubelet is read again.
    of_site: Option<CachedReading>,
    /// Set while the cluster agents can't read the kubelet.
    outage: Option<Outage>,
}

#[derive(Clone, Copy)]
struct Outage {
    began: Instant,
    last_tried: Instant,
}

impl Latest {
    /// Returns the reading to show, if one is still valid.
    pub(crate) fn current(&self) -> Option<CachedReading> {
        match (self.kubelet_reading(), self.site_reading()) {
            (Some(kubelet), Some(site)) => Some(combine(kubelet, site)),
            (kubelet, site) => kubelet.or(site).cloned(),
        }
    }

    /// Returns the valid reading of a node agent or a cluster agent, if there is one.
    pub(crate) fn kubelet_reading(&self) -> Option<&CachedReading> {
        self.of_kubelet.as_ref().filter(|cached| cached.is_valid())
    }

    fn site_reading(&self) -> Option<&CachedReading> {
        self.of_site.as_ref().filter(|cached| cached.is_valid())
    }

    /// Returns whether a node agent or a cluster agent gets the node's usage.
    pub(crate) fn is_kubelet_read(&self) -> bool {
        self.kubelet_reading().is_some_and(CachedReading::has_usage)
    }

    /// Returns whether the site's agent gets the node's usage.
    pub(super) fn is_measured_by_site(&self) -> bool {
        self.site_reading().is_some_and(CachedReading::has_usage)
    }

    /// Returns whether the reading to show is the site's.
    pub(crate) fn is_from_site(&self) -> bool {
        let is_only_reading = self.site_reading().is_some() && self.kubelet_reading().is_none();
        is_only_reading || self.is_measured_by_site()
    }

    /// Returns whether anything has come from the site since the kubelet was last read.
    pub(crate) fn has_heard_from_site(&self) -> bool {
        self.of_site.is_some()
    }

    /// Returns whether the cluster agents are known to be unable to read the kubelet.
    pub(crate) fn is_out_of_reach(&self) -> bool {
        self.outage.is_some()
    }

    /// Returns whether the cluster agent should try its own routes.
    ///
    /// While the site measures the node, each delay is as long as the outage so far. So a node that
    /// has rebooted is soon taken back, and one behind NAT is seldom tried.
    pub(super) fn is_worth_trying(&self) -> bool {
        let Some(outage) = self.outage else {
            return true;
        };
        let delay = (outage.last_tried - outage.began).min(MAX_RETRY_DELAY);
        !self.is_measured_by_site() || outage.last_tried.elapsed() >= delay
    }

    /// Stores a reading of a node agent or a cluster agent, unless a better one is still valid.
    pub(crate) fn store(&mut self, new: CachedReading) {
        if new.has_usage() {
            self.outage = None;
            self.of_site = None;
        } else if new.reading.via != Via::Node {
            self.note_failed_attempt();
        }

        let current = self.kubelet_reading();
        if current.is_none_or(|current| new.reading.replaces(&current.reading)) {
            self.of_kubelet = Some(new);
        }
    }

    /// Stores a reading of the site's agent. Returns `false` if the node has no use for it.
    pub(crate) fn store_from_site(&mut self, new: CachedReading) -> bool {
        if self.is_kubelet_read() {
            return false;
        }
        // A site measures a node only after some cluster agent has failed to read it.
        if new.has_usage() && self.outage.is_none() {
            self.note_failed_attempt();
        }
        self.of_site = Some(new);
        true
    }

    /// Notes that a cluster agent has just tried the kubelet, and got no usage.
    pub(crate) fn note_failed_attempt(&mut self) {
        let now = Instant::now();
        self.outage = Some(Outage {
            began: self.outage.map_or(now, |outage| outage.began),
            last_tried: now,
        });
    }
}

/// Returns the reading that has the usage, or else one with the causes of both failures.
fn combine(kubelet: &CachedReading, site: &CachedReading) -> CachedReading {
    match (&kubelet.reading.outcome, &site.reading.outcome) {
        (Ok(_), _) => kubelet.clone(),
        (_, Ok(_)) => site.clone(),
        (Err(of_kubelet), Err(of_site)) => {
            let mut both = kubelet.clone();
            both.reading.outcome = Err(combine_causes(kubelet.reading.via, of_kubelet, of_site));
            both
        }
    }
}

/// Joins two causes. The one that the user can do most about comes first, and gives the reason.
fn combine_causes(via: Via, of_kubelet: &Trouble, of_site: &Trouble) -> Trouble {
    // Another cluster agent publishes the causes that it has joined already.
    if of_kubelet.message.contains(&of_site.message) {
        return of_kubelet.clone();
    }

    let has_kubelet_answered = via != Via::Proxy
        && matches!(
            of_kubelet.reason,
            Reason::Tls | Reason::Forbidden | Reason::BadReply
        );
    let (first, second) = if has_kubelet_answered || of_site.reason == Reason::Unread {
        (of_kubelet, of_site)
    } else {
        (of_site, of_kubelet)
    };
    Trouble {
        reason: first.reason,
        message: format!("{}; {}", first.message, second.message),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use muster_messages::sample::{Resources, Usage};
    use tokio::time::advance;

    use super::*;

    const INTERVAL: Period = Period::seconds(15);

    fn reading(via: Via, failure: Option<Reason>) -> CachedReading {
        let usage = Usage {
            used: Resources {
                cpu: Ok(1.0),
                memory: Ok(1.0),
                pods: Ok(1.0),
                disk: Ok(1.0),
            },
            memory_free: None,
            disk_capacity: None,
            disk_free: None,
        };
        let trouble = failure.map(|reason| Trouble {
            reason,
            message: reason.to_string(),
        });
        let reading = Reading {
            via,
            time: Timestamp::UNIX_EPOCH,
            seconds: 0.0,
            certificate_expires: None,
            outcome: trouble.map_or(Ok(usage), Err),
        };
        CachedReading::received(reading, INTERVAL)
    }

    fn cause_after(of_kubelet: Reason, of_site: Reason) -> Trouble {
        let mut latest = Latest::default();
        latest.store(reading(Via::Direct, Some(of_kubelet)));
        latest.store_from_site(reading(Via::Node, Some(of_site)));
        latest.current().unwrap().reading.outcome.unwrap_err()
    }

    #[test]
    fn the_site_counts_only_while_nobody_reads_the_kubelet() {
        let mut latest = Latest::default();
        latest.store(reading(Via::Node, Some(Reason::Tls)));
        assert!(latest.store_from_site(reading(Via::Node, None)));
        latest.store(reading(Via::Direct, Some(Reason::Timeout)));
        assert!(latest.current().unwrap().has_usage());

        latest.store(reading(Via::Proxy, None));
        assert!(!latest.store_from_site(reading(Via::Node, None)));
        assert_eq!(latest.current().unwrap().reading.via, Via::Proxy);
        assert!(!latest.is_out_of_reach());
    }

    #[test]
    fn the_sites_cause_comes_first_unless_the_kubelet_has_answered() {
        let behind_nat = cause_after(Reason::Timeout, Reason::SiteOffline);
        assert_eq!(behind_nat.reason, Reason::SiteOffline);
        assert_eq!(behind_nat.message, "site_offline; timeout");

        assert_eq!(cause_after(Reason::Tls, Reason::Ssh).message, "tls; ssh");
        assert_eq!(
            cause_after(Reason::Timeout, Reason::Unread).reason,
            Reason::Timeout
        );
    }

    #[test]
    fn a_cause_that_a_peer_has_joined_is_not_joined_again() {
        let joined = cause_after(Reason::Timeout, Reason::Ssh);
        let of_site = reading(Via::Node, Some(Reason::Ssh)).reading.outcome;

        let again = combine_causes(Via::Direct, &joined, &of_site.unwrap_err());
        assert_eq!(again, joined);
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_its_site_measures_is_tried_less_and_less_often() {
        let mut latest = Latest::default();
        let mut tried_in = Vec::new();
        for round in 0..150 {
            latest.store_from_site(reading(Via::Node, None));
            if latest.is_worth_trying() {
                latest.store(reading(Via::Direct, Some(Reason::Timeout)));
                tried_in.push(round);
            }
            advance(INTERVAL.duration()).await;
        }
        assert_eq!(tried_in, [0, 1, 2, 4, 8, 16, 32, 64, 104, 144]);

        latest.store_from_site(reading(Via::Node, Some(Reason::SiteOffline)));
        assert!(latest.is_worth_trying());
    }
}
