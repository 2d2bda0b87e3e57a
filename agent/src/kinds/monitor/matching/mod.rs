//! Finds one machine's Node and CSRs among a cluster's.
//!
//! Nothing here does I/O. A match only decides what is shown, and is never a reason to approve.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use muster_cluster::csr::{Request, State};
use muster_cluster::node_cache::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::watch::{ProbeFindings, Subject};

/// The tolerance when times are compared.
///
/// The API server's clock is not the coordinator's, and its times are whole seconds.
pub(super) const CLOCK_MARGIN: SignedDuration = SignedDuration::from_secs(10);

/// The Node and the CSRs that belong to a machine.
#[derive(Debug, Default)]
pub(super) struct Match {
    pub(super) node: Option<NodeSummary>,
    /// Whether any Node has the name that the job gave.
    pub(super) is_name_taken: bool,
    /// Oldest first.
    pub(super) requests: Vec<Request>,
    /// Why the match may be wrong, or why there is none.
    pub(super) warnings: Vec<Check>,
}

impl Match {
    /// Returns the machine's Node if it is Ready.
    pub(super) fn ready_node(&self) -> Option<&NodeSummary> {
        self.node.as_ref().filter(|node| node.not_ready.is_none())
    }
}

/// What is known about the machine that is searched for.
pub(super) struct Search<'a> {
    pub(super) subject: &'a Subject,
    /// What the site's probe has found out.
    pub(super) findings: &'a ProbeFindings,
    /// When the job was accepted.
    pub(super) since: Timestamp,
}

/// The result of choosing the machine's Node.
#[derive(Default)]
struct Choice<'n> {
    node: Option<&'n NodeSummary>,
    warning: Option<Check>,
}

impl<'n> Choice<'n> {
    fn certain(node: Option<&'n NodeSummary>) -> Self {
        Self {
            node,
            warning: None,
        }
    }

    fn ambiguous(message: String, fix: &str) -> Self {
        Self {
            node: None,
            warning: Some(Check::warning(Code::NODE_AMBIGUOUS, message, fix)),
        }
    }
}

