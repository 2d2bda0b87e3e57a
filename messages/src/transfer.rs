//! Transfers carry data that is too large for one NATS message, such as manifests and logs.
//!
//! A transfer is a sequence of records as JSON lines, cut into parts that are each compressed with
//! gzip.
//!
//! The parts in order are one valid gzip file, so any client can read them.

use std::io::{Read as _, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use ring::digest::{Context, SHA256};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::value::TransferId;

/// The size of a part before compression. Encrypted and in base64, it still fits a NATS message.
pub const PART_BYTES: usize = 384 * 1024;
/// The size limit for one record. The API server accepts no larger object.
const LONGEST_RECORD: usize = 8 << 20;

/// A whole transfer, as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Transfer {
    /// Its id.
    pub transfer: TransferId,
    /// How many parts it has. They count from 0.
    pub parts: u64,
    /// The SHA-256 of its lines, in hex.
    pub sha256: String,
}

/// Identifies one part of a transfer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartId {
    /// The transfer's id.
    pub transfer: TransferId,
    /// The part's position, from 0.
    pub part: u64,
}

impl Transfer {
    /// Returns the ids of the parts, in order.
    pub fn part_ids(&self) -> impl Iterator<Item = PartId> {
        (0..self.parts).map(|part| PartId {
            transfer: self.transfer.clone(),
            part,
        })
    }
}

impl Read for Transfer {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let transfer = fields.required("transfer");
            let parts = fields.required("parts");
            let sha256 = fields.required("sha256");
            Some(Self {
                transfer: transfer?,
                parts: parts?,
                sha256: sha256?,
            })
        })
    }
}

impl Read for PartId {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                part: fields.or_default("part"),
                transfer: fields.required("transfer")?,
            })
        })
    }
}

/// A part's id and its compressed bytes.
pub type Part = (PartId, Vec<u8>);

/// Turns records into parts.
pub struct Packer {
    next: PartId,
    lines: Vec<u8>,
    digest: Context,
}

impl Packer {
    /// Starts a transfer that has no record yet.
    pub fn new(transfer: TransferId) -> Self {
        Self {
            next: PartId { transfer, part: 0 },
            lines: Vec::new(),
            digest: Context::new(&SHA256),
        }
    }

    /// Adds a record, and returns the parts that are now full.
    #[must_use]
    pub fn push(&mut self, record: &impl Serialize) -> Vec<Part> {
        self.lines.extend(crate::wire::json(record));
        self.lines.push(b'\n');
        (0..self.lines.len() / PART_BYTES)
            .map(|_| self.cut(PART_BYTES))
            .collect()
    }

    /// Ends the transfer, and returns its last part and its description.
    pub fn finish(mut self) -> (Part, Transfer) {
        let last = self.cut(self.lines.len());
        let whole = Transfer {
            transfer: self.next.transfer,
            parts: self.next.part,
            sha256: hex::encode(self.digest.finish()),
        };
        (last, whole)
    }

    /// Compresses the first `length` pending bytes into the next part.
    fn cut(&mut self, length: usize) -> Part {
        self.digest.update(&self.lines[..length]);
        let part = compress_part(&self.lines[..length]);
        self.lines.drain(..length);

        let id = self.next.clone();
        self.next.part += 1;
        (id, part)
    }
}

/// Compresses up to [`PART_BYTES`] into one part.
pub fn compress_part(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    encoder
        .write_all(bytes)
        .and_then(|()| encoder.finish())
        .expect("memory can be written")
}

/// Returns the content of one part, unless it is longer than [`PART_BYTES`].
pub fn decompress_part(part: &[u8]) -> Result<Vec<u8>, Damage> {
    let mut bytes = Vec::new();
    GzDecoder::new(part)
        .take(PART_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|_| Damage("a part is not gzip"))?;
    if bytes.len() > PART_BYTES {
        return Err(TOO_LONG);
    }
    Ok(bytes)
}

const TOO_LONG: Damage = Damage("a part or a record is too long");

/// The error for parts that differ from what was sent.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the transfer is damaged: {0}")]
pub struct Damage(&'static str);

/// Turns parts back into records, in bounded memory.
pub struct Unpacker {
    lines: Vec<u8>,
    digest: Context,
}

impl Default for Unpacker {
    fn default() -> Self {
        Self {
            lines: Vec::new(),
            digest: Context::new(&SHA256),
        }
    }
}

impl Unpacker {
    /// Reads the next part, and returns the records that end in it.
    ///
    /// The records are not known to be intact until [`Unpacker::verify`] succeeds.
    pub fn feed<T: DeserializeOwned>(&mut self, part: &[u8]) -> Result<Vec<T>, Damage> {
        let bytes = decompress_part(part)?;
        self.digest.update(&bytes);
        self.lines.extend(bytes);
        if self.lines.len() > LONGEST_RECORD {
            return Err(TOO_LONG);
        }

        let end = self
            .lines
            .iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |last| last + 1);
        let records = serde_json::Deserializer::from_slice(&self.lines[..end])
            .into_iter()
            .collect::<Result<_, _>>();
        self.lines.drain(..end);
        records.map_err(|_| Damage("a record is malformed"))
    }

    /// Checks that all of `whole` was fed.
    pub fn verify(self, whole: &Transfer) -> Result<(), Damage> {
        if hex::encode(self.digest.finish()) != whole.sha256 {
            return Err(Damage("its checksum does not match"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack<'a>(
        parts: impl IntoIterator<Item = &'a Part>,
        whole: &Transfer,
    ) -> Result<Vec<String>, Damage> {
        let mut unpacker = Unpacker::default();
        let records = parts
            .into_iter()
            .map(|(_, part)| unpacker.feed(part))
            .collect::<Result<Vec<Vec<String>>, _>>()?;
        unpacker.verify(whole).map(|()| records.concat())
    }

    #[test]
    fn records_of_any_size_come_back_and_a_lost_or_oversized_part_is_noticed() {
        let records = [
            "a".repeat(PART_BYTES - 3),
            String::new(),
            "é\n".repeat(PART_BYTES),
            "z".to_owned(),
        ];
        let mut packer = Packer::new(TransferId::of(1));
        let mut parts: Vec<_> = records
            .iter()
            .flat_map(|record| packer.push(record))
            .collect();
        let (last, whole) = packer.finish();
        parts.push(last);
        assert_eq!(
            (whole.parts, unpack(&parts, &whole).unwrap()),
            (6, records.to_vec())
        );
        assert_eq!(
            unpack(&parts[1..], &whole),
            Err(Damage("its checksum does not match"))
        );

        let mut bomb = GzEncoder::new(Vec::new(), Compression::fast());
        bomb.write_all(&vec![b' '; 2 * PART_BYTES]).unwrap();
        assert_eq!(
            Unpacker::default().feed::<String>(&bomb.finish().unwrap()),
            Err(Damage("a part or a record is too long"))
        );
    }
}
