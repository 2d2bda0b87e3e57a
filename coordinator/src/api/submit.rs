//! The request `submit`, which admits a job. A job is accepted once it is stored, and not before.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use muster_messages::api::audit::AuditEntry;
use muster_messages::api::{ApiError, IDEMPOTENCY_HEADER, Submitted};
use muster_messages::failure::Code;
use muster_messages::job::Job;
use muster_messages::query::Query;
use muster_messages::task::QueueScope;
use muster_messages::value::{IdempotencyKey, JobId, NodeName, Period, SiteName};

use super::access;
use super::caller::Caller;
use super::context::ApiContext;
use super::request::Request;
use super::transfers;
use crate::decide::{Input, JobRecord, actions_on_repeat};
use crate::error::{Error, invalid};
use crate::fleet::Fleet;
use crate::offload::offload;
use crate::store::{JobStore, JobView, PackedJob};

/// The room that a job's NATS message needs for its headers, its actions and its outcome.
const RECORD_MARGIN: usize = 64 * 1024;

/// About the size of a task's first record.
const TASK_BYTES: usize = 1024;

/// How long a submission waits for its new sites to be stored. The rest follows in the background.
const SITES_WAIT: Duration = Duration::from_secs(2);

/// A job that is to be accepted.
pub(super) struct Submission {
    pub(super) job: Job,
    pub(super) lane: QueueScope,
    /// For a job that retries one that has ended: when the first job of the chain was created.
    pub(super) retry_of: Option<Timestamp>,
}

/// Reads, checks and accepts a job.
pub(super) async fn submit(api: &ApiContext, request: &Request<'_>) -> Result<Submitted, ApiError> {
    let mut job = if request.transfer.is_uploaded_job {
        transfers::read_job(api, request).await?
    } else {
        parse_job(request.body).await?
    };
    api.kinds.commands.seal(&mut job)?;
    let caller = &request.caller;
    let lane = caller.lane()?;

    access::jobs::require_role_to_run(caller, &job).await?;
    for cluster in job.spec().clusters() {
        caller.require_cluster(&cluster)?;
    }

    // A repeated submission must get its job, even if a new one would be refused by now.
    let id = JobId::for_key(&idempotency_key(&job, caller)?);
    if lane.is_shared()
        && let Some(earlier) = api.jobs.find(&id).await?
        && digest(&earlier.record().job).await == digest(&Arc::new(job.clone())).await
    {
        return repeated(api, request, &earlier).await;
    }

    check_deadline(&job, Timestamp::now())?;
    let submission = Submission {
        job,
        lane,
        retry_of: None,
    };
    accept(api, submission, request).await
}

/// Stores a job, or resumes the interrupted job of the same embedded command.
pub(super) async fn accept(
    api: &ApiContext,
    submission: Submission,
    request: &Request<'_>,
) -> Result<Submitted, ApiError> {
    let caller = &request.caller;
    let key = idempotency_key(&submission.job, caller)?;
    if let Some(view) = interrupted_job(&api.jobs, &submission.lane) {
        resume_interrupted(&api.jobs, &view, caller).await?;
        return repeated(api, request, &view).await;
    }

    let id = JobId::for_key(&key);
    if !api.jobs.is_cached(&id) {
        check_capacity(api).await?;
    }
    let mut record = new_record(api, id.clone(), submission, caller).await?;
    let entry = authorize(api, request, &mut record).await?;
    let wanted = digest(&record.job).await;

    // Everything that can refuse the job comes before the first write, which would else be left
    // behind.
    if api.jobs.find(&id).await?.is_none() {
        let packed = PackedJob::new(record).await;
        check_size(&packed, api.bus.client().server_info().max_payload)?;
        access::begin(api, request, entry).await?;
        if api.jobs.create(packed).await? {
            access::hand_over(request);
            note_sites(api, &id).await;
            return Ok(Submitted {
                job: id,
                repeated: false,
            });
        }
    }

    if let Some(earlier) = api.jobs.find(&id).await?
        && digest(&earlier.record().job).await == wanted
    {
        return repeated(api, request, &earlier).await;
    }
    let message = format!(
        "the idempotency key {key} belongs to the job {id}, which has other settings; use a \
         new key"
    );
    Err(ApiError::new(Code::REQUEST_CONFLICT, message))
}

/// Stores the sites of a job that has been accepted, so that its submitter finds them listed.
async fn note_sites(api: &ApiContext, id: &JobId) {
    if let Ok(Some(view)) = api.jobs.find(id).await {
        let _ = tokio::time::timeout(SITES_WAIT, api.sites.note_job(&view)).await;
    }
}

