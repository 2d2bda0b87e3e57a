//! Accepting a job. It is accepted once it is stored, and not before.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_nats::HeaderMap;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_messages::api::{
    ApiError, IDEMPOTENCY_HEADER, LANE_HEADER, Submitted, TRANSFER_HEADER, USER_HEADER,
};
use muster_messages::document::{self, Problem};
use muster_messages::event::{Action, Steer};
use muster_messages::failure::Code;
use muster_messages::job::Job;
use muster_messages::task::{Lane, Question, Role};
use muster_messages::value::{IdempotencyKey, JobId, NodeName, Period, SiteName};
use muster_messages::wire;

use crate::api::unavailable;
use crate::decide::JobRecord;
use crate::jobs::{JobView, job_key};
use crate::store::Stored;
use crate::{OVERLAP, Shared};

/// Room in the job's one NATS message for its headers, its steers and its outcome.
const RECORD_MARGIN: usize = 64 * 1024;

pub(crate) async fn submit(
    shared: &Arc<Shared>,
    body: &[u8],
    headers: Option<&HeaderMap>,
) -> Result<Submitted, ApiError> {
    let job = match header(headers, TRANSFER_HEADER) {
        Some(_) => shared.uploaded_job(&document::read(body)?).await?,
        None => Job::parse(body)?,
    };
    let lane = lane(headers)?;
    // A submission that is repeated must get its job, however things stand now.
    if let Some(earlier) = shared
        .job(&JobId::for_key(&key(&job, headers)?))
        .await
        .map_err(unavailable)?
        && lane.is_shared()
        && earlier.record().job.digest() == job.digest()
    {
        return Ok(Submitted {
            job: earlier.id.clone(),
            repeated: true,
        });
    }
    let (now, rollout) = (Timestamp::now(), &job.common().rollout);
    if rollout.deadline.is_some_and(|end| end.0 <= now) {
        return Err(invalid("rollout.deadline", "it has passed".into()));
    }
    if JobRecord::deadline_of(&job, now) > Period::MAX.after(now) {
        return Err(invalid(
            "rollout",
            format!("the job would end more than {} from now", Period::MAX),
        ));
    }
    accept(shared, job, lane, None, headers).await
}

pub(crate) async fn accept(
    shared: &Arc<Shared>,
    mut job: Job,
    lane: Lane,
    retry_of: Option<Timestamp>,
    headers: Option<&HeaderMap>,
) -> Result<Submitted, ApiError> {
    let key = key(&job, headers)?;
    if let Some(view) = unfinished_in(shared, &lane) {
        // The same command again also asks for what has paused it to be tried again.
        let actions = if view.record().pause().is_some() {
            &[Action::Retry, Action::Resume][..]
        } else {
            &[]
        };
        let steers: Vec<_> = actions
            .iter()
            .map(|&action| Steer {
                action,
                at: Timestamp::now(),
                by: user(headers),
                reason: None,
            })
            .collect();
        shared
            .change_job(&view.id, |job| {
                steers.iter().for_each(|steer| job.steer(steer.clone()))
            })
            .await
            .map_err(unavailable)?;
        shared.take_up(&view).await.map_err(unavailable)?;
        return Ok(Submitted {
            job: view.id.clone(),
            repeated: true,
        });
    }

    if !shared.jobs.has(&JobId::for_key(&key)) {
        make_sure_of_room(shared).await?;
    }
    complete(shared, &mut job, &lane).await?;
    let mut record = JobRecord::new(JobId::for_key(&key), job, lane, Timestamp::now());
    let cluster = record.queue(Role::Cluster(record.job.cluster()));
    record.cluster_uid = match (record.cluster_uid.take(), record.job.pinned_within()) {
        (Some(given), _) => Some(given),
        (None, None) => shared.presence.cluster_uid(&cluster),
        (None, managed) => Some(
            shared
                .ask(
                    &record.lane,
                    &record.job.cluster(),
                    managed,
                    Question::Identity,
                )
                .await?,
        ),
    };
    record.recorded_sites = recorded_sites(shared, &record).await?;
    (record.by, record.retry_of) = (user(headers), retry_of);
    let digest = record.job.digest();
    shared.store_annex(&mut record).await.map_err(unavailable)?;
    let limit = shared.bus.client().server_info().max_payload;
    if wire::encode(&record).len() + RECORD_MARGIN > limit {
        return Err(invalid(
            "",
            format!("the job does not fit a NATS message of {limit} bytes; split it"),
        ));
    }
    store(shared, record, &key, &digest).await
}

