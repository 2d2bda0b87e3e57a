//! The facts about a host, read in one round trip that changes nothing.
//!
//! Starting a program is slow on a small host, so the scripts parse text in the shell where they can.
//!
//! This module reads what every join method needs. `methods::read_facts` adds each method's part.

mod network;
mod runtime;
mod service;
mod system;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Method;
use muster_messages::value::{HostPort, NodeName};

use self::network::Network;
pub(crate) use self::network::Resolver;
pub(crate) use self::runtime::{Cni, CriStatus, Runtime, RuntimeKind};
pub(crate) use self::service::Service;
pub(crate) use self::system::System;
use super::boot::BootId;
use super::detached::Limits;
use super::history::{self, History};
use super::remote::Remote;
use super::script::{Reply, Script};
use crate::runtime::{Abort, Claim};

const MACHINE_ID_SCRIPT: &str = include_str!("machine_id.sh");

/// What a host is, and what has been done to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) hostname: String,
    pub(crate) machine_id: String,
    pub(crate) boot: BootId,
    /// Its IP addresses of global scope.
    pub(crate) addresses: Vec<String>,
    pub(crate) system: System,
    pub(crate) network: Network,
    /// The systemd services of the kubelet and of the running runtimes, by name.
    pub(crate) services: BTreeMap<String, Service>,
    /// Its container runtimes, in order of preference.
    pub(crate) runtimes: Vec<Runtime>,
    pub(crate) cni: Cni,
    /// The cluster credentials that it holds, if any.
    pub(crate) membership: Option<Membership>,
    /// What any join has left on it, whether that join finished or not.
    pub(crate) traces: Vec<Trace>,
    /// The files that a reset would delete, though no join has created them.
    pub(crate) deleted_by_reset: Vec<Trace>,
    /// The files that a join would overwrite.
    pub(crate) overwritten_by_join: Vec<Trace>,
    /// The manifests of its kubelet's static pods.
    pub(crate) static_pods: Vec<String>,
    pub(crate) history: History,
}

/// What to try and to look for on a host that is to join.
#[derive(Default)]
pub(crate) struct Probes<'a> {
    /// The addresses that the host must try to connect to, with the node's server first.
    pub(crate) addresses: Vec<HostPort>,
    /// The path of the runtime's socket, if the job gives one.
    pub(crate) runtime_socket: Option<&'a str>,
    /// The Node's name, if the job gives one.
    pub(crate) node_name: Option<&'a str>,
    /// The resolver file that the kubelet is told to use, if any.
    pub(crate) resolver: Option<&'a str>,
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

impl Remote {
    /// Reads only the host's machine id. It is empty if the host has none.
    pub(crate) async fn machine_id(&mut self) -> Result<String, Failure> {
        if let Some(known) = &self.machine_id {
            return Ok(known.clone());
        }
        let script = Script::new("read the machine id", MACHINE_ID_SCRIPT);
        let read = self.run(&script).await?.text("machine_id");
        Ok(self.machine_id.insert(read).clone())
    }
}

impl Facts {
    /// Returns the script that reads the facts, with the join methods' own `parts`.
    pub(crate) fn script(
        probes: &Probes<'_>,
        parts: impl IntoIterator<Item = &'static str>,
    ) -> Script {
        let addresses: Vec<_> = probes
            .addresses
            .iter()
            .map(|address| format!("{} {}", address.host, address.port))
            .collect();

        let mut script = Script::new("read the host", include_str!("shell.sh"))
            .with("addresses", &addresses.join("\n"))
            .with("socket", probes.runtime_socket.unwrap_or_default())
            .with("node_name", probes.node_name.unwrap_or_default())
            .with("resolver", probes.resolver.unwrap_or_default())
            .followed_by(include_str!("network.sh"))
            .followed_by(history::READ_SCRIPT)
            .followed_by(include_str!("system.sh"))
            .followed_by(MACHINE_ID_SCRIPT)
            .followed_by(include_str!("boot.sh"))
            .followed_by(include_str!("service.sh"))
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
            boot: BootId::read(reply),
            addresses: reply.list("address"),
            system: System::read(reply, during),
            network: Network::read(reply),
            services: Service::read_all(reply),
            runtimes: Runtime::read_all(reply),
            cni: Cni::read(reply),
            membership: None,
            traces: Vec::new(),
            deleted_by_reset: Vec::new(),
            overwritten_by_join: Vec::new(),
            static_pods: reply.list("static_pod"),
            history: History::read(reply),
        }
    }

    /// Returns what is known of a systemd service.
    pub(crate) fn service(&self, name: &str) -> &Service {
        self.services.get(name).unwrap_or(Service::UNKNOWN)
    }

    /// Returns the descriptions of what joins with this method have left.
    pub(crate) fn traces_of(&self, method: Method) -> impl Iterator<Item = &str> {
        self.traces
            .iter()
            .filter(move |trace| trace.method == method)
            .map(|trace| trace.description.as_str())
    }

    /// Returns the files that a join with this method would overwrite, and that no join has written.
    pub(crate) fn files_to_keep(&self, method: Method) -> impl Iterator<Item = &str> {
        let are_own = self.history.unfinished_join().is_some();
        self.overwritten_by_join
            .iter()
            .filter(move |file| file.method == method && !are_own)
            .map(|file| file.description.as_str())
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
            if reply.has("cannot_run_programs") {
                return Err(cannot_run_programs().into());
            }
            if !reply.has("busy") {
                return Ok((Facts::parse(&reply, asked..=Timestamp::now()), reply));
            }

            let message = "waiting for a command that is already running on the host";
            claim.step(Step::Check, message).await?;
            self.wait_until_idle(Limits::default()).await?;
        }
    }
}

fn cannot_run_programs() -> Failure {
    Failure::new(
        Code::HOST_SHELL,
        "root's shell on the host can't run programs; sudo's noexec option may be set",
        "add `Defaults !noexec` to the end of the host's sudoers, or log in with --user root",
    )
}
