//! A site's row in the list of sites, with the reasons why it needs attention.

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::sites::{ProblemReason, SiteProblem, SiteState, SiteStatus};

use super::nodes::{Census, SiteNodes};
use super::view::{Credential, SiteView};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long before a credential expires that is a problem.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How many nodes a problem's message names.
const NODES_NAMED: usize = 3;
/// The most kubelet versions in a row. A kubelet may report any text as its version.
const MAX_VERSIONS: usize = 10;

impl SiteView {
    /// Returns the site's row. `is_embedded` says whether an embedded command asks for it.
    pub(crate) fn status(&self, census: &Census, is_embedded: bool, now: Timestamp) -> SiteStatus {
        let record = &self.record;
        let mut status = SiteStatus::new(record.site.clone(), self.state());
        status.time_zone = record.time_zone.value.clone();
        status.window = record.window.value;
        status.retired_at = record.retired;
        status.last_seen = self.last_seen();
        status.credential_expires = self.credential_expires();

        if let Some(agent) = self.agent() {
            status.agent = Some(agent.name.clone());
            status.agent_version = Some(agent.version.clone());
            status.credential_id = agent.installation.credential_id.clone();
        } else if is_embedded && status.state == SiteState::NeverSeen && !self.needs_agent() {
            // An embedded command is the agent of every site that its job names.
            status.state = SiteState::Online;
            status.agent = Some("embedded".to_owned());
            status.agent_version = Some(VERSION.to_owned());
        }

        let nodes = census.of(&record.site, &record.unjoined.value);
        status.nodes = nodes.expected();
        status.ready = nodes.ready;
        status.unknown = nodes.unknown_count();
        let versions = nodes.kubelet_versions.iter().take(MAX_VERSIONS);
        status.kubelet_versions = versions.cloned().collect();

        if status.state != SiteState::Retired {
            status.problems.extend(self.agent_problem());
            status.problems.extend(self.credential_problem(now));
            status.problems.extend(node_problems(&nodes));
        }
        status
    }

    fn agent_problem(&self) -> Option<SiteProblem> {
        match self.state() {
            SiteState::NeverSeen if self.needs_agent() => Some(SiteProblem::new(
                ProblemReason::NeverSeen,
                "no agent has ever connected",
            )),
            SiteState::Offline => Some(SiteProblem::new(
                ProblemReason::Offline,
                "no agent is online",
            )),
            _ => self.version_problem(),
        }
    }

    fn version_problem(&self) -> Option<SiteProblem> {
        let differing = self
            .online_agents()
            .filter(|heard| heard.is_older_build || heard.agent.version != VERSION);
        let agent = &differing.min_by_key(|heard| &heard.agent.name)?.agent;

        let name = &agent.name;
        let message = if agent.version == VERSION {
            format!("the agent {name} is an older build than the coordinator")
        } else {
            let version = &agent.version;
            format!("the agent {name} is version {version}, and the coordinator is {VERSION}")
        };
        Some(SiteProblem::new(ProblemReason::AgentVersion, message))
    }

    fn credential_problem(&self, now: Timestamp) -> Option<SiteProblem> {
        let date = |time: Timestamp| time.strftime("%F").to_string();
        match self.credential() {
            Credential::Revoked => Some(SiteProblem::new(
                ProblemReason::CredentialRevoked,
                "its credentials are revoked",
            )),
            Credential::Expires(time) if time <= now => Some(SiteProblem::new(
                ProblemReason::CredentialExpired,
                format!("its credential expired on {}", date(time)),
            )),
            Credential::Expires(time) if time.duration_since(now) < EXPIRY_NOTICE => {
                Some(SiteProblem::new(
                    ProblemReason::CredentialExpiring,
                    format!("its credential expires on {}", date(time)),
                ))
            }
            Credential::Expires(_) | Credential::Unknown => None,
        }
    }
}

fn node_problems(nodes: &SiteNodes) -> Vec<SiteProblem> {
    let mut problems = Vec::new();
    for (reason, what, names) in [
        (ProblemReason::NodesNotReady, "not Ready", &nodes.not_ready),
        (ProblemReason::NodesMissing, "Node deleted", &nodes.missing),
        (ProblemReason::HostsNotJoined, "not joined", &nodes.unjoined),
    ] {
        problems.extend(about_nodes(reason, what, names));
    }
    for (why, names) in &nodes.unknown {
        let what = format!("unknown, because {why}");
        problems.extend(about_nodes(ProblemReason::NodesUnknown, &what, names));
    }
    problems
}

/// Returns a problem such as `not Ready: a, b, c and 2 more`, or `None` if there are no names.
fn about_nodes(reason: ProblemReason, what: &str, names: &[String]) -> Option<SiteProblem> {
    if names.is_empty() {
        return None;
    }

    let (named, others) = names.split_at(names.len().min(NODES_NAMED));
    let mut message = format!("{what}: {}", named.join(", "));
    if !others.is_empty() {
        message += &format!(" and {} more", others.len());
    }

    let mut problem = SiteProblem::new(reason, message);
    let listed = names.iter().take(SiteProblem::MOST_NODES);
    problem.nodes = listed.cloned().collect();
    Some(problem)
}
