//! Receives agents' samples of clusters and nodes, for the metrics page.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use muster_bus::Bus;
use muster_messages::subject;

use crate::lifetime::{Lifetime, retry_forever};
use crate::metrics::Samples;
use crate::store::HostRecords;

/// How often all host records are read again, since a watch does not report deletions.
const RELOAD_INTERVAL: Duration = Duration::from_secs(300);
const REWATCH_DELAY: Duration = Duration::from_secs(1);

/// Starts to listen for samples. The result stays up to date until the coordinator stops.
pub(crate) async fn listen(
    bus: &Bus,
    hosts: &HostRecords,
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
    lifetime.spawn(follow_recorded_sites(hosts.clone(), samples.clone()));
    Ok(samples)
}

/// Keeps `samples` informed of the site that each host record names.
async fn follow_recorded_sites(hosts: HostRecords, samples: Arc<Samples>) {
    loop {
        let mut watch = retry_forever(REWATCH_DELAY, || hosts.watch()).await;
        samples.set_recorded_sites(watch.current.into_iter().map(|record| record.value));
        let follow = async {
            while let Some(record) = watch.updates.next().await {
                samples.add_recorded_site(record.value);
            }
        };
        let _ = tokio::time::timeout(RELOAD_INTERVAL, follow).await;

        samples.remove_expired();
        tokio::time::sleep(REWATCH_DELAY).await;
    }
}
