//! What a join method must provide. Nothing here does I/O: facts go in, checks and scripts come
//! out.

use std::fmt;

use muster_cluster::survey::Permission;
use muster_messages::check::{Check, Waiver};
use muster_messages::cluster_op::{JoinEndpoint, Survey};
use muster_messages::document::Problem;
use muster_messages::failure::Failure;
use muster_messages::job::{Host, HostSettings, JoinSettings};
use muster_messages::value::{HostPort, NodeName};
use muster_render::{KeadmDownload, Software};

use super::kubelet_config::KubeletConfig;
use super::runtime::RuntimeChoice;
use crate::host::{Facts, Membership, Reply, Script, System};

/// A way to join hosts to a cluster, and to take them out again.
///
/// What can only be done once the cluster's endpoint is known is in [`Endpoint`].
pub(crate) trait JoinMethod: Sync {
    /// Returns the method's part of the script that reads a host's facts.
    ///
    /// It runs on every host, and changes nothing. It says `METHOD_trace` for each thing that a
    /// join leaves behind. The input `method` is the job's method, or empty if that is not known.
    fn facts_script(&self) -> &'static str;

    /// Parses the host's credentials from the reply to [`Self::facts_script`], if it has any.
    fn membership(&self, reply: &Reply) -> Option<Membership>;

    /// Returns the path of a file that each join with this method writes.
    fn config_path(&self) -> &'static str;

    /// Returns the path of the file that a join writes just before it starts the node's service.
    fn service_config_path(&self) -> &'static str;

    /// Returns the path of the file that shows that a host has received its credentials.
    fn credential_path(&self, settings: &JoinSettings) -> String;

    /// Returns whether a node runs the kubelet itself, which the method's reset then stops.
    fn runs_kubelet(&self) -> bool;

    /// Returns the version to store in the host record.
    fn version(&self, facts: &Facts, endpoint: &JoinEndpoint) -> String;

    /// Returns the permissions that the cluster agent needs, beyond those for Nodes and CSRs.
    fn permissions(&self, settings: &JoinSettings) -> Vec<Permission>;

    /// Returns what the shared preflight checks must find on a host.
    fn requirements(&self, endpoint: Option<&JoinEndpoint>) -> Requirements;

    /// Returns the preflight checks that only this method has.
    fn checks(&self, candidate: &Candidate<'_>) -> Vec<Check>;

    /// Returns the host's settings, with what the job leaves open filled in to suit the host.
    fn host_settings(&self, candidate: &Candidate<'_>) -> HostSettings {
        candidate.host.settings.clone()
    }

    /// Returns a script that runs the join command's own checks and changes nothing, if it has any.
    ///
    /// The script says `error` with `NAME: MESSAGE` for each check that fails, and
    /// `service_error` if the node's service would refuse its flags.
    fn rehearsal(&self, _node: &NewNode<'_>) -> Option<Script> {
        None
    }

    /// Returns the checks for a host that has already joined with this method.
    fn joined_checks(&self, membership: &Membership, settings: &JoinSettings) -> Vec<Check>;

    /// Fails if the host runs a part of this method's control plane, which a reset would destroy.
    fn refuse_control_plane(&self, facts: &Facts) -> Result<(), Failure>;

    /// Returns the script that clears a failed join before the next try.
    ///
    /// Like every reset, it must leave etcd's data alone.
    fn clear(&self, facts: &Facts, settings: &JoinSettings) -> Script;

    /// Returns the reset of a host that leaves its cluster.
    fn reset(&self, facts: &Facts) -> Reset;

    /// Tells a user how to reset a host by hand, in words that go before "on the host".
    fn manual_reset(&self) -> String;
}

/// A join method together with the place where hosts enter one cluster.
pub(crate) trait Endpoint: Sync {
    /// Returns the address of the server that a node talks to.
    fn server(&self) -> &HostPort;

    /// Returns every address that a node connects to, with the server's first.
    fn addresses(&self) -> Vec<ClusterAddress>;

    /// Returns the hashes of the cluster's CAs, in the form of [`Membership::ca_hashes`].
    fn ca_hashes(&self) -> &[String];

    /// Returns the job's settings that do not work with this endpoint's version.
    fn problems(&self, settings: &JoinSettings) -> Vec<Problem>;

    /// Returns a problem if a host's own settings do not work with this endpoint or these settings.
    fn host_problem(&self, host: &HostSettings, settings: &JoinSettings) -> Option<Problem>;

    /// Returns what to install on a bare host. `kubernetes` is the API server's version.
    fn software(
        &self,
        kubernetes: &str,
        download: Option<KeadmDownload>,
    ) -> Result<Software, Failure>;

