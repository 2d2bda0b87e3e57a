//! The cluster role: answers sites' questions, gives out tickets, and watches Nodes.

mod answer;
mod apply;
mod approval;
mod cloudcore;
mod csr_list;
mod departure;
mod entrance;
mod estate;
mod matching;
mod overview;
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
use muster_messages::task::{Attempt, Role, Task};
use muster_messages::value::ClusterName;

pub use self::estate::reach;

use self::estate::Estate;
use crate::line::Line;
use crate::{Shared, StatsConfig, pull};

/// A watch costs a little memory and no working slot.
const WATCH_CAPACITY: usize = 100_000;

struct ClusterRole {
    shared: Arc<Shared>,
    name: ClusterName,
    cluster: Cluster,
    mirror: Mirror,
    surveys: survey::Surveys,
    checksums: render::Checksums,
    /// Whether it keeps stats and approves renewals, outside any job.
    has_duties: bool,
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
        let credentials = stats
            .routes
            .contains(&Via::Direct)
            .then(|| cluster.kubelet_credentials(&stats.trust));
        Ok(Self {
            name,
            stats: stats::Stats::new(stats, credentials.transpose()?),
            cluster,
        })
    }
}

pub(crate) async fn start(
    shared: &Arc<Shared>,
    config: ClusterConfig,
) -> Result<Heartbeat, muster_bus::Error> {
    let stats = config.stats.config.clone();
    // An embedded agent acts only for its own command.
    let role = ClusterRole::new(shared, config, shared.lane.is_shared());
    let cluster_uid = Some(role.cluster.uid().to_owned());
    let heartbeat = Heartbeat {
        cluster_uid,
        ..shared.heartbeat(Role::Cluster(role.name.clone()))
    };
    let estate = Arc::new(Estate::new(role.clone(), stats));
    answer::serve(&estate).await?;
    shared.duties.spawn(
        shared
            .draining
            .clone()
            .run_until_cancelled_owned(estate.clone().close_idle()),
    );
    if role.has_duties {
        shared.duties.spawn(
            shared
                .draining
                .clone()
                .run_until_cancelled_owned(role.clone().approve_renewals()),
        );
        stats::start(&role).await?;
    }
    pull::start(shared, heartbeat.queue.clone(), WATCH_CAPACITY, estate);
    Ok(heartbeat)
}

impl ClusterRole {
    fn new(
        shared: &Arc<Shared>,
        ClusterConfig {
            name,
            cluster,
            stats,
        }: ClusterConfig,
        has_duties: bool,
    ) -> Arc<Self> {
        let ((surveys, checksums), mirror) = (Default::default(), cluster.mirror());
        Arc::new(Self {
            shared: shared.clone(),
            name,
            cluster,
            mirror,
            surveys,
            checksums,
            has_duties,
            stats,
        })
    }

    fn line(&self, attempt: Attempt) -> Line {
        Line {
            bus: self.shared.bus.clone(),
            role: Role::Cluster(self.name.clone()),
            attempt,
            holder: None,
        }
    }

    fn check_pin(&self, task: &Task) -> Result<(), Failure> {
        self.check_uid(self.cluster.uid(), task)
    }

    fn check_uid(&self, uid: &str, task: &Task) -> Result<(), Failure> {
        if task.cluster_uid == uid {
            return Ok(());
        }
        let agent = &self.shared.name;
        let message = format!(
            "the job is for the cluster {}, but the agent {agent} has {uid}",
            task.cluster_uid
        );
        Err(Failure::new(
            Code::CLUSTER_MISMATCH,
            message,
            format!("check the kubeconfig of every agent of {}", self.name),
        ))
    }
}

fn node_state(
    NodeSummary {
        name,
        is_edge,
        uid,
        machine_id,
        not_ready,
        ..
    }: NodeSummary,
) -> NodeState {
    NodeState {
        name,
        is_edge,
        uid,
        machine_id,
        not_ready,
    }
}

/// A cluster's error, with its code and its fix.
pub fn failure(error: Error) -> Failure {
    let (code, fix) = match error {
        Error::Forbidden { .. } => (
            Code::CLUSTER_FORBIDDEN,
            "grant that permission to the kubeconfig's user",
        ),
        Error::Absent(_) => (Code::CLUSTER_NOT_FOUND, "`muster clusters` lists them"),
        Error::NotReady(_) => (
            Code::CLUSTER_NOT_READY,
            "try again when `muster clusters` shows it healthy",
        ),
        Error::Config { .. } => (
            Code::CLUSTER_CONFIG,
            "mend it in the cluster that manages this one",
        ),
        Error::Bootstrap(_) => (
            Code::CLUSTER_BOOTSTRAP,
            "check kube-controller-manager, or run `kubeadm init phase bootstrap-token`",
        ),
        _ => (
            Code::CLUSTER_UNREACHABLE,
            "check the API server, then run the job again",
        ),
    };
    Failure::new(code, describe(&error), fix)
}
