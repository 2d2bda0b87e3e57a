//! cloudcore's join token: the hash of its CA, a dot, and a JWT.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use secrecy::SecretString;

/// Why there is no token to use.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    /// cloudcore has not made its Secret.
    #[error("there is no Secret tokensecret")]
    Absent,
    /// The Secret does not hold a token.
    #[error("the Secret tokensecret does not hold a KubeEdge token under tokendata")]
    Malformed,
}

/// A well-formed token.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Token {
    /// The whole token.
    pub text: SecretString,
    /// The SHA-256 of cloudcore's CA certificate, in hex.
    pub ca_hash: String,
    /// When cloudcore stops accepting it.
    pub expires: Timestamp,
}

impl FromStr for Token {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        parse(text.trim()).ok_or(TokenError::Malformed)
    }
}

fn parse(text: &str) -> Option<Token> {
    let [ca_hash, _header, claims, _signature] = text.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_plain || hex::decode(ca_hash).ok()?.len() != 32 {
        return None;
    }
    let claims: serde_json::Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
    let expires = Timestamp::from_second(claims.get("exp")?.as_f64()? as i64).ok()?;
    Some(Token {
        text: text.into(),
        ca_hash: ca_hash.to_lowercase(),
        expires,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_gives_its_ca_and_expiry() {
        let hash = "ab".repeat(32);
        let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1700000000}"#);
        let token: Token = format!("{hash}.h.{claims}.s\n").parse().unwrap();
        assert_eq!(
            (token.ca_hash, token.expires.as_second()),
            (hash.clone(), 1_700_000_000)
        );
        for bad in [
            String::new(),
            format!("ab.h.{claims}.s"),
            format!("{hash}.h.e30.s"),
            format!("{hash}.$(x).{claims}.s"),
        ] {
            assert_eq!(
                bad.parse::<Token>().unwrap_err(),
                TokenError::Malformed,
                "{bad}"
            );
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 500, failure_persistence: None, ..proptest::test_runner::Config::default() })]

        #[test]
        fn what_is_accepted_is_safe_on_a_command_line(expiry: f64, end in "[a-z$; .é]{0,3}") {
            let text = format!("{}.h.{}.{end}", "ab".repeat(32), BASE64_URL_SAFE_NO_PAD.encode(format!("{{\"exp\": {}}}", expiry % 1e12)));
            assert!(parse(&text).is_none() || !text.contains(['$', ';', ' ', 'é']));
        }
    }
}
