use muster_cluster::csr::Content;

use super::*;

const FULL_NAME: &str = "extraworker-0.ostest.test.metalkube.org";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Made after the job was accepted, as is a node.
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

fn serving(node: &str) -> Request {
    Request {
        name: format!("serving of {node}"),
        is_serving: true,
        requester: format!("system:node:{node}"),
        content: None,
        ..client(node)
    }
}

fn node(name: &str, address: &str) -> NodeSummary {
    NodeSummary {
        name: name.into(),
        created: at(2000),
        addresses: vec![address.parse().unwrap()],
        ..NodeSummary::default()
    }
}

fn old(node: NodeSummary) -> NodeSummary {
    NodeSummary {
        created: at(0),
        ..node
    }
}

fn clues(names: &[&str]) -> Clues {
    Clues {
        names: names.iter().map(ToString::to_string).collect(),
        ..Clues::default()
    }
}

/// The names of the Node and the requests that match, then the codes of the doubts.
fn find(
    name: Option<&str>,
    clues: &Clues,
    nodes: &[NodeSummary],
    requests: &[Request],
) -> Vec<String> {
    let subject = Subject::Described {
        address: "10.0.0.5".parse().ok(),
        name: name.map(|name| name.parse().unwrap()),
    };
    let found = Search {
        subject: &subject,
        clues,
        since: at(1000),
    }
    .among(nodes.iter().collect(), requests.iter().collect());
    let names = found
        .node
        .into_iter()
        .map(|node| node.name)
        .chain(found.requests.into_iter().map(|request| request.name));
    names
        .chain(found.doubts.iter().map(|doubt| doubt.code.to_string()))
        .collect()
}

fn requests_of(names: &[&str], requests: &[Request]) -> Vec<String> {
    find(None, &clues(names), &[], requests)
}

#[test]
fn a_request_is_found_by_a_host_name_with_or_without_its_domain() {
    let own = [client("extraworker-0")];
    for names in [
        &["extraworker-0"][..],
        &[FULL_NAME],
        &["somename", FULL_NAME],
    ] {
        assert_eq!(requests_of(names, &own), ["client of extraworker-0"]);
    }
    assert!(requests_of(&["extraworker-1"], &own).is_empty());
    assert!(
        requests_of(
            &[FULL_NAME],
            &[Request {
                content: None,
                ..client("extraworker-0")
            }]
        )
        .is_empty()
    );
    assert_eq!(
        requests_of(
            &[FULL_NAME],
            &[serving("extraworker-0"), serving("extraworker-1")]
        ),
        ["serving of extraworker-0"]
    );
    assert!(requests_of(&[FULL_NAME], &[]).is_empty() && requests_of(&[], &own).is_empty());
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
    let mut by_address = serving("w");
    by_address.content = Some(Content {
        ips: vec!["10.0.0.5".parse().unwrap()],
        ..Content::default()
    });
    let (requests, misleading) = ([client("w"), client("ptr")], clues(&["ptr"]));
    assert_eq!(
        find(Some("w"), &misleading, &[], &requests),
        ["client of w"]
    );
    assert_eq!(
        find(None, &misleading, &[node("w", "10.0.0.5")], &requests),
        ["w", "client of w"]
    );
    assert_eq!(
        requests_of(&[], &[client("w"), by_address]),
        ["client of w", "serving of w"]
    );
}

#[test]
fn a_shared_address_needs_a_name() {
    let (twins, none) = (
        [node("a", "10.0.0.5"), node("b", "10.0.0.5")],
        Clues::default(),
    );
    assert_eq!(
        find(None, &none, &twins, &[serving("a")]),
        ["node.ambiguous"]
    );
    assert_eq!(find(Some("a"), &clues(&["b"]), &twins, &[]), ["a"]);
    assert_eq!(find(None, &clues(&["b.example"]), &twins, &[]), ["b"]);
    assert_eq!(find(Some("c"), &none, &twins, &[]), ["node.ambiguous"]);
}

#[test]
fn an_older_node_is_flagged_or_ruled_out() {
    let (earlier, none) = ([old(node("a", "10.0.0.5"))], Clues::default());
    assert_eq!(find(None, &none, &earlier, &[]), ["a", "node.preexisting"]);
    assert!(
        find(
            None,
            &Clues {
                is_installing: true,
                ..Clues::default()
            },
            &earlier,
            &[]
        )
        .is_empty()
    );
    assert_eq!(
        find(Some("a"), &none, &[old(node("a", "10.0.0.6"))], &[]),
        ["node.ambiguous"]
    );
    assert_eq!(find(Some("a"), &none, &[node("a", "10.0.0.6")], &[]), ["a"]);
    assert_eq!(
        find(
            Some("a"),
            &none,
            &[node("a", "10.0.0.6"), node("b", "10.0.0.5")],
            &[]
        ),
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
    assert_eq!(
        find(None, &Clues::default(), &[node("a", "10.0.0.5")], &earlier),
        ["a"]
    );
}
