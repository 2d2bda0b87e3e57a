//! Encryption to a public key (a libsodium sealed box), for secrets that cross NATS.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crypto_box::aead::OsRng;
use crypto_box::{KEY_SIZE, PublicKey, SecretKey};
use muster_messages::cluster_op::ClusterAnswer;
use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::KeyError;

/// A private key that opens what [`seal`] encrypted to it. As text, it is in base64.
#[derive(Clone)]
pub struct SealingKey(SecretKey);

impl SealingKey {
    /// Generates a key that lives only in memory.
    pub fn ephemeral() -> Self {
        Self(SecretKey::generate(&mut OsRng))
    }

    /// Generates a key, and returns its text.
    pub fn generate() -> String {
        Self::ephemeral().private()
    }

    pub(crate) fn from_bytes(bytes: [u8; KEY_SIZE]) -> Self {
        Self(bytes.into())
    }

    /// Returns the text of the private key.
    pub fn private(&self) -> String {
        BASE64_STANDARD.encode(self.0.to_bytes())
    }

    /// Returns the public key, in the form that [`seal`] takes.
    pub fn public(&self) -> String {
        BASE64_STANDARD.encode(self.0.public_key())
    }

    /// Decrypts and decodes a message that [`seal`] made.
    pub fn open<T: DeserializeOwned>(&self, sealed: &str) -> Result<T, KeyError> {
        let encrypted = BASE64_STANDARD
            .decode(sealed)
            .map_err(|_| KeyError::Sealed)?;
        let plain = self.open_bytes(&encrypted)?;
        Ok(wire::decode(&plain)?)
    }

    /// Decrypts and decodes what [`seal_answer`] made.
    pub fn open_answer<T: DeserializeOwned>(&self, answer: &ClusterAnswer) -> Result<T, KeyError> {
        match answer {
            ClusterAnswer::Text(sealed) => self.open(sealed),
            ClusterAnswer::Bytes { sealed } => Ok(wire::decode(&self.open_bytes(sealed)?)?),
            _ => Err(KeyError::Sealed),
        }
    }

    /// Decrypts what [`seal_bytes`] made, such as a part of [`seal_parts`](crate::seal_parts).
    pub fn open_bytes(&self, sealed: &[u8]) -> Result<Vec<u8>, KeyError> {
        self.0.unseal(sealed).map_err(|_| KeyError::Sealed)
    }
}

impl FromStr for SealingKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Ok(Self(parse_key(text)?.into()))
    }
}

/// Encodes a message and encrypts it to a public key. The result is in base64.
pub fn seal(public_key: &str, message: &impl Serialize) -> Result<String, KeyError> {
    let encrypted = seal_bytes(public_key, &wire::encode(message))?;
    Ok(BASE64_STANDARD.encode(encrypted))
}

/// Encrypts a cluster agent's encoded answer. It is in base64 unless the caller `accepts_bytes`.
pub fn seal_answer(
    public_key: &str,
    encoded: &[u8],
    accepts_bytes: bool,
) -> Result<ClusterAnswer, KeyError> {
    let sealed = seal_bytes(public_key, encoded)?;
    Ok(if accepts_bytes {
        ClusterAnswer::Bytes { sealed }
    } else {
        ClusterAnswer::Text(BASE64_STANDARD.encode(sealed))
    })
}

/// Encrypts bytes to a public key, for [`SealingKey::open_bytes`].
pub fn seal_bytes(public_key: &str, bytes: &[u8]) -> Result<Vec<u8>, KeyError> {
    let key = PublicKey::from(parse_key(public_key)?);
    key.seal(&mut OsRng, bytes).map_err(|_| KeyError::Sealed)
}

/// Decodes the text of a public or private key.
fn parse_key(text: &str) -> Result<[u8; KEY_SIZE], KeyError> {
    BASE64_STANDARD
        .decode(text.trim())
        .ok()
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or(KeyError::Malformed("an encryption key"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_text_only_for_a_caller_that_needs_that() {
        let key = SealingKey::ephemeral();

        for accepts_bytes in [false, true] {
            let answer =
                seal_answer(&key.public(), &wire::encode(&"token"), accepts_bytes).unwrap();

            assert_eq!(matches!(answer, ClusterAnswer::Text(_)), !accepts_bytes);
            assert_eq!(key.open_answer::<String>(&answer).unwrap(), "token");
        }
    }

    #[test]
    fn only_the_recipient_opens_a_message() {
        let key: SealingKey = SealingKey::generate().parse().unwrap();
        let sealed = seal(&key.public(), &"hunter2").unwrap();

        assert_eq!(key.open::<String>(&sealed).unwrap(), "hunter2");
        assert!(SealingKey::ephemeral().open::<String>(&sealed).is_err());
    }
}
