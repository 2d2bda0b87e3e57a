//! Uploads and downloads what does not fit one NATS message.

use std::collections::BTreeMap;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_messages::api::{PART_HEADER, RequestKind};
use muster_messages::job::Job;
use muster_messages::transfer::{
    PART_BYTES, Packer, Part, PartId, Transfer, Unpacker, compress_part,
};
use muster_messages::value::{ClusterName, TransferId};
use serde::de::DeserializeOwned;

use crate::client::Client;
use crate::decoded::Decoded;
use crate::error::{Error, Result};
use crate::request::Request;

/// The most hosts that fit one NATS message, if each has an RSA host key.
const HOSTS_PER_MESSAGE: usize = 500;
/// The most bytes of encrypted SSH credentials that fit one message beside those hosts.
const CREDENTIAL_BYTES_PER_MESSAGE: usize = 512 * 1024;
const CONCURRENT_PARTS: usize = 4;

impl Client {
    /// Moves a job's manifests into uploads, one for each of its clusters. Other jobs are unchanged.
    ///
    /// Each upload is encrypted to the key that `sealing_key` returns for that cluster's agents.
    pub async fn upload_manifests(
        &self,
        job: &mut Job,
        sealing_key: impl Fn(&ClusterName) -> Result<String>,
    ) -> Result<()> {
        let Job::Apply(apply) = job else {
            return Ok(());
        };
        let objects = apply.objects().map_err(Error::InvalidManifests)?;
        if apply.manifests.take().is_none() {
            return Ok(());
        }

        for cluster in apply.agents() {
            let key = sealing_key(&cluster)?;
            let (parts, transfer) = muster_bus::seal_parts(&key, new_transfer_id(), &objects)?;
            self.upload(parts).await?;
            apply.uploads.entry(cluster).or_default().push(transfer);
        }
        Ok(())
    }

    /// Uploads the content of a file, and returns the upload's ID and its number of parts.
    pub async fn upload_file(&self, content: &[u8]) -> Result<(TransferId, u64)> {
        let transfer = new_transfer_id();
        let chunks = content.chunks(PART_BYTES);
        let count = chunks.len() as u64;

        let parts = chunks.zip(0..).map(|(chunk, part)| {
            let transfer = transfer.clone();
            (PartId { transfer, part }, compress_part(chunk))
        });
        self.upload(parts).await?;
        Ok((transfer, count))
    }

    /// Downloads a transfer, and yields its records in batches.
    ///
    /// The checksum is verified last, so the records are genuine only if the stream ends without
    /// an error.
    pub fn download<T>(&self, transfer: &Transfer) -> BoxStream<'static, Result<Decoded<Vec<T>>>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let download = Download {
            parts: self.download_parts(transfer),
            unpacker: Unpacker::default(),
            transfer: transfer.clone(),
        };
        stream::try_unfold(download, Download::next_batch).boxed()
    }

    /// Uploads a job whose hosts or credentials do not fit one message. Returns `None` for any other.
    pub(crate) async fn upload_if_large(&self, job: &Job) -> Result<Option<Transfer>> {
        let mut head = job.clone();
        let other_hosts = match head.hosts_mut() {
            Some(hosts) if hosts.len() > HOSTS_PER_MESSAGE => hosts.split_off(1),
            _ => Vec::new(),
        };
        let all_credentials = &mut head.common_mut().sealed_credentials;
        let bytes: usize = all_credentials.values().map(String::len).sum();
        let credentials = if bytes > CREDENTIAL_BYTES_PER_MESSAGE {
            std::mem::take(all_credentials)
        } else {
            BTreeMap::new()
        };
        if other_hosts.is_empty() && credentials.is_empty() {
            return Ok(None);
        }

        let mut packer = Packer::new(new_transfer_id());
        let mut parts = packer.push(&head);
        for host in &other_hosts {
            parts.extend(packer.push(host));
        }
        for site_and_credential in &credentials {
            parts.extend(packer.push(&site_and_credential));
        }
        let (last_part, transfer) = packer.finish();
        parts.push(last_part);

        self.upload(parts).await?;
        Ok(Some(transfer))
    }

    /// Uploads parts as they are.
    pub async fn upload(&self, parts: impl IntoIterator<Item = Part>) -> Result<()> {
        stream::iter(parts)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_PARTS, |part| self.upload_part(part))
            .await
    }

    async fn upload_part(&self, (id, bytes): Part) -> Result<()> {
        let request = Request::with_bytes(RequestKind::Upload, bytes)
            .header(PART_HEADER, &serde_json::json!(id).to_string())
            .slow();

        self.send(&request).await?;
        Ok(())
    }

    fn download_parts(&self, transfer: &Transfer) -> BoxStream<'static, Result<Vec<u8>>> {
        let client = self.clone();
        let ids: Vec<_> = transfer.part_ids().collect();

        let downloads = stream::iter(ids).map(move |id| {
            let client = client.clone();
            let request = Request::new(RequestKind::Download, &id).slow();
            async move { client.send(&request).await }
        });
        downloads.buffered(CONCURRENT_PARTS).boxed()
    }
}

/// A download in progress.
struct Download {
    parts: BoxStream<'static, Result<Vec<u8>>>,
    unpacker: Unpacker,
    transfer: Transfer,
}

impl Download {
    /// Returns the records that end in the next part, or `None` after a verified last part.
    async fn next_batch<T: DeserializeOwned>(mut self) -> Result<Option<(Decoded<Vec<T>>, Self)>> {
        let Some(part) = self.parts.try_next().await? else {
            let verified = self.unpacker.verify(&self.transfer);
            return verified.map(|()| None).map_err(Error::DamagedTransfer);
        };

        let records = self.unpacker.feed(&part).map_err(Error::DamagedTransfer)?;
        Ok(Some((Decoded::from_items(&records), self)))
    }
}

fn new_transfer_id() -> TransferId {
    TransferId::of(uuid::Uuid::now_v7())
}
