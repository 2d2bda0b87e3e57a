//! The cluster's half of a join's preflight. It only reads.
//!
//! The host's half is in `kinds::join::preflight`.

use muster_cluster::admission::NodeRefusal;
use muster_cluster::csr::{CLIENT_SIGNER, SERVING_SIGNER};
use muster_cluster::survey::Permission;
use muster_messages::check::Check;
use muster_messages::cluster_op::Survey;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{HostSettings, JoinSettings, Method};
use muster_messages::task::{Task, Work};

use super::cluster::{Discovery, allowed_methods};
use super::{kubeadm, of};
use crate::roles::cluster::{ClusterContext, cluster_failure};

/// Runs the preflight for a task. A job's tasks share the result for a few seconds.
///
/// `method` counts only if the job does not choose one.
pub(crate) async fn for_task(
    cluster: &ClusterContext,
    task: &Task,
    method: Option<Method>,
) -> Result<Survey, Failure> {
    // Other kinds ask only to learn the cluster's CA.
    let (settings, hosts) = match &task.work {
        Work::Join(order) => (&order.settings, order.hosts),
        _ => (&JoinSettings::default(), 0),
    };
    let preflight = Preflight {
        cluster,
        settings,
        hosts,
        is_dry_run: task.dry_run && matches!(task.work, Work::Join(_)),
    };

    let key = (task.attempt.task.job.clone(), method.map(Method::service));
    let cached = cluster.surveys.cell(key);
    let run = || preflight.run(settings.chosen_method().or(method));
    let mut survey = cached.get_or_try_init(run).await?.clone();

    // This depends on the task's own host, so it is not shared. `label_check` expects it last.
    if let (Work::Join(order), Some(method)) = (&task.work, survey.method)
        && !order.host.settings.labels_through_api(method).is_empty()
    {
        let purpose = "set labels that a kubelet is not allowed to set";
        let needed = vec![Permission::new("patch", "nodes")];
        survey
            .checks
            .push(cluster.check_permissions(purpose, needed).await?);
    }
    Ok(survey)
}

/// Returns a survey's check of the permission to set a host's labels, if the host needs that.
pub(crate) fn label_check<'a>(survey: &'a Survey, host: &HostSettings) -> Option<&'a Check> {
    if host.labels_through_api(survey.method?).is_empty() {
        return None;
    }
    survey.checks.last()
}

/// Returns the checks that `muster doctor` shows: those of the method that the settings choose, or
/// else of each that the cluster allows.
pub(crate) async fn doctor_checks(
    cluster: &ClusterContext,
    settings: &JoinSettings,
    hosts: usize,
) -> Vec<Check> {
    let preflight = Preflight {
        cluster,
        settings,
        hosts,
        is_dry_run: true,
    };

    let mut checks = Vec::new();
    if let Err(failure) = preflight.check_each_method(&mut checks).await {
        checks.push(failure.into());
    }
    checks
}

/// The preflight of one job on one cluster.
struct Preflight<'a> {
    cluster: &'a ClusterContext,
    settings: &'a JoinSettings,
    /// How many hosts the job has.
    hosts: usize,
    /// Whether no real join follows, which would show if Nodes can register.
    is_dry_run: bool,
}

