//! Places on a network, and the keys that identify them.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use super::{Invalid, as_text, checked_text, is_made_of, is_word};

checked_text!(
    /// An IP address or a host name.
    Address, "an address", address
);

fn address(text: &str) -> Result<String, &'static str> {
    let bare = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(text);
    if let Ok(ip) = bare.parse::<IpAddr>() {
        return Ok(ip.to_string());
    }
    // A resolver would read 10.0.1 or 010.0.0.1 as some other address.
    if text.contains('.') && text.chars().all(|c| c.is_ascii_digit() || c == '.')
        || text.parse::<u64>().is_ok()
    {
        return Err("an IPv4 address has four numbers from 0 to 255, with no leading zeros");
    }
    let name = text.strip_suffix('.').unwrap_or(text);
    if name.len() <= 253 && name.split('.').all(|part| is_word(part, "-_", 63)) {
        return Ok(text.to_owned());
    }
    Err("give an IP address or a host name, with no user or port")
}

/// An IP address, in the one form that all its spellings share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ip(pub IpAddr);

impl FromStr for Ip {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text
            .trim()
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .map(|ip| ip.to_canonical())
        {
            Ok(ip) if !ip.is_unspecified() && !ip.is_multicast() => Ok(Self(ip)),
            _ => Err(Invalid::new(
                text,
                "a machine's IP address",
                "write it as in 192.168.1.21 or fd00::21, with no port",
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
        Self(ip.to_string())
    }
}

/// An address with a port, written `HOST:PORT` or `[IPV6]:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// The address.
    pub host: Address,
    /// The TCP port.
    pub port: NonZeroU16,
}

impl HostPort {
    /// Reads an address that may have a port. A bare IPv6 address has none.
    pub fn split(text: &str) -> Result<(Address, Option<NonZeroU16>), Invalid> {
        match text.trim().rsplit_once(':') {
            Some((host, port))
                if !text.contains('@') && (!host.contains(':') || host.ends_with(']')) =>
            {
                let port = port
                    .parse()
                    .map_err(|_| Invalid::new(port, "a port", "use a number from 1 to 65535"))?;
                Ok((host.parse()?, Some(port)))
            }
            _ => Ok((text.parse()?, None)),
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
                "write HOST:PORT, or [IPV6]:PORT",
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

impl HostKey {
    /// As `ssh-keygen -l` shows it.
    pub fn fingerprint(&self) -> String {
        use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
        let Some((_, key)) = self.split_once(' ') else {
            return self.to_string();
        };
        let digest = ring::digest::digest(
            &ring::digest::SHA256,
            &BASE64_STANDARD.decode(key).unwrap_or_default(),
        );
        format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(digest))
    }
}

fn host_key(text: &str) -> Result<String, &'static str> {
    let is_base64 = |text: &str| is_made_of(text, "+/=", 8192);
    if text
        .strip_prefix("SHA256:")
        .is_some_and(|hash| hash.len() == 43 && is_base64(hash))
    {
        return Ok(text.to_owned());
    }
    let mut words = text.split_whitespace();
    match (words.next(), words.next()) {
        (Some(kind), Some(key))
            if is_word(kind, "-@.", 64) && key.starts_with("AAAA") && is_base64(key) =>
        {
            Ok(format!("{kind} {key}"))
        }
        _ => Err(
            "give the line in the host's /etc/ssh/ssh_host_ed25519_key.pub, or its SHA256:… fingerprint",
        ),
    }
}

checked_text!(
    /// The base URL of a mirror or a proxy.
    MirrorUrl, "a usable URL",
    |text| match url::Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() || url.query().is_some() => {
            Err("a job can't carry a password or a query; only an agent's own --keadm-from may have one")
        }
        // A URL may hold these, but a line of sources.list or a unit file may not.
        Ok(url) if url.as_str().contains(['\'', '$', '\\', '#', '|']) => Err("leave out quotes, '$', '#' and '|'"),
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url.as_str().trim_end_matches('/').to_owned()),
        _ => Err("use http:// or https://"),
    }
);
