//! What the server has said about a connection's rights, and when the connection was lost.
//!
//! NATS reports a denied subject and a revoked login only as an error on the connection, in fixed
//! words that are part of its protocol.

use std::collections::BTreeSet;

use async_nats::{Event, ServerError};
use muster_messages::subject;
use tokio::sync::watch;

/// The notices of one connection. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Notices(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// The subjects of requests and sessions that the server has denied.
    denied: BTreeSet<String>,
    /// Whether the server has closed the connection because its credentials are no longer valid.
    is_logged_out: bool,
    /// How often the connection has been lost.
    disconnections: u64,
}

impl Notices {
    /// Records an event. Returns `true` if a waiting caller reports it, so it needs no warning.
    pub(crate) fn record(&self, event: &Event) -> bool {
        let error = match event {
            Event::ServerError(ServerError::Other(error)) => error,
            Event::Connected => {
                self.0.send_modify(|state| state.is_logged_out = false);
                return false;
            }
            Event::Disconnected => {
                self.0.send_modify(|state| state.disconnections += 1);
                return false;
            }
            _ => return false,
        };

        if error.ends_with("Authentication Revoked") || error.ends_with("Authentication Expired") {
            self.0.send_modify(|state| state.is_logged_out = true);
        }
        match denied_subject(error) {
            Some(denied) if is_awaited(denied) => {
                self.0.send_modify(|state| {
                    state.denied.insert(denied.to_owned());
                });
                true
            }
            _ => false,
        }
    }

    /// Waits until the server denies the `subject` of a request or a session.
    pub(crate) async fn denied(&self, subject: &str) {
        self.wait_for(|state| state.denied.contains(subject)).await;
    }

    /// Waits until the credentials are revoked, or expire.
    pub(crate) async fn logged_out(&self) {
        self.wait_for(|state| state.is_logged_out).await;
    }

    /// Returns a future that ends when the connection is next lost, even before it is first polled.
    pub(crate) fn next_disconnection(&self) -> impl Future<Output = ()> + Send + use<> {
        let notices = self.clone();
        let before = self.0.borrow().disconnections;
        async move {
            let is_later = |state: &State| state.disconnections > before;
            notices.wait_for(is_later).await;
        }
    }

    async fn wait_for(&self, condition: impl FnMut(&State) -> bool) {
        // It can't fail while this value holds the sender.
        let _ = self.0.subscribe().wait_for(condition).await;
    }
}

/// Returns whether someone may be waiting to hear that this subject is denied.
fn is_awaited(denied: &str) -> bool {
    let prefixes = [subject::RELAY, subject::API, subject::USERS];
    prefixes.iter().any(|prefix| denied.starts_with(prefix))
}

/// Reads an error such as `Permissions Violation for Publish to "SUBJECT"`.
fn denied_subject(error: &str) -> Option<&str> {
    let details = error.strip_prefix("Permissions Violation for ")?;
    details.split('"').nth(1)
}
