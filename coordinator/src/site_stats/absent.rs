//! Keeps the rosters up to date, and reports for each site that has no agent to measure its nodes,
//! so that their usage is unknown for a stated reason.

use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use muster_messages::sample::{Reason, Trouble};
use muster_messages::site_stats::CALL_INTERVAL;
use muster_messages::value::{ClusterName, SiteName};

use super::exchange::SiteStats;
use super::online::Online;
use super::readings;

/// How many sites of one cluster are reported at once.
const CONCURRENCY: usize = 16;

/// Reports at the interval at which sites call, for as long as it is awaited.
pub(crate) async fn report_forever(stats: Arc<SiteStats>) {
    let interval = CALL_INTERVAL.duration();
    let mut ticks = tokio::time::interval(interval);
    // The first tick is at once, before any heartbeat has come.
    ticks.tick().await;

    loop {
        ticks.tick().await;
        let online = stats.online.current();
        let rounds = online
            .clusters()
            .map(|cluster| report_cluster(&stats, cluster));
        let _ = tokio::time::timeout(interval, join_all(rounds)).await;
    }
}

async fn report_cluster(stats: &SiteStats, cluster: &ClusterName) {
    let Some(roster) = stats.rosters.get(cluster, true).await else {
        return;
    };

    let sites = stream::iter(roster.sites());
    let reports = sites.for_each_concurrent(CONCURRENCY, |site| async {
        let Some(trouble) = absence(&stats.online.current(), site) else {
            return;
        };
        let reading = readings::failed(trouble, Timestamp::now());
        let nodes = roster.nodes_of(site);
        let nodes = nodes.map(|(node, _)| (node.clone(), Some(reading.clone())));
        stats
            .report(cluster, site, CALL_INTERVAL, nodes.collect())
            .await;
    });
    reports.await;
}

/// Returns why no agent of a site measures nodes, or `None` if one does.
fn absence(online: &Online, site: &SiteName) -> Option<Trouble> {
    if !online.has_agent(site) {
        return Some(Trouble {
            reason: Reason::SiteOffline,
            message: format!("site {site} is offline; run `muster sites --unhealthy`"),
        });
    }
    online.measuring(site).is_empty().then(|| Trouble {
        reason: Reason::Unread,
        message: format!(
            "the agent of site {site} does not measure nodes; upgrade it, or start it without \
             `--stats-via off`"
        ),
    })
}
