//! The address of a kubelet.

use std::fmt;
use std::str::FromStr;

use http::Uri;

use crate::text::bare_host;

/// An address at which a kubelet listens. As text, it is a URL such as `https://10.0.0.5:10250`.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// A name or an IP address, with no brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
    /// The name that the certificate must have. `None` means plain HTTP, over which no credential
    /// is sent.
    pub tls_name: Option<String>,
}

impl Endpoint {
    /// Returns `HOST:PORT`, with an IPv6 address in brackets.
    pub(super) fn authority(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let url: Uri = text.parse().ok()?;
        if url.path() != "/" || text.contains('@') {
            return None;
        }

        let host = bare_host(&url)?;
        let tls_name = match url.scheme_str()? {
            "https" => Some(host.to_owned()),
            "http" => None,
            _ => return None,
        };
        Some(Self {
            host: host.to_owned(),
            port: url.port_u16()?,
            tls_name,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.tls_name {
            Some(_) => write!(f, "https://{}", self.authority()),
            None => write!(f, "http://{}", self.authority()),
        }
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or("expected a URL such as https://10.0.0.5:10250")
    }
}
