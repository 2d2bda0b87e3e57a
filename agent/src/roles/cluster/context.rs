//! One cluster, as procedures and request handlers use it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_cluster::node_cache::{Gap, NodeCache, View};
use muster_cluster::survey::Permission;
use muster_cluster::{Cluster, Error};
use muster_messages::call::{CLOCK_TOLERANCE, CallBody, Grant};
use muster_messages::check::Check;
use muster_messages::cluster_op::Survey;
use muster_messages::failure::{Code, Failure};
use muster_messages::task::{Attempt, Role};
use muster_messages::value::{ClusterName, JobId};

use super::convert::cluster_failure;
use crate::artifacts::ArtifactStore;
use crate::kubelet::{Kubelets, StatsConfig};
use crate::runtime::{AgentContext, CoordinatorClient, TtlCache};

/// How long the coordinator has to confirm a claim.
const GRANT_TIMEOUT: Duration = Duration::from_secs(10);

/// The cluster role's configuration.
pub struct ClusterConfig {
    name: ClusterName,
    cluster: Cluster,
    kubelets: Kubelets,
}

impl ClusterConfig {
    /// Configures the role for `cluster`, which jobs refer to as `name`.
    ///
    /// Fails if kubelets are to be read directly, and the credentials for that can't be loaded.
    pub fn new(name: ClusterName, cluster: Cluster, stats: StatsConfig) -> Result<Self, Error> {
        Ok(Self {
            name,
            kubelets: Kubelets::new(&cluster, stats)?,
            cluster,
        })
    }
}

/// What a procedure or a request handler needs to work on one cluster.
pub(crate) struct ClusterContext {
    pub(crate) agent: Arc<AgentContext>,
    pub(crate) artifacts: Arc<ArtifactStore>,
    /// The name that jobs use. A managed cluster has the name of its manager.
    pub(crate) name: ClusterName,
    /// The client for the API server.
    pub(crate) api: Cluster,
    /// The watch cache of Nodes and CSRs. It can be stale without showing it.
    pub(crate) cache: NodeCache,
    pub(crate) kubelets: Kubelets,
    /// Recent preflight results, by job and by the service of the method that was asked about.
    pub(crate) surveys: TtlCache<(JobId, Option<&'static str>), Survey>,
    /// Whether the agent publishes this cluster's stats and approves its renewals, outside any job.
    pub(crate) runs_duties: bool,
}

impl ClusterContext {
    /// Starts the cluster's watch cache, and returns a context that runs no duties.
    pub(super) fn new(
        agent: &Arc<AgentContext>,
        artifacts: &Arc<ArtifactStore>,
        config: ClusterConfig,
    ) -> Self {
        Self {
            agent: agent.clone(),
            artifacts: artifacts.clone(),
            name: config.name,
            cache: config.cluster.node_cache(),
            api: config.cluster,
            kubelets: config.kubelets,
            surveys: TtlCache::default(),
            runs_duties: false,
        }
    }

    /// Reads the cache, but does not wait out an outage, which a user who wants a list does not expect.
    pub(crate) async fn read_now<T>(&self, look: impl Fn(&View<'_>) -> T) -> Result<T, Failure> {
        if let Err(Gap::Outage(cause)) = self.cache.reader().read(|_| ()) {
            return Err(Failure::new(
                Code::CLUSTER_UNREACHABLE,
                format!("could not list Nodes: {cause}"),
                "check the API server",
            ));
        }
        self.cache.read(look).await.map_err(cluster_failure)
    }

    /// Returns a client for calls about an attempt that this agent has not claimed.
    pub(crate) fn coordinator(&self, attempt: &Attempt) -> CoordinatorClient {
        let role = Role::Cluster(self.name.clone());
        CoordinatorClient::for_observer(&self.agent.bus, role, attempt)
    }

    /// Returns the coordinator's signed confirmation that `attempt` has a live claim, if it does.
    pub(crate) async fn grant(&self, attempt: &Attempt) -> Option<Grant> {
        let coordinator = self.coordinator(attempt);
        let answer = tokio::time::timeout(GRANT_TIMEOUT, coordinator.call(CallBody::Vouch)).await;
        let signed = answer.ok()?.grant?;

        let grant: Grant = match self.agent.coordinator.verify(&signed) {
            Ok(grant) => grant,
            Err(error) => {
                tracing::warn!(
                    "refused a site's request because the coordinator's grant is invalid: {error}"
                );
                return None;
            }
        };

        let task = &grant.task;
        let is_for_this_attempt = task.attempt == *attempt && task.cluster == self.name;
        if !is_for_this_attempt || CLOCK_TOLERANCE.after(task.expires) <= Timestamp::now() {
            return None;
        }
        Some(grant)
    }

    /// Checks that the kubeconfig's user has the `needed` permissions.
    ///
    /// `purpose` completes the sentence "the kubeconfig has the RBAC permissions to …".
    pub(crate) async fn check_permissions(
        &self,
        purpose: &str,
        needed: Vec<Permission>,
    ) -> Result<Check, Failure> {
        let lacking = self.api.lacking(needed).await.map_err(cluster_failure)?;
        if lacking.is_empty() {
            let message = format!("the kubeconfig has the RBAC permissions to {purpose}");
            return Ok(Check::passed(Code::CLUSTER_FORBIDDEN, message));
        }

        let lacking: Vec<_> = lacking.iter().map(ToString::to_string).collect();
        Ok(Check::failed(
            Code::CLUSTER_FORBIDDEN,
            format!(
                "to {purpose}, the kubeconfig needs these RBAC permissions: {}",
                lacking.join("; ")
            ),
            "grant those permissions to the kubeconfig's user",
        ))
    }
}
