//! Finds the cluster that a task or query is about: the agent's own, or one that it manages.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_cluster::Cluster;
use muster_messages::failure::{Code, Failure};
use muster_messages::task::Task;
use muster_messages::value::Managed;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::context::{ClusterConfig, ClusterContext};
use super::convert::cluster_failure;
use super::managed::reach;
use crate::artifacts::ArtifactStore;
use crate::runtime::AgentContext;

/// How long a managed cluster may be unused before its watches are stopped.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// How long connecting to a managed cluster is retried.
///
/// It is short, because the answer must come before the requester gives up and asks again.
const CONNECT_RETRY_FOR: Duration = Duration::from_secs(10);

/// The agent's own cluster, and the managed clusters that it has connected to.
pub(crate) struct ClusterRegistry {
    own: Arc<ClusterContext>,
    /// By name and UID, since a cluster may be created again under its old name.
    managed: Mutex<HashMap<(Managed, String), Entry>>,
}

/// A managed cluster that is open, or is being opened.
struct Entry {
    context: Arc<OnceCell<Arc<ClusterContext>>>,
    last_used: Instant,
}

impl Entry {
    fn is_idle(&self) -> bool {
        let has_users = self
            .context
            .get()
            .is_some_and(|context| Arc::strong_count(context) > 1);
        !has_users && self.last_used.elapsed() >= IDLE_TIMEOUT
    }
}

impl ClusterRegistry {
    pub(crate) fn new(
        agent: &Arc<AgentContext>,
        artifacts: &Arc<ArtifactStore>,
        config: ClusterConfig,
    ) -> Self {
        let mut own = ClusterContext::new(agent, artifacts, config);
        // An embedded agent acts only for its own command.
        own.runs_duties = agent.lane.is_shared();

        Self {
            own: Arc::new(own),
            managed: Mutex::default(),
        }
    }

    /// Returns the cluster of the agent's kubeconfig.
    pub(crate) fn own(&self) -> &Arc<ClusterContext> {
        &self.own
    }

    /// Returns the agent's own cluster, or fails if `task` is bound to another.
    ///
    /// This is for a task that is bound to the manager even when it works on a managed cluster.
    pub(crate) fn own_for_task(&self, task: &Task) -> Result<&Arc<ClusterContext>, Failure> {
        self.check_binding(task, &self.own.api)?;
        Ok(&self.own)
    }

    /// Returns the cluster that `task` names, or fails if its UID is not the one in the task.
    pub(crate) async fn for_task(&self, task: &Task) -> Result<Arc<ClusterContext>, Failure> {
        let Some(managed) = &task.managed else {
            return self.own_for_task(task).cloned();
        };

        let connect = async {
            let api = self.connect(managed).await?;
            self.check_binding(task, &api)?;
            Ok(api)
        };
        self.get_or_open(managed, &task.cluster_uid, connect).await
    }

    /// Returns the managed cluster that has this name now, or the agent's own for `None`.
    pub(crate) async fn by_name(
        &self,
        managed: Option<&Managed>,
    ) -> Result<Arc<ClusterContext>, Failure> {
        let Some(managed) = managed else {
            return Ok(self.own.clone());
        };

        let api = self.connect(managed).await?;
        self.get_or_open(managed, api.uid(), async { Ok(api.clone()) })
            .await
    }

    /// Closes managed clusters that are idle, for as long as it is awaited.
    pub(crate) async fn close_idle(self: Arc<Self>) {
        loop {
            tokio::time::sleep(IDLE_TIMEOUT / 10).await;
            self.managed.lock().retain(|_, entry| !entry.is_idle());
        }
    }

    async fn connect(&self, managed: &Managed) -> Result<Cluster, Failure> {
        let manager = self.own.api.with_patience(CONNECT_RETRY_FOR);
        reach(&manager, Some(managed))
            .await
            .map_err(cluster_failure)
    }

    /// Returns a managed cluster's context, and awaits `connect` only if it has none yet.
    async fn get_or_open(
        &self,
        managed: &Managed,
        uid: &str,
        connect: impl Future<Output = Result<Cluster, Failure>>,
    ) -> Result<Arc<ClusterContext>, Failure> {
        let own = &self.own;
        let open = async || {
            let stats = own.kubelets.config().clone();
            let config = ClusterConfig::new(own.name.clone(), connect.await?, stats)
                .map_err(cluster_failure)?;
            let context = ClusterContext::new(&own.agent, &own.artifacts, config);
            Ok(Arc::new(context))
        };

        let cell = self.touch(managed, uid);
        cell.get_or_try_init(open).await.cloned()
    }

    /// Marks a managed cluster as just used, and returns the cell for its context.
    fn touch(&self, managed: &Managed, uid: &str) -> Arc<OnceCell<Arc<ClusterContext>>> {
        let now = Instant::now();
        let mut entries = self.managed.lock();
        let entry = entries
            .entry((managed.clone(), uid.to_owned()))
            .or_insert_with(|| Entry {
                context: Arc::default(),
                last_used: now,
            });

        entry.last_used = now;
        entry.context.clone()
    }

    /// Fails unless `api` leads to the cluster whose UID the task is bound to.
    fn check_binding(&self, task: &Task, api: &Cluster) -> Result<(), Failure> {
        let expected = &task.cluster_uid;
        let actual = api.uid();
        if expected == actual {
            return Ok(());
        }

        let agent = &self.own.agent.name;
        Err(Failure::new(
            Code::CLUSTER_MISMATCH,
            format!(
                "the job is for the cluster {expected}, but the agent {agent} is connected to \
                 {actual}"
            ),
            format!(
                "check that all agents of cluster {} have a kubeconfig for the same cluster",
                self.own.name
            ),
        ))
    }
}
