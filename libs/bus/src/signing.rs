//! The coordinator's signature, which is what makes a task a task.

use std::str::FromStr;

use muster_messages::call::Grant;
use muster_messages::task::{Examination, Task};
use muster_messages::watch::Mandate;
use muster_messages::wire;
use nkeys::KeyPair;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::KeyError;

/// A message that the coordinator signs.
pub trait Signable: Serialize + DeserializeOwned {
    /// Is signed with the message, so that one kind can't pass for another.
    const PURPOSE: &str;
}

impl Signable for Task {
    const PURPOSE: &str = "muster task\0";
}

impl Signable for Grant {
    const PURPOSE: &str = "muster grant\0";
}

impl Signable for Mandate {
    const PURPOSE: &str = "muster mandate\0";
}

impl Signable for Examination {
    const PURPOSE: &str = "muster examination\0";
}

#[derive(Serialize, Deserialize)]
struct Signed {
    #[serde(with = "serde_bytes")]
    message: Vec<u8>,
    #[serde(with = "serde_bytes")]
    signature: Vec<u8>,
}

/// The coordinator's private key, as an Ed25519 NKey seed.
#[derive(Clone)]
pub struct Signer(KeyPair);

impl Signer {
    /// The text of a new key.
    pub fn generate() -> String {
        KeyPair::new_service().seed().expect("a new key pair has its seed")
    }

    /// The public half.
    pub fn verifier(&self) -> Verifier {
        self.0.public_key().parse().expect("a key pair's public key is well formed")
    }

    /// Encodes and signs a message.
    pub fn sign<T: Signable>(&self, message: &T) -> Vec<u8> {
        let message = wire::encode(message);
        let signature = self.0.sign(&[T::PURPOSE.as_bytes(), &message].concat()).expect("a seed can sign");
        wire::encode(&Signed { message, signature })
    }
}

impl FromStr for Signer {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        KeyPair::from_seed(text.trim()).map(Self).map_err(|_| KeyError::Malformed("a coordinator's private key"))
    }
}

/// The coordinator's public key.
#[derive(Clone, Debug)]
pub struct Verifier(KeyPair);

impl Verifier {
    /// Decodes a message, if this key signed it.
    pub fn verify<T: Signable>(&self, bytes: &[u8]) -> Result<T, KeyError> {
        let Signed { message, signature } = wire::decode(bytes).map_err(|_| KeyError::Signature)?;
        self.0.verify(&[T::PURPOSE.as_bytes(), &message].concat(), &signature).map_err(|_| KeyError::Signature)?;
        Ok(wire::decode(&message)?)
    }
}

impl FromStr for Verifier {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        KeyPair::from_public_key(text.trim()).map(Self).map_err(|_| KeyError::Malformed("a coordinator's public key"))
    }
}

impl std::fmt::Display for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.public_key())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Signable for String {
        const PURPOSE: &str = "one\0";
    }

    impl Signable for Box<str> {
        const PURPOSE: &str = "another\0";
    }

    #[test]
    fn only_the_unaltered_message_of_the_right_key_and_kind_verifies() {
        let [signer, stranger] = [(); 2].map(|()| Signer::generate().parse::<Signer>().unwrap());
        let verifier = signer.verifier();
        let signed = signer.sign(&"join".to_owned());
        assert_eq!(verifier.verify::<String>(&signed).unwrap(), "join");
        assert!(verifier.verify::<Box<str>>(&signed).is_err());
        assert!(verifier.verify::<String>(&wire::encode(&"join")).is_err());
        assert!(stranger.verifier().verify::<String>(&signed).is_err());
        for position in 0..signed.len() {
            let mut altered = signed.clone();
            altered[position] ^= 1;
            assert!(verifier.verify::<String>(&altered).is_err(), "byte {position}");
        }
    }
}
