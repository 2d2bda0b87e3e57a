//! How keadm's releases are laid out on a mirror, and how their checksums are read.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use muster_fetch::{ChecksumFile, DownloadError, SHA512};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::value::KeadmVersion;
use muster_render::KeadmDownload;
use tempfile::NamedTempFile;

use crate::runtime::run_blocking;

/// The URL of KubeEdge's own releases.
pub(super) const OFFICIAL: &str = "https://github.com/kubeedge/kubeedge/releases/download";

/// The architectures that keadm is released for.
pub(super) const ARCHITECTURES: [&str; 3] = ["amd64", "arm64", "arm"];

pub(super) fn archive_name(version: &KeadmVersion, arch: &str) -> String {
    format!("keadm-{version}-linux-{arch}.tar.gz")
}

pub(super) fn checksum_name(archive_name: &str) -> String {
    format!("checksum_{archive_name}.txt")
}

/// A file of a release, downloaded from a mirror.
struct Download {
    file: NamedTempFile,
    /// The URL of the directory that had it.
    directory_url: String,
}

/// Downloads `MIRROR/VERSION/NAME`, or else `MIRROR/NAME`, into `directory`.
///
/// If both fail, the error is that of the first.
async fn download(
    mirror: &str,
    version: &KeadmVersion,
    name: &str,
    directory: &Path,
) -> Result<Download, DownloadError> {
    let versioned = muster_fetch::below(mirror, version);
    match download_from(&versioned, name, directory).await {
        Ok(download) => Ok(download),
        Err(first_error) => download_from(mirror, name, directory)
            .await
            .map_err(|_| first_error),
    }
}

async fn download_from(
    directory_url: &str,
    name: &str,
    directory: &Path,
) -> Result<Download, DownloadError> {
    let url = muster_fetch::below(directory_url, name);
    Ok(Download {
        file: muster_fetch::download(&url, directory).await?,
        directory_url: directory_url.to_owned(),
    })
}

/// Returns the SHA-512 in a release's checksum file. It blocks.
pub(super) fn read_sha512(checksum_file: &Path) -> io::Result<String> {
    match ChecksumFile::read(checksum_file)?.first() {
        Some(checksum) if *checksum.algorithm == SHA512 => Ok(checksum.digest.clone()),
        _ => Err(io::Error::other(
            "its checksum file contains no SHA-512 checksum",
        )),
    }
}

/// Returns the URL and SHA-512 of a release for each architecture that the mirror has.
///
/// This is for a machine that downloads keadm by itself, whose architecture is not known yet.
pub(super) async fn look_up(
    mirror: Option<&str>,
    version: &KeadmVersion,
) -> Result<KeadmDownload, Failure> {
    let mirror = mirror.unwrap_or(OFFICIAL);
    let temp_dir = std::env::temp_dir();

    let mut archives = BTreeMap::new();
    let mut first_not_found = None;
    for arch in ARCHITECTURES {
        let name = archive_name(version, arch);
        let checksum = match download(mirror, version, &checksum_name(&name), &temp_dir).await {
            Ok(checksum) => checksum,
            Err(error) if error.is_not_found() => {
                first_not_found.get_or_insert(error);
                continue;
            }
            Err(error) => return Err(unusable(describe(&error))),
        };

        let url = muster_fetch::below(&checksum.directory_url, &name);
        let sha512 = run_blocking(move || read_sha512(checksum.file.path()))
            .await
            .map_err(|error| unusable(format!("{name}: {error}")))?;
        archives.insert(arch.to_owned(), (url, sha512));
    }

    match first_not_found {
        Some(error) if archives.is_empty() => Err(unusable(describe(&error))),
        _ => Ok(KeadmDownload {
            version: version.to_string(),
            archives,
        }),
    }
}

fn unusable(cause: String) -> Failure {
    Failure::new(
        Code::KEADM_DOWNLOAD,
        cause,
        "set --keadm-from to a URL that both the agent and the machines can reach",
    )
}
