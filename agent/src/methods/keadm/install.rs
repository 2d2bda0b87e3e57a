//! Puts the right keadm on a host. The release archive is uploaded as it is, already compressed.

use std::sync::Arc;
use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::KeadmVersion;

use super::release::architecture;
use crate::artifacts::{ArtifactStore, Release};
use crate::host::{Remote, Reply, Script, System, Upload};
use crate::runtime::{Abort, Claim};

/// Where a host has keadm.
pub(super) const KEADM: &str = "/usr/local/bin/keadm";
/// Defines the shell function `put_keadm`.
pub(super) const REPLACE_SCRIPT: &str = include_str!("replace.sh");

/// Long enough for a small board to hash and unpack 100 MB.
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Installs one release of keadm on one host.
pub(in crate::methods) struct Installer<'a> {
    pub(in crate::methods) artifacts: &'a ArtifactStore,
    pub(in crate::methods) claim: &'a Claim,
    /// The download site that the job names, if any.
    pub(in crate::methods) mirror: Option<&'a str>,
    pub(in crate::methods) version: &'a KeadmVersion,
    pub(in crate::methods) system: &'a System,
}

impl Installer<'_> {
    /// Downloads the release to the agent, and returns whether that worked as a check.
    ///
    /// Returns `None` if there is no release for the host's CPU, which another check reports.
    pub(in crate::methods) async fn check(&self) -> Result<Option<Check>, Abort> {
        let Ok(architecture) = architecture(self.system) else {
            return Ok(None);
        };
        let title = format!("keadm {} for {architecture}", self.version);
        if !self
            .artifacts
            .has_keadm(self.mirror, self.version, architecture)
        {
            let message = format!("getting {title}");
            self.claim.step(Step::Check, message).await?;
        }

        let check = match self.release().await {
            Ok(_) => Check::passed(
                Code::KEADM_CHECKSUM,
                format!("the agent has {title}, and its SHA-512 matches"),
            ),
            Err(failure) => failure.into(),
        };
        Ok(Some(check))
    }

    /// Uploads and unpacks keadm, unless the host already has this very program.
    pub(in crate::methods) async fn install(&self, host: &mut Remote) -> Result<(), Abort> {
        self.install_as(host, KEADM).await
    }

    /// Does the same as [`Self::install`], to another path in `/usr/local/bin`.
    pub(super) async fn install_as(&self, host: &mut Remote, path: &str) -> Result<(), Abort> {
        let release = self.release().await?;
        let script = Script::new("install keadm", REPLACE_SCRIPT)
            .followed_by(include_str!("install.sh"))
            .within(TIME_LIMIT)
            .with("keadm", path)
            .with("sha256", &release.sha256)
            .with("archive_sha256", &release.archive_sha256)
            .with("member", &release.member);
        let upload = Upload {
            title: &format!("keadm {}", self.version),
            path: &release.archive,
            size: release.size,
            sha256: &release.archive_sha256,
            may_be_installed: path != KEADM || self.system.has_tool("keadm"),
        };

        let is_installed = |reply: &Reply| reply.has("installed");
        let reply = host
            .upload_and_install(self.claim, &upload, &script, is_installed)
            .await?;

        let failure = if !is_installed(&reply) {
            Failure::new(
                Code::KEADM_UPLOAD,
                "keadm was not copied to the host intact",
                "check the host's disk, and its free space under /usr/local",
            )
        } else if !reply.has("runs") {
            Failure::new(
                Code::KEADM_UPLOAD,
                "keadm does not run on the host",
                "check that the host uses glibc, and allows running programs in /usr/local/bin",
            )
        } else {
            return Ok(());
        };
        Err(failure.with_evidence(reply.list("error")).into())
    }

    /// Describes [`Self::install`] for a dry run.
    pub(in crate::methods) fn describe(&self) -> String {
        let version = self.version;
        format!("upload keadm {version} to /usr/local/bin, unless it is already there")
    }

    async fn release(&self) -> Result<Arc<Release>, Failure> {
        let architecture = architecture(self.system)?;
        self.artifacts
            .keadm(self.claim, self.mirror, self.version, architecture)
            .await
    }
}