impl Preflight<'_> {
    async fn check_each_method(&self, checks: &mut Vec<Check>) -> Result<(), Failure> {
        let api = &self.cluster.api;
        let version = api.version().await.map_err(cluster_failure)?;
        checks.push(Check::passed(
            Code::CLUSTER_UNREACHABLE,
            format!("the API server is {version}"),
        ));

        let methods = match self.settings.chosen_method() {
            Some(method) => vec![method],
            None => allowed_methods(api, self.settings).await?,
        };
        for method in methods {
            checks.extend(self.run(Some(method)).await?.checks);
        }
        Ok(())
    }

    /// Runs the preflight for a method, or for the only one that the cluster allows.
    ///
    /// An outage is an error, so that the site asks again. Other problems are failed checks.
    async fn run(&self, method: Option<Method>) -> Result<Survey, Failure> {
        let api = &self.cluster.api;
        let (kubernetes, cni_installers) =
            futures::try_join!(api.version(), api.cni_installers()).map_err(cluster_failure)?;
        let mut survey = Survey {
            kubernetes,
            cni_installers,
            ..Survey::default()
        };

        let Err(failure) = self.check_method(method, &mut survey).await else {
            return Ok(survey);
        };
        if failure.code == Code::CLUSTER_UNREACHABLE {
            return Err(failure);
        }

        // The check of permissions has already named a missing one, along with all the others.
        let is_reported = survey
            .checks
            .iter()
            .filter_map(Check::failure)
            .any(|reported| reported.code == failure.code);
        if !is_reported {
            survey.checks.push(failure.into());
        }
        Ok(survey)
    }

    /// Adds the method, its checks and its endpoint to `survey`, as far as it gets.
    async fn check_method(
        &self,
        method: Option<Method>,
        survey: &mut Survey,
    ) -> Result<(), Failure> {
        let api = &self.cluster.api;
        let method = match method {
            Some(method) => method,
            None => single_method(&allowed_methods(api, self.settings).await?)?,
        };
        survey.method = Some(method);

        let purpose = format!("join with {method}");
        let needed = permissions(method, self.settings);
        let (permitted, discovery) = futures::join!(
            self.cluster.check_permissions(&purpose, needed),
            Discovery::read(api, self.settings, method),
        );
        survey.checks.push(permitted?);

        let discovery = discovery?;
        let checks = discovery.checks(self.cluster, self.hosts).await;
        survey.checks.extend(checks);
        if method.uses_csrs() {
            let checks = kubeadm::rights::checks(api, self.settings).await;
            survey.checks.extend(checks.map_err(cluster_failure)?);
        }
        if self.is_dry_run {
            let refusal = api.node_refusal().await.map_err(cluster_failure)?;
            survey.checks.extend(refusal.and_then(admission_check));
        }
        survey.entrance = Some(discovery.endpoint());
        Ok(())
    }
}

/// Returns the check for a cluster that refuses a sample Node.
fn admission_check(refusal: NodeRefusal) -> Option<Check> {
    match refusal {
        NodeRefusal::WebhookDown(reason) => Some(Check::failed(
            Code::NODE_NEVER_REGISTERED,
            format!("the API server can't create Nodes: {reason}"),
            "repair that admission webhook, or delete its configuration",
        )),
        NodeRefusal::Denied(reason) => Some(Check::warning(
            Code::NODE_NEVER_REGISTERED,
            format!("the API server refuses a sample Node, and may refuse the real one: {reason}"),
            "make sure that this admission webhook or policy allows the Node's name and labels",
        )),
        _ => None,
    }
}

/// Returns the only allowed method, or a failure that asks the user to choose.
fn single_method(allowed: &[Method]) -> Result<Method, Failure> {
    if let [method] = allowed {
        return Ok(*method);
    }

    let names: Vec<_> = allowed.iter().map(Method::to_string).collect();
    let both = if names.len() == 2 { "both " } else { "" };
    Err(Failure::new(
        Code::CLUSTER_METHOD,
        format!("the cluster allows {both}{}", names.join(" and ")),
        "choose one with --method",
    ))
}

/// Returns all the permissions that the cluster agent needs for a join.
fn permissions(method: Method, settings: &JoinSettings) -> Vec<Permission> {
    let mut permissions = read_permissions("nodes");
    permissions.extend(of(method).permissions(settings));
    if settings.approve_csrs && method.uses_csrs() {
        permissions.extend(approval_permissions());
    }
    permissions
}

/// Returns the permissions that it takes to approve kubelets' CSRs.
fn approval_permissions() -> Vec<Permission> {
    const CSRS: &str = "certificatesigningrequests.certificates.k8s.io";

    let mut permissions = read_permissions(CSRS);
    permissions.push(Permission::new("update", &format!("{CSRS}/approval")));
    for signer in [CLIENT_SIGNER, SERVING_SIGNER] {
        permissions.push(Permission::new("approve", "signers.certificates.k8s.io").named(signer));
    }
    permissions
}

fn read_permissions(resource: &str) -> Vec<Permission> {
    ["get", "list", "watch"]
        .map(|verb| Permission::new(verb, resource))
        .into()
}
