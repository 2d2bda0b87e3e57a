//! The requests `upload` and `download`, and reading a job that was uploaded in parts.

use std::fmt::Display;
use std::sync::Arc;

use muster_messages::api::{ApiError, CLUSTER_HEADER};
use muster_messages::failure::Code;
use muster_messages::inventory::MOST_HOSTS;
use muster_messages::job::Job;
use muster_messages::transfer::{PART_BYTES, PartId, Transfer, Unpacker};
use muster_messages::value::ClusterName;
use muster_messages::{document, manifest, wire};
use serde_json::Value;
use serde_json::value::RawValue;

use super::context::ApiContext;
use super::request::Request;
use crate::error::invalid;
use crate::offload::offload;
use crate::store::Transfers;

/// Stores one part that the client has packed itself, or encrypts and stores manifests.
pub(super) async fn upload(api: &ApiContext, request: &Request<'_>) -> Result<Vec<u8>, ApiError> {
    if let Some(id) = request.transfer.part {
        let id: PartId = document::read(id.as_bytes())?;
        api.transfers.put(&id, request.body.to_vec()).await?;
        return Ok(wire::json(&id));
    }

    let cluster = match request.transfer.cluster {
        Some(name) => name
            .parse::<ClusterName>()
            .map_err(|error| invalid(CLUSTER_HEADER, error.to_string()))?,
        None => ClusterName::default(),
    };
    let objects = read_manifests(request.body).await?;
    let lane = request.caller.lane()?;
    let upload = api.sealer.seal(objects, &lane, &cluster).await?;
    Ok(wire::json(&upload))
}

async fn read_manifests(body: &[u8]) -> Result<Arc<[Value]>, ApiError> {
    let body = body.to_vec();
    let objects = offload(move || manifest::read(&body)).await;
    Ok(objects.map_err(|problem| vec![problem])?.into())
}

/// Returns the bytes of one part.
pub(super) async fn download(transfers: &Transfers, id: &PartId) -> Result<Vec<u8>, ApiError> {
    transfers.get(id).await?.ok_or_else(|| {
        let message = "there is no such part; it may have expired, so run the job again";
        ApiError::new(Code::REQUEST_NOT_FOUND, message)
    })
}

/// Reads and checks a job that was too large for one message.
pub(super) async fn read_job(transfers: &Transfers, upload: &Transfer) -> Result<Job, ApiError> {
    if upload.parts > (manifest::LARGEST / PART_BYTES) as u64 {
        return Err(unreadable("it is larger than 64 MiB"));
    }

    let mut reader = JobReader::default();
    for id in upload.part_ids() {
        reader = reader.feed(download(transfers, &id).await?).await?;
    }
    let upload = upload.clone();
    offload(move || reader.finish(&upload)).await
}

/// Assembles a job from the records of a transfer: the job with its first host, and then each
/// further host.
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
