//! Retries calls to a peer that may be restarting.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

/// Returns a backoff that starts at 10 ms, grows to 2 s, and never gives up.
pub(super) fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times()
}

/// Repeats `operation` until it succeeds, and passes each error to `on_error`.
///
/// The caller bounds the wait by dropping the future.
pub(crate) async fn until_ok<T, E, F>(
    mut operation: impl FnMut() -> F,
    mut on_error: impl FnMut(&E),
) -> T
where
    F: Future<Output = Result<T, E>>,
{
    // The backoff never ends, but `retry` still returns a `Result`.
    loop {
        let retries = (&mut operation)
            .retry(backoff())
            .notify(|error, _| on_error(error));
        if let Ok(value) = retries.await {
            return value;
        }
    }
}
