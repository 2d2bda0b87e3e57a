//! Accepting a job. It is accepted once it is stored, and not before.

use std::sync::Arc;

use async_nats::HeaderMap;
use jiff::Timestamp;
use muster_messages::api::{ApiError, IDEMPOTENCY_HEADER, LANE_HEADER, Submitted};
use muster_messages::document::Problem;
use muster_messages::failure::Code;
use muster_messages::job::Job;
use muster_messages::task::{Lane, Role};
use muster_messages::value::{IdempotencyKey, JobId};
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
    let job = Job::parse(body)?;
    let header = |name| headers.and_then(|headers| headers.get(name)).map(|value| value.as_str().to_owned());
    let invalid = |name: &str, message: String| ApiError::from(vec![Problem::new(name, message)]);
    let lane = header(LANE_HEADER)
        .map_or(Ok(Lane::shared()), Lane::try_from)
        .map_err(|fix| invalid(LANE_HEADER, fix.into()))?;
    let key: IdempotencyKey = match &job.common().idempotency_key {
        Some(key) => key.clone(),
        None => {
            let text = header(IDEMPOTENCY_HEADER).unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
            text.parse().map_err(|error| invalid(IDEMPOTENCY_HEADER, format!("{error}")))?
        }
    };
    if let Some(view) = unfinished_in(shared, &lane) {
        resume(shared, &view).await.map_err(unavailable)?;
        return Ok(Submitted { job: view.id.clone(), repeated: true });
    }

    let mut record = JobRecord::new(JobId::for_key(&key), job, lane, Timestamp::now());
    let cluster = record.queue(Role::Cluster(record.job.cluster()));
    record.cluster_uid = record.cluster_uid.or_else(|| shared.presence.cluster_uid(&cluster));
    let limit = shared.bus.client().server_info().max_payload;
    if wire::encode(&record).len() + RECORD_MARGIN > limit {
        return Err(invalid("", format!("the job does not fit a NATS message of {limit} bytes; split it")));
    }
    store(shared, record, &key).await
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
