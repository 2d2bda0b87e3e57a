//! The hosts and nodes that a job lists, and the targets that they become.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Common;
use super::rules::{
    Location, control_plane_labels, repeated_locations, repeated_names, repeated_node_ips,
};
use crate::document::{Field, Fields, Problem, Read};
use crate::host::Route;
use crate::value::method::Method;
use crate::value::ssh_access::SshAccess;
use crate::value::{
    Address, HostKey, HostPort, Invalid, KubeadmCheck, KubeletArgs, LabelKey, Labels, NodeIp,
    NodeName, SiteName, Taint,
};

/// The most hosts that one job or one inventory may list.
pub const MOST_HOSTS: usize = 100_000;

pub(crate) const SSH_PORT: u16 = 22;

/// What one task of a job works on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Target {
    /// What events and results call the target: its name, or else its address.
    pub title: String,
    /// The site whose agents reach it.
    pub site: SiteName,
    /// The name of its Node, if the job gives one.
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

    /// Returns the target for a machine at `address`. Without a name, its title is
    /// `SITE/HOST:PORT`, with only the parts that the job gives.
    pub(super) fn at(
        address: &Address,
        name: Option<&NodeName>,
        access: &SshAccess,
        default_site: &SiteName,
    ) -> Self {
        let site = access.site.as_ref().unwrap_or(default_site).clone();
        if let Some(name) = name {
            return Self::named(name, site);
        }

        let mut title = HostPort::join(address, access.port);
        if access.site.is_some() {
            title = format!("{site}/{title}");
        }
        Self {
            title,
            site,
            node: None,
        }
    }
}

/// What a host can have of its own or take from `defaults`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct HostSettings {
    /// How the host is reached.
    #[serde(flatten)]
    pub reach: SshAccess,
    /// The Node's labels. A host's are added to the defaults.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The Node's taints, as KEY=VALUE:EFFECT; kubeadm only. A host's are added to the defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// The Node's address, or IPV4,IPV6 for dual stack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_ip: Option<NodeIp>,
    /// Flags for the kubelet, by name. A host's are added to the defaults.
    #[serde(default, skip_serializing_if = "KubeletArgs::is_empty")]
    pub kubelet_args: KubeletArgs,
    /// The names of kubeadm's checks that may fail, or all. A host's are added to the defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_preflight_errors: Vec<KubeadmCheck>,
}

impl HostSettings {
    /// Returns a problem for each of these settings that `method` cannot apply.
    pub fn problems_with(&self, method: Method) -> Vec<Problem> {
        match method {
            Method::Keadm => self.keadm_problems(),
            Method::Kubeadm => control_plane_labels(&self.labels),
        }
    }

    /// Returns the labels that a node of `method` can't give itself, which are set through the API.
    pub fn labels_through_api(&self, method: Method) -> Labels {
        let mut labels = self.labels.clone();
        labels.retain(|key, _| method == Method::Kubeadm && key.is_refused_by_kubelet());
        labels
    }

    /// Returns whether a kubelet could not give itself one of the labels.
    pub(super) fn has_reserved_label(&self) -> bool {
        self.labels.keys().any(LabelKey::is_refused_by_kubelet)
    }

    /// Returns these settings merged over `defaults`.
    pub(super) fn or(&self, defaults: &Self) -> Self {
        let mut labels = defaults.labels.clone();
        labels.extend(self.labels.clone());

        let is_overridden = |default: &Taint| self.taints.iter().any(|own| own.replaces(default));
        let mut taints = defaults.taints.clone();
        taints.retain(|default| !is_overridden(default));
        taints.extend(self.taints.iter().cloned());

        let mut kubelet_args = defaults.kubelet_args.clone();
        kubelet_args.extend(self.kubelet_args.clone());

        let mut ignore_preflight_errors = defaults.ignore_preflight_errors.clone();
        ignore_preflight_errors.extend(self.ignore_preflight_errors.iter().cloned());

        Self {
            reach: self.reach.or(&defaults.reach),
            labels,
            taints,
            node_ip: self.node_ip.as_ref().or(defaults.node_ip.as_ref()).cloned(),
            kubelet_args,
            ignore_preflight_errors,
        }
    }

    /// Returns the names of the fields in use that an agent of the first release would ignore.
    pub(super) fn newer_fields(&self) -> impl Iterator<Item = &'static str> + use<> {
        let fields = [
            ("nodeIp", self.node_ip.is_some()),
            ("kubeletArgs", !self.kubelet_args.is_empty()),
            (
                "ignorePreflightErrors",
                !self.ignore_preflight_errors.is_empty(),
            ),
        ];
        fields
            .into_iter()
            .filter_map(|(name, is_used)| is_used.then_some(name))
    }

    /// Returns settings that say only how a host is reached.
    pub(super) fn with_access(reach: SshAccess) -> Self {
        Self {
            reach,
            ..Self::default()
        }
    }

    pub(crate) fn read_from(fields: &mut Fields<'_>) -> Self {
        Self {
            reach: SshAccess::read_from(fields),
            labels: fields.or_default("labels"),
            taints: fields.or_default("taints"),
            node_ip: fields.optional("nodeIp"),
            kubelet_args: fields.or_default("kubeletArgs"),
            ignore_preflight_errors: fields.or_default("ignorePreflightErrors"),
        }
    }
}