/// A new one where none is given, and for a dry run, which must not use up the key of the real one.
fn key(job: &Job, headers: Option<&HeaderMap>) -> Result<IdempotencyKey, ApiError> {
    let given = job
        .common()
        .idempotency_key
        .as_ref()
        .map(ToString::to_string)
        .or(header(headers, IDEMPOTENCY_HEADER));
    let text = given
        .filter(|_| !job.common().dry_run)
        .unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
    text.parse()
        .map_err(|error| invalid(IDEMPOTENCY_HEADER, format!("{error}")))
}

async fn make_sure_of_room(shared: &Shared) -> Result<(), ApiError> {
    shared
        .throttle
        .admit_job(shared.jobs.running().len(), std::time::Instant::now())?;
    let full = |name| {
        ApiError::new(
            Code::STORE_FULL,
            format!(
                "{name} is nearly full; raise the coordinator's --max-bytes, or lower its --keep-jobs"
            ),
        )
    };
    shared
        .bus
        .full_stream()
        .await
        .map_err(unavailable)?
        .map(full)
        .map_or(Ok(()), Err)
}

pub(crate) fn header(headers: Option<&HeaderMap>, name: &str) -> Option<String> {
    Some(headers?.get(name)?.as_str().to_owned())
}

pub(crate) fn user(headers: Option<&HeaderMap>) -> Option<String> {
    Some(
        header(headers, USER_HEADER)?
            .chars()
            .filter(|c| !c.is_control())
            .take(100)
            .collect(),
    )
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
        Job::Logs(logs) if logs.sources.is_empty() => {
            logs.sources = shared.sources(lane, logs).await?
        }
        _ => {}
    }
    Ok(())
}

/// Fixed now, since a task's site must not change when its node's record goes.
async fn recorded_sites(
    shared: &Shared,
    record: &JobRecord,
) -> Result<BTreeMap<NodeName, SiteName>, ApiError> {
    let Job::Leave(leave) = &record.job else {
        return Ok(BTreeMap::new());
    };
    if record.cluster_uid.is_none() {
        let message = format!(
            "no agent of cluster {} is online to say which cluster that is; start one",
            record.job.cluster()
        );
        return Err(ApiError::new(Code::AGENT_OFFLINE, message));
    }
    let reads: Vec<_> = leave
        .nodes
        .iter()
        .map(|member| shared.host(record, &member.name))
        .collect();
    let hosts: Vec<_> = stream::iter(reads)
        .buffered(OVERLAP)
        .try_collect()
        .await
        .map_err(unavailable)?;
    Ok(hosts
        .into_iter()
        .flatten()
        .map(|host| (host.machine.name, host.route.site))
        .collect())
}

async fn store(
    shared: &Arc<Shared>,
    record: JobRecord,
    key: &IdempotencyKey,
    digest: &str,
) -> Result<Submitted, ApiError> {
    let job = record.id.clone();
    if let Some(revision) = shared
        .store
        .swap(&job_key(&job), 0, &record)
        .await
        .map_err(unavailable)?
    {
        tracing::info!(%job, "job accepted");
        shared
            .note_job(Stored {
                value: record,
                revision,
            })
            .await
            .map_err(unavailable)?;
        return Ok(Submitted {
            job,
            repeated: false,
        });
    }
    match shared.job(&job).await.map_err(unavailable)? {
        Some(earlier) if earlier.record().job.digest() == digest => Ok(Submitted {
            job,
            repeated: true,
        }),
        _ => {
            let message = format!(
                "the key {key} belongs to the job {job}, which asks for something else; use a new key"
            );
            Err(ApiError::new(Code::REQUEST_CONFLICT, message))
        }
    }
}

/// A private lane is named after its job, so a job still in it is the same command, interrupted.
fn unfinished_in(shared: &Shared, lane: &Lane) -> Option<Arc<JobView>> {
    shared.jobs.running().into_iter().find(|view| {
        let job = view.record();
        !lane.is_shared()
            && job.lane == *lane
            && !job.is_cancelled()
            && !job.is_closing
            && job.deadline > Timestamp::now()
    })
}
