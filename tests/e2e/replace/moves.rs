//! Tasks follow a node's machine to the address that its Node reports.

use super::pins_of;
use crate::support::{Cluster, Host, Muster, Run, eventually};

/// Gives `host` the address `to` in place of `from`, as DHCP would.
fn readdress(host: &Host, from: &str, to: &str) {
    host.sh(&format!(
        "ip address del {from}/24 dev eth0; ip address add {to}/24 dev eth0
         ip route replace default via 10.77.0.1; sed -i 's/^{from} /{to} /' /etc/hosts"
    ));
}

fn wait_for_report(cluster: &Cluster, host: &Host, address: &str) {
    host.sh("systemctl restart kubelet");
    eventually("the Node reports its new address", || {
        cluster.node(&host.name).unwrap()["status"]["addresses"][0]["address"] == address
    });
}

#[track_caller]
fn assert_followed(run: Run) {
    let warnings = run.exits(0).checks(0, "warning");
    assert!(warnings.contains(&"host.moved".to_owned()), "{warnings:?}");
}

#[test]
fn logs_join_and_leave_follow_a_host_whose_old_address_went_to_another() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("wanderer");
    let neighbor = Host::new("wanderer-neighbor");
    let first = host.address.as_str();
    let second = neighbor.address.as_str();
    let user = Muster::on(&cluster);
    let logs = || {
        let flags = Muster::ssh_flags();
        user.run(&format!("logs wanderer --out logs -o json {flags}"))
    };
    let assert_recorded_at = |address: &str| {
        assert_eq!(user.run("hosts -o jsonl").json()["address"], address);
        let pin = format!("default {address} {}", host.key_fingerprint());
        assert_eq!(pins_of(&user), [pin]);
    };
    user.run(&format!("hostkeys {first}")).exits(0);
    user.join(&host.arg()).exits(0);

    // A Node that reports another machine's address gets no login there.
    host.sh("systemctl stop kubelet ssh");
    cluster.kubectl(&format!(
        "patch node wanderer --subresource status --type json \
         -p '[{{\"op\": \"replace\", \"path\": \"/status/addresses/0/address\", \"value\": \"{second}\"}}]'"
    ));
    assert!(logs().fails_with("ssh.unreachable").contains(second));
    assert_recorded_at(first);

    readdress(&neighbor, second, first);
    readdress(&host, first, second);
    host.sh("systemctl start ssh");
    wait_for_report(&cluster, &host, second);
    assert_followed(user.leave("wanderer --dry-run"));
    assert_recorded_at(first);
    assert_followed(logs());
    assert_recorded_at(second);

    // An inventory that still has the first address does not undo the move.
    assert_followed(user.join(&format!("{} --recheck", host.arg())));
    assert_recorded_at(second);
    assert_eq!(neighbor.logins(), 0);

    readdress(&neighbor, first, second);
    readdress(&host, second, first);
    wait_for_report(&cluster, &host, first);
    user.join(&host.arg()).exits(0);
    assert_recorded_at(first);

    // A clone has the same host key, so only its machine id gives it away.
    let key = "/etc/ssh/ssh_host_ed25519_key";
    for file in [key.to_owned(), format!("{key}.pub")] {
        neighbor.write(&file, &host.sh(&format!("cat {file}")));
    }
    neighbor.sh("systemctl restart ssh");
    readdress(&neighbor, second, first);
    readdress(&host, first, second);
    wait_for_report(&cluster, &host, second);
    assert_followed(user.leave("wanderer"));
    assert!(!host.has("/etc/kubernetes/kubelet.conf"));
    assert!(pins_of(&user).is_empty());
}
