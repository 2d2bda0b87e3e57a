//! The `Apply` job: applies a job's objects to one cluster, with server-side apply.

mod results;

use std::time::Duration;

use muster_cluster::apply::Options;
use muster_messages::event::Step;
use muster_messages::manifest::Applied;
use muster_messages::task::ApplyOrder;

use crate::roles::cluster::{ClusterContext, ClusterRegistry, cluster_failure, reach};
use crate::runtime::transfer::{self, Output};
use crate::runtime::{Abort, Claim, Outcome};

/// The longest that a request to the API server is retried.
const RETRY_FOR: Duration = Duration::from_secs(180);

/// Applies the objects, and delivers one result for each.
pub(crate) async fn run(
    clusters: &ClusterRegistry,
    claim: &Claim,
    order: &ApplyOrder,
) -> Result<Outcome, Abort> {
    let own = clusters.own_for_task(&claim.task)?;
    // If the outage lasts, each object's result says so.
    let _ = own.cache.until_server_is_up().await;

    let steps = async {
        let applied = apply(own, claim, order).await?;
        deliver(claim, &applied).await
    };
    claim.with_deadline(Box::pin(steps)).await
}

async fn apply(
    own: &ClusterContext,
    claim: &Claim,
    order: &ApplyOrder,
) -> Result<Vec<Applied>, Abort> {
    // One object must not use up the job's time, or the others' results would be lost.
    let manager = own.api.with_patience(RETRY_FOR.min(claim.time_left() / 3));
    let target = reach(&manager, claim.task.managed.as_ref())
        .await
        .map_err(cluster_failure)?;

    let objects = transfer::fetch_uploads(claim, &order.uploads, &own.agent.sealing_key).await?;
    let step = if claim.is_dry_run() {
        Step::Check
    } else {
        Step::Apply
    };
    claim
        .step(step, format!("objects: {}", objects.len()))
        .await?;

    let settings = &order.settings;
    let mut namespace = settings.namespace.as_deref();
    if namespace.is_none() && own.agent.lane.is_shared() {
        // The kubeconfig's namespace would be the service's own, which the user does not expect.
        namespace = Some("default");
    }
    let options = Options {
        namespace,
        selector: Some(&|labels| settings.selector.matches(labels)),
        force: settings.force_conflicts,
        dry_run: claim.is_dry_run(),
        seed: &claim.task.attempt.task.job,
    };

    let outcomes = target.apply(objects, options).await;
    Ok(outcomes
        .into_iter()
        .map(|(object, outcome)| results::applied(object, outcome))
        .collect())
}

async fn deliver(claim: &Claim, applied: &[Applied]) -> Result<Outcome, Abort> {
    let mut output = Output::new(claim);
    for result in applied {
        output.write(result).await?;
    }

    let summary = results::summary(applied);
    let failure = results::failure(applied, &summary);
    output.finish(summary, failure).await
}
