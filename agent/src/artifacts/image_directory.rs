//! A folder of image archives, each verified once for as long as it stays the same.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use muster_fetch::{Hasher, SHA256, SHA512};
use muster_messages::document::decode;
use muster_messages::failure::{Code, Failure};
use serde_json::Value;

const LARGEST_MANIFEST: usize = 4 << 20;
const EXTENSIONS: [&str; 3] = [".tar", ".tar.gz", ".tgz"];

pub(crate) struct Archive {
    pub(crate) name: String,
    /// With their tags. There is at least one.
    pub(crate) images: Vec<String>,
    pub(crate) path: PathBuf,
    pub(crate) size: u64,
    pub(crate) sha256: String,
    modified: SystemTime,
}

impl Archive {
    pub(crate) fn is_among(&self, present: &[String]) -> bool {
        self.images
            .iter()
            .all(|image| present.iter().any(|other| short(other) == short(image)))
    }
}

/// Docker leaves its own registry out of a name, and containerd puts it in.
fn short(image: &str) -> &str {
    image
        .trim_start_matches("docker.io/")
        .trim_start_matches("library/")
}

pub(crate) struct ImageDirectory {
    path: PathBuf,
    verified: tokio::sync::Mutex<HashMap<PathBuf, Arc<Archive>>>,
}

impl ImageDirectory {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            verified: Default::default(),
        }
    }

    /// Those at the top, which are for every host, and those in the folder named after the host's CPU.
    pub(crate) async fn archives(&self, arch: &str) -> Result<Vec<Arc<Archive>>, Failure> {
        // The host named its CPU, so the name is compared, and never joined to a path.
        let own = entries(&self.path)
            .into_iter()
            .find(|path| path.file_name().is_some_and(|name| name == arch));
        let mut paths = [
            entries(&self.path),
            own.map(|folder| entries(&folder)).unwrap_or_default(),
        ]
        .concat();
        paths.retain(|path| is_archive(&file_name(path)));
        if paths.is_empty() {
            let message = format!(
                "there is no .tar or .tar.gz in {0} or {0}/{arch}",
                self.path.display()
            );
            return Err(Failure::new(
                Code::IMAGES_ARCHIVE,
                message,
                "put the images there, as `docker save` writes them",
            ));
        }
        let (mut verified, mut archives) = (self.verified.lock().await, Vec::new());
        for path in paths {
            let (file, known) = (path.clone(), verified.get(&path).cloned());
            let result = tokio::task::spawn_blocking(move || verify(file, known))
                .await
                .map_err(io::Error::other)
                .flatten();
            let archive = result.map_err(|cause| {
                let fix = format!(
                    "save the image again, and run `sha256sum {0} >{0}.sha256`",
                    file_name(&path)
                );
                Failure::new(
                    Code::IMAGES_ARCHIVE,
                    format!("{} can't be used: {cause}", path.display()),
                    fix,
                )
            })?;
            archives.push(archive.clone());
            verified.insert(path, archive);
        }
        Ok(archives)
    }
}

/// A site keeps keadm in the same folder, and macOS adds a hidden twin of each file.
pub(super) fn is_archive(name: &str) -> bool {
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
        && !name.starts_with("keadm-")
        && !name.starts_with('.')
        && !name.contains('/')
}

pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn verify(path: PathBuf, known: Option<Arc<Archive>>) -> io::Result<Arc<Archive>> {
    let metadata = path.metadata()?;
    let (size, modified) = (metadata.len(), metadata.modified()?);
    if let Some(same) = known.filter(|known| (known.size, known.modified) == (size, modified)) {
        return Ok(same);
    }
    let expected = checksum(&path).ok_or_else(|| io::Error::other("it has no checksum file"))?;
    let sha256 = Hasher::of_file(&SHA256, &path)?;
    if expected != sha256 && expected != Hasher::of_file(&SHA512, &path)? {
        return Err(io::Error::other("it does not match its checksum"));
    }
    Ok(Arc::new(Archive {
        name: file_name(&path),
        images: images(&path)?,
        path,
        size,
        sha256,
        modified,
    }))
}

fn checksum(archive: &Path) -> Option<String> {
    let name = file_name(archive);
    let read = |file: &str| {
        Some(decode(&muster_fetch::read_small(&archive.with_file_name(file)).ok()?).into_owned())
    };
    let own = [
        format!("{name}.sha256"),
        format!("{name}.sha512"),
        format!("checksum_{name}.txt"),
    ];
    let is_about_it = |line: &&str| {
        line.trim_end()
            .strip_suffix(&name)
            .is_some_and(|rest| rest.ends_with([' ', '*', '/']))
    };
    let listed = || {
        ["SHA256SUMS", "SHA512SUMS"]
            .into_iter()
            .find_map(|file| read(file)?.lines().find(is_about_it).map(str::to_owned))
    };
    let text = own.iter().find_map(|file| read(file)).or_else(listed)?;
    let is_hash = |word: &&str| {
        [64, 128].contains(&word.len()) && word.chars().all(|c| c.is_ascii_hexdigit())
    };
    text.split_whitespace().find(is_hash).map(str::to_lowercase)
}

/// `docker save` and `ctr images export` write manifest.json; a plain OCI archive has only index.json.
fn images(archive: &Path) -> io::Result<Vec<String>> {
    let json = |member| {
        let mut bytes = io::Cursor::new(vec![0; LARGEST_MANIFEST].into_boxed_slice());
        muster_fetch::read_member(archive, member, &mut bytes).ok()?;
        serde_json::from_slice::<Value>(&bytes.get_ref()[..bytes.position() as usize]).ok()
    };
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut names: Vec<Value> = json("manifest.json")
        .iter()
        .flat_map(list)
        .flat_map(|image| list(&image["RepoTags"]))
        .collect();
    if names.is_empty() {
        let manifests = json("index.json")
            .map(|index| list(&index["manifests"]))
            .unwrap_or_default();
        names = manifests
            .iter()
            .map(|manifest| manifest["annotations"]["io.containerd.image.name"].clone())
            .collect();
    }
    let names: Vec<String> = names
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect();
    if names.is_empty() {
        Err(io::Error::other("it holds no image with a name and a tag"))
    } else {
        Ok(names)
    }
}
