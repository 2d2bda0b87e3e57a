//! Writes what installs a site's agent: a script with the program beside it, and the same script
//! as user-data for cloud-init.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_broker::Deployment;
use muster_fetch::{Hasher, SHA256};
use muster_messages::value::{MirrorUrl, SiteName};
use muster_ssh::quote;
use secrecy::{ExposeSecret, SecretString};

use super::identity::Identities;
use crate::error::{Result, with_file};
use crate::state::create_private_dir;

const SCRIPT: &str = include_str!("install.sh");
const UNIT: &str = include_str!("../../../../deploy/systemd/muster-agent.service");
/// The drop-in that the unit needs before systemd 251.
const OLD_SYSTEMD: &str = include_str!("../../../../deploy/systemd/muster-agent.old-systemd.conf");

/// What the installers of all sites have in common.
pub(super) struct Installer {
    binary: PathBuf,
    sha256: String,
    /// Where a site can download the binary.
    url: Option<MirrorUrl>,
    identities: Identities,
}

impl Installer {
    /// Copies the binary into the deployment, so that it keeps the checksum that the scripts have.
    pub(super) fn new(
        deployment: &Deployment,
        binary: &Path,
        url: Option<MirrorUrl>,
        identities: Identities,
    ) -> Result<Self> {
        let sha256 = Hasher::of_file(&SHA256, binary).map_err(with_file(binary))?;

        create_private_dir(&deployment.path("sites"))?;
        let copy = deployment.path(&format!("sites/.muster-{}", &sha256[..16]));
        let partial = copy.with_extension("new");
        std::fs::copy(binary, &partial).map_err(with_file(&copy))?;
        std::fs::rename(&partial, &copy).map_err(with_file(&copy))?;

        Ok(Self {
            binary: copy,
            sha256,
            url,
            identities,
        })
    }

    /// Writes one site's installer into the deployment, and returns its directory.
    pub(super) fn write(
        &self,
        deployment: &Deployment,
        site: &SiteName,
        credential: &str,
    ) -> Result<PathBuf> {
        let directory = deployment.path(&format!("sites/{site}"));
        let identity = self.identities.current(deployment, site)?;
        let script = self.script(credential, identity.as_ref());
        deployment.write(&format!("sites/{site}/install.sh"), &script)?;

        for stale in ["muster", "cloud-init.yaml"] {
            let _ = std::fs::remove_file(directory.join(stale));
        }
        if self.url.is_some() {
            let name = format!("sites/{site}/cloud-init.yaml");
            deployment.write(&name, &cloud_config(&script))?;
        }
        std::fs::hard_link(&self.binary, directory.join("muster"))
            .map_err(with_file(&directory))?;

        Ok(directory)
    }

    fn script(&self, credential: &str, identity: Option<&SecretString>) -> String {
        let identity = identity.map_or("", ExposeSecret::expose_secret);
        let variables = [
            ("url", self.url.as_deref().unwrap_or_default()),
            ("sha256", &self.sha256),
            ("unit", UNIT),
            ("old_systemd", OLD_SYSTEMD),
            ("creds", credential),
            ("identity", identity),
        ];

        let assignments = variables.map(|(name, value)| format!("{name}={}\n", quote(value)));
        SCRIPT.replace("# VALUES\n", &assignments.concat())
    }
}

/// Returns user-data that runs `script` at first boot.
fn cloud_config(script: &str) -> String {
    let path = "/run/muster-agent-installer/install.sh";
    let content = BASE64_STANDARD.encode(script);

    format!(
        "#cloud-config\n\
         write_files: [{{path: {path}, permissions: '0700', encoding: b64, content: '{content}'}}]\n\
         runcmd: [[sh, {path}]]\n"
    )
}
