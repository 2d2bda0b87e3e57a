//! Decides which task may work on a node.
//!
//! A task holds its node's lease from its claim until it ends, across all of its attempts. The
//! lease has no expiry: it is free as soon as its holder's record says that the holder has ended,
//! so a crash can't leak it. A task that waits for a window or for its turn gives its lease up.

use jiff::Timestamp;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::Machine;
use muster_messages::job::JobKind;
use muster_messages::task::TaskId;
use muster_messages::value::{Ip, JobId, NodeName};
use serde::{Deserialize, Serialize};

use super::job::JobRecord;
use super::reservation::use_another_name;
use super::task::TaskRecord;

/// A task's exclusive hold on a Node, as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NodeLease {
    pub(crate) holder: TaskId,
    /// Tells the holder's job from a later one with the same id.
    job_created: Timestamp,
    /// Tells the holder from itself after a retry, which must take the lease again.
    retried_after: u32,
    /// Does the same for a holder that has given the lease up in order to wait.
    #[serde(default)]
    yields: u32,
}

impl NodeLease {
    /// Returns whether the lease was taken by a task of `job`.
    pub(crate) fn is_of(&self, job: &JobRecord) -> bool {
        self.holder.job == job.id && self.job_created == job.created
    }
}

/// A task with its job, which holds a lease or wants it.
#[derive(Clone, Copy)]
pub(crate) struct Party<'a> {
    pub(crate) job: &'a JobRecord,
    pub(crate) task: &'a TaskRecord,
}

/// The task that holds a lease.
#[derive(Clone, Copy)]
pub(crate) struct Holder<'a> {
    pub(crate) party: Party<'a>,
    /// Whether its job belongs to an embedded command that has stopped. The task will then not end
    /// until someone resumes or cancels the job, or its deadline passes.
    pub(crate) is_interrupted: bool,
}

/// A task that wants a lease.
#[derive(Clone, Copy)]
pub(crate) struct Contender<'a> {
    pub(crate) party: Party<'a>,
    pub(crate) node: &'a NodeName,
    /// The machine that a join has found. It is `None` at the claim, before the agent has logged in.
    pub(crate) machine: Option<&'a Machine>,
}

/// What a contender is to do.
#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Take the lease.
    Take,
    /// Log in without the lease, and ask again once the machine is known.
    IdentifyFirst,
    /// Wait until this task has ended.
    Wait(TaskId),
    /// Fail.
    Refuse(Failure),
}

impl JobRecord {
    /// Returns whether the job's tasks take node leases.
    pub(crate) fn takes_node_lease(&self) -> bool {
        self.policy().takes_node_lease && !self.is_dry_run()
    }
}

impl TaskRecord {
    /// Returns whether an agent may ever have asked for the task, and so made it take a lease.
    pub(crate) fn may_have_taken_lease(&self) -> bool {
        self.offered || self.status.attempt > 1
    }
}

impl Party<'_> {
    /// Returns the lease that this task stores when it takes one.
    pub(crate) fn lease(&self) -> NodeLease {
        NodeLease {
            holder: self.id(),
            job_created: self.job.created,
            retried_after: self.task.retried_after(),
            yields: self.task.turn.yields,
        }
    }

    /// Returns whether `lease` is this task's, and still in force.
    pub(crate) fn holds(&self, lease: &NodeLease) -> bool {
        self.lease() == *lease && !self.task.has_ended()
    }

    pub(crate) fn id(&self) -> TaskId {
        self.job.task_id(self.task.status.index)
    }

    pub(crate) fn is_join(&self) -> bool {
        self.job.job.job_kind() == JobKind::Join
    }
}

/// Decides what a contender does about a lease that another task holds.
pub(crate) fn contend(contender: Contender<'_>, holder: Holder<'_>) -> Verdict {
    let node = contender.node;
    let holding_job = &holder.party.job.id;

    if contender.party.is_join() && holder.party.is_join() {
        contend_between_joins(contender, holder)
    } else if holder.is_interrupted {
        Verdict::Refuse(busy_with_interrupted_job(holding_job, node))
    } else if contender.party.job.job.job_kind() == JobKind::Leave && holder.party.is_join() {
        // Waiting would remove the node right after somebody has asked for it to join.
        Verdict::Refuse(busy_with_join(holding_job, node))
    } else {
        Verdict::Wait(holder.party.id())
    }
}

/// A second join of the same machine waits, and then finds it joined. A join of another machine
/// can't have the name.
fn contend_between_joins(contender: Contender<'_>, holder: Holder<'_>) -> Verdict {
    // A join picks up whatever an interrupted one has left on the host. If that one had reserved
    // the name for another machine, the host record still refuses the contender.
    if holder.is_interrupted {
        return Verdict::Take;
    }

    let holder = holder.party;
    if has_same_address(contender.party, holder) {
        return Verdict::Wait(holder.id());
    }
    match contender.machine {
        None => Verdict::IdentifyFirst,
        Some(machine) if may_be_joining(holder, contender.party, machine) => {
            Verdict::Wait(holder.id())
        }
        Some(_) => Verdict::Refuse(name_taken(holder, contender)),
    }
}

/// Returns whether two joins connect to the same address and port in the same site.
fn has_same_address(a: Party<'_>, b: Party<'_>) -> bool {
    let address = |party: Party<'_>| Some(party.job.job.host(party.task.status.index)?.place());
    a.task.status.site == b.task.status.site && address(a) == address(b)
}

/// Returns whether `holder` may be joining the machine that `contender` found at another address.
fn may_be_joining(holder: Party<'_>, contender: Party<'_>, machine: &Machine) -> bool {
    if holder.task.status.site != contender.task.status.site {
        return false;
    }
    if let Some(watch) = &holder.task.watch {
        // Clones of one image share a machine id, but not their addresses.
        return watch.machine.machine_id == machine.machine_id
            && watch.machine.addresses == machine.addresses;
    }

    // The holder has not identified its machine. An IP address can rule this one out, but a host
    // name can't.
    let host = holder.job.job.host(holder.task.status.index);
    match host.and_then(|host| host.address.parse().ok()) {
        Some(Ip(ip)) => machine.addresses.contains(&ip.to_string()),
        None => true,
    }
}

/// Returns the failure of a leave whose node is being joined by `job`.
pub(crate) fn busy_with_join(job: &JobId, node: &NodeName) -> Failure {
    Failure::new(
        Code::NODE_BUSY,
        format!("the job {job} is joining {node}"),
        format!(
            "wait for that job to finish, or run `muster cancel {job}`; if its command was \
             interrupted, run that command again"
        ),
    )
}

fn busy_with_interrupted_job(job: &JobId, node: &NodeName) -> Failure {
    Failure::new(
        Code::NODE_BUSY,
        format!("the job {job} was working on {node} when its command was interrupted"),
        format!(
            "run `muster resume {job}` to finish that job, or `muster cancel {job}` to cancel it"
        ),
    )
}

fn name_taken(holder: Party<'_>, contender: Contender<'_>) -> Failure {
    let node = contender.node;
    let job = &holder.job.id;
    let site = &holder.task.status.site;
    let message = format!("the job {job} is joining another machine as {node}, in site {site}");

    let Party { job, task } = contender.party;
    let host = job.job.host(task.status.index);
    let fix = use_another_name(host.as_ref().map(|host| &host.address));
    Failure::new(Code::NODE_NAME_TAKEN, message, fix)
}
