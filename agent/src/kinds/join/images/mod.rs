//! Imports container images into the runtime of a host that can't reach a registry.

use std::sync::Arc;
use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};

use super::Join;
use super::plan::Plan;
use crate::artifacts::Archive;
use crate::host::{Facts, Reply, RuntimeKind, Script, Upload};
use crate::runtime::Abort;

/// Long enough for a small board to hash and unpack a few hundred MB.
const TIME_LIMIT: Duration = Duration::from_secs(900);

impl Join<'_> {
    /// Returns the verified image archives for the host's CPU. Without `--images-from`, there are
    /// none.
    pub(super) async fn image_archives(&self, facts: &Facts) -> Result<Vec<Arc<Archive>>, Failure> {
        let system = &facts.system;
        let architecture = system.architecture().unwrap_or(&system.cpu);
        let artifacts = &self.site.artifacts;
        artifacts.images(Some(self.claim), architecture).await
    }

    /// Checks that the agent has the host's image archives, if there are any.
    pub(super) async fn check_images(&self, facts: &Facts) -> Option<Check> {
        let archives = match self.image_archives(facts).await {
            Ok(archives) if archives.is_empty() => return None,
            Ok(archives) => archives,
            Err(failure) => return Some(failure.into()),
        };

        let names: Vec<_> = archives.iter().map(|archive| &*archive.name).collect();
        let message = format!("the checksums of {} match", names.join(", "));
        Some(Check::passed(Code::IMAGES_ARCHIVE, message))
    }

    /// Uploads and imports each archive whose images the host lacks.
    pub(super) async fn import_images(&mut self, plan: &Plan) -> Result<(), Abort> {
        let runtime = plan.runtime(&self.order.settings);
        let kind = runtime.map_or(RuntimeKind::Containerd, |runtime| runtime.kind);
        let found_socket = runtime.map(|runtime| runtime.socket.as_str());
        let socket = self.given_socket().or(found_socket).unwrap_or_default();

        for archive in self.image_archives(&plan.facts).await? {
            let script = Script::new("import images", include_str!("import.sh"))
                .within(TIME_LIMIT)
                .with("runtime", kind.name())
                .with("socket", socket)
                .with("sha256", &archive.sha256);
            self.import(&archive, &script).await?;
        }
        Ok(())
    }

    async fn import(&mut self, archive: &Archive, script: &Script) -> Result<(), Abort> {
        let upload = Upload {
            title: &archive.name,
            path: &archive.path,
            size: archive.size,
            sha256: &archive.sha256,
            may_be_installed: true,
        };
        let has_images = |reply: &Reply| archive.is_among(&reply.list("image"));
        // Another upload would not cure an error from the runtime.
        let is_done = |reply: &Reply| has_images(reply) || reply.has("error");

        let reply = self
            .host
            .upload_and_install(self.claim, &upload, script, is_done)
            .await?;
        if has_images(&reply) {
            return Ok(());
        }

        let message = format!(
            "the host's container runtime does not have {} after importing {}",
            archive.images.join(", "),
            archive.name
        );
        let failure = Failure::new(
            Code::IMAGES_IMPORT,
            message,
            "check that the archive is for the host's CPU architecture, and that ctr, docker or \
             podman is installed on the host",
        );
        Err(failure.with_evidence(reply.list("error")).into())
    }
}
