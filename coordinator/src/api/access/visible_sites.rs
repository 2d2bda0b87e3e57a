//! The sites that a user sees in lists.

use std::collections::BTreeMap;

use muster_messages::access::Scope;
use muster_messages::task::Role;
use muster_messages::value::SiteName;

use crate::error::Error;
use crate::store::HostRecords;

/// The sites in a scope. If it limits only clusters, that leaves out the sites whose hosts have all
/// joined other clusters.
pub(in crate::api) struct VisibleSites<'a> {
    scope: &'a Scope,
    /// For such a scope: whether each site that has hosts has one in the scope.
    has_own_host: BTreeMap<SiteName, bool>,
}

impl<'a> VisibleSites<'a> {
    pub(in crate::api) async fn of(scope: &'a Scope, hosts: &HostRecords) -> Result<Self, Error> {
        let mut has_own_host = BTreeMap::new();
        if scope.clusters().is_some() && scope.sites().is_none() {
            for record in hosts.snapshot().await?.values() {
                let site = has_own_host.entry(record.route.site.clone());
                *site.or_default() |= scope.has_cluster(&record.cluster);
            }
        }
        Ok(Self {
            scope,
            has_own_host,
        })
    }

    pub(in crate::api) fn contains(&self, site: &SiteName) -> bool {
        self.scope.has_site(Some(site)) && self.has_own_host.get(site) != Some(&false)
    }

    /// Returns whether the user sees the site or the cluster that an agent works for.
    pub(in crate::api) fn contains_agents_of(&self, role: &Role) -> bool {
        match role {
            Role::Site(site) => self.contains(site),
            other => self.scope.has_agents_of(other),
        }
    }
}
