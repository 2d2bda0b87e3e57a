//! Uploads and downloads. Manifests are encrypted before they are stored.

use async_nats::HeaderMap;
use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::api::{ApiError, CLUSTER_HEADER, PART_HEADER};
use muster_messages::document::{self, Problem};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::inventory::MOST_HOSTS;
use muster_messages::job::{Apply, Job};
use muster_messages::task::{Attempt, Lane, Queue, Role};
use muster_messages::transfer::{PART_BYTES, PartId, Transfer, Unpacker};
use muster_messages::value::{ClusterName, TransferId};
use muster_messages::{manifest, wire};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Shared;
use crate::admit::{header, lane};
use crate::api::unavailable;

impl Shared {
    pub(crate) async fn upload(
        &self,
        body: &[u8],
        headers: Option<&HeaderMap>,
    ) -> Result<Vec<u8>, ApiError> {
        if let Some(id) = header(headers, PART_HEADER) {
            let id: PartId = document::read(id.as_bytes())?;
            return self
                .bus
                .keep_part(&id, body.to_vec())
                .await
                .map(|()| wire::json(&id))
                .map_err(unavailable);
        }
        let named = header(headers, CLUSTER_HEADER)
            .map(|name| name.parse::<ClusterName>())
            .transpose();
        let cluster = named
            .map_err(|error| vec![Problem::new(CLUSTER_HEADER, error.to_string())])?
            .unwrap_or_default();
        let objects = manifest::read(body).map_err(|problem| vec![problem])?;
        Ok(wire::json(
            &self.seal(&objects, &lane(headers)?, &cluster).await?,
        ))
    }

    pub(crate) async fn download(&self, id: &PartId) -> Result<Vec<u8>, ApiError> {
        let gone = || {
            ApiError::new(
                Code::REQUEST_NOT_FOUND,
                "there is no such part; it may have expired, so run the job again",
            )
        };
        self.bus
            .part(id)
            .await
            .map_err(unavailable)?
            .ok_or_else(gone)
    }

    /// Reads a job that was too large for one message.
    pub(crate) async fn uploaded_job(&self, whole: &Transfer) -> Result<Job, ApiError> {
        let invalid = |cause: String| {
            ApiError::new(
                Code::REQUEST_INVALID,
                format!("the uploaded job can't be read: {cause}"),
            )
        };
        if whole.parts > (manifest::LARGEST / PART_BYTES) as u64 {
            return Err(invalid("it is larger than 64 MiB".into()));
        }
        let (mut unpacker, mut job) = (Unpacker::default(), None::<Job>);
        for id in whole.part_ids() {
            for record in unpacker
                .feed::<Box<RawValue>>(&self.download(&id).await?)
                .map_err(|damage| invalid(damage.to_string()))?
            {
                match job.as_mut().map(Job::hosts_mut) {
                    None => job = Some(Job::parse(record.get().as_bytes())?),
                    Some(Some(hosts)) if hosts.len() < MOST_HOSTS => {
                        hosts.push(document::read(record.get().as_bytes())?)
                    }
                    Some(_) => return Err(invalid("it has more hosts than it may".into())),
                }
            }
        }
        unpacker
            .verify(whole)
            .map_err(|damage| invalid(damage.to_string()))?;
        let job = job.ok_or_else(|| invalid("it is empty".into()))?;
        Some(job.problems())
            .filter(|problems| !problems.is_empty())
            .map_or(Ok(job), |problems| Err(problems.into()))
    }

    /// Moves a job's own manifests into uploads.
    pub(crate) async fn seal_manifests(
        &self,
        apply: &mut Apply,
        lane: &Lane,
    ) -> Result<(), ApiError> {
        let objects = apply.objects().map_err(|problem| vec![problem])?;
        if apply.manifests.take().is_some() {
            for cluster in apply.agents() {
                let upload = self.seal(&objects, lane, &cluster).await?;
                apply.uploads.entry(cluster).or_default().push(upload);
            }
        }
        Ok(())
    }

    async fn seal(
        &self,
        objects: &[Value],
        lane: &Lane,
        cluster: &ClusterName,
    ) -> Result<Transfer, ApiError> {
        let key = self.presence.sealing_key(&Queue {
            lane: lane.clone(),
            role: Role::Cluster(cluster.clone()),
        });
        let id = TransferId::of(uuid::Uuid::now_v7());
        let (parts, whole) = key.and_then(|key| muster_bus::seal_parts(&key, id, objects).ok()).ok_or_else(|| {
            let message = format!(
                "manifests are encrypted to cluster {cluster}, which has no agent online, or agents with different keys"
            );
            ApiError::new(Code::AGENT_OFFLINE, message)
        })?;
        let keep = |(id, bytes)| async move { self.bus.keep_part(&id, bytes).await };
        stream::iter(parts)
            .map(Ok)
            .try_for_each_concurrent(8, keep)
            .await
            .map(|()| whole)
            .map_err(unavailable)
    }

    /// Stores a part of an attempt's output, within what its job can need.
    pub(crate) async fn keep_output(
        &self,
        job: &Job,
        attempt: &Attempt,
        part: u64,
        bytes: Vec<u8>,
    ) -> Result<(), Failure> {
        let most = match job {
            Job::Logs(logs) => logs.settings.most_of_a_target().0,
            Job::Apply(_) => manifest::LARGEST as u64,
            _ => 0,
        };
        // JSON can take six bytes for one.
        if most == 0 || part > 16 + most * 6 / PART_BYTES as u64 {
            return Err(Failure::new(
                Code::TRANSFER_LOST,
                "the output is longer than the job allows",
                "ask for less",
            ));
        }
        let kept = self
            .bus
            .keep_part(
                &PartId {
                    transfer: TransferId::of(attempt),
                    part,
                },
                bytes,
            )
            .await;
        kept.map_err(|error| {
            Failure::new(
                Code::STORE_UNAVAILABLE,
                describe(&error),
                "check that NATS has room, and run the job again",
            )
        })
    }
}
