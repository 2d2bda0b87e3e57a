//! Picks one machine's Node and CSRs out of a cluster's. Nothing here does I/O, and no match is ground for approval.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use muster_cluster::csr::{Request, State};
use muster_cluster::mirror::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::watch::{Clues, Subject};

/// The API server's clock is not the coordinator's, and its times are whole seconds.
pub(super) const CLOCK_MARGIN: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Match {
    pub(super) node: Option<NodeSummary>,
    /// Whether any Node has the name that was given.
    pub(super) is_name_taken: bool,
    /// Oldest first.
    pub(super) requests: Vec<Request>,
    pub(super) doubts: Vec<Check>,
}

pub(super) struct Search<'a> {
    pub(super) subject: &'a Subject,
    pub(super) clues: &'a Clues,
    /// When the job was accepted.
    pub(super) since: Timestamp,
}

impl Search<'_> {
    /// Reads only what is filed under the machine's address and its possible names.
    pub(super) fn in_view(&self, view: &View<'_>) -> Match {
        let (mut nodes, mut requests) = self
            .address()
            .map(|address| view.at(address))
            .unwrap_or_default();
        let found = nodes
            .iter()
            .map(|node| node.name.as_str())
            .chain(requests.iter().filter_map(|request| request.node()));
        let names: Vec<&str> = self
            .given_name()
            .into_iter()
            .chain(self.clues.names.iter().map(String::as_str))
            .chain(found)
            .collect();
        for (more_nodes, more_requests) in names.into_iter().map(|name| view.like(name)) {
            nodes.extend(more_nodes);
            requests.extend(more_requests);
        }
        self.among(nodes, requests)
    }

    fn among(&self, mut nodes: Vec<&NodeSummary>, mut requests: Vec<&Request>) -> Match {
        nodes.sort_by_key(|node| &node.name);
        nodes.dedup();
        requests.sort_by_key(|request| (request.created, &request.name));
        requests.dedup();
        let (node, doubt) = match self.subject {
            Subject::Probed { name, .. } => {
                (nodes.iter().copied().find(|node| node.name == **name), None)
            }
            Subject::Described {
                address: Some(address),
                ..
            } => self.node_at(address.0, &nodes),
            Subject::Described { address: None, .. } => self.node_named(&nodes),
        };
        let names = self.names(node, &nodes, &requests);
        let is_exact = node.is_some() || matches!(self.subject, Subject::Probed { .. });
        let is_named = |claimed: &str| {
            names.iter().any(|name| {
                if is_exact {
                    *name == claimed
                } else {
                    same_name(name, claimed)
                }
            })
        };
        let own = requests.iter().filter(|request| {
            request.node().is_some_and(is_named) && self.is_current(request, node)
        });
        let is_name_taken = nodes
            .iter()
            .any(|other| Some(other.name.as_str()) == self.given_name());
        Match {
            node: node.cloned(),
            is_name_taken,
            requests: own.map(|request| (*request).clone()).collect(),
            doubts: doubt.into_iter().collect(),
        }
    }

    fn node_named<'n>(
        &self,
        nodes: &[&'n NodeSummary],
    ) -> (Option<&'n NodeSummary>, Option<Check>) {
        match nodes
            .iter()
            .find(|node| Some(node.name.as_str()) == self.given_name())
        {
            Some(node) if self.predates_job(node) => {
                let message = format!("the Node {} is older than the job", node.name);
                (
                    None,
                    Some(Check::warning(
                        Code::NODE_AMBIGUOUS,
                        message,
                        "give the machine's address too, or delete that Node",
                    )),
                )
            }
            node => (node.copied(), None),
        }
    }

    fn node_at<'n>(
        &self,
        address: IpAddr,
        nodes: &[&'n NodeSummary],
    ) -> (Option<&'n NodeSummary>, Option<Check>) {
        let possible = || {
            nodes
                .iter()
                .copied()
                .filter(|node| !(self.clues.is_installing && self.predates_job(node)))
        };
        let mut here: Vec<_> = possible()
            .filter(|node| node.addresses.contains(&address))
            .collect();
        let all_here = here
            .iter()
            .map(|node| node.name.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let has_clue = |node: &&NodeSummary| {
            self.clues
                .names
                .iter()
                .any(|name| same_name(name, &node.name))
        };
        match self.given_name() {
            Some(name) if here.iter().any(|node| node.name == name) => {
                here.retain(|node| node.name == name)
            }
            Some(name) => here.retain(|node| same_name(name, &node.name)),
            None if here.iter().any(has_clue) => here.retain(has_clue),
            None => {}
        }
        let unsure =
            |message: String, fix: &str| Some(Check::warning(Code::NODE_AMBIGUOUS, message, fix));
        let namesake = possible().find(|node| Some(node.name.as_str()) == self.given_name());
        match (&here[..], namesake) {
            (&[node], _) => (
                Some(node),
                self.predates_job(node).then(|| preexisting(node)),
            ),
            ([_, _, ..], _) => (
                None,
                unsure(
                    format!("it is ambiguous which Node is meant: {all_here} all have {address}"),
                    "give its name, as NAME=IP",
                ),
            ),
            // Behind NAT, a Node reports another address than the one at which its machine is reached.
            ([], Some(node)) if all_here.is_empty() && !self.predates_job(node) => {
                (Some(node), None)
            }
            ([], Some(node)) if all_here.is_empty() => (
                None,
                unsure(
                    format!(
                        "the Node {} is older than the job, and lacks {address}",
                        node.name
                    ),
                    "give first an address that the Node reports; if it is an earlier machine's, delete it",
                ),
            ),
            ([], None) if all_here.is_empty() => (None, None),
            ([], _) => (
                None,
                unsure(
                    format!("{address} belongs to {all_here}, and to no Node of this name"),
                    "if that is this machine, correct the name",
                ),
            ),
        }
    }

    /// The best source wins: the Node, then the user, then whatever else points at the address.
    fn names<'n>(
        &'n self,
        node: Option<&'n NodeSummary>,
        nodes: &[&NodeSummary],
        requests: &[&'n Request],
    ) -> Vec<&'n str> {
        if let Some(name) = node.map(|node| node.name.as_str()).or(self.given_name()) {
            return vec![name];
        }
        let asks_for_address = |request: &&&Request| {
            request
                .content
                .as_ref()
                .zip(self.address())
                .is_some_and(|(content, address)| content.ips.contains(&address))
        };
        let unregistered = |name: &&str| !nodes.iter().any(|other| other.name == *name);
        let claimed = requests
            .iter()
            .filter(asks_for_address)
            .filter_map(|request| request.node())
            .filter(unregistered);
        self.clues
            .names
            .iter()
            .map(String::as_str)
            .chain(claimed)
            .collect()
    }

    /// Leaves out what an earlier machine of the same name asked for.
    fn is_current(&self, request: &Request, node: Option<&NodeSummary>) -> bool {
        match node {
            Some(node) if request.is_serving => request.created >= node.created,
            _ if request.created.duration_until(self.since) <= CLOCK_MARGIN => true,
            _ => request.state == State::Pending && !request.is_serving,
        }
    }

    pub(super) fn predates_job(&self, node: &NodeSummary) -> bool {
        node.created.duration_until(self.since) > CLOCK_MARGIN
    }

    fn given_name(&self) -> Option<&str> {
        match self.subject {
            Subject::Probed { name, .. } => Some(name),
            Subject::Described { name, .. } => name.as_deref(),
        }
    }

    fn address(&self) -> Option<IpAddr> {
        if let Subject::Described { address, .. } = self.subject {
            address.map(|address| address.0)
        } else {
            None
        }
    }
}

fn preexisting(node: &NodeSummary) -> Check {
    let message = format!(
        "the Node {} was made at {}, before this job",
        node.name, node.created
    );
    Check::warning(
        Code::NODE_PREEXISTING,
        message,
        "if the machine is new, that Node is another's: delete it, and monitor again",
    )
}

/// Names with domains must be equal in full. One without a domain is equal to the other's first label.
fn same_name(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| name.trim_end_matches('.').to_lowercase());
    // The first label of a name such as 10.0.0.5.example is no host's name.
    let shortens = |short: &str, long: &str| {
        long.split('.').next() == Some(short) && short.parse::<u8>().is_err()
    };
    a == b || shortens(&a, &b) || shortens(&b, &a)
}

#[cfg(test)]
mod tests;
