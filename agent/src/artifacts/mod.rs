//! Downloads and caches the software that hosts need: Kubernetes, keadm and container images.
//!
//! Each artifact is fetched once for all hosts. A site's agent tries its own source first, and gets
//! what it can't download from the cluster agent, over NATS ([`relay`] and [`serve`]).

mod fetches;
mod image_archive;
mod image_cache;
mod image_directory;
mod job_sources;
mod keadm_cache;
mod keadm_mirror;
mod kubernetes_cache;
mod paths;
mod pieces;
mod relay;
mod serve;
mod source;
#[cfg(test)]
mod testing;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use muster_messages::cluster_op::{Freshness, SourceFile};
use muster_messages::failure::Failure;
use muster_messages::value::KeadmVersion;
use muster_render::KeadmDownload;
use parking_lot::Mutex;

pub(crate) use self::image_archive::Archive;
use self::image_cache::ImageCache;
use self::image_directory::ImageDirectory;
pub(crate) use self::job_sources::JobSources;
use self::keadm_cache::KeadmCache;
pub(crate) use self::keadm_cache::Release;
use self::kubernetes_cache::KubernetesCache;
pub(crate) use self::kubernetes_cache::{CachedFile, OFFICIAL_PACKAGES};
pub use self::source::{Source, Sources};
use crate::runtime::{Claim, TtlCache};

/// An agent's artifacts, and the sources that it gets them from.
pub(crate) struct ArtifactStore {
    keadm: KeadmCache,
    kubernetes: KubernetesCache,
    images: Images,
    /// Whether the agent may ask the cluster agent for artifacts. The cluster agent itself may not.
    may_relay: bool,
    /// The files that have been listed to sites, by SHA-256. No other file is served.
    offered: Mutex<HashMap<String, PathBuf>>,
    /// The results of [`Self::keadm_download`], by mirror and version.
    keadm_downloads: TtlCache<(Option<String>, KeadmVersion), Result<KeadmDownload, Failure>>,
}

/// Where the agent's image archives are.
enum Images {
    /// In a directory that the user keeps.
    Local(ImageDirectory),
    /// On a mirror or with the cluster agent, from where they are copied.
    Remote(ImageCache),
}

impl ArtifactStore {
    /// `kubernetes` is the source of Kubernetes' binaries, for jobs that name none.
    pub(crate) fn new(sources: Sources, kubernetes: Option<Source>, may_relay: bool) -> Self {
        let image_cache = sources.cache.join("images");
        let images = match sources.images {
            Some(Source::Folder(path)) => Images::Local(ImageDirectory::new(path)),
            Some(Source::Url(url)) => Images::Remote(ImageCache::new(Some(url), image_cache)),
            None => Images::Remote(ImageCache::new(None, image_cache)),
        };
        let keadm_source = sources
            .keadm
            .unwrap_or_else(|| Source::Url(keadm_mirror::OFFICIAL.to_owned()));

        Self {
            keadm: KeadmCache::new(keadm_source, sources.cache.join("keadm")),
            kubernetes: KubernetesCache::new(kubernetes, sources.cache.join("kubernetes")),
            images,
            may_relay,
            offered: Mutex::default(),
            keadm_downloads: TtlCache::default(),
        }
    }

    /// Returns a verified release of keadm, from the job's `mirror` or else the agent's source.
    pub(crate) async fn keadm(
        &self,
        claim: &Claim,
        mirror: Option<&str>,
        version: &KeadmVersion,
        arch: &str,
    ) -> Result<Arc<Release>, Failure> {
        let relay = self.relay_for(Some(claim));
        self.keadm.get(mirror, version, arch, relay).await
    }

    /// Returns whether [`Self::keadm`] has fetched this release since the agent started.
    pub(crate) fn has_keadm(
        &self,
        mirror: Option<&str>,
        version: &KeadmVersion,
        arch: &str,
    ) -> bool {
        self.keadm.has(mirror, version, arch)
    }

    /// Returns a file of Kubernetes, from the source in the claim's job or else the agent's own.
    pub(crate) async fn kubernetes(
        &self,
        claim: &Claim,
        file: &SourceFile,
        freshness: &Freshness,
    ) -> Result<Arc<CachedFile>, Failure> {
        let sources = JobSources::of(&claim.task.work).unwrap_or_default();
        let relay = self.relay_for(Some(claim));
        self.kubernetes.get(sources, file, freshness, relay).await
    }

    /// Returns the URLs and checksums with which a machine downloads keadm by itself.
    pub(crate) async fn keadm_download(
        &self,
        mirror: Option<&str>,
        version: &KeadmVersion,
    ) -> Result<KeadmDownload, Failure> {
        let key = (mirror.map(str::to_owned), version.clone());
        let cell = self.keadm_downloads.cell(key);

        let look_up = || keadm_mirror::look_up(mirror, version);
        cell.get_or_init(look_up).await.clone()
    }

    /// Returns the verified image archives for a host's architecture. With no source, it has none.
    ///
    /// Without a `claim`, the cluster agent is not asked.
    pub(crate) async fn images(
        &self,
        claim: Option<&Claim>,
        arch: &str,
    ) -> Result<Vec<Arc<Archive>>, Failure> {
        match &self.images {
            Images::Local(directory) => directory.archives(arch).await,
            Images::Remote(cache) => cache.archives(self.relay_for(claim), arch).await,
        }
    }

    /// Returns the claim under which to ask the cluster agent, if this agent may.
    fn relay_for<'a>(&self, claim: Option<&'a Claim>) -> Option<&'a Claim> {
        if self.may_relay { claim } else { None }
    }
}
