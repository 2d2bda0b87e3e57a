//! What an agent is told to do for one target of a job.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::agent_job::AgentOrder;
use super::kinds::{
    AgentUpgradeSettings, ApplyOrder, ExecOrder, ExecTarget, Job, JoinOrder, LeaveOrder, LogsOrder,
    PatchSettings, RebootSettings, RenderOrder, RenewalOrder, SyncOrder, UpgradeSettings,
};
use super::maintenance::MaintenanceOrder;
use super::target::Host;
use super::watch_order::WatchOrder;
use crate::check::Waiver;
use crate::value::{Ip, Labels, NodeName, Selector};

/// What a task tells its agent to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Work {
    /// For a site agent: join a host.
    Join(Box<JoinOrder>),
    /// For a site agent, or the cluster agent if the host is unreachable: remove a node.
    Leave(Box<LeaveOrder>),
    /// For a cluster agent: report on a machine's Node and CSRs. It takes no claim.
    Watch(Box<WatchOrder>),
    /// For a cluster agent: build a machine's user-data.
    Render(Box<RenderOrder>),
    /// For a cluster agent: list the nodes.
    Nodes {
        /// Selects the nodes by their labels.
        selector: Selector,
    },
    /// For a cluster agent: apply objects.
    Apply(Box<ApplyOrder>),
    /// For a site agent or a cluster agent: collect logs.
    Logs(Box<LogsOrder>),
    /// For a site agent: read a host's SSH key.
    Scan {
        /// The host to connect to.
        host: Box<Host>,
        /// Whether to accept any key, even if another is expected.
        replace: bool,
    },
    /// For a site agent: probe a machine's ports until it has joined. It takes no claim.
    Probe {
        /// The machine's address.
        address: Ip,
    },
    /// For a cluster agent: the same as [`Self::Watch`], but label the Node before it counts as Ready.
    WatchAndLabel {
        /// The machine to watch for.
        order: Box<WatchOrder>,
        /// The labels to set on its Node.
        labels: Labels,
    },
    /// For a cluster agent: change a Node's labels and taints.
    Sync(Box<SyncOrder>),
    /// For a site agent: run a command on a host.
    Exec(Box<ExecOrder>),
    /// For a site agent: upgrade a node.
    Upgrade(Box<MaintenanceOrder<UpgradeSettings>>),
    /// For a site agent: reboot a node's host.
    Reboot(Box<MaintenanceOrder<RebootSettings>>),
    /// For a site agent: install updates on a node's host.
    Patch(Box<MaintenanceOrder<PatchSettings>>),
    /// For any agent: replace its own binary.
    AgentUpgrade(Box<AgentOrder<AgentUpgradeSettings>>),
    /// For any agent: replace its own credentials.
    AgentRenew(Box<AgentOrder<RenewalOrder>>),
    /// Work that only a newer coordinator knows.
    #[serde(other)]
    Unknown,
}

impl Job {
    /// Returns the work for the target at `index`. `accepted` is when the user first asked for it.
    ///
    /// Returns `None` if there is no such target, or if a `Monitor` has no address to probe.
    pub fn work(&self, index: usize, accepted: Timestamp) -> Option<Work> {
        Some(match self {
            Self::Join(job) => Work::Join(Box::new(job.order(index)?)),
            Self::Leave(job) => Work::Leave(Box::new(job.order(index, accepted)?)),
            Self::Monitor(job) => Work::Probe {
                address: job.machines.get(index)?.address?,
            },
            Self::Render(job) => Work::Render(Box::new(job.order(index)?)),
            Self::Nodes(job) => Work::Nodes {
                selector: job.selector.clone(),
            },
            Self::Apply(job) => Work::Apply(Box::new(job.order(index)?)),
            Self::Logs(job) => Work::Logs(Box::new(job.order(index)?)),
            Self::HostKeys(job) => Work::Scan {
                host: Box::new(self.host(index)?),
                replace: job.replace,
            },
            Self::Sync(job) => Work::Sync(Box::new(job.order(index, accepted)?)),
            Self::Exec(job) => Work::Exec(Box::new(job.order(index, accepted)?)),
            Self::Upgrade(job) => Work::Upgrade(Box::new(job.order(index, accepted)?)),
            Self::Reboot(job) => Work::Reboot(Box::new(job.order(index, accepted)?)),
            Self::Patch(job) => Work::Patch(Box::new(job.order(index, accepted)?)),
            Self::AgentUpgrade(job) => Work::AgentUpgrade(Box::new(job.order(index)?)),
            Self::AgentRenew(job) => Work::AgentRenew(Box::new(job.order(index)?)),
        })
    }
}

