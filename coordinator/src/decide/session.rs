//! Chooses the host record and the agent of a session.

use std::time::Duration;

use muster_messages::access::Scope;
use muster_messages::api::ApiError;
use muster_messages::api::session::SessionRequest;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;
use muster_messages::job::{Host, NodeTarget};
use muster_messages::relay::ListenerId;
use muster_messages::value::{NodeName, SiteName};

/// Returns the host record of the request's node, if it has one.
///
/// `named` are the records of that name in all clusters. One outside `scope` is returned only if
/// there is no other, so that the request is refused for it.
pub(crate) fn record_of_node(
    request: &SessionRequest,
    node: &NodeTarget,
    mut named: Vec<HostRecord>,
    scope: &Scope,
) -> Result<Option<HostRecord>, ApiError> {
    named.retain(|record| {
        let is_in_cluster = request.cluster.iter().all(|name| record.cluster == *name);
        is_in_cluster && (request.managed.is_none() || record.managed == request.managed)
    });
    let is_visible = |record: &HostRecord| {
        scope.has_cluster(&record.cluster) && scope.has_site(Some(&record.route.site))
    };
    if !named.iter().any(is_visible) {
        return Ok(named.pop());
    }
    named.retain(is_visible);

    let name = &node.name;
    if let Some(site) = &node.reach.site {
        let recorded = named[0].route.site.clone();
        named.retain(|record| record.route.site == *site);
        if named.is_empty() {
            return Err(wrong_site(name, &recorded, site));
        }
    }
    if named.iter().any(|record| record.managed == request.managed) {
        named.retain(|record| record.managed == request.managed);
    }

    // Of a cluster that was rebuilt under its old name, the record that changed last counts.
    let mut clusters: Vec<_> = named.iter().map(cluster_label).collect();
    clusters.sort();
    clusters.dedup();
    if clusters.len() > 1 {
        let message = format!(
            "the clusters {} each have a node {name}; choose one with --cluster, --workload or \
             --member",
            clusters.join(", ")
        );
        return Err(ApiError::new(Code::REQUEST_INVALID, message));
    }
    Ok(named.pop())
}

/// Returns the error for a node that is asked for in another site than its own.
pub(super) fn wrong_site(name: &NodeName, own: &SiteName, given: &SiteName) -> ApiError {
    let message =
        format!("{name} is in site {own}, not {given}; leave out --site, or correct the inventory");
    ApiError::new(Code::REQUEST_INVALID, message)
}

fn cluster_label(record: &HostRecord) -> String {
    match &record.managed {
        Some(managed) => format!("{} ({managed})", record.cluster),
        None => record.cluster.to_string(),
    }
}

/// Returns whether a record has this site and address, on any port.
pub(crate) fn is_at(record: &HostRecord, site: &SiteName, host: &Host) -> bool {
    record.route.site == *site && record.route.address.eq_ignore_ascii_case(&host.address)
}

/// Returns the one record among those at a host's address that can be that host's.
///
/// Several machines may share an address, each behind a forwarded port.
pub(crate) fn record_of_host<'a>(
    host: &Host,
    at_address: &'a [HostRecord],
) -> Option<&'a HostRecord> {
    let mut candidates = at_address.iter().filter(|record| {
        host.settings.reach.port.is_none() || Host::from(&record.route).place() == host.place()
    });
    let first = candidates.next()?;
    candidates.next().is_none().then_some(first)
}

/// An online agent of a site.
#[derive(Clone, Debug)]
pub(crate) struct SessionAgent {
    pub(crate) name: String,
    pub(crate) supports_sessions: bool,
    pub(crate) listener: Option<ListenerId>,
    pub(crate) sealing_key: Option<String>,
    /// The time since its last heartbeat.
    pub(crate) silence: Duration,
}

/// The agent that gets a session.
#[derive(Debug, PartialEq)]
pub(crate) struct ChosenAgent {
    pub(crate) listener: ListenerId,
    pub(crate) sealing_key: String,
    pub(crate) has_others: bool,
}

/// Chooses the agent that was heard last, since it is the least likely to have died.
pub(crate) fn choose_agent(
    site: &SiteName,
    mut agents: Vec<SessionAgent>,
    avoid: &[ListenerId],
) -> Result<ChosenAgent, Failure> {
    agents.retain(|agent| agent.listener.iter().all(|id| !avoid.contains(id)));
    agents.sort_by_key(|agent| agent.silence);

    let mut usable = agents
        .iter()
        .filter_map(|agent| agent.listener.clone().zip(agent.sealing_key.clone()));
    if let Some((listener, sealing_key)) = usable.next() {
        return Ok(ChosenAgent {
            listener,
            sealing_key,
            has_others: usable.next().is_some(),
        });
    }

    let renew = format!("issue new credentials with `muster enroll --site {site}`");
    Err(match agents.first() {
        None => Failure::new(
            Code::AGENT_OFFLINE,
            format!("site {site} has no agent online"),
            "`muster sites` shows when it was last seen; for a host in another site, pass --site",
        ),
        Some(SessionAgent {
            name,
            supports_sessions: false,
            ..
        }) => Failure::new(
            Code::AGENT_VERSION,
            format!("the agent {name} of site {site} is too old to relay sessions"),
            format!("upgrade it, and {renew}"),
        ),
        Some(SessionAgent { name, .. }) => Failure::new(
            Code::SESSION_UNAVAILABLE,
            format!(
                "the credentials of the agent {name} lack the NATS permissions for sessions, as \
                 those from the first release do"
            ),
            format!(
                "{renew}, and restart the agent with them; on your own NATS server, grant what \
                 `muster init --existing-nats --site {site}` prints, and restart the agent"
            ),
        ),
    })
}

