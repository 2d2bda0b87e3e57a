//! kubeadm's commands.

use muster_messages::job::{HostSettings, JoinSettings};
use muster_messages::ticket::KubeadmEntrance;
use serde_json::{Value, json};

use super::plan::Plan;
use super::runtime;
use crate::host::{Facts, Script};
use crate::version;

/// The only form of `kubeadm reset` that Muster runs or suggests.
///
/// The skipped phase empties etcd's data directory, also on a worker where etcd is a service that
/// kubeadm did not set up. Muster joins only workers, so no etcd on a host is Muster's.
pub(crate) const RESET_COMMAND: &str = "kubeadm reset --force --skip-phases=remove-etcd-member";

pub(super) fn join(
    plan: &Plan,
    entrance: &KubeadmEntrance,
    host: &HostSettings,
    settings: &JoinSettings,
    token: &str,
) -> Script {
    let configuration = configuration(plan, entrance, host, settings, token);
    Script::new("join with kubeadm", include_str!("kubeadm_join.sh"))
        .with("configuration", &configuration.to_string())
}

pub(crate) fn reset(facts: &Facts, settings: &JoinSettings) -> Script {
    Script::new("reset kubeadm", include_str!("kubeadm_reset.sh"))
        .with("command", RESET_COMMAND)
        .with(
            "socket",
            &runtime::endpoint(facts, settings, None).unwrap_or_default(),
        )
}

/// A JoinConfiguration in the version that the host's kubeadm reads. JSON is YAML, and needs no care with quoting.
fn configuration(
    plan: &Plan,
    entrance: &KubeadmEntrance,
    host: &HostSettings,
    settings: &JoinSettings,
    token: &str,
) -> Value {
    let minor = version::minor(&plan.facts.system.kubeadm_version).unwrap_or(u32::MAX);
    let version = match minor {
        ..22 => "v1beta2",
        22..31 => "v1beta3",
        31.. => "v1beta4",
    };
    let taints = host
        .taints
        .iter()
        .map(|taint| json!({"key": taint.key, "value": taint.value, "effect": taint.effect}));
    let mut registration = json!({"name": plan.name, "taints": taints.collect::<Vec<_>>()});
    if let Some(socket) = runtime::endpoint(&plan.facts, settings, None) {
        registration["criSocket"] = socket.into();
    }
    let labels: Vec<_> = host
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let arguments = [
        (!labels.is_empty()).then(|| ("node-labels", labels.join(","))),
        // Without it, a kubelet signs its own serving certificate unless the cluster's configuration says otherwise.
        settings
            .approve_csrs
            .then(|| ("rotate-server-certificates", "true".to_owned())),
    ];
    let arguments = arguments.into_iter().flatten();
    registration["kubeletExtraArgs"] = match version {
        "v1beta4" => arguments
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect(),
        _ => arguments.collect(),
    };
    let pins: Vec<_> = entrance
        .ca_key_hashes
        .iter()
        .map(|hash| format!("sha256:{hash}"))
        .collect();
    json!({
        "apiVersion": format!("kubeadm.k8s.io/{version}"),
        "kind": "JoinConfiguration",
        "discovery": {"bootstrapToken": {"apiServerEndpoint": entrance.api_server, "token": token, "caCertHashes": pins}},
        "nodeRegistration": registration,
    })
}

#[cfg(test)]
mod tests {
    use muster_messages::call::Intent;
    use muster_messages::job::Method;
    use muster_messages::ticket::Entrance;

    use super::*;
    use crate::host::System;

    #[test]
    fn the_configuration_follows_the_hosts_kubeadm() {
        let entrance = KubeadmEntrance {
            api_server: "a:6443".parse().unwrap(),
            ca_key_hashes: vec!["ab".into()],
        };
        let mut host = HostSettings::default();
        host.labels
            .insert("k".parse().unwrap(), "v".parse().unwrap());
        for (kubeadm, api, arguments) in [
            (
                "v1.21.14",
                "kubeadm.k8s.io/v1beta2",
                json!({"node-labels": "k=v"}),
            ),
            (
                "v1.22.0",
                "kubeadm.k8s.io/v1beta3",
                json!({"node-labels": "k=v"}),
            ),
            (
                "v1.30.9",
                "kubeadm.k8s.io/v1beta3",
                json!({"node-labels": "k=v"}),
            ),
            (
                "v1.31.0",
                "kubeadm.k8s.io/v1beta4",
                json!([{"name": "node-labels", "value": "k=v"}]),
            ),
        ] {
            let plan = Plan {
                intent: Intent::Join,
                name: "n".parse().unwrap(),
                method: Method::Kubeadm,
                entrance: Entrance::Kubeadm(entrance.clone()),
                facts: Facts {
                    system: System {
                        kubeadm_version: kubeadm.into(),
                        ..System::default()
                    },
                    ..Facts::default()
                },
            };
            let written = configuration(&plan, &entrance, &host, &JoinSettings::default(), "t");
            assert_eq!(
                (
                    &written["apiVersion"],
                    &written["nodeRegistration"]["kubeletExtraArgs"]
                ),
                (&json!(api), &arguments)
            );
            assert_eq!(
                written["discovery"]["bootstrapToken"]["caCertHashes"],
                json!(["sha256:ab"])
            );
        }
    }
}
