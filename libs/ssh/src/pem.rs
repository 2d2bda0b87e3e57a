//! Decrypts keys in OpenSSL's traditional PEM format, which ssh-keygen wrote before 7.8.
//!
//! russh decrypts only the RSA keys of that format.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::SecretString;

const AES_128: &str = "AES-128-CBC";
const AES_256: &str = "AES-256-CBC";
/// How many bytes at the start of the initialization vector are also the salt.
const SALT_BYTES: usize = 8;

/// The `DEK-Info` header of an encrypted key.
struct DekInfo<'a> {
    cipher: &'a str,
    iv_hex: &'a str,
}

impl<'a> DekInfo<'a> {
    fn find(text: &'a str) -> Option<Self> {
        text.lines().find_map(|line| {
            let (cipher, iv_hex) = line.strip_prefix("DEK-Info: ")?.trim().split_once(',')?;
            Some(Self { cipher, iv_hex })
        })
    }
}

/// Returns the key's cipher if it is in this format but [`decrypt`] cannot open it.
pub(crate) fn unsupported_cipher(text: &str) -> Option<&str> {
    match DekInfo::find(text)?.cipher {
        AES_128 | AES_256 => None,
        other => Some(other),
    }
}

/// Returns the same PEM without its encryption. A wrong passphrase gives `None` or, rarely,
/// invalid data.
pub(crate) fn decrypt(text: &str, passphrase: &str) -> Option<SecretString> {
    let header = DekInfo::find(text)?;
    let iv = hex::decode(header.iv_hex).ok()?;
    let (boundaries, body): (Vec<_>, Vec<_>) = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.contains(':'))
        .partition(|line| line.starts_with("-----"));
    let mut bytes = BASE64_STANDARD.decode(body.concat()).ok()?;

    let key = derive_key(passphrase, iv.get(..SALT_BYTES)?);
    let plain = match header.cipher {
        AES_128 => cbc::Decryptor::<aes::Aes128>::new_from_slices(&key[..16], &iv)
            .ok()?
            .decrypt_padded::<Pkcs7>(&mut bytes),
        AES_256 => cbc::Decryptor::<aes::Aes256>::new_from_slices(&key, &iv)
            .ok()?
            .decrypt_padded::<Pkcs7>(&mut bytes),
        _ => return None,
    };

    let begin = boundaries.first()?;
    let body = BASE64_STANDARD.encode(plain.ok()?);
    let end = boundaries.last()?;
    Some(format!("{begin}\n{body}\n{end}\n").into())
}

/// Derives 32 bytes of key as OpenSSL's `EVP_BytesToKey` does, with one round of MD5.
fn derive_key(passphrase: &str, salt: &[u8]) -> Vec<u8> {
    let seed = [passphrase.as_bytes(), salt].concat();
    let first = md5::compute(&seed).0;
    let second = md5::compute([&first[..], &seed].concat()).0;
    [first, second].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use secrecy::ExposeSecret;

    use super::*;
    use crate::Key;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 500,
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_file_gives_no_key(iv in "[0-9A-Fé]{0,34}", body in "[A-Za-z0-9=\n]{0,70}") {
            let text = format!(
                "-----BEGIN RSA PRIVATE KEY-----\n\
                 Proc-Type: 4,ENCRYPTED\n\
                 DEK-Info: AES-128-CBC,{iv}\n\
                 \n\
                 {body}\n\
                 -----END RSA PRIVATE KEY-----"
            );
            let plain = decrypt(&text, "phrase").unwrap_or_default();
            assert!(Key::parse(plain.expose_secret(), "it".as_ref(), None).is_err());
        }
    }
}
