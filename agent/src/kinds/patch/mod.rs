//! The `Patch` job: installs a host's operating system updates with apt or dnf.
//!
//! The updates are downloaded before the drain, and installed by a detached command. So the
//! installation goes on if an update restarts sshd, or the site's agent itself.

mod cause;
mod forecast;
mod packages;
mod scripts;
mod simulation;

use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{MaintenanceOrder, PackageChange, PatchSettings};

use self::forecast::Forecast;
use self::scripts::Scripts;
use crate::host::{Limits, TaskCommand, TaskResult};
use crate::node_ops::maintenance::{self, Assessment, Expectation, NodeContext, Operation, Plan};
use crate::node_ops::reboot::{RebootOnce, check_next_boot, required_because};
use crate::roles::site::Site;
use crate::runtime::transfer::Output;
use crate::runtime::{Abort, Claim, Outcome};

/// How many times one run starts the installation, if power cuts keep interrupting it.
const MAX_INSTALLATIONS: u32 = 3;
/// How many of the installation's last lines are searched for the cause of a failure.
const OUTPUT_LINES: usize = 400;
/// How many changed packages a task's output lists.
const MAX_LISTED: usize = 5_000;
/// How long an installation that is over its time has to stop.
const STOP_MARGIN: Duration = Duration::from_secs(30);

const NO_ROLLBACK: &str = "a patch can't be rolled back";

/// Runs one attempt. The task's output has a [`PackageChange`] for each changed package.
pub(crate) async fn run(
    site: &Site,
    claim: &Claim,
    order: &MaintenanceOrder<PatchSettings>,
) -> Result<Outcome, Abort> {
    let settings = &order.settings;
    let mut changes = Vec::new();
    let operation = Patch {
        settings,
        scripts: Scripts::new(claim.run_id(), settings.patch_timeout().duration()),
        reboot: RebootOnce {
            id: claim.run_id(),
            timeout: settings.reboot_timeout(),
        },
        has_begun: false,
        changes: &mut changes,
        reboot_note: String::new(),
    };

    match maintenance::run(site, claim, order, operation).await? {
        Outcome::Done { message, .. } if !changes.is_empty() => {
            let mut output = Output::new(claim);
            for change in changes.iter().take(MAX_LISTED) {
                output.write(change).await?;
            }
            let output = Some(output.close().await?);
            Ok(Outcome::Done { message, output })
        }
        outcome => Ok(outcome),
    }
}

struct Patch<'a> {
    settings: &'a PatchSettings,
    scripts: Scripts,
    reboot: RebootOnce,
    /// Whether an earlier attempt has started the installation.
    has_begun: bool,
    /// What this run has changed, once its installation has ended.
    changes: &'a mut Vec<PackageChange>,
    /// What the last message says about a reboot.
    reboot_note: String,
}

