//! Calls the coordinator about one attempt.

use std::time::Duration;

use muster_bus::{Bus, SealingKey};
use muster_messages::call::{
    Answer, AttemptStatus, Call, CallBody, ClaimAnswer, HOLD, LocateAnswer,
};
use muster_messages::failure::describe;
use muster_messages::subject;
use muster_messages::task::{Attempt, Role, Task};
use muster_messages::value::Address;
use serde::de::DeserializeOwned;

use super::{fault, retry};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// The timeout for a call that carries a part of a transfer, which may have to cross a slow link.
const PART_TIMEOUT: Duration = Duration::from_secs(45);

/// A client for the calls about one attempt.
pub(crate) struct CoordinatorClient {
    bus: Bus,
    role: Role,
    attempt: Attempt,
    /// The caller's public key for this attempt, if it has one.
    holder: Option<String>,
}

impl CoordinatorClient {
    /// Returns a client for the agent that runs `task`, which identifies itself with `key`.
    pub(crate) fn for_holder(bus: &Bus, task: &Task, key: &SealingKey) -> Self {
        Self {
            bus: bus.clone(),
            role: task.queue.role.clone(),
            attempt: task.attempt.clone(),
            holder: Some(key.public()),
        }
    }

    /// Returns a client for a role that follows an attempt without a claim on it.
    pub(crate) fn for_observer(bus: &Bus, role: Role, attempt: &Attempt) -> Self {
        Self {
            bus: bus.clone(),
            role,
            attempt: attempt.clone(),
            holder: None,
        }
    }

    pub(super) fn bus(&self) -> &Bus {
        &self.bus
    }

    /// Sends a call until some coordinator answers it. Every call is safe to repeat.
    pub(crate) async fn call(&self, body: CallBody) -> Answer {
        let is_step = !matches!(
            body,
            CallBody::Hold(_) | CallBody::Await(..) | CallBody::Vouch
        );
        if is_step {
            fault::step(|| self.send_until_answered(body.clone())).await
        } else {
            self.send_until_answered(body).await
        }
    }

    /// Asks for the claim in the name of `agent`.
    pub(super) async fn claim(&self, agent: String) -> ClaimAnswer {
        let body = CallBody::Claim { agent };
        fault::step(|| self.send_until_answered(body.clone())).await
    }

    /// Asks where the task's node may be, if not at `tried`.
    pub(super) async fn locate(&self, tried: Address) -> LocateAnswer {
        self.send_until_answered(CallBody::Locate { tried }).await
    }

    /// Waits until the attempt's status differs from `known`, and renews the claim meanwhile.
    pub(crate) async fn wait_for_change(&self, known: AttemptStatus) -> AttemptStatus {
        loop {
            let status = self.call(CallBody::Hold(known)).await.standing;
            if status != known {
                return status;
            }
        }
    }

    async fn send_until_answered<T: DeserializeOwned>(&self, body: CallBody) -> T {
        let timeout = match body {
            CallBody::Hold(_) | CallBody::Await(..) => HOLD.duration() + ANSWER_TIMEOUT,
            CallBody::Fetch(_) | CallBody::Keep(..) => PART_TIMEOUT,
            _ => ANSWER_TIMEOUT,
        };
        let call = Call {
            attempt: self.attempt.clone(),
            holder: self.holder.clone(),
            say: body,
        };

        let send = || self.bus.request(subject::calls(&self.role), &call, timeout);
        retry::until_ok(send, |error| tracing::debug!("{}", describe(error))).await
    }
}
