//! The rollback, which a host runs by itself unless Muster confirms the upgrade in time.
//!
//! The phase of an upgrade is the name of one file on the host:
//!
//! ```text
//! armed ──► confirmed
//!   └─────► restoring ──► restored
//! ```
//!
//! Each arrow is a rename. So a power cut leaves exactly one phase, and a confirmation and a
//! rollback exclude each other. A systemd service waits while the phase is `armed`. It counts the
//! time since the boot, and after another boot it does not wait at all, so it needs no clock.
//!
//! | Script | Run by | What it does |
//! |---|---|---|
//! | `upgrade.sh` | The agent, detached and at most once | Arms, saves and installs |
//! | `rollback.sh` | `muster-rollback.service` | Waits, restores and cleans up |
//! | `confirm.sh`, `extend.sh`, `recover.sh` | The agent | Confirm, restart the timer, roll back now |
//! | `record.sh` | The agent, after each of those three | Reports the [`Record`] |

mod record;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::time::Duration;

use muster_messages::failure::Failure;
use muster_messages::job::UpgradeSettings;
use tokio::time::Instant;

pub(super) use self::record::{Phase, Reason, Record};
use crate::host::{Limits, Remote, Script, TaskCommand, TaskResult};
use crate::methods::Change;

/// The name of the systemd service that rolls back.
pub(super) const SERVICE: &str = "muster-rollback";

/// The rollback of one run's upgrade of one host.
pub(super) struct Rollback {
    /// Names the record on the host. All attempts of a run have the same.
    pub(super) id: String,
    /// The node's systemd service.
    pub(super) service: &'static str,
    /// The host's marker. Once it has changed, the host is no longer the same node.
    pub(super) marker: String,
    /// How long the host waits for a confirmation after the installation.
    pub(super) timer: Duration,
    /// Deletes the method's downloads.
    pub(super) discard: Option<Script>,
}

impl Rollback {
    /// Returns the host's record, or `None` if no attempt has begun the upgrade.
    pub(super) async fn read(&self, host: &mut Remote) -> Result<Option<Record>, Failure> {
        let script = self.reporting_script("read the upgrade's record", "");
        Ok(Record::read(&host.run(&script).await?))
    }

    /// Arms the rollback, saves the version `from`, and makes the change, unless that has begun.
    pub(super) async fn arm_and_apply(
        &self,
        host: &mut Remote,
        from: &str,
        change: &Change,
    ) -> Result<TaskResult, Failure> {
        let command = TaskCommand {
            id: self.id.clone(),
            marker: &self.marker,
            commands: &self.upgrade_script(from, change).text(),
            limits: Limits {
                time: install_limit(),
                ..Limits::default()
            },
        };
        host.run_once(&command).await
    }

    /// Starts the timer again, if the rollback is still armed.
    pub(super) async fn extend(&self, host: &mut Remote) -> Result<Option<Record>, Failure> {
        let script = self.reporting_script("restart the timer", include_str!("extend.sh"));
        Ok(Record::read(&host.run(&script).await?))
    }

    /// Confirms the upgrade and removes the rollback, unless the host has decided to roll back.
    pub(super) async fn confirm(&self, host: &mut Remote) -> Result<Option<Record>, Failure> {
        Ok(Record::read(&host.run(&self.confirm_script()).await?))
    }

    /// Has the host roll back now, unless the upgrade is confirmed, and waits for that to end.
    ///
    /// If it does not end in time, the record still has the phase [`Phase::Restoring`].
    pub(super) async fn run_now(&self, host: &mut Remote) -> Result<Option<Record>, Failure> {
        let script = self.recover_script();
        let started = Instant::now();
        loop {
            let reply = host.run(&script).await?;
            let record = Record::read(&reply);

            let phase = record.as_ref().map(|record| record.phase);
            let is_busy = reply.has("busy") || phase == Some(Phase::Restoring);
            if !is_busy || started.elapsed() > install_limit() {
                return Ok(record);
            }
        }
    }

    fn upgrade_script(&self, from: &str, change: &Change) -> Script {
        let install_seconds = install_limit().as_secs().to_string();
        let rollback = self
            .script("roll back", include_str!("rollback.sh"))
            .with("service", self.service)
            .with("marker", &self.marker)
            .with("apply_seconds", &install_seconds)
            .with("restore", &text_of(change.restore.as_ref()));

        self.script("upgrade", include_str!("upgrade.sh"))
            .with("service", self.service)
            .with("from", from)
            .with("files", &change.files.join("\n"))
            .with("stop_to_save", if change.stop_to_save { "yes" } else { "" })
            .with("apply_seconds", &install_seconds)
            .with("apply", &change.apply.text())
            .with("rollback", &rollback.text())
            .with("unit_file", include_str!("muster-rollback.service"))
    }

    fn confirm_script(&self) -> Script {
        self.reporting_script("confirm the upgrade", include_str!("confirm.sh"))
    }

    fn recover_script(&self) -> Script {
        self.reporting_script("roll back", include_str!("recover.sh"))
            .within(Duration::from_secs(120))
    }

    fn reporting_script(&self, purpose: &'static str, body: &'static str) -> Script {
        self.script(purpose, body)
            .followed_by(include_str!("record.sh"))
    }

    fn script(&self, purpose: &'static str, body: &'static str) -> Script {
        Script::new(purpose, include_str!("common.sh"))
            .followed_by(body)
            .with("id", &self.id)
            .with("confirm_seconds", &self.timer.as_secs().to_string())
            .with("discard", &text_of(self.discard.as_ref()))
    }
}

fn install_limit() -> Duration {
    UpgradeSettings::INSTALL_TIMEOUT.duration()
}

fn text_of(script: Option<&Script>) -> String {
    script.map(Script::text).unwrap_or_default()
}
