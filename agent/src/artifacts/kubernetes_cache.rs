//! Kubernetes' binaries, packages and package indexes, each fetched once however many hosts need it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_fetch::{Hasher, SHA256};
use muster_messages::cluster_op::{Freshness, SourceFile};
use muster_messages::failure::{Code, Failure};
use parking_lot::Mutex;
use tokio::fs;

use super::fetches::Fetches;
use super::job_sources::JobSources;
use super::paths::persist;
use super::relay;
use super::source::Source;
use crate::runtime::{Claim, run_blocking};

const OFFICIAL_RELEASES: &str = "https://dl.k8s.io/release";
/// The URL of Kubernetes' own package repositories.
pub(crate) const OFFICIAL_PACKAGES: &str = "https://pkgs.k8s.io";

/// How long a site does not try a source that was out of reach. Each try may take a timeout.
const OUTAGE_TTL: Duration = Duration::from_secs(10 * 60);

/// A file in the cache.
#[derive(Debug)]
pub(crate) struct CachedFile {
    pub(crate) path: PathBuf,
    /// Its size in bytes.
    pub(crate) size: u64,
    pub(crate) sha256: String,
}

impl CachedFile {
    async fn read(path: &Path) -> io::Result<Self> {
        let path = path.to_owned();
        run_blocking(move || {
            Ok(Self {
                size: path.metadata()?.len(),
                sha256: Hasher::of_file(&SHA256, &path)?,
                path,
            })
        })
        .await
    }

    fn has(&self, freshness: &Freshness) -> bool {
        matches!(freshness, Freshness::Sha256(sha256) if *sha256 == self.sha256)
    }
}

/// The files of Kubernetes that an agent has fetched, from any source.
pub(super) struct KubernetesCache {
    default_releases: Source,
    root: PathBuf,
    fetches: Fetches<CachedFile>,
    /// When and why each source was last out of reach, while the cluster agent could reach it.
    outages: Mutex<HashMap<Source, (Instant, String)>>,
}

impl KubernetesCache {
    pub(super) fn new(releases: Option<Source>, root: PathBuf) -> Self {
        Self {
            default_releases: releases.unwrap_or_else(|| Source::Url(OFFICIAL_RELEASES.to_owned())),
            root,
            fetches: Fetches::default(),
            outages: Mutex::default(),
        }
    }

    /// Returns a file from the cache, or fetches it from the job's source or the default one.
    ///
    /// If that fails and there is a `relay` claim, the cluster agent is asked for the file.
    pub(super) async fn get(
        &self,
        sources: JobSources<'_>,
        file: &SourceFile,
        freshness: &Freshness,
        relay: Option<&Claim>,
    ) -> Result<Arc<CachedFile>, Failure> {
        if !sources.allow(file) {
            let cause = format!("{:?} is not a file that this job needs", file.path());
            return Err(unavailable(file, cause));
        }
        let source = match file {
            SourceFile::Release(_) => self.default_releases.unless_given(sources.releases),
            _ => Source::Url(sources.packages.unwrap_or(OFFICIAL_PACKAGES).to_owned()),
        };
        let fetch = Fetch {
            cache: self,
            path: source.directory_in(&self.root).join(file.path()),
            source,
            file,
            freshness,
        };

        let is_usable = |cached: &CachedFile| cached.has(freshness);
        let running = fetch.run(relay);
        let cached = self.fetches.get(&fetch.path, is_usable, running).await?;
        if matches!(freshness, Freshness::Sha256(_)) && !cached.has(freshness) {
            return Err(Failure::new(
                Code::KUBERNETES_CHECKSUM,
                format!("{} does not match its SHA-256 checksum", file.path()),
                "replace that file at its source with the original, and run the job again",
            ));
        }
        Ok(cached)
    }

    /// Returns why a source was out of reach, if that was recently.
    fn outage_of(&self, source: &Source) -> Option<String> {
        let outages = self.outages.lock();
        let (since, cause) = outages.get(source)?;
        (since.elapsed() < OUTAGE_TTL).then(|| cause.clone())
    }
}

/// One fetch of a file.
struct Fetch<'a> {
    cache: &'a KubernetesCache,
    source: Source,
    file: &'a SourceFile,
    freshness: &'a Freshness,
    /// Where in the cache the file goes.
    path: PathBuf,
}

