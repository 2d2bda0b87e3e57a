//! Checks that the cluster's RBAC rules let a kubelet join with a bootstrap token.

use futures::future::try_join_all;
use muster_cluster::worker::JoinRight;
use muster_cluster::{Cluster, Error};
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::JoinSettings;

const RESTORE_TOKEN_RULES: &str = "kubeadm init phase bootstrap-token";
const RESTORE_CONFIG_RULES: &str = "kubeadm init phase upload-config all --config FILE";

/// Each right without which a join fails, what goes wrong, and the command that grants it.
const REQUIRED: [(JoinRight, &str, &str); 4] = [
    (
        JoinRight::ReadClusterInfo,
        "anonymous users are not allowed to read the ConfigMap cluster-info",
        RESTORE_TOKEN_RULES,
    ),
    (
        JoinRight::CreateCsr,
        "bootstrap tokens are not allowed to create CSRs",
        RESTORE_TOKEN_RULES,
    ),
    (
        JoinRight::ReadKubeadmConfig,
        "bootstrap tokens are not allowed to read the ConfigMap kubeadm-config",
        RESTORE_CONFIG_RULES,
    ),
    (
        JoinRight::ReadKubeletConfig,
        "bootstrap tokens are not allowed to read the ConfigMap kubelet-config",
        RESTORE_CONFIG_RULES,
    ),
];

/// Returns a check for each right that is known to be missing.
pub(in crate::methods) async fn checks(
    api: &Cluster,
    settings: &JoinSettings,
) -> Result<Vec<Check>, Error> {
    let (refusals, lacks_approval) = futures::try_join!(
        try_join_all(REQUIRED.map(|(right, ..)| api.refuses(right))),
        api.refuses(JoinRight::AutoApproval),
    )?;

    if refusals.contains(&true) {
        ensure_roles_are_loaded(api).await?;
    }

    let mut checks = Vec::new();
    for ((right, problem, command), is_refused) in REQUIRED.into_iter().zip(refusals) {
        if !is_refused || !is_needed(right, api, settings).await? {
            continue;
        }
        let fix = format!("restore kubeadm's RBAC rules with `{command}` on a control plane node");
        checks.push(Check::failed(Code::CLUSTER_BOOTSTRAP, problem, fix));
    }

    // A person or another controller may approve them.
    if lacks_approval && !settings.approve_csrs {
        checks.push(Check::warning(
            Code::CLUSTER_BOOTSTRAP,
            "the cluster does not approve a new kubelet's CSR automatically, so the join will wait",
            "add --approve-csrs, or approve it with `kubectl certificate approve`",
        ));
    }
    Ok(checks)
}

/// Reports an outage if the API server is not ready. One that is starting loads Roles and
/// ClusterRoles separately, and refuses what it has not loaded yet.
async fn ensure_roles_are_loaded(api: &Cluster) -> Result<(), Error> {
    match api.readiness().await {
        Err(Error::NotReady(reason)) => Err(Error::Unavailable {
            operation: "check the RBAC rules for joins".to_owned(),
            source: reason.into(),
        }),
        _ => Ok(()),
    }
}

async fn is_needed(
    right: JoinRight,
    api: &Cluster,
    settings: &JoinSettings,
) -> Result<bool, Error> {
    Ok(match right {
        // With its own address for the API server, a host is given the CA.
        JoinRight::ReadClusterInfo => settings.kubeadm.api_server.is_none(),
        // Before v1.24, that ConfigMap had the version in its name.
        JoinRight::ReadKubeletConfig => api.kubelet_config().await?.is_some(),
        _ => true,
    })
}
