//! One module for each kind of job.
//!
//! A kind's procedure takes its role's context, a [`Claim`](crate::runtime::Claim) and its order,
//! and returns `Result<Outcome, Abort>`. A kind never imports another kind: code that two kinds
//! share belongs in a module below this one.

pub(crate) mod agent_renew;
pub(crate) mod agent_upgrade;
pub(crate) mod apply;
pub(crate) mod exec;
pub(crate) mod host_keys;
pub(crate) mod join;
pub(crate) mod leave;
pub(crate) mod logs;
pub(crate) mod monitor;
pub(crate) mod nodes;
pub(crate) mod patch;
pub(crate) mod reboot;
pub(crate) mod render;
pub(crate) mod sync;
pub(crate) mod upgrade;
