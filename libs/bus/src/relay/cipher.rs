//! Numbers and encrypts the frames of one session.
//!
//! Each direction has its own ChaCha20-Poly1305 key. A frame is its number in 8 bytes, followed by
//! its ciphertext. The number is also the nonce, so it can't be changed.

use crypto_box::aead::OsRng;
use crypto_box::aead::rand_core::RngCore;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};

/// One side's random contribution to the keys.
pub(super) type Secret = [u8; 32];

pub(super) fn new_secret() -> Secret {
    let mut secret = Secret::default();
    OsRng.fill_bytes(&mut secret);
    secret
}

/// An end of a session.
#[derive(Clone, Copy)]
pub(super) enum Side {
    User,
    Site,
}

/// Why a frame gives no plaintext.
#[derive(Debug, PartialEq)]
pub(super) enum Rejected {
    /// It is not from the peer, or was altered or repeated.
    Foreign,
    /// It is the peer's, but an earlier frame is missing.
    Gap,
}

/// One side's keys and counters.
pub(super) struct Cipher {
    sending_key: LessSafeKey,
    receiving_key: LessSafeKey,
    sent: u64,
    received: u64,
}

impl Cipher {
    /// Derives the keys from both secrets, and binds them to the signed grant.
    pub(super) fn new(side: Side, grant: &[u8], of_user: &Secret, of_site: &Secret) -> Self {
        let shared = Salt::new(HKDF_SHA256, grant).extract(&[*of_user, *of_site].concat());
        let key = |label: &[u8]| {
            let info = [label];
            let material = shared.expand(&info, &CHACHA20_POLY1305);
            LessSafeKey::new(UnboundKey::from(material.expect("one key is short enough")))
        };

        let to_site = key(b"muster session to site");
        let to_user = key(b"muster session to user");
        let (sending_key, receiving_key) = match side {
            Side::User => (to_site, to_user),
            Side::Site => (to_user, to_site),
        };
        Self {
            sending_key,
            receiving_key,
            sent: 0,
            received: 0,
        }
    }

    /// Returns the next frame.
    pub(super) fn seal(&mut self, mut plaintext: Vec<u8>) -> Vec<u8> {
        let number = self.sent;
        self.sent += 1;

        let tag = self
            .sending_key
            .seal_in_place_separate_tag(nonce(number), Aad::empty(), &mut plaintext)
            .expect("a frame is far below the cipher's limit");
        [&number.to_be_bytes()[..], &plaintext, tag.as_ref()].concat()
    }

    /// Returns the plaintext of the frame that is due next.
    pub(super) fn open(&mut self, frame: &[u8]) -> Result<Vec<u8>, Rejected> {
        let (number, ciphertext) = frame.split_first_chunk().ok_or(Rejected::Foreign)?;
        let number = u64::from_be_bytes(*number);
        if number < self.received {
            return Err(Rejected::Foreign);
        }

        let mut buffer = ciphertext.to_vec();
        let length = self
            .receiving_key
            .open_in_place(nonce(number), Aad::empty(), &mut buffer)
            .map_err(|_| Rejected::Foreign)?
            .len();
        if number > self.received {
            return Err(Rejected::Gap);
        }

        self.received += 1;
        buffer.truncate(length);
        Ok(buffer)
    }
}

fn nonce(number: u64) -> Nonce {
    let mut bytes = [0; NONCE_LEN];
    bytes[NONCE_LEN - size_of::<u64>()..].copy_from_slice(&number.to_be_bytes());
    Nonce::assume_unique_for_key(bytes)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Returns the ciphers of the user and of the site.
    pub(in crate::relay) fn pair() -> (Cipher, Cipher) {
        let cipher = |side| Cipher::new(side, b"grant", &[1; 32], &[2; 32]);
        (cipher(Side::User), cipher(Side::Site))
    }

    #[test]
    fn a_frame_opens_once_and_only_at_the_peer() {
        let (mut user, mut site) = pair();
        let frame = user.seal(b"uptime".to_vec());

        assert!(!frame.windows(6).any(|part| part == b"uptime"));
        assert_eq!(user.open(&frame), Err(Rejected::Foreign));
        assert_eq!(site.open(&frame).unwrap(), b"uptime");
        assert_eq!(site.open(&frame), Err(Rejected::Foreign));
    }

    #[test]
    fn the_keys_depend_on_the_grant_and_on_both_secrets() {
        let frame = pair().0.seal(b"uptime".to_vec());

        for (grant, of_user, of_site) in [("other", 1, 2), ("grant", 3, 2), ("grant", 1, 3)] {
            let mut site =
                Cipher::new(Side::Site, grant.as_bytes(), &[of_user; 32], &[of_site; 32]);
            assert_eq!(site.open(&frame), Err(Rejected::Foreign));
        }
    }

    #[test]
    fn a_damaged_frame_is_ignored_and_a_missing_one_is_noticed() {
        let (mut user, mut site) = pair();
        let first = user.seal(b"uptime".to_vec());

        for position in 0..first.len() {
            let mut altered = first.clone();
            altered[position] ^= 1;
            assert_eq!(site.open(&altered), Err(Rejected::Foreign));
            assert_eq!(site.open(&first[..position]), Err(Rejected::Foreign));
        }
        assert_eq!(site.open(&user.seal(Vec::new())), Err(Rejected::Gap));
    }
}
