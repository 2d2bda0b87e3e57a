//! Agents that replace their own binaries and credentials.

mod bad_binaries;
mod cuts;
mod fixtures;
mod format;
mod renew;
mod ssh_keys;
mod systems;
mod upgrade;
