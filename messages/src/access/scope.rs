//! The sites and clusters to which a user is limited.

use std::fmt;
use std::str::FromStr;

use crate::value::ids::Role;
use crate::value::{ClusterName, Invalid, SiteName, SitePattern};

/// Cluster names with `*` and `?`, written like a [`SitePattern`].
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterPattern(SitePattern);

impl FromStr for ClusterPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fix = "use cluster names in lowercase, with * and ? as wildcards, such as \
                   'staging-*,!staging-eu'";
        let pattern = text.parse().map(Self);
        pattern.map_err(|_| Invalid::new(text, "a cluster pattern", fix))
    }
}

/// Joins patterns as if with commas.
impl FromIterator<Self> for ClusterPattern {
    fn from_iter<I: IntoIterator<Item = Self>>(patterns: I) -> Self {
        Self(patterns.into_iter().map(|pattern| pattern.0).collect())
    }
}

impl fmt::Display for ClusterPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The sites and clusters that a user may see and change. A node must be in both.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    sites: Option<SitePattern>,
    clusters: Option<ClusterPattern>,
}

impl Scope {
    /// All sites and all clusters.
    pub const UNLIMITED: Self = Self {
        sites: None,
        clusters: None,
    };

    /// Returns the scope of these patterns. `None` and `*` both stand for no limit.
    pub fn new(sites: Option<SitePattern>, clusters: Option<ClusterPattern>) -> Self {
        Self {
            sites: sites.filter(|pattern| pattern.to_string() != "*"),
            clusters: clusters.filter(|pattern| pattern.to_string() != "*"),
        }
    }

    /// Returns the pattern of the sites, if they are limited.
    pub fn sites(&self) -> Option<&SitePattern> {
        self.sites.as_ref()
    }

    /// Returns the pattern of the clusters, if they are limited.
    pub fn clusters(&self) -> Option<&ClusterPattern> {
        self.clusters.as_ref()
    }

    /// Returns whether some site or cluster is left out.
    pub fn is_limited(&self) -> bool {
        self.sites.is_some() || self.clusters.is_some()
    }

    /// Returns whether the scope includes a site.
    ///
    /// `None` stands for what is in no one site, such as a whole cluster. That needs all sites.
    pub fn has_site(&self, site: Option<&SiteName>) -> bool {
        match (&self.sites, site) {
            (None, _) => true,
            (Some(pattern), Some(site)) => pattern.matches(site),
            (Some(_), None) => false,
        }
    }

    /// Returns whether the scope includes a cluster, and so all clusters that it manages.
    pub fn has_cluster(&self, cluster: &ClusterName) -> bool {
        let matches = |pattern: &ClusterPattern| pattern.0.matches(&cluster.into());
        self.clusters.as_ref().is_none_or(matches)
    }

    /// Returns whether the scope includes the site or the cluster that an agent works for.
    pub fn has_agents_of(&self, role: &Role) -> bool {
        match role {
            Role::Cluster(cluster) => self.has_cluster(cluster),
            Role::Site(site) => self.has_site(Some(site)),
        }
    }
}

/// Describes the scope, as in `the sites shop-1* in all clusters`.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.sites {
            Some(sites) => write!(f, "the sites {sites}")?,
            None => f.write_str("all sites")?,
        }
        match &self.clusters {
            Some(clusters) => write!(f, " in the clusters {clusters}"),
            None => f.write_str(" in all clusters"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(sites: &str, clusters: &str) -> Scope {
        Scope::new(sites.parse().ok(), clusters.parse().ok())
    }

    #[test]
    fn what_is_in_no_site_needs_all_sites() {
        assert!(scope("*", "prod").has_site(None));
        assert!(!scope("!depot", "*").has_site(None));
    }

    #[test]
    fn sites_and_clusters_of_one_name_are_told_apart() {
        let site = Role::Site("prod".parse().unwrap());
        let cluster = Role::Cluster("prod".parse().unwrap());

        assert!(scope("prod", "staging").has_agents_of(&site));
        assert!(!scope("prod", "staging").has_agents_of(&cluster));
    }
}
