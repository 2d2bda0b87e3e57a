//! Decides which host a session goes to, and what its user needs access to.

use std::collections::BTreeSet;

use muster_messages::api::ApiError;
use muster_messages::api::audit::{AuditEntry, AuditTarget};
use muster_messages::api::session::SessionRequest;
use muster_messages::failure::Code;
use muster_messages::host::{HostRecord, Route};
use muster_messages::job::{Host, NodeTarget};
use muster_messages::relay::SessionTarget;
use muster_messages::value::{ClusterName, HostPort, NodeName, SiteName};

use super::session::{is_at, record_of_host, wrong_site};
use crate::error::invalid;

/// The node that a request names, as its host record or its cluster knows it.
pub(crate) struct KnownNode {
    pub(crate) name: NodeName,
    pub(crate) cluster: ClusterName,
    /// Its site, unless it is in none.
    pub(crate) site: Option<SiteName>,
    /// Its own address. For a node that is in no site, this has the cluster's default site.
    pub(crate) route: Option<Route>,
    pub(crate) record: Option<HostRecord>,
}

impl From<HostRecord> for KnownNode {
    fn from(record: HostRecord) -> Self {
        Self {
            name: record.machine.name.clone(),
            cluster: record.cluster.clone(),
            site: Some(record.route.site.clone()),
            route: Some(record.route.clone()),
            record: Some(record),
        }
    }
}

impl KnownNode {
    pub(crate) fn audit_target(&self) -> AuditTarget {
        AuditTarget::new(&self.name, self.site.clone())
    }

    fn is_at(&self, site: &SiteName, host: &Host) -> bool {
        self.route.as_ref().is_some_and(|route| {
            route.site == *site && route.address.eq_ignore_ascii_case(&host.address)
        })
    }
}

/// Returns the host: by the node's record, else as the request describes it, else by its Node.
///
/// It has no site if neither the request nor the node gives one.
pub(crate) fn host_of(asked: &SessionRequest, known: Option<&KnownNode>) -> Result<Host, ApiError> {
    let Some(node) = &asked.node else {
        let host = asked.host.clone();
        return host.ok_or_else(|| invalid("node", "name a node, or else a host"));
    };
    let Some(known) = known else {
        return asked.host.clone().map_or_else(|| host_named_like(node), Ok);
    };

    let described = asked.host.clone().filter(|_| known.record.is_none());
    let host = described.or_else(|| node.host(known.route.as_ref(), None));
    let mut host = host.map_or_else(|| host_named_like(node), Ok)?;

    let site = &mut host.settings.reach.site;
    if let Some(own) = &known.site {
        let given = site.get_or_insert_with(|| own.clone());
        if given != own {
            return Err(wrong_site(&node.name, own, given));
        }
    }
    Ok(host)
}

/// Takes a name that no node has for a DNS name, if the request says in which site to look it up.
fn host_named_like(node: &NodeTarget) -> Result<Host, ApiError> {
    let address = node.name.parse().ok();
    let host = node.host(None, address.as_ref());
    let host = host.filter(|host| host.settings.reach.site.is_some());
    host.ok_or_else(|| {
        let message = format!(
            "no node is known as {}; `muster nodes` lists them; for a host that has not joined, \
             pass its address and --site, or its inventory with -i",
            node.name
        );
        ApiError::new(Code::REQUEST_NOT_FOUND, message)
    })
}

/// The host of a session, and all that a session on it is about.
pub(crate) struct SessionHost {
    pub(crate) site: SiteName,
    pub(crate) target: SessionTarget,
    /// Whether its address is not the node's own. Such a host belongs to the site, not to a cluster.
    pub(crate) needs_whole_site: bool,
    /// The clusters that it, or another machine at its address, is a node of.
    clusters: BTreeSet<ClusterName>,
    audit_targets: BTreeSet<AuditTarget>,
}

impl SessionHost {
    /// `at_address` are the records that have the host's site and address.
    pub(crate) fn new(
        mut host: Host,
        site: SiteName,
        known: Option<KnownNode>,
        at_address: &[HostRecord],
    ) -> Self {
        let needs_whole_site = match &known {
            Some(known) => !known.is_at(&site, &host),
            None => at_address.is_empty(),
        };
        let mut clusters: BTreeSet<_> = at_address.iter().map(|it| it.cluster.clone()).collect();
        clusters.extend(known.iter().map(|known| known.cluster.clone()));
        let mut audit_targets: BTreeSet<_> = known.iter().map(KnownNode::audit_target).collect();

        let known_name = known.as_ref().map(|known| known.name.clone());
        let mut record = known.and_then(|known| known.record);
        if record.is_none()
            && let Some(found) = record_of_host(&host, at_address)
        {
            host = with_record(&host, found);
            record = Some(found.clone());
        }

        let in_site = |name: &str| AuditTarget::new(name, Some(site.clone()));
        if host.name != known_name {
            audit_targets.extend(host.name.as_deref().map(in_site));
        }
        // At any other address than a node's recorded one, the name does not say who answers.
        if !record.iter().any(|record| is_at(record, &site, &host)) {
            audit_targets.insert(in_site(&host.address));
            audit_targets.extend(at_address.iter().map(|it| in_site(&it.machine.name)));
        }

        let mut target = SessionTarget::from(host);
        target.record = record;
        Self {
            site,
            target,
            needs_whole_site,
            clusters,
            audit_targets,
        }
    }

