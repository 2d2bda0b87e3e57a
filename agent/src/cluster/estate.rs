//! The agent's own cluster, and those that it manages. Each task and question goes to the one that it is about.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use muster_cluster::{Cluster, Error};
use muster_messages::failure::Failure;
use muster_messages::task::{Task, Work};
use muster_messages::value::Managed;
use tokio::sync::OnceCell;

use super::{ClusterConfig, ClusterRole, apply, failure, render, stats};
use crate::claim::{self, Claim, Procedures, Stop};
use crate::pull::{Disposal, Handler, Slot};
use crate::shared_state::lock;
use crate::{StatsConfig, leave, logs};

/// After this long out of use, a managed cluster's watches are stopped.
const IDLE: Duration = Duration::from_secs(600);
/// An answer must come before its asker gives up, and that one asks again.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(5);

type Opened = (Arc<OnceCell<Arc<ClusterRole>>>, Instant);

pub(super) struct Estate {
    pub(super) own: Arc<ClusterRole>,
    stats: StatsConfig,
    /// By UID too, since a cluster may be made again under its old name.
    managed: Mutex<HashMap<(Managed, String), Opened>>,
}

/// The managed cluster, or with none this one itself.
pub async fn reach(cluster: &Cluster, managed: Option<&Managed>) -> Result<Cluster, Error> {
    match managed {
        None => Ok(cluster.clone()),
        Some(Managed::Member(name)) => cluster.member(name).await,
        Some(Managed::Workload(workload)) => {
            let (namespace, name) = workload.parts();
            cluster.workload(namespace, name).await
        }
    }
}

impl Estate {
    pub(super) fn new(own: Arc<ClusterRole>, stats: StatsConfig) -> Self {
        Self {
            own,
            stats,
            managed: Mutex::default(),
        }
    }

    async fn connect(&self, managed: &Managed) -> Result<Cluster, Failure> {
        reach(&self.own.cluster.with_patience(PATIENCE), Some(managed))
            .await
            .map_err(failure)
    }

    /// The cluster as its manager has it now.
    pub(super) async fn current(
        &self,
        managed: Option<&Managed>,
    ) -> Result<Arc<ClusterRole>, Failure> {
        let Some(managed) = managed else {
            return Ok(self.own.clone());
        };
        let cluster = self.connect(managed).await?;
        self.opened(managed, cluster.uid(), async { Ok(cluster.clone()) })
            .await
    }

    /// The cluster that the task is pinned to.
    pub(super) async fn serving(&self, task: &Task) -> Result<Arc<ClusterRole>, Failure> {
        let Some(managed) = &task.managed else {
            return self.own.check_pin(task).map(|()| self.own.clone());
        };
        let connect = async {
            let cluster = self.connect(managed).await?;
            self.own.check_uid(cluster.uid(), task).map(|()| cluster)
        };
        self.opened(managed, &task.cluster_uid, connect).await
    }

    async fn serving_once_up(&self, task: &Task) -> Result<Arc<ClusterRole>, Failure> {
        let role = self.serving(task).await?;
        role.mirror
            .until_server_is_up()
            .await
            .map_err(failure)
            .map(|()| role)
    }

    async fn opened(
        &self,
        managed: &Managed,
        uid: &str,
        connect: impl Future<Output = Result<Cluster, Failure>>,
    ) -> Result<Arc<ClusterRole>, Failure> {
        let cell = {
            let mut all = lock(&self.managed);
            let (cell, used) = all
                .entry((managed.clone(), uid.to_owned()))
                .or_insert_with(|| (Arc::default(), Instant::now()));
            *used = Instant::now();
            cell.clone()
        };
        let open = async || {
            let config =
                ClusterConfig::new(self.own.name.clone(), connect.await?, self.stats.clone())
                    .map_err(failure)?;
            Ok(ClusterRole::new(&self.own.shared, config, false))
        };
        cell.get_or_try_init(open).await.cloned()
    }

    pub(super) async fn close_idle(self: Arc<Self>) {
        loop {
            tokio::time::sleep(IDLE / 10).await;
            lock(&self.managed).retain(|_, (cell, used)| {
                used.elapsed() < IDLE || cell.get().is_some_and(|role| Arc::strong_count(role) > 1)
            });
        }
    }
}

impl Handler for Estate {
    async fn handle(&self, task: Task, slot: Slot) -> Disposal {
        if !matches!(task.work, Work::Watch(_)) {
            return claim::attend(&self.own.shared, self, task, slot).await;
        }
        match self.serving(&task).await {
            Ok(role) => role.watch(task).await,
            Err(refusal) => {
                tracing::warn!("refused a task: {}", refusal.message);
                if task.expires <= Timestamp::now() {
                    Disposal::Finished
                } else {
                    Disposal::GiveBack(RETRY)
                }
            }
        }
    }
}

impl Procedures for Estate {
    async fn run(&self, claim: &Claim) -> Result<(), Stop> {
        let (own, task) = (&*self.own, &claim.task);
        match &task.work {
            Work::Leave(order) if order.settings.unreachable => {
                Box::pin(leave::run(None, claim, order)).await
            }
            Work::Render(order) => {
                Box::pin(render::run(
                    &*self.serving_once_up(task).await?,
                    claim,
                    order,
                ))
                .await
            }
            Work::Nodes { selector } => {
                Box::pin(stats::run(&*self.serving(task).await?, selector)).await
            }
            Work::Apply(order) => {
                own.check_pin(task)?;
                // If the outage lasts, each object says so.
                let _ = own.mirror.until_server_is_up().await;
                claim.in_time(Box::pin(apply::run(own, claim, order))).await
            }
            Work::Logs(order) => {
                own.check_pin(task)?;
                Box::pin(logs::from_cluster(&own.cluster, claim, order)).await
            }
            _ => Err(claim::unsupported().into()),
        }
    }
}
