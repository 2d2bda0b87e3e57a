//! A host as a user names it, before the configuration is applied.

use std::str::FromStr;

use crate::Error;

/// A host to connect to. What is left out comes from the configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// An address, a host name or an alias from the configuration.
    pub host: String,
    /// The user to log in as.
    pub user: Option<String>,
    /// The port of the SSH server.
    pub port: Option<u16>,
}

impl FromStr for Destination {
    type Err = Error;

    /// Parses one hop of `ProxyJump`: `[ssh://][USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).ok_or_else(|| Error::Config {
            place: format!("the jump host {text:?}"),
            problem: "use the form [USER@]HOST[:PORT]".into(),
        })
    }
}

fn parse(text: &str) -> Option<Destination> {
    let text = text.trim().trim_start_matches("ssh://");
    let (user, rest) = match text.rsplit_once('@') {
        Some((user, rest)) => (Some(user.to_owned()), rest),
        None => (None, text),
    };
    let (host, port) = match rest.rsplit_once(':') {
        // An IPv6 address has a port only if it is in brackets.
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, Some(port.parse().ok()?))
        }
        _ => (rest, None),
    };

    let host = host.trim_matches(['[', ']']).to_owned();
    let is_host_character = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    if host.is_empty() || !host.chars().all(is_host_character) {
        return None;
    }
    Some(Destination { host, user, port })
}
