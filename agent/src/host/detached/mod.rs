//! Runs a command that outlives the SSH connection, under the host's lock.

use muster_messages::failure::Failure;

use super::remote::Remote;
use super::script::{Reply, Script};

const WAIT_SCRIPT: &str = include_str!("wait.sh");

/// A command to run detached.
pub(crate) struct Launch<'a> {
    /// The marker to write. Any text but a join's leaves nothing that a later join may clear.
    pub(crate) marker: String,
    /// The marker that was there when the host was read. If it has changed, so has the host.
    pub(crate) replaces: &'a str,
    /// A shell script. It is kept in memory-backed storage, and only while it runs.
    pub(crate) commands: String,
}

/// How a detached command ended.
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
        let script = Script::new("start the command", include_str!("launch.sh"))
            .followed_by(WAIT_SCRIPT)
            .with("marker", &launch.marker)
            .with("replaces", launch.replaces)
            .with("commands", &launch.commands);
        let mut reply = self.run(&script).await?;
        if !reply.has("started") {
            return Ok(Detached::Preempted);
        }

        if !reply.has("marker") {
            reply = self.wait_until_idle().await?;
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
    pub(super) async fn wait_until_idle(&mut self) -> Result<Reply, Failure> {
        let script = Script::new("wait for the command", WAIT_SCRIPT);
        loop {
            let reply = self.run(&script).await?;
            if !reply.has("busy") {
                return Ok(reply);
            }
        }
    }
}
