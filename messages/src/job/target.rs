//! Hosts as a job lists them, and the targets that they make.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::value::{
    Address, CredentialName, HostKey, HostPort, Invalid, Labels, NodeName, SiteName, Taint,
    UserName,
};

/// How a host is reached, apart from its address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reach {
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
}

impl Reach {
    pub(super) fn or(&self, defaults: &Self) -> Self {
        Self {
            site: self.site.as_ref().or(defaults.site.as_ref()).cloned(),
            user: self.user.as_ref().or(defaults.user.as_ref()).cloned(),
            port: self.port.or(defaults.port),
            credential: self
                .credential
                .as_ref()
                .or(defaults.credential.as_ref())
                .cloned(),
        }
    }
}

/// What a host can have of its own or take from `defaults`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct HostSettings {
    /// How the host is reached.
    #[serde(flatten)]
    pub reach: Reach,
    /// The Node's labels. A host's are added to the defaults.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The Node's taints, as KEY=VALUE:EFFECT; kubeadm only. A host's are added to the defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

impl HostSettings {
    pub(super) fn or(&self, defaults: &Self) -> Self {
        let is_kept = |taint: &&Taint| {
            !self
                .taints
                .iter()
                .any(|own| own.key == taint.key && own.effect == taint.effect)
        };
        Self {
            reach: self.reach.or(&defaults.reach),
            labels: defaults
                .labels
                .clone()
                .into_iter()
                .chain(self.labels.clone())
                .collect(),
            taints: defaults
                .taints
                .iter()
                .filter(is_kept)
                .chain(&self.taints)
                .cloned()
                .collect(),
        }
    }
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

impl Host {
    /// The host, with what it leaves open filled in.
    #[must_use]
    pub(crate) fn with_defaults(&self, defaults: &HostSettings) -> Self {
        Self {
            settings: self.settings.or(defaults),
            ..self.clone()
        }
    }

    /// Its address and port, in the one spelling by which a site's hosts are told apart.
    pub fn place(&self) -> (String, u16) {
        (
            self.address.to_lowercase(),
            self.settings.reach.port.map_or(22, u16::from),
        )
    }
}

/// The hosts of a job that lists them by address.
#[derive(Clone, Copy)]
pub(super) struct Roster<'a> {
    pub(super) common: &'a super::Common,
    pub(super) defaults: &'a HostSettings,
    pub(super) hosts: &'a [Host],
}

impl Roster<'_> {
    pub(super) fn targets(self) -> Vec<Target> {
        let site = self.common.default_site();
        let target = |host: &Host| {
            Target::at(
                &host.address,
                host.name.as_ref(),
                &host.settings.reach.or(&self.defaults.reach),
                &site,
            )
        };
        self.hosts.iter().map(target).collect()
    }
}

impl std::str::FromStr for Host {
    type Err = Invalid;

    /// Reads `[NAME=][USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text
            .rsplit_once('@')
            .is_some_and(|(login, _)| login.contains(':'))
        {
            return Err(Invalid::new(
                text,
                "a host",
                "write USER@HOST, and give the password with --ask-password",
            ));
        }
        let (name, rest) = text
            .split_once('=')
            .map_or((None, text), |(name, rest)| (Some(name), rest));
        let (user, rest) = rest
            .rsplit_once('@')
            .map_or((None, rest), |(user, rest)| (Some(user), rest));
        let (address, port) = HostPort::split(rest)?;
        let reach = Reach {
            user: user.map(str::parse).transpose()?,
            port,
            ..Reach::default()
        };
        let settings = HostSettings {
            reach,
            ..HostSettings::default()
        };
        Ok(Self {
            name: name.map(str::parse).transpose()?,
            address,
            host_key: None,
            settings,
        })
    }
}

/// What one task of a job is about.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Target {
    /// What events and results call it: its name, else its address.
    pub title: String,
    /// The site whose agents reach it.
    pub site: SiteName,
    /// Its Node's name, if the job gives one.
    pub node: Option<NodeName>,
}

impl Target {
    pub(super) fn named(name: &NodeName, site: SiteName) -> Self {
        Self {
            title: name.to_string(),
            site,
            node: Some(name.clone()),
        }
    }

    pub(super) fn at(
        address: &Address,
        name: Option<&NodeName>,
        reach: &Reach,
        default_site: &SiteName,
    ) -> Self {
        let site = reach.site.as_ref().unwrap_or(default_site).clone();
        if let Some(name) = name {
            return Self::named(name, site);
        }
        let place = reach.port.map_or_else(
            || address.to_string(),
            |port| {
                HostPort {
                    host: address.clone(),
                    port,
                }
                .to_string()
            },
        );
        let title = if reach.site.is_some() {
            format!("{site}/{place}")
        } else {
            place
        };
        Self {
            title,
            site,
            node: None,
        }
    }
}
