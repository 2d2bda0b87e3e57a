//! Connects a coordinator or an agent to NATS.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jiff::{SignedDuration, Timestamp};
use muster_bus::{Bus, Reconnect};
use muster_messages::check::Check;
use muster_messages::failure::describe;
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::flags::GlobalFlags;

/// How long a service waits for a NATS server that may be starting beside it.
const STARTUP_WAIT: Duration = Duration::from_secs(10);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(200);
const LAST_RETRY_DELAY: Duration = Duration::from_secs(1);
/// How long before its credentials expire a service warns of it.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Connects as the command `name`. `inbox` is the prefix of the subjects for replies.
pub(super) async fn connect(
    global: &GlobalFlags,
    name: &str,
    inbox: Option<String>,
    reconnect: Reconnect,
    ping_interval: Option<Duration>,
) -> Result<Bus> {
    let Some(mut endpoint) = global.endpoint()? else {
        return Err(Error::bad_input(format!(
            "{name} needs a NATS server; pass --nats, or --creds with a file from `muster \
             init`; or run `muster up`, which starts its own"
        )));
    };
    endpoint.inbox = inbox;

    if let Some(enrollment) = global.nats.enrollment()?
        && enrollment.expires.duration_since(Timestamp::now()) < EXPIRY_NOTICE
    {
        let expires = enrollment.expires;
        tracing::warn!(
            "these credentials expire at {expires}; renew them with `muster agents renew` or `muster enroll`"
        );
    }

    let started = Instant::now();
    let backoff = ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY_DELAY)
        .with_max_delay(LAST_RETRY_DELAY)
        .with_jitter()
        .without_max_times();
    let bus = (|| Bus::connect_with(&endpoint, name, reconnect, ping_interval))
        .retry(backoff)
        .when(|_| started.elapsed() < STARTUP_WAIT)
        .notify(|error, _| tracing::debug!("{}", describe(error)))
        .await?;

    warn_of_weaknesses(&bus.weaknesses());
    Ok(bus)
}

pub(super) fn warn_of_weaknesses(weaknesses: &[Check]) {
    for weakness in weaknesses {
        tracing::warn!("{}; {}", weakness.message, weakness.fix);
    }
}
