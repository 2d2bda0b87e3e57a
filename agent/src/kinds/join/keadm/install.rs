//! Puts the right keadm on the host. The release archive travels as it is, already compressed.

use std::sync::Arc;
use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::ticket::{Entrance, KeadmEntrance};

use crate::artifacts::Release;
use crate::host::{Facts, Payload, Script};
use crate::kinds::join::Join;
use crate::kinds::join::plan::Plan;
use crate::runtime::Abort;

/// For a small board to unpack and hash 100 MB.
const INSTALL_LIMIT: Duration = Duration::from_secs(300);

impl Join<'_> {
    /// Gets the release to the agent. `None` for a CPU that has none, which another check reports.
    pub(in crate::kinds::join) async fn check_keadm(
        &self,
        entrance: &KeadmEntrance,
        facts: &Facts,
    ) -> Result<Option<Check>, Abort> {
        let Ok(arch) = super::architecture(&facts.system) else {
            return Ok(None);
        };
        let what = format!("keadm {} for {arch}", entrance.version);
        self.claim
            .step(Step::Check, format!("getting {what}"))
            .await?;
        let passed = |_| {
            Check::passed(
                Code::KEADM_CHECKSUM,
                format!("the agent has {what}, and its SHA-512 is right"),
            )
        };
        Ok(Some(
            self.release(entrance, arch)
                .await
                .map_or_else(Check::from, passed),
        ))
    }

    async fn release(&self, entrance: &KeadmEntrance, arch: &str) -> Result<Arc<Release>, Failure> {
        self.site
            .artifacts
            .keadm(
                self.claim,
                self.order.settings.keadm.from.as_deref(),
                &entrance.version,
                arch,
            )
            .await
    }

    pub(in crate::kinds::join) async fn install_keadm(&mut self, plan: &Plan) -> Result<(), Abort> {
        let Entrance::Keadm(entrance) = &plan.entrance else {
            return Ok(());
        };
        let version = &entrance.version;
        let release = self
            .release(entrance, super::architecture(&plan.facts.system)?)
            .await?;
        let script = Script::new("install keadm", include_str!("install.sh"))
            .within(INSTALL_LIMIT)
            .with("sha256", &release.sha256)
            .with("archive_sha256", &release.archive_sha256)
            .with("member", &release.member);
        let title = &format!("keadm {version}");
        let may_be_there = plan.facts.system.tools.iter().any(|tool| tool == "keadm");
        let payload = Payload {
            title,
            path: &release.archive,
            size: release.size,
            hash: &release.archive_sha256,
            may_be_there,
        };
        let reply = self
            .host
            .deliver(self.claim, &payload, &script, |reply| {
                reply.get("installed").is_some()
            })
            .await?;
        let (message, fix) = match (reply.get("installed"), reply.get("runs")) {
            (Some(_), Some(_)) => return Ok(()),
            (Some(_), None) => (
                "keadm does not run on the host",
                "check that it uses glibc, and may run programs in /usr/local/bin",
            ),
            (None, _) => (
                "keadm did not arrive whole on the host",
                "check the host's disk, and its free space under /usr/local",
            ),
        };
        Err(Failure::new(Code::KEADM_UPLOAD, message, fix)
            .with_evidence(reply.list("complaint"))
            .into())
    }
}
