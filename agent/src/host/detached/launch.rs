//! Runs a join or a reset, which replaces the host's marker.

use muster_messages::failure::Failure;

use super::Limits;
use crate::host::remote::Remote;
use crate::host::script::Reply;

const WAIT_SCRIPT: &str = include_str!("wait.sh");

/// A command that changes which cluster a host belongs to.
pub(crate) struct Launch<'a> {
    /// The marker to write. Any text but a join's leaves nothing that a later join may clear.
    pub(crate) marker: String,
    /// The marker that was there when the host was read. If it has changed, so has the host.
    pub(crate) replaces: &'a str,
    /// A shell script. It is kept in memory-backed storage, and only while it runs.
    pub(crate) commands: String,
    pub(crate) limits: Limits,
}

/// How a [`Launch`] ended.
pub(crate) enum Detached {
    /// It ran to its end. `output` holds its last lines.
    Exited { status: u32, output: Vec<String> },
    /// Another task got to the host first.
    Preempted,
    /// It started but left no exit status, as after a power cut.
    NoResult,
}

impl Remote {
    /// Starts the command unless it has been started, and waits for it to end.
    pub(crate) async fn run_detached(&mut self, launch: &Launch<'_>) -> Result<Detached, Failure> {
        let script = launch
            .limits
            .script("start the command", include_str!("launch.sh"))
            .followed_by(WAIT_SCRIPT)
            .with("marker", &launch.marker)
            .with("replaces", launch.replaces)
            .with("commands", &launch.commands);
        let mut reply = self.run(&script).await?;
        if !reply.has("started") {
            return Ok(Detached::Preempted);
        }

        if !reply.has("marker") {
            reply = self.wait_until_idle(launch.limits).await?;
        }
        if reply.text("marker") != launch.marker {
            return Ok(Detached::Preempted);
        }
        Ok(match reply.text("status").parse() {
            Ok(status) => Detached::Exited {
                status,
                output: reply.list("output"),
            },
            Err(_) => Detached::NoResult,
        })
    }

    /// Waits until no command holds the host's lock.
    pub(in crate::host) async fn wait_until_idle(
        &mut self,
        limits: Limits,
    ) -> Result<Reply, Failure> {
        let script = limits.script("wait for the command", WAIT_SCRIPT);
        loop {
            let reply = self.run(&script).await?;
            if !reply.has("busy") {
                return Ok(reply);
            }
        }
    }
}
