//! How keadm's releases are laid out on a web server, and what a machine that downloads one by itself must get.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use muster_fetch::DownloadError;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::value::KeadmVersion;
use muster_render::KeadmDownload;
use tempfile::NamedTempFile;

pub(super) const RELEASES: &str = "https://github.com/kubeedge/kubeedge/releases/download";
pub(super) const CPUS: [&str; 3] = ["amd64", "arm64", "arm"];

pub(super) fn archive_name(version: &KeadmVersion, cpu: &str) -> String {
    format!("keadm-{version}-linux-{cpu}.tar.gz")
}

pub(super) fn checksum_name(archive: &str) -> String {
    format!("checksum_{archive}.txt")
}

/// Tries `VERSION/NAME` and then `NAME`. Also returns the URL of the folder that had it.
pub(super) async fn download(
    base: &str,
    version: &KeadmVersion,
    name: &str,
    into: &Path,
) -> Result<(NamedTempFile, String), DownloadError> {
    let from = async |folder: String| {
        Ok((
            muster_fetch::download(&muster_fetch::below(&folder, name), into).await?,
            folder,
        ))
    };
    match from(muster_fetch::below(base, version)).await {
        Err(first) => from(base.to_owned()).await.map_err(|_| first),
        found => found,
    }
}

/// KubeEdge writes the hash alone; `sha512sum` adds the file's name.
pub(super) fn expected_sha512(path: &Path) -> io::Result<String> {
    let text = muster_messages::document::decode(&muster_fetch::read_small(path)?).to_lowercase();
    let hash = text
        .split_whitespace()
        .next()
        .filter(|hash| hash.len() == 128 && hash.chars().all(|c| c.is_ascii_hexdigit()));
    hash.map(str::to_owned)
        .ok_or_else(|| io::Error::other("its checksum file holds no SHA-512"))
}

/// Every CPU whose checksum file the mirror has. The machine's own is not known yet.
pub(crate) async fn published(
    mirror: Option<&str>,
    version: &KeadmVersion,
) -> Result<KeadmDownload, Failure> {
    let (base, scratch) = (mirror.unwrap_or(RELEASES), std::env::temp_dir());
    let unusable = |cause: String| {
        Failure::new(
            Code::KEADM_DOWNLOAD,
            cause,
            "give --keadm-from a URL that both the agent and the machines reach",
        )
    };
    let (mut archives, mut absent) = (BTreeMap::new(), None);
    for cpu in CPUS {
        let name = archive_name(version, cpu);
        match download(base, version, &checksum_name(&name), &scratch).await {
            Ok((file, folder)) => {
                let sha512 = expected_sha512(file.path())
                    .map_err(|error| unusable(format!("{name}: {error}")))?;
                archives.insert(
                    cpu.to_owned(),
                    (muster_fetch::below(&folder, &name), sha512),
                );
            }
            Err(error) if error.is_not_found() => absent = absent.or(Some(error)),
            Err(error) => return Err(unusable(describe(&error))),
        }
    }
    match absent.filter(|_| archives.is_empty()) {
        Some(error) => Err(unusable(describe(&error))),
        None => Ok(KeadmDownload {
            version: version.to_string(),
            archives,
        }),
    }
}
