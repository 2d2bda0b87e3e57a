//! Which procedure runs each kind of task, in each role.
//!
//! A new kind of job adds one arm to [`site_procedure`] or [`cluster_procedure`].

use futures::future::BoxFuture;
use muster_messages::task::{Task, Work};

use crate::kinds::{apply, host_keys, join, leave, logs, monitor, nodes, render};
use crate::roles::cluster::ClusterRegistry;
use crate::roles::site::Site;
use crate::runtime::pull::{Ack, Slot, TaskHandler};
use crate::runtime::{Abort, Claim, Outcome, Procedures, run_claimed, unsupported};

/// Returns the procedure that a site runs for `work`, if it has one.
fn site_procedure(work: &Work) -> Option<Procedure<'_, Site>> {
    match work {
        Work::Join(order) => procedure(|site, claim| join::run(site, claim, order)),
        Work::Leave(order) => procedure(|site, claim| leave::run(Some(site), claim, order)),
        Work::Logs(order) => procedure(|site, claim| logs::from_host(site, claim, order)),
        Work::Scan { host, replace } => {
            procedure(|site, claim| host_keys::run(site, claim, host, *replace))
        }
        _ => None,
    }
}

/// Returns the procedure that the cluster agent runs for `work`, if it has one.
fn cluster_procedure(work: &Work) -> Option<Procedure<'_, ClusterRegistry>> {
    match work {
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
        run_claimed(&self.agent, self, task, slot).await
    }
}

impl TaskHandler for ClusterRegistry {
    async fn handle(&self, task: Task, slot: Slot) -> Ack {
        // A watch takes no claim, since it runs beside the site that holds it.
        if let Work::Watch(order) = &task.work {
            return monitor::watch(self, &task, order).await;
        }
        run_claimed(&self.own().agent, self, task, slot).await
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
