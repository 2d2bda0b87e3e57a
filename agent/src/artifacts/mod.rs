//! The software that hosts need, fetched once for all of them: from the agent's own source, or else from head office.

mod image_cache;
mod image_directory;
mod keadm_cache;
mod keadm_mirror;
mod relay;
mod serve;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use muster_messages::failure::Failure;
use muster_messages::value::KeadmVersion;
use muster_render::KeadmDownload;

use self::image_cache::ImageCache;
pub(crate) use self::image_directory::Archive;
use self::image_directory::ImageDirectory;
use self::keadm_cache::KeadmCache;
pub(crate) use self::keadm_cache::Release;
use self::keadm_mirror::RELEASES;
use crate::runtime::{Claim, TtlCache};

/// Where files are.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// On a web server.
    Url(String),
    /// On the agent's machine.
    Folder(PathBuf),
}

/// Where an agent gets software, for its own hosts and as head office for other sites'.
#[derive(Default)]
pub struct Sources {
    /// keadm's release archives and checksum files, at `VERSION/FILE` or `FILE`. The default is KubeEdge's releases.
    pub keadm: Option<Source>,
    /// Image archives for hosts to import.
    pub images: Option<Source>,
    /// A folder for downloads.
    pub cache: PathBuf,
}

pub(crate) struct ArtifactStore {
    keadm: KeadmCache,
    own_images: Option<ImageDirectory>,
    mirror: ImageCache,
    /// False for an agent that is head office itself.
    may_relay: bool,
    /// What sites have been told of, by SHA-256. Nothing else is served.
    offered: Mutex<HashMap<String, PathBuf>>,
    /// By mirror and version.
    downloads: TtlCache<(Option<String>, KeadmVersion), Result<KeadmDownload, Failure>>,
}

impl ArtifactStore {
    pub(crate) fn new(
        Sources {
            keadm,
            images,
            cache,
        }: Sources,
        may_relay: bool,
    ) -> Self {
        let (url, own_images) = match images {
            Some(Source::Url(url)) => (Some(url), None),
            Some(Source::Folder(path)) => (None, Some(ImageDirectory::new(path))),
            None => (None, None),
        };
        let mirror = ImageCache::new(url, cache.join("images"));
        let keadm = KeadmCache::new(
            keadm.unwrap_or_else(|| Source::Url(RELEASES.to_owned())),
            cache,
        );
        Self {
            keadm,
            own_images,
            mirror,
            may_relay,
            offered: Mutex::default(),
            downloads: TtlCache::default(),
        }
    }

    pub(crate) async fn keadm(
        &self,
        claim: &Claim,
        mirror: Option<&str>,
        version: &KeadmVersion,
        arch: &str,
    ) -> Result<Arc<Release>, Failure> {
        self.keadm
            .get(mirror, version, arch, self.may_relay.then_some(claim))
            .await
    }

    /// Returns the URLs and checksums with which a machine downloads keadm by itself.
    pub(crate) async fn keadm_download(
        &self,
        mirror: Option<&str>,
        version: &KeadmVersion,
    ) -> Result<KeadmDownload, Failure> {
        let cell = self
            .downloads
            .cell((mirror.map(str::to_owned), version.clone()));
        cell.get_or_init(|| keadm_mirror::published(mirror, version))
            .await
            .clone()
    }

    /// The archives for a host with this CPU; none if no source is set up.
    pub(crate) async fn images(
        &self,
        claim: Option<&Claim>,
        arch: &str,
    ) -> Result<Vec<Arc<Archive>>, Failure> {
        match &self.own_images {
            Some(folder) => folder.archives(arch).await,
            None => {
                self.mirror
                    .archives(claim.filter(|_| self.may_relay), arch)
                    .await
            }
        }
    }
}
