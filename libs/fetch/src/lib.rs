//! Downloads release archives, hashes them and reads their files.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use ring::digest::{SHA256, SHA512};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

/// No release comes near this, packed or unpacked.
const SIZE_LIMIT: u64 = 2 << 30;

/// Nor does any archive of images.
const UNPACKED_LIMIT: u64 = 16 << 30;

/// A download that failed. It never shows a URL's password or query.
#[derive(Debug, thiserror::Error)]
#[error("could not download {url}")]
pub struct DownloadError {
    url: String,
    source: Box<dyn std::error::Error + Send + Sync>,
}

impl DownloadError {
    /// Whether the server has no such file. An object store says 403 for that.
    pub fn is_not_found(&self) -> bool {
        let status = self
            .source
            .downcast_ref::<reqwest::Error>()
            .and_then(reqwest::Error::status);
        status.is_some_and(|status| [403, 404, 410].contains(&status.as_u16()))
    }
}

/// The URL of `path` below `base`, with any query that `base` has.
pub fn below(base: &str, path: &str) -> String {
    let (folder, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    format!("{}/{path}{query}", folder.trim_end_matches('/'))
}

/// Downloads to a temporary file in `folder`, which the caller verifies and then persists.
pub async fn download(url: &str, folder: &Path) -> Result<NamedTempFile, DownloadError> {
    save(url, folder).await.map_err(|source| {
        let source = match source.downcast::<reqwest::Error>() {
            Ok(error) => error.without_url().into(),
            Err(other) => other,
        };
        let shown = reqwest::Url::parse(url)
            .map(|url| format!("{}{}", url.origin().ascii_serialization(), url.path()));
        DownloadError {
            url: shown.unwrap_or_else(|_| "from a malformed URL".to_owned()),
            source,
        }
    })
}

async fn save(
    url: &str,
    folder: &Path,
) -> Result<NamedTempFile, Box<dyn std::error::Error + Send + Sync>> {
    let builder = || {
        reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(Duration::from_secs(60))
    };
    // A machine with no CA certificates can still use plain HTTP.
    let client = builder().build().or_else(|error| {
        if url.starts_with("http://") {
            builder().tls_certs_only([]).build()
        } else {
            Err(error)
        }
    })?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let saved = NamedTempFile::new_in(folder)?;
    let (mut file, mut size) = (tokio::fs::File::from_std(saved.reopen()?), 0);
    while let Some(chunk) = response.chunk().await? {
        size += chunk.len() as u64;
        if size > SIZE_LIMIT {
            return Err("it is larger than 2 GiB".into());
        }
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(saved)
}

/// The first mebibyte of a file that ought to be small, such as a list of checksums.
pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(1 << 20)
        .read_to_end(&mut bytes)
        .map(|_| bytes)
}

/// A hash of all that is written to it.
pub struct Hasher(ring::digest::Context);

impl Hasher {
    /// An empty hash.
    pub fn new(algorithm: &'static ring::digest::Algorithm) -> Self {
        Self(ring::digest::Context::new(algorithm))
    }

    /// The hash of a file, in hex. It blocks.
    pub fn of_file(algorithm: &'static ring::digest::Algorithm, path: &Path) -> io::Result<String> {
        let mut hasher = Self::new(algorithm);
        io::copy(
            &mut io::BufReader::with_capacity(1 << 16, File::open(path)?),
            &mut hasher,
        )?;
        Ok(hasher.hex())
    }

    /// The hash, in hex.
    pub fn hex(self) -> String {
        hex::encode(self.0.finish())
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Copies out of a .tar or .tar.gz the first regular file whose path ends with `name`, and returns that path. It blocks.
pub fn read_member(archive: &Path, name: &str, sink: &mut impl Write) -> io::Result<PathBuf> {
    const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
    let mut file = io::BufReader::new(File::open(archive)?);
    let is_packed = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    let unpacked: Box<dyn Read> = if is_packed {
        Box::new(flate2::bufread::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    let mut archive = tar::Archive::new(unpacked.take(UNPACKED_LIMIT));
    // Otherwise a long name would be read into memory, however long it is.
    for entry in archive.entries()?.raw(true) {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        if entry.header().entry_type().is_file() && path.ends_with(name) {
            io::copy(&mut entry.take(SIZE_LIMIT), sink)?;
            return Ok(path);
        }
    }
    Err(io::Error::other(format!("it holds no {name}")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_query_stays_at_the_end() {
        assert_eq!(
            super::below("https://m/x/?sig=a/b", "v1/f"),
            "https://m/x/v1/f?sig=a/b"
        );
        assert_eq!(super::below("https://m/", "f"), "https://m/f");
    }
}
