//! Limits on what users ask at once. Past them a request is refused, and never queued.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use muster_messages::api::ApiError;
use muster_messages::failure::Code;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BYTES_IN_HAND: usize = 128 << 20;
/// What even an empty request is taken to cost.
const LEAST_BYTES: usize = 64 << 10;
const JOBS_A_SECOND: u32 = 100;
const UNFINISHED_JOBS: usize = 2000;

pub(crate) struct Throttle {
    room: Arc<Semaphore>,
    /// When the current second began, and its jobs.
    window: Mutex<(Instant, u32)>,
}

fn busy(cause: String) -> ApiError {
    ApiError::new(Code::SERVICE_BUSY, format!("{cause}; try again later"))
}

impl Throttle {
    pub(crate) fn new() -> Self {
        Self {
            room: Arc::new(Semaphore::new(BYTES_IN_HAND)),
            window: Mutex::new((Instant::now(), 0)),
        }
    }

    pub(crate) fn admit_request(&self, bytes: usize) -> Result<OwnedSemaphorePermit, ApiError> {
        let cost = bytes.clamp(LEAST_BYTES, BYTES_IN_HAND) as u32;
        self.room
            .clone()
            .try_acquire_many_owned(cost)
            .map_err(|_| busy("the coordinator has too many requests in hand".to_owned()))
    }

    pub(crate) fn admit_job(&self, unfinished: usize, now: Instant) -> Result<(), ApiError> {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        *window = if now.duration_since(window.0) < Duration::from_secs(1) {
            (window.0, window.1 + 1)
        } else {
            (now, 1)
        };
        match () {
            () if window.1 > JOBS_A_SECOND => Err(busy(format!(
                "more than {JOBS_A_SECOND} jobs have come in a second, and one job can have many hosts"
            ))),
            () if unfinished >= UNFINISHED_JOBS => {
                Err(busy(format!("{unfinished} jobs have not ended")))
            }
            () => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_refused_is_admitted_later() {
        let (throttle, now) = (Throttle::new(), Instant::now());
        let held: Vec<_> = (0..3000).flat_map(|_| throttle.admit_request(10)).collect();
        assert_eq!(held.len(), 2048);
        drop(held);
        assert!(throttle.admit_request(1 << 20).is_ok());

        assert_eq!(
            (0..300).flat_map(|_| throttle.admit_job(0, now)).count(),
            100
        );
        let later = now + Duration::from_secs(1);
        assert!(
            throttle.admit_job(1999, later).is_ok() && throttle.admit_job(2000, later).is_err()
        );
    }
}
