//! Finds packages in an apt repository.

use muster_messages::failure::{Code, Failure};

use super::packages::{Chosen, Index, Key};
use super::repository::Repository;
use crate::host::Remote;

const KEY: &str = "Release.key";

/// How many later minor versions are asked for a renewed key. It is two years of releases.
const LATER_MINORS: u32 = 6;

/// Has the host's apt verify the repository, and choose the `wanted` packages.
pub(super) async fn choose(
    repository: Repository<'_>,
    host: &mut Remote,
    wanted: &[String],
) -> Result<Chosen, Failure> {
    let mut index = Index::new(include_str!("apt.sh"));
    let release = repository.read(host, "InRelease").await?;
    let is_compressed = String::from_utf8_lossy(&release).contains("Packages.gz");
    let packages = if is_compressed {
        "Packages.gz"
    } else {
        "Packages"
    };
    index.add("InRelease", &release);
    index.add(packages, &repository.read(host, packages).await?);

    // A key that the host has pinned is replaced only if it has signed the index, and has expired.
    if let Some(keyring) = repository.keyring {
        let key = Key::OnHost(keyring);
        match index.choose(repository, host, key, wanted).await {
            Err(failure) if failure.code == Code::KUBERNETES_KEY_EXPIRED => {}
            Err(mut failure) if failure.code == Code::KUBERNETES_CHECKSUM => {
                failure.message += &format!(" with the key in {keyring}");
                failure.fix += "; if the repository has a new key, put it in that file";
                return Err(failure);
            }
            result => return result,
        }
    }
    choose_with_downloaded_key(&index, repository, host, wanted).await
}

async fn choose_with_downloaded_key(
    index: &Index,
    repository: Repository<'_>,
    host: &mut Remote,
    wanted: &[String],
) -> Result<Chosen, Failure> {
    let key = repository.read(host, KEY).await?;
    let mut result = index
        .choose(repository, host, Key::Downloaded(&key), wanted)
        .await;

    // All minor versions share one key, but only those that get releases serve its renewed copy.
    for minor in repository.minor + 1..=repository.minor + LATER_MINORS {
        if !matches!(&result, Err(failure) if failure.code == Code::KUBERNETES_KEY_EXPIRED) {
            break;
        }
        let later = Repository {
            minor,
            ..repository
        };
        if let Ok(key) = later.read(host, KEY).await {
            match index
                .choose(repository, host, Key::Downloaded(&key), wanted)
                .await
            {
                // This key has not signed the index, so it is not the renewed one.
                Err(failure) if failure.code == Code::KUBERNETES_CHECKSUM => {}
                other => result = other,
            }
        }
    }
    result
}
