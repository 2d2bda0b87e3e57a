//! Jump hosts and proxy commands.

use super::{Server, User, user_on};
use crate::support::{Cluster, DEAD_ADDRESS, Host, Muster, assert_has, lab_file};
use crate::terminal::Terminal;

#[test]
fn many_hosts_share_one_login_on_a_jump_host_that_takes_one_handshake_at_a_time() {
    needs_lab!();
    let gate = Host::light("ssh-narrow-gate");
    let user = user_on(&Cluster::main());
    let hosts: Vec<_> = (1..=8)
        .map(|number| Host::light(&format!("ssh-crowd-{number}")))
        .collect();
    let jump = format!(
        "--jump root@{}",
        gate.sshd(2201, "MaxStartups 1\nLogLevel VERBOSE")
    );
    let targets: String = hosts
        .iter()
        .map(|host| format!(" nobody@{}", host.address))
        .collect();
    let failures = |flags: &str| {
        let status = user
            .run(&format!("join -o json {jump} {flags}{targets}"))
            .exits(1)
            .json();
        let tasks = status["tasks"].as_array().unwrap();
        assert_eq!(tasks.len(), hosts.len());
        tasks
            .iter()
            .map(|task| task["failure"]["message"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };

    // Only a host that was reached and verified gets as far as refusing the user.
    for message in failures(&format!("--identity {}", lab_file("id"))) {
        let start = "SSH authentication failed for nobody@";
        assert!(message.starts_with(start), "{message}");
    }
    assert_eq!(gate.sshd_log(2201).matches("Accepted publickey").count(), 1);
    assert_eq!(gate.sshd_log(2201).matches("Connection from").count(), 1);

    user.write("wrong", "guess");
    for message in failures("--password-file wrong --concurrency 2") {
        assert_has(&message, &format!("at the jump host {}:2201", gate.address));
    }
    assert_eq!(gate.sshd_log(2201).matches("Failed password").count(), 1);
}

#[test]
fn two_sites_with_the_same_addresses_keep_their_own_routes_and_keys() {
    needs_lab!();
    let cluster = Cluster::main();
    let hosts = ["ssh-site-a", "ssh-site-b"].map(Host::new);
    let user = Muster::on(&cluster);

    // Each host plays its site's gate as well, so both the gates and the hosts are at 127.0.0.1.
    let lab_ssh = format!(
        "ssh -F none -i {} -o UserKnownHostsFile={}",
        lab_file("id"),
        lab_file("known_hosts")
    );
    for (site, host) in ["a", "b"].iter().zip(&hosts) {
        let config = format!(
            "Host till.{site}\n ProxyJump gate.{site}\n\
             Host gate.{site}\n ProxyCommand {lab_ssh} -W %h:%p root@{}\n\
             Host *.{site}\n HostName 127.0.0.1\n UserKnownHostsFile ~/.ssh/known_hosts.%n",
            host.address
        );
        user.write(&format!(".ssh/sites/{site}"), &config);
        for role in ["gate", "till"] {
            let line = format!("127.0.0.1 {}", host.public_key("ssh_host_ed25519_key"));
            user.write(&format!(".ssh/known_hosts.{role}.{site}"), &line);
        }
    }
    user.write(
        ".ssh/config",
        &format!(
            "Include sites/*\nUser root\nIdentityFile {}",
            lab_file("id")
        ),
    );

    user.joins("till.a till.b");
    for host in &hosts {
        cluster.assert_joined(host);
    }

    user.sh(
        "cd .ssh; mv known_hosts.till.a swap; mv known_hosts.till.b known_hosts.till.a; \
         mv swap known_hosts.till.b",
    );
    let swapped = user.run("join -o json till.a till.b").exits(1).json();
    for task in [0, 1] {
        assert_eq!(
            swapped["tasks"][task]["failure"]["code"], "ssh.host_key_mismatch",
            "{swapped}"
        );
    }
}

#[test]
fn a_chain_of_jump_hosts_is_followed_and_the_hop_at_fault_is_named() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("ssh-behind");
    let outer = Host::light("ssh-outer");
    let inner = Host::light("ssh-inner");
    let user = Muster::on(&cluster);

    user.sh(&format!(
        "mkdir .ssh; cp {} .ssh/id_ed25519",
        lab_file("id")
    ));
    host.sshd(2201, &format!("AllowUsers root@{}", inner.address));
    let root = format!("root@{}:2201", host.address);
    let inner_ipv6 = format!("[{}]:22", inner.ipv6_address());
    let chain = format!("{root} --jump 'root@{},root@{inner_ipv6}'", outer.address);

    user.is_refused(
        &chain,
        "ssh.host_key_unknown",
        &format!("at the jump host {}:22", outer.address),
    );

    let terminal = Terminal::run(&user, &format!("join {chain}"));
    for name in [
        format!("{} ssh-", outer.address),
        "fd77::".to_owned(),
        "]:2201 ssh-".to_owned(),
    ] {
        terminal.until(&name);
        terminal.type_line("y");
    }
    terminal.until("exit status 0");
    cluster.assert_joined(&host);

    user.is_refused(&root, "ssh.auth", "SSH authentication failed");
    let closed = outer.sshd(2201, "AllowTcpForwarding no");
    user.is_refused(
        &format!("{root} --jump root@{closed}"),
        "ssh.unreachable",
        "did not forward",
    );
    user.is_refused(
        &format!("{root} --jump root@{}:1", outer.address),
        "ssh.unreachable",
        "at the jump host",
    );

    user.write(".ssh/config", &format!("ProxyJump {DEAD_ADDRESS}"));
    user.is_refused(&root, "site.credential", "its own jump host");
    user.write(
        ".ssh/config",
        "ProxyCommand sh -c 'echo no session for %r at %h port %p >&2'",
    );
    user.is_refused(
        &root,
        "ssh.unreachable",
        &format!("no session for root at {} port 2201", host.address),
    );
}
