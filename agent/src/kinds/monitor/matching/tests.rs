//! Tests of matching. The machine has the address 10.0.0.5, and its job was accepted at 1000 s.

use muster_cluster::csr::Content;

use super::*;

const FULL_NAME: &str = "extraworker-0.ostest.test.metalkube.org";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Returns a client request that was created after the job was accepted.
fn client(node: &str) -> Request {
    let content = Content {
        subject: vec![format!("CN=system:node:{node}")],
        ..Content::default()
    };
    Request {
        name: format!("client of {node}"),
        created: at(2000),
        content: Some(content),
        ..Request::default()
    }
}

/// Returns a serving request that was created after the job was accepted.
fn serving(node: &str) -> Request {
    Request {
        name: format!("serving of {node}"),
        is_serving: true,
        requester: format!("system:node:{node}"),
        content: None,
        ..client(node)
    }
}

/// Returns a Node that was created after the job was accepted.
fn node(name: &str, address: &str) -> NodeSummary {
    NodeSummary {
        name: name.into(),
        created: at(2000),
        addresses: vec![address.parse().unwrap()],
        ..NodeSummary::default()
    }
}

/// Returns a Node that was created before the job was accepted.
fn old_node(name: &str, address: &str) -> NodeSummary {
    NodeSummary {
        created: at(0),
        ..node(name, address)
    }
}

/// Returns the findings of a probe that found these names.
fn probed(names: &[&str]) -> ProbeFindings {
    ProbeFindings {
        names: names.iter().map(ToString::to_string).collect(),
        ..ProbeFindings::default()
    }
}

/// Returns the names of the Node and the requests that match, then the codes of the warnings.
fn find(
    given_name: Option<&str>,
    findings: &ProbeFindings,
    nodes: &[NodeSummary],
    requests: &[Request],
) -> Vec<String> {
    let subject = Subject::Described {
        address: "10.0.0.5".parse().ok(),
        name: given_name.map(|name| name.parse().unwrap()),
    };
    let search = Search {
        subject: &subject,
        findings,
        since: at(1000),
    };
    let found = search.among(nodes.iter().collect(), requests.iter().collect());

    let mut lines = Vec::new();
    lines.extend(found.node.map(|node| node.name));
    lines.extend(found.requests.into_iter().map(|request| request.name));
    lines.extend(found.warnings.iter().map(|check| check.code.to_string()));
    lines
}

/// Returns the requests that match a machine with no Node, given the names that its probe found.
fn requests_of(names: &[&str], requests: &[Request]) -> Vec<String> {
    find(None, &probed(names), &[], requests)
}

#[test]
fn a_request_is_found_by_a_host_name_with_or_without_its_domain() {
    let own = [client("extraworker-0")];
    let expected = ["client of extraworker-0"];
    assert_eq!(requests_of(&["extraworker-0"], &own), expected);
    assert_eq!(requests_of(&[FULL_NAME], &own), expected);
    assert_eq!(requests_of(&["somename", FULL_NAME], &own), expected);

    let both = [serving("extraworker-0"), serving("extraworker-1")];
    assert_eq!(
        requests_of(&[FULL_NAME], &both),
        ["serving of extraworker-0"]
    );
}

#[test]
fn nothing_is_found_without_a_common_name() {
    let own = [client("extraworker-0")];
    let unreadable = Request {
        content: None,
        ..client("extraworker-0")
    };

    assert!(requests_of(&["extraworker-1"], &own).is_empty());
    assert!(requests_of(&[FULL_NAME], &[unreadable]).is_empty());
    assert!(requests_of(&[FULL_NAME], &[]).is_empty());
    assert!(requests_of(&[], &own).is_empty());
}

#[test]
fn a_name_never_matches_a_part_of_another() {
    let others = ["worker-10", "node-7", "10", "w1.b.com"].map(client);

    for name in ["worker-1", "node", "10.0.0.5.example.", "w1.a.com"] {
        assert!(requests_of(&[name], &others).is_empty(), "{name}");
    }
    assert_eq!(
        requests_of(&["Worker-10."], &others),
        ["client of worker-10"]
    );
}

#[test]
fn without_reverse_dns_the_name_comes_from_the_user_the_node_or_a_request() {
    let requests = [client("w"), client("ptr")];
    let misleading = probed(&["ptr"]);
    assert_eq!(
        find(Some("w"), &misleading, &[], &requests),
        ["client of w"]
    );

    let nodes = [node("w", "10.0.0.5")];
    assert_eq!(
        find(None, &misleading, &nodes, &requests),
        ["w", "client of w"]
    );

    let mut with_address = serving("w");
    with_address.content = Some(Content {
        ips: vec!["10.0.0.5".parse().unwrap()],
        ..Content::default()
    });
    assert_eq!(
        requests_of(&[], &[client("w"), with_address]),
        ["client of w", "serving of w"]
    );
}

#[test]
fn a_shared_address_needs_a_name() {
    let nodes = [node("a", "10.0.0.5"), node("b", "10.0.0.5")];
    let nothing = ProbeFindings::default();

    assert_eq!(
        find(None, &nothing, &nodes, &[serving("a")]),
        ["node.ambiguous"]
    );
    assert_eq!(find(Some("a"), &probed(&["b"]), &nodes, &[]), ["a"]);
    assert_eq!(find(None, &probed(&["b.example"]), &nodes, &[]), ["b"]);
    assert_eq!(find(Some("c"), &nothing, &nodes, &[]), ["node.ambiguous"]);
}

#[test]
fn an_older_node_is_flagged_or_ruled_out() {
    let nodes = [old_node("a", "10.0.0.5")];
    let installing = ProbeFindings {
        is_installing: true,
        ..ProbeFindings::default()
    };

    assert_eq!(
        find(None, &ProbeFindings::default(), &nodes, &[]),
        ["a", "node.preexisting"]
    );
    assert!(find(None, &installing, &nodes, &[]).is_empty());
}

#[test]
fn a_node_with_another_address_matches_only_if_it_is_new_and_has_no_rival() {
    let find_a = |nodes: &[NodeSummary]| find(Some("a"), &ProbeFindings::default(), nodes, &[]);

    assert_eq!(find_a(&[node("a", "10.0.0.6")]), ["a"]);
    assert_eq!(find_a(&[old_node("a", "10.0.0.6")]), ["node.ambiguous"]);
    assert_eq!(
        find_a(&[node("a", "10.0.0.6"), node("b", "10.0.0.5")]),
        ["node.ambiguous"]
    );
}

#[test]
fn an_earlier_machines_certificates_do_not_count() {
    let earlier = [client("a"), serving("a")].map(|request| Request {
        created: at(0),
        state: State::Issued,
        ..request
    });
    let nodes = [node("a", "10.0.0.5")];

    assert_eq!(
        find(None, &ProbeFindings::default(), &nodes, &earlier),
        ["a"]
    );
}
