//! What the node role and the cluster role have in common when they read kubelets.

mod node;
mod usage;

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use muster_bus::Bus;
use muster_cluster::kubelet::{Error, Link, Summary, Trust};
use muster_messages::sample::{Reading, Reason, Sample, Trouble, Via};
use muster_messages::value::Period;
use muster_metrics::Page;
use prometheus::{HistogramVec, IntCounterVec};

pub use node::NodeRole;

static SCRAPES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    muster_metrics::counter(
        "muster_agent_scrapes_total",
        "This agent's tries at kubelets.",
        &["via", "outcome"],
    )
});
static DURATIONS: LazyLock<HistogramVec> = LazyLock::new(|| {
    let buckets = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];
    muster_metrics::histogram(
        "muster_agent_scrape_duration_seconds",
        "How long they took.",
        &["via"],
        &buckets,
    )
});

/// How an agent reads kubelets.
#[derive(Clone, Debug, PartialEq)]
pub struct StatsConfig {
    /// The routes that the cluster role may take. With both it prefers the direct one, and with none it reads nothing.
    pub routes: Vec<Via>,
    /// How often each is read.
    pub interval: Period,
    /// How long each has to answer.
    pub timeout: Period,
    /// Whose word is taken for their certificates.
    pub trust: Trust,
}

impl Default for StatsConfig {
    fn default() -> Self {
        let routes = vec![Via::Direct, Via::Proxy];
        Self {
            routes,
            interval: Period::seconds(15),
            timeout: Period::seconds(5),
            trust: Trust::Cluster,
        }
    }
}

pub(crate) async fn publish(bus: &Bus, sample: &Sample) {
    bus.publish_sample(sample, Page::of(sample).into()).await;
}

/// Judges and counts one try at `node`'s kubelet.
pub(crate) fn reading(
    node: &str,
    via: Via,
    took: Duration,
    link: &Link,
    answer: Result<Summary, Trouble>,
) -> Reading {
    let certificate_expires = link.certificate_expires();
    let outcome = answer.and_then(|summary| usage::of(node, &summary));
    let (route, word) = (
        via.to_string(),
        outcome
            .as_ref()
            .map_or_else(|trouble| trouble.reason.to_string(), |_| "ok".to_owned()),
    );
    SCRAPES.with_label_values(&[&route, &word]).inc();
    DURATIONS
        .with_label_values(&[&route])
        .observe(took.as_secs_f64());
    Reading {
        via,
        time: Timestamp::now(),
        seconds: took.as_secs_f64(),
        certificate_expires,
        outcome,
    }
}

pub(crate) fn trouble(via: Via, error: Error) -> Trouble {
    let (reason, fix) = match (&error, via) {
        (Error::Tls(_), Via::Proxy) => (
            Reason::Tls,
            "; its serving CSR may be pending, see `muster csrs`",
        ),
        (Error::Tls(cause), Via::Node) if cause.contains("not valid for name") => {
            (Reason::Tls, "; check --node and --kubelet")
        }
        (Error::NoCredentials, _) => (Reason::Forbidden, "; give --kubeconfig"),
        (Error::Tls(_), _) => (
            Reason::Tls,
            "; approve its serving CSR, or give --kubelet-ca",
        ),
        (Error::Forbidden(_), Via::Proxy) => (Reason::Forbidden, "; grant get on nodes/proxy"),
        (Error::Forbidden(_), _) => (Reason::Forbidden, "; grant get on nodes/stats"),
        (Error::Unreachable(_), _) => (Reason::Unreachable, ""),
        _ => (Reason::BadReply, ""),
    };
    Trouble {
        reason,
        message: format!("{via}: {error}{fix}"),
    }
}

pub(crate) fn silence(timeout: Period) -> Trouble {
    Trouble {
        reason: Reason::Timeout,
        message: format!("no answer in {timeout}"),
    }
}