/// Checks that a new job is in the caller's scope, and returns its audit entry.
///
/// The record gets a copy of the entry without its targets, which the record has already.
async fn authorize(
    api: &ApiContext,
    request: &Request<'_>,
    record: &mut JobRecord,
) -> Result<AuditEntry, ApiError> {
    let targets = record.targets();
    access::jobs::require_scope(api, &request.caller, record, &targets).await?;

    let mut entry = access::jobs::entry_for_new(request, &record.job, &targets);
    entry.job = Some(record.id.clone());

    let audited = std::mem::take(&mut entry.targets);
    record.audit = Some(Box::new(entry.clone()));
    entry.targets = audited;
    Ok(entry)
}

/// Returns the reply to a submission of a job that is already stored.
async fn repeated(
    api: &ApiContext,
    request: &Request<'_>,
    earlier: &JobView,
) -> Result<Submitted, ApiError> {
    let mut entry = access::jobs::entry_for_new(request, &earlier.record().job, &earlier.targets);
    entry.job = Some(earlier.id.clone());
    access::require_scope(&request.caller, &entry)?;
    access::note_repeat(api, request, entry).await;

    Ok(Submitted {
        job: earlier.id.clone(),
        repeated: true,
    })
}

/// Returns the job's idempotency key, or else the caller's, or else a new one.
///
/// A dry run always gets a new one, so that it does not use up the key of the real run.
fn idempotency_key(job: &Job, caller: &Caller) -> Result<IdempotencyKey, ApiError> {
    let of_job = job
        .common()
        .idempotency_key
        .as_ref()
        .map(ToString::to_string);
    let text = match of_job.or_else(|| caller.idempotency_key.clone()) {
        Some(given) if !job.common().dry_run => given,
        _ => uuid::Uuid::now_v7().to_string(),
    };
    text.parse::<IdempotencyKey>()
        .map_err(|error| invalid(IDEMPOTENCY_HEADER, error.to_string()))
}

async fn parse_job(body: &[u8]) -> Result<Job, ApiError> {
    let body = body.to_vec();
    Ok(offload(move || Job::parse(&body)).await?)
}

/// Returns the hash by which a repeated submission is told from another job with the same key.
async fn digest(job: &Arc<Job>) -> String {
    let job = job.clone();
    offload(move || job.digest()).await
}

fn check_deadline(job: &Job, now: Timestamp) -> Result<(), ApiError> {
    if let Some(deadline) = job.common().rollout.deadline
        && deadline.0 <= now
    {
        return Err(invalid("rollout.deadline", "it is in the past"));
    }
    if JobRecord::deadline_of(job, now) > Period::MAX.after(now) {
        let message = format!("the job would end more than {} from now", Period::MAX);
        return Err(invalid("rollout", message));
    }
    Ok(())
}

/// Refuses a new job if there are too many, or if the store is nearly full.
async fn check_capacity(api: &ApiContext) -> Result<(), ApiError> {
    let running = api.jobs.running();
    api.throttle.admit_job(running.len(), Instant::now())?;

    // A task is first stored seconds after its job, so a burst of jobs would overfill the store.
    let unstored = |job: &Arc<JobView>| job.count_unstored_tasks();
    let pending_bytes = running.iter().map(unstored).sum::<usize>() * TASK_BYTES;

    let full_stream = api.bus.full_stream_with(pending_bytes as u64).await;
    let Some(stream) = full_stream.map_err(Error::from)? else {
        return Ok(());
    };
    let message = format!(
        "{stream} is nearly full; raise the coordinator's --max-bytes, or lower its --keep-jobs"
    );
    Err(ApiError::new(Code::STORE_FULL, message))
}

fn check_size(job: &PackedJob, max_payload: usize) -> Result<(), ApiError> {
    if job.encoded.len() + RECORD_MARGIN <= max_payload {
        return Ok(());
    }
    let message = format!(
        "the job does not fit in a NATS message of {max_payload} bytes; split it into smaller \
         jobs"
    );
    Err(invalid("", message))
}

