//! A directory of image archives, each of which is verified once for as long as it is unchanged.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_messages::failure::{Code, Failure};
use muster_ssh::quote;

use super::image_archive::{Archive, is_archive_name};
use super::paths::{entries, file_name};
use crate::runtime::run_blocking;

/// Image archives for every host at the top level, and for one architecture in a subdirectory.
pub(super) struct ImageDirectory {
    path: PathBuf,
    /// Locked while archives are verified, so that hosts do not each verify the same one.
    verified: tokio::sync::Mutex<HashMap<PathBuf, Arc<Archive>>>,
}

impl ImageDirectory {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            verified: Default::default(),
        }
    }

    /// Returns the archives for a host of architecture `arch`, of which there must be at least one.
    pub(super) async fn archives(&self, arch: &str) -> Result<Vec<Arc<Archive>>, Failure> {
        let paths = self.paths_for(arch).await;
        if paths.is_empty() {
            let directory = self.path.display();
            return Err(Failure::new(
                Code::IMAGES_ARCHIVE,
                format!("there is no .tar or .tar.gz in {directory} or {directory}/{arch}"),
                "save the images to that directory with `docker save`",
            ));
        }

        let mut verified = self.verified.lock().await;
        let mut archives = Vec::new();
        for path in paths {
            let archive = match verified.get(&path) {
                Some(known) if known.is_unchanged().await => known.clone(),
                _ => verify(&path).await?,
            };
            verified.insert(path, archive.clone());
            archives.push(archive);
        }
        Ok(archives)
    }

    async fn paths_for(&self, arch: &str) -> Vec<PathBuf> {
        let mut paths = entries(&self.path).await;

        // The host supplies `arch`, so it is compared with names and never joined to a path.
        if let Some(subdirectory) = paths.iter().find(|path| file_name(path) == arch) {
            let for_arch = entries(subdirectory).await;
            paths.extend(for_arch);
        }

        paths.retain(|path| is_archive_name(&file_name(path)));
        paths
    }
}

async fn verify(path: &Path) -> Result<Arc<Archive>, Failure> {
    let owned_path = path.to_owned();
    match run_blocking(move || Archive::verify(owned_path)).await {
        Ok(archive) => Ok(Arc::new(archive)),
        Err(cause) => Err(unusable(path, &cause)),
    }
}

fn unusable(path: &Path, cause: &io::Error) -> Failure {
    let archive = quote(&path.to_string_lossy());
    let checksum_file = quote(&format!("{}.sha256", path.display()));
    Failure::new(
        Code::IMAGES_ARCHIVE,
        format!("{} can't be used: {cause}", path.display()),
        format!(
            "save the image again by its name and tag, and run \
             `sha256sum {archive} >{checksum_file}`"
        ),
    )
}
