//! Calls to the coordinator about one attempt.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use muster_bus::Bus;
use muster_messages::call::{Answer, Call, HOLD, Say, Standing};
use muster_messages::failure::describe;
use muster_messages::subject;
use muster_messages::task::{Attempt, Role};

const ANSWER_LIMIT: Duration = Duration::from_secs(5);
/// A part may have to cross a slow link.
const PART_LIMIT: Duration = Duration::from_secs(45);

/// Retries without end, soon at first. The caller bounds the wait.
pub(crate) fn patiently() -> ExponentialBuilder {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_secs(2));
    pauses.with_jitter().without_max_times()
}

pub(crate) async fn until_ok<T, E, F: Future<Output = Result<T, E>>>(
    mut attempt: impl FnMut() -> F,
    mut failed: impl FnMut(&E),
) -> T {
    let mut pauses = patiently().build();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => failed(&error),
        }
        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
    }
}

pub(crate) struct Line {
    pub(crate) bus: Bus,
    pub(crate) role: Role,
    pub(crate) attempt: Attempt,
    pub(crate) holder: Option<String>,
}

impl Line {
    /// Calls until some coordinator answers.
    pub(crate) async fn say(&self, say: Say) -> Answer {
        match say {
            Say::Hold(_) | Say::Await(..) | Say::Vouch => self.call(say).await,
            _ => crate::fault::step(|| self.call(say.clone())).await,
        }
    }

    async fn call(&self, say: Say) -> Answer {
        let limit = match say {
            Say::Hold(_) | Say::Await(..) => HOLD.duration() + ANSWER_LIMIT,
            Say::Fetch(_) | Say::Keep(..) => PART_LIMIT,
            _ => ANSWER_LIMIT,
        };
        let call = Call {
            attempt: self.attempt.clone(),
            holder: self.holder.clone(),
            say,
        };
        let request = || self.bus.request(subject::calls(&self.role), &call, limit);
        until_ok(request, |error| tracing::debug!("{}", describe(error))).await
    }

    /// Waits until the standing is no longer `known`, renewing the claim meanwhile.
    pub(crate) async fn change_from(&self, known: Standing) -> Standing {
        loop {
            let standing = self.say(Say::Hold(known)).await.standing;
            if standing != known {
                return standing;
            }
        }
    }
}