/// Builds the record of a new job, with all that is fixed at admission.
async fn new_record(
    api: &ApiContext,
    id: JobId,
    mut submission: Submission,
    caller: &Caller,
) -> Result<JobRecord, ApiError> {
    let finds_sources = matches!(&submission.job, Job::Logs(logs) if logs.sources.is_empty());
    api.kinds
        .on_admit(&mut submission.job, &submission.lane)
        .await?;
    if finds_sources && let Job::Logs(logs) = &mut submission.job {
        access::jobs::limit_log_sources(caller, &mut logs.sources);
    }

    let mut record = JobRecord::new(id, submission.job, submission.lane, Timestamp::now());
    record.by.clone_from(&caller.name);
    record.retry_of = submission.retry_of;
    if record.cluster_uid.is_none() {
        record.cluster_uid = find_cluster_uid(api, &record).await?;
    } else if caller.scope().is_limited()
        && record.cluster_uid != find_cluster_uid(api, &record).await?
    {
        // The store knows clusters by their UIDs, and a scope knows them by their names.
        caller.require_everything("a clusterUid that the cluster's agents do not report")?;
    }
    if record.policy().targets_nodes {
        record.recorded_sites = recorded_sites(&api.kinds.fleet, &record).await?;
    }
    Ok(record)
}

/// Returns the UID of the cluster to bind a job to, or `None` if its agents have not said yet.
async fn find_cluster_uid(api: &ApiContext, job: &JobRecord) -> Result<Option<String>, ApiError> {
    let Some(managed) = job.job.bound_managed_cluster() else {
        return Ok(api.presence.cluster_uid(&job.queue(job.cluster_role())));
    };

    // Heartbeats have only the UID of the management cluster.
    let cluster = job.job.cluster();
    let queries = &api.queries;
    let uid = queries.query(&job.lane, &cluster, Some(managed), Query::Identity);
    Ok(Some(uid.await?))
}

/// Returns the sites that the job's nodes belong to.
///
/// They are fixed at admission, since a task's site must not change when its record is deleted.
async fn recorded_sites(
    fleet: &Fleet,
    job: &JobRecord,
) -> Result<BTreeMap<NodeName, SiteName>, ApiError> {
    let Some(cluster_uid) = &job.cluster_uid else {
        let message = format!(
            "no agent of cluster {} is online; start one, and submit the job again",
            job.job.cluster()
        );
        return Err(ApiError::new(Code::AGENT_OFFLINE, message));
    };

    let targets = job.targets().into_iter();
    let names = targets.filter_map(|target| target.node).collect();
    let common = job.job.common();
    Ok(fleet.sites(&job.lane, common, cluster_uid, names).await?)
}

/// Returns the job that an earlier run of the same embedded command left unfinished.
///
/// A private lane is named after its job's digest, so a job in the same lane is the same command.
fn interrupted_job(jobs: &JobStore, lane: &QueueScope) -> Option<Arc<JobView>> {
    if lane.is_shared() {
        return None;
    }
    let now = Timestamp::now();
    jobs.running().into_iter().find(|view| {
        let job = view.record();
        job.lane == *lane && !job.is_canceled() && !job.is_closing && job.last_deadline() > now
    })
}

/// Resumes an interrupted job, which failures may have paused.
async fn resume_interrupted(jobs: &JobStore, view: &JobView, caller: &Caller) -> Result<(), Error> {
    if view.record().pause().is_some() {
        jobs.refresh_tasks(view).await?;
        let actions = actions_on_repeat(&view.record(), &view.tasks());
        let steers: Vec<_> = actions.iter().map(|action| caller.steer(*action)).collect();
        let add_steers = |job: &mut JobRecord| {
            for steer in &steers {
                job.steer(steer.clone());
            }
        };
        jobs.change(&view.id, add_steers).await?;
    }
    resume_embedded(jobs, view).await
}

/// Gives an embedded job its full time again, and ends the attempts of its earlier command
/// without waiting for their claims to expire.
pub(super) async fn resume_embedded(jobs: &JobStore, view: &JobView) -> Result<(), Error> {
    let extend_deadline = |job: &mut JobRecord| {
        let now = Timestamp::now();
        job.deadline = JobRecord::deadline_of(&job.job, now);
        job.resumed = job.has_windows().then_some(now);
    };
    jobs.change(&view.id, extend_deadline).await?;
    jobs.apply_to_stored(view, &Input::Restart, |_| true).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offload::assert_offloaded;

    #[test]
    fn parsing_and_hashing_a_job_do_not_block_the_runtime() {
        let job = assert_offloaded(parse_job(b"{apiVersion: muster/v1, kind: Nodes}")).unwrap();
        let job = Arc::new(job);
        assert_eq!(assert_offloaded(digest(&job)), job.digest());
    }
}
