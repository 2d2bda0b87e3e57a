//! The deployment's CA, and NATS's certificate.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use time::{Duration, OffsetDateTime};

use crate::error::{Error, Result};

const CA_DAYS: i64 = 20 * 365;
/// The longest that Apple's systems accept.
const SERVER_DAYS: i64 = 825;

/// In PEM.
#[derive(Serialize, Deserialize)]
pub(super) struct Pair {
    pub(super) certificate: String,
    pub(super) key: String,
}

fn parameters(name: &str, hosts: Vec<String>, days: i64) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(hosts).map_err(unusable)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    // A machine's clock may be behind.
    parameters.not_before = OffsetDateTime::now_utc() - Duration::days(1);
    parameters.not_after = parameters.not_before + Duration::days(days);
    Ok(parameters)
}

fn ca_parameters() -> Result<CertificateParams> {
    let mut parameters = parameters("Muster CA", Vec::new(), CA_DAYS)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(parameters)
}

pub(super) fn authority() -> Result<Pair> {
    let key = KeyPair::generate().map_err(unusable)?;
    Ok(Pair {
        certificate: ca_parameters()?.self_signed(&key).map_err(unusable)?.pem(),
        key: key.serialize_pem(),
    })
}

pub(super) fn server(ca: &Pair, hosts: Vec<String>) -> Result<Pair> {
    let issuer = Issuer::new(
        ca_parameters()?,
        KeyPair::from_pem(&ca.key).map_err(unusable)?,
    );
    let (mut parameters, key) = (
        parameters("NATS for Muster", hosts, SERVER_DAYS)?,
        KeyPair::generate().map_err(unusable)?,
    );
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    parameters.use_authority_key_identifier_extension = true;
    Ok(Pair {
        certificate: parameters.signed_by(&key, &issuer).map_err(unusable)?.pem(),
        key: key.serialize_pem(),
    })
}

fn unusable(error: rcgen::Error) -> Error {
    Error::bad_input(format!("could not make a certificate: {error}"))
}
