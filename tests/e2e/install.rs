//! Muster as a user without the checkout gets it.

use crate::support::{Cluster, Host, Muster, assert_no_file_has, repository, sh};

#[test]
fn an_installed_muster_joins_a_host() {
    needs_lab!();
    let program = std::env::var_os("MUSTER_INSTALLED")
        .expect("scripts/test sets this, from tests/install-from-git");
    let cluster = Cluster::main();
    let host = Host::new("installed");
    let installed = Muster {
        program: program.into(),
        ..Muster::on(&cluster)
    };
    installed.join(&host.arg()).exits(0);
    cluster.assert_joined(&host);
}

#[test]
fn the_release_archive_joins_a_host_from_outside_the_checkout() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("released");
    let muster = Muster::on(&cluster);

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

    let unpacked = Muster {
        program: muster.path("local/bin/muster").into(),
        ..Muster::on(&cluster)
    };
    unpacked.join(&host.arg()).exits(0);
    cluster.assert_joined(&host);
}
