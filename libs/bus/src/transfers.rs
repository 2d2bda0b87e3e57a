//! The stream that holds transfers for a while. Only coordinators use it; everyone else asks them.

use std::time::{Duration, SystemTime};

use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind, RawMessageErrorKind};
use muster_messages::subject::{self, TRANSFER_STREAM};
use muster_messages::transfer::{Packer, Part, PartId, Transfer};
use muster_messages::value::TransferId;
use serde::Serialize;

use crate::connection::Bus;
use crate::error::{During, Error, KeyError};
use crate::sealing::seal_bytes;
use crate::storage::Storage;

/// How long a part is kept, unless [`Storage::keep_transfers`] says otherwise.
const DEFAULT_MAX_AGE: Duration = Duration::from_secs(24 * 3600);

const OWNER_HEADER: &str = "Muster-Owner";

impl Bus {
    /// Creates the stream of transfers, if it does not exist.
    pub async fn ensure_transfer_stream(&self, storage: Storage) -> Result<(), Error> {
        let config = stream::Config {
            name: TRANSFER_STREAM.to_owned(),
            subjects: vec![subject::TRANSFERS.to_owned()],
            discard: stream::DiscardPolicy::New,
            max_age: DEFAULT_MAX_AGE,
            // The server refuses a window that is longer than `max_age`, which users can shorten.
            duplicate_window: Duration::from_secs(1),
            ..stream::Config::default()
        };
        self.ensure_stream(config, storage).await
    }

    /// Stores a part, unless it is there already.
    pub async fn keep_part(&self, id: &PartId, bytes: Vec<u8>) -> Result<(), Error> {
        self.publish_once(subject::part(id), bytes)
            .await
            .during("store a part of a transfer")
    }

    /// Stores a part under the name of its owner.
    ///
    /// If the part is there already, it is replaced only if `replaces` accepts its owner.
    pub async fn keep_owned_part(
        &self,
        id: &PartId,
        bytes: Vec<u8>,
        owner: &str,
        replaces: impl Fn(Option<&str>) -> bool,
    ) -> Result<(), Error> {
        const OPERATION: &str = "store a part of a transfer";

        let message = PublishMessage::build()
            .payload(bytes.into())
            .header(OWNER_HEADER, owner);
        let first = message.clone().expected_last_subject_sequence(0);
        match self.publish_acknowledged(subject::part(id), first).await {
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => {}
            result => return result.during(OPERATION),
        }

        let stored = self.owned_part(id).await?;
        if stored.is_none_or(|(_, owner)| replaces(owner.as_deref())) {
            let published = self.publish_acknowledged(subject::part(id), message);
            published.await.during(OPERATION)?;
        }
        Ok(())
    }

    /// Reads a part. Returns `None` if it was never stored, or has expired.
    pub async fn part(&self, id: &PartId) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.owned_part(id).await?.map(|(bytes, _)| bytes))
    }

    /// Does the same as [`Bus::part`], and also returns the part's owner, if it has one.
    pub async fn owned_part(
        &self,
        id: &PartId,
    ) -> Result<Option<(Vec<u8>, Option<String>)>, Error> {
        Ok(self.stored_part(id).await?.map(|message| {
            let owner = message.headers.get(OWNER_HEADER).map(ToString::to_string);
            (message.payload.into(), owner)
        }))
    }

    async fn stored_part(&self, id: &PartId) -> Result<Option<StreamMessage>, Error> {
        const OPERATION: &str = "read a part of a transfer";

        let stream = self
            .jetstream()
            .get_stream_no_info(TRANSFER_STREAM)
            .await
            .during(OPERATION)?;
        match stream
            .get_last_raw_message_by_subject(&subject::part(id))
            .await
        {
            Ok(message) => Ok(Some(message)),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error).during(OPERATION),
        }
    }

    /// Returns how long a part is kept.
    pub async fn part_lifetime(&self) -> Result<Duration, Error> {
        let stream = self.jetstream().get_stream(TRANSFER_STREAM).await;
        let stream = stream.during("read the stream of transfers")?;
        Ok(stream.cached_info().config.max_age)
    }

    /// Stores a part again if it is older than `age`, so that it is kept for another lifetime.
    ///
    /// Returns whether the part exists.
    pub async fn refresh_part(&self, id: &PartId, age: Duration) -> Result<bool, Error> {
        let Some(stored) = self.stored_part(id).await? else {
            return Ok(false);
        };
        if stored.time + age > SystemTime::now() {
            return Ok(true);
        }

        let mut message = PublishMessage::build().payload(stored.payload);
        if let Some(owner) = stored.headers.get(OWNER_HEADER) {
            message = message.header(OWNER_HEADER, owner.clone());
        }
        let published = self.publish_acknowledged(subject::part(id), message);
        published.await.during("keep a part of a transfer")?;
        Ok(true)
    }

    /// Returns the first part of a transfer that was stored at or after the stream's position
    /// `from`, with its own position.
    pub async fn next_part(
        &self,
        transfer: &TransferId,
        from: u64,
    ) -> Result<Option<(u64, Part)>, Error> {
        const OPERATION: &str = "read the next part of a transfer";

        let stream = self.jetstream().get_stream_no_info(TRANSFER_STREAM).await;
        let stream = stream.during(OPERATION)?;
        let filter = subject::parts(transfer);
        let found = stream.get_first_raw_message_by_subject(&filter, from.max(1));
        let message = match found.await {
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => return Ok(None),
            result => result.during(OPERATION)?,
        };

        let number = message.subject.rsplit('.').next().unwrap_or_default();
        let id = PartId {
            transfer: transfer.clone(),
            part: number.parse().during(OPERATION)?,
        };
        Ok(Some((message.sequence, (id, message.payload.into()))))
    }
}

/// Packs records into a transfer, and encrypts each of its parts to a public key.
pub fn seal_parts(
    key: &str,
    id: TransferId,
    records: &[impl Serialize],
) -> Result<(Vec<Part>, Transfer), KeyError> {
    let mut packer = Packer::new(id);
    let mut parts = Vec::new();
    for record in records {
        parts.extend(packer.push(record));
    }
    let (last_part, transfer) = packer.finish();
    parts.push(last_part);

    for (_, bytes) in &mut parts {
        *bytes = seal_bytes(key, bytes)?;
    }
    Ok((parts, transfer))
}
