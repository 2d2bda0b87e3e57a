//! A command that runs on the host by itself, under the host's lock, so that it never runs twice at once.

use std::fmt;

use muster_messages::failure::Failure;
use muster_messages::job::Method;

use super::{Remote, Script};

/// Says whose command last ran on a host. It is on the host's disk before the command starts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Marker {
    pub(crate) cluster_uid: String,
    pub(crate) attempt: String,
    pub(crate) method: Method,
}

impl Marker {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let field = |key: &str| {
            text.split_whitespace()
                .find_map(|pair| pair.strip_prefix(key))
        };
        Some(Self {
            cluster_uid: field("cluster=")?.into(),
            attempt: field("attempt=")?.into(),
            method: field("method=")?.parse().ok()?,
        })
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cluster={} attempt={} method={}",
            self.cluster_uid, self.attempt, self.method
        )
    }
}

pub(crate) struct Launch<'a> {
    /// A [`Marker`] for a join. Any other text leaves nothing that a later join may clear.
    pub(crate) marker: String,
    /// The marker that was there when the host was read. If it has changed, so has the host.
    pub(crate) replaces: &'a str,
    /// A shell script. It is kept in memory-backed storage, and only while it runs.
    pub(crate) commands: String,
}

/// How a detached command ended.
pub(crate) enum Detached {
    Exited {
        status: u32,
        output: Vec<String>,
    },
    /// Another task got to the host first.
    Preempted,
    /// It died without a result, as in a power cut.
    NoResult,
}

impl Remote {
    /// Starts the command unless it has been started, and waits for it.
    pub(crate) async fn run_detached(&mut self, launch: &Launch<'_>) -> Result<Detached, Failure> {
        let marker = &launch.marker;
        let script = Script::new(
            "start the command",
            concat!(include_str!("launch.sh"), include_str!("wait.sh")),
        )
        .with("marker", marker)
        .with("replaces", launch.replaces)
        .with("commands", &launch.commands);
        let mut reply = self.run(&script).await?;
        if reply.get("started").is_none() {
            return Ok(Detached::Preempted);
        }
        if reply.get("marker").is_none() {
            reply = self.wait_until_idle().await?;
        }
        Ok(
            match reply.get("status").and_then(|status| status.parse().ok()) {
                _ if reply.text("marker") != *marker => Detached::Preempted,
                Some(status) => Detached::Exited {
                    status,
                    output: reply.list("output"),
                },
                None => Detached::NoResult,
            },
        )
    }

    pub(crate) async fn wait_until_idle(&mut self) -> Result<super::script::Reply, Failure> {
        loop {
            let reply = self
                .run(&Script::new(
                    "wait for the command",
                    include_str!("wait.sh"),
                ))
                .await?;
            if reply.get("busy").is_none() {
                return Ok(reply);
            }
        }
    }

    /// Notes on the host that it has been Ready, after which nothing on it counts as leftovers.
    pub(crate) async fn mark_ready(&mut self) -> Result<(), Failure> {
        self.run(&Script::new(
            "mark the host as joined",
            include_str!("mark_ready.sh"),
        ))
        .await
        .map(drop)
    }
}
