//! The SSH keys that sites' agents are given: one from a file, or a generated one for each site.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use muster_broker::Deployment;
use muster_messages::value::SiteName;
use muster_ssh::{Key, Keyring};
use secrecy::{ExposeSecret, SecretString};

use crate::error::Result;

/// Where sites get their SSH keys.
pub(super) enum Identities {
    /// They get none, and keep what they have.
    Unchanged,
    /// All get this key, unencrypted.
    Shared(SecretString),
    /// Each gets a key of its own.
    Generated,
}

impl Identities {
    /// Reads the flags `--identity` and `--generate-identity`.
    pub(super) fn new(file: Option<&Path>, generates: bool) -> Result<Self> {
        match file {
            Some(path) => Ok(Self::Shared(read(path)?)),
            None if generates => Ok(Self::Generated),
            None => Ok(Self::Unchanged),
        }
    }

    /// Returns the key for a site's installer. A site that has a generated key keeps that one.
    pub(super) fn current(
        &self,
        deployment: &Deployment,
        site: &SiteName,
    ) -> Result<Option<SecretString>> {
        match (self, latest_generated(deployment, site)) {
            (Self::Generated, Some(path)) => read(&path).map(Some),
            _ => self.next(deployment, &[site]),
        }
    }

    /// Returns the key that the agents of these sites rotate to.
    pub(super) fn next(
        &self,
        deployment: &Deployment,
        sites: &[&SiteName],
    ) -> Result<Option<SecretString>> {
        match self {
            Self::Unchanged => Ok(None),
            Self::Shared(key) => Ok(Some(key.clone())),
            Self::Generated => generate(deployment, sites).map(Some),
        }
    }

    /// Returns where the public keys are, in words, if they were generated.
    pub(super) fn public_keys(&self, deployment: &Deployment) -> Option<String> {
        let directory = deployment.path("sites");
        matches!(self, Self::Generated)
            .then(|| format!("each site's identity.pub, in {}", directory.display()))
    }
}

fn read(path: &Path) -> Result<SecretString> {
    Ok(Keyring::new(None).read_unlocked(path, None)?.export()?)
}

/// Generates the next key of some sites. Earlier ones are kept, since some host may trust no other.
fn generate(deployment: &Deployment, sites: &[&SiteName]) -> Result<SecretString> {
    let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let name = sites.first().map_or("agent", |site| site);
    let key = Key::generate(&format!("muster-{name}-{time}"));
    let private = key.export()?;
    let public = key.authorized_line().unwrap_or_default();

    for site in sites {
        let private_file = format!("{}/{time}", private_keys_directory(site));
        deployment.write(&private_file, private.expose_secret().trim_start())?;
        deployment.write(
            &format!("sites/{site}/identity.pub"),
            &format!("{public}\n"),
        )?;
    }
    Ok(private)
}

fn latest_generated(deployment: &Deployment, site: &SiteName) -> Option<PathBuf> {
    let entries = std::fs::read_dir(deployment.path(&private_keys_directory(site))).ok()?;
    let paths = entries.flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.to_string_lossy().ends_with('Z'))
        .max()
}

fn private_keys_directory(site: &SiteName) -> String {
    format!("authority/ssh/{site}")
}
