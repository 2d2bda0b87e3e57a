//! Flags that several commands share, and the values that they turn into.
//!
//! Doc comments on fields are the help texts, so they are neither wrapped nor end in a period.

mod cluster;
mod contexts;
mod credentials;
mod drift;
mod global;
mod inventory;
mod job;
mod join;
mod kubelet;
mod method;
mod nats;
mod node;
mod parse;
mod preparation;
mod rollout;
mod saved;
mod schedule;
mod selection;
mod source_override;
mod sources;
mod ssh;
mod time;

pub(crate) use cluster::{ClusterFlags, cluster_name_of_context};
pub(crate) use contexts::{ConfigFile, Context, ContextName};
pub(crate) use drift::DriftFlags;
pub(crate) use global::{Defaults, GlobalFlags, context_in_variable};
pub(crate) use inventory::InventoryFlags;
pub(crate) use job::{AgentRunFlags, RunFlags, SubmitFlags};
pub(crate) use join::JoinFlags;
pub(crate) use kubelet::KubeletFlags;
pub(crate) use method::{KeadmFlags, MethodFlags};
pub(crate) use node::NodeFlags;
pub(crate) use parse::{
    PRIVATE_RANGES, make_absolute, parse_pair, parse_private, parse_range, parse_targets,
};
pub(crate) use preparation::PreparationFlags;
pub(crate) use saved::SavedFlags;
pub(crate) use schedule::ScheduleFlags;
pub(crate) use selection::SelectionFlags;
pub(crate) use source_override::override_source;
pub(crate) use sources::SourceFlags;
pub(crate) use ssh::SshFlags;
pub(crate) use time::{parse_long_retention, parse_past_time, period_in};
