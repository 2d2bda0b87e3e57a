//! Waits for the cluster agent's watch to see the Node turn Ready.
//!
//! The site stays connected meanwhile, to fetch the host's journal if that does not happen.

use muster_messages::failure::Failure;
use muster_messages::job::Method;
use tokio::time::error::Elapsed;

use super::{Join, cause};
use crate::host::{ServiceWatch, Trouble};
use crate::runtime::{Abort, Outcome};

impl Join<'_> {
    /// Waits for the Node to be Ready, and records that on the host.
    ///
    /// It gives up early if the node's service keeps crashing, or may not register.
    pub(super) async fn verify(&mut self, method: Method) -> Result<Outcome, Abort> {
        let mut watch = ServiceWatch::default();
        let ready = tokio::select! {
            result = self.wait_for_ready() => Ok(result),
            trouble = watch.trouble(&self.host, method.service()) => Err(trouble),
        };
        watch.stop().await;

        let joined = match ready {
            Ok(Ok(result)) => result?,
            Ok(Err(Elapsed { .. })) => return Err(self.timed_out().await),
            Err(trouble) => {
                let journal = self.journal().await;
                let failure = match trouble {
                    Trouble::CrashLoop => cause::crash_loop(method, &journal),
                    Trouble::Refused => cause::registration_refused(&journal),
                };
                return Err(failure.with_evidence(journal).into());
            }
        };

        // The host record says the same, so the task has succeeded even if this fails.
        if let Err(failure) = self.host.mark_ready().await {
            tracing::warn!("{}", failure.message);
        }
        Ok(joined)
    }

    /// Waits for the Node after the connection was lost, since the join goes on without it.
    ///
    /// If the Node does not turn Ready, the failure is `lost`.
    pub(super) async fn verify_without_host(&self, lost: Failure) -> Result<Outcome, Abort> {
        self.wait_for_ready().await.map_err(|_| lost)?
    }

    /// Returns the ending for an attempt that has run out of time, with the host's journal.
    pub(super) async fn timed_out(&mut self) -> Abort {
        Abort::TimedOut(self.journal().await)
    }

    /// Adds the host's journal to a failure.
    pub(super) async fn with_journal(&mut self, failure: Failure) -> Failure {
        failure.with_evidence(self.journal().await)
    }

    async fn wait_for_ready(&self) -> Result<Result<Outcome, Abort>, Elapsed> {
        let timeout = self.order.settings.ready_timeout().duration();
        tokio::time::timeout(timeout, self.claim.wait_for_ready()).await
    }

    async fn journal(&mut self) -> Vec<String> {
        match self.method {
            Some(method) => self.host.journal(method.service()).await,
            None => Vec::new(),
        }
    }
}
