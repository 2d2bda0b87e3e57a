//! A local copy of the image archives that a mirror or the cluster agent has.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_fetch::ChecksumFile;
use muster_messages::cluster_op::{Artifact, Software};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::wire::sha256_hex;
use tokio::fs;

use super::image_archive::{Archive, has_archive_extension, is_archive_name};
use super::image_directory::ImageDirectory;
use super::paths::{entries, exists, file_name};
use super::relay;
use crate::runtime::{Claim, run_blocking};

/// The file in which a mirror lists its archives.
const MIRROR_INDEX: &str = "SHA256SUMS";
const REPLACE_AT_SOURCE: &str = "save the image again by its name and tag, then replace the \
                                 archive and its checksum file at the --images-from location";

/// Copies of remote image archives, in one directory for each architecture.
pub(super) struct ImageCache {
    mirror: Option<String>,
    root: PathBuf,
    /// Locked during a download, so that hosts do not each fetch the same archive.
    by_arch: tokio::sync::Mutex<HashMap<String, ImageDirectory>>,
}

/// An archive that the cache should have, and where to get it.
struct Wanted<'a> {
    artifact: Artifact,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Url(String),
    /// The cluster agent, which is asked under this claim.
    Relay(&'a Claim),
}

impl ImageCache {
    pub(super) fn new(mirror: Option<String>, root: PathBuf) -> Self {
        Self {
            mirror,
            root,
            by_arch: Default::default(),
        }
    }

    /// Brings the copies for an architecture up to date, and returns them.
    pub(super) async fn archives(
        &self,
        relay: Option<&Claim>,
        arch: &str,
    ) -> Result<Vec<Arc<Archive>>, Failure> {
        let mut wanted = self.list(relay, arch).await?;
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        // A name becomes a path, so one from the cluster agent is checked too.
        wanted.retain(|wanted| is_archive_name(&wanted.artifact.name));
        make_names_distinct(&mut wanted);

        // The host supplies `arch`, so only its hash is used in a path.
        let directory = self.root.join(&sha256_hex(arch.as_bytes())[..16]);
        let mut by_arch = self.by_arch.lock().await;
        remove_unwanted(&directory, &wanted)
            .await
            .map_err(|error| unwritable(&directory, &error))?;
        for archive in &wanted {
            fetch_if_missing(&directory, archive, arch).await?;
        }

        let copies = by_arch
            .entry(arch.to_owned())
            .or_insert_with(|| ImageDirectory::new(directory));
        copies.archives(arch).await.map_err(|mut failure| {
            // A change to a copy would be undone by the next download.
            failure.fix = REPLACE_AT_SOURCE.to_owned();
            failure
        })
    }

    /// Lists the mirror's archives, or the cluster agent's if there is no mirror that works.
    async fn list<'a>(
        &self,
        relay: Option<&'a Claim>,
        arch: &str,
    ) -> Result<Vec<Wanted<'a>>, Failure> {
        let mut mirror_failure = None;
        if let Some(mirror) = &self.mirror {
            match list_mirror(mirror, arch).await {
                Ok(wanted) => return Ok(wanted),
                Err(failure) => mirror_failure = Some(failure),
            }
        }

        let mut wanted = Vec::new();
        if let Some(claim) = relay {
            for artifact in relay::list(claim, &Software::Images(arch.to_owned())).await? {
                let origin = Origin::Relay(claim);
                wanted.push(Wanted { artifact, origin });
            }
        }

        match mirror_failure {
            Some(failure) if wanted.is_empty() => Err(failure),
            _ => Ok(wanted),
        }
    }
}

async fn list_mirror(mirror: &str, arch: &str) -> Result<Vec<Wanted<'static>>, Failure> {
    let url = muster_fetch::below(mirror, MIRROR_INDEX);
    let download = muster_fetch::download(&url, &std::env::temp_dir())
        .await
        .map_err(|error| unavailable(describe(&error)))?;
    let index = run_blocking(move || ChecksumFile::read(download.path()))
        .await
        .map_err(|error| unavailable(format!("{MIRROR_INDEX}: {error}")))?;

    select(&index, mirror, arch)
}

/// Returns the archives in a mirror's index that are for every architecture, or for `arch`.
fn select(index: &ChecksumFile, mirror: &str, arch: &str) -> Result<Vec<Wanted<'static>>, Failure> {
    // If such a line were skipped, hosts would join without that archive's images.
    let mut unparsed_lines = index.unparsed_lines.iter();
    if let Some(line) = unparsed_lines.find(|line| has_archive_extension(line)) {
        return Err(unavailable(format!(
            "{MIRROR_INDEX} has an invalid checksum in {line:?}"
        )));
    }

    let arch_directory = format!("{arch}/");
    let mut wanted = Vec::new();
    for entry in &index.entries {
        let Some(path) = &entry.path else {
            continue;
        };
        let name = path.strip_prefix(&arch_directory).unwrap_or(path);
        if is_archive_name(name) {
            wanted.push(Wanted {
                artifact: Artifact {
                    name: name.to_owned(),
                    sha256: entry.digest.clone(),
                },
                origin: Origin::Url(muster_fetch::below(mirror, path)),
            });
        }
    }

    if wanted.is_empty() {
        return Err(unavailable(format!(
            "{MIRROR_INDEX} lists no archive for {arch}"
        )));
    }
    Ok(wanted)
}

