//! Fetching cloudcore's serving certificate and CA, as a joining edge node does.

use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::tls::TlsInfo;
use tower::BoxError;

use crate::Error;
use crate::certificate::Certificate;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CA_BYTES: usize = 64 * 1024;

/// Returns cloudcore's serving certificate at `HOST:PORT`, and the CA that it hands out there.
pub async fn probe(address: &str) -> Result<(Certificate, Certificate), Error> {
    fetch(address).await.map_err(|source| Error::Unavailable {
        operation: format!("get cloudcore's CA from {address}"),
        source,
    })
}

async fn fetch(address: &str) -> Result<(Certificate, Certificate), BoxError> {
    // Nothing is sent or trusted. The certificate is wanted in order to say what is wrong with it.
    let client = reqwest::Client::builder()
        .tls_danger_accept_invalid_certs(true)
        .tls_info(true)
        .no_proxy()
        .redirect(Policy::none())
        .timeout(TIMEOUT)
        .build()?;
    let mut response = client
        .get(format!("https://{address}/ca.crt"))
        .send()
        .await
        .map_err(reqwest::Error::without_url)?;

    let serving = response
        .extensions()
        .get::<TlsInfo>()
        .and_then(TlsInfo::peer_certificate)
        .and_then(Certificate::from_der);

    let mut body = Vec::new();
    while body.len() < MAX_CA_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }

    match (serving, Certificate::from_der(&body)) {
        (Some(serving), Some(ca)) => Ok((serving, ca)),
        _ => Err("the server at that address is not cloudcore".into()),
    }
}
