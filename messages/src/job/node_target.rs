//! The joined nodes that a job lists by name. Every kind that works on joined nodes uses these.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Common;
use super::rules::repeated_names;
use super::target::{Host, HostSettings, Target};
use crate::document::{Field, Problem, Read};
use crate::host::Route;
use crate::value::ssh_access::SshAccess;
use crate::value::{Address, HostKey, Invalid, NodeName, SiteName};

/// A node of the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields, rename = "Member")]
#[non_exhaustive]
pub struct NodeTarget {
    /// The Node's name.
    pub name: NodeName,
    /// The host's address. The default is the one in its host record, else the Node's InternalIP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// The host's SSH key or its SHA256 fingerprint. The default is the one in its host record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_key: Option<HostKey>,
    /// What the node does not take from `defaults` or its host record.
    #[serde(flatten)]
    pub reach: SshAccess,
}

impl NodeTarget {
    /// Returns the node's host, or `None` if no address is known.
    ///
    /// The job's own settings come first, then the host record, then the address that the Node
    /// reports.
    pub fn host(&self, recorded: Option<&Route>, reported: Option<&Address>) -> Option<Host> {
        let recorded_address = recorded.map(|route| &route.address);
        let address = self.address.as_ref().or(recorded_address).or(reported)?;
        let recorded_access = recorded.map(Route::reach).unwrap_or_default();

        Some(Host {
            name: Some(self.name.clone()),
            address: address.clone(),
            host_key: self.host_key.clone(),
            settings: HostSettings::with_access(self.reach.or(&recorded_access)),
        })
    }
}

impl Read for NodeTarget {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let name = fields.required("name");
            let address = fields.optional("address");
            let host_key = fields.optional("hostKey");
            let reach = SshAccess::read_from(fields);
            Some(Self {
                name: name?,
                address,
                host_key,
                reach,
            })
        })
    }
}

impl From<NodeName> for NodeTarget {
    fn from(name: NodeName) -> Self {
        Self {
            name,
            address: None,
            host_key: None,
            reach: SshAccess::default(),
        }
    }
}

impl FromStr for NodeTarget {
    type Err = Invalid;

    /// Reads `NAME` or `NAME=[USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.split('=').next().unwrap_or_default();
        let mut node = Self::from(name.parse::<NodeName>()?);

        if text.contains('=') {
            let host: Host = text.parse()?;
            node.address = Some(host.address);
            node.reach = host.settings.reach;
        }
        Ok(node)
    }
}

/// The nodes of a job that lists them by name, with their defaults.
#[derive(Clone, Copy)]
pub(super) struct NodeTargets<'a> {
    pub(super) common: &'a Common,
    pub(super) defaults: &'a SshAccess,
    pub(super) nodes: &'a [NodeTarget],
}

impl NodeTargets<'_> {
    /// Returns the node at `index`, with the defaults filled in.
    pub(super) fn get(self, index: usize) -> Option<NodeTarget> {
        let node = self.nodes.get(index)?;
        Some(NodeTarget {
            reach: node.reach.or(self.defaults),
            ..node.clone()
        })
    }

    /// Returns the targets. A site that the job gives comes before the one in `recorded`.
    pub(super) fn targets(self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let default_site = self.common.default_site();
        let target = |node: &NodeTarget| {
            let given = node.reach.site.as_ref().or(self.defaults.site.as_ref());
            let site = given.or(recorded.get(&node.name)).unwrap_or(&default_site);
            Target::named(&node.name, site.clone())
        };
        self.nodes.iter().map(target).collect()
    }

    /// Returns a problem for each node that the list has twice.
    pub(super) fn problems(self, positions: &[usize]) -> Vec<Problem> {
        let names = self.nodes.iter().map(|node| Some(&node.name));
        repeated_names("nodes", names, positions)
    }
}