    /// Returns the script that joins a host.
    fn join(&self, node: &NewNode<'_>, token: &str) -> Script;

    /// Describes [`Self::join`] for a dry run.
    fn describe_join(&self, node: &NewNode<'_>) -> String;
}

/// A host as the preflight sees it.
pub(crate) struct Candidate<'a> {
    pub(crate) facts: &'a Facts,
    pub(crate) settings: &'a JoinSettings,
    /// The cluster agent's half of the preflight.
    pub(crate) cluster: &'a Survey,
    /// The host as the job gives it.
    pub(crate) host: &'a Host,
    /// `None` if the cluster agent can't read it, or is of the first release.
    pub(crate) kubelet_config: Option<&'a KubeletConfig>,
    /// Whether `--install` has yet to prepare the host.
    pub(crate) will_install: bool,
}

impl Candidate<'_> {
    /// Returns the value that the host or the job gives to one of the kubelet's flags.
    pub(crate) fn kubelet_flag(&self, name: &str) -> Option<&str> {
        // The host's own arguments come last on the kubelet's command line, and so count.
        let on_host = self.facts.service("kubelet").kubelet_flag(name);
        on_host.or_else(|| kubelet_argument(&self.host.settings, name))
    }

    /// Returns the version that the kubelet has, or will have after `--install`.
    pub(crate) fn kubelet_version(&self) -> &str {
        match self.facts.system.version_of("kubelet") {
            "" if self.will_install => &self.cluster.kubernetes,
            installed => installed,
        }
    }
}

/// Returns the value that the job gives to one of a host's kubelet's flags.
pub(crate) fn kubelet_argument<'a>(host: &'a HostSettings, name: &str) -> Option<&'a str> {
    let mut arguments = host.kubelet_args.iter();
    let (_, value) = arguments.find(|(flag, _)| &***flag == name)?;
    Some(value)
}

/// A host as the join command sees it.
pub(crate) struct NewNode<'a> {
    pub(crate) name: &'a NodeName,
    pub(crate) facts: &'a Facts,
    /// This host's labels, taints and settings for the kubelet.
    pub(crate) host: &'a HostSettings,
    pub(crate) settings: &'a JoinSettings,
    /// The checks that the job waives, which the join command must not fail on either.
    pub(crate) waived: &'a [Waiver],
    /// The cluster's CAs in PEM, if the node is to use another address than the cluster advertises.
    pub(crate) cluster_ca: Option<&'a str>,
}

/// What a method needs of a host, for the preflight checks that all methods share.
pub(crate) struct Requirements {
    /// The programs that must be installed.
    pub(crate) tools: &'static [&'static str],
    /// The cgroup controllers that must be on, beyond those that every node needs.
    pub(crate) extra_cgroup_controllers: &'static [&'static str],
    /// The free space that its programs need in `/usr/local`.
    pub(crate) programs_mib: u64,
    /// What must not be running.
    pub(crate) conflicts: &'static [Conflict],
    pub(crate) runtime: RuntimeChoice,
    /// Whether the cluster's network add-on is sure to work on such a node.
    pub(crate) runs_network_add_on: bool,
    /// Whether `--install` writes a CNI configuration.
    pub(crate) install_provides_cni: bool,
    /// The flag that overrides the address that hosts connect to.
    pub(crate) address_flag: &'static str,
}

/// Something on a host that keeps a node from starting.
#[derive(Clone, Copy)]
pub(crate) enum Conflict {
    /// A running program of this name.
    Program(&'static str),
    /// Any listener on the kubelet's port.
    KubeletPort,
}

impl Conflict {
    /// Returns whether a host has this conflict.
    pub(crate) fn is_present(self, system: &System) -> bool {
        match self {
            Self::Program(name) => system.runs(name),
            Self::KubeletPort => system.is_kubelet_port_in_use,
        }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program(name) => f.write_str(name),
            Self::KubeletPort => f.write_str("a listener on port 10250"),
        }
    }
}

/// An address that a node connects to.
pub(crate) struct ClusterAddress {
    pub(crate) address: HostPort,
    /// The features that use it, if a node can join without it.
    pub(crate) only_for: Option<&'static str>,
}

impl ClusterAddress {
    /// Describes an address that a node can't join without.
    pub(super) fn required(address: HostPort) -> Self {
        Self {
            address,
            only_for: None,
        }
    }
}

/// How to reset one host.
pub(crate) struct Reset {
    /// What the script does, for a dry run and for progress messages.
    pub(crate) description: String,
    pub(crate) script: Script,
}
