//! The parts of an X.509 certificate by which clusters and nodes are recognised.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

/// A certificate, in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Certificate {
    /// The SHA-256 of all of it, in hex, as a KubeEdge token holds it.
    pub hash: String,
    /// The SHA-256 of its public key, in hex, as kubeadm pins it.
    pub key_hash: String,
    /// The subject's common name.
    pub common_name: Option<String>,
    /// The DNS names and IP addresses that it is for.
    pub names: Vec<String>,
    /// When it expires.
    pub expires: Timestamp,
}

impl Certificate {
    /// Every certificate that can be read from PEM text.
    pub fn all_in(pem: &[u8]) -> Vec<Self> {
        Pem::iter_from_buffer(pem)
            .map_while(Result::ok)
            .filter_map(|block| Self::from_der(&block.contents))
            .collect()
    }

    /// Whether it is valid for this host name or IP address.
    pub fn covers(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        let wildcard = host
            .split_once('.')
            .filter(|_| host.parse::<IpAddr>().is_err())
            .map(|(_, parent)| format!("*.{parent}"));
        self.names.iter().any(|name| {
            name.eq_ignore_ascii_case(host)
                || wildcard
                    .as_ref()
                    .is_some_and(|any| name.eq_ignore_ascii_case(any))
        })
    }

    pub(crate) fn from_der(der: &[u8]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        let common_name = parsed
            .subject()
            .iter_common_name()
            .next()
            .and_then(|name| name.as_str().ok());
        let alternatives = parsed.subject_alternative_name().ok().flatten();
        Some(Self {
            hash: hex::encode(digest(&SHA256, der)),
            key_hash: hex::encode(digest(&SHA256, parsed.public_key().raw)),
            expires: Timestamp::from_second(parsed.validity().not_after.timestamp())
                .unwrap_or(Timestamp::MAX),
            common_name: common_name.map(str::to_owned),
            names: alternatives
                .iter()
                .flat_map(|names| &names.value.general_names)
                .filter_map(host)
                .collect(),
        })
    }
}

impl crate::Cluster {
    /// When the last of the cluster's CAs expires, and when this client's certificate does.
    pub fn expiries(&self) -> [Option<Timestamp>; 2] {
        let config = self.config();
        let authorities = config
            .root_cert
            .iter()
            .flatten()
            .filter_map(|der| Certificate::from_der(der));
        let user = &config.auth_info;
        let inline = user
            .client_certificate_data
            .as_ref()
            .and_then(|data| BASE64_STANDARD.decode(data).ok());
        let own = inline
            .or_else(|| std::fs::read(user.client_certificate.as_ref()?).ok())
            .unwrap_or_default();
        [
            authorities.map(|ca| ca.expires).max(),
            Certificate::all_in(&own).first().map(|own| own.expires),
        ]
    }
}

/// A DNS name or an IP address, as text.
pub(crate) fn host(name: &GeneralName<'_>) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let ip = <[u8; 4]>::try_from(bytes)
                .map(IpAddr::from)
                .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(ip.ok()?.to_canonical().to_string())
        }
        _ => None,
    }
}
