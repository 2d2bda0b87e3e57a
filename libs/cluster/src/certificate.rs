//! The parts of an X.509 certificate by which clusters and nodes are recognized.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use kube::config::AuthInfo;
use ring::digest::{SHA256, digest};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

use crate::Cluster;

/// A summary of an X.509 certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Certificate {
    /// The SHA-256 of the whole certificate, in hex, as a KubeEdge token holds it.
    pub hash: String,
    /// The SHA-256 of its public key, in hex, as in kubeadm's `--discovery-token-ca-cert-hash`.
    pub key_hash: String,
    /// The subject's common name.
    pub common_name: Option<String>,
    /// The DNS names and IP addresses that it is valid for.
    pub names: Vec<String>,
    /// When it expires.
    pub expires: Timestamp,
}

impl Certificate {
    /// Returns every certificate that can be read from PEM text.
    pub fn all_in(pem: &[u8]) -> Vec<Self> {
        Pem::iter_from_buffer(pem)
            .map_while(Result::ok)
            .filter_map(|block| Self::from_der(&block.contents))
            .collect()
    }

    /// Returns whether the certificate is valid for this host name or IP address.
    pub fn covers(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        if self.has_name(host) {
            return true;
        }

        // A wildcard stands for the first label of a name, and never for a part of an address.
        let is_address = host.parse::<IpAddr>().is_ok();
        match host.split_once('.') {
            Some((_, parent)) if !is_address => self.has_name(&format!("*.{parent}")),
            _ => false,
        }
    }

    fn has_name(&self, wanted: &str) -> bool {
        self.names
            .iter()
            .any(|name| name.eq_ignore_ascii_case(wanted))
    }

    pub(crate) fn from_der(der: &[u8]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        let not_after = parsed.validity().not_after.timestamp();

        Some(Self {
            hash: hex::encode(digest(&SHA256, der)),
            key_hash: hex::encode(digest(&SHA256, parsed.public_key().raw)),
            common_name: common_name(&parsed),
            names: alternative_names(&parsed),
            expires: Timestamp::from_second(not_after).unwrap_or(Timestamp::MAX),
        })
    }
}

impl Cluster {
    /// Returns when the last of the cluster's CAs expires, and when this client's certificate does.
    pub fn expiries(&self) -> [Option<Timestamp>; 2] {
        let config = self.config();

        let authorities = config.root_cert.iter().flatten();
        let ca_expiry = authorities
            .filter_map(|der| Certificate::from_der(der))
            .map(|ca| ca.expires)
            .max();
        let client_expiry = client_certificate(&config.auth_info).map(|client| client.expires);
        [ca_expiry, client_expiry]
    }
}

/// Reads a user's certificate from the kubeconfig itself, or else from the file that it names.
fn client_certificate(user: &AuthInfo) -> Option<Certificate> {
    let embedded = user.client_certificate_data.as_ref();
    let pem = match embedded.and_then(|data| BASE64_STANDARD.decode(data).ok()) {
        Some(pem) => pem,
        None => std::fs::read(user.client_certificate.as_ref()?).ok()?,
    };
    Certificate::all_in(&pem).into_iter().next()
}

fn common_name(certificate: &X509Certificate<'_>) -> Option<String> {
    let name = certificate.subject().iter_common_name().next()?;
    name.as_str().ok().map(str::to_owned)
}

/// Returns the DNS names and IP addresses among the subject's alternative names.
fn alternative_names(certificate: &X509Certificate<'_>) -> Vec<String> {
    let Ok(Some(extension)) = certificate.subject_alternative_name() else {
        return Vec::new();
    };

    let names = extension.value.general_names.iter();
    names
        .filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            other => ip_address(other).map(|ip| ip.to_string()),
        })
        .collect()
}

/// Returns the address in an alternative name, if it is a well-formed IP address.
pub(crate) fn ip_address(name: &GeneralName<'_>) -> Option<IpAddr> {
    let GeneralName::IPAddress(bytes) = *name else {
        return None;
    };

    let ip = match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(ip.to_canonical())
}
