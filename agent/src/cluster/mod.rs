//! The cluster role: answers sites' questions, gives out tickets, and watches Nodes.

mod answer;
mod approval;
mod cloudcore;
mod departure;
mod entrance;
mod matching;
mod render;
mod renewal;
mod stats;
mod survey;
mod ticket;
mod watch;

use std::sync::Arc;

use muster_cluster::mirror::Mirror;
use muster_cluster::nodes::NodeSummary;
use muster_cluster::{Cluster, Error};
use muster_messages::call::Heartbeat;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::host::NodeState;
use muster_messages::sample::Via;
use muster_messages::task::{Attempt, Role, Task, Work};
use muster_messages::value::ClusterName;

use crate::claim::{self, Claim, Procedures, Stop};
use crate::line::Line;
use crate::pull::{self, Disposal, Handler, Slot};
use crate::{Shared, StatsConfig, leave};

/// A watch costs a little memory and no working slot.
const WATCH_CAPACITY: usize = 100_000;

struct ClusterRole {
    shared: Arc<Shared>,
    name: ClusterName,
    cluster: Cluster,
    mirror: Mirror,
    surveys: survey::Surveys,
    checksums: render::Checksums,
    stats: stats::Stats,
}

/// The cluster role's configuration.
pub struct ClusterConfig {
    name: ClusterName,
    cluster: Cluster,
    stats: stats::Stats,
}

impl ClusterConfig {
    /// Fails if the credentials for kubelets can't be put together.
    pub fn new(name: ClusterName, cluster: Cluster, stats: StatsConfig) -> Result<Self, Error> {
        let credentials = stats.routes.contains(&Via::Direct).then(|| cluster.kubelet_credentials(&stats.trust));
        Ok(Self { name, stats: stats::Stats::new(stats, credentials.transpose()?), cluster })
    }
}

pub(crate) async fn start(shared: &Arc<Shared>, config: ClusterConfig) -> Result<Heartbeat, muster_bus::Error> {
    let ClusterConfig { name, cluster, stats } = config;
    let heartbeat =
        Heartbeat { cluster_uid: Some(cluster.uid().to_owned()), ..shared.heartbeat(Role::Cluster(name.clone())) };
    let role = Arc::new(ClusterRole {
        shared: shared.clone(),
        name,
        mirror: cluster.mirror(),
        cluster,
        surveys: Default::default(),
        checksums: Default::default(),
        stats,
    });
    answer::serve(&role).await?;
    // An embedded agent acts only for its own command.
    if shared.lane.is_shared() {
        shared.duties.spawn(shared.draining.clone().run_until_cancelled_owned(role.clone().approve_renewals()));
        stats::start(&role).await?;
    }
    pull::start(shared, heartbeat.queue.clone(), WATCH_CAPACITY, role);
    Ok(heartbeat)
}

impl Handler for ClusterRole {
    async fn handle(&self, task: Task, slot: Slot) -> Disposal {
        match task.work {
            Work::Watch(_) => self.watch(task).await,
            _ => claim::attend(&self.shared, self, task, slot).await,
        }
    }
}

impl Procedures for ClusterRole {
    async fn run(&self, claim: &Claim) -> Result<(), Stop> {
        match &claim.task.work {
            Work::Leave(order) if order.settings.unreachable => Box::pin(leave::run(None, claim, order)).await,
            Work::Render(order) => Box::pin(render::run(self, claim, order)).await,
            Work::Nodes { selector } => Box::pin(stats::run(self, claim, selector)).await,
            _ => Err(claim::unsupported().into()),
        }
    }
}

impl ClusterRole {
    fn line(&self, attempt: Attempt) -> Line {
        Line { bus: self.shared.bus.clone(), role: Role::Cluster(self.name.clone()), attempt, holder: None }
    }

    fn check_pin(&self, task: &Task) -> Result<(), Failure> {
        if task.cluster_uid == self.cluster.uid() {
            return Ok(());
        }
        let (agent, uid) = (&self.shared.name, self.cluster.uid());
        let message = format!("the job is for the cluster {}, but the agent {agent} has {uid}", task.cluster_uid);
        Err(Failure::new(
            Code::CLUSTER_MISMATCH,
            message,
            format!("check the kubeconfig of every agent of {}", self.name),
        ))
    }
}

fn node_state(NodeSummary { name, is_edge, uid, machine_id, not_ready, .. }: NodeSummary) -> NodeState {
    NodeState { name, is_edge, uid, machine_id, not_ready }
}

fn failure(error: Error) -> Failure {
    let (code, fix) = match error {
        Error::Forbidden { .. } => (Code::CLUSTER_FORBIDDEN, "grant that permission to the kubeconfig's user"),
        Error::Bootstrap(_) => {
            (Code::CLUSTER_BOOTSTRAP, "check kube-controller-manager, or run `kubeadm init phase bootstrap-token`")
        }
        _ => (Code::CLUSTER_UNREACHABLE, "check the API server, then run the job again"),
    };
    Failure::new(code, describe(&error), fix)
}
