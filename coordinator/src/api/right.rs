//! The rights that a refusal can name.

use std::fmt;

use muster_messages::access::{Scope, UserRole};
use muster_messages::value::{ClusterName, SiteName};

/// A right that a user lacks.
#[derive(Clone, Copy)]
pub(super) enum Right<'a> {
    Role(UserRole),
    Cluster(&'a ClusterName),
    Site(&'a SiteName),
    AllSites,
    /// All clusters, or else this site by its name.
    SiteInAllClusters(&'a SiteName),
    /// All sites in all clusters.
    Everywhere,
    /// The sites and clusters of something that the user may not see, so they are not named.
    Unnamed,
    /// The role admin, everywhere.
    Everything,
}

impl Right<'_> {
    /// Returns the flags of `muster enroll` for a user's present rights together with this one.
    pub(super) fn flags_to_add(self, role: UserRole, scope: &Scope) -> String {
        let mut role = role;
        let mut sites = scope.sites().map(ToString::to_string);
        let mut clusters = scope.clusters().map(ToString::to_string);

        match self {
            Self::Role(needed) => role = needed,
            Self::Cluster(name) => clusters = with_name(clusters, name),
            Self::Site(name) => sites = with_name(sites, name),
            Self::AllSites => sites = None,
            Self::SiteInAllClusters(_) => clusters = None,
            Self::Everywhere | Self::Unnamed => (sites, clusters) = (None, None),
            Self::Everything => (role, sites, clusters) = (UserRole::Admin, None, None),
        }

        let mut flags = format!("--role {role}");
        flags.extend(sites.map(|pattern| format!(" --sites '{pattern}'")));
        flags.extend(clusters.map(|pattern| format!(" --clusters '{pattern}'")));
        flags
    }
}

/// Returns a pattern that also matches `name`. That means dropping each exclusion that matches it.
fn with_name(pattern: Option<String>, name: &str) -> Option<String> {
    let Some(pattern) = pattern else {
        return Some(name.to_owned());
    };
    let excludes_name = |term: &&str| {
        let excluded = term.strip_prefix('!').and_then(|glob| glob.parse().ok());
        let scope = Scope::new(excluded, None);
        term.starts_with('!') && scope.has_site(name.parse().ok().as_ref())
    };

    let mut terms: Vec<_> = pattern.split(',').filter(|it| !excludes_name(it)).collect();
    // A pattern with only exclusions matches every other name.
    if terms.iter().any(|term| !term.starts_with('!')) {
        terms.push(name);
    }
    (!terms.is_empty()).then(|| terms.join(","))
}

impl fmt::Display for Right<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Role(role) => write!(f, "the role {role}"),
            Self::Cluster(name) => write!(f, "access to the cluster {name}"),
            Self::Site(name) => write!(f, "access to the site {name}"),
            Self::AllSites => f.write_str("access to all sites"),
            Self::SiteInAllClusters(name) => {
                write!(f, "access to all clusters, or --sites that include {name}")
            }
            Self::Everywhere => f.write_str("access to all sites and clusters"),
            Self::Unnamed => f.write_str("access to a site or cluster outside the user's scope"),
            Self::Everything => f.write_str("the role admin for all sites and clusters"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_grant_a_site_and_take_none_away() {
        let site = "shop-13".parse().unwrap();
        for (pattern, expected) in [
            ("", " --sites 'shop-13'"),
            ("depot", " --sites 'depot,shop-13'"),
            (
                "shop-*,!shop-13,!shop-2",
                " --sites 'shop-*,!shop-2,shop-13'",
            ),
            ("!shop-1?,!depot", " --sites '!depot'"),
            ("!shop-13", ""),
        ] {
            let scope = Scope::new(pattern.parse().ok(), "prod".parse().ok());
            assert_eq!(
                Right::Site(&site).flags_to_add(UserRole::Viewer, &scope),
                format!("--role viewer{expected} --clusters 'prod'")
            );
        }
    }
}
