use muster_messages::ticket::KubeadmEntrance;

use super::*;

const OURS: &str = "cluster=here attempt=j1.0.1 method=kubeadm";

fn clean() -> Facts {
    Facts {
        hostname: "Till-1".into(),
        machine_id: "mine".into(),
        ..Facts::default()
    }
}

fn dirty(method: Method, marker: &str) -> Facts {
    Facts {
        traces: vec![(method, "a file".into())],
        marker: marker.into(),
        ..clean()
    }
}

fn member(ca: &str, service_state: &str, marker: &str) -> Facts {
    let (name, ca_hashes) = ("old".parse().unwrap(), vec![ca.into()]);
    let membership = Membership {
        method: Method::Kubeadm,
        name,
        ca_hashes,
        service_state: service_state.into(),
    };
    Facts {
        membership: Some(membership),
        ..dirty(Method::Kubeadm, marker)
    }
}

fn decide(facts: Facts, host: &str, node_of: Option<&str>) -> String {
    let entrance = Entrance::Kubeadm(KubeadmEntrance {
        api_server: "a:1".parse().unwrap(),
        ca_key_hashes: vec!["ca".into()],
    });
    let node = node_of.map(|id| NodeState {
        name: "n".into(),
        is_edge: false,
        uid: "u".into(),
        machine_id: id.into(),
        not_ready: None,
    });
    match plan(
        &facts,
        &entrance,
        node.as_ref(),
        &host.parse().unwrap(),
        "here",
    ) {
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
    assert_eq!(
        decide(
            Facts {
                hostname: "a_b".into(),
                ..clean()
            },
            "h",
            None
        ),
        "host.name"
    );
    assert_eq!(
        decide(
            Facts {
                machine_id: String::new(),
                ..clean()
            },
            "h",
            None
        ),
        "host.machine_id"
    );
}

#[test]
fn only_our_own_leftovers_on_a_host_that_was_never_ready_are_cleared() {
    assert_eq!(
        decide(dirty(Method::Kubeadm, OURS), "h", None),
        "Retry till-1"
    );
    assert_eq!(
        decide(member("ca", "failed", OURS), "h", None),
        "Retry till-1"
    );
    assert_eq!(
        decide(dirty(Method::Kubeadm, ""), "h", None),
        "host.leftovers"
    );
    assert_eq!(
        decide(dirty(Method::Keadm, OURS), "h", None),
        "host.leftovers"
    );
    assert_eq!(
        decide(
            Facts {
                was_member: true,
                ..dirty(Method::Kubeadm, OURS)
            },
            "h",
            None
        ),
        "host.leftovers"
    );
    assert_eq!(
        decide(
            Facts {
                was_member: true,
                ..member("ca", "active", OURS)
            },
            "h",
            None
        ),
        "host.node_gone"
    );
    assert_eq!(
        decide(member("ca", "active", ""), "h", None),
        "host.node_gone"
    );
    assert_eq!(
        decide(member("elsewhere", "failed", OURS), "h", None),
        "host.other_cluster"
    );
}

#[test]
fn a_member_is_kept_only_while_it_runs_as_its_own_node() {
    assert_eq!(
        decide(member("ca", "active", ""), "h", Some("mine")),
        "Keep old"
    );
    assert_eq!(
        decide(member("ca", "active", OURS), "old=h", Some("mine")),
        "Keep old"
    );
    assert_eq!(
        decide(member("ca", "active", ""), "new=h", Some("mine")),
        "host.other_name"
    );
    assert_eq!(
        decide(member("ca", "inactive", ""), "h", Some("mine")),
        "host.service_down"
    );
    assert_eq!(
        decide(member("ca", "active", ""), "h", Some("other")),
        "node.name_taken"
    );
    assert_eq!(
        decide(member("elsewhere", "active", ""), "h", Some("mine")),
        "host.other_cluster"
    );
}
