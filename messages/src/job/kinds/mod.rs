//! The list of job kinds. Each kind has its own module, and this file has only declarations.
//!
//! `docs/internals/adding-a-job-kind.md` shows how to add one.

mod agent_renew;
mod agent_upgrade;
mod apply;
mod exec;
mod host_keys;
mod join;
mod leave;
mod logs;
mod monitor;
mod nodes;
mod patch;
mod reboot;
mod render;
mod sync;
mod upgrade;

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::agent_renew::{AgentRenew, AgentRenewSettings, RenewalOrder};
pub use self::agent_upgrade::{AgentBinary, AgentUpgrade, AgentUpgradeSettings};
pub use self::apply::{Apply, ApplyOrder, ApplySettings};
pub use self::exec::{Exec, ExecCommand, ExecOrder, ExecSettings, ExecTarget};
pub use self::host_keys::HostKeys;
pub use self::join::{Join, JoinOrder};
pub use self::leave::{Leave, LeaveOrder, LeaveSettings};
pub use self::logs::{LogHost, LogRecord, LogSource, LogTransport, Logs, LogsOrder, LogsSettings};
pub use self::monitor::{Monitor, MonitorTarget, Until};
pub use self::nodes::Nodes;
pub use self::patch::{PackageChange, Patch, PatchSettings};
pub use self::reboot::{Reboot, RebootSettings};
pub use self::render::{
    Cloud, ExtraFile, Network, Openshift, Profile, Render, RenderOrder, RenderSettings,
    RenderTarget,
};
pub use self::sync::{SyncNodes, SyncOrder, SyncTarget};
pub use self::upgrade::{Upgrade, UpgradeSettings};
use super::common::Common;
use super::feature::Feature;
use super::spec::JobSpec;
use crate::access::UserRole;
use crate::document::{Field, Fields, Read};
use crate::value::Invalid;

/// A job for Muster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub enum Job {
    /// Joins hosts over SSH and waits until their Nodes are Ready.
    Join(Join),
    /// Drains nodes, resets their hosts, and removes their Nodes and host records.
    Leave(Leave),
    /// Follows machines that join by other means.
    Monitor(Monitor),
    /// Makes machines' first-boot user-data, and stores each in a Secret named after its machine.
    Render(Box<Render>),
    /// Lists a cluster's nodes, with their capacity and use.
    Nodes(Nodes),
    /// Creates or updates objects in one or more clusters, by server-side apply.
    Apply(Apply),
    /// Collects the logs of hosts, or of all of a workload cluster.
    Logs(Logs),
    /// Reads hosts' SSH keys through their sites' agents, and pins them.
    HostKeys(HostKeys),
    /// Sets labels and taints on joined nodes, and removes those that Muster has set.
    Sync(SyncNodes),
    /// Runs a command as root on hosts, at most once on each.
    Exec(Exec),
    /// Upgrades the kubelet or edgecore of nodes. A host undoes an upgrade that is not confirmed.
    Upgrade(Upgrade),
    /// Reboots the hosts of nodes, at most once each.
    Reboot(Reboot),
    /// Installs operating system updates, and reboots if they require it. It can't be rolled back.
    Patch(Patch),
    /// Replaces the binaries of agents. An agent returns to its old one unless the new one works.
    AgentUpgrade(AgentUpgrade),
    /// Gives agents new credentials. An agent keeps its old ones unless the new ones work.
    AgentRenew(AgentRenew),
}

/// The name of a kind of [`Job`], as job files, lists and events spell it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum JobKind {
    /// See [`Join`].
    Join,
    /// See [`Leave`].
    Leave,
    /// See [`Monitor`].
    Monitor,
    /// See [`Render`].
    Render,
    /// See [`Nodes`].
    Nodes,
    /// See [`Apply`].
    Apply,
    /// See [`Logs`].
    Logs,
    /// See [`HostKeys`].
    HostKeys,
    /// See [`SyncNodes`].
    Sync,
    /// See [`Exec`].
    Exec,
    /// See [`Upgrade`].
    Upgrade,
    /// See [`Reboot`].
    Reboot,
    /// See [`Patch`].
    Patch,
    /// See [`AgentUpgrade`].
    AgentUpgrade,
    /// See [`AgentRenew`].
    AgentRenew,
    /// The name of a kind that only a newer coordinator knows.
    #[serde(untagged)]
    Unknown(String),
}

impl Job {
    /// Returns the job's kind.
    pub fn job_kind(&self) -> JobKind {
        match self {
            Self::Join(_) => JobKind::Join,
            Self::Leave(_) => JobKind::Leave,
            Self::Monitor(_) => JobKind::Monitor,
            Self::Render(_) => JobKind::Render,
            Self::Nodes(_) => JobKind::Nodes,
            Self::Apply(_) => JobKind::Apply,
            Self::Logs(_) => JobKind::Logs,
            Self::HostKeys(_) => JobKind::HostKeys,
            Self::Sync(_) => JobKind::Sync,
            Self::Exec(_) => JobKind::Exec,
            Self::Upgrade(_) => JobKind::Upgrade,
            Self::Reboot(_) => JobKind::Reboot,
            Self::Patch(_) => JobKind::Patch,
            Self::AgentUpgrade(_) => JobKind::AgentUpgrade,
            Self::AgentRenew(_) => JobKind::AgentRenew,
        }
    }

