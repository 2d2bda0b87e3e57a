//! The steps that an agent's upgrade and the renewal of its credentials share.
//!
//! Such a task takes two attempts. The first stores the change, and exits. The supervisor then starts
//! an agent with the change, which gets the second attempt and confirms it. If the supervisor has
//! reverted the change instead, the old agent gets the second attempt, and reports why.

use std::io;
use std::ops::Range;
use std::time::Duration;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::AgentOrder;
use muster_messages::task::{Task, Work};
use muster_messages::value::Period;
use muster_supervisor::{Directory, Revert, Setup, Trial};
use tokio::sync::MutexGuard;

use crate::runtime::{Abort, AgentContext, Claim, Supervision, run_blocking, unsupported};

/// How soon a task is delivered again if it must wait for another change.
const REDELIVERY_DELAY: Duration = Duration::from_secs(2);

/// The range of a handover's delay. It is wide, so that two tasks soon change their order.
const HANDOVER_MILLIS: Range<u64> = 100..4000;

/// Returns how soon a task is delivered again if it is for another agent of the same queue.
///
/// NATS serves a queue's agents in turn. With a fixed delay, the tasks of two agents would come back
/// in the same order, and each could go to the wrong agent every time.
fn handover_delay(random: &mut fastrand::Rng) -> Duration {
    Duration::from_millis(random.u64(HANDOVER_MILLIS))
}

/// Returns the lock to hold while `task` runs, if it changes the agent.
///
/// If the task is for another agent, or must wait for another change, the error says when to look at
/// it again. That is decided before the claim, so that waiting costs the task no attempt.
pub(crate) fn take_turn<'a>(
    agent: &'a AgentContext,
    task: &Task,
) -> Result<Option<MutexGuard<'a, ()>>, Duration> {
    let addressee = match &task.work {
        Work::AgentUpgrade(order) => &order.agent,
        Work::AgentRenew(order) => &order.agent,
        _ => return Ok(None),
    };
    if addressee.as_ref().is_some_and(|name| *name != agent.name) {
        return Err(handover_delay(&mut fastrand::Rng::new()));
    }
    let Some(supervision) = &agent.supervision else {
        return Ok(None);
    };

    let turn = supervision.turn.try_lock().map_err(|_| REDELIVERY_DELAY)?;
    let on_trial_for = supervision.on_trial_for.lock().clone();
    let is_trying_other = on_trial_for.is_some_and(|id| id != task.attempt.task.to_string());
    if is_trying_other || agent.draining.is_cancelled() {
        return Err(REDELIVERY_DELAY);
    }
    Ok(Some(turn))
}

/// One attempt at changing this agent.
pub(crate) struct SelfUpdate<'a> {
    pub(crate) supervision: &'a Supervision,
    pub(crate) claim: &'a Claim,
    agent: &'a AgentContext,
    confirm_timeout: Period,
    soak: Option<Period>,
}

impl<'a> SelfUpdate<'a> {
    /// Fails if the agent can't change itself, or if an earlier attempt's change was reverted.
    pub(crate) async fn begin<C: Sync>(
        agent: &'a AgentContext,
        claim: &'a Claim,
        order: &AgentOrder<C>,
    ) -> Result<Self, Failure> {
        let update = Self {
            supervision: agent
                .supervision
                .as_ref()
                .ok_or_else(|| unsupervised(agent))?,
            claim,
            agent,
            confirm_timeout: order.confirm_timeout,
            soak: order.soak,
        };

        let state = update.on_disk(Directory::load).await?;
        match state.revert_of(&claim.run_id()) {
            Some(revert) => Err(update.reverted(revert)),
            None => Ok(update),
        }
    }

    /// Returns whether this process was started with the task's change, which it has to confirm.
    pub(crate) fn is_on_trial(&self) -> bool {
        self.supervision.on_trial_for.lock().is_some()
    }

