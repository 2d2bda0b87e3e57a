//! Reboots a node's host at most once, whichever attempts ask for it.

use std::time::Duration;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::Period;
use tokio::time::Instant;

use crate::host::{BootId, Remote, Reply, Script};
use crate::node_ops::connect::may_be_booting;
use crate::node_ops::maintenance::NodeContext;
use crate::runtime::Abort;

/// How many reboots a host remembers.
const RECORDS_KEPT: usize = 50;
/// A host that is going down may never answer.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The pause after a refused login. Faster tries could lock the account.
const REFUSAL_PAUSE: Duration = Duration::from_secs(15);

/// One reboot of a host, which keeps a record of it.
pub(crate) struct RebootOnce {
    /// Names the record. It is a file name, and the same in every attempt.
    pub(crate) id: String,
    /// How long the host has to come back.
    pub(crate) timeout: Period,
}

impl RebootOnce {
    /// Returns whether this reboot has happened.
    pub(crate) async fn has_happened(&self, host: &mut Remote) -> Result<bool, Failure> {
        Ok(new_boot(&host.run(&self.record_script()).await?).is_some())
    }

    /// Reboots the host unless that has happened, logs in again, and returns the new boot's ID.
    pub(crate) async fn run(&self, cx: &mut NodeContext<'_>) -> Result<BootId, Abort> {
        let message = if self.has_happened(&mut cx.host).await? {
            "an earlier attempt has rebooted the host"
        } else {
            "rebooting the host"
        };
        cx.claim.step(Step::Reboot, message).await?;

        let script = self.record_script().followed_by(include_str!("start.sh"));
        let script = script.with("kept", &RECORDS_KEPT.to_string());
        let script = script.within(ANSWER_LIMIT);

        let started = Instant::now();
        let mut evidence = Vec::new();
        loop {
            // Once the host has booted, the same script only says so.
            let outage = match ask(cx, &script).await {
                Ok(reply) => {
                    if let Some(boot) = new_boot(&reply) {
                        let message = "the host has booted; waiting for the Node to be Ready";
                        cx.claim.step(Step::Reboot, message).await?;
                        return Ok(boot);
                    }
                    evidence = reply.list("error");
                    None
                }
                Err(Abort::Failed(failure)) if may_be_booting(&failure) => Some(failure),
                Err(other) => return Err(other),
            };

            if started.elapsed() >= self.timeout.duration() {
                return Err(self.timed_out(outage).with_evidence(evidence).into());
            }
            let is_refused = outage.is_some_and(|failure| failure.code == Code::SSH_AUTH);
            let pause = if is_refused {
                REFUSAL_PAUSE
            } else {
                POLL_INTERVAL
            };
            tokio::time::sleep(pause).await;
        }
    }

    fn record_script(&self) -> Script {
        Script::new("reboot", include_str!("record.sh")).with("id", &self.id)
    }

    fn timed_out(&self, outage: Option<Failure>) -> Failure {
        let timeout = self.timeout;
        match outage {
            Some(outage) => Failure::new(
                Code::REBOOT_FAILED,
                format!(
                    "the host has not come back after {timeout}: {}",
                    outage.message
                ),
                "check the host's console and power; if it only boots slowly, pass a longer \
                 --reboot-timeout",
            ),
            None => Failure::new(
                Code::REBOOT_FAILED,
                format!("the host has not shut down after {timeout}"),
                "on the host, `systemd-inhibit --list` and `systemctl list-jobs` show what is in \
                 the way",
            ),
        }
    }
}

/// Runs the script once, on a new connection if the present one has broken.
async fn ask(cx: &mut NodeContext<'_>, script: &Script) -> Result<Reply, Abort> {
    match cx.host.try_run(script).await {
        Err(failure) if may_be_booting(&failure) => {
            cx.log_in_again().await?;
            Ok(cx.host.try_run(script).await?)
        }
        result => Ok(result?),
    }
}

/// Returns the host's boot, if it is a later one than the recorded.
fn new_boot(reply: &Reply) -> Option<BootId> {
    let boot = BootId::read(reply);
    let is_later = reply.get("ended")? != boot.as_str();
    is_later.then_some(boot)
}
