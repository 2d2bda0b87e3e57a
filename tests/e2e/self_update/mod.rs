//! Agents that replace their own binaries and credentials.

mod bad_binaries;
mod cuts;
pub(crate) mod fixtures;
mod format;
mod renew;
mod ssh_keys;
mod systems;
mod upgrade;
