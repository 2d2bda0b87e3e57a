//! Which procedure runs each kind of task, in each role.
//!
//! A new kind of job adds one arm to [`site_procedure`] or [`cluster_procedure`]. The features that
//! an agent announces follow from those arms, so it never announces a kind that it can't run.

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use jiff::Timestamp;
use muster_messages::job::{Feature, Job, JobKind, Placement};
use muster_messages::task::{Task, Work};

use crate::kinds::{
    agent_renew, agent_upgrade, apply, exec, host_keys, join, leave, logs, monitor, nodes, patch,
    reboot, render, sync, upgrade,
};
use crate::roles::cluster::ClusterRegistry;
use crate::roles::site::Site;
use crate::runtime::pull::{Ack, Slot, TaskHandler};
use crate::runtime::{Abort, AgentContext, Claim, Outcome, Procedures, run_claimed, unsupported};
use crate::self_update;

/// Returns the procedure that a site runs for `work`, if it has one.
fn site_procedure(work: &Work) -> Option<Procedure<'_, Site>> {
    match work {
        Work::AgentRenew(order) => {
            procedure(|site: &Site, claim| agent_renew::run(&site.agent, claim, order))
        }
        Work::AgentUpgrade(order) => {
            procedure(|site: &Site, claim| agent_upgrade::run(&site.agent, claim, order))
        }
        Work::Exec(order) => procedure(|site, claim| exec::run(site, claim, order)),
        Work::Join(order) => procedure(|site, claim| join::run(site, claim, order)),
        Work::Leave(order) => procedure(|site, claim| leave::run(Some(site), claim, order)),
        Work::Logs(order) => procedure(|site, claim| logs::from_host(site, claim, order)),
        Work::Patch(order) => procedure(|site, claim| patch::run(site, claim, order)),
        Work::Reboot(order) => procedure(|site, claim| reboot::run(site, claim, order)),
        Work::Upgrade(order) => procedure(|site, claim| upgrade::run(site, claim, order)),
        Work::Scan { host, replace } => {
            procedure(|site, claim| host_keys::run(site, claim, host, *replace))
        }
        _ => None,
    }
}

/// Returns the procedure that the cluster agent runs for `work`, if it has one.
fn cluster_procedure(work: &Work) -> Option<Procedure<'_, ClusterRegistry>> {
    match work {
        Work::AgentRenew(order) => procedure(|clusters: &ClusterRegistry, claim| {
            agent_renew::run(&clusters.own().agent, claim, order)
        }),
        Work::AgentUpgrade(order) => procedure(|clusters: &ClusterRegistry, claim| {
            agent_upgrade::run(&clusters.own().agent, claim, order)
        }),
        Work::Apply(order) => procedure(|clusters, claim| apply::run(clusters, claim, order)),
        Work::Leave(order) if order.settings.unreachable => {
            procedure(|_, claim| leave::run(None, claim, order))
        }
        Work::Logs(order) => {
            procedure(|clusters, claim| logs::from_cluster(clusters, claim, order))
        }
        Work::Nodes { selector } => {
            procedure(|clusters, claim| nodes::run(clusters, claim, selector))
        }
        Work::Render(order) => procedure(|clusters, claim| render::run(clusters, claim, order)),
        Work::Sync(order) => procedure(|clusters, claim| sync::run(clusters, claim, order)),
        _ => None,
    }
}

impl TaskHandler for Site {
    async fn handle(&self, task: Task, slot: Slot) -> Ack {
        // A probe takes no claim. It mostly waits, so it takes no slot either.
        if let Work::Probe { address } = &task.work {
            drop(slot);
            return monitor::probe(self, &task, address.0).await;
        }
        let role = task.queue.role.clone();
        let ack = run_in_turn(&self.agent, self, task, slot).await;
        self.note_task_end(&role);
        ack
    }
}

impl TaskHandler for ClusterRegistry {
    async fn handle(&self, task: Task, slot: Slot) -> Ack {
        // A watch takes no claim, since it runs beside the site that holds it.
        if let Some(order) = task.work.watch_order() {
            return monitor::watch(self, &task, order).await;
        }
        run_in_turn(&self.own().agent, self, task, slot).await
    }
}

/// Claims and runs a task, unless it would change the agent and has to wait for that.
async fn run_in_turn(
    agent: &AgentContext,
    procedures: &impl Procedures,
    task: Task,
    slot: Slot,
) -> Ack {
    match self_update::take_turn(agent, &task) {
        Ok(_turn) => run_claimed(agent, procedures, task, slot).await,
        Err(delay) => Ack::Redeliver(delay),
    }
}

impl Procedures for Site {
    async fn run(&self, claim: &Claim) -> Result<Outcome, Abort> {
        let procedure = site_procedure(&claim.task.work).ok_or_else(unsupported)?;
        procedure.start(self, claim).await
    }
}

