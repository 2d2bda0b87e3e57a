//! Decides whether a host is the one that is to leave. An address is not an identity, so no other is ever reset.

use muster_messages::failure::{Code, Failure};
use muster_messages::job::Method;
use muster_messages::ticket::Entrance;

use crate::host::Facts;

/// What the cluster and the host record say of the leaving node.
pub(super) struct Identity<'a> {
    pub(super) name: &'a str,
    pub(super) machine_id: Option<&'a str>,
    pub(super) entrance: Option<&'a Entrance>,
}

/// The methods whose traces are to go from the host.
pub(super) fn to_reset(
    facts: &Facts,
    &Identity {
        name,
        machine_id,
        entrance,
    }: &Identity<'_>,
) -> Result<Vec<Method>, Failure> {
    let fix = format!(
        "give the right address as {name}=HOST; if that machine is gone, add --unreachable"
    );
    let mismatch = |problem: String| {
        Err(Failure::new(
            Code::HOST_MISMATCH,
            format!("the host at that address {problem}"),
            &fix,
        ))
    };
    if machine_id.is_some_and(|id| id != facts.machine_id) {
        return mismatch(format!("has another machine id than {name}"));
    }
    if facts
        .traces
        .iter()
        .any(|(_, trace)| trace.ends_with("/kube-apiserver.yaml") || trace.ends_with("/etcd.yaml"))
    {
        let fix = "remove it with the tool that set the cluster up";
        return Err(Failure::new(
            Code::NODE_CONTROL_PLANE,
            "the host runs a control plane's static pods",
            fix,
        ));
    }
    if facts.system.runs("cloudcore")
        && facts
            .traces
            .iter()
            .any(|(method, _)| *method == Method::Keadm)
    {
        let fix = "move cloudcore first, or stop edgecore by hand and use --unreachable";
        return Err(Failure::new(
            Code::NODE_CONTROL_PLANE,
            "the host runs cloudcore, whose files a reset would remove",
            fix,
        ));
    }
    let Some(member) = &facts.membership else {
        let has_traces = |method: &Method| {
            machine_id.is_some() && facts.traces.iter().any(|(of, _)| of == method)
        };
        return Ok([Method::Keadm, Method::Kubeadm]
            .into_iter()
            .filter(has_traces)
            .collect());
    };
    match entrance.and_then(|entrance| member.came_through(entrance)) {
        _ if *member.name != *name => mismatch(format!("has joined as {}", member.name)),
        Some(false) => Err(Failure::new(
            Code::HOST_OTHER_CLUSTER,
            "the host has joined another cluster",
            "check the kubeconfig; --unreachable removes only the Node",
        )),
        None if machine_id.is_none() => {
            mismatch("can't be shown to belong to this cluster".to_owned())
        }
        _ => Ok(vec![member.method]),
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::ticket::KubeadmEntrance;

    use super::*;
    use crate::host::Membership;

    fn host(member: Option<(&str, &str)>, trace: &str) -> Facts {
        let membership = member.map(|(name, ca)| Membership {
            method: Method::Kubeadm,
            name: name.parse().unwrap(),
            ca_hashes: vec![ca.into()],
            service_state: String::new(),
        });
        Facts {
            machine_id: "id".into(),
            membership,
            traces: vec![(Method::Kubeadm, trace.into())],
            ..Facts::default()
        }
    }

    fn judge(facts: Facts, machine_id: Option<&str>, knows_ca: bool) -> String {
        let entrance = Entrance::Kubeadm(KubeadmEntrance {
            api_server: "a:1".parse().unwrap(),
            ca_key_hashes: vec!["ca".into()],
        });
        let identity = Identity {
            name: "n",
            machine_id,
            entrance: knows_ca.then_some(&entrance),
        };
        to_reset(&facts, &identity).map_or_else(
            |failure| failure.code.to_string(),
            |methods| format!("{methods:?}"),
        )
    }

    #[test]
    fn a_host_is_reset_only_on_proof_that_it_is_the_node() {
        let member = || host(Some(("n", "ca")), "f");
        assert_eq!(
            [
                judge(member(), Some("id"), false),
                judge(member(), None, true),
                judge(host(None, "f"), Some("id"), false)
            ],
            ["[Kubeadm]"; 3]
        );
        assert_eq!(
            [
                judge(member(), Some("other"), true),
                judge(member(), None, false)
            ],
            ["host.mismatch"; 2]
        );
        assert_eq!(
            judge(host(Some(("clone", "ca")), "f"), Some("id"), true),
            "host.mismatch"
        );
        assert_eq!(
            judge(host(Some(("n", "elsewhere")), "f"), Some("id"), true),
            "host.other_cluster"
        );
        assert_eq!(judge(host(None, "f"), None, true), "[]");
        let mut cloud_side = Facts {
            traces: vec![(Method::Keadm, "/etc/kubeedge".into())],
            ..host(None, "")
        };
        cloud_side.system.running.push("cloudcore".into());
        assert_eq!(judge(cloud_side, Some("id"), true), "node.control_plane");
        assert_eq!(
            judge(
                host(Some(("n", "ca")), "/etc/kubernetes/manifests/etcd.yaml"),
                Some("id"),
                true
            ),
            "node.control_plane"
        );
    }
}