/// Renames archives whose names collide, since their copies share one directory.
///
/// An archive for every architecture and one for this architecture may have the same name.
fn make_names_distinct(wanted: &mut [Wanted<'_>]) {
    let mut taken = HashSet::new();
    for Wanted { artifact, .. } in wanted {
        while !taken.insert(artifact.name.clone()) {
            artifact.name.insert(0, '_');
        }
    }
}

/// Creates the directory, and deletes the files in it that belong to no wanted archive.
async fn remove_unwanted(directory: &Path, wanted: &[Wanted<'_>]) -> io::Result<()> {
    let mut kept = HashSet::new();
    for Wanted { artifact, .. } in wanted {
        kept.insert(artifact.name.clone());
        kept.insert(checksum_name(artifact));
        kept.insert(relay::partial_name(artifact));
    }

    fs::create_dir_all(directory).await?;
    for path in entries(directory).await {
        if !kept.contains(&file_name(&path)) {
            fs::remove_file(path).await?;
        }
    }
    Ok(())
}

/// Fetches an archive and writes its checksum file, unless the directory has that version.
async fn fetch_if_missing(
    directory: &Path,
    wanted: &Wanted<'_>,
    arch: &str,
) -> Result<(), Failure> {
    let artifact = &wanted.artifact;
    let path = directory.join(&artifact.name);
    let checksum_path = directory.join(checksum_name(artifact));

    let cached_sha256 = fs::read_to_string(&checksum_path).await.ok();
    if cached_sha256.as_ref() == Some(&artifact.sha256) && exists(&path).await {
        return Ok(());
    }

    match &wanted.origin {
        Origin::Url(url) => {
            let download = muster_fetch::download(url, directory)
                .await
                .map_err(|error| unavailable(describe(&error)))?;
            relay::verify_and_move(download.path(), artifact, &path)
                .await
                .map_err(|error| unavailable(error.to_string()))?;
        }
        Origin::Relay(claim) => {
            relay::fetch(claim, &Software::Images(arch.to_owned()), artifact, &path).await?;
        }
    }
    fs::write(checksum_path, &artifact.sha256)
        .await
        .map_err(|error| unwritable(directory, &error))
}

fn checksum_name(artifact: &Artifact) -> String {
    format!("{}.sha256", artifact.name)
}

fn unwritable(directory: &Path, error: &io::Error) -> Failure {
    unavailable(format!(
        "could not write to {}: {error}",
        directory.display()
    ))
}

fn unavailable(cause: String) -> Failure {
    Failure::new(
        Code::IMAGES_ARCHIVE,
        cause,
        "check --images-from, and the free space in the agent's state directory",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::artifacts::testing::run_off_thread;

    /// Returns what an arm64 host needs from a mirror that has these files.
    fn wanted_from(paths: &[&str]) -> Vec<Wanted<'static>> {
        let lines: Vec<_> = paths
            .iter()
            .map(|path| format!("{:064}  {path}", 0))
            .collect();
        let index = ChecksumFile::parse(lines.join("\n").as_bytes()).unwrap();
        select(&index, "http://mirror", "arm64").unwrap()
    }

    fn names<'a>(wanted: &'a [Wanted<'_>]) -> Vec<&'a str> {
        wanted
            .iter()
            .map(|one| one.artifact.name.as_str())
            .collect()
    }

    #[test]
    fn only_archives_for_the_hosts_architecture_are_wanted() {
        let paths = [
            "a.tar",
            "arm64/b.tgz",
            "amd64/c.tar",
            "../d.tar",
            "keadm-1.tar.gz",
            "e.txt",
        ];

        assert_eq!(names(&wanted_from(&paths)), ["a.tar", "b.tgz"]);
    }

    #[test]
    fn archives_of_one_name_get_a_copy_each() {
        let mut wanted = wanted_from(&["a.tar", "b.tar", "arm64/a.tar"]);
        make_names_distinct(&mut wanted);

        assert_eq!(names(&wanted), ["a.tar", "b.tar", "_a.tar"]);
    }

    #[test]
    fn an_archive_with_a_damaged_checksum_is_not_skipped() {
        let index = format!("{:064}  a.tar\n{:063}  b.tar\n", 0, 0);
        let index = ChecksumFile::parse(index.as_bytes()).unwrap();

        let failure = select(&index, "http://mirror", "arm64").err().unwrap();
        assert!(failure.message.contains("b.tar"), "{}", failure.message);
    }

    #[test]
    fn cleaning_up_keeps_a_partial_download_and_does_not_block() {
        let directory = tempfile::tempdir().unwrap();
        let partial = "0".repeat(64);
        for name in [
            &partial,
            "a.tar",
            "a.tar.sha256",
            "old.tar",
            "old.tar.sha256",
        ] {
            std::fs::write(directory.path().join(name), "").unwrap();
        }

        run_off_thread(remove_unwanted(directory.path(), &wanted_from(&["a.tar"]))).unwrap();

        let left = run_off_thread(entries(directory.path()));
        let left: Vec<_> = left.iter().map(|path| file_name(path)).collect();
        assert_eq!(left, [&partial, "a.tar", "a.tar.sha256"]);
    }
}
