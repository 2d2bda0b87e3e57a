//! The `Leave` job.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Host, HostSettings, Reach, Target, is_default};
use crate::host::Route;
use crate::value::{Address, HostKey, Invalid, NodeName, Period, SiteName};

/// Drains nodes, resets their hosts, and removes their Nodes and host records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Leave {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How the nodes leave.
    #[serde(flatten)]
    pub settings: LeaveSettings,
    /// Settings for every node that lacks its own. They come before those in its host record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: Reach,
    /// The nodes to take out.
    #[schemars(length(min = 1))]
    pub nodes: Vec<Member>,
}

impl Leave {
    /// The node at this position, with the defaults filled in.
    pub fn member(&self, index: usize) -> Option<Member> {
        self.nodes.get(index).map(|member| Member {
            reach: member.reach.or(&self.defaults),
            ..member.clone()
        })
    }

    pub(super) fn targets(&self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let default = self.common.default_site();
        let target = |Member { name, reach, .. }: &Member| {
            let site = reach
                .site
                .as_ref()
                .or(self.defaults.site.as_ref())
                .or(recorded.get(name));
            Target::named(name, site.unwrap_or(&default).clone())
        };
        self.nodes.iter().map(target).collect()
    }
}

/// How the nodes of a job leave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaveSettings {
    /// The hosts are dead or gone: they are not contacted, and so not reset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreachable: bool,
    /// How long a node's pods have to go. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain_timeout: Option<Period>,
    /// Trusts a host whose key is not known yet. A changed key is still refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept_new_host_keys: bool,
}

impl LeaveSettings {
    /// How long a node's pods have to go.
    pub fn drain_timeout(&self) -> Period {
        self.drain_timeout.unwrap_or(Period::minutes(5))
    }
}

/// A node of the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Member {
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
    pub reach: Reach,
}

impl Member {
    /// The node's host, if the job, its record or `reported` gives an address.
    pub fn host(&self, recorded: Option<&Route>, reported: Option<&Address>) -> Option<Host> {
        let address = self
            .address
            .as_ref()
            .or(recorded.map(|route| &route.address))
            .or(reported)?
            .clone();
        let earlier = recorded.map(Route::reach);
        let settings = HostSettings {
            reach: self.reach.or(&earlier.unwrap_or_default()),
            ..HostSettings::default()
        };
        Some(Host {
            name: Some(self.name.clone()),
            address,
            host_key: self.host_key.clone(),
            settings,
        })
    }
}

impl std::str::FromStr for Member {
    type Err = Invalid;

    /// Reads `NAME` or `NAME=[USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.split('=').next().unwrap_or_default().parse()?;
        let host: Option<Host> = text.contains('=').then(|| text.parse()).transpose()?;
        let (address, reach) = host.map(|host| (host.address, host.settings.reach)).unzip();
        Ok(Self {
            name,
            address,
            host_key: None,
            reach: reach.unwrap_or_default(),
        })
    }
}
