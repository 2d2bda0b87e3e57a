//! Waits for the watch's word, staying connected to bring the journal if that word does not come.

use muster_messages::call::Report;
use muster_messages::failure::Failure;

use super::Join;
use crate::claim::Stop;

impl Join<'_> {
    pub(super) async fn verify(&mut self) -> Result<(), Stop> {
        match self.verdict().await {
            Some(verdict) => verdict?,
            None => return Err(self.timed_out().await),
        }
        // The host record says the same, so the task has succeeded even if this fails.
        if let Err(failure) = self.host.mark_ready().await {
            tracing::warn!("{}", failure.message);
        }
        Ok(())
    }

    /// The join goes on without the connection, so its Node may still turn Ready.
    pub(super) async fn verify_out_of_touch(&self, lost: Failure) -> Stop {
        if self.verdict().await.is_some() {
            Stop::Outvoted
        } else {
            lost.into()
        }
    }

    async fn verdict(&self) -> Option<Result<(), Stop>> {
        tokio::time::timeout(
            self.order.settings.ready_timeout().duration(),
            self.claim.verdict(),
        )
        .await
        .ok()
    }

    pub(super) async fn timed_out(&mut self) -> Stop {
        Report::TimedOut {
            evidence: self.journal().await,
        }
        .into()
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
