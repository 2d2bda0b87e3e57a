//! Gives images to a host that reaches no registry.

use std::sync::Arc;
use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::ticket::Entrance;

use super::plan::Plan;
use super::{Join, keadm, runtime};
use crate::artifacts::Archive;
use crate::host::{Facts, Payload, Reply, Script};
use crate::runtime::Abort;

/// For a small board to hash and unpack some hundred MB.
const IMPORT_LIMIT: Duration = Duration::from_secs(900);

impl Join<'_> {
    pub(super) async fn archives(&self, facts: &Facts) -> Result<Vec<Arc<Archive>>, Failure> {
        self.site
            .artifacts
            .images(
                Some(self.claim),
                keadm::architecture(&facts.system).unwrap_or(&facts.system.cpu),
            )
            .await
    }

    pub(super) async fn check_images(&self, facts: &Facts) -> Option<Check> {
        let archives = Some(self.archives(facts).await)
            .filter(|found| !found.as_ref().is_ok_and(Vec::is_empty))?;
        Some(archives.map_or_else(Check::from, |archives| {
            let names: Vec<&str> = archives
                .iter()
                .map(|archive| archive.name.as_str())
                .collect();
            Check::passed(
                Code::IMAGES_ARCHIVE,
                format!("the checksums of {} are right", names.join(", ")),
            )
        }))
    }

    pub(super) async fn import_images(&mut self, plan: &Plan) -> Result<(), Abort> {
        let keadm = if let Entrance::Keadm(entrance) = &plan.entrance {
            Some(&entrance.version)
        } else {
            None
        };
        let settings = &self.order.settings;
        let runtime = runtime::chosen(&plan.facts, settings, keadm);
        let given = settings
            .runtime_endpoint
            .as_deref()
            .map(|endpoint| endpoint.trim_start_matches("unix://"));
        let socket = given
            .or(runtime.map(|runtime| runtime.socket.as_str()))
            .unwrap_or_default();
        let script = Script::new("import images", include_str!("import.sh"))
            .within(IMPORT_LIMIT)
            .with(
                "runtime",
                runtime.map_or("containerd", |runtime| &runtime.name),
            )
            .with("socket", socket);
        for archive in self.archives(&plan.facts).await? {
            self.import(&archive, script.clone().with("sha256", &archive.sha256))
                .await?;
        }
        Ok(())
    }

    async fn import(&mut self, archive: &Archive, script: Script) -> Result<(), Abort> {
        let payload = Payload {
            title: &archive.name,
            path: &archive.path,
            size: archive.size,
            hash: &archive.sha256,
            may_be_there: true,
        };
        let is_done = |reply: &Reply| {
            archive.is_among(&reply.list("image")) || reply.get("complaint").is_some()
        };
        let reply = self
            .host
            .deliver(self.claim, &payload, &script, is_done)
            .await?;
        if archive.is_among(&reply.list("image")) {
            return Ok(());
        }
        let message = format!(
            "the host's runtime lacks {} after the import of {}",
            archive.images.join(", "),
            archive.name
        );
        let fix = "check that the archive is for the host's CPU, and that the host has ctr, docker or podman";
        Err(Failure::new(Code::IMAGES_IMPORT, message, fix)
            .with_evidence(reply.list("complaint"))
            .into())
    }
}
