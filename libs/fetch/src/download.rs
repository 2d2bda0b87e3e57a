//! Downloading a file over HTTP or HTTPS.

use std::path::Path;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, NoProxy, Proxy, Url};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// The largest download. No release comes near it.
const MAX_BYTES: u64 = 2 << 30;

/// A download that failed. It never shows a URL's password or query.
#[derive(Debug, thiserror::Error)]
#[error("could not download {url}")]
pub struct DownloadError {
    url: String,
    source: BoxError,
}

impl DownloadError {
    fn new(url: &str, source: BoxError) -> Self {
        let url = match Url::parse(url) {
            Ok(url) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
            Err(_) => "from a malformed URL".to_owned(),
        };
        let source = match source.downcast::<reqwest::Error>() {
            Ok(error) => error.without_url().into(),
            Err(other) => other,
        };
        Self { url, source }
    }

    /// Returns whether the server has no such file. That includes 403, which is how an object
    /// store says so.
    pub fn is_not_found(&self) -> bool {
        let status = self
            .source
            .downcast_ref::<reqwest::Error>()
            .and_then(reqwest::Error::status);
        status.is_some_and(|status| matches!(status.as_u16(), 403 | 404 | 410))
    }
}

/// Appends `path` to the URL `base`. A query in `base` stays at the end.
pub fn below(base: &str, path: &str) -> String {
    let query_start = base.find('?').unwrap_or(base.len());
    let (directory, query) = base.split_at(query_start);
    format!("{}/{path}{query}", directory.trim_end_matches('/'))
}

/// Downloads `url` to a temporary file in `directory`, for the caller to verify and then persist.
pub async fn download(url: &str, directory: &Path) -> Result<NamedTempFile, DownloadError> {
    save(url, directory)
        .await
        .map_err(|source| DownloadError::new(url, source))
}

async fn save(url: &str, directory: &Path) -> Result<NamedTempFile, BoxError> {
    let mut response = client_for(url)?.get(url).send().await?.error_for_status()?;

    let saved = NamedTempFile::new_in(directory)?;
    let mut file = tokio::fs::File::from_std(saved.reopen()?);
    let mut size = 0;
    while let Some(chunk) = response.chunk().await? {
        size += chunk.len() as u64;
        if size > MAX_BYTES {
            return Err("it is larger than 2 GiB".into());
        }
        file.write_all(&chunk).await?;
    }

    file.flush().await?;
    Ok(saved)
}

fn client_for(url: &str) -> reqwest::Result<Client> {
    let builder = || {
        let builder = Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        match socks5_proxy(url) {
            Some(proxy) => builder.proxy(proxy),
            None => builder,
        }
    };
    match builder().build() {
        // A machine with no CA certificates can still use plain HTTP.
        Err(_) if url.starts_with("http://") => builder().tls_certs_only([]).build(),
        result => result,
    }
}

/// Returns the environment's proxy for `url` if its scheme is `socks5`, set to resolve names itself.
///
/// That is what the scheme means to kubectl. reqwest would look names up on this machine.
fn socks5_proxy(url: &str) -> Option<Proxy> {
    let found = Matcher::from_env().intercept(&url.parse().ok()?)?;
    if found.uri().scheme_str() != Some("socks5") {
        return None;
    }

    let mut proxy = Proxy::all(format!("socks5h://{}", found.uri().authority()?)).ok()?;
    if let Some((user, password)) = found.raw_auth() {
        proxy = proxy.basic_auth(user, password);
    }
    Some(proxy.no_proxy(NoProxy::from_env()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_stays_at_the_end() {
        assert_eq!(
            below("https://m/x/?sig=a/b", "v1/f"),
            "https://m/x/v1/f?sig=a/b"
        );
        assert_eq!(below("https://m/", "f"), "https://m/f");
    }

    #[test]
    fn an_error_shows_no_password_and_no_query() {
        let error = DownloadError::new("https://ann:hunter2@m:8443/f?sig=abc", "refused".into());
        assert_eq!(error.to_string(), "could not download https://m:8443/f");
    }
}
