//! Network addresses, URLs and SSH host keys.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use ring::digest;
use url::Url;

use super::rule::{Checked, accept_if, is_made_of, is_word};
use super::{Invalid, as_text, checked_text};

const FINGERPRINT_PREFIX: &str = "SHA256:";
/// The length of a SHA-256 hash in base64 without padding.
const FINGERPRINT_CHARS: usize = 43;

checked_text!(
    /// An IP address or a host name.
    Address, "an address", address
);

fn address(text: &str) -> Checked {
    let unbracketed = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(text);
    if let Ok(ip) = unbracketed.parse::<IpAddr>() {
        return Ok(ip.to_string());
    }

    // A resolver would read 10.0.1, 010.0.0.1 or 167772161 as some IPv4 address.
    let is_dotted = text.contains('.') && text.chars().all(|c| c.is_ascii_digit() || c == '.');
    if is_dotted || text.parse::<u64>().is_ok() {
        return Err("an IPv4 address has four numbers from 0 to 255, with no leading zeros");
    }

    let name = text.strip_suffix('.').unwrap_or(text);
    let is_host_name = name.len() <= 253 && name.split('.').all(|part| is_word(part, "-_", 63));
    let fix = "expected an IP address or a host name, without a user or port";
    accept_if(is_host_name, text, fix)
}

/// The unicast IP address of a machine. An IPv4-mapped IPv6 address is read as IPv4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ip(pub IpAddr);

impl FromStr for Ip {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parsed = text.trim().trim_matches(['[', ']']).parse::<IpAddr>();
        match parsed.map(|ip| ip.to_canonical()) {
            Ok(ip) if !ip.is_unspecified() && !ip.is_multicast() => Ok(Self(ip)),
            _ => Err(Invalid::new(
                text,
                "a machine's IP address",
                "expected an address such as 192.168.1.21 or fd00::21, without a port",
            )),
        }
    }
}

impl fmt::Display for Ip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(Ip, "string");

impl From<&Ip> for Address {
    fn from(ip: &Ip) -> Self {
        Self(ip.to_string().into())
    }
}

/// An address with a port, written `HOST:PORT` or `[IPV6]:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// The IP address or host name.
    pub host: Address,
    /// The TCP port.
    pub port: NonZeroU16,
}

impl HostPort {
    /// Parses an address that may have a port. An IPv6 address has one only if it is in brackets.
    pub fn split(text: &str) -> Result<(Address, Option<NonZeroU16>), Invalid> {
        // What follows the colon in `USER:PASSWORD@HOST` must not be shown as an invalid port.
        if !text.contains('@')
            && let Some((host, port)) = text.trim().rsplit_once(':')
            && (!host.contains(':') || host.ends_with(']'))
        {
            let port = port
                .parse()
                .map_err(|_| Invalid::new(port, "a port", "use a number from 1 to 65535"))?;
            return Ok((host.parse()?, Some(port)));
        }
        Ok((text.parse()?, None))
    }

    /// Writes an address that may have a port, in the form that [`HostPort::split`] reads.
    pub fn join(host: &Address, port: Option<NonZeroU16>) -> String {
        let host = host.clone();
        match port {
            Some(port) => Self { host, port }.to_string(),
            None => host.to_string(),
        }
    }
}

impl FromStr for HostPort {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match Self::split(text)? {
            (host, Some(port)) => Ok(Self { host, port }),
            (_, None) => Err(Invalid::new(
                text,
                "an address with a port",
                "use the form HOST:PORT, or [IPV6]:PORT",
            )),
        }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

as_text!(HostPort, "string");

checked_text!(
    /// An SSH host key: `ssh-ed25519 AAAA…` or its fingerprint, `SHA256:…`.
    HostKey, "an SSH host key", host_key
);

fn host_key(text: &str) -> Checked {
    let is_base64 = |text: &str| is_made_of(text, "+/=", 8192);
    if let Some(hash) = text.strip_prefix(FINGERPRINT_PREFIX)
        && hash.len() == FINGERPRINT_CHARS
        && is_base64(hash)
    {
        return Ok(text.to_owned());
    }

    // A comment after the key is dropped.
    let mut words = text.split_whitespace();
    let algorithm = words.next().unwrap_or_default();
    let key = words.next().unwrap_or_default();
    let is_valid = is_word(algorithm, "-@.", 64) && key.starts_with("AAAA") && is_base64(key);
    let fix =
        "use the line in the host's /etc/ssh/ssh_host_ed25519_key.pub, or its SHA256:… fingerprint";
    accept_if(is_valid, &format!("{algorithm} {key}"), fix)
}

impl HostKey {
    /// Returns whether the two are the same key. Either may be a fingerprint.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }

    /// Returns the key's fingerprint, as `ssh-keygen -l` shows it.
    pub fn fingerprint(&self) -> String {
        let Some((_algorithm, key)) = self.split_once(' ') else {
            // It is a fingerprint already.
            return self.to_string();
        };

        let bytes = BASE64_STANDARD.decode(key).unwrap_or_default();
        let hash = BASE64_STANDARD_NO_PAD.encode(digest::digest(&digest::SHA256, &bytes));
        format!("{FINGERPRINT_PREFIX}{hash}")
    }
}

checked_text!(
    /// The base URL of a mirror or a proxy, without credentials, a query or a trailing slash.
    MirrorUrl, "a usable URL", mirror_url
);

fn mirror_url(text: &str) -> Checked {
    const USE_HTTP: &str = "use http:// or https://";

    let url = Url::parse(text).map_err(|_| USE_HTTP)?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(
            "a URL in a job can't contain a password or a query string; pass such a URL to the \
             agent's own --keadm-from or --kubernetes-from",
        );
    }
    // A URL may hold these, but a line of sources.list or of a unit file may not.
    if url.as_str().contains(['\'', '$', '\\', '#', '|']) {
        return Err("remove quotes, backslashes, '$', '#' and '|'");
    }

    let is_http = matches!(url.scheme(), "http" | "https");
    accept_if(is_http, url.as_str().trim_end_matches('/'), USE_HTTP)
}
