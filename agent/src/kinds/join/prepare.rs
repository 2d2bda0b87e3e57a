//! Installs and configures what a bare host lacks, with the same script that user-data runs.

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_render::REBOOT_STATUS;

use super::Join;
use super::packages::{OUTPUT_LINES, diagnose};
use super::plan::Plan;
use crate::host::{BootId, Limits, TaskCommand, TaskResult};
use crate::node_ops::reboot;
use crate::runtime::Abort;

/// How a run of the preparation script ended, unless it failed.
enum Prepared {
    Fully,
    /// It must run again after a reboot.
    UpToReboot {
        output: Vec<String>,
        /// The boot that has to end.
        boot: BootId,
    },
}

impl Join<'_> {
    /// Prepares the host. If that takes a reboot and the job allows one, it reboots once.
    pub(super) async fn prepare(&mut self, plan: &Plan) -> Result<(), Abort> {
        self.upload_binaries(plan).await?;

        let Prepared::UpToReboot { output, boot } = self.install(plan, "install").await? else {
            return Ok(());
        };
        if !self.order.settings.preparation.reboot {
            let cause = "the memory cgroup is disabled until the host reboots";
            return Err(install_failed(
                cause,
                "reboot the host, or add --reboot",
                output,
            ));
        }

        self.reboot(&boot).await?;

        match self.install(plan, "install-after-reboot").await? {
            Prepared::Fully => Ok(()),
            Prepared::UpToReboot { output, .. } => {
                let cause = "the memory cgroup is still disabled after a reboot";
                Err(install_failed(
                    cause,
                    "check the kernel's command line",
                    output,
                ))
            }
        }
    }

    /// Runs the preparation script, unless an earlier attempt has run it under this `name`.
    async fn install(&mut self, plan: &Plan, name: &str) -> Result<Prepared, Abort> {
        let preparation = self.preparation(&plan.endpoint, &plan.facts)?;

        let message = "installing and configuring missing software";
        self.claim.step(Step::Install, message).await?;

        let mut command = TaskCommand {
            id: format!("{}-{name}", self.claim.run_id()),
            marker: &plan.facts.history.marker,
            commands: &self.with_waivers(&preparation.script_with(self.kubelet_origin())),
            limits: Limits {
                output_lines: OUTPUT_LINES,
                ..Limits::default()
            },
        };
        let mut result = self.host.run_once(&command).await?;
        if result == TaskResult::Unknown {
            // The script is safe to repeat, and finishes an installation that was cut short.
            command.id = format!("{}-{name}", self.claim.marker_id());
            result = self.host.run_once(&command).await?;
        }
        let TaskResult::Exited {
            status,
            output,
            boot,
        } = result
        else {
            let reason =
                "found that the installation was interrupted, or that another task is running";
            return Err(Abort::Retry(reason.to_owned()));
        };

        match status {
            0 => Ok(Prepared::Fully),
            REBOOT_STATUS => Ok(Prepared::UpToReboot { output, boot }),
            _ => {
                let cause = diagnose(status, &output, &preparation);
                Err(install_failed(&cause.message, &cause.fix, output))
            }
        }
    }

    /// Reboots the host, unless `boot` has already ended.
    async fn reboot(&mut self, boot: &BootId) -> Result<(), Abort> {
        let message = "rebooting to enable the memory cgroup";
        self.claim.step(Step::Install, message).await?;

        if reboot::reboot(&mut self.host, boot).await?.is_none() {
            return Err(Abort::Failed(Failure::new(
                Code::INSTALL_FAILED,
                "the host did not reboot",
                "reboot it, and run the job again",
            )));
        }
        Ok(())
    }
}

/// Returns the failure of the script, with the end of its output as evidence.
fn install_failed(cause: &str, fix: &str, mut output: Vec<String>) -> Abort {
    let message = format!("the installation failed: {cause}");
    let evidence = output.split_off(output.len().saturating_sub(Limits::default().output_lines));

    let failure = Failure::new(Code::INSTALL_FAILED, message, fix);
    failure.with_evidence(evidence).into()
}
