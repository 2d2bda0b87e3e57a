//! Takes a task's node lease in the course of a call.
//!
//! Each `secure` method returns whether the caller may go on. If the lease is in the way, the task
//! has been made to wait or to fail.

use muster_messages::call::AttemptStatus;
use muster_messages::host::Machine;
use muster_messages::value::NodeName;

use super::context::CallContext;
use crate::decide::node_lease::{Contender, Party, Verdict};
use crate::decide::{Input, TaskRecord};
use crate::error::Error;

impl CallContext<'_> {
    /// Takes the lease before a claim, if the task's node has a name yet.
    pub(super) async fn secure_lease_for_claim(&self) -> Result<bool, Error> {
        let job = self.view.record();
        if !job.takes_node_lease() {
            return Ok(true);
        }

        let task = self.task().await?;
        if !task.can_be_claimed(&job, &self.caller) {
            // The task may be queued a moment from now, and must not be claimed without its lease.
            return Ok(false);
        }
        match &task.status.node {
            Some(node) => self.secure_lease(&task, node, None).await,
            None => Ok(true),
        }
    }

    /// Takes the lease for the name that a join reserves, which the claim may not have known.
    pub(super) async fn secure_lease_for_join(&self, machine: &Machine) -> Result<bool, Error> {
        let task = self.task().await?;
        self.secure_lease(&task, &machine.name, Some(machine)).await
    }

    pub(super) async fn secure_lease(
        &self,
        task: &TaskRecord,
        node: &NodeName,
        machine: Option<&Machine>,
    ) -> Result<bool, Error> {
        let caller = self.caller.clone();
        let input = match self.acquire_lease(task, node, machine).await? {
            Verdict::Take | Verdict::IdentifyFirst => return Ok(true),
            Verdict::Refuse(failure) => Input::Refuse(caller, failure),
            Verdict::Wait(holder) => Input::WaitForLease {
                caller,
                node: node.clone(),
                holder,
            },
        };
        self.apply(input).await?;
        Ok(false)
    }

    /// Returns `false` if a Ready Node would end a join that can't get its node's lease.
    ///
    /// A join loses its lease only while its embedded command is stopped. Its watch may resume
    /// after a leave has begun, while the Node is still Ready.
    pub(super) async fn has_lease_to_succeed(&self) -> Result<bool, Error> {
        if !self.view.record().takes_node_lease() {
            return Ok(true);
        }
        let task = self.task().await?;
        let would_succeed = task.status_for(&self.caller) == AttemptStatus::Verifying;

        match &task.watch {
            Some(watch) if would_succeed => {
                let machine = &watch.machine;
                let verdict = self.acquire_lease(&task, &machine.name, Some(machine));
                Ok(verdict.await? == Verdict::Take)
            }
            _ => Ok(true),
        }
    }

    async fn acquire_lease(
        &self,
        task: &TaskRecord,
        node: &NodeName,
        machine: Option<&Machine>,
    ) -> Result<Verdict, Error> {
        let job = self.view.record();
        let contender = Contender {
            party: Party { job: &job, task },
            node,
            machine,
        };
        self.handler.leases.acquire(contender).await
    }
}
