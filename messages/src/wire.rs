//! Encodes the messages between the coordinator and agents, and the values in the store.
//!
//! Each is a version byte followed by MessagePack, in which structs have named fields.
//!
//! An optional field can be added within a version, since readers skip fields that they do not
//! know. A field that an agent must not skip needs a [`Feature`](crate::job::Feature).

use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u8 = 1;

/// Bytes that this build can't read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The first byte is not a version that this build knows.
    #[error(
        "the message is not in format {VERSION}; if a newer version of Muster wrote it, upgrade \
         this program"
    )]
    Version,
    /// The rest does not have the expected shape.
    #[error("the message is malformed: {0}")]
    Shape(String),
}

/// Encodes one of Muster's messages.
pub fn encode<T: Serialize>(message: &T) -> Vec<u8> {
    let mut bytes = vec![VERSION];
    rmp_serde::encode::write_named(&mut bytes, message).expect("Muster's messages are plain data");
    bytes
}

/// Decodes what [`encode`] made.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let body = bytes.strip_prefix(&[VERSION]).ok_or(DecodeError::Version)?;
    rmp_serde::from_slice(body).map_err(|error| DecodeError::Shape(error.to_string()))
}

/// Encodes one of Muster's messages as JSON, for users.
pub fn json<T: Serialize>(message: &T) -> Vec<u8> {
    serde_json::to_vec(message).expect("Muster's messages are plain data")
}

/// Returns the SHA-256 of `bytes`, in hex.
pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}
