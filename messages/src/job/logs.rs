//! The `Logs` job.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Host, HostSettings, Reach, Target, is_default, read};
use crate::document::{Field, Fields, Problem, Read};
use crate::value::{
    Address, Folder, HostKey, Invalid, Ip, Managed, NodeName, Period, Size, choice,
};

/// Collects the logs of hosts, or of all of a workload cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Logs {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How much is collected.
    #[serde(flatten)]
    pub settings: LogsSettings,
    /// Settings for every host that lacks its own. They come before those in its host record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: Reach,
    /// The hosts or nodes. With `workload`, the default is all of that cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<LogHost>,
    /// What Muster has found for them. It fills this in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<LogSource>,
}

/// How much of a machine's logs is collected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LogsSettings {
    /// The most of one log. A machine gives at most four times this. The default is 256MiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_size: Option<Size>,
    /// Leaves out journal entries that are older, and pod logs that were last written before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Period>,
    /// Trusts a host whose key is not known yet. A changed key is still refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept_new_host_keys: bool,
}

impl LogsSettings {
    /// The most of one log.
    pub fn most_of_a_file(&self) -> Size {
        self.max_size.unwrap_or(Size(256 << 20))
    }

    /// The most of one machine.
    pub fn most_of_a_target(&self) -> Size {
        Size(self.most_of_a_file().0 * 4)
    }
}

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
    pub reach: Reach,
}

choice!(
    /// How a source is read.
    Means, "a means of collecting" {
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

/// One target of a `Logs` job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct LogSource {
    /// Where its files go.
    pub folder: Folder,
    /// How it is read.
    pub means: Means,
    /// Its host, as far as that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: LogHost,
}

/// One record of a `Logs` task's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    /// The file's path in the target's folder. The machine chose it.
    pub file: String,
    /// The file's next piece.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Why the file, or some of it, is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
}

impl LogHost {
    /// What this leaves open, `other` settles.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let reach = self.reach.or(&other.reach);
        Self {
            name: self.name.or(other.name),
            address: self.address.or(other.address),
            host_key: self.host_key.or(other.host_key),
            reach,
        }
    }

    /// As SSH takes it, if it has an address.
    pub fn host(&self) -> Option<Host> {
        let Self {
            name,
            address,
            host_key,
            reach,
        } = self.clone();
        Some(Host {
            name,
            address: address?,
            host_key,
            settings: HostSettings {
                reach,
                ..HostSettings::default()
            },
        })
    }

    /// Where its files go, unless it is a workload cluster's.
    pub fn folder(&self) -> Option<Folder> {
        let port = self
            .reach
            .port
            .map(|port| format!("_{port}"))
            .unwrap_or_default();
        let site = self
            .reach
            .site
            .as_ref()
            .map(|site| format!("{site}_"))
            .unwrap_or_default();
        let at = self
            .address
            .as_ref()
            .map(|address| format!("{site}{}{port}", address.replace([':', '%'], "_")));
        format!(
            "machines/{}",
            self.name.as_ref().map(ToString::to_string).or(at)?
        )
        .parse()
        .ok()
    }
}

impl std::str::FromStr for LogHost {
    type Err = Invalid;

    /// Reads `NAME`, or `[NAME=][USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        if let (Ok(name), Err(_)) = (text.parse(), text.parse::<Ip>()) {
            return Ok(Self {
                name: Some(name),
                ..Self::default()
            });
        }
        let Host {
            name,
            address,
            settings,
            ..
        } = text.parse()?;
        Ok(Self {
            name,
            address: Some(address),
            host_key: None,
            reach: settings.reach,
        })
    }
}

impl Logs {
    pub(super) fn targets(&self) -> Vec<Target> {
        let default = self.common.default_site();
        let target = |LogSource { folder, host, .. }: &LogSource| Target {
            title: folder.to_string(),
            site: host.reach.site.as_ref().unwrap_or(&default).clone(),
            node: host.name.clone(),
        };
        self.sources.iter().map(target).collect()
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        let (is_whole, mut seen) = (
            matches!(self.common.managed, Some(Managed::Workload(_))),
            HashSet::new(),
        );
        let of_hosts = self.hosts.iter().enumerate().filter_map(|(index, host)| {
            let fix = match host.folder() {
                None => "give a name or an address".to_owned(),
                Some(folder) if !seen.insert(folder.clone()) => {
                    format!("an earlier host also goes to {folder}; keep one")
                }
                Some(_) => return None,
            };
            Some(Problem::new(format!("hosts[{index}]"), fix))
        });
        let empty = (self.hosts.is_empty() && !is_whole)
            .then(|| Problem::new("hosts", "name at least one host, or a workload cluster"));
        let dry = self
            .common
            .dry_run
            .then(|| Problem::new("dryRun", "a Logs job changes nothing anyway"));
        of_hosts.chain(empty).chain(dry).collect()
    }

    pub(super) fn read(fields: &mut Fields<'_>, common: Common) -> Self {
        let settings = LogsSettings {
            max_size: fields.optional("maxSize"),
            since: fields.optional("since"),
            accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
        };
        let (defaults, hosts) = (fields.or_default("defaults"), fields.or_default("hosts"));
        Self {
            common,
            settings,
            defaults,
            hosts,
            sources: fields.or_default("sources"),
        }
    }
}

impl Read for LogHost {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (name, address) = (fields.optional("name"), fields.optional("address"));
            Some(Self {
                name,
                address,
                host_key: fields.optional("hostKey"),
                reach: read::reach(fields),
            })
        })
    }
}

impl Read for LogSource {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (folder, means, host) = (
                fields.required("folder"),
                fields.required("means"),
                fields.or_default("host"),
            );
            Some(Self {
                folder: folder?,
                means: means?,
                host,
            })
        })
    }
}
