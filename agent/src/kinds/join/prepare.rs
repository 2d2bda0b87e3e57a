//! Installs and configures what a bare host lacks, with the same script that user-data runs.

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_render::REBOOT_STATUS;

use super::Join;
use super::plan::Plan;
use crate::host::{BootId, Limits, TaskCommand, TaskResult};
use crate::methods;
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
        let Prepared::UpToReboot { output, boot } = self.install(plan, "install").await? else {
            return Ok(());
        };
        if !self.order.settings.preparation.reboot {
            let cause = "the memory cgroup is off until a reboot";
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
                let cause = "the memory cgroup is still off after a reboot";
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
        let endpoint = methods::through(&plan.endpoint);
        let settings = &self.order.settings;
        let preparation =
            methods::preparation(endpoint, &plan.facts, settings, &self.kubernetes, None)?;

        let message = "installing and configuring what the host lacks";
        self.claim.step(Step::Install, message).await?;

        let mut command = TaskCommand {
            id: format!("{}-{name}", self.claim.run_id()),
            marker: &plan.facts.history.marker,
            commands: &preparation.script(),
            limits: Limits::default(),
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
            let reason = "found the installation cut short, or another task at work";
            return Err(Abort::Retry(reason.to_owned()));
        };

        match status {
            0 => Ok(Prepared::Fully),
            REBOOT_STATUS => Ok(Prepared::UpToReboot { output, boot }),
            _ => {
                let cause = last_error(&output).unwrap_or_else(|| format!("exit status {status}"));
                let fix = "fix the cause, or name a --package-mirror or --proxy";
                Err(install_failed(&cause, fix, output))
            }
        }
    }

    /// Reboots the host, unless `boot` has already ended.
    async fn reboot(&mut self, boot: &BootId) -> Result<(), Abort> {
        let message = "rebooting, to turn the memory cgroup on";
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

/// Returns the last line in which apt, dnf, curl or the script itself reports an error.
fn last_error(output: &[String]) -> Option<String> {
    const PREFIXES: [&str; 4] = ["E: ", "error", "Error", "curl: "];

    output
        .iter()
        .rfind(|line| PREFIXES.iter().any(|prefix| line.starts_with(prefix)))
        .cloned()
}

fn install_failed(cause: &str, fix: &str, output: Vec<String>) -> Abort {
    let message = format!("the installation failed: {cause}");
    let failure = Failure::new(Code::INSTALL_FAILED, message, fix);
    failure.with_evidence(output).into()
}

#[cfg(test)]
mod tests {
    use super::last_error;

    #[test]
    fn the_errors_of_apt_dnf_and_curl_are_recognized() {
        for error in [
            "E: Unable to locate package kubelet",
            "Error: Unable to find a match: kubelet",
            "curl: (22) The requested URL returned error: 404",
        ] {
            let output = [error, "cleaning up"].map(str::to_owned);
            assert_eq!(last_error(&output).as_deref(), Some(error));
        }
    }
}
