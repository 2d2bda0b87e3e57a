//! The lab's own control of its hosts.

use crate::support::{Host, lab, lab_file, sh};

#[test]
fn a_host_with_a_frozen_process_can_be_removed() {
    needs_lab!();
    let host = Host::new("frozen");
    host.sh("systemd-run --unit frozen sleep inf
         if cd /sys/fs/cgroup/freezer; then
           mkdir frozen
           systemctl show frozen -P MainPID >frozen/cgroup.procs
           echo FROZEN >frozen/freezer.state
         else
           systemctl freeze frozen
         fi");

    lab(&["drop", &host.name]);

    let remains = format!(
        "xargs -I@ find @ -maxdepth 1 -name host-frozen <{}",
        lab_file("cgroups")
    );
    assert_eq!(sh(&remains), "");
}
