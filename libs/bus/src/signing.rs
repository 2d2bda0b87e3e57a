//! The signatures of the coordinator and of the root key. An agent acts only on a message that has one.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use muster_messages::call::Grant;
use muster_messages::query::SignedQuery;
use muster_messages::relay::SessionGrant;
use muster_messages::self_update::{BinaryManifest, Renewal};
use muster_messages::site_stats::StatsOrder;
use muster_messages::task::Task;
use muster_messages::watch::Mandate;
use muster_messages::wire;
use nkeys::KeyPair;
use ring::hmac;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::KeyError;
use crate::sealing::SealingKey;

/// A message that the coordinator or the root key signs.
pub trait Signable: Serialize + DeserializeOwned {
    /// A prefix that is signed with the message, so that one type can't pass for another. It is
    /// part of the wire format.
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

impl Signable for SessionGrant {
    const PURPOSE: &str = "muster session grant\0";
}

impl Signable for StatsOrder {
    const PURPOSE: &str = "muster stats order\0";
}

impl Signable for BinaryManifest {
    const PURPOSE: &str = "muster agent binary\0";
}

impl Signable for Renewal {
    const PURPOSE: &str = "muster agent renewal\0";
}

impl<Q: Serialize + DeserializeOwned> Signable for SignedQuery<Q> {
    const PURPOSE: &str = "muster examination\0";
}

/// A trusted key's statement that another key may sign for a time. It lets the coordinator's key
/// be replaced without telling any agent.
#[derive(Serialize, Deserialize)]
struct Endorsement {
    key: String,
    expires: Timestamp,
}

impl Signable for Endorsement {
    const PURPOSE: &str = "muster endorsement\0";
}

/// An encoded message with its signature, as it travels.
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
    fn decode(bytes: &[u8]) -> Result<Self, KeyError> {
        wire::decode(bytes).map_err(|_| KeyError::Malformed("a signed message"))
    }
}

/// Decodes a signed message without checking its signature, for a client that only passes it on.
pub fn read_unverified<T: Signable>(bytes: &[u8]) -> Result<T, KeyError> {
    Ok(wire::decode(&Signed::decode(bytes)?.message)?)
}

/// Returns the bytes that the signature of an encoded message covers.
fn signed_content<T: Signable>(message: &[u8]) -> Vec<u8> {
    [T::PURPOSE.as_bytes(), message].concat()
}

/// The coordinator's private key.
///
/// As text, it is an Ed25519 NKey seed, followed by its endorsement in base64 if it has one.
#[derive(Clone)]
pub struct Signer {
    key: KeyPair,
    endorsement: Option<Vec<u8>>,
}

impl Signer {
    /// Generates a key, and returns its text.
    pub fn generate() -> String {
        seed_of(&KeyPair::new_service())
    }

    /// Generates a key that this one's [`Verifier`] trusts until it `expires`, and returns its
    /// text.
    pub fn delegate(&self, expires: Timestamp) -> String {
        let key = KeyPair::new_service();
        let endorsement = self.sign(&Endorsement {
            key: key.public_key(),
            expires,
        });
        format!("{} {}", seed_of(&key), BASE64_STANDARD.encode(endorsement))
    }

    /// Returns a verifier that holds this key's public half.
    pub fn verifier(&self) -> Verifier {
        self.key
            .public_key()
            .parse()
            .expect("a key pair's public key is well formed")
    }

    /// Derives an encryption key. Only this signer and the same `purpose` give the same key.
    pub fn derive_key(&self, purpose: &[u8]) -> SealingKey {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, seed_of(&self.key).as_bytes());
        let mut bytes = [0; 32];
        bytes.copy_from_slice(hmac::sign(&secret, purpose).as_ref());
        SealingKey::from_bytes(bytes)
    }

    /// Encodes and signs a message.
    pub fn sign<T: Signable>(&self, message: &T) -> Vec<u8> {
        let message = wire::encode(message);
        let signature = self
            .key
            .sign(&signed_content::<T>(&message))
            .expect("a seed can sign");

        wire::encode(&Signed {
            message,
            signature,
            endorsement: self.endorsement.clone(),
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let key = KeyPair::from_seed(words.next()?).ok()?;
        let endorsement = match words.next() {
            Some(word) => Some(BASE64_STANDARD.decode(word).ok()?),
            None => None,
        };
        Some(Self { key, endorsement })
    }
}

impl FromStr for Signer {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::parse(text).ok_or(KeyError::Malformed("a coordinator's private key"))
    }
}

fn seed_of(private_key: &KeyPair) -> String {
    private_key.seed().expect("a private key has its seed")
}

/// The public keys that an agent trusts. There are two while one replaces the other.
///
/// As text, they are separated by commas or white space.
#[derive(Clone, Debug)]
pub struct Verifier(Vec<KeyPair>);

