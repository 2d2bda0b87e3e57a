//! Looks up a machine's name in reverse DNS.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::sync::Semaphore;

/// Limits lookups, since each blocks a thread, and does so for long if the name server is down.
static PERMITS: Semaphore = Semaphore::const_new(16);

/// Returns the name of `address`, in lowercase and without a final dot.
///
/// It retries until there is one, since a machine may get its record only when it boots.
pub(super) async fn reverse_name(address: IpAddr) -> io::Result<String> {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_secs(2))
        .with_max_delay(Duration::from_secs(30))
        .without_max_times();

    let name = (|| look_up(address)).retry(backoff).await?;
    Ok(name.trim_end_matches('.').to_lowercase())
}

async fn look_up(address: IpAddr) -> io::Result<String> {
    let permit = PERMITS.acquire().await;
    let lookup = tokio::task::spawn_blocking(move || {
        // The thread holds the permit, since it keeps running if the probe is dropped.
        let _permit = permit;
        dns_lookup::lookup_addr(&address)
    });
    Ok(lookup.await??)
}
