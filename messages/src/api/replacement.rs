//! What is stored while a node's machine is being replaced, and the requests that manage it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fleet::{Assignment, FleetNode};
use crate::document::{Field, Fields, Problem, Read};
use crate::host::HostRecord;
use crate::job::Host;
use crate::value::method::Method;
use crate::value::{Address, ClusterName, HostKey, LabelKey, Managed, NodeName, Taint};

/// The machine that is to take a node's place, with all that it inherits.
///
/// It is stored before the old Node is deleted, so that any client can finish the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Replacement {
    /// The new host, with its confirmed SSH key, and all labels and taints that its Node must have.
    pub host: Host,
    /// The method by which the old machine had joined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    /// Whether the old machine's CSRs were approved.
    #[serde(default)]
    pub approve_csrs: bool,
    /// Those of the labels that someone other than Muster had set.
    #[serde(default)]
    pub foreign_labels: Vec<LabelKey>,
    /// Those of the taints that someone other than Muster had set.
    #[serde(default)]
    pub foreign_taints: Vec<Taint>,
    /// The old node, until it has been removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<OldNode>,
}

impl Replacement {
    /// Returns a replacement by `host` that inherits nothing yet.
    pub fn by(host: Host) -> Self {
        Self {
            host,
            method: None,
            approve_csrs: false,
            foreign_labels: Vec::new(),
            foreign_taints: Vec::new(),
            old: None,
        }
    }

    /// Returns whether the new host has this SSH key.
    pub fn has_key(&self, key: &HostKey) -> bool {
        let confirmed = self.host.host_key.as_ref();
        confirmed.is_some_and(|confirmed| confirmed.is_same_as(key))
    }

    /// Takes what others had set out of an assignment, so that Muster never removes it.
    pub fn disown_foreign(&self, assignment: &mut Assignment) {
        let labels = &mut assignment.labels;
        labels.retain(|key, _| !self.foreign_labels.contains(key));
        let taints = &mut assignment.taints;
        taints.retain(|taint| !self.foreign_taints.contains(taint));
    }
}

impl Read for Replacement {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let host: Option<Host> = fields.required("host");
            let method = fields.optional("method");
            let approve_csrs = fields.or_default("approveCsrs");
            let foreign_labels = fields.or_default("foreignLabels");
            let foreign_taints = fields.or_default("foreignTaints");
            let old = fields.optional("old");

            if host.as_ref().is_some_and(|host| host.host_key.is_none()) {
                field.note(Problem::new("host.hostKey", "set the new host's SSH key"));
            }
            Some(Self {
                host: host?,
                method,
                approve_csrs,
                foreign_labels,
                foreign_taints,
                old,
            })
        })
    }
}

/// What tells the old node from the new one. A reinstalled machine may keep its SSH key and its
/// machine id, so those do not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct OldNode {
    /// The task that created its host record, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_by: Option<String>,
    /// The address that its Node reports, if it has no host record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
}

impl Read for OldNode {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                reserved_by: fields.optional("reservedBy"),
                address: fields.optional("address"),
            })
        })
    }
}

/// A [`Replacement`] as the coordinator keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedReplacement {
    /// What was saved.
    pub replacement: Replacement,
    /// When the replacement by this machine began.
    pub started: Timestamp,
    /// The name that its author gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl SavedReplacement {
    /// Returns a replacement that `by` began at this time.
    pub fn new(replacement: Replacement, started: Timestamp, by: Option<String>) -> Self {
        Self {
            replacement,
            started,
            by,
        }
    }
}

/// A request about the replacement of one node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ReplacementRequest {
    /// The cluster's name. The default is `default`.
    pub cluster: ClusterName,
    /// The node's cluster, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The Node's name.
    pub name: NodeName,
}

impl ReplacementRequest {
    /// Returns a request about the node `name`.
    pub fn new(cluster: ClusterName, managed: Option<Managed>, name: NodeName) -> Self {
        Self {
            cluster,
            managed,
            name,
        }
    }

    fn read_from(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            cluster: fields.or_default("cluster"),
            managed: Managed::read(fields),
            name: fields.required("name")?,
        })
    }
}

impl Read for ReplacementRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(Self::read_from)
    }
}

/// A request to store the replacement of one node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SaveReplacementRequest {
    /// The node.
    #[serde(flatten)]
    pub node: ReplacementRequest,
    /// What to store.
    pub replacement: Replacement,
    /// The host key of a stored replacement by another machine, which may be overwritten.
    pub supersedes: Option<HostKey>,
}

impl SaveReplacementRequest {
    /// Returns a request that fails if a replacement by another machine is stored.
    pub fn new(node: ReplacementRequest, replacement: Replacement) -> Self {
        Self {
            node,
            replacement,
            supersedes: None,
        }
    }
}

impl Read for SaveReplacementRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let node = ReplacementRequest::read_from(fields);
            let replacement = fields.required("replacement");
            let supersedes = fields.optional("supersedes");
            Some(Self {
                node: node?,
                replacement: replacement?,
                supersedes,
            })
        })
    }
}

/// All that a replacement needs to know about one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplacementStatus {
    /// The UID of the cluster's kube-system namespace.
    pub cluster_uid: String,
    /// The node. If nothing is known under its name, it has no parts.
    pub node: FleetNode,
    /// Its whole host record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<HostRecord>,
    /// The replacement that has begun and not finished, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved: Option<SavedReplacement>,
}

impl ReplacementStatus {
    /// Returns the status of a node with no host record and no replacement.
    pub fn new(cluster_uid: String, node: FleetNode) -> Self {
        Self {
            cluster_uid,
            node,
            record: None,
            saved: None,
        }
    }
}
