//! Shares one connection to each jump host among all the hosts behind it.

use std::collections::HashMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::handler::Handle;
use crate::{Error, Settings};

/// The settings of every hop to a jump host. All of them identify it, since the jump hosts of two
/// sites may differ only in the command that leads to them.
type Route = Vec<Settings>;

/// The last attempt on one jump host. It is locked during an attempt, so that others wait for it.
type Slot = tokio::sync::Mutex<Option<Attempt>>;

/// The connections to jump hosts. A connection for each host behind one would run into its
/// `MaxStartups`.
#[derive(Clone, Default)]
pub struct Jumps(Arc<parking_lot::Mutex<HashMap<Route, Arc<Slot>>>>);

// A panic cannot leave the map half-updated: each update is one insertion.
impl UnwindSafe for Jumps {}
impl RefUnwindSafe for Jumps {}

impl Jumps {
    /// Returns the open connection at the end of `route`, or a recent failure to open it. If there
    /// is neither, it awaits `connect`, which may or may not send a password.
    pub(crate) async fn get_or_connect(
        &self,
        route: Route,
        sends_password: bool,
        connect: impl Future<Output = Result<Handle, Error>>,
    ) -> Result<Arc<Handle>, Arc<Error>> {
        let slot = Arc::clone(self.0.lock().entry(route).or_default());

        let mut last_attempt = slot.lock().await;
        let attempt = match last_attempt.take() {
            Some(attempt) if attempt.is_reusable(sends_password) => attempt,
            _ => Attempt {
                result: connect.await.map(Arc::new).map_err(Arc::new),
                ended: Instant::now(),
            },
        };
        last_attempt.insert(attempt).result.clone()
    }
}

/// One attempt to connect to a jump host.
struct Attempt {
    result: Result<Arc<Handle>, Arc<Error>>,
    ended: Instant,
}

impl Attempt {
    /// Returns whether the next host should share this result instead of connecting again.
    fn is_reusable(&self, sends_password: bool) -> bool {
        match &self.result {
            Ok(handle) => !handle.is_closed(),
            Err(error) => self.ended.elapsed() < retry_delay(error, sends_password),
        }
    }
}

/// Returns how long a jump host is left alone after a failure.
fn retry_delay(error: &Error, sends_password: bool) -> Duration {
    match error.cause() {
        // The user is about to be asked, and the answer must count at once.
        Error::HostKeyUnknown(_) => Duration::ZERO,
        // A wrong password, tried for host after host, would get the account locked.
        Error::Denied { hung_up: false, .. } if sends_password => Duration::from_secs(60),
        _ => Duration::from_secs(2),
    }
}
