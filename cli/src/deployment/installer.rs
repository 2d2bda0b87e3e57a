//! What sets a site's agent up: a script with the program beside it, and the same as cloud-init's user-data.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_fetch::{Hasher, SHA256};
use muster_messages::permission::Party;
use muster_messages::value::{MirrorUrl, SiteName};
use muster_ssh::{Keyring, quote};
use secrecy::{ExposeSecret, SecretString};

use super::Deployment;
use crate::error::{Result, with_file};

const UNIT: &str = include_str!("../../../deploy/systemd/muster-agent.service");

/// What all sites' installers have in common.
pub(crate) struct Installer {
    binary: PathBuf,
    sha256: String,
    url: Option<MirrorUrl>,
    identity: Option<SecretString>,
}

impl Installer {
    /// The program is copied, so that it stays the one whose checksum the scripts have.
    pub(crate) fn new(
        deployment: &Deployment,
        binary: &Path,
        url: Option<MirrorUrl>,
        identity: Option<&Path>,
    ) -> Result<Self> {
        let identity = identity
            .map(|path| Keyring::new(None).read_unlocked(path, None)?.export())
            .transpose()?;
        let sha256 = Hasher::of_file(&SHA256, binary).map_err(with_file(binary))?;
        let copy = deployment.path(&format!("sites/.muster-{}", &sha256[..16]));
        crate::state::make_private(&deployment.path("sites"))?;
        std::fs::copy(binary, copy.with_extension("new"))
            .and_then(|_| std::fs::rename(copy.with_extension("new"), &copy))
            .map_err(with_file(&copy))?;
        Ok(Self {
            binary: copy,
            sha256,
            url,
            identity,
        })
    }

    fn script(&self, creds: &str) -> String {
        let identity = self.identity.as_ref().map(ExposeSecret::expose_secret);
        let flags =
            identity.map(|_| "--identity /run/credentials/muster-agent.service/file_identity");
        let values = [
            ("url", self.url.as_deref()),
            ("sha256", Some(&self.sha256)),
            ("unit", Some(UNIT)),
            ("creds", Some(creds)),
            ("identity", identity),
            ("flags", flags),
        ];
        let lines =
            values.map(|(name, value)| format!("{name}={}\n", quote(value.unwrap_or_default())));
        include_str!("install.sh").replace("# VALUES\n", &lines.concat())
    }
}

impl Deployment {
    /// Enrolls each site with its ranges, and returns their folders.
    pub(crate) fn equip(
        &mut self,
        sites: Vec<(SiteName, Vec<String>)>,
        days: Option<u16>,
        installer: &Installer,
    ) -> Result<Vec<PathBuf>> {
        let issue = |(site, allow): (SiteName, _)| {
            Ok((
                site.clone(),
                self.authority
                    .issue(
                        vec![Party::Site(site)],
                        days.unwrap_or(super::AGENT_DAYS),
                        allow,
                    )?
                    .0,
            ))
        };
        let issued = sites.into_iter().map(issue).collect::<Result<Vec<_>>>()?;
        // The record comes first, or there could be credentials that can't be revoked.
        self.save()?;
        let write = |(site, creds): (SiteName, String)| {
            let (script, folder) = (
                installer.script(&creds),
                self.path(&format!("sites/{site}")),
            );
            self.write(&format!("sites/{site}/install.sh"), &script)?;
            for stale in ["muster", "cloud-init.yaml"] {
                let _ = std::fs::remove_file(folder.join(stale));
            }
            if installer.url.is_some() {
                self.write(
                    &format!("sites/{site}/cloud-init.yaml"),
                    &cloud_config(&script),
                )?;
            }
            std::fs::hard_link(&installer.binary, folder.join("muster"))
                .map_err(with_file(&folder))
                .map(|()| folder.clone())
        };
        issued.into_iter().map(write).collect()
    }
}

fn cloud_config(script: &str) -> String {
    let path = "/run/muster-agent-installer/install.sh";
    let file = format!(
        "{{path: {path}, permissions: '0700', encoding: b64, content: '{}'}}",
        BASE64_STANDARD.encode(script)
    );
    format!("#cloud-config\nwrite_files: [{file}]\nruncmd: [[sh, {path}]]\n")
}
