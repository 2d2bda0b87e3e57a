//! The cluster's side of the preflight. It only reads.

use muster_cluster::survey::Permission;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Method};
use muster_messages::task::{Task, Work};
use muster_messages::ticket::{Entrance, Survey};
use muster_messages::value::JobId;

use super::{ClusterRole, approval, cloudcore, entrance, failure};
use crate::shared_state::Fresh;

/// By job, and by the service of the method that was asked about.
pub(super) type Surveys = Fresh<(JobId, Option<&'static str>), Survey>;

impl ClusterRole {
    pub(super) async fn survey_for(
        &self,
        task: &Task,
        method: Option<Method>,
    ) -> Result<Survey, Failure> {
        let (settings, hosts) = match &task.work {
            Work::Join(order) => (&order.settings, order.hosts),
            _ => (&JoinSettings::default(), 0),
        };
        let cell = self
            .surveys
            .cell((task.attempt.task.job.clone(), method.map(Method::service)));
        cell.get_or_try_init(|| self.survey(settings, settings.chosen_method().or(method), hosts))
            .await
            .cloned()
    }

    /// The checks for the method asked about, else for each that the cluster allows.
    pub(super) async fn examine(&self, settings: &JoinSettings, hosts: usize) -> Vec<Check> {
        let mut checks = Vec::new();
        let examined = async {
            let version = self.cluster.version().await.map_err(failure)?;
            checks.push(Check::passed(
                Code::CLUSTER_UNREACHABLE,
                format!("the API server is {version}"),
            ));
            let methods = match settings.chosen_method() {
                Some(method) => vec![method],
                None => entrance::methods(&self.cluster, settings.kubeedge_namespace()).await?,
            };
            for method in methods {
                checks.extend(self.survey(settings, Some(method), hosts).await?.checks);
            }
            Ok::<_, Failure>(())
        };
        let stopped = examined.await.err();
        checks.into_iter().chain(stopped.map(Check::from)).collect()
    }

    /// Fails only for what may pass, so that the site asks again. Any other problem is one of the checks.
    async fn survey(
        &self,
        settings: &JoinSettings,
        method: Option<Method>,
        hosts: usize,
    ) -> Result<Survey, Failure> {
        let (kubernetes, cni_installers) =
            futures::try_join!(self.cluster.version(), self.cluster.cni_installers())
                .map_err(failure)?;
        let mut survey = Survey {
            kubernetes,
            cni_installers,
            ..Survey::default()
        };
        match self.fill_in(&mut survey, settings, method, hosts).await {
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
        &self,
        survey: &mut Survey,
        settings: &JoinSettings,
        method: Option<Method>,
        hosts: usize,
    ) -> Result<(), Failure> {
        let namespace = settings.kubeedge_namespace();
        let method = match method {
            Some(method) => method,
            None => only(&entrance::methods(&self.cluster, namespace).await?)?,
        };
        survey.method = Some(method);
        let purpose = format!("join with {method}");
        let (permitted, found) = futures::join!(
            self.permits(&purpose, needs(method, settings)),
            entrance::find(&self.cluster, settings, method)
        );
        survey.checks.push(permitted?);
        let entrance::Found { entrance, edge } = found?;
        match (&entrance, edge) {
            (Entrance::Keadm(entrance), Some((cloudcore, token))) => {
                let connected = self.mirror.read(|view| {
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

    /// `purpose` completes "the kubeconfig may …".
    pub(super) async fn permits(
        &self,
        purpose: &str,
        needed: Vec<Permission>,
    ) -> Result<Check, Failure> {
        let lacking: Vec<String> = self
            .cluster
            .lacking(needed)
            .await
            .map_err(failure)?
            .iter()
            .map(ToString::to_string)
            .collect();
        Ok(if lacking.is_empty() {
            Check::passed(
                Code::CLUSTER_FORBIDDEN,
                format!("the kubeconfig may {purpose}"),
            )
        } else {
            let message = format!("to {purpose}, the kubeconfig lacks: {}", lacking.join("; "));
            Check::failed(
                Code::CLUSTER_FORBIDDEN,
                message,
                "grant those to the kubeconfig's user",
            )
        })
    }
}

fn only(methods: &[Method]) -> Result<Method, Failure> {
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
    let approving =
        (settings.approve_csrs && method == Method::Kubeadm).then(approval::permissions);
    ["get", "list", "watch"]
        .into_iter()
        .map(|verb| Permission::new(verb, "nodes"))
        .chain(own)
        .chain(approving.into_iter().flatten())
        .collect()
}
