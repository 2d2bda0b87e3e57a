//! The hosts that a `Logs` job names, and the sources that the coordinator finds for them.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::job::is_default;
use crate::job::node_target::NodeTarget;
use crate::job::target::{Host, HostSettings};
use crate::value::ssh_access::SshAccess;
use crate::value::{Address, Folder, HostKey, Invalid, Ip, NodeName, choice};

/// A host, by its name, its address or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct LogHost {
    /// The name of its Node or its Machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<NodeName>,
    /// The default is the one in its host record, else its Machine's or its Node's, else its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// The host's SSH key or its SHA256 fingerprint. The default is the one in its host record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_key: Option<HostKey>,
    /// What it does not take from `defaults` or its host record.
    #[serde(flatten)]
    pub reach: SshAccess,
}

impl LogHost {
    /// Returns this host, with each unset field taken from `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            name: self.name.or(other.name),
            address: self.address.or(other.address),
            host_key: self.host_key.or(other.host_key),
            reach: self.reach.or(&other.reach),
        }
    }

    /// Returns the host to log in to, or `None` if it has no address.
    pub fn host(&self) -> Option<Host> {
        Some(Host {
            name: self.name.clone(),
            address: self.address.clone()?,
            host_key: self.host_key.clone(),
            settings: HostSettings::with_access(self.reach.clone()),
        })
    }

    /// Returns the directory for the host's files: `machines/NAME`, or
    /// `machines/SITE_ADDRESS_PORT`.
    ///
    /// The machines of a workload cluster get theirs from the cluster agent.
    pub fn folder(&self) -> Option<Folder> {
        if let Some(name) = &self.name {
            return format!("machines/{name}").parse().ok();
        }

        let mut parts = Vec::new();
        parts.extend(self.reach.site.as_ref().map(ToString::to_string));
        parts.push(self.address.as_ref()?.replace([':', '%'], "_"));
        parts.extend(self.reach.port.map(|port| port.to_string()));
        format!("machines/{}", parts.join("_")).parse().ok()
    }
}

impl Read for LogHost {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                name: fields.optional("name"),
                address: fields.optional("address"),
                host_key: fields.optional("hostKey"),
                reach: SshAccess::read_from(fields),
            })
        })
    }
}

impl FromStr for LogHost {
    type Err = Invalid;

    /// Reads `NAME`, or `[NAME=][USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        // An IPv4 address is also a valid Node name.
        if text.parse::<Ip>().is_err()
            && let Ok(name) = text.parse()
        {
            return Ok(Self {
                name: Some(name),
                ..Self::default()
            });
        }

        Ok(text.parse::<Host>()?.into())
    }
}

impl From<Host> for LogHost {
    fn from(host: Host) -> Self {
        Self {
            name: host.name,
            address: Some(host.address),
            host_key: host.host_key,
            reach: host.settings.reach,
        }
    }
}

impl From<NodeTarget> for LogHost {
    fn from(node: NodeTarget) -> Self {
        Self {
            name: Some(node.name),
            address: node.address,
            host_key: node.host_key,
            reach: node.reach,
        }
    }
}

/// One target of a `Logs` job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct LogSource {
    /// Where its files go.
    pub folder: Folder,
    /// How it is read.
    pub means: LogTransport,
    /// Its host, as far as that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: LogHost,
}

impl Read for LogSource {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let folder = fields.required("folder");
            let means = fields.required("means");
            let host = fields.or_default("host");
            Some(Self {
                folder: folder?,
                means: means?,
                host,
            })
        })
    }
}

choice!(
    /// How a source is read.
    #[schemars(rename = "Means")]
    LogTransport, "a log collection method" {
        /// A machine, by its site's agent.
        Ssh = "ssh",
        /// A machine's container, by the cluster's agent.
        Docker = "docker",
        /// The load balancer's container, by the cluster's agent.
        Balancer = "balancer",
        /// Objects and events, by the cluster's agent.
        Api = "api",
    }
);
