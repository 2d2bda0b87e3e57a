//! Waits for the watch's word, staying connected to bring the journal if that word does not come.

use muster_messages::failure::Failure;

use super::Join;
use crate::runtime::{Abort, Outcome};

impl Join<'_> {
    pub(super) async fn verify(&mut self) -> Result<Outcome, Abort> {
        let joined = match self.verdict().await {
            Some(verdict) => verdict?,
            None => return Err(self.timed_out().await),
        };
        // The host record says the same, so the task has succeeded even if this fails.
        if let Err(failure) = self.host.mark_ready().await {
            tracing::warn!("{}", failure.message);
        }
        Ok(joined)
    }

    /// The join goes on without the connection, so its Node may still turn Ready.
    pub(super) async fn verify_out_of_touch(&self, lost: Failure) -> Abort {
        if self.verdict().await.is_some() {
            Abort::ClaimLost
        } else {
            lost.into()
        }
    }

    async fn verdict(&self) -> Option<Result<Outcome, Abort>> {
        tokio::time::timeout(
            self.order.settings.ready_timeout().duration(),
            self.claim.wait_for_ready(),
        )
        .await
        .ok()
    }

    pub(super) async fn timed_out(&mut self) -> Abort {
        Abort::TimedOut(self.journal().await)
    }

    pub(super) async fn with_journal(&mut self, failure: Failure) -> Failure {
        failure.with_evidence(self.journal().await)
    }

    async fn journal(&mut self) -> Vec<String> {
        match self.method {
            Some(method) => self.host.journal(method).await,
            None => Vec::new(),
        }
    }
}
