//! The requests `upload` and `download`, and reading a job that was uploaded in parts.

use std::fmt::Display;
use std::sync::Arc;

use muster_messages::access::UserRole;
use muster_messages::api::audit::AuditTarget;
use muster_messages::api::{ApiError, CLUSTER_HEADER};
use muster_messages::failure::Code;
use muster_messages::inventory::MOST_HOSTS;
use muster_messages::job::Job;
use muster_messages::transfer::{PART_BYTES, PartId, Transfer, Unpacker};
use muster_messages::value::ClusterName;
use muster_messages::{document, manifest, wire};
use serde_json::Value;
use serde_json::value::RawValue;

use super::caller::Caller;
use super::context::ApiContext;
use super::request::Request;
use super::requested_job::is_task_in_scope;
use super::right::Right;
use crate::error::invalid;
use crate::offload::offload;
use crate::store::Owner;

/// Stores one part that the client has packed itself, or encrypts and stores manifests.
pub(super) async fn upload(api: &ApiContext, request: &Request<'_>) -> Result<Vec<u8>, ApiError> {
    let caller = &request.caller;
    if let Some(id) = request.transfer.part {
        let id: PartId = document::read(id.as_bytes())?;
        let bytes = request.body.to_vec();
        match &caller.verified {
            Some(user) => {
                let owner = Owner::User(user.name.clone());
                api.transfers.put_owned(&id, bytes, &owner).await?;
            }
            None => api.transfers.put(&id, bytes).await?,
        }
        return Ok(wire::json(&id));
    }

    let cluster = match request.transfer.cluster {
        Some(name) => name
            .parse::<ClusterName>()
            .map_err(|error| invalid(CLUSTER_HEADER, error.to_string()))?,
        None => ClusterName::default(),
    };
    caller.require_role(UserRole::Admin, "uploading manifests")?;
    caller.require_cluster(&cluster)?;
    caller.require_target(&AuditTarget::new(&cluster, None))?;

    let objects = read_manifests(request.body).await?;
    let lane = caller.lane()?;
    let upload = api.sealer.seal(objects, &lane, &cluster).await?;
    Ok(wire::json(&upload))
}

async fn read_manifests(body: &[u8]) -> Result<Arc<[Value]>, ApiError> {
    let body = body.to_vec();
    let objects = offload(move || manifest::read(&body)).await;
    Ok(objects.map_err(|problem| vec![problem])?.into())
}

/// Returns the bytes of one part.
pub(super) async fn download(api: &ApiContext, request: &Request<'_>) -> Result<Vec<u8>, ApiError> {
    read_part(api, &request.caller, &request.parse()?).await
}

async fn read_part(api: &ApiContext, caller: &Caller, id: &PartId) -> Result<Vec<u8>, ApiError> {
    let Some((bytes, owner)) = api.transfers.get_with_owner(id).await? else {
        let message = "there is no such part; it may have expired, so run the job again";
        return Err(ApiError::new(Code::REQUEST_NOT_FOUND, message));
    };
    require_access(api, caller, owner).await?;
    Ok(bytes)
}

/// Fails unless a part is the output of a task in the caller's scope, or the caller's own upload.
///
/// An upload may be a job with its secrets, so only an admin may read those of other users.
async fn require_access(
    api: &ApiContext,
    caller: &Caller,
    owner: Option<Owner>,
) -> Result<(), ApiError> {
    let Some(user) = caller.verified.as_ref().filter(|it| !it.has_all_rights()) else {
        return Ok(());
    };

    match owner {
        Some(Owner::User(name)) if name == user.name => Ok(()),
        Some(Owner::Task(task)) => {
            let view = api.jobs.find_job_of(&task).await?;
            if view.is_some_and(|view| is_task_in_scope(&view, task.target, &user.scope)) {
                return Ok(());
            }
            Err(caller.forbid(Right::Unnamed, "this output"))
        }
        _ => Err(caller.forbid(Right::Everything, "another user's upload")),
    }
}

/// Reads and checks a job that was too large for one message.
pub(super) async fn read_job(api: &ApiContext, request: &Request<'_>) -> Result<Job, ApiError> {
    let upload: Transfer = document::read(request.body)?;
    if upload.parts > (manifest::LARGEST / PART_BYTES) as u64 {
        return Err(unreadable("it is larger than 64 MiB"));
    }

    let mut reader = JobReader::default();
    for id in upload.part_ids() {
        let part = read_part(api, &request.caller, &id).await?;
        reader = reader.feed(part).await?;
    }
    offload(move || reader.finish(&upload)).await
}

/// Assembles a job from the records of a transfer: the job with its first host, and then each
/// further host, and each further site's credential as `[SITE, CREDENTIAL]`.
#[derive(Default)]
struct JobReader {
    unpacker: Unpacker,
    job: Option<Job>,
}

impl JobReader {
    async fn feed(mut self, part: Vec<u8>) -> Result<Self, ApiError> {
        offload(move || {
            self.unpack(&part)?;
            Ok(self)
        })
        .await
    }

    fn unpack(&mut self, part: &[u8]) -> Result<(), ApiError> {
        let records: Vec<Box<RawValue>> = self.unpacker.feed(part).map_err(unreadable)?;
        for record in records {
            self.add_record(record.get().as_bytes())?;
        }
        Ok(())
    }

    fn add_record(&mut self, record: &[u8]) -> Result<(), ApiError> {
        let Some(job) = &mut self.job else {
            self.job = Some(Job::parse(record)?);
            return Ok(());
        };
        if record.starts_with(b"[") {
            let (site, credential) = serde_json::from_slice(record).map_err(unreadable)?;
            job.common_mut().sealed_credentials.insert(site, credential);
            return Ok(());
        }
        match job.hosts_mut() {
            Some(hosts) if hosts.len() < MOST_HOSTS => hosts.push(document::read(record)?),
            _ => return Err(unreadable("it has too many hosts")),
        }
        Ok(())
    }

    fn finish(self, upload: &Transfer) -> Result<Job, ApiError> {
        self.unpacker.verify(upload).map_err(unreadable)?;
        let job = self.job.ok_or_else(|| unreadable("it is empty"))?;

        let problems = job.problems();
        if !problems.is_empty() {
            return Err(problems.into());
        }
        Ok(job)
    }
}

fn unreadable(cause: impl Display) -> ApiError {
    let message = format!("the uploaded job can't be read: {cause}");
    ApiError::new(Code::REQUEST_INVALID, message)
}

#[cfg(test)]
mod tests {
    use muster_messages::job::JobKind;
    use muster_messages::transfer::Packer;
    use muster_messages::value::TransferId;

    use super::*;
    use crate::offload::assert_offloaded;

    #[test]
    fn reading_manifests_does_not_block_the_runtime() {
        let manifest = b"{apiVersion: v1, kind: Namespace, metadata: {name: shop}}";
        assert_eq!(assert_offloaded(read_manifests(manifest)).unwrap().len(), 1);
    }

    #[test]
    fn unpacking_a_job_does_not_block_the_runtime() {
        let job = Job::example(&JobKind::Join).unwrap();
        let mut packer = Packer::new(TransferId::of("a test"));
        assert!(packer.push(&job).is_empty());
        let ((_, part), upload) = packer.finish();

        let reader = assert_offloaded(JobReader::default().feed(part)).unwrap();
        assert_eq!(reader.finish(&upload).unwrap(), job);
    }
}
