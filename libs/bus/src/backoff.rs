//! How long a client waits before it connects to NATS again.

use std::time::Duration;

use fastrand::Rng;

/// How a client restores a connection that it has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reconnect {
    /// As soon as it can, as suits a coordinator or a user's command.
    Promptly,
    /// Over several seconds, so that the agents of a fleet do not all return together.
    Staggered,
}

impl Reconnect {
    /// Returns a random wait. `attempt` is 1 for the first attempt after the connection was lost.
    pub(crate) fn delay(self, attempt: usize, random: &mut Rng) -> Duration {
        let (first_limit, last_limit) = self.limits();
        let doublings = u32::try_from(attempt.saturating_sub(1)).unwrap_or(u32::MAX);

        let limit = first_limit.saturating_mul(2_u32.saturating_pow(doublings));
        limit.min(last_limit).mul_f64(random.f64())
    }

    /// Returns the longest wait before the first attempt, and before any later one.
    fn limits(self) -> (Duration, Duration) {
        match self {
            // A command gives up on a coordinator after 6 s.
            Self::Promptly => (Duration::from_millis(50), Duration::from_secs(2)),
            // A task's claim lasts for 30 s.
            Self::Staggered => (Duration::from_secs(2), Duration::from_secs(8)),
        }
    }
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
                time += Reconnect::Staggered.delay(attempt, &mut random);
            }
            *returns_by_second.entry(time.as_secs()).or_default() += 1;
        }

        assert!(returns_by_second.keys().copied().eq(60..68));
        assert!(returns_by_second.values().all(|sites| *sites < 550));
    }

    #[test]
    fn the_wait_is_bounded_after_any_number_of_attempts() {
        let mut random = Rng::with_seed(1);
        for (reconnect, seconds) in [(Reconnect::Promptly, 2), (Reconnect::Staggered, 8)] {
            assert!(reconnect.delay(usize::MAX, &mut random) < Duration::from_secs(seconds));
        }
    }
}
