//! One host as an inventory lists it, which may have problems.

use std::rc::Rc;

use super::Entry;
use super::limits::weight;
use super::location::{LocatedProblem, Location};
use crate::job::{Host, HostSettings};
use crate::value::{Address, HostKey, NodeName, NodeVersion, SiteName};

/// A host with the fields that were valid. Those fields decide whether it is selected.
pub(super) struct Listing {
    /// Where the host is first listed.
    pub(super) location: Location,
    /// What the inventory calls the host: its name as written, or else its address.
    pub(super) title: String,
    pub(super) name: Option<NodeName>,
    /// `None` only if there is a problem.
    pub(super) address: Option<Address>,
    pub(super) host_key: Option<HostKey>,
    pub(super) settings: HostSettings,
    pub(super) version: Option<NodeVersion>,
    /// All groups that contain the host, directly or through their children.
    pub(super) groups: Rc<[String]>,
    pub(super) problems: Vec<LocatedProblem>,
}

impl Listing {
    pub(super) fn valid(location: Location, host: Host, groups: Vec<String>) -> Self {
        Self {
            location,
            title: host.name.as_deref().unwrap_or(&host.address).to_owned(),
            name: host.name,
            address: Some(host.address),
            host_key: host.host_key,
            settings: host.settings,
            version: None,
            groups: groups.into(),
            problems: Vec::new(),
        }
    }

    pub(super) fn invalid(location: Location, title: &str, problems: Vec<LocatedProblem>) -> Self {
        Self {
            location,
            title: title.to_owned(),
            name: None,
            address: None,
            host_key: None,
            settings: HostSettings::default(),
            version: None,
            groups: Rc::default(),
            problems,
        }
    }

    pub(super) fn site(&self) -> Option<&SiteName> {
        self.settings.reach.site.as_ref()
    }

    /// Returns how much the host's lists count toward the limit on values.
    pub(super) fn weight(&self) -> usize {
        let settings = &self.settings;
        let labels = settings.labels.keys().map(|key| weight(key));
        let taints = settings.taints.iter().map(|taint| weight(&taint.key));
        let arguments = settings.kubelet_args.values().map(|value| weight(value));
        let groups = self.groups.iter().map(|group| weight(group));

        let lists: usize = labels.chain(taints).chain(arguments).chain(groups).sum();
        lists + settings.ignore_preflight_errors.len()
    }

    /// Returns the host, unless it has a problem.
    pub(super) fn to_entry(&self) -> Option<Entry> {
        if !self.problems.is_empty() {
            return None;
        }
        Some(Entry {
            host: Host {
                name: self.name.clone(),
                address: self.address.clone()?,
                host_key: self.host_key.clone(),
                settings: self.settings.clone(),
            },
            groups: self.groups.to_vec(),
            line: self.location.line().unwrap_or_default(),
            version: self.version.clone(),
        })
    }
}
