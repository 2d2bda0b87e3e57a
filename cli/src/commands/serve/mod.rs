//! The long-running commands: `up`, `coordinator` and `agent`.

pub(super) mod agent;
mod connect;
pub(super) mod coordinator;
mod enrolled_sites;
mod metrics;
mod role_flags;
mod roles;
pub(super) mod up;
