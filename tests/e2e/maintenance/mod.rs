//! Upgrades, patches and reboots of joined nodes.

mod binaries;
mod checks;
mod cordons;
#[allow(dead_code, reason = "the tests of upgrades use the rest")]
mod fixtures;
mod kubeedge;
mod patch;
mod permits;
mod reboot;
mod rollback;
mod software;
mod upgrade;
mod windows;
