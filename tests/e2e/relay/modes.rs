//! Sessions in embedded mode, and on `muster up`.

use super::script;
use crate::support::{Cluster, Host, Muster, lab_file};

#[test]
fn ssh_and_proxy_work_without_a_deployment() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::light("relay-local");
    let address = &host.address;
    let flags = Muster::ssh_flags();
    let openssh = format!(
        "ssh -F none -i {} -o UserKnownHostsFile={} -o 'ProxyCommand muster proxy %h %p' \
         root@{address} hostname 2>&1",
        lab_file("id"),
        lab_file("known_hosts")
    );

    let embedded = Muster::on(&cluster);
    let run = embedded.run(&format!("ssh {flags} root@{address} -- 'hostname; exit 3'"));
    assert_eq!(run.exits(3).text(), "relay-local\n\n");
    assert_eq!(script(&embedded, &openssh), "relay-local");
    let unknown = embedded.run("ssh no-such-node").exits(2);
    unknown.stderr_has("no node is known as no-such-node");

    // This agent has no key, so the user gives one. For one name, its ssh_config has a loop.
    let hub = Muster::on(&cluster);
    let config = format!("Host looped\nHostName {address}\nProxyCommand muster proxy %h %p\n");
    hub.write("config", &config);
    let up = hub.start("up --cluster prod --stats-via off --ssh-config config");
    let up = up.wait_for_log("ready");
    let mut user = Muster::new();
    for line in up.stdout().lines() {
        let (name, value) = line.trim_start_matches("export ").split_once('=').unwrap();
        user = user.with(name, value);
    }

    let run = user.run(&format!("ssh {flags} root@{address} -- hostname"));
    assert_eq!(run.exits(0).text(), "relay-local\n\n");
    assert_eq!(script(&user, &openssh), "relay-local");
    let looped = user.run("proxy --site prod looped").exits(255);
    looped.stderr_has("which is a loop");
}
