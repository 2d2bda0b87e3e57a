//! Upgrades, patches and reboots of joined nodes.

mod binaries;
mod checks;
mod cordons;
pub(crate) mod fixtures;
mod kubeedge;
mod patch;
mod permits;
mod reboot;
mod rollback;
mod software;
mod upgrade;
mod windows;
