//! Imports container images into the runtime of a host that can't reach a registry.

use std::sync::Arc;

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};

use super::Join;
use super::plan::Plan;
use crate::artifacts::Archive;
use crate::host::{Facts, RuntimeKind};
use crate::methods::images::ImageStore;
use crate::runtime::Abort;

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
        let socket = &socket.to_owned();
        let store = ImageStore { kind, socket };

        for archive in self.image_archives(&plan.facts).await? {
            store.import(&mut self.host, self.claim, &archive).await?;
        }
        Ok(())
    }
}