#[cfg(test)]
pub(super) mod tests {
    use muster_messages::relay::SessionMode;
    use serde_json::json;

    use super::*;

    pub(in crate::decide) fn record(cluster: &str, site: &str, port: u16) -> HostRecord {
        let record = json!({
            "cluster": cluster, "clusterUid": cluster, "name": "till", "machineId": "1",
            "hostKey": "ssh-ed25519 AAAA", "hostname": "till", "addresses": [], "method": "kubeadm",
            "version": "1", "site": site, "address": "10.0.0.5", "port": port,
            "approvesCsrs": false, "reservedBy": {"job": "j1", "target": 0},
        });
        serde_json::from_value(record).unwrap()
    }

    /// Looks for the node `till`, which the clusters prod and test have in the sites east and west.
    fn find(cluster: &str, site: &str, scope_sites: &str) -> Result<Option<String>, String> {
        let key = format!("{}=", "A".repeat(43)).parse().unwrap();
        let mut request = SessionRequest::new(SessionMode::Ssh, key);
        request.cluster = cluster.parse().ok();
        let mut node: NodeTarget = "till".parse().unwrap();
        node.reach.site = site.parse().ok();

        let named = vec![record("prod", "east", 22), record("test", "west", 22)];
        let scope = Scope::new(scope_sites.parse().ok(), None);
        record_of_node(&request, &node, named, &scope)
            .map(|found| found.map(|record| record.cluster.to_string()))
            .map_err(|error| error.message)
    }

    #[test]
    fn a_name_in_two_clusters_is_never_guessed() {
        assert!(find("", "", "*").unwrap_err().contains("prod, test each"));
        assert!(
            find("prod", "west", "*")
                .unwrap_err()
                .contains("in site east")
        );
        assert_eq!(find("other", "", "*"), Ok(None));

        for (cluster, site, scope) in [("prod", "", "*"), ("", "east", "*"), ("", "", "east")] {
            assert_eq!(find(cluster, site, scope), Ok(Some("prod".to_owned())));
        }
    }

    #[test]
    fn machines_behind_one_address_are_told_apart_by_their_ports() {
        let records = [record("prod", "east", 22), record("test", "east", 2222)];
        let cluster = |host: &str, records| {
            let found = record_of_host(&host.parse().unwrap(), records);
            found.map(|record| &*record.cluster)
        };

        assert_eq!(cluster("10.0.0.5:2222", &records), Some("test"));
        assert_eq!(cluster("10.0.0.5", &records), None);
        assert_eq!(cluster("10.0.0.5", &records[1..]), Some("test"));
        assert_eq!(cluster("10.0.0.5:80", &records[1..]), None);
    }

    #[test]
    fn the_agent_that_was_heard_last_is_chosen_among_those_that_can_relay() {
        let id = |number| ListenerId::from_random(&[number; 32]);
        let agent = |seconds: u8, supports_sessions, is_listening: bool| SessionAgent {
            name: "box".to_owned(),
            supports_sessions,
            listener: is_listening.then(|| id(seconds)),
            sealing_key: Some("key".to_owned()),
            silence: Duration::from_secs(seconds.into()),
        };
        let choose = |agents: &[SessionAgent], avoid: &[ListenerId]| {
            let chosen = choose_agent(&"shop".parse().unwrap(), agents.to_vec(), avoid);
            chosen
                .map(|it| (it.listener, it.has_others))
                .map_err(|it| it.code)
        };
        let agents = [
            agent(4, true, true),
            agent(2, true, true),
            agent(1, false, false),
        ];

        assert_eq!(choose(&agents, &[]), Ok((id(2), true)));
        assert_eq!(choose(&agents, &[id(2)]), Ok((id(4), false)));
        assert_eq!(choose(&agents[2..], &[]), Err(Code::AGENT_VERSION));
        assert_eq!(
            choose(&[agent(1, true, false)], &[]),
            Err(Code::SESSION_UNAVAILABLE)
        );
        assert_eq!(choose(&[], &[]), Err(Code::AGENT_OFFLINE));
    }
}