    /// Adds the host to an audit entry.
    pub(crate) fn describe(&self, entry: &mut AuditEntry) {
        let host = &self.target.host;
        let place = HostPort::join(&host.address, host.settings.reach.port);

        entry.clusters.extend(self.clusters.iter().cloned());
        entry.targets.extend(self.audit_targets.iter().cloned());
        entry.detail = Some(format!("to {place}"));
    }
}

/// Returns a host with the name of its record, and with the login of that where it has none.
fn with_record(host: &Host, record: &HostRecord) -> Host {
    let mut node = NodeTarget::from(record.machine.name.clone());
    node.reach = host.settings.reach.clone();
    node.host_key.clone_from(&host.host_key);
    node.host(Some(&record.route), None)
        .unwrap_or_else(|| host.clone())
}

/// Adds what a request names to an audit entry, for when its host is not found or is refused.
pub(crate) fn describe_request(asked: &SessionRequest, entry: &mut AuditEntry) {
    entry.action = asked.mode.to_string();
    entry.clusters.extend(asked.cluster.clone());

    if let Some(node) = &asked.node {
        let names = [&*node.name].into_iter().chain(node.address.as_deref());
        let targets = names.map(|name| AuditTarget::new(name, node.reach.site.clone()));
        entry.targets.extend(targets);
    } else if let Some(host) = &asked.host {
        let site = host.settings.reach.site.clone();
        entry.targets.insert(AuditTarget::new(&host.address, site));
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::relay::SessionMode;

    use super::super::session::tests::record;
    use super::*;

    /// Returns the node `till`, which is recorded at 10.0.0.5 in the site east.
    fn recorded() -> Option<KnownNode> {
        Some(record("prod", "east", 22).into())
    }

    /// Returns a Node at that address that has no record, and may have the label of a site.
    fn unrecorded(label: &str) -> Option<KnownNode> {
        let site: Option<SiteName> = label.parse().ok();
        let route = record("prod", site.as_deref().unwrap_or("prod"), 22).route;
        Some(KnownNode {
            site,
            route: Some(route),
            record: None,
            ..recorded()?
        })
    }

    /// Returns the audit targets of a session on `NAME[=ADDRESS]`, and `*` for the whole site.
    fn needs(text: &str, site: &str, known: Option<KnownNode>) -> Result<String, String> {
        let key = format!("{}=", "A".repeat(43)).parse().unwrap();
        let mut asked = SessionRequest::new(SessionMode::Ssh, key);
        let (name, address) = text.split_once('=').unwrap_or((text, ""));
        let mut node: NodeTarget = name.parse().unwrap();
        node.address = address.parse().ok();
        node.reach.site = site.parse().ok();
        asked.host = node.host(None, None);
        asked.node = Some(node);

        let host = host_of(&asked, known.as_ref()).map_err(|error| error.message)?;
        let site = host.settings.reach.site.clone().unwrap();
        let found = SessionHost::new(host, site, known, &[]);

        let show = |it: &AuditTarget| format!("{}/{}", it.site.as_deref().unwrap_or("-"), it.name);
        let mut words: Vec<_> = found.audit_targets.iter().map(show).collect();
        words.extend(found.needs_whole_site.then(|| "*".to_owned()));
        Ok(words.join(" "))
    }

    #[test]
    fn a_node_is_never_looked_for_in_another_site() {
        for text in ["till", "till=10.0.0.5"] {
            for known in [recorded(), unrecorded("east")] {
                let error = needs(text, "west", known).unwrap_err();
                assert!(error.starts_with("till is in site east, not west"));
            }
        }
    }

    #[test]
    fn any_place_but_the_nodes_own_needs_the_whole_site_and_is_audited() {
        for (text, site, known, expected) in [
            ("till", "", recorded(), "east/till"),
            ("till=10.0.0.5", "east", recorded(), "east/till"),
            ("till=10.0.0.9", "", recorded(), "east/10.0.0.9 east/till *"),
            ("till", "", unrecorded("east"), "east/10.0.0.5 east/till"),
            (
                "till=10.0.0.9",
                "",
                unrecorded("east"),
                "east/10.0.0.9 east/till *",
            ),
            ("till", "", unrecorded(""), "prod/10.0.0.5 -/till"),
            ("till", "west", unrecorded(""), "west/10.0.0.5 -/till *"),
            ("other=10.0.0.9", "east", None, "east/10.0.0.9 east/other *"),
        ] {
            assert_eq!(needs(text, site, known).unwrap(), expected, "{text} {site}");
        }
    }
}
