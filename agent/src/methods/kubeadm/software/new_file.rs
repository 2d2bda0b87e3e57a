//! Puts one binary or package on a host, and verifies it there.

use std::sync::Arc;
use std::time::Duration;

use muster_messages::failure::{Code, Failure};

use crate::artifacts::CachedFile;
use crate::host::{Remote, Reply, Script, Upload};
use crate::runtime::{Abort, Claim};

/// Long enough for a host to download 100 MB from its own mirror over a slow link.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

/// A file that a host needs.
pub(super) struct NewFile {
    /// Its name in messages, such as `kubelet v1.34.3`.
    pub(super) title: String,
    /// Its path on the host.
    pub(super) target: String,
    pub(super) origin: Origin,
    pub(super) form: Form,
    /// Its size in bytes.
    pub(super) size: u64,
}

/// Where a file comes from.
pub(super) enum Origin {
    /// The agent has it.
    Agent(Arc<CachedFile>),
    /// The host downloads it from its own mirror.
    Mirror { url: String, sha256: Option<String> },
}

/// What sort of file it is.
pub(super) enum Form {
    Binary,
    /// The signature is on the repository's index, which has the checksum.
    Deb,
    /// The signature is in the file.
    Rpm {
        key: String,
        /// `NAME-VERSION-RELEASE`.
        package: String,
    },
}

impl NewFile {
    /// Puts the file on the host, unless it is there already.
    pub(super) async fn deliver(&self, claim: &Claim, host: &mut Remote) -> Result<(), Abort> {
        let is_received = |reply: &Reply| reply.has("received");

        let reply = match &self.origin {
            Origin::Agent(file) => {
                let upload = Upload {
                    title: &self.title,
                    path: &file.path,
                    size: file.size,
                    sha256: &file.sha256,
                    may_be_installed: true,
                };
                let script = self.script(&file.sha256);
                host.upload_and_install(claim, &upload, &script, is_received)
                    .await?
            }
            Origin::Mirror { url, sha256 } => {
                let script = self.script(sha256.as_deref().unwrap_or_default());
                if is_received(&host.run(&script).await?) {
                    return Ok(());
                }
                let message = format!("downloading {} from the host's own mirror", self.title);
                claim.step(claim.transfer_step(), message).await?;
                host.run(&script.with("url", url)).await?
            }
        };

        if is_received(&reply) {
            return Ok(());
        }
        Err(self.failure(&reply).into())
    }

    fn script(&self, sha256: &str) -> Script {
        let (mode, key, package) = match &self.form {
            Form::Binary => ("755", "", ""),
            Form::Deb => ("644", "", ""),
            Form::Rpm { key, package } => ("644", key.as_str(), package.as_str()),
        };
        Script::new("store the new software", include_str!("download.sh"))
            .followed_by(include_str!("receive.sh"))
            .within(TIME_LIMIT)
            .with("archive", "")
            .with("url", "")
            .with("target", &self.target)
            .with("mode", mode)
            .with("sha256", sha256)
            .with("key", key)
            .with("package", package)
    }

    fn failure(&self, reply: &Reply) -> Failure {
        let title = &self.title;
        let errors = reply.list("error");
        let is_expired = errors
            .iter()
            .any(|line| line.to_lowercase().contains("expired"));

        let failure = if reply.has("not_fetched") {
            let fix = match self.origin {
                Origin::Agent(_) => "check the host's disk and its free space",
                Origin::Mirror { .. } => {
                    "check the host's mirror and its disk, or set --package-mirror to another mirror"
                }
            };
            let message = format!("{title} could not be stored on the host");
            Failure::new(Code::KUBERNETES_DOWNLOAD, message, fix)
        } else if is_expired {
            expired_key(title)
        } else {
            let cause = errors.last().map_or("it was not stored", String::as_str);
            Failure::new(
                Code::KUBERNETES_CHECKSUM,
                format!("the host refused {title}: {cause}"),
                "check the host's disk, and that the source has the original file",
            )
        };
        failure.with_evidence(errors)
    }
}

/// Returns the failure for a repository or a package whose key has expired.
pub(super) fn expired_key(signed: &str) -> Failure {
    Failure::new(
        Code::KUBERNETES_KEY_EXPIRED,
        format!("the signing key of {signed} has expired, and no renewed copy was found"),
        "check the host's clock, or set --package-mirror to a mirror that serves the renewed key",
    )
}
