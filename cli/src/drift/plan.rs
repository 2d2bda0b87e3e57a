//! The result of a comparison: what differs, and the work that a sync would do.

use muster_messages::inventory::Entry;
use muster_messages::job::{Host, SyncTarget};
use muster_messages::value::{NodeName, NodeVersion, SiteName};
use serde::Serialize;

/// What a comparison has found. Its fields are the JSON of `muster diff`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Plan {
    /// Whether there is any difference.
    pub(crate) drift: bool,
    /// How many of the inventory's hosts were compared.
    pub(crate) compared: usize,
    pub(crate) differences: Vec<Difference>,
    /// The sites that were not compared, because they are offline.
    pub(crate) unknown: Vec<UnknownSite>,
    pub(crate) ignored: Vec<Ignored>,
    #[serde(skip)]
    pub(crate) work: Work,
}

/// One way in which the cluster differs from the inventory.
#[derive(Debug, Serialize)]
pub(crate) struct Difference {
    /// The Node's name, or the address of a host that has neither a name nor a Node.
    pub(crate) name: String,
    pub(crate) site: SiteName,
    pub(crate) kind: Kind,
    /// The key of a label or taint.
    pub(crate) key: Option<String>,
    /// What the inventory says, if anything.
    pub(crate) declared: Option<String>,
    /// What the cluster or the host record says, if anything.
    pub(crate) actual: Option<String>,
    pub(crate) action: Action,
    /// A warning, a cause, or what to do by hand.
    pub(crate) note: Option<String>,
}

impl Difference {
    pub(super) fn new(name: &str, site: &SiteName, kind: Kind, action: Action) -> Self {
        Self {
            name: name.to_owned(),
            site: site.clone(),
            kind,
            key: None,
            declared: None,
            actual: None,
            action,
            note: None,
        }
    }

    /// Leaves the difference to the user, because no agent could reach the host in its site.
    pub(super) fn until_online(self) -> Self {
        let note = format!(
            "no agent of site {} is online; check the site's name, or start its agent",
            self.site
        );
        Self {
            action: Action::Manual,
            note: Some(note),
            ..self
        }
    }
}

/// What a difference is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// A host in the inventory is not one of Muster's nodes.
    Missing,
    /// One of Muster's nodes is not in the inventory.
    Extra,
    Label,
    Taint,
    Site,
    Address,
    Version,
}

/// What a sync does about a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Join,
    /// Logs in at the new site or address, and records it if the machine is the same.
    Recheck,
    Set,
    Remove,
    /// Removes the node, if the user passes `--prune`.
    Prune,
    /// Nothing. The note says what to do.
    Manual,
}

/// A site whose agents are offline, or have never connected.
#[derive(Debug, Serialize)]
pub(crate) struct UnknownSite {
    pub(crate) site: SiteName,
    /// How many of its hosts and nodes are selected.
    pub(crate) hosts: usize,
}

/// A host or node that is selected, but that never counts as drift.
#[derive(Debug, Serialize)]
pub(crate) struct Ignored {
    pub(crate) name: String,
    pub(crate) reason: Reason,
}

/// Why a host or node is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reason {
    ControlPlane,
    /// It is not in the inventory, and Muster has not joined it.
    Unmanaged,
    /// It is not in the inventory, and only has user-data so far.
    NotJoined,
    /// A row that was not read may be about it.
    SkippedRow,
}

/// The targets of a sync's jobs.
#[derive(Debug, Default)]
pub(crate) struct Work {
    pub(crate) joins: Vec<HostToJoin>,
    pub(crate) changes: Vec<NodeChange>,
    pub(crate) removals: Vec<Removal>,
    pub(crate) census: Census,
}

/// How large the selection is on each side. Offline sites count too.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Census {
    /// The workers in the inventory.
    pub(super) listed: usize,
    /// The nodes that Muster manages.
    pub(super) managed: usize,
    /// The managed nodes that the inventory lacks.
    pub(super) unlisted: usize,
}

/// A host to join, or to recheck.
#[derive(Debug)]
pub(crate) struct HostToJoin {
    /// Its position in the inventory.
    pub(crate) row: usize,
    pub(crate) host: Host,
    pub(crate) version: Option<NodeVersion>,
    /// Whether the host still runs a node of another name, which must be removed first.
    pub(crate) is_renamed: bool,
}

impl HostToJoin {
    pub(super) fn new(row: usize, entry: &Entry, site: &SiteName) -> Self {
        let mut host = entry.host.clone();
        host.settings.reach.site = Some(site.clone());
        Self {
            row,
            host,
            version: entry.version.clone(),
            is_renamed: false,
        }
    }
}

/// A Node whose labels or taints differ.
#[derive(Debug)]
pub(crate) struct NodeChange {
    /// Its position in the inventory.
    pub(crate) row: usize,
    pub(crate) target: SyncTarget,
}

/// A node to prune.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Removal {
    pub(crate) name: NodeName,
    /// The UID of its Node, if it has one.
    pub(crate) uid: Option<String>,
}
