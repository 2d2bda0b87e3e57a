//! A failed or interrupted installation leaves a host that the next run can finish.

use super::repositories::Repository;
use super::{headline, install, install_arguments, packages};
use crate::support::{Cluster, Host, Muster, assert_has, eventually, mirror};

#[test]
fn an_expired_key_is_named_leaves_apt_working_and_is_renewed_from_a_later_minor() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::bare("expired-key");
    let muster = Muster::on(&cluster);
    let repository = Repository::publish("expired", "expired");
    let sources = "find /etc/apt -type f -exec md5sum {} + | sort";
    let before = host.sh(sources);

    let failed = install(&muster, &host, &repository.flag());
    assert_has(&headline(failed, "install.failed"), "has expired");
    assert_eq!(host.sh(sources), before);

    // Meanwhile a vendor's repository has gone, and an upgrade holds dpkg's lock.
    let vendor = "/etc/apt/sources.list.d/vendor.list";
    host.write(vendor, &format!("deb {}/gone/ /", mirror()));
    host.sh(r#"systemd-run --unit upgrade python3 -c "import fcntl, time
lock = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(lock, fcntl.LOCK_EX); time.sleep(900)""#);
    repository.renew_key_in_a_later_minor();

    let join = muster.start_join(&install_arguments(&host, &repository.flag()));
    eventually("apt waits for the lock", || {
        host.sh("cat /var/lib/muster/tasks/*/output")
            .contains("Waiting for cache lock")
    });
    host.sh("systemctl stop upgrade");
    join.wait().exits(0);
    cluster.assert_joined(&host);

    host.sh(&format!("rm {vendor}; apt-get update --error-on=any"));
    assert_has(&host.sh("apt-cache policy kubelet"), &repository.url);
}

#[test]
fn a_power_cut_while_unpacking_is_finished_by_the_same_job() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::bare("unplugged");
    let muster = Muster::on(&cluster);
    host.sh("mv /usr/bin/dpkg-deb /usr/bin/dpkg-deb.real");
    host.write(
        "/usr/bin/dpkg-deb",
        "#!/bin/sh\ncase $* in --fsys-tarfile*kubelet*) ! mkdir /root/stalled || sleep 900 ;; esac\n\
         exec dpkg-deb.real \"$@\"",
    );
    host.sh("chmod +x /usr/bin/dpkg-deb");

    let join = muster.start_join(&install_arguments(&host, &packages()));
    eventually("dpkg unpacks the kubelet", || host.has("/root/stalled"));
    assert_has(&host.sh("dpkg -l kubelet"), "iHR");
    host.reboot();

    join.wait().exits(0);
    cluster.assert_joined(&host);
    assert_eq!(host.sh("dpkg --audit; ls /var/lib/dpkg/updates"), "");
    assert_eq!(host.sh("apt-mark showhold | xargs"), "kubeadm kubelet");
}
