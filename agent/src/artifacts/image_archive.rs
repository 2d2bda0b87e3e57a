//! One archive of container images: verifying its checksum, and reading which images it holds.

use std::io::{self, Cursor, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use muster_fetch::{Checksum, ChecksumFile, Hasher, SHA256};
use serde_json::Value;

use super::paths::file_name;

const MAX_MANIFEST_BYTES: usize = 4 << 20;
const EXTENSIONS: [&str; 3] = [".tar", ".tar.gz", ".tgz"];

/// An image archive that matches its checksum.
pub(crate) struct Archive {
    /// The file's name, without its directory.
    pub(crate) name: String,
    /// The images in it, with their tags. There is at least one.
    pub(crate) images: Vec<String>,
    pub(crate) path: PathBuf,
    pub(crate) size: u64,
    pub(crate) sha256: String,
    modified: SystemTime,
}

impl Archive {
    /// Verifies an archive against the checksum file beside it, and reads its images. It blocks.
    pub(super) fn verify(path: PathBuf) -> io::Result<Self> {
        let metadata = path.metadata()?;
        let expected = find_checksum(&path)?;

        let sha256 = Hasher::of_file(&SHA256, &path)?;
        let matches = if *expected.algorithm == SHA256 {
            sha256 == expected.digest
        } else {
            Hasher::of_file(expected.algorithm, &path)? == expected.digest
        };
        if !matches {
            return Err(io::Error::other("it does not match its checksum"));
        }

        Ok(Self {
            name: file_name(&path),
            images: image_names(&path)?,
            path,
            size: metadata.len(),
            sha256,
            modified: metadata.modified()?,
        })
    }

    /// Returns whether the file has the size and the time that it had when it was verified.
    pub(super) async fn is_unchanged(&self) -> bool {
        let Ok(metadata) = tokio::fs::metadata(&self.path).await else {
            return false;
        };
        metadata.len() == self.size && metadata.modified().ok() == Some(self.modified)
    }

    /// Returns whether the archive has this image.
    pub(crate) fn has_image(&self, image: &str) -> bool {
        let mut own = self.images.iter();
        own.any(|own| short_name(own) == short_name(image))
    }

    /// Returns whether all of the archive's images are among those that are `present` on a host.
    pub(crate) fn is_among(&self, present: &[String]) -> bool {
        self.images.iter().all(|image| {
            present
                .iter()
                .any(|other| short_name(other) == short_name(image))
        })
    }
}

/// Returns an image's name as Docker shows it. containerd adds Docker's registry.
fn short_name(image: &str) -> &str {
    image
        .trim_start_matches("docker.io/")
        .trim_start_matches("library/")
}

/// Returns whether `name` is a plain file name with the extension of an image archive.
pub(super) fn is_archive_name(name: &str) -> bool {
    // A site may keep keadm in the same directory, and macOS adds a hidden file beside each file.
    let is_other_file = name.starts_with("keadm-") || name.starts_with('.');
    has_archive_extension(name) && !is_other_file && !name.contains('/')
}

pub(super) fn has_archive_extension(text: &str) -> bool {
    EXTENSIONS.iter().any(|extension| text.ends_with(extension))
}

/// Returns an archive's checksum from a file of its own, or else from its directory's list.
fn find_checksum(archive: &Path) -> io::Result<Checksum> {
    let name = file_name(archive);

    let own_files = [
        format!("{name}.sha256"),
        format!("{name}.sha512"),
        format!("checksum_{name}.txt"),
    ];
    for own_file in own_files {
        if let Some(checksums) = read_beside(archive, &own_file)? {
            let no_digest = || {
                io::Error::other(format!(
                    "{own_file} contains no SHA-256 or SHA-512 checksum"
                ))
            };
            return checksums.first().cloned().ok_or_else(no_digest);
        }
    }

    for list in ["SHA256SUMS", "SHA512SUMS"] {
        if let Some(checksums) = read_beside(archive, list)?
            && let Some(checksum) = checksums.find(&name)
        {
            return Ok(checksum.clone());
        }
    }
    Err(io::Error::other("it has no checksum file"))
}

/// Reads the checksum file `name` in an archive's directory. Returns `None` if it can't be opened.
fn read_beside(archive: &Path, name: &str) -> io::Result<Option<ChecksumFile>> {
    match ChecksumFile::read(&archive.with_file_name(name)) {
        Ok(checksums) => Ok(Some(checksums)),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Err(io::Error::other(format!("{name}: {error}")))
        }
        Err(_) => Ok(None),
    }
}

/// Returns the names and tags of the images in an archive.
fn image_names(archive: &Path) -> io::Result<Vec<String>> {
    // `docker save` and `ctr images export` write manifest.json.
    let manifest = read_json(archive, "manifest.json");
    let tags = items(&manifest).flat_map(|image| items(&image["RepoTags"]));
    let mut names = strings(tags);

    if names.is_empty() {
        // A plain OCI archive has only index.json.
        let index = read_json(archive, "index.json");
        let annotations = items(&index["manifests"])
            .map(|manifest| &manifest["annotations"]["io.containerd.image.name"]);
        names = strings(annotations);
    }

    if names.is_empty() {
        return Err(io::Error::other(
            "it contains no image with a name and a tag",
        ));
    }
    Ok(names)
}

/// Returns a JSON file in an archive, or null if it is missing, invalid or too large.
fn read_json(archive: &Path, member: &str) -> Value {
    // Writing past the end of a fixed buffer fails, which bounds the memory.
    let mut buffer = Cursor::new(vec![0; MAX_MANIFEST_BYTES].into_boxed_slice());
    if muster_fetch::read_member(archive, member, &mut buffer).is_err() {
        return Value::Null;
    }

    let length = buffer.position() as usize;
    serde_json::from_slice(&buffer.get_ref()[..length]).unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn strings<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<String> {
    values
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the digest that is found for `a.tar` beside these files, or the error.
    fn digest_beside(files: &[(&str, &[u8])]) -> Result<String, String> {
        let directory = tempfile::tempdir().unwrap();
        for (name, content) in files {
            std::fs::write(directory.path().join(name), content).unwrap();
        }

        match find_checksum(&directory.path().join("a.tar")) {
            Ok(checksum) => Ok(checksum.digest),
            Err(error) => Err(error.to_string()),
        }
    }

    #[test]
    fn an_archives_own_checksum_file_comes_before_the_list() {
        let own = "1".repeat(64);
        let listed = "2".repeat(64);
        let list = format!("{}  b.tar\n{listed}  a.tar\n", "3".repeat(64));
        let list = ("SHA256SUMS", list.as_bytes());

        assert_eq!(digest_beside(&[list]), Ok(listed));
        assert_eq!(
            digest_beside(&[list, ("a.tar.sha256", own.as_bytes())]),
            Ok(own)
        );
        assert_eq!(digest_beside(&[]).unwrap_err(), "it has no checksum file");
    }

    #[test]
    fn a_checksum_file_in_windows_1252_is_refused_by_name() {
        let mut list = format!("{}  a.tar\n", "1".repeat(64)).into_bytes();
        list.extend(b"# caf\xe9\n");

        let error = digest_beside(&[("SHA256SUMS", &list)]).unwrap_err();
        assert!(error.starts_with("SHA256SUMS: "), "{error}");
        assert!(error.contains("save it as UTF-8"), "{error}");
    }
}
