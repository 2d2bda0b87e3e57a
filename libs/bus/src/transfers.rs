//! The stream that holds transfers for a while. Only coordinators use it; everyone else asks them.

use std::time::Duration;

use async_nats::jetstream::stream::{self, LastRawMessageErrorKind};
use muster_messages::subject::{self, TRANSFER_STREAM};
use muster_messages::transfer::{Packer, Part, PartId, Transfer};
use muster_messages::value::TransferId;
use serde::Serialize;

use crate::{Bus, During, Error, KeyError, Storage};

impl Bus {
    /// Makes the stream of transfers, if it is not there.
    pub async fn ensure_transfer_stream(&self, storage: Storage) -> Result<(), Error> {
        let config = stream::Config {
            name: TRANSFER_STREAM.to_owned(),
            subjects: vec![subject::TRANSFERS.to_owned()],
            discard: stream::DiscardPolicy::New,
            max_age: Duration::from_secs(24 * 3600),
            // It may not be longer than the age.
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

    /// Reads a part, unless it has expired.
    pub async fn part(&self, id: &PartId) -> Result<Option<Vec<u8>>, Error> {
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
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            found => Ok(Some(found.during(OPERATION)?.payload.into())),
        }
    }
}

/// Makes a transfer of records, with each part encrypted to a public key.
pub fn seal_parts(
    key: &str,
    id: TransferId,
    records: &[impl Serialize],
) -> Result<(Vec<Part>, Transfer), KeyError> {
    let mut packer = Packer::new(id);
    let parts: Vec<_> = records
        .iter()
        .flat_map(|record| packer.push(record))
        .collect();
    let (last, whole) = packer.finish();
    let seal = |(id, bytes): Part| Ok((id, crate::sealing::seal_bytes(key, &bytes)?));
    Ok((
        parts
            .into_iter()
            .chain([last])
            .map(seal)
            .collect::<Result<_, KeyError>>()?,
        whole,
    ))
}
