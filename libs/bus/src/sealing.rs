//! Encryption to a public key (a libsodium sealed box), for secrets that cross NATS.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crypto_box::aead::OsRng;
use crypto_box::{PublicKey, SecretKey};
use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::KeyError;

/// A private key that opens what [`seal`] encrypted to it.
#[derive(Clone)]
pub struct SealingKey(SecretKey);

impl SealingKey {
    /// A key that lives only in memory.
    pub fn ephemeral() -> Self {
        Self(SecretKey::generate(&mut OsRng))
    }

    /// The text of a new key.
    pub fn generate() -> String {
        BASE64_STANDARD.encode(Self::ephemeral().0.to_bytes())
    }

    /// The public half, as [`seal`] takes it.
    pub fn public(&self) -> String {
        BASE64_STANDARD.encode(self.0.public_key())
    }

    /// Decrypts and decodes a message.
    pub fn open<T: DeserializeOwned>(&self, sealed: &str) -> Result<T, KeyError> {
        let bytes = BASE64_STANDARD
            .decode(sealed)
            .map_err(|_| KeyError::Sealed)?;
        Ok(wire::decode(&self.open_bytes(&bytes)?)?)
    }

    /// Decrypts a part of a transfer.
    pub fn open_bytes(&self, sealed: &[u8]) -> Result<Vec<u8>, KeyError> {
        self.0.unseal(sealed).map_err(|_| KeyError::Sealed)
    }
}

impl FromStr for SealingKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        key_bytes(text).map(|bytes| Self(bytes.into()))
    }
}

/// Encodes a message and encrypts it to a public key.
pub fn seal(public_key: &str, message: &impl Serialize) -> Result<String, KeyError> {
    Ok(BASE64_STANDARD.encode(seal_bytes(public_key, &wire::encode(message))?))
}

pub(crate) fn seal_bytes(public_key: &str, bytes: &[u8]) -> Result<Vec<u8>, KeyError> {
    PublicKey::from(key_bytes(public_key)?)
        .seal(&mut OsRng, bytes)
        .map_err(|_| KeyError::Sealed)
}

fn key_bytes(text: &str) -> Result<[u8; 32], KeyError> {
    let bytes = BASE64_STANDARD
        .decode(text.trim())
        .ok()
        .and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or(KeyError::Malformed("an encryption key"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_addressee_opens_a_message() {
        let key: SealingKey = SealingKey::generate().parse().unwrap();
        let sealed = seal(&key.public(), &"hunter2").unwrap();
        assert_eq!(key.open::<String>(&sealed).unwrap(), "hunter2");
        assert!(SealingKey::ephemeral().open::<String>(&sealed).is_err());
    }
}
