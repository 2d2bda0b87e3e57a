//! Hosts as a job lists them, and as tasks get them.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::value::{Address, CredentialName, HostKey, HostPort, Labels, NodeName, SiteName, Taint, UserName};

/// What a host can have of its own or take from `defaults`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct HostSettings {
    /// The site whose agents reach the host. The default is named after the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// The SSH user: root, or one that may use sudo. The default is the credential's user, else the agent's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<UserName>,
    /// The SSH port. The default is 22.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<NonZeroU16>,
    /// A credential in the configuration of the site's agents. The default is the one that their flags give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential: Option<CredentialName>,
    /// The Node's labels. A host's are added to the defaults.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The Node's taints, as KEY=VALUE:EFFECT; kubeadm only. A host's are added to the defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

/// A machine to reach over SSH.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Host {
    /// The Node's name. The default is the host's own name, in lower case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<NodeName>,
    /// An IP address or a host name.
    pub address: Address,
    /// The host's SSH key or its SHA256 fingerprint. When given, no other key is accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_key: Option<HostKey>,
    /// What the host does not take from `defaults`.
    #[serde(flatten)]
    pub settings: HostSettings,
}

impl std::str::FromStr for Host {
    type Err = crate::value::Invalid;

    /// Reads `[NAME=][USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, rest) = text.split_once('=').map_or((None, text), |(name, rest)| (Some(name), rest));
        let (user, rest) = rest.rsplit_once('@').map_or((None, rest), |(user, rest)| (Some(user), rest));
        let (address, port) = HostPort::split(rest)?;
        let settings = HostSettings { user: user.map(str::parse).transpose()?, port, ..HostSettings::default() };
        Ok(Self { name: name.map(str::parse).transpose()?, address, host_key: None, settings })
    }
}

/// A host with the job's defaults filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// What events and results call it: its name, else its address.
    pub title: String,
    /// The site whose agents reach it.
    pub site: SiteName,
    /// The host, with all its settings.
    pub host: Host,
}

impl Target {
    pub(super) fn new(host: &Host, defaults: &HostSettings, default_site: SiteName) -> Self {
        let (own, defaults) = (host.settings.clone(), defaults.clone());
        let mut taints = defaults.taints;
        taints.retain(|taint| !own.taints.iter().any(|other| other.key == taint.key && other.effect == taint.effect));
        taints.extend(own.taints);
        let settings = HostSettings {
            site: own.site.or(defaults.site),
            user: own.user.or(defaults.user),
            port: own.port.or(defaults.port),
            credential: own.credential.or(defaults.credential),
            labels: defaults.labels.into_iter().chain(own.labels).collect(),
            taints,
        };
        let place = match settings.port {
            Some(port) => HostPort { host: host.address.clone(), port }.to_string(),
            None => host.address.to_string(),
        };
        let title = match (&host.name, &settings.site) {
            (Some(name), _) => name.to_string(),
            (None, Some(site)) => format!("{site}/{place}"),
            (None, None) => place,
        };
        Self { title, site: settings.site.clone().unwrap_or(default_site), host: Host { settings, ..host.clone() } }
    }
}
