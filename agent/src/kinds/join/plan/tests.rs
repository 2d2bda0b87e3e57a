use muster_messages::cluster_op::KubeadmEndpoint;

use super::*;
use crate::host::{ServingCertificate, Trace};

/// The marker of Muster's own join to the cluster of these tests.
const OURS: &str = "cluster=here attempt=j1.0.1 method=kubeadm";

fn clean() -> Facts {
    Facts {
        hostname: "Till-1".into(),
        machine_id: "mine".into(),
        ..Facts::default()
    }
}

fn with_leftovers(method: Method, marker: &str) -> Facts {
    let mut facts = clean();
    facts.history.marker = marker.into();
    facts.traces.push(Trace {
        method,
        description: "a file".into(),
    });
    facts
}

/// A host that holds credentials for the Node `old`. This cluster's CA has the hash `ca`.
fn joined(ca_hash: &str, service_state: &str, marker: &str) -> Facts {
    Facts {
        membership: Some(Membership {
            method: Method::Kubeadm,
            name: "old".parse().unwrap(),
            ca_hashes: vec![ca_hash.into()],
            service_state: service_state.into(),
            serving_certificate: ServingCertificate::SelfSigned,
        }),
        ..with_leftovers(Method::Kubeadm, marker)
    }
}

fn once_registered(mut facts: Facts) -> Facts {
    facts.history.was_member = true;
    facts
}

/// Returns the intent and the Node's name, or the failure's code.
///
/// `node_machine_id` is that of the Node that has the host's name, if there is one.
fn decide(facts: Facts, host: &str, node_machine_id: Option<&str>) -> String {
    decide_as(false, facts, host, node_machine_id)
}

fn decide_as(
    is_replacement: bool,
    facts: Facts,
    host: &str,
    node_machine_id: Option<&str>,
) -> String {
    let endpoint = JoinEndpoint::Kubeadm(KubeadmEndpoint {
        api_server: "a:1".parse().unwrap(),
        ca_key_hashes: vec!["ca".into()],
    });
    let node = node_machine_id.map(|id| NodeState {
        name: "n".into(),
        is_edge: false,
        uid: "u".into(),
        machine_id: id.into(),
        not_ready: None,
    });
    let planner = Planner {
        facts: &facts,
        host: &host.parse().unwrap(),
        endpoint: &endpoint,
        node: node.as_ref(),
        cluster_uid: "here",
        is_replacement,
    };

    match planner.plan() {
        Ok(plan) => format!("{:?} {}", plan.intent, plan.name),
        Err(failure) => failure.code.to_string(),
    }
}

#[test]
fn a_clean_host_joins_unless_a_node_has_the_name() {
    assert_eq!(decide(clean(), "h", None), "Join till-1");
    assert_eq!(decide(clean(), "n=h", None), "Join n");
    assert_eq!(decide(clean(), "h", Some("other")), "node.name_taken");
    assert_eq!(decide(clean(), "h", Some("mine")), "node.stale");
}

#[test]
fn a_replacement_overlooks_the_old_node_and_nothing_on_the_host() {
    let decide = |facts, node| decide_as(true, facts, "n=h", Some(node));
    let leftovers = with_leftovers(Method::Kubeadm, "");
    let member = || joined("ca", "active", "");

    assert_eq!(decide(clean(), "other"), "Join n");
    assert_eq!(decide(clean(), "mine"), "Join n");
    assert_eq!(decide(leftovers, "other"), "host.leftovers");
    assert_eq!(decide(member(), "other"), "host.leftovers");
    assert_eq!(decide(member(), "mine"), "host.other_name");
}

#[test]
fn a_host_needs_a_valid_name_and_a_machine_id() {
    let mut badly_named = clean();
    badly_named.hostname = "a_b".into();
    assert_eq!(decide(badly_named, "h", None), "host.name");

    for hostname in ["localhost", "Localhost.localdomain"] {
        let mut unnamed = clean();
        unnamed.hostname = hostname.into();
        assert_eq!(decide(unnamed.clone(), "h", None), "host.name");
        assert_eq!(decide(unnamed, "n=h", None), "Join n");
    }

    let mut without_id = clean();
    without_id.machine_id.clear();
    assert_eq!(decide(without_id, "h", None), "host.machine_id");
}

#[test]
fn only_our_own_leftovers_on_a_host_that_was_never_ready_are_cleared() {
    for (facts, expected) in [
        (with_leftovers(Method::Kubeadm, OURS), "Retry till-1"),
        (joined("ca", "failed", OURS), "Retry till-1"),
        (with_leftovers(Method::Kubeadm, ""), "host.leftovers"),
        (with_leftovers(Method::Keadm, OURS), "host.leftovers"),
        (
            once_registered(with_leftovers(Method::Kubeadm, OURS)),
            "host.leftovers",
        ),
        (
            once_registered(joined("ca", "active", OURS)),
            "host.node_gone",
        ),
        (joined("ca", "active", ""), "host.node_gone"),
        (joined("elsewhere", "failed", OURS), "host.other_cluster"),
    ] {
        assert_eq!(decide(facts.clone(), "h", None), expected, "{facts:#?}");
    }
}

#[test]
fn a_joined_host_is_kept_only_while_it_runs_as_its_own_node() {
    let running = || joined("ca", "active", "");
    let mine = Some("mine");

    assert_eq!(decide(running(), "h", mine), "Keep old");
    assert_eq!(
        decide(joined("ca", "active", OURS), "old=h", mine),
        "Keep old"
    );
    assert_eq!(decide(running(), "new=h", mine), "host.other_name");
    assert_eq!(
        decide(joined("ca", "inactive", ""), "h", mine),
        "host.service_down"
    );
    assert_eq!(decide(running(), "h", Some("other")), "node.name_taken");
    assert_eq!(
        decide(joined("elsewhere", "active", ""), "h", mine),
        "host.other_cluster"
    );
}

#[test]
fn a_host_whose_reset_has_started_is_not_kept_unless_it_has_joined_since() {
    let half_reset = || joined("ca", "active", "left attempt=j1.0.1");
    let mine = Some("mine");

    assert_eq!(decide(half_reset(), "h", mine), "node.busy");
    assert_eq!(decide(once_registered(half_reset()), "h", mine), "Keep old");
}

#[test]
fn a_fix_writes_a_host_as_the_user_would_type_it() {
    let typed = |host: &str| host.parse::<Host>().unwrap().destination();

    assert_eq!(typed("n=10.0.0.1"), "10.0.0.1");
    assert_eq!(typed("pi@[fd00::1]:2222"), "pi@[fd00::1]:2222");
    assert_eq!(typed(r"SHOP\pi@h"), r"SHOP\\pi@h");
}
