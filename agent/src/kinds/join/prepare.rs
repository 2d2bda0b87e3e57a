//! Installs and configures what a bare host lacks, with the same script that user-data runs.

use muster_messages::call::Intent;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_render::REBOOT_STATUS;

use super::Join;
use super::plan::Plan;
use crate::host::{Detached, JoinMarker, Launch};
use crate::methods;
use crate::node_ops::reboot;
use crate::runtime::Abort;

/// How a run of the preparation script ended, unless it failed.
enum Prepared {
    Fully,
    /// It must run again after a reboot.
    UpToReboot {
        output: Vec<String>,
    },
}

impl Join<'_> {
    /// Prepares the host. If that takes a reboot and the job allows one, it reboots once.
    pub(super) async fn prepare(&mut self, plan: &Plan) -> Result<(), Abort> {
        let first_marker = self.marker(plan, "install");
        let replaces = &plan.facts.history.marker;
        let first_run = self.install(plan, &first_marker, replaces).await?;
        let Prepared::UpToReboot { output } = first_run else {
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

        self.reboot().await?;

        let second_marker = self.marker(plan, "install-after-reboot");
        match self.install(plan, &second_marker, &first_marker).await? {
            Prepared::Fully => Ok(()),
            Prepared::UpToReboot { output } => {
                let cause = "the memory cgroup is still off after a reboot";
                Err(install_failed(
                    cause,
                    "check the kernel's command line",
                    output,
                ))
            }
        }
    }

    async fn install(
        &mut self,
        plan: &Plan,
        marker: &str,
        replaces: &str,
    ) -> Result<Prepared, Abort> {
        let endpoint = methods::through(&plan.endpoint);
        let settings = &self.order.settings;
        let preparation =
            methods::preparation(endpoint, &plan.facts, settings, &self.kubernetes, None)?;

        let message = "installing and configuring what the host lacks";
        self.claim.step(Step::Install, message).await?;

        let launch = Launch {
            marker: marker.to_owned(),
            replaces,
            commands: preparation.script(),
        };
        let Detached::Exited { status, output } = self.host.run_detached(&launch).await? else {
            let reason = "found the installation cut short, or another task at work";
            return Err(Abort::Retry(reason.to_owned()));
        };

        match status {
            0 => Ok(Prepared::Fully),
            REBOOT_STATUS => Ok(Prepared::UpToReboot { output }),
            _ => {
                let cause = last_error(&output).unwrap_or_else(|| format!("exit status {status}"));
                let fix = "fix the cause, or name a --package-mirror or --proxy";
                Err(install_failed(&cause, fix, output))
            }
        }
    }

    /// Returns the marker for one run. It keeps the right to clear an earlier attempt.
    fn marker(&self, plan: &Plan, run: &str) -> String {
        let attempt = format!("{}-{run}", self.claim.marker_id());
        match plan.facts.history.unfinished_join() {
            Some(earlier) if plan.intent == Intent::Retry => {
                JoinMarker { attempt, ..earlier }.to_string()
            }
            _ => format!("prepared attempt={attempt}"),
        }
    }

    async fn reboot(&mut self) -> Result<(), Abort> {
        let message = "rebooting, to turn the memory cgroup on";
        self.claim.step(Step::Install, message).await?;

        let current = reboot::boot_id(&mut self.host).await?;
        if reboot::reboot(&mut self.host, &current).await?.is_none() {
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
