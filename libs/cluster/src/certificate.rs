//! The parts of an X.509 certificate by which clusters and nodes are recognised.

use ring::digest::{SHA256, digest};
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
}

impl Certificate {
    /// Every certificate that can be read from PEM text.
    pub fn all_in(pem: &[u8]) -> Vec<Self> {
        Pem::iter_from_buffer(pem).map_while(Result::ok).filter_map(|block| Self::from_der(&block.contents)).collect()
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        let common_name = parsed.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
        Some(Self {
            hash: hex::encode(digest(&SHA256, der)),
            key_hash: hex::encode(digest(&SHA256, parsed.public_key().raw)),
            common_name: common_name.map(str::to_owned),
        })
    }
}
