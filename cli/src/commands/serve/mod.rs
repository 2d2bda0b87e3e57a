//! Commands that run a service (`up`, `coordinator`, `agent` and `supervise`), and that back up and
//! restore its store.

pub(super) mod agent;
pub(super) mod backup;
mod connect;
pub(super) mod coordinator;
mod enrolled_sites;
mod metrics;
mod role_flags;
mod roles;
pub(super) mod supervise;
pub(super) mod up;