impl Read for HostSettings {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| Some(Self::read_from(fields)))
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
    /// Returns the address in lower case and the SSH port, which identify a host within its site.
    pub fn place(&self) -> (String, u16) {
        let port = self.settings.reach.port.map_or(SSH_PORT, u16::from);
        (self.address.to_lowercase(), port)
    }

    /// Returns `[USER@]HOST[:PORT]`, as it is typed in a shell.
    pub fn destination(&self) -> String {
        let access = &self.settings.reach;
        let location = HostPort::join(&self.address, access.port);
        match &access.user {
            // A backslash, as in DOMAIN\user, is the only character of a user name that a shell changes.
            Some(user) => format!("{}@{location}", user.replace('\\', r"\\")),
            None => location,
        }
    }

    /// Returns the command that puts this host in the place of the node `name`.
    pub fn replace_command(&self, name: &NodeName) -> String {
        let mut command = format!("muster replace {name}={}", self.destination());
        if let Some(site) = &self.settings.reach.site {
            command += &format!(" --site {site}");
        }
        command
    }

    /// Returns the host with its settings merged over `defaults`.
    #[must_use]
    pub(crate) fn with_defaults(&self, defaults: &HostSettings) -> Self {
        Self {
            settings: self.settings.or(defaults),
            ..self.clone()
        }
    }

    /// Reads a host from a mapping that may have other fields too.
    pub(crate) fn read_from(fields: &mut Fields<'_>) -> Option<Self> {
        let address_key = fields.key_in_use(&["address", "ip", "ipAddress", "host", "hostname"]);
        // `hostname` is the Node's name only if another field has the address.
        let name_key = if address_key == "hostname" {
            "name"
        } else {
            fields.key_in_use(&["name", "hostname"])
        };

        let name = fields.optional(name_key);
        let address = fields.required(address_key);
        let host_key = fields.optional("hostKey");
        let settings = HostSettings::read_from(fields);
        Some(Self {
            name,
            address: address?,
            host_key,
            settings,
        })
    }
}

impl From<&Route> for Host {
    fn from(route: &Route) -> Self {
        Self {
            name: None,
            address: route.address.clone(),
            host_key: None,
            settings: HostSettings::with_access(route.reach()),
        }
    }
}

impl Read for Host {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(Self::read_from)
    }
}

impl FromStr for Host {
    type Err = Invalid;

    /// Reads `[NAME=][USER@]HOST[:PORT]`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let has_password = text
            .rsplit_once('@')
            .is_some_and(|(login, _)| login.contains(':'));
        if has_password {
            let fix = "use the form USER@HOST, and enter the password with --ask-password";
            return Err(Invalid::new(text, "a host", fix));
        }

        let (name, rest) = match text.split_once('=') {
            Some((name, rest)) => (Some(name), rest),
            None => (None, text),
        };
        let (user, rest) = match rest.rsplit_once('@') {
            Some((user, rest)) => (Some(user), rest),
            None => (None, rest),
        };
        let (address, port) = HostPort::split(rest)?;

        let access = SshAccess {
            user: user.map(str::parse).transpose()?,
            port,
            ..SshAccess::default()
        };
        Ok(Self {
            name: name.map(str::parse).transpose()?,
            address,
            host_key: None,
            settings: HostSettings::with_access(access),
        })
    }
}

/// The hosts of a job that lists them by address, with their defaults.
#[derive(Clone, Copy)]
pub(super) struct HostList<'a> {
    pub(super) common: &'a Common,
    pub(super) defaults: &'a HostSettings,
    pub(super) hosts: &'a [Host],
}

impl HostList<'_> {
    /// Returns the host at `index`, with the defaults filled in.
    pub(super) fn get(self, index: usize) -> Option<Host> {
        Some(self.hosts.get(index)?.with_defaults(self.defaults))
    }

    pub(super) fn targets(self) -> Vec<Target> {
        let default_site = self.common.default_site();
        let target = |host: &Host| {
            let access = host.settings.reach.or(&self.defaults.reach);
            Target::at(&host.address, host.name.as_ref(), &access, &default_site)
        };
        self.hosts.iter().map(target).collect()
    }

    /// Returns a problem if the list is too long, and one for each host that it has twice.
    pub(super) fn problems(self, positions: &[usize]) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.hosts.len() > MOST_HOSTS {
            let fix = format!("there are more than {MOST_HOSTS} hosts; split the job");
            problems.push(Problem::new("hosts", fix));
        }

        let names = self.hosts.iter().map(|host| host.name.as_ref());
        problems.extend(repeated_names("hosts", names, positions));

        let locations = self.hosts.iter().map(|host| self.location(host));
        problems.extend(repeated_locations("hosts", locations, positions));
        problems
    }

    /// Returns a problem for each Node address that several hosts of one site would have.
    pub(super) fn node_ip_problems(self, positions: &[usize]) -> Vec<Problem> {
        let default = self.defaults.node_ip.as_ref();
        let inheriting = self
            .hosts
            .iter()
            .filter(|host| host.settings.node_ip.is_none());
        if default.is_some_and(|ip| ip.addresses().next().is_some()) && inheriting.count() > 1 {
            let fix = "--node-ip applies to a single host; give each host its own nodeIp in a job \
                       file, or use an inventory with a node-ip column";
            return vec![Problem::new("defaults.nodeIp", fix)];
        }

        let node_ips = self.hosts.iter().map(|host| {
            let node_ip = host.settings.node_ip.as_ref().or(default)?;
            Some((self.site_of(host), node_ip))
        });
        repeated_node_ips("hosts", node_ips, positions)
    }

    /// Returns the site whose agents reach a host.
    pub(super) fn site_of(self, host: &Host) -> SiteName {
        let given = host
            .settings
            .reach
            .site
            .as_ref()
            .or(self.defaults.reach.site.as_ref());
        given.cloned().unwrap_or_else(|| self.common.default_site())
    }

    fn location(self, host: &Host) -> Location {
        let host = host.with_defaults(self.defaults);
        let (address, port) = host.place();
        Location {
            site: self.site_of(&host),
            address,
            port,
        }
    }
}
