//! One attempt at a task, in the hands of a scripted agent.

use std::time::Duration;

use muster_bus::{Bus, Delivery, SealingKey};
use muster_messages::call::{Answer, AttemptStatus, Call, CallBody, ClaimAnswer, Intent, Report};
use muster_messages::cluster_op::{ClusterOp, ClusterRequest};
use muster_messages::event::Step;
use muster_messages::failure::Failure;
use muster_messages::subject;
use muster_messages::task::{JoinOrder, Task, Work};
use muster_messages::transfer::{Packer, Transfer};
use muster_messages::value::TransferId;
use muster_messages::watch::{NodeObservation, Observation, Subject, WatchOrder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::samples::{empty_node_list, host_key, machine, ready_node};
use crate::support::{RUNTIME, WAIT_LIMIT, block_on, wait_for};

/// How long a call waits for its answer before it is repeated. It outlasts a held call.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// A task that a scripted agent has pulled. Dropping it removes the task from its queue.
///
/// Its claim expires after [`muster_messages::call::CLAIM_DURATION`], unless the test renews it.
pub(crate) struct ScriptedTask {
    /// The task as the coordinator signed it.
    pub(crate) task: Task,
    bus: Bus,
    agent: String,
    /// The key that marks the claim as this agent's.
    key: SealingKey,
    _delivery: HeldDelivery,
}

impl ScriptedTask {
    pub(super) fn new(bus: Bus, agent: &str, task: Task, delivery: Delivery) -> Self {
        Self {
            task,
            bus,
            agent: agent.to_owned(),
            key: SealingKey::ephemeral(),
            _delivery: HeldDelivery::new(delivery),
        }
    }

    /// Calls the coordinator about this attempt, and repeats the call until it is answered.
    #[track_caller]
    pub(crate) fn call(&self, body: CallBody) -> Answer {
        self.call_for(body)
    }

    /// Claims the task, and returns its run id.
    #[track_caller]
    pub(crate) fn claim_run(&self) -> String {
        let agent = self.agent.clone();
        let claimed: ClaimAnswer = self.call_for(CallBody::Claim { agent });
        claimed.run_id.unwrap()
    }

    #[track_caller]
    fn call_for<T: DeserializeOwned>(&self, body: CallBody) -> T {
        // A watch takes no claim, and so has no key.
        let holder = match self.task.work {
            Work::Watch(_) => None,
            _ => Some(self.key.public()),
        };
        let call = Call {
            attempt: self.task.attempt.clone(),
            holder,
            say: body,
        };
        let subject = subject::calls(&self.task.queue.role);
        wait_for("the coordinator answers a call", || {
            block_on(self.bus.request(subject.clone(), &call, CALL_TIMEOUT)).ok()
        })
    }

    /// Asks for the claim, which the coordinator may defer or refuse.
    pub(crate) fn try_claim(&self) -> Answer {
        self.call(CallBody::Claim {
            agent: self.agent.clone(),
        })
    }

    /// Asks for the claim, which the coordinator must grant.
    #[track_caller]
    pub(crate) fn claim(&self) -> Answer {
        let answer = self.try_claim();
        assert_eq!(answer.standing, AttemptStatus::Working, "{answer:?}");
        answer
    }

    /// Renews the claim, if the task has one, and returns the attempt's status.
    pub(crate) fn renew(&self) -> AttemptStatus {
        // The coordinator holds the call for as long as the status is the one that it is given.
        self.call(CallBody::Hold(AttemptStatus::Deferred)).standing
    }

    /// Sends a report, and returns the attempt's status after it.
    pub(crate) fn report(&self, report: Report) -> AttemptStatus {
        self.call(CallBody::Report(report)).standing
    }

    /// Reports that a step begins, and returns the attempt's status after that.
    pub(crate) fn begin(&self, step: Step) -> AttemptStatus {
        let message = step.to_string();
        self.report(Report::Step { step, message })
    }

    /// Asks to take the task's node out of service, and returns whether the agent may go on.
    pub(crate) fn is_permitted(&self) -> bool {
        let answer = self.call(CallBody::Permit { hosts_agent: false });
        answer.standing.is_live()
    }

    /// Sends a watch's observation, and returns the attempt's status after it.
    pub(crate) fn observe(&self, observation: Observation) -> AttemptStatus {
        self.call(CallBody::Observe(observation)).standing
    }

    /// Stores records as the attempt's output, and returns the transfer for its final report.
    #[track_caller]
    pub(crate) fn store_output(&self, records: &[Value]) -> Transfer {
        let mut packer = Packer::new(TransferId::of(&self.task.attempt));
        let mut parts = Vec::new();
        for record in records {
            parts.extend(packer.push(record));
        }
        let (last, output) = packer.finish();
        parts.push(last);

        for (id, bytes) in parts {
            let answer = self.call(CallBody::Keep(id.part, bytes));
            assert!(answer.objections.is_empty(), "{answer:?}");
        }
        output
    }

    /// Asks a real cluster agent for an operation, as the holder of the claim.
    ///
    /// Returns `None` if the cluster agent finds no live claim of this site.
    #[track_caller]
    pub(crate) fn ask_cluster<T: DeserializeOwned>(
        &self,
        operation: ClusterOp,
    ) -> Option<Result<T, Failure>> {
        let request = ClusterRequest {
            attempt: self.task.attempt.clone(),
            want: operation,
        };
        let subject = subject::tickets(&self.task.cluster, &self.task.queue);
        let sealed: Option<String> =
            block_on(self.bus.request(subject, &request, WAIT_LIMIT)).unwrap();
        Some(self.key.open(&sealed?).unwrap())
    }

    /// Does what a real agent does when all goes well, from the claim to the last report.
    ///
    /// A join ends only after its site's task and then the cluster agent's watch have done so.
    #[track_caller]
    pub(crate) fn succeed(&self) -> AttemptStatus {
        match &self.task.work {
            Work::Watch(order) => self.observe_ready_node(order),
            Work::Probe { .. } => self.report(Report::Listen),
            Work::Join(order) => self.join(order),
            _ => {
                self.claim();
                self.report(self.final_report())
            }
        }
    }

    /// Returns the report that ends this task with success. The task must be claimed.
    #[track_caller]
    pub(crate) fn final_report(&self) -> Report {
        let message = "done".to_owned();
        match &self.task.work {
            Work::Leave(_) => Report::Left(message),
            Work::Scan { .. } => Report::Scanned(host_key()),
            Work::Nodes { .. } => Report::Listed(Box::new(empty_node_list(&self.task.cluster))),
            Work::Render(_) => Report::Rendered {
                message,
                sealed: None,
            },
            Work::Apply(_) | Work::Logs(_) => Report::Delivered {
                message,
                output: self.store_output(&[]),
                failure: None,
            },
            Work::Join(_) | Work::Watch(_) | Work::Probe { .. } => {
                panic!("no report ends this task; only its Node does")
            }
            _ => Report::Done {
                message,
                output: None,
            },
        }
    }

    #[track_caller]
    fn join(&self, order: &JoinOrder) -> AttemptStatus {
        let name = match &order.host.name {
            Some(name) => name.to_string(),
            None => self.default_node_name(),
        };
        self.claim();
        self.report(Report::Reserve {
            machine: machine(&name),
            intent: Intent::Join,
            awaits_serving: false,
        });
        self.report(Report::Verify)
    }

    fn observe_ready_node(&self, order: &WatchOrder) -> AttemptStatus {
        let name = match &order.subject {
            Subject::Probed { name, .. }
            | Subject::Described {
                name: Some(name), ..
            } => name.to_string(),
            Subject::Described { name: None, .. } => self.default_node_name(),
        };
        self.observe(Observation::Seen(NodeObservation {
            node: Some(ready_node(&name)),
            ..NodeObservation::default()
        }))
    }

    /// Returns the Node name of a target that the job gives no name.
    fn default_node_name(&self) -> String {
        format!("node-{}", self.task.attempt.task.target)
    }
}

/// Keeps a task from being delivered again, and acknowledges it when dropped.
struct HeldDelivery {
    release: Option<oneshot::Sender<()>>,
    acknowledged: JoinHandle<()>,
}

impl HeldDelivery {
    fn new(delivery: Delivery) -> Self {
        let (release, released) = oneshot::channel();
        let acknowledged = RUNTIME.spawn(async move {
            let _ = delivery.hold(released).await;
            delivery.finish().await;
        });
        Self {
            release: Some(release),
            acknowledged,
        }
    }
}

impl Drop for HeldDelivery {
    fn drop(&mut self) {
        drop(self.release.take());
        let _ = block_on(&mut self.acknowledged);
    }
}
