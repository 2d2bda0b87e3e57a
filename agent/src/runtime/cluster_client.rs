//! Sends a task's requests to the cluster agent, which encrypts its answers to the sender.

use std::time::Duration;

use backon::Retryable;
use muster_bus::{Bus, SealingKey};
use muster_messages::cluster_op::{ClusterAnswer, ClusterCall, ClusterOp, ClusterRequest};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::subject;
use muster_messages::task::Task;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{fault, retry};

/// How long one answer may take. It is long enough to mint a token.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(45);

/// How long a request is retried. It covers a restart of the API server or of the cluster agent.
const RETRY_FOR: Duration = Duration::from_secs(60);

/// A client for the requests of one task.
pub(crate) struct ClusterClient<'a> {
    bus: &'a Bus,
    task: &'a Task,
    key: &'a SealingKey,
}

impl<'a> ClusterClient<'a> {
    /// Returns a client that decrypts answers with `key`, whose public half the coordinator has.
    pub(crate) fn new(bus: &'a Bus, task: &'a Task, key: &'a SealingKey) -> Self {
        Self { bus, task, key }
    }

    /// Asks the cluster agent to do `op`, and retries while the failure may be temporary.
    pub(crate) async fn request<T: DeserializeOwned>(&self, op: ClusterOp) -> Result<T, Failure> {
        let call = ClusterCall::new(ClusterRequest {
            attempt: self.task.attempt.clone(),
            want: op,
        });
        let send = || fault::step(|| self.send(&call));
        retry_while_transient(&call.request.want, send).await
    }

    async fn send<T: DeserializeOwned>(&self, call: &ClusterCall) -> Result<T, Failure> {
        let subject = subject::tickets(&self.task.cluster, &self.task.queue);
        let answer: Option<ClusterAnswer> = self
            .bus
            .request(subject, call, ANSWER_TIMEOUT)
            .await
            .map_err(|error| self.no_answer(&describe(&error)))?;

        let Some(answer) = answer else {
            let cause = "it is too busy, or could not verify this task's claim";
            return Err(self.no_answer(cause));
        };
        let opened = self.key.open_answer(&answer);
        opened.map_err(|error| self.no_answer(&error.to_string()))?
    }

    fn no_answer(&self, cause: &str) -> Failure {
        let cluster = &self.task.cluster;
        Failure::new(
            Code::CLUSTER_UNREACHABLE,
            format!("no agent of cluster {cluster} answered: {cause}"),
            "check the cluster agent and its log, then run the job again",
        )
    }
}

/// Repeats `send` for a while. If an outage has used that time up, the failure is that outage, so
/// that the task waits for it to end.
async fn retry_while_transient<T, F>(op: &ClusterOp, send: impl FnMut() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let started = Instant::now();
    let mut outage = None;
    let may_retry = |failure: &Failure| {
        if failure.code == Code::CLUSTER_UNREACHABLE {
            outage = Some(failure.clone());
        }
        is_transient(op, failure) && started.elapsed() < RETRY_FOR
    };

    match send.retry(retry::backoff()).when(may_retry).await {
        Err(failure) if is_transient(op, &failure) => Err(outage.unwrap_or(failure)),
        result => result,
    }
}

/// Returns whether `op` may succeed if it is requested again after `failure`.
fn is_transient(op: &ClusterOp, failure: &Failure) -> bool {
    // After an outage, the controller manager takes a while to sign tokens again.
    let is_unsigned_token =
        matches!(op, ClusterOp::Ticket) && failure.code == Code::CLUSTER_BOOTSTRAP;
    failure.code == Code::CLUSTER_UNREACHABLE || is_unsigned_token
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_retried(op: ClusterOp, code: Code) -> bool {
        is_transient(&op, &Failure::new(code, "", ""))
    }

    #[test]
    fn only_an_outage_or_an_unsigned_token_is_retried() {
        assert!(is_retried(ClusterOp::Leaver, Code::CLUSTER_UNREACHABLE));
        assert!(is_retried(ClusterOp::Ticket, Code::CLUSTER_BOOTSTRAP));

        assert!(!is_retried(
            ClusterOp::Survey(None),
            Code::CLUSTER_BOOTSTRAP
        ));
        assert!(!is_retried(ClusterOp::Ticket, Code::CLUSTER_REJECTED));
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_that_is_still_unsigned_after_an_outage_counts_as_that_outage() {
        for (outage, expected) in [
            (55, Code::CLUSTER_UNREACHABLE),
            (0, Code::CLUSTER_BOOTSTRAP),
        ] {
            let recovery = Instant::now() + Duration::from_secs(outage);
            let send = async || {
                let code = if Instant::now() < recovery {
                    Code::CLUSTER_UNREACHABLE
                } else {
                    Code::CLUSTER_BOOTSTRAP
                };
                Err::<(), _>(Failure::new(code, "", ""))
            };
            let result = retry_while_transient(&ClusterOp::Ticket, send).await;
            assert_eq!(result.unwrap_err().code, expected);
        }
    }
}
