//! Applies a job's objects to one cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use muster_cluster::Cluster;
use muster_cluster::apply::{Identity, Options, Outcome};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::manifest::{Applied, Fate};
use muster_messages::task::ApplyOrder;

use super::{ClusterRole, failure, reach};
use crate::claim::{Claim, Stop};
use crate::transfer::{self, Output};

const PATIENCE: Duration = Duration::from_secs(180);

pub(super) async fn run(role: &ClusterRole, claim: &Claim, order: &ApplyOrder) -> Result<(), Stop> {
    // The other objects' results must be in before the job's time is up.
    let patient = role
        .cluster
        .with_patience(PATIENCE.min(claim.time_left() / 3));
    let cluster = reach(&patient, claim.task.managed.as_ref())
        .await
        .map_err(failure)?;
    let results = apply(role, &cluster, claim, order).await?;
    let (mut output, mut counts) = (Output::new(claim), BTreeMap::<Fate, usize>::new());
    for result in &results {
        *counts.entry(result.result).or_default() += 1;
        output.write(result).await?;
    }
    let tally = counts
        .iter()
        .map(|(fate, count)| format!("{count} {fate}"))
        .collect::<Vec<_>>()
        .join(", ");
    let failure = failure_of(&results, &tally);
    Err(output.finish(tally, failure).await?.into())
}

async fn apply(
    role: &ClusterRole,
    cluster: &Cluster,
    claim: &Claim,
    order: &ApplyOrder,
) -> Result<Vec<Applied>, Stop> {
    let (ApplyOrder { uploads, settings }, task) = (order, &claim.task);
    let objects = transfer::fetch(claim, uploads, &role.shared.sealing_key).await?;
    claim
        .step(
            if task.dry_run {
                Step::Check
            } else {
                Step::Apply
            },
            format!("objects: {}", objects.len()),
        )
        .await?;
    let options = Options {
        // A service's own namespace would be a surprise.
        namespace: settings.namespace.as_deref().or(role
            .shared
            .lane
            .is_shared()
            .then_some("default")),
        selector: Some(&|labels| settings.selector.matches(labels)),
        force: settings.force_conflicts,
        dry_run: task.dry_run,
        seed: &task.attempt.task.job,
    };
    Ok(cluster
        .apply(objects, options)
        .await
        .into_iter()
        .map(applied)
        .collect())
}

fn applied(
    (
        Identity {
            api_version,
            kind,
            namespace,
            name,
        },
        outcome,
    ): (Identity, Outcome),
) -> Applied {
    let (result, code, message, diff) = match outcome {
        Outcome::Created(diff) => (Fate::Created, None, None, diff),
        Outcome::Configured(diff) => (Fate::Configured, None, None, diff),
        Outcome::Unchanged => (Fate::Unchanged, None, None, None),
        Outcome::Skipped(reason) => (Fate::Skipped, None, Some(reason), None),
        Outcome::Conflict(reason) => (Fate::Failed, Some(Code::APPLY_CONFLICT), Some(reason), None),
        Outcome::Failed(reason) => (Fate::Failed, Some(Code::APPLY_FAILED), Some(reason), None),
    };
    Applied {
        api_version,
        kind,
        namespace,
        name,
        result,
        code,
        message,
        diff,
    }
}

fn failure_of(results: &[Applied], tally: &str) -> Option<Failure> {
    let failed: Vec<_> = results
        .iter()
        .filter(|result| result.result == Fate::Failed)
        .collect();
    let conflicts = failed
        .iter()
        .filter(|result| result.code == Some(Code::APPLY_CONFLICT))
        .count();
    let take_over = "leave another manager's fields out, or take them over with --force-conflicts";
    let failure = match conflicts {
        _ if results.iter().all(|result| result.result == Fate::Skipped) => Failure::new(
            Code::APPLY_FAILED,
            "the selector matches no object",
            "correct it",
        ),
        _ if failed.is_empty() => return None,
        0 => Failure::new(
            Code::APPLY_FAILED,
            tally,
            "mend those objects, and apply again",
        ),
        all if all == failed.len() => Failure::new(Code::APPLY_CONFLICT, tally, take_over),
        _ => Failure::new(
            Code::APPLY_FAILED,
            tally,
            format!("mend those objects; {take_over}"),
        ),
    };
    let lines = failed.iter().take(10).map(|result| {
        format!(
            "{}: {}",
            result.title(),
            result.message.as_deref().unwrap_or_default()
        )
    });
    Some(failure.with_evidence(lines))
}