impl Verifier {
    /// Decodes a message, if one of these keys signed it or has endorsed the key that did.
    pub fn verify<T: Signable>(&self, bytes: &[u8]) -> Result<T, KeyError> {
        let signed = Signed::decode(bytes)?;
        match self.endorsed_key(&signed)? {
            Some(endorsed) => endorsed.verify_directly(&signed),
            None => self.verify_directly(&signed),
        }
    }

    /// Decodes a message, if one of these keys itself signed it.
    ///
    /// A key that they have endorsed does not count. That is the coordinator's, which is online.
    pub fn verify_unendorsed<T: Signable>(&self, bytes: &[u8]) -> Result<T, KeyError> {
        self.verify_directly(&Signed::decode(bytes)?)
    }

    /// Returns the key that a message's endorsement names, if one of these keys signed that.
    fn endorsed_key(&self, signed: &Signed) -> Result<Option<Self>, KeyError> {
        let Some(bytes) = &signed.endorsement else {
            return Ok(None);
        };
        let Ok(endorsement) = self.verify_directly::<Endorsement>(&Signed::decode(bytes)?) else {
            return Ok(None);
        };

        if endorsement.expires <= Timestamp::now() {
            return Err(KeyError::Expired(endorsement.expires));
        }
        endorsement.key.parse().map(Some)
    }

    /// Decodes a message, if one of these keys signed it. Any endorsement is ignored.
    fn verify_directly<T: Signable>(&self, signed: &Signed) -> Result<T, KeyError> {
        let content = signed_content::<T>(&signed.message);
        let is_authentic = self
            .0
            .iter()
            .any(|key| key.verify(&content, &signed.signature).is_ok());
        if !is_authentic {
            return Err(KeyError::Signature);
        }
        Ok(wire::decode(&signed.message)?)
    }
}

impl FromStr for Verifier {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let text = text.replace(',', " ");
        let keys: Result<Vec<_>, _> = text
            .split_whitespace()
            .map(KeyPair::from_public_key)
            .collect();

        match keys {
            Ok(keys) if !keys.is_empty() => Ok(Self(keys)),
            _ => Err(KeyError::Malformed("a coordinator's public key")),
        }
    }
}

impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.0.iter().map(KeyPair::public_key).collect();
        f.write_str(&keys.join(","))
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

    fn new_signer() -> Signer {
        Signer::generate().parse().unwrap()
    }

    fn delegate(signer: &Signer, expires: Timestamp) -> Signer {
        signer.delegate(expires).parse().unwrap()
    }

    fn trusts(verifier: &Verifier, signer: &Signer) -> bool {
        verifier
            .verify::<String>(&signer.sign(&String::new()))
            .is_ok()
    }

    #[test]
    fn only_a_message_of_the_right_key_and_type_verifies() {
        let signer = new_signer();
        let verifier = signer.verifier();
        let signed = signer.sign(&"join".to_owned());

        assert_eq!(verifier.verify::<String>(&signed).unwrap(), "join");
        assert!(verifier.verify::<Box<str>>(&signed).is_err());
        assert!(verifier.verify::<String>(&wire::encode(&"join")).is_err());
        assert!(new_signer().verifier().verify::<String>(&signed).is_err());
    }

    #[test]
    fn an_altered_message_does_not_verify() {
        let signer = new_signer();
        let verifier = signer.verifier();
        let signed = signer.sign(&"join".to_owned());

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
        let root = new_signer();
        let current = delegate(&root, Timestamp::MAX);
        assert!(trusts(&root.verifier(), &current));

        let with_borrowed_endorsement = Signer {
            endorsement: current.endorsement.clone(),
            ..new_signer()
        };
        for untrusted in [
            delegate(&root, Timestamp::now()),
            delegate(&new_signer(), Timestamp::MAX),
            delegate(&current, Timestamp::MAX),
            with_borrowed_endorsement,
        ] {
            assert!(!trusts(&root.verifier(), &untrusted));
        }
    }

    #[test]
    fn an_endorsed_key_cannot_sign_in_the_place_of_the_root_key() {
        let root = new_signer();
        let verify = |signer: &Signer| {
            let signed = signer.sign(&String::new());
            root.verifier().verify_unendorsed::<String>(&signed)
        };

        assert!(verify(&root).is_ok());
        assert!(verify(&delegate(&root, Timestamp::MAX)).is_err());
    }

    #[test]
    fn a_verifier_with_two_keys_trusts_both() {
        let old = new_signer();
        let new = new_signer();
        let both = format!("{}\n{}", old.verifier(), new.verifier())
            .parse()
            .unwrap();

        assert!(trusts(&both, &old));
        assert!(trusts(&both, &new));
    }
}
