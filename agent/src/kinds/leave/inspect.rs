//! Reads the leaving node's host, and checks that the node may leave.

use muster_messages::check::Check;
use muster_messages::cluster_op::NodeDetail;
use muster_messages::failure::{Code, Failure};

use super::Leave;
use super::reset::ResetPlan;
use crate::host::Facts;
use crate::methods::{self, FactsQuery};
use crate::node_ops::identity::Identity;
use crate::node_ops::{connect, drain};
use crate::roles::site::Site;
use crate::runtime::Abort;

/// What was found on the host, and what to do about it.
pub(super) struct InspectedHost {
    pub(super) state: HostState,
    /// `None` if there is nothing to reset.
    pub(super) reset: Option<ResetPlan>,
}

/// The state in which a leave finds the host.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HostState {
    /// The job is for a dead host, or no address is known.
    NotContacted,
    /// It holds the node's credentials.
    Joined,
    /// An earlier attempt or job has reset it.
    AlreadyReset,
    /// It has no credentials, and Muster did not remove them.
    NoCredentials,
}

impl InspectedHost {
    const NOT_CONTACTED: Self = Self {
        state: HostState::NotContacted,
        reset: None,
    };

    /// Returns whether this leave resets the host, or an earlier one has.
    pub(super) fn ends_up_reset(&self) -> bool {
        self.reset.is_some() || self.state == HostState::AlreadyReset
    }
}

impl HostState {
    fn of(facts: &Facts) -> Self {
        if facts.membership.is_some() {
            Self::Joined
        } else if facts.history.was_reset() {
            Self::AlreadyReset
        } else {
            Self::NoCredentials
        }
    }
}

impl Leave<'_> {
    /// Logs in to the host, proves that it is the node's, and plans its reset.
    pub(super) async fn inspect_host(
        &mut self,
        site: Option<&Site>,
    ) -> Result<InspectedHost, Abort> {
        let Some(site) = site else {
            return Ok(InspectedHost::NOT_CONTACTED);
        };
        let target = &self.order.member;
        let node = self.node.as_ref();

        let accept_new_key = self.order.settings.accept_new_host_keys;
        let login = connect::log_in(site, self.claim, target, node, accept_new_key);
        self.host = match login.await {
            Err(Abort::Failed(failure)) => return Err(suggest_unreachable(failure).into()),
            result => result?,
        };
        let Some(host) = &mut self.host else {
            if node.is_none() {
                return Ok(InspectedHost::NOT_CONTACTED);
            }
            let mut failure = connect::no_address(&target.name);
            failure.fix += "; if the host is permanently down, add --unreachable";
            return Err(failure.into());
        };

        let facts = methods::read_facts(host, self.claim, &FactsQuery::default()).await?;
        let identity = Identity::read(self.claim, &target.name, node, &facts).await?;
        Ok(InspectedHost {
            state: HostState::of(&facts),
            reset: ResetPlan::new(&facts, &identity).map_err(suggest_unreachable)?,
        })
    }

    /// Reports the checks of the Node, and stops if one fails or if there is nothing to remove.
    pub(super) async fn check(&self, inspected: &InspectedHost) -> Result<(), Abort> {
        let name = &self.order.member.name;

        let mut checks = Vec::new();
        if let Some(node) = &self.node {
            checks.extend(self.check_not_alive(node, inspected.state));
            checks.extend(drain::checks(self.claim, node, &self.drain_options(), "leave").await?);
        } else if !self.is_known_without_node(inspected) {
            return Err(not_found(name).into());
        }
        checks.extend(inspected.reset.iter().flat_map(ResetPlan::checks));
        self.claim.report_checks(Some(name.clone()), checks).await
    }

    /// Returns whether something other than a Node shows that the name is or was a node's.
    fn is_known_without_node(&self, inspected: &InspectedHost) -> bool {
        // An earlier attempt may have removed everything, and died before it could say so.
        let is_repeat = self.claim.task.attempt.number > 1;
        let is_stored = self.claim.record.is_some() || self.claim.assigned.is_some();
        is_repeat || is_stored || inspected.ends_up_reset()
    }

    /// Refuses to delete a Ready Node without resetting the machine behind it.
    fn check_not_alive(&self, node: &NodeDetail, host: HostState) -> Option<Check> {
        if node.state.not_ready.is_some() {
            return None;
        }

        if self.order.settings.unreachable {
            Some(Check::failed(
                Code::NODE_ALIVE,
                "the Node is Ready, so its host seems to be up",
                "remove --unreachable; if the host has just gone down, wait a minute for its Node \
                 to become NotReady",
            ))
        } else if host == HostState::NoCredentials {
            Some(Check::failed(
                Code::NODE_ALIVE,
                "the Node is Ready, but this host has no credentials for it; this host may be a \
                 clone of the node's host",
                "check the address; if the host was just reset, wait a minute and try again",
            ))
        } else {
            None
        }
    }
}

fn not_found(name: &str) -> Failure {
    Failure::new(
        Code::NODE_NOT_FOUND,
        format!("there is no Node or host record named {name}"),
        format!(
            "check the name and the cluster; to reset a host whose Node was deleted, pass \
             {name}=HOST"
        ),
    )
}

/// Adds `--unreachable` to the fix of a failure that may mean that the node's machine is gone.
fn suggest_unreachable(mut failure: Failure) -> Failure {
    let code = &failure.code;
    if [Code::SSH_UNREACHABLE, Code::SSH_HOST_KEY_MISMATCH].contains(code) {
        failure.fix += "; if the node's machine is gone, add --unreachable";
    } else if *code == Code::HOST_MISMATCH {
        failure.fix += "; if that machine is gone, add --unreachable";
    } else if *code == Code::HOST_OTHER_CLUSTER {
        failure.fix += "; --unreachable removes only the Node";
    }
    failure
}
