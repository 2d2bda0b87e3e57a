//! What cloudcore shows an edge node that comes for its certificate.

use std::time::Duration;

use reqwest::tls::TlsInfo;

use crate::Error;
use crate::certificate::Certificate;

const LIMIT: Duration = Duration::from_secs(5);
const LARGEST_CA: usize = 64 * 1024;

/// The certificate that cloudcore serves with at `HOST:PORT`, and the CA that it hands out there.
pub async fn probe(place: &str) -> Result<(Certificate, Certificate), Error> {
    fetch(place).await.map_err(|source| Error::Unavailable {
        operation: format!("get cloudcore's CA from {place}"),
        source,
    })
}

async fn fetch(
    place: &str,
) -> Result<(Certificate, Certificate), Box<dyn std::error::Error + Send + Sync>> {
    // Nothing is sent or trusted: the certificate is wanted in order to say what is wrong with it.
    let client = reqwest::Client::builder()
        .tls_danger_accept_invalid_certs(true)
        .tls_info(true);
    let client = client
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(LIMIT)
        .build()?;
    let mut response = client
        .get(format!("https://{place}/ca.crt"))
        .send()
        .await
        .map_err(reqwest::Error::without_url)?;
    let shown = response
        .extensions()
        .get::<TlsInfo>()
        .and_then(TlsInfo::peer_certificate)
        .and_then(Certificate::from_der);
    let mut body = Vec::new();
    while body.len() < LARGEST_CA
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(shown
        .zip(Certificate::from_der(&body))
        .ok_or("what answers there is not cloudcore")?)
}
