//! Receives agents' samples of clusters and nodes, for the metrics page.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use muster_bus::Bus;
use muster_messages::subject;

use crate::fleet::{Fleet, StoredNode};
use crate::lifetime::{Lifetime, retry_forever};
use crate::metrics::Samples;

/// How often the store is asked whether a node's site has changed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Starts to listen for samples. The result stays up to date until the coordinator stops.
pub(crate) async fn listen(
    bus: &Bus,
    fleet: &Fleet,
    lifetime: &Lifetime,
) -> Result<Arc<Samples>, muster_bus::Error> {
    let samples = Arc::new(Samples::default());
    let incoming = bus.samples(subject::SAMPLES.to_owned()).await?;

    let receiver = samples.clone();
    lifetime.spawn(async move {
        let mut incoming = pin!(incoming);
        while let Some(sample) = incoming.next().await {
            receiver.add(sample);
        }
    });
    lifetime.spawn(follow_stored_sites(fleet.clone(), samples.clone()));
    Ok(samples)
}

/// Keeps `samples` informed of the site that the store names for each node.
async fn follow_stored_sites(fleet: Fleet, samples: Arc<Samples>) {
    let mut known_revision = None;
    loop {
        let revision = retry_forever(POLL_INTERVAL, || fleet.stored_revision()).await;
        if known_revision.replace(revision) != Some(revision) {
            let nodes = retry_forever(POLL_INTERVAL, || fleet.stored()).await;
            let with_site = |StoredNode { cluster, node, .. }| {
                let site = node.site()?;
                Some((cluster, node.name, site))
            };
            samples.set_stored_sites(nodes.into_iter().filter_map(with_site));
        }

        samples.remove_expired();
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
