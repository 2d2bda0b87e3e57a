//! Questions for the cluster role, whose answers only the asker can read.

use std::time::Duration;

use backon::Retryable;
use muster_bus::{Bus, SealingKey};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::subject;
use muster_messages::task::Task;
use muster_messages::ticket::{Ask, Want};
use serde::de::DeserializeOwned;

use crate::line::patiently;

/// Long enough to mint a token.
const ANSWER_LIMIT: Duration = Duration::from_secs(45);
/// Long enough to sit out a restart of the API server or of its agent.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Asker<'a> {
    pub(crate) bus: &'a Bus,
    pub(crate) task: &'a Task,
    /// The coordinator knows its public half.
    pub(crate) key: &'a SealingKey,
}

impl Asker<'_> {
    pub(crate) async fn ask<T: DeserializeOwned>(&self, want: Want) -> Result<T, Failure> {
        let ask = Ask {
            attempt: self.task.attempt.clone(),
            want,
        };
        let started = tokio::time::Instant::now();
        // After an outage, the controller manager takes a while to sign tokens again.
        let is_unsigned =
            |code: &Code| matches!(ask.want, Want::Ticket) && *code == Code::CLUSTER_BOOTSTRAP;
        let may_pass = |Failure { code, .. }: &Failure| {
            (*code == Code::CLUSTER_UNREACHABLE || is_unsigned(code))
                && started.elapsed() < PATIENCE
        };
        (|| crate::fault::step(|| self.ask_once(&ask)))
            .retry(patiently())
            .when(may_pass)
            .await
    }

    async fn ask_once<T: DeserializeOwned>(&self, ask: &Ask) -> Result<T, Failure> {
        let cluster = &self.task.cluster;
        let silent = |cause: String| {
            let message = format!("no agent of cluster {cluster} answered: {cause}");
            Failure::new(
                Code::CLUSTER_UNREACHABLE,
                message,
                "check that agent and its log, then run the job again",
            )
        };
        let answer = self.bus.request::<Option<String>>(
            subject::tickets(cluster, &self.task.queue),
            ask,
            ANSWER_LIMIT,
        );
        let sealed = answer.await.map_err(|error| silent(describe(&error)))?;
        let sealed =
            sealed.ok_or_else(|| silent("it could not verify this task's claim".to_owned()))?;
        self.key
            .open::<Result<T, Failure>>(&sealed)
            .map_err(|error| silent(error.to_string()))?
    }
}