impl Fetch<'_> {
    async fn run(&self, relay: Option<&Claim>) -> Result<CachedFile, Failure> {
        // It may be there from before the agent last started.
        let earlier = match CachedFile::read(&self.path).await {
            Ok(earlier) if earlier.has(self.freshness) => return Ok(earlier),
            earlier => earlier.ok(),
        };
        let directory = self.path.parent().unwrap_or(&self.cache.root);
        let created = fs::create_dir_all(directory).await;
        created.map_err(|error| self.unwritable(&error))?;

        let outages = &self.cache.outages;
        let direct = match (relay, self.cache.outage_of(&self.source)) {
            (Some(_), Some(cause)) => cause,
            _ => match self.source.copy(self.file.path(), directory).await {
                Ok(copy) => {
                    let persisted = persist(copy, self.path.clone()).await;
                    persisted.map_err(|error| self.unwritable(&error))?;
                    return self.read().await;
                }
                Err(error) if relay.is_some() && !error.is_not_found => {
                    let outage = (Instant::now(), error.cause.clone());
                    outages.lock().insert(self.source.clone(), outage);
                    error.cause
                }
                Err(error) => error.cause,
            },
        };

        let Some(claim) = relay else {
            return Err(unavailable(self.file, direct));
        };
        self.relay(claim, earlier).await.map_err(|relayed| {
            outages.lock().remove(&self.source);
            relay::failed_too(&direct, relayed)
        })
    }

    /// Gets the cluster agent's copy, unless it is the same as the `earlier` one in the cache.
    async fn relay(
        &self,
        claim: &Claim,
        earlier: Option<CachedFile>,
    ) -> Result<CachedFile, Failure> {
        let artifact = relay::find(claim, self.file, self.freshness).await?;
        if let Some(earlier) = earlier
            && earlier.sha256 == artifact.sha256
        {
            return Ok(earlier);
        }

        relay::fetch(claim, self.file, &artifact, &self.path).await?;
        self.read().await
    }

    async fn read(&self) -> Result<CachedFile, Failure> {
        let cached = CachedFile::read(&self.path).await;
        cached.map_err(|error| self.unwritable(&error))
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::new(
            Code::KUBERNETES_DOWNLOAD,
            format!("could not save {}: {error}", self.path.display()),
            "check the free space in the agent's state directory, and run the job again",
        )
    }
}

fn unavailable(file: &SourceFile, cause: String) -> Failure {
    let fix = match file {
        SourceFile::Release(path) => format!(
            "check the version, or set --kubernetes-from to a directory or URL that has {path}"
        ),
        _ => "check the version, or set --package-mirror to a mirror of pkgs.k8s.io that has it"
            .to_owned(),
    };
    Failure::new(Code::KUBERNETES_DOWNLOAD, cause, fix)
}

#[cfg(test)]
mod tests {
    use muster_messages::wire::sha256_hex;
    use tempfile::TempDir;

    use super::*;

    const KUBELET: &str = "v1.34.3/bin/linux/amd64/kubelet";

    /// A directory that is the source, and one for the cache.
    struct Directories([TempDir; 2]);

    impl Directories {
        fn with_kubelet(content: &str) -> Self {
            let directories = Self([(); 2].map(|()| TempDir::new().unwrap()));
            directories.publish(content);
            directories
        }

        fn publish(&self, content: &str) {
            let path = self.0[0].path().join(KUBELET);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }

        /// Gets a file as an agent does that has just started.
        async fn get(&self, path: &str, freshness: Freshness) -> Result<String, Code> {
            let [source, root] = self.0.each_ref().map(|it| it.path().to_owned());
            let cache = KubernetesCache::new(Some(Source::Folder(source)), root);
            let file = SourceFile::Release(path.to_owned());

            match cache
                .get(JobSources::of_upgrade(), &file, &freshness, None)
                .await
            {
                Ok(cached) => Ok(std::fs::read_to_string(&cached.path).unwrap()),
                Err(failure) => Err(failure.code),
            }
        }
    }

    fn digest_of(content: &str) -> Freshness {
        Freshness::Sha256(sha256_hex(content.as_bytes()))
    }

    #[tokio::test]
    async fn a_cached_file_is_used_until_another_is_wanted() {
        let directories = Directories::with_kubelet("first");
        let get = async |freshness| directories.get(KUBELET, freshness).await.unwrap();
        assert_eq!(get(Freshness::Latest).await, "first");

        directories.publish("second");
        assert_eq!(get(digest_of("first")).await, "first");
        assert_eq!(get(Freshness::Latest).await, "second");
    }

    #[tokio::test]
    async fn a_damaged_file_is_refused_until_its_source_is_fixed() {
        let directories = Directories::with_kubelet("damaged");
        let get = async || directories.get(KUBELET, digest_of("intact")).await;
        assert_eq!(get().await, Err(Code::KUBERNETES_CHECKSUM));

        directories.publish("intact");
        assert_eq!(get().await.unwrap(), "intact");
    }

    #[tokio::test]
    async fn another_file_of_the_source_is_not_given_out() {
        let directories = Directories::with_kubelet("");
        std::fs::write(directories.0[0].path().join("notes"), "private").unwrap();

        let refused = directories.get("notes", Freshness::Latest).await;
        assert_eq!(refused, Err(Code::KUBERNETES_DOWNLOAD));
    }
}
