//! Tells the coordinator how each session has ended, for the audit log.

use std::sync::Arc;
use std::time::Duration;

use muster_messages::failure::describe;
use muster_messages::relay::SessionReport;
use muster_messages::subject;
use muster_messages::task::Role;
use tokio::sync::Semaphore;

use crate::runtime::{AgentContext, retry};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a report is repeated while the site's link or the coordinators are down.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// How many refusals may be waiting for delivery. A user can cause any number of them.
const MAX_WAITING_REFUSALS: usize = 64;

/// Delivers the reports of one site, in the background.
pub(super) struct Reporter {
    agent: Arc<AgentContext>,
    subject: String,
    refusals: Arc<Semaphore>,
}

impl Reporter {
    pub(super) fn new(agent: &Arc<AgentContext>, role: &Role) -> Self {
        Self {
            agent: agent.clone(),
            subject: subject::calls(role),
            refusals: Arc::new(Semaphore::new(MAX_WAITING_REFUSALS)),
        }
    }

    /// Reports a session that had a valid grant.
    pub(super) fn report(&self, report: SessionReport) {
        self.agent.background.spawn(self.delivery(report));
    }

    /// Reports a refusal, unless too many others are waiting.
    pub(super) fn report_refusal(&self, report: SessionReport) {
        let Ok(permit) = self.refusals.clone().try_acquire_owned() else {
            return;
        };
        let delivery = self.delivery(report);
        self.agent.background.spawn(async move {
            delivery.await;
            drop(permit);
        });
    }

    fn delivery(&self, report: SessionReport) -> impl Future<Output = ()> + use<> {
        let session = &report.session.id;
        match (&report.duration, &report.failure) {
            (None, Some(failure)) => tracing::warn!(%session, "refused a session: {failure}"),
            (_, Some(failure)) => tracing::info!(%session, "a session has failed: {failure}"),
            (_, None) => tracing::info!(%session, "a session has ended"),
        }

        let bus = self.agent.bus.clone();
        let subject = self.subject.clone();
        async move {
            let send = || bus.request::<()>(subject.clone(), &report, ANSWER_TIMEOUT);
            let sending = retry::until_ok(send, |error| tracing::debug!("{}", describe(error)));
            let _ = tokio::time::timeout(DELIVERY_TIMEOUT, sending).await;
        }
    }
}