    /// Returns the job as the trait that every kind implements.
    pub fn spec(&self) -> &dyn JobSpec {
        match self {
            Self::Join(job) => job,
            Self::Leave(job) => job,
            Self::Monitor(job) => job,
            Self::Render(job) => &**job,
            Self::Nodes(job) => job,
            Self::Apply(job) => job,
            Self::Logs(job) => job,
            Self::HostKeys(job) => job,
            Self::Sync(job) => job,
            Self::Exec(job) => job,
            Self::Upgrade(job) => job,
            Self::Reboot(job) => job,
            Self::Patch(job) => job,
            Self::AgentUpgrade(job) => job,
            Self::AgentRenew(job) => job,
        }
    }

    /// Returns the job as the trait that every kind implements, to change it.
    pub fn spec_mut(&mut self) -> &mut dyn JobSpec {
        match self {
            Self::Join(job) => job,
            Self::Leave(job) => job,
            Self::Monitor(job) => job,
            Self::Render(job) => &mut **job,
            Self::Nodes(job) => job,
            Self::Apply(job) => job,
            Self::Logs(job) => job,
            Self::HostKeys(job) => job,
            Self::Sync(job) => job,
            Self::Exec(job) => job,
            Self::Upgrade(job) => job,
            Self::Reboot(job) => job,
            Self::Patch(job) => job,
            Self::AgentUpgrade(job) => job,
            Self::AgentRenew(job) => job,
        }
    }
}

impl JobKind {
    /// Every kind that this build knows.
    pub const ALL: &[Self] = &[
        Self::Join,
        Self::Leave,
        Self::Monitor,
        Self::Render,
        Self::Nodes,
        Self::Apply,
        Self::Logs,
        Self::HostKeys,
        Self::Sync,
        Self::Exec,
        Self::Upgrade,
        Self::Reboot,
        Self::Patch,
        Self::AgentUpgrade,
        Self::AgentRenew,
    ];

    /// Returns the lowest role that may run and control jobs of this kind. Some settings need more.
    ///
    /// A new kind needs an admin, until someone has decided that it can't run other code as root.
    pub fn lowest_role(&self) -> UserRole {
        match self {
            Self::Join
            | Self::Leave
            | Self::Sync
            | Self::Monitor
            | Self::Render
            | Self::HostKeys
            | Self::Logs
            | Self::Nodes
            | Self::Upgrade
            | Self::Reboot
            | Self::Patch => UserRole::Operator,
            _ => UserRole::Admin,
        }
    }

    /// Reads the fields of a job of this kind, and notes their problems on `file`.
    pub(super) fn read_job(
        &self,
        file: &Field<'_>,
        fields: &mut Fields<'_>,
        common: Common,
    ) -> Option<Job> {
        Some(match self {
            Self::Join => Job::Join(Join::read(file, fields, common)?),
            Self::Leave => Job::Leave(Leave::read(file, fields, common)?),
            Self::Monitor => Job::Monitor(Monitor::read(file, fields, common)?),
            Self::Render => Job::Render(Box::new(Render::read(file, fields, common)?)),
            Self::Nodes => Job::Nodes(Nodes::read(file, fields, common)),
            Self::Apply => Job::Apply(Apply::read(file, fields, common)),
            Self::Logs => Job::Logs(Logs::read(file, fields, common)),
            Self::HostKeys => Job::HostKeys(HostKeys::read(file, fields, common)?),
            Self::Sync => Job::Sync(SyncNodes::read(file, fields, common)?),
            Self::Exec => Job::Exec(Exec::read(file, fields, common)),
            Self::Upgrade => Job::Upgrade(upgrade::read(file, fields, common)?),
            Self::Reboot => Job::Reboot(reboot::read(file, fields, common)?),
            Self::Patch => Job::Patch(patch::read(file, fields, common)?),
            Self::AgentUpgrade => Job::AgentUpgrade(agent_upgrade::read(file, fields, common)?),
            Self::AgentRenew => Job::AgentRenew(agent_renew::read(file, fields, common)?),
            Self::Unknown(_) => return None,
        })
    }

    /// Returns the kind's own fields of an example job, in YAML.
    pub(super) fn example(&self) -> Option<&'static str> {
        Some(match self {
            Self::Join => join::EXAMPLE,
            Self::Leave => leave::EXAMPLE,
            Self::Monitor => monitor::EXAMPLE,
            Self::Render => render::EXAMPLE,
            Self::Nodes => nodes::EXAMPLE,
            Self::Apply => apply::EXAMPLE,
            Self::Logs => logs::EXAMPLE,
            Self::HostKeys => host_keys::EXAMPLE,
            Self::Sync => sync::EXAMPLE,
            Self::Exec => exec::EXAMPLE,
            Self::Upgrade => upgrade::EXAMPLE,
            Self::Reboot => reboot::EXAMPLE,
            Self::Patch => patch::EXAMPLE,
            Self::AgentUpgrade => agent_upgrade::EXAMPLE,
            Self::AgentRenew => agent_renew::EXAMPLE,
            Self::Unknown(_) => return None,
        })
    }
}

impl Feature {
    /// Returns the feature of an agent that can do its role's part of this kind of job.
    pub fn for_kind(kind: &JobKind) -> Self {
        Self::named(kind)
    }
}

impl fmt::Display for JobKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for JobKind {
    type Err = Invalid;

    /// Reads the name of a known kind, in upper or lower case.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_named = |kind: &&Self| kind.to_string().eq_ignore_ascii_case(text.trim());
        if let Some(kind) = Self::ALL.iter().find(is_named) {
            return Ok(kind.clone());
        }

        let names: Vec<String> = Self::ALL.iter().map(ToString::to_string).collect();
        let fix = format!("use {}", names.join(" or "));
        Err(Invalid::new(text, "a kind of job", fix))
    }
}

impl Read for JobKind {
    fn read(field: Field<'_>) -> Option<Self> {
        field.parse()
    }
}
