//! A copy of the image archives that a web server or head office has.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_messages::cluster_op::{Artifact, ClusterOp, Software};
use muster_messages::document::decode;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::wire::sha256_hex;

use super::image_directory::{Archive, ImageDirectory, entries, file_name, is_archive};
use super::relay;
use crate::runtime::Claim;

pub(super) struct ImageCache {
    url: Option<String>,
    folder: PathBuf,
    /// By CPU. The lock keeps hosts from fetching side by side.
    copies: tokio::sync::Mutex<HashMap<String, ImageDirectory>>,
}

fn unavailable(cause: impl Into<String>) -> Failure {
    Failure::new(
        Code::IMAGES_ARCHIVE,
        cause,
        "check --images-from, and the room in the agent's state folder",
    )
}

impl ImageCache {
    pub(super) fn new(url: Option<String>, folder: PathBuf) -> Self {
        Self {
            url,
            folder,
            copies: Default::default(),
        }
    }

    pub(super) async fn archives(
        &self,
        relay: Option<&Claim>,
        arch: &str,
    ) -> Result<Vec<Arc<Archive>>, Failure> {
        let published =
            futures::future::OptionFuture::from(self.url.as_ref().map(|url| published(url, arch)))
                .await;
        let wanted = match (published, relay) {
            (Some(Ok(listed)), _) => listed,
            (published, Some(claim)) => {
                let offered: Vec<Artifact> =
                    relay::ask(claim, ClusterOp::Listing(Software::Images(arch.to_owned())))
                        .await?;
                published.filter(|_| offered.is_empty()).transpose()?;
                offered
                    .into_iter()
                    .map(|artifact| (artifact, None))
                    .collect()
            }
            (published, None) => published.transpose()?.unwrap_or_default(),
        };
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        // The host named its CPU.
        let folder = self.folder.join(&sha256_hex(arch.as_bytes())[..16]);
        let mut copies = self.copies.lock().await;
        copy(&folder, arch, &with_distinct_names(wanted), relay).await?;
        copies
            .entry(arch.to_owned())
            .or_insert_with(|| ImageDirectory::new(folder))
            .archives(arch)
            .await
    }
}

/// An archive, with its URL unless head office has it.
type Wanted = (Artifact, Option<String>);

/// One for every CPU and one for this CPU may have the same name, and their copies share a folder.
fn with_distinct_names(mut wanted: Vec<Wanted>) -> Vec<Wanted> {
    let mut names = HashSet::new();
    for (Artifact { name, .. }, _) in wanted
        .iter_mut()
        .filter(|(artifact, _)| is_archive(&artifact.name))
    {
        while !names.insert(name.clone()) {
            name.insert(0, '_');
        }
    }
    wanted
}

/// The archives in `URL/SHA256SUMS` that are for every CPU, or in the folder named after this one.
async fn published(url: &str, arch: &str) -> Result<Vec<Wanted>, Failure> {
    let list = muster_fetch::download(
        &muster_fetch::below(url, "SHA256SUMS"),
        &std::env::temp_dir(),
    )
    .await
    .map_err(|error| unavailable(describe(&error)))?;
    let list =
        muster_fetch::read_small(list.path()).map_err(|error| unavailable(error.to_string()))?;
    let wanted = |line: &str| {
        let (hash, path) = line.split_once(' ')?;
        let path = path.trim().trim_start_matches('*').trim_start_matches("./");
        let name = path.strip_prefix(&format!("{arch}/")).unwrap_or(path);
        is_archive(name).then(|| {
            (
                Artifact {
                    name: name.to_owned(),
                    sha256: hash.to_lowercase(),
                },
                Some(muster_fetch::below(url, path)),
            )
        })
    };
    let all: Vec<_> = decode(&list).lines().filter_map(wanted).collect();
    if all.is_empty() {
        Err(unavailable(format!(
            "SHA256SUMS lists no archive for {arch}"
        )))
    } else {
        Ok(all)
    }
}

async fn copy(
    folder: &Path,
    arch: &str,
    wanted: &[Wanted],
    relay: Option<&Claim>,
) -> Result<(), Failure> {
    let not_written = |error: std::io::Error| {
        unavailable(format!("could not write to {}: {error}", folder.display()))
    };
    std::fs::create_dir_all(folder).map_err(not_written)?;
    let is_wanted = |path: &PathBuf| {
        wanted.iter().any(|(Artifact { name, sha256 }, _)| {
            [name, sha256].contains(&&file_name(path).replace(".sha256", ""))
        })
    };
    entries(folder)
        .iter()
        .filter(|path| !is_wanted(path))
        .try_for_each(std::fs::remove_file)
        .map_err(not_written)?;
    for (artifact, url) in wanted
        .iter()
        .filter(|(artifact, _)| is_archive(&artifact.name))
    {
        let (path, checksum) = (
            folder.join(&artifact.name),
            folder.join(format!("{}.sha256", artifact.name)),
        );
        if path.exists()
            && std::fs::read_to_string(&checksum).is_ok_and(|known| known == artifact.sha256)
        {
            continue;
        }
        match (url, relay) {
            (Some(url), _) => {
                let file = muster_fetch::download(url, folder)
                    .await
                    .map_err(|error| unavailable(describe(&error)))?;
                relay::keep_if_whole(file.path(), artifact, &path)
                    .await
                    .map_err(|error| unavailable(error.to_string()))?;
            }
            (None, Some(claim)) => {
                relay::fetch(claim, &Software::Images(arch.to_owned()), artifact, &path).await?
            }
            (None, None) => continue,
        }
        std::fs::write(checksum, &artifact.sha256).map_err(not_written)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archives_of_one_name_get_a_copy_each() {
        let wanted = ["a.tar", "b.tar", "a.tar"].map(|name| {
            (
                Artifact {
                    name: name.into(),
                    sha256: "0".into(),
                },
                None,
            )
        });
        let names: Vec<_> = with_distinct_names(wanted.into())
            .into_iter()
            .map(|(one, _)| one.name)
            .collect();
        assert_eq!(names, ["a.tar", "b.tar", "_a.tar"]);
    }
}