    /// Has the supervisor try `setup`, and hands the task back for the restarted agent.
    pub(crate) async fn restart_with<T>(&self, setup: Setup, what: &str) -> Result<T, Abort> {
        let message = format!("restarting with {what}");
        self.claim.step(Step::Restart, message).await?;

        let soak = self.soak.map(Period::duration).unwrap_or_default();
        let timeout = self.confirm_timeout.duration() + soak;
        let task = self.claim.task.attempt.task.to_string();
        let trial = Trial::new(self.claim.run_id(), task, setup, timeout);

        // This does not yield, since a lost claim must not come between the trial and the exit.
        let directory = &self.supervision.directory;
        let propose = || {
            let mut state = directory.load()?;
            state.trial = Some(trial);
            directory.save(&state)
        };
        propose().map_err(|error| self.storage_failure(&error))?;
        self.agent.draining.cancel();
        self.agent.restarting.cancel();

        Err(Abort::Retry(format!("is restarting with {what}")))
    }

    /// Makes the change permanent, once this process has kept working with it for the soak time.
    pub(crate) async fn confirm(&self) -> Result<(), Abort> {
        if let Some(soak) = self.soak {
            let message = format!("checking that the agent keeps running for {soak}");
            self.claim.step(Step::Soak, message).await?;
            tokio::time::sleep(soak.duration()).await;
        }
        self.claim.step(Step::Soak, "confirming the change").await?;

        // This does not yield either, so that the announced credential is always the stored one.
        let directory = &self.supervision.directory;
        let confirm = || {
            let mut state = directory.load()?;
            state.confirm();
            directory.save(&state)
        };
        confirm().map_err(|error| self.storage_failure(&error))?;
        *self.supervision.on_trial_for.lock() = None;
        let credential = self.supervision.credentials.info.clone();
        self.agent.credential.send_replace(Some(credential));

        if let Err(error) = directory.remove_unused_secrets(&self.supervision.setup) {
            tracing::warn!("could not delete the agent's earlier secrets: {error}");
        }
        Ok(())
    }

    /// Runs blocking `work` on the supervisor's directory.
    pub(crate) async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Directory) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let directory = self.supervision.directory.clone();
        let result = run_blocking(move || work(&directory)).await;
        result.map_err(|error| self.storage_failure(&error))
    }

    pub(crate) fn storage_failure(&self, error: &io::Error) -> Failure {
        let path = self.supervision.directory.path().display();
        Failure::new(
            Code::AGENT_STORAGE,
            format!("the agent could not use {path}: {error}"),
            format!(
                "make room on that disk, then run `{}`",
                self.retry_command()
            ),
        )
    }

    pub(crate) fn retry_command(&self) -> String {
        format!("muster retry {}", self.claim.task.attempt.task.job)
    }

    fn reverted(&self, revert: &Revert) -> Failure {
        let cause = &revert.cause;
        let failure = Failure::new(
            Code::AGENT_REVERTED,
            format!("the restarted agent was reverted, because {cause}"),
            format!(
                "the agent runs as it did before; if the cause has passed, run `{}`",
                self.retry_command()
            ),
        );
        failure.with_evidence(revert.log.iter().cloned())
    }
}

fn unsupervised(agent: &AgentContext) -> Failure {
    let Some((cause, fix)) = agent.update_method().obstacle() else {
        return unsupported();
    };
    let message = format!(
        "the agent {} can't change itself, because {cause}",
        agent.name
    );
    Failure::new(Code::AGENT_UNSUPERVISED, message, fix)
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use super::*;

    #[test]
    fn tasks_that_all_start_at_the_wrong_agent_reach_their_own() {
        let mut random = fastrand::Rng::with_seed(1);

        for agents in [2, 3, 4].repeat(100) {
            // The agent with a task's number is its addressee. The turns start with the last agent.
            let mut turns = (0..agents).cycle().skip(agents - 1);
            let tasks = (0..agents).map(|task| Reverse((Duration::ZERO, task)));
            let mut deliveries: BinaryHeap<_> = tasks.collect();

            while let Some(Reverse((time, task))) = deliveries.pop() {
                assert!(time < Duration::from_secs(90), "with {agents} agents");
                if turns.next() != Some(task) {
                    deliveries.push(Reverse((time + handover_delay(&mut random), task)));
                }
            }
        }
    }
}
