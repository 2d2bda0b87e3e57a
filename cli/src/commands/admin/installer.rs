//! Writes what installs a site's agent: a script with the program beside it, and the same script
//! as user-data for cloud-init.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_broker::Deployment;
use muster_fetch::{Hasher, SHA256};
use muster_messages::value::{MirrorUrl, SiteName};
use muster_ssh::{Keyring, quote};
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Result, with_file};
use crate::state::create_private_dir;

const SCRIPT: &str = include_str!("install.sh");
const UNIT: &str = include_str!("../../../../deploy/systemd/muster-agent.service");
/// The agent's flag for the SSH key, at the path where the unit's `LoadCredential` puts it.
const IDENTITY_FLAG: &str = "--identity /run/credentials/muster-agent.service/file_identity";

/// What the installers of all sites have in common.
pub(super) struct Installer {
    binary: PathBuf,
    sha256: String,
    /// Where a site can download the binary.
    url: Option<MirrorUrl>,
    /// The agents' SSH key, unencrypted.
    identity: Option<SecretString>,
}

impl Installer {
    /// Copies the binary into the deployment, so that it keeps the checksum that the scripts have.
    pub(super) fn new(
        deployment: &Deployment,
        binary: &Path,
        url: Option<MirrorUrl>,
        identity: Option<&Path>,
    ) -> Result<Self> {
        let identity = identity
            .map(|path| Keyring::new(None).read_unlocked(path, None)?.export())
            .transpose()?;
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
            identity,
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
        let script = self.script(credential);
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

    fn script(&self, credential: &str) -> String {
        let identity = self
            .identity
            .as_ref()
            .map_or("", ExposeSecret::expose_secret);
        let variables = [
            ("url", self.url.as_deref().unwrap_or_default()),
            ("sha256", &self.sha256),
            ("unit", UNIT),
            ("creds", credential),
            ("identity", identity),
            ("identity_flag", IDENTITY_FLAG),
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
