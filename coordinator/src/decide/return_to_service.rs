//! Decides what becomes of a node whose task has a permit, and no agent that works on it.
//!
//! An agent uncordons its node itself in the ordinary cases. This covers a cancel, an expiry, a
//! crash, a site that stays offline, and a node that recovers after its task has failed.

use jiff::Timestamp;
use muster_messages::event::TaskState;
use muster_messages::query::ServiceStatus;
use muster_messages::value::Period;

use super::node_lease::Party;
use super::permit::{NodeService, Permit};

/// How long after its agent has left a Node's Ready condition may still be from before the change.
///
/// Kubernetes takes up to 50 s to notice a silent kubelet. By then, a request to cordon that was
/// on its way has expired too.
const SETTLING_TIME: Period = Period::seconds(60);

/// What is known of a permit that no agent is using.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Absence {
    prospect: Prospect,
    /// When the last agent left.
    since: Timestamp,
    /// Whether the task has changed the host, beyond draining it.
    has_acted: bool,
    /// Whether the agent has verified the node. After a failure, its kubelet may have just died.
    is_verified: bool,
}

/// Whether a task will use its permit again.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Prospect {
    /// It goes on when its agents are back, and keeps its place until then.
    Offline,
    /// It goes on if someone resumes its embedded command.
    Interrupted,
    /// It has ended, or must ask for a new permit.
    Over,
}

/// What to do about a node.
#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) lifts_cordon: bool,
    /// The permit's next state, or `None` to remove it.
    pub(crate) state: Option<NodeService>,
}

impl Absence {
    /// Returns `None` if an agent is working under the permit, or is about to.
    ///
    /// `holder` is `None` if the permit's job has been pruned. `is_interrupted` says whether that
    /// job belongs to an embedded command that has stopped.
    pub(crate) fn of(
        permit: &Permit,
        holder: Option<Party<'_>>,
        is_interrupted: bool,
        now: Timestamp,
    ) -> Option<Self> {
        let Some(holder) = holder.filter(|holder| permit.lease.is_of(holder.job)) else {
            return Some(Self {
                prospect: Prospect::Over,
                since: Timestamp::UNIX_EPOCH,
                has_acted: true,
                is_verified: false,
            });
        };
        let task = holder.task;
        let claimed_until = task.claim.as_ref().map(|claim| claim.until);

        let (prospect, since) = if !holder.holds(&permit.lease) {
            (Prospect::Over, task.turn.left)
        } else if claimed_until > Some(now) {
            return None;
        } else if is_interrupted {
            (Prospect::Interrupted, claimed_until.or(task.turn.left))
        } else if task.status.state == TaskState::Waiting {
            (Prospect::Offline, task.turn.left)
        } else {
            return None;
        };

        Some(Self {
            prospect,
            since: since.unwrap_or(now),
            has_acted: task.turn.has_acted || task.turn.had_acted,
            is_verified: task.status.state == TaskState::Succeeded,
        })
    }

    /// Returns whether looking at the permit's Node can change anything now.
    pub(crate) fn needs_look(&self, permit: &Permit, now: Timestamp) -> bool {
        permit.state != NodeService::Returned
            || (self.prospect == Prospect::Over && self.is_settled(now))
    }

    /// Decides about a permit whose Node has this status, or is gone.
    pub(crate) fn decide(
        &self,
        permit: &Permit,
        node: Option<&ServiceStatus>,
        now: Timestamp,
    ) -> Verdict {
        let is_cordoned = node.is_some_and(|node| node.cordon_owner.is_some());
        let is_ready_believable = self.is_settled(now)
            || permit.state != NodeService::Out
            || (self.is_verified && !is_cordoned);

        let state = match node {
            Some(node) if self.has_acted && !node.is_ready => NodeService::Stranded,
            Some(_) if self.has_acted && !is_ready_believable => NodeService::Out,
            _ => NodeService::Returned,
        };
        let is_returned = state == NodeService::Returned;

        Verdict {
            lifts_cordon: is_returned && is_cordoned,
            state: match self.prospect {
                Prospect::Offline => Some(NodeService::Out),
                Prospect::Over if is_returned && self.is_settled(now) => None,
                Prospect::Over | Prospect::Interrupted => Some(state),
            },
        }
    }

    fn is_settled(&self, now: Timestamp) -> bool {
        now >= SETTLING_TIME.after(self.since)
    }
}