impl Operation for Patch<'_> {
    const COMMAND: &'static str = "patch";

    async fn assess(&mut self, cx: &mut NodeContext<'_>) -> Result<Assessment, Abort> {
        cx.claim.step(Step::Check, "looking for updates").await?;
        let is_dry_run = cx.claim.is_dry_run();
        let reply = cx.host.run(&self.scripts.forecast(is_dry_run)).await?;
        if reply.has("begun") {
            return self.assess_begun(cx).await;
        }

        let forecast = Forecast::read(&reply)?;
        let reboot_reason = required_because(&mut cx.host).await?;
        let plan = forecast.plan(reboot_reason.as_deref(), self.settings.no_reboot);

        let mut checks = forecast.checks();
        match plan {
            Plan::Nothing(_) if !is_dry_run => _ = cx.host.run(&self.scripts.discard()).await?,
            Plan::Start(_) if !self.settings.no_reboot => checks.extend(check_next_boot(cx).await?),
            _ => {}
        }
        Ok(Assessment { checks, plan })
    }

    async fn download(&mut self, cx: &mut NodeContext<'_>) -> Result<Vec<Check>, Abort> {
        if self.has_begun {
            return Ok(Vec::new());
        }
        let message = "downloading the updates";
        cx.claim.step(Step::Download, message).await?;

        let error = cx.host.run(&self.scripts.download()).await?.list("error");
        if error.is_empty() {
            return Ok(Vec::new());
        }
        let mut failure = cause::diagnose(Code::PATCH_FAILED, "prepare the updates", &error);
        failure.message.insert_str(0, "no package has changed: ");
        Err(failure.into())
    }

    async fn act(&mut self, cx: &mut NodeContext<'_>) -> Result<Expectation, Abort> {
        cx.claim.step(Step::Patch, "installing the updates").await?;
        let failure = self.install(cx).await?;

        let reply = cx.host.run(&self.scripts.changes()).await?;
        *self.changes = packages::compare(reply.all("before"), reply.all("after"));
        cx.host.run(&self.scripts.discard()).await?;

        if let Some(failure) = failure {
            return Err(failure.into());
        }
        self.reboot_if_required(cx).await
    }

    async fn confirm(&mut self, _cx: &mut NodeContext<'_>) -> Result<String, Abort> {
        let changed = packages::summary(self.changes);
        Ok(format!("changed {changed}{}", self.reboot_note))
    }

    async fn recover(
        &mut self,
        _cx: &mut NodeContext<'_>,
        mut cause: Failure,
    ) -> Result<Failure, Abort> {
        // A long message is cut at its end, so this goes in the fix.
        cause.fix += &format!("; {NO_ROLLBACK}");
        if !self.changes.is_empty() {
            let changed = packages::summary(self.changes);
            cause.fix += &format!(", and this one has changed {changed}");
        }
        Ok(cause)
    }
}

impl Patch<'_> {
    /// Takes over from an earlier attempt. If a reboot may still come, the drain is repeated.
    async fn assess_begun(&mut self, cx: &mut NodeContext<'_>) -> Result<Assessment, Abort> {
        self.has_begun = true;
        let plan = if self.reboot.has_happened(&mut cx.host).await? {
            Plan::Resume
        } else {
            Plan::Start(Vec::new())
        };
        Ok(Assessment {
            checks: Vec::new(),
            plan,
        })
    }

    /// Installs the updates, unless this run has done so. Returns why that has failed, if it has.
    async fn install(&self, cx: &mut NodeContext<'_>) -> Result<Option<Failure>, Abort> {
        let commands = self.scripts.install().text();
        let timeout = self.settings.patch_timeout();

        for number in 1..=MAX_INSTALLATIONS {
            let command = TaskCommand {
                id: self.scripts.installation_id(number),
                marker: &cx.facts.history.marker,
                commands: &commands,
                limits: Limits {
                    time: timeout.duration() + STOP_MARGIN,
                    output_lines: OUTPUT_LINES,
                },
            };
            match cx.host.run_once(&command).await? {
                TaskResult::Exited { status, output, .. } => {
                    return Ok(cause::of_installation(status, &output, timeout));
                }
                TaskResult::Unknown => {
                    let message = "finishing an installation that was interrupted";
                    cx.claim.step(Step::Patch, message).await?;
                }
                TaskResult::Preempted => {
                    let reason = "found another command running on the host";
                    return Err(Abort::Retry(reason.to_owned()));
                }
            }
        }

        Ok(Some(Failure::new(
            Code::PATCH_FAILED,
            format!("the installation was interrupted {MAX_INSTALLATIONS} times"),
            "find out why the host loses power or reboots, then run the job again",
        )))
    }

    async fn reboot_if_required(&mut self, cx: &mut NodeContext<'_>) -> Result<Expectation, Abort> {
        let has_rebooted = self.reboot.has_happened(&mut cx.host).await?;
        let reason = required_because(&mut cx.host).await?;

        let mut boot = None;
        if self.settings.no_reboot {
            if let Some(reason) = reason {
                self.reboot_note = format!("; a reboot is due, since {reason}");
            }
        } else if has_rebooted || reason.is_some() {
            boot = Some(self.reboot.run(cx).await?);
            ", and rebooted".clone_into(&mut self.reboot_note);
        }
        Ok(Expectation {
            version: None,
            boot,
        })
    }
}
