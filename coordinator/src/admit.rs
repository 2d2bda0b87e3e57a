//! Accepting a job. It is accepted once it is stored, and not before.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_nats::HeaderMap;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_messages::api::{ApiError, IDEMPOTENCY_HEADER, LANE_HEADER, Submitted};
use muster_messages::document::Problem;
use muster_messages::failure::Code;
use muster_messages::job::Job;
use muster_messages::task::{Lane, Question, Role};
use muster_messages::value::{IdempotencyKey, JobId, NodeName, SiteName};
use muster_messages::wire;

use crate::Shared;
use crate::api::unavailable;
use crate::decide::{Input, JobRecord};
use crate::jobs::{JobView, job_key};
use crate::store::Stored;

/// Room in the job's one NATS message for its headers and its outcome.
const RECORD_MARGIN: usize = 4096;

pub(crate) async fn submit(
    shared: &Arc<Shared>,
    body: &[u8],
    headers: Option<&HeaderMap>,
) -> Result<Submitted, ApiError> {
    let mut job = Job::parse(body)?;
    let lane = lane(headers)?;
    // A dry run must not use up the key of the real one.
    let key: IdempotencyKey = match job.common().idempotency_key.as_ref().filter(|_| !job.common().dry_run) {
        Some(key) => key.clone(),
        None => {
            let text = header(headers, IDEMPOTENCY_HEADER)
                .filter(|_| !job.common().dry_run)
                .unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
            text.parse().map_err(|error| invalid(IDEMPOTENCY_HEADER, format!("{error}")))?
        }
    };
    if let Some(view) = unfinished_in(shared, &lane) {
        resume(shared, &view).await.map_err(unavailable)?;
        return Ok(Submitted { job: view.id.clone(), repeated: true });
    }

    complete(shared, &mut job, &lane).await?;
    let mut record = JobRecord::new(JobId::for_key(&key), job, lane, Timestamp::now());
    let cluster = record.queue(Role::Cluster(record.job.cluster()));
    record.cluster_uid = match (record.cluster_uid.take(), record.job.pinned_within()) {
        (Some(given), _) => Some(given),
        (None, None) => shared.presence.cluster_uid(&cluster),
        (None, managed) => Some(shared.ask(&record.lane, &record.job.cluster(), managed, Question::Identity).await?),
    };
    record.recorded_sites = recorded_sites(shared, &record).await?;
    let limit = shared.bus.client().server_info().max_payload;
    if wire::encode(&record).len() + RECORD_MARGIN > limit {
        return Err(invalid("", format!("the job does not fit a NATS message of {limit} bytes; split it")));
    }
    store(shared, record, &key).await
}

pub(crate) fn header(headers: Option<&HeaderMap>, name: &str) -> Option<String> {
    Some(headers?.get(name)?.as_str().to_owned())
}

pub(crate) fn lane(headers: Option<&HeaderMap>) -> Result<Lane, ApiError> {
    header(headers, LANE_HEADER)
        .map_or(Ok(Lane::shared()), Lane::try_from)
        .map_err(|fix| invalid(LANE_HEADER, fix.into()))
}

fn invalid(field: &str, message: String) -> ApiError {
    vec![Problem::new(field, message)].into()
}

async fn complete(shared: &Shared, job: &mut Job, lane: &Lane) -> Result<(), ApiError> {
    match job {
        Job::Apply(apply) => shared.seal_manifests(apply, lane).await?,
        Job::Logs(logs) if logs.sources.is_empty() => logs.sources = shared.sources(lane, logs).await?,
        _ => {}
    }
    Ok(())
}

/// Fixed now, since a task's site must not change when its node's record goes.
async fn recorded_sites(shared: &Shared, record: &JobRecord) -> Result<BTreeMap<NodeName, SiteName>, ApiError> {
    let Job::Leave(leave) = &record.job else { return Ok(BTreeMap::new()) };
    if record.cluster_uid.is_none() {
        let message =
            format!("no agent of cluster {} is online to say which cluster that is; start one", record.job.cluster());
        return Err(ApiError::new(Code::AGENT_OFFLINE, message));
    }
    let reads: Vec<_> = leave.nodes.iter().map(|member| shared.host(record, &member.name)).collect();
    let hosts: Vec<_> = stream::iter(reads).buffered(64).try_collect().await.map_err(unavailable)?;
    Ok(hosts.into_iter().flatten().map(|host| (host.machine.name, host.route.site)).collect())
}

async fn store(shared: &Arc<Shared>, record: JobRecord, key: &IdempotencyKey) -> Result<Submitted, ApiError> {
    let job = record.id.clone();
    if let Some(revision) = shared.store.swap(&job_key(&job), 0, &record).await.map_err(unavailable)? {
        tracing::info!(%job, "job accepted");
        shared.note_job(Stored { value: record, revision });
        return Ok(Submitted { job, repeated: false });
    }
    match shared.job(&job).await.map_err(unavailable)? {
        Some(earlier) if earlier.record().job.digest() == record.job.digest() => Ok(Submitted { job, repeated: true }),
        _ => {
            let message =
                format!("the key {key} belongs to the job {job}, which asks for something else; use a new key");
            Err(ApiError::new(Code::REQUEST_CONFLICT, message))
        }
    }
}

/// A private lane is named after its job, so a job still in it is the same command, interrupted.
fn unfinished_in(shared: &Shared, lane: &Lane) -> Option<Arc<JobView>> {
    shared.jobs.running().into_iter().find(|view| {
        let job = view.record();
        !lane.is_shared() && job.lane == *lane && !job.cancelled && job.deadline > Timestamp::now()
    })
}

/// Gives the job its time afresh, and frees its tasks without waiting for their leases.
async fn resume(shared: &Arc<Shared>, view: &JobView) -> Result<(), muster_bus::Error> {
    shared.change_job(&view.id, |job| job.deadline = job.job.timeout().after(Timestamp::now())).await?;
    let restarts = (0..view.targets.len()).map(|index| shared.apply(view, index, &Input::Restart));
    futures::future::try_join_all(restarts).await.map(drop)
}