impl Procedures for ClusterRegistry {
    async fn run(&self, claim: &Claim) -> Result<Outcome, Abort> {
        let procedure = cluster_procedure(&claim.task.work).ok_or_else(unsupported)?;
        procedure.start(self, claim).await
    }
}

/// Returns the features that the site role announces.
pub(crate) fn site_features() -> BTreeSet<Feature> {
    features(|example| site_can_run(&example.work))
}

/// Returns the features that the cluster role announces.
pub(crate) fn cluster_features() -> BTreeSet<Feature> {
    features(|example| {
        // For a task that runs at a site, the cluster agent answers requests and runs the watch.
        let assists_site = example.placement.cluster.is_some() && site_can_run(&example.work);
        assists_site || cluster_can_run(&example.work)
    })
}

/// Returns this build's settings and waivers, and the kinds whose example task `is_supported`.
fn features(is_supported: impl Fn(&ExampleTask) -> bool) -> BTreeSet<Feature> {
    let mut features = Feature::settings_and_waivers();
    for kind in JobKind::ALL {
        if ExampleTask::of(kind).is_some_and(|example| is_supported(&example)) {
            features.insert(Feature::for_kind(kind));
        }
    }
    features
}

fn site_can_run(work: &Work) -> bool {
    matches!(work, Work::Probe { .. }) || site_procedure(work).is_some()
}

fn cluster_can_run(work: &Work) -> bool {
    work.watch_order().is_some() || cluster_procedure(work).is_some()
}

/// The first task of a kind's example job.
struct ExampleTask {
    work: Work,
    placement: Placement,
}

impl ExampleTask {
    fn of(kind: &JobKind) -> Option<Self> {
        let job = Job::example(kind)?;
        Some(Self {
            work: job.work(0, Timestamp::UNIX_EPOCH)?,
            placement: job.spec().placement(0)?,
        })
    }
}

/// A procedure that has its order, and still needs its role's context and a claim.
struct Procedure<'a, Context>(Box<dyn FnOnce(&'a Context, &'a Claim) -> Running<'a> + Send + 'a>);

/// A procedure that has started.
///
/// It is boxed because an unoptimized build copies a future on the stack at each level that wraps
/// it, and procedures are large.
type Running<'a> = BoxFuture<'a, Result<Outcome, Abort>>;

impl<'a, Context> Procedure<'a, Context> {
    fn start(self, context: &'a Context, claim: &'a Claim) -> Running<'a> {
        (self.0)(context, claim)
    }
}

/// Wraps a kind's `run` function as the value of a dispatch arm.
fn procedure<'a, Context, F>(
    run: impl FnOnce(&'a Context, &'a Claim) -> F + Send + 'a,
) -> Option<Procedure<'a, Context>>
where
    F: Future<Output = Result<Outcome, Abort>> + Send + 'a,
{
    Some(Procedure(Box::new(|context, claim| {
        Box::pin(run(context, claim))
    })))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example(kind: &JobKind) -> ExampleTask {
        ExampleTask::of(kind).unwrap_or_else(|| panic!("the example of {kind} has no task"))
    }

    #[test]
    fn every_kind_has_an_arm_in_the_role_that_it_is_placed_on() {
        for kind in JobKind::ALL {
            let ExampleTask { work, placement } = example(kind);

            if placement.runs_at_site {
                assert!(site_can_run(&work), "add {kind} to site_procedure");
            } else {
                assert!(cluster_can_run(&work), "add {kind} to cluster_procedure");
            }
        }
    }

    #[test]
    fn every_role_that_a_kind_needs_announces_its_features() {
        for kind in JobKind::ALL {
            let required = Job::example(kind).unwrap().required_features();
            let placement = example(kind).placement;

            if placement.runs_at_site {
                assert!(
                    required.is_subset(&site_features()),
                    "the site lacks {kind}"
                );
            }
            if placement.cluster.is_some() {
                assert!(
                    required.is_subset(&cluster_features()),
                    "the cluster lacks {kind}"
                );
            }
        }
    }

    #[test]
    fn a_kind_that_runs_in_either_role_is_announced_by_both() {
        for kind in [JobKind::Leave, JobKind::Logs] {
            assert!(site_features().contains(&Feature::for_kind(&kind)));
            assert!(cluster_features().contains(&Feature::for_kind(&kind)));
        }
    }

    #[test]
    fn a_role_does_not_announce_a_kind_that_it_has_no_part_in() {
        assert!(!site_features().contains(&Feature::for_kind(&JobKind::Render)));
        assert!(!cluster_features().contains(&Feature::for_kind(&JobKind::HostKeys)));
    }

    #[test]
    fn neither_role_runs_work_from_a_newer_release() {
        assert!(!site_can_run(&Work::Unknown));
        assert!(!cluster_can_run(&Work::Unknown));
    }
}
