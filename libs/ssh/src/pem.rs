//! Keys locked in OpenSSL's old way, as ssh-keygen did before 7.8. russh opens only RSA keys of that kind.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::SecretString;

/// The cipher's name and its initial vector in hex, if the key is of that kind.
pub(crate) fn cipher(text: &str) -> Option<(&str, &str)> {
    text.lines()
        .find_map(|line| line.strip_prefix("DEK-Info: ")?.trim().split_once(','))
}

pub(crate) fn is_supported(cipher: &str) -> bool {
    matches!(cipher, "AES-128-CBC" | "AES-256-CBC")
}

/// The same PEM without its encryption. A wrong passphrase gives `None` or, rarely, nonsense.
pub(crate) fn decrypt(text: &str, passphrase: &str) -> Option<SecretString> {
    let (name, iv) = cipher(text)?;
    let iv = hex::decode(iv).ok()?;
    let (frame, body): (Vec<_>, Vec<_>) = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.contains(':'))
        .partition(|line| line.starts_with("-----"));
    let mut bytes = BASE64_STANDARD.decode(body.concat()).ok()?;

    let seed = [passphrase.as_bytes(), iv.get(..8)?].concat();
    let first = md5::compute(&seed).0;
    let plain = if name == "AES-128-CBC" {
        cbc::Decryptor::<aes::Aes128>::new_from_slices(&first, &iv)
            .ok()?
            .decrypt_padded::<Pkcs7>(&mut bytes)
    } else {
        let key = [first, md5::compute([&first[..], &seed].concat()).0].concat();
        cbc::Decryptor::<aes::Aes256>::new_from_slices(&key, &iv)
            .ok()?
            .decrypt_padded::<Pkcs7>(&mut bytes)
    };
    Some(
        format!(
            "{}\n{}\n{}\n",
            frame.first()?,
            BASE64_STANDARD.encode(plain.ok()?),
            frame.last()?
        )
        .into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 500, failure_persistence: None, ..proptest::test_runner::Config::default() })]

        #[test]
        fn a_damaged_file_gives_no_key(iv in "[0-9A-Fé]{0,34}", body in "[A-Za-z0-9=\n]{0,70}") {
            let text = format!("-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{iv}\n\n{body}\n-----END RSA PRIVATE KEY-----");
            assert!(crate::Key::import(secrecy::ExposeSecret::expose_secret(&decrypt(&text, "phrase").unwrap_or_default()), "it").is_err());
        }
    }
}
