//! How long a client waits before it connects to NATS again.

use std::time::Duration;

use fastrand::Rng;

/// The longest wait before the first attempt. It doubles for each further one.
const FIRST_LIMIT: Duration = Duration::from_secs(2);
/// The longest wait of all. It is well below the time for which a task's claim lasts.
const LAST_LIMIT: Duration = Duration::from_secs(8);

/// Returns a random wait, so that the clients of a server that restarts do not return together.
///
/// `attempt` is 1 for the first attempt after the connection was lost.
pub(crate) fn reconnect_delay(attempt: usize, random: &mut Rng) -> Duration {
    let doublings = u32::try_from(attempt.saturating_sub(1)).unwrap_or(u32::MAX);
    let limit = FIRST_LIMIT.saturating_mul(2_u32.saturating_pow(doublings));
    limit.min(LAST_LIMIT).mul_f64(random.f64())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn sites_return_over_several_seconds_after_an_outage() {
        let outage = Duration::from_secs(60);
        let mut random = Rng::with_seed(1);
        let mut returns_by_second = BTreeMap::<u64, usize>::new();

        for _site in 0..2_000 {
            let mut time = Duration::ZERO;
            let mut attempt = 0;
            while time < outage {
                attempt += 1;
                time += reconnect_delay(attempt, &mut random);
            }
            *returns_by_second.entry(time.as_secs()).or_default() += 1;
        }

        assert!(returns_by_second.keys().copied().eq(60..68));
        assert!(returns_by_second.values().all(|sites| *sites < 550));
    }

    #[test]
    fn the_wait_is_bounded_after_any_number_of_attempts() {
        let mut random = Rng::with_seed(1);
        assert!(reconnect_delay(1, &mut random) < FIRST_LIMIT);
        assert!(reconnect_delay(usize::MAX, &mut random) < LAST_LIMIT);
    }
}
