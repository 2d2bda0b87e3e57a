//! The coordinator's signature, which is what makes a task a task.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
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

/// A trusted key's word that another may sign for a time. With it, a key is replaced and no agent has to be told.
#[derive(Serialize, Deserialize)]
struct Endorsement {
    key: String,
    expires: Timestamp,
}

impl Signable for Endorsement {
    const PURPOSE: &str = "muster endorsement\0";
}

#[derive(Serialize, Deserialize)]
struct Signed {
    #[serde(with = "serde_bytes")]
    message: Vec<u8>,
    #[serde(with = "serde_bytes")]
    signature: Vec<u8>,
    /// A signed [`Endorsement`] of the key that made the signature.
    #[serde(default, with = "serde_bytes", skip_serializing_if = "Option::is_none")]
    endorsement: Option<Vec<u8>>,
}

impl Signed {
    fn open<T: Signable>(&self, keys: &[KeyPair]) -> Result<T, KeyError> {
        let content = [T::PURPOSE.as_bytes(), &self.message].concat();
        keys.iter()
            .find(|key| key.verify(&content, &self.signature).is_ok())
            .ok_or(KeyError::Signature)?;
        Ok(wire::decode(&self.message)?)
    }
}

/// The coordinator's private key: an Ed25519 NKey seed, and perhaps its endorsement in base64.
#[derive(Clone)]
pub struct Signer {
    key: KeyPair,
    endorsement: Option<Vec<u8>>,
}

impl Signer {
    /// The text of a new key.
    pub fn generate() -> String {
        KeyPair::new_service()
            .seed()
            .expect("a new key pair has its seed")
    }

    /// The text of a new key that this one's verifier trusts until it `expires`.
    pub fn delegate(&self, expires: Timestamp) -> String {
        let key = KeyPair::new_service();
        let endorsement = self.sign(&Endorsement {
            key: key.public_key(),
            expires,
        });
        format!(
            "{} {}",
            key.seed().expect("a new key pair has its seed"),
            BASE64_STANDARD.encode(endorsement)
        )
    }

    /// The public half.
    pub fn verifier(&self) -> Verifier {
        self.key
            .public_key()
            .parse()
            .expect("a key pair's public key is well formed")
    }

    /// Encodes and signs a message.
    pub fn sign<T: Signable>(&self, message: &T) -> Vec<u8> {
        let message = wire::encode(message);
        let signature = self
            .key
            .sign(&[T::PURPOSE.as_bytes(), &message].concat())
            .expect("a seed can sign");
        wire::encode(&Signed {
            message,
            signature,
            endorsement: self.endorsement.clone(),
        })
    }
}

impl FromStr for Signer {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let (mut words, malformed) = (text.split_whitespace(), || {
            KeyError::Malformed("a coordinator's private key")
        });
        let key = KeyPair::from_seed(words.next().unwrap_or_default()).map_err(|_| malformed())?;
        Ok(Self {
            key,
            endorsement: words
                .next()
                .map(|word| BASE64_STANDARD.decode(word))
                .transpose()
                .map_err(|_| malformed())?,
        })
    }
}

/// The public keys that an agent trusts. There are two while one replaces the other.
#[derive(Clone, Debug)]
pub struct Verifier(Vec<KeyPair>);

impl Verifier {
    /// Decodes a message, if one of these keys signed it or has endorsed the key that did.
    pub fn verify<T: Signable>(&self, bytes: &[u8]) -> Result<T, KeyError> {
        let decode = |bytes: &[u8]| {
            wire::decode::<Signed>(bytes).map_err(|_| KeyError::Malformed("a signed message"))
        };
        let signed = decode(bytes)?;
        let Some(endorsement) = &signed.endorsement else {
            return signed.open(&self.0);
        };
        match decode(endorsement)?.open::<Endorsement>(&self.0) {
            Ok(Endorsement { expires, .. }) if expires <= Timestamp::now() => {
                Err(KeyError::Expired(expires))
            }
            Ok(Endorsement { key, .. }) => signed.open(&key.parse::<Self>()?.0),
            Err(_) => signed.open(&self.0),
        }
    }
}

impl FromStr for Verifier {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let keys = text
            .replace(',', " ")
            .split_whitespace()
            .map(KeyPair::from_public_key)
            .collect::<Result<Vec<_>, _>>();
        keys.ok()
            .filter(|keys| !keys.is_empty())
            .map(Self)
            .ok_or(KeyError::Malformed("a coordinator's public key"))
    }
}

impl std::fmt::Display for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(KeyPair::public_key)
                .collect::<Vec<_>>()
                .join(","),
        )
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
            assert!(
                verifier.verify::<String>(&altered).is_err(),
                "byte {position}"
            );
        }
    }

    #[test]
    fn an_endorsed_key_verifies_until_it_expires_and_endorses_no_other() {
        let [root, stranger] = [(); 2].map(|()| Signer::generate().parse::<Signer>().unwrap());
        let delegate = |of: &Signer, expires| of.delegate(expires).parse::<Signer>().unwrap();
        let verifies = |verifier: &Verifier, signer: &Signer| {
            verifier
                .verify::<String>(&signer.sign(&String::new()))
                .is_ok()
        };
        let current = delegate(&root, Timestamp::MAX);
        assert!(verifies(&root.verifier(), &current));
        let borrowed = Signer {
            endorsement: current.endorsement.clone(),
            ..stranger.clone()
        };
        for other in [
            delegate(&root, Timestamp::now()),
            delegate(&stranger, Timestamp::MAX),
            delegate(&current, Timestamp::MAX),
            borrowed,
        ] {
            assert!(!verifies(&root.verifier(), &other));
        }
        let both = format!("{}\n{}", root.verifier(), stranger.verifier())
            .parse()
            .unwrap();
        assert!(verifies(&both, &root) && verifies(&both, &stranger));
    }
}