impl Work {
    /// Returns the order of either kind of watch.
    pub fn watch_order(&self) -> Option<&WatchOrder> {
        match self {
            Self::Watch(order) | Self::WatchAndLabel { order, .. } => Some(order),
            _ => None,
        }
    }

    /// Returns the waivers that this work's own settings imply, beyond those of its job.
    pub fn implied_waivers(&self) -> Vec<Waiver> {
        match self {
            Self::Join(order) => order.host.settings.implied_waivers(),
            _ => Vec::new(),
        }
    }

    /// Returns what the task's agent may ask the cluster agent to do with an existing Node.
    ///
    /// This is a security boundary: a site agent has no credentials for the cluster, and gets no
    /// more than is listed here.
    pub fn node_rights(&self) -> Option<NodeRights<'_>> {
        use NodeRight::{Delete, Drain, Read, Uncordon};

        match self {
            Self::Leave(order) => Some(NodeRights {
                node: &order.member.name,
                accepted: order.since,
                rights: &[Read, Drain, Uncordon, Delete],
            }),
            Self::Sync(order) => Some(NodeRights {
                node: &order.node.name,
                accepted: order.since,
                rights: &[Read],
            }),
            Self::Exec(order) => match &order.target {
                ExecTarget::Node(node) => Some(NodeRights {
                    node: &node.name,
                    accepted: order.since,
                    rights: &[Read],
                }),
                ExecTarget::Host(_) => None,
            },
            Self::Upgrade(order) => Some(order.node_rights()),
            Self::Reboot(order) => Some(order.node_rights()),
            Self::Patch(order) => Some(order.node_rights()),
            Self::Join(_)
            | Self::Watch(_)
            | Self::WatchAndLabel { .. }
            | Self::Render(_)
            | Self::Nodes { .. }
            | Self::Apply(_)
            | Self::Logs(_)
            | Self::Scan { .. }
            | Self::Probe { .. }
            | Self::AgentUpgrade(_)
            | Self::AgentRenew(_)
            | Self::Unknown => None,
        }
    }
}

impl<S> MaintenanceOrder<S> {
    fn node_rights(&self) -> NodeRights<'_> {
        use NodeRight::{Drain, Read, Uncordon, Verify};

        NodeRights {
            node: &self.node.name,
            accepted: self.since,
            rights: if self.maintenance.no_drain {
                &[Read, Verify, Uncordon]
            } else {
                &[Read, Verify, Drain, Uncordon]
            },
        }
    }
}

/// What a task may have done to one Node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NodeRights<'a> {
    /// The name of the only Node that the rights apply to.
    pub node: &'a NodeName,
    /// When the job was accepted. A Node that is newer is not the one that the user meant.
    pub accepted: Timestamp,
    rights: &'static [NodeRight],
}

impl NodeRights<'_> {
    /// Returns whether the task has this right.
    pub fn allows(&self, right: NodeRight) -> bool {
        self.rights.contains(&right)
    }
}

/// An operation that the cluster agent can do on a Node for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeRight {
    /// Read the Node and count its pods.
    Read,
    /// Cordon the Node and evict its pods.
    Drain,
    /// Undo a cordon that the task's own job has made, or a temporary one that a job has left.
    Uncordon,
    /// Delete the Node.
    Delete,
    /// Read the Node's version, boot ID and Lease.
    Verify,
}
