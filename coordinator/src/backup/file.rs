//! A backup's file: JSON lines in gzip, whose checksum shows a file that is damaged or cut short.
//!
//! The first line is a [`Header`], and each further one is an [`Item`].

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use muster_messages::api::audit::AuditEntry;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// A line has room for the largest message that NATS can be set to allow, in Base64.
const MAX_LINE_BYTES: u64 = 96 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    muster_backup: u32,
    created: Timestamp,
    #[serde(default)]
    source: Option<StoreKind>,
}

/// Whose store a backup is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StoreKind {
    /// That of a state directory.
    Embedded,
    /// That of a service.
    Service,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Item {
    /// A key of the store, with its value in Base64. A key that was deleted has an empty one. If a
    /// key comes again, its last value counts.
    Record {
        key: String,
        value: String,
    },
    Audit(Box<AuditEntry>),
}

impl Item {
    pub(super) fn record(key: &str, value: &[u8]) -> Self {
        Self::Record {
            key: key.to_owned(),
            value: BASE64_STANDARD.encode(value),
        }
    }
}

/// Returns the bytes of a record's value.
pub(super) fn decode_value(value: &str) -> io::Result<Vec<u8>> {
    BASE64_STANDARD.decode(value).map_err(unusable)
}

pub(super) struct Writer<W: Write>(BufWriter<GzEncoder<W>>);

impl<W: Write> Writer<W> {
    pub(super) fn new(file: W, created: Timestamp, source: StoreKind) -> io::Result<Self> {
        let mut writer = Self(BufWriter::new(GzEncoder::new(file, Compression::fast())));
        writer.write(&Header {
            muster_backup: VERSION,
            created,
            source: Some(source),
        })?;
        Ok(writer)
    }

    pub(super) fn write(&mut self, line: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, line)?;
        self.0.write_all(b"\n")
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.finish()?.flush()
    }
}

/// Yields a backup's items. Only one that has reached its end without an error is known to be whole.
pub(super) struct Reader<R> {
    pub(super) created: Timestamp,
    pub(super) source: Option<StoreKind>,
    lines: BufReader<GzDecoder<R>>,
}

impl<R: Read> Reader<R> {
    pub(super) fn new(file: R) -> io::Result<Self> {
        let mut lines = BufReader::new(GzDecoder::new(file));
        let header: Header = match read_line(&mut lines) {
            Ok(Some(header)) => header,
            Err(error) if error.kind() != ErrorKind::InvalidData => return Err(error),
            _ => {
                return Err(io::Error::other(
                    "it is not a Muster backup; pass the file with the store, not the one with the keys",
                ));
            }
        };
        if header.muster_backup != VERSION {
            return Err(io::Error::other(
                "a newer version of Muster has made this backup; restore it with that version",
            ));
        }
        Ok(Self {
            created: header.created,
            source: header.source,
            lines,
        })
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        read_line(&mut self.lines).transpose()
    }
}

fn read_line<T: DeserializeOwned>(lines: &mut impl BufRead) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    match lines.take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
        Ok(0) => Ok(None),
        Ok(_) => serde_json::from_slice(&line).map(Some).map_err(unusable),
        Err(error) if error.raw_os_error().is_some() => Err(error),
        Err(error) => Err(unusable(error)),
    }
}

fn unusable(cause: impl std::fmt::Display) -> io::Error {
    let message = format!("this backup is damaged or cut short ({cause}); use another copy");
    io::Error::new(ErrorKind::InvalidData, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &[u8]) -> io::Result<Vec<Item>> {
        Reader::new(file)?.collect()
    }

    #[test]
    fn a_file_that_is_cut_or_changed_anywhere_is_refused_or_gives_the_same_items() {
        let items = [
            Item::record("host.a", b"\x01value"),
            Item::record("pin.b", b""),
        ];
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file, Timestamp::UNIX_EPOCH, StoreKind::Service).unwrap();
        items.iter().for_each(|item| writer.write(item).unwrap());
        writer.finish().unwrap();
        assert_eq!(read(&file).unwrap(), items);

        let mut random = fastrand::Rng::with_seed(1);
        for position in 0..file.len() {
            assert!(read(&file[..position]).is_err(), "cut at {position}");

            let mut changed = file.clone();
            changed[position] ^= random.u8(1..);
            assert!(
                read(&changed).ok().is_none_or(|read| read == items),
                "changed at {position}"
            );
        }
    }
}
