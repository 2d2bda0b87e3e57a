//! Muster as a user without the checkout gets it.

use std::path::Path;

use crate::maintenance::fixtures::{
    Install, OLD_PATCH, TARGET, boot, kubelet_version, source_flags,
};
use crate::support::{Cluster, Muster, assert_no_file_has, repository, sh};

/// Has `program` join, upgrade and remove a new host.
fn assert_manages_a_host(program: &Path, name: &str) {
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster).running(program);
    let host = boot(name, OLD_PATCH, Install::Binaries, &[]);

    muster.join(&host.arg()).exits(0);
    cluster.assert_joined(&host);

    let flags = format!("{} {}", Muster::ssh_flags(), source_flags());
    let upgrade = format!("upgrade {name} --to {TARGET} --yes --soak 0 {flags}");
    muster.run(&upgrade).exits(0);
    assert_eq!(kubelet_version(&cluster, name), TARGET);

    muster.leave(name).exits(0);
    assert!(cluster.node(name).is_none());
    assert!(!host.has("/etc/kubernetes/kubelet.conf"));
}

#[test]
#[ignore = "slow"]
fn an_installed_muster_joins_upgrades_and_removes_a_host() {
    needs_lab!();
    let program = std::env::var_os("MUSTER_INSTALLED")
        .expect("scripts/test --all sets this, from tests/install-from-git");

    assert_manages_a_host(program.as_ref(), "installed");
}

#[test]
fn the_release_archive_joins_upgrades_and_removes_a_host() {
    needs_lab!();
    let muster = Muster::new();

    sh(&format!(
        "cd {}; MUSTER_BINARY={} MUSTER_DIST=$PWD {}/scripts/release
        sha256sum --check *.sha256; mkdir local; tar -xf *.tar.gz -C local --strip-components 1
        grep -q canary local/share/man/man1/muster-join.1
        bash -n local/share/bash-completion/completions/muster
        grep -q 'client certificate' local/share/man/man1/muster.1",
        muster.path(""),
        muster.program.display(),
        repository().display()
    ));
    assert_no_file_has(&muster.path("local/share/bash-completion"), "keep-broker");

    assert_manages_a_host(muster.path("local/bin/muster").as_ref(), "released");
}
