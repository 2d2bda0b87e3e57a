//! Puts the right keadm on the host. The release archive travels as it is, already compressed.

use std::time::Duration;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::ticket::Entrance;

use crate::host::{Payload, Script};
use crate::join::Join;
use crate::join::plan::Plan;
use crate::site::Stop;

/// For a small board to unpack and hash 100 MB.
const INSTALL_LIMIT: Duration = Duration::from_secs(300);

impl Join<'_> {
    pub(in crate::join) async fn install_keadm(&mut self, plan: &Plan) -> Result<(), Stop> {
        let Entrance::Keadm(entrance) = &plan.entrance else { return Ok(()) };
        let (version, arch) = (&entrance.version, super::architecture(&plan.facts)?);
        self.claim.step(Step::Check, format!("getting keadm {version} for {arch}")).await?;
        let release = self.site.keadm.get(self.order.settings.keadm.from.as_deref(), version, arch).await?;
        let install = |archive: &str| {
            let script = Script::new("install keadm", include_str!("install.sh")).within(INSTALL_LIMIT);
            script.with("sha256", &release.sha256).with("member", &release.member).with("archive", archive)
        };

        let mut reply = self.host.run(&install("")).await?;
        // A second try starts from nothing, in case the first went on from a damaged part.
        for _ in 0..2 {
            if reply.get("installed").is_some() {
                break;
            }
            self.claim.step(Step::Upload, format!("uploading keadm {version}")).await?;
            let payload = Payload { path: &release.archive, size: release.size, hash: &release.sha256 };
            let staged = self.host.stage(self.claim, &payload).await?;
            reply = self.host.run(&install(&staged)).await?;
        }
        let (message, fix) = match (reply.get("installed"), reply.get("runs")) {
            (Some(_), Some(_)) => return Ok(()),
            (Some(_), None) => {
                ("keadm does not run on the host", "check that it uses glibc, and may run programs in /usr/local/bin")
            }
            (None, _) => {
                ("keadm did not arrive whole on the host", "check the host's disk, and its free space under /usr/local")
            }
        };
        Err(Failure::new(Code::KEADM_UPLOAD, message, fix).with_evidence(reply.list("complaint")).into())
    }
}
