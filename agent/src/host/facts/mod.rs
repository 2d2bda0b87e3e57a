//! The facts about a host, read in one round trip that changes nothing.
//!
//! This module reads what every join method needs. `methods::read_facts` adds each method's part.

mod runtime;
mod system;

use std::ops::RangeInclusive;

use jiff::Timestamp;
use muster_messages::event::Step;
use muster_messages::job::Method;
use muster_messages::value::{HostPort, NodeName};

pub(crate) use self::runtime::{Cni, CriStatus, Runtime, RuntimeKind};
pub(crate) use self::system::System;
use super::detached::Limits;
use super::history::{self, History};
use super::remote::Remote;
use super::script::{Reply, Script};
use crate::runtime::{Abort, Claim};

/// What a host is, and what has been done to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) hostname: String,
    pub(crate) machine_id: String,
    /// Its IP addresses of global scope.
    pub(crate) addresses: Vec<String>,
    pub(crate) system: System,
    /// Its container runtimes, in order of preference.
    pub(crate) runtimes: Vec<Runtime>,
    pub(crate) cni: Cni,
    /// The cluster credentials that it holds, if any.
    pub(crate) membership: Option<Membership>,
    /// What any join has left on it, whether that join finished or not.
    pub(crate) traces: Vec<Trace>,
    pub(crate) history: History,
}

/// The identity that a host has in the cluster that it has joined.
#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub(crate) method: Method,
    /// The name of its Node.
    pub(crate) name: NodeName,
    /// The hashes of the CAs that it trusts, in the form that its method uses.
    pub(crate) ca_hashes: Vec<String>,
    /// What `systemctl is-active` says of the method's service.
    pub(crate) service_state: String,
    pub(crate) serving_certificate: ServingCertificate,
}

/// Where a kubelet's serving certificate comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum ServingCertificate {
    /// The node does not ask the cluster for one.
    #[default]
    SelfSigned,
    /// The kubelet asks the cluster for one, and has none yet.
    Awaited,
    /// The cluster has issued one.
    Issued,
}

/// A file or a process that a join has left on a host.
#[derive(Clone, Debug)]
pub(crate) struct Trace {
    pub(crate) method: Method,
    /// The file's path, or words for the process.
    pub(crate) description: String,
}

impl Facts {
    /// Returns the script that reads the facts, with the join methods' own `parts`.
    ///
    /// The host tries to connect to each of `addresses`, and looks for the runtime's `socket`.
    pub(crate) fn script(
        addresses: &[HostPort],
        socket: Option<&str>,
        parts: impl IntoIterator<Item = &'static str>,
    ) -> Script {
        let addresses: Vec<_> = addresses
            .iter()
            .map(|address| format!("{} {}", address.host, address.port))
            .collect();

        let mut script = Script::new("read the host", include_str!("dial.sh"))
            .with("addresses", &addresses.join("\n"))
            .with("socket", socket.unwrap_or_default())
            .followed_by(history::READ_SCRIPT)
            .followed_by(include_str!("system.sh"))
            .followed_by(include_str!("runtime.sh"));
        for part in parts {
            script = script.followed_by(part);
        }

        // The dials run in the background, and their replies must come before the end.
        script
            .followed_by("wait\n")
            .followed_by(history::RECHECK_SCRIPT)
    }

    /// Parses the facts that belong to no join method. The host replied at some time in `during`.
    pub(crate) fn parse(reply: &Reply, during: RangeInclusive<Timestamp>) -> Self {
        Self {
            hostname: reply.text("hostname"),
            machine_id: reply.text("machine_id"),
            addresses: reply.list("address"),
            system: System::read(reply, during),
            runtimes: Runtime::read_all(reply),
            cni: Cni::read(reply),
            membership: None,
            traces: Vec::new(),
            history: History::read(reply),
        }
    }

    /// Returns the descriptions of what joins with this method have left.
    pub(crate) fn traces_of(&self, method: Method) -> impl Iterator<Item = &str> {
        self.traces
            .iter()
            .filter(move |trace| trace.method == method)
            .map(|trace| trace.description.as_str())
    }

    /// Returns whether a join with this method has left anything.
    pub(crate) fn has_traces_of(&self, method: Method) -> bool {
        self.traces_of(method).next().is_some()
    }
}

impl Membership {
    /// Returns whether the service that keeps the node in its cluster is running.
    pub(crate) fn is_running(&self) -> bool {
        self.service_state == "active"
    }
}

impl Remote {
    /// Runs a script from [`Facts::script`] at a time when no detached command is running.
    ///
    /// Waiting for such a command is how one attempt takes over from another: what the command
    /// leaves is then judged like any other fact. The reply is returned for the methods' parts.
    pub(crate) async fn read_facts(
        &mut self,
        claim: &Claim,
        script: &Script,
    ) -> Result<(Facts, Reply), Abort> {
        loop {
            let asked = Timestamp::now();
            let reply = self.run(script).await?;
            if !reply.has("busy") {
                return Ok((Facts::parse(&reply, asked..=Timestamp::now()), reply));
            }

            let message = "waiting for a command that is already running on the host";
            claim.step(Step::Check, message).await?;
            self.wait_until_idle(Limits::default()).await?;
        }
    }
}
