//! What users do during a chaos run.

use std::ops::Range;

use super::testbed::Testbed;
use crate::faults::witness::LOG;
use crate::maintenance::fixtures::{TARGET, flags_for};
use crate::self_update::fixtures::build_stand_in;
use crate::support::Host;

/// The label that a sync sets, with the seed as its value.
pub(super) const LABEL: &str = "chaos";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation {
    Join,
    Exec,
    Sync,
    Reboot,
    Upgrade,
    UpgradeAgent,
    Replace,
    Leave,
}

impl Operation {
    /// A node's whole life.
    pub(super) const ALL: [Self; 8] = [
        Self::Join,
        Self::Exec,
        Self::Sync,
        Self::Reboot,
        Self::Upgrade,
        Self::UpgradeAgent,
        Self::Replace,
        Self::Leave,
    ];

    /// Returns the milliseconds between two faults, such that they reach the operation's last steps.
    pub(super) fn pace(self) -> Range<u64> {
        match self {
            Self::Reboot | Self::Upgrade => 500..9000,
            Self::Sync | Self::Leave => 100..1800,
            _ => 100..3500,
        }
    }

    /// Returns whether the command makes one job, and can print its ID.
    pub(super) fn is_one_job(self) -> bool {
        !matches!(self, Self::Sync | Self::Replace)
    }

    /// Does what comes before the command, and returns its arguments.
    pub(super) fn prepare(self, testbed: &mut Testbed, seed: u64, mirror: &str) -> String {
        if self == Self::Replace {
            testbed.reinstall_host(0);
        }
        let hosts = || testbed.witnesses.iter().map(|witness| &witness.host);
        let names = Vec::from_iter(hosts().map(|host| &*host.name)).join(" ");
        let site = &testbed.name;
        let admin = testbed.admin();
        let key = format!("--idempotency-key {self:?}-{seed}");
        let verify = "--yes --ready-timeout 90s --soak 2s";

        match self {
            Self::Join => {
                // The host keys of an earlier seed's hosts are pinned to these addresses.
                let pinned = |host: &Host| {
                    format!(
                        "{},{},{site},root,{}\n",
                        host.name,
                        host.address,
                        host.key_fingerprint()
                    )
                };
                let rows: String = hosts().map(pinned).collect();
                admin.write(
                    "join.csv",
                    &format!("name,ip,site,user,fingerprint\n{rows}"),
                );
                format!("join -i join.csv {key} --concurrency 2 --ready-timeout 90s")
            }
            Self::Exec => {
                let script = format!("echo command >>{LOG}; sleep 6; echo finished >>{LOG}");
                admin.write("command.sh", &script);
                format!("exec {names} {key} --yes --concurrency 1 --script command.sh")
            }
            Self::Sync => {
                let row = |host: &Host| {
                    format!(
                        "{},{},{site},root,{LABEL}={seed}\n",
                        host.name, host.address
                    )
                };
                let rows: String = hosts().map(row).collect();
                admin.write("sync.csv", &format!("name,ip,site,user,labels\n{rows}"));
                "sync -i sync.csv --yes --concurrency 1".to_owned()
            }
            Self::Reboot => format!("reboot {names} {key} {verify} --reboot-timeout 3m"),
            Self::Upgrade => {
                for host in hosts() {
                    // The upgrade would take the witness's wrapper for the program.
                    host.sh("rm /usr/local/bin/kubeadm");
                }
                format!(
                    "upgrade {names} {key} {verify} --to {TARGET} {}",
                    flags_for(mirror)
                )
            }
            Self::UpgradeAgent => {
                let binary = admin.path(&format!("release-{seed}"));
                build_stand_in(&binary, &admin.program, &format!("'-DRELEASE=\"{seed}\"'"));
                format!(
                    "agents upgrade --site {site} --yes --binary {binary} --soak 8s --confirm-timeout 1m"
                )
            }
            Self::Replace => format!("replace {site}-0 --yes --ready-timeout 90s"),
            Self::Leave => format!("leave {names} {key} --yes"),
        }
    }
}
