//! `cargo install`, as a user without the checkout runs it.

use crate::support::{Cluster, Host, Muster};

#[test]
fn an_installed_muster_joins_a_host() {
    needs_lab!();
    let program = std::env::var_os("MUSTER_INSTALLED").expect("scripts/test sets this, from tests/install-from-git");
    let (cluster, host) = (Cluster::main(), Host::new("installed"));
    Muster { program: program.into(), ..Muster::on(&cluster) }.join(&host.arg()).exits(0);
    cluster.assert_joined(&host);
}