impl Search<'_> {
    /// Searches the cache, reading only what is indexed under the machine's address and names.
    pub(super) fn in_view(&self, view: &View<'_>) -> Match {
        let (mut nodes, mut requests) = match self.address() {
            Some(address) => view.at(address),
            None => Default::default(),
        };

        let mut names: Vec<&str> = self.given_name().into_iter().collect();
        names.extend(self.findings.names.iter().map(String::as_str));
        names.extend(nodes.iter().map(|node| node.name.as_str()));
        names.extend(requests.iter().filter_map(|request| request.node()));
        for name in names {
            let (more_nodes, more_requests) = view.like(name);
            nodes.extend(more_nodes);
            requests.extend(more_requests);
        }

        self.among(nodes, requests)
    }

    /// Returns whether a Node was created before the job was accepted.
    pub(super) fn predates_job(&self, node: &NodeSummary) -> bool {
        node.created.duration_until(self.since) > CLOCK_MARGIN
    }

    /// Searches the candidates, which may contain duplicates.
    fn among(&self, mut nodes: Vec<&NodeSummary>, mut requests: Vec<&Request>) -> Match {
        nodes.sort_by_key(|node| &node.name);
        nodes.dedup();
        requests.sort_by_key(|request| (request.created, &request.name));
        requests.dedup();

        let choice = match self.subject {
            Subject::Probed { .. } => Choice::certain(self.with_given_name(&nodes)),
            Subject::Described { .. } => match self.address() {
                Some(address) => self.choose_by_address(address, &nodes),
                None => self.choose_by_name(&nodes),
            },
        };

        Match {
            node: choice.node.cloned(),
            is_name_taken: self.with_given_name(&nodes).is_some(),
            requests: self.own_requests(choice.node, &nodes, &requests),
            warnings: choice.warning.into_iter().collect(),
        }
    }

    /// Chooses the Node of a machine that has only a name.
    fn choose_by_name<'n>(&self, nodes: &[&'n NodeSummary]) -> Choice<'n> {
        match self.with_given_name(nodes) {
            Some(node) if self.predates_job(node) => Choice::ambiguous(
                format!("the Node {} is older than the job", node.name),
                "pass the machine's address too, or delete that Node",
            ),
            node => Choice::certain(node),
        }
    }

    /// Chooses the Node of a machine that has an address, and perhaps a name.
    fn choose_by_address<'n>(&self, address: IpAddr, nodes: &[&'n NodeSummary]) -> Choice<'n> {
        let mut candidates = nodes.to_vec();
        if self.findings.is_installing {
            // A machine that is still being installed can't own an older Node.
            candidates.retain(|node| !self.predates_job(node));
        }

        let mut at_address = candidates.clone();
        at_address.retain(|node| node.addresses.contains(&address));
        if at_address.is_empty() {
            return self.choose_behind_nat(address, &candidates);
        }

        let names: Vec<_> = at_address.iter().map(|node| node.name.as_str()).collect();
        let names = names.join(", ");
        match self.narrow_by_name(at_address)[..] {
            [node] => Choice {
                node: Some(node),
                warning: self.predates_job(node).then(|| preexisting(node)),
            },
            [] => Choice::ambiguous(
                format!("{address} belongs to {names}, not to a Node with the given name"),
                "if that Node is this machine, correct the name",
            ),
            _ => Choice::ambiguous(
                format!("the address is ambiguous: the Nodes {names} all have {address}"),
                &format!("pass the machine's Node name too, as NAME={address}"),
            ),
        }
    }

    /// Chooses by name when no Node has the machine's address.
    ///
    /// Behind NAT, a Node reports another address than the one at which its machine is reached.
    fn choose_behind_nat<'n>(&self, address: IpAddr, nodes: &[&'n NodeSummary]) -> Choice<'n> {
        match self.with_given_name(nodes) {
            Some(node) if self.predates_job(node) => Choice::ambiguous(
                format!(
                    "the Node {} is older than the job, and does not have the address {address}",
                    node.name
                ),
                "put one of the Node's addresses first; if the Node belongs to an earlier \
                 machine, delete it",
            ),
            node => Choice::certain(node),
        }
    }

    /// Keeps the Nodes that fit the given name, or else a name that the probe found.
    fn narrow_by_name<'n>(&self, mut nodes: Vec<&'n NodeSummary>) -> Vec<&'n NodeSummary> {
        if let Some(exact) = self.with_given_name(&nodes) {
            return vec![exact];
        }
        if let Some(name) = self.given_name() {
            nodes.retain(|node| is_same_name(name, &node.name));
            return nodes;
        }

        let probed_names = &self.findings.names;
        let has_probed_name = |node: &&NodeSummary| {
            probed_names
                .iter()
                .any(|name| is_same_name(name, &node.name))
        };
        if nodes.iter().any(has_probed_name) {
            nodes.retain(has_probed_name);
        }
        nodes
    }

    /// Returns the requests of the machine whose Node is `own_node`.
    fn own_requests(
        &self,
        own_node: Option<&NodeSummary>,
        nodes: &[&NodeSummary],
        requests: &[&Request],
    ) -> Vec<Request> {
        let names = self.possible_names(own_node, nodes, requests);
        let is_name_certain = own_node.is_some() || matches!(self.subject, Subject::Probed { .. });
        let is_own_name = |claimed: &str| {
            if is_name_certain {
                names.contains(&claimed)
            } else {
                names.iter().any(|name| is_same_name(name, claimed))
            }
        };

        requests
            .iter()
            .filter(|request| request.node().is_some_and(is_own_name))
            .filter(|request| self.is_current(request, own_node))
            .map(|request| Request::clone(request))
            .collect()
    }

    /// Returns the names that the machine may have, from the best source there is.
    ///
    /// The sources are its Node, then the job, then whatever else points at its address.
    fn possible_names<'n>(
        &'n self,
        own_node: Option<&'n NodeSummary>,
        nodes: &[&NodeSummary],
        requests: &[&'n Request],
    ) -> Vec<&'n str> {
        if let Some(node) = own_node {
            return vec![&node.name];
        }
        if let Some(name) = self.given_name() {
            return vec![name];
        }

        let mut names: Vec<&str> = self.findings.names.iter().map(String::as_str).collect();
        for request in requests {
            if self.asks_for_address(request)
                && let Some(name) = request.node()
                && !nodes.iter().any(|node| node.name == name)
            {
                names.push(name);
            }
        }
        names
    }

    /// Returns whether a request wants the machine's address in its certificate.
    fn asks_for_address(&self, request: &Request) -> bool {
        match (&request.content, self.address()) {
            (Some(content), Some(address)) => content.ips.contains(&address),
            _ => false,
        }
    }

    /// Returns whether a request is this machine's, and not an earlier machine's of the same name.
    fn is_current(&self, request: &Request, own_node: Option<&NodeSummary>) -> bool {
        if request.is_serving
            && let Some(node) = own_node
        {
            return request.created >= node.created;
        }

        let is_since_job = request.created.duration_until(self.since) <= CLOCK_MARGIN;
        let is_waiting_to_join = request.state == State::Pending && !request.is_serving;
        is_since_job || is_waiting_to_join
    }

    /// Returns the Node that has exactly the name that the job gave.
    fn with_given_name<'n>(&self, nodes: &[&'n NodeSummary]) -> Option<&'n NodeSummary> {
        let name = self.given_name()?;
        nodes.iter().copied().find(|node| node.name == name)
    }

    fn given_name(&self) -> Option<&str> {
        match self.subject {
            Subject::Probed { name, .. } => Some(name),
            Subject::Described { name, .. } => name.as_deref(),
        }
    }

    fn address(&self) -> Option<IpAddr> {
        match self.subject {
            Subject::Probed { .. } => None,
            Subject::Described { address, .. } => address.map(|address| address.0),
        }
    }
}

fn preexisting(node: &NodeSummary) -> Check {
    Check::warning(
        Code::NODE_PREEXISTING,
        format!(
            "the Node {} was created at {}, before this job",
            node.name, node.created
        ),
        "if the machine is new, that Node belongs to an earlier machine; delete the Node, then \
         run the job again",
    )
}

/// Returns whether two host names are equal, or one is the other without its domain.
fn is_same_name(a: &str, b: &str) -> bool {
    let a = a.trim_end_matches('.').to_lowercase();
    let b = b.trim_end_matches('.').to_lowercase();
    a == b || is_first_label(&a, &b) || is_first_label(&b, &a)
}

fn is_first_label(short: &str, full: &str) -> bool {
    // The first label of a name such as 10.0.0.5.example is not a host's name.
    let is_octet = short.parse::<u8>().is_ok();
    !is_octet && full.split('.').next() == Some(short)
}

#[cfg(test)]
mod tests;
