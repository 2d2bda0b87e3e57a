//! The cluster's side of the preflight. It only reads.

use muster_cluster::csr::{CLIENT_SIGNER, SERVING_SIGNER};
use muster_cluster::survey::Permission;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Method};
use muster_messages::task::{Task, Work};
use muster_messages::ticket::{Entrance, Survey};

use super::{cloudcore, endpoint};
use crate::roles::cluster::{ClusterContext, cluster_failure};

pub(crate) async fn survey_for(
    cluster: &ClusterContext,
    task: &Task,
    method: Option<Method>,
) -> Result<Survey, Failure> {
    let (settings, hosts) = match &task.work {
        Work::Join(order) => (&order.settings, order.hosts),
        _ => (&JoinSettings::default(), 0),
    };
    let cell = cluster
        .surveys
        .cell((task.attempt.task.job.clone(), method.map(Method::service)));
    cell.get_or_try_init(|| {
        survey(
            cluster,
            settings,
            settings.chosen_method().or(method),
            hosts,
        )
    })
    .await
    .cloned()
}

/// The checks for the method asked about, else for each that the cluster allows.
pub(crate) async fn doctor_checks(
    cluster: &ClusterContext,
    settings: &JoinSettings,
    hosts: usize,
) -> Vec<Check> {
    let mut checks = Vec::new();
    let examined = async {
        let version = cluster.api.version().await.map_err(cluster_failure)?;
        checks.push(Check::passed(
            Code::CLUSTER_UNREACHABLE,
            format!("the API server is {version}"),
        ));
        let methods = match settings.chosen_method() {
            Some(method) => vec![method],
            None => endpoint::methods(&cluster.api, settings.kubeedge_namespace()).await?,
        };
        for method in methods {
            checks.extend(survey(cluster, settings, Some(method), hosts).await?.checks);
        }
        Ok::<_, Failure>(())
    };
    let stopped = examined.await.err();
    checks.into_iter().chain(stopped.map(Check::from)).collect()
}

/// Fails only for what may pass, so that the site asks again. Any other problem is one of the checks.
async fn survey(
    cluster: &ClusterContext,
    settings: &JoinSettings,
    method: Option<Method>,
    hosts: usize,
) -> Result<Survey, Failure> {
    let (kubernetes, cni_installers) =
        futures::try_join!(cluster.api.version(), cluster.api.cni_installers())
            .map_err(cluster_failure)?;
    let mut survey = Survey {
        kubernetes,
        cni_installers,
        ..Survey::default()
    };
    match fill_in(cluster, &mut survey, settings, method, hosts).await {
        Err(outage) if outage.code == Code::CLUSTER_UNREACHABLE => return Err(outage),
        // The check of permissions has named this one among the rest.
        Err(refusal)
            if survey
                .checks
                .iter()
                .filter_map(Check::failure)
                .any(|known| known.code == refusal.code) => {}
        result => survey.checks.extend(result.err().map(Check::from)),
    }
    Ok(survey)
}

async fn fill_in(
    cluster: &ClusterContext,
    survey: &mut Survey,
    settings: &JoinSettings,
    method: Option<Method>,
    hosts: usize,
) -> Result<(), Failure> {
    let namespace = settings.kubeedge_namespace();
    let method = match method {
        Some(method) => method,
        None => single_method(&endpoint::methods(&cluster.api, namespace).await?)?,
    };
    survey.method = Some(method);
    let purpose = format!("join with {method}");
    let (permitted, found) = futures::join!(
        cluster.check_permissions(&purpose, needs(method, settings)),
        endpoint::find(&cluster.api, settings, method)
    );
    survey.checks.push(permitted?);
    let endpoint::Found { entrance, edge } = found?;
    match (&entrance, edge) {
        (Entrance::Keadm(entrance), Some((cloudcore, token))) => {
            let connected = cluster.cache.read(|view| {
                view.nodes()
                    .filter(|node| node.is_edge && node.not_ready.is_none())
                    .count()
            });
            let connected = connected.await.unwrap_or_default();
            let side = cloudcore::CloudSide {
                cloudcore,
                token,
                entrance,
                namespace,
            };
            survey.checks.extend(side.checks(connected, hosts).await);
        }
        (Entrance::Kubeadm(entrance), _) => {
            survey.checks.push(Check::passed(
                Code::CLUSTER_BOOTSTRAP,
                format!("kubeadm finds the cluster at {}", entrance.api_server),
            ));
        }
        _ => {}
    }
    survey.entrance = Some(entrance);
    Ok(())
}

fn single_method(methods: &[Method]) -> Result<Method, Failure> {
    match methods {
        [method] => Ok(*method),
        _ => Err(Failure::new(
            Code::CLUSTER_METHOD,
            "the cluster allows both keadm and kubeadm",
            "choose one with --method",
        )),
    }
}

fn needs(method: Method, settings: &JoinSettings) -> Vec<Permission> {
    let own = match method {
        Method::Keadm => {
            vec![
                Permission::new("get", "secrets")
                    .within(settings.kubeedge_namespace())
                    .named("tokensecret"),
            ]
        }
        Method::Kubeadm => vec![
            Permission::new("get", "configmaps")
                .within("kube-public")
                .named("cluster-info"),
            Permission::new("get", "configmaps")
                .within("kube-system")
                .named("kubeadm-config"),
            Permission::new("create", "secrets").within("kube-system"),
            Permission::new("delete", "secrets").within("kube-system"),
        ],
    };
    let approving = (settings.approve_csrs && method == Method::Kubeadm).then(approval_permissions);
    ["get", "list", "watch"]
        .into_iter()
        .map(|verb| Permission::new(verb, "nodes"))
        .chain(own)
        .chain(approving.into_iter().flatten())
        .collect()
}

/// Returns the permissions that approving kubelets' CSRs takes.
fn approval_permissions() -> Vec<Permission> {
    const REQUESTS: &str = "certificatesigningrequests.certificates.k8s.io";
    let reads = ["get", "list", "watch"].map(|verb| Permission::new(verb, REQUESTS));
    let signers = [CLIENT_SIGNER, SERVING_SIGNER]
        .map(|signer| Permission::new("approve", "signers.certificates.k8s.io").named(signer));

    let mut permissions = Vec::from(reads);
    permissions.push(Permission::new("update", &format!("{REQUESTS}/approval")));
    permissions.extend(signers);
    permissions
}
