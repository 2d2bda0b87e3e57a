//! The deployment's CA, and the certificate that it issues to NATS.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use time::{Duration, OffsetDateTime};

use crate::error::{Error, Result};

const CA_LIFETIME: Duration = Duration::days(20 * 365);
/// The longest lifetime that Apple's systems accept.
const SERVER_LIFETIME: Duration = Duration::days(825);
/// How far a machine's clock may be behind.
const CLOCK_SKEW: Duration = Duration::days(1);

/// A certificate and its private key, in PEM.
#[derive(Serialize, Deserialize)]
pub(super) struct CertifiedKey {
    pub(super) certificate: String,
    pub(super) key: String,
}

/// Generates a self-signed CA.
pub(super) fn generate_ca() -> Result<CertifiedKey> {
    let key = KeyPair::generate().map_err(failed)?;
    let certificate = ca_parameters()?.self_signed(&key).map_err(failed)?;

    Ok(CertifiedKey {
        certificate: certificate.pem(),
        key: key.serialize_pem(),
    })
}

/// Issues a server certificate for these names and addresses.
pub(super) fn issue_server_certificate(
    ca: &CertifiedKey,
    hosts: Vec<String>,
) -> Result<CertifiedKey> {
    let ca_key = KeyPair::from_pem(&ca.key).map_err(failed)?;
    let issuer = Issuer::new(ca_parameters()?, ca_key);

    let mut parameters = parameters("NATS for Muster", hosts, SERVER_LIFETIME)?;
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    parameters.use_authority_key_identifier_extension = true;

    let key = KeyPair::generate().map_err(failed)?;
    let certificate = parameters.signed_by(&key, &issuer).map_err(failed)?;
    Ok(CertifiedKey {
        certificate: certificate.pem(),
        key: key.serialize_pem(),
    })
}

fn ca_parameters() -> Result<CertificateParams> {
    let mut parameters = parameters("Muster CA", Vec::new(), CA_LIFETIME)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(parameters)
}

fn parameters(name: &str, hosts: Vec<String>, lifetime: Duration) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts).map_err(failed)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = OffsetDateTime::now_utc() - CLOCK_SKEW;
    parameters.not_after = parameters.not_before + lifetime;
    Ok(parameters)
}

fn failed(error: rcgen::Error) -> Error {
    Error::Certificate(error.to_string())
}
