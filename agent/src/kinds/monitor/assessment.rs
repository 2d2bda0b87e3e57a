//! Decides what a watch reports about a machine, and which CSRs it approves. It does no I/O.

use muster_cluster::csr::{Request, State};
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::task::Task;
use muster_messages::watch::{NodeObservation, Observation, Subject, WatchOrder};

use super::matching::{CLOCK_MARGIN, Match};
use crate::duties::csr::{Entitlement, Registration, describe_csr};
use crate::methods::bootstrap_token;
use crate::roles::cluster::node_state;

/// How many of the newest CSRs are reported. Anyone with a bootstrap token can create any number.
const MAX_REPORTED_CSRS: usize = 20;

/// What a watch should do after one look at the cluster.
pub(super) struct Assessment {
    /// What to report to the coordinator.
    pub(super) observation: Observation,
    /// The pending requests that pass every rule.
    pub(super) approvable: Vec<Request>,
}

impl From<Observation> for Assessment {
    fn from(observation: Observation) -> Self {
        Self {
            observation,
            approvable: Vec::new(),
        }
    }
}

impl Assessment {
    /// Assesses the machine's Node and CSRs. `csr_refusal` says why CSRs can't be watched.
    pub(super) fn of(
        task: &Task,
        order: &WatchOrder,
        found: Match,
        csr_refusal: Option<String>,
    ) -> Self {
        let bootstrappers = bootstrappers(task, order);
        let entitlement = entitlement(task, order, &found, &bootstrappers);

        let mut csrs = Vec::new();
        let mut approvable = Vec::new();
        for request in &found.requests {
            let mut violation = None;
            if let Some(entitlement) = &entitlement
                && request.state == State::Pending
            {
                match entitlement.check(request) {
                    Ok(()) => approvable.push(request.clone()),
                    Err(broken) => violation = Some(broken),
                }
            }
            csrs.push(describe_csr(request, violation.as_ref()));
        }
        let newest = csrs.split_off(csrs.len().saturating_sub(MAX_REPORTED_CSRS));

        let mut seen = NodeObservation {
            node: found.node.map(node_state),
            csrs: Some(newest),
            doubts: found.warnings,
        };
        if let Some(reason) = csr_refusal {
            seen.csrs = None;
            seen.doubts.push(Check::warning(
                Code::CLUSTER_FORBIDDEN,
                format!("could not watch CSRs: {reason}"),
                "grant the kubeconfig's user RBAC permission to list and watch \
                 certificatesigningrequests",
            ));
        }

        Self {
            observation: Observation::Seen(seen),
            approvable,
        }
    }
}

/// Returns the users who may ask for the machine's first client certificate.
fn bootstrappers(task: &Task, order: &WatchOrder) -> Vec<String> {
    let mut users = Vec::new();
    if order.tokens {
        users.extend(bootstrap_token::users_up_to(&task.attempt));
    }
    if let Some(approval) = &order.approval {
        users.extend(approval.bootstrapper.clone());
    }
    users
}

/// Returns the certificates that the machine may get, or `None` if the job approves none.
fn entitlement<'a>(
    task: &Task,
    order: &'a WatchOrder,
    found: &Match,
    bootstrappers: &'a [String],
) -> Option<Entitlement<'a>> {
    let approval = order.approval.as_ref()?;
    let (name, machine_id) = match &order.subject {
        Subject::Probed { name, machine_id } => (name, Some(machine_id)),
        Subject::Described { name, .. } => (name.as_ref()?, None),
    };

    let registration = match &found.node {
        Some(node) if node.name == **name && machine_id.is_none_or(|id| node.machine_id == *id) => {
            Registration::Own(node.created)
        }
        None if !found.is_name_taken => Registration::None,
        _ => Registration::Foreign,
    };
    let earliest = order.since.checked_sub(CLOCK_MARGIN).ok()?;

    Some(Entitlement {
        name,
        hosts: &approval.hosts,
        bootstrappers,
        window: earliest..=task.expires,
        registration,
    })
}
