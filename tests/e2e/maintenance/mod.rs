//! Upgrades, patches and reboots of joined nodes.

mod checks;
#[allow(dead_code, reason = "the tests of upgrades use the rest")]
mod fixtures;
mod reboot;
mod rollback;
mod upgrade;
