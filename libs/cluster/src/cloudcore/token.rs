//! cloudcore's join token: the hash of its CA, a dot, and a JWT.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use ring::digest::SHA256_OUTPUT_LEN;
use secrecy::SecretString;

/// The reason why there is no token to use.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    /// cloudcore has not made its Secret.
    #[error("the Secret tokensecret does not exist")]
    Absent,
    /// The Secret does not hold a token.
    #[error("the Secret tokensecret has no valid KubeEdge token in the key tokendata")]
    Malformed,
}

/// A join token whose form has been checked. Its signature has not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Token {
    /// The whole token, as `keadm join --token` takes it.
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
    // The token ends up on a command line.
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !text.chars().all(is_safe) {
        return None;
    }

    let parts: Vec<_> = text.split('.').collect();
    let [ca_hash, _header, claims, _signature] = parts[..] else {
        return None;
    };
    if hex::decode(ca_hash).ok()?.len() != SHA256_OUTPUT_LEN {
        return None;
    }

    Some(Token {
        text: text.into(),
        ca_hash: ca_hash.to_lowercase(),
        expires: expiry(claims)?,
    })
}

/// Returns the time in the `exp` of a JWT's encoded claims.
fn expiry(claims: &str) -> Option<Timestamp> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&json).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn ca_hash() -> String {
        "ab".repeat(32)
    }

    fn claims(expiry: f64) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(format!("{{\"exp\": {expiry}}}"))
    }

    #[test]
    fn a_token_gives_its_ca_and_expiry() {
        let text = format!("{}.h.{}.s\n", ca_hash(), claims(1.7e9));
        let token: Token = text.parse().unwrap();

        assert_eq!(token.ca_hash, ca_hash());
        assert_eq!(token.expires.as_second(), 1_700_000_000);
    }

    #[test]
    fn a_malformed_token_is_refused() {
        let hash = ca_hash();
        let claims = claims(1.7e9);

        for text in [
            String::new(),
            format!("ab.h.{claims}.s"),
            format!("{hash}.h.e30.s"),
            format!("{hash}.$(x).{claims}.s"),
        ] {
            let error = text.parse::<Token>().unwrap_err();
            assert_eq!(error, TokenError::Malformed, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 500,
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_accepted_is_safe_on_a_command_line(expiry: f64, end in "[a-z$; .é]{0,3}") {
            let text = format!("{}.h.{}.{end}", ca_hash(), claims(expiry % 1e12));
            assert!(parse(&text).is_none() || !text.contains(['$', ';', ' ', 'é']));
        }
    }
}
