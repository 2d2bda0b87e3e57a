//! Verifying a host in a join.

use super::{Server, User};
use crate::support::{Cluster, Host, Muster, assert_has, lab_file};
use crate::terminal::Terminal;

fn user_without_known_hosts(cluster: &Cluster) -> Muster {
    let user = Muster::on(cluster);
    user.sh(&format!(
        "mkdir .ssh; cp {} .ssh/id_ed25519",
        lab_file("id")
    ));
    user
}

#[test]
fn a_host_is_verified_by_any_of_its_keys_by_an_authority_or_by_the_job() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("ssh-host-keys");
    let user = user_without_known_hosts(&cluster);
    let address = &host.address;

    host.sh(&format!(
        "cd /etc/ssh; for type in rsa ecdsa; \
         do ssh-keygen -q -t $type -N '' -f ssh_host_${{type}}_key; done
         ssh-keygen -q -t ed25519 -N '' -f ca; \
           ssh-keygen -q -s ca -h -I test -n {address} ssh_host_ecdsa_key.pub"
    ));
    let root = format!(
        "root@{}",
        host.sshd(2201, "HostCertificate /etc/ssh/ssh_host_ecdsa_key-cert.pub")
    );
    let keys =
        ["ed25519", "ecdsa", "rsa"].map(|kind| host.public_key(&format!("ssh_host_{kind}_key")));
    let name = format!("[{address}]:2201");
    let ca = host.public_key("ca");
    let on_file = |lines: &str| user.write(".ssh/known_hosts", &format!("{lines}\n"));

    for key in &keys {
        on_file(&format!("{name} {key}"));
        user.joins(&root);
    }
    cluster.assert_joined(&host);

    user.sh("ssh-keygen -qHf .ssh/known_hosts");
    user.joins(&root);
    for lines in [
        format!("[10.77.*]:22?? {}", keys[0]),
        format!("@cert-authority * {ca}"),
    ] {
        on_file(&lines);
        user.joins(&root);
    }
    on_file(&format!("@cert-authority * {ca}\n@revoked * {ca}"));
    user.is_refused(&root, "ssh.host_key_mismatch", "revoked in");

    on_file(&format!("@cert-authority * {}", keys[0]));
    user.is_refused(&root, "ssh.host_key_unknown", "SHA256:");
    on_file(&format!("\n{name} {ca}"));
    user.is_refused(
        &format!("{root} --accept-new-host-keys"),
        "ssh.host_key_mismatch",
        "known_hosts:2",
    );

    let pinned = |key: &str| {
        let hosts = format!("[{{address: {address}, port: 2201, user: root, hostKey: '{key}'}}]");
        user.write(
            "job.yaml",
            &format!("{{apiVersion: muster/v1, kind: Join, hosts: {hosts}}}"),
        );
        user.run("submit -o json -f job.yaml")
    };
    let fingerprint = |file: &str| {
        host.sh(&format!(
            "ssh-keygen -lf /etc/ssh/{file}.pub | cut -d' ' -f2"
        ))
    };
    pinned(&keys[1]).exits(0);
    pinned(&fingerprint("ssh_host_rsa_key")).exits(0);
    for wrong in [ca, fingerprint("ca")] {
        let failure = pinned(&wrong).fails_with("ssh.host_key_mismatch");
        assert_has(&failure, "the one in the job");
    }

    user.sh("rm .ssh/known_hosts");
    user.write(
        ".ssh/config",
        "StrictHostKeyChecking accept-new\nHashKnownHosts yes",
    );
    user.joins(&root);
    let saved = user.sh(&format!(
        "ssh-keygen -F '{name}' -f .ssh/known_hosts | tail -n 1"
    ));
    assert!(saved.starts_with("|1|"), "{saved}");
    assert!(saved.ends_with(&keys[0]), "{saved}");
}

#[test]
fn a_terminal_is_asked_once_about_all_unknown_keys() {
    needs_lab!();
    let cluster = Cluster::main();
    let hosts = ["ssh-asked-1", "ssh-asked-2"].map(Host::new);
    let user = user_without_known_hosts(&cluster);
    let ask = |answer: &str, ending: &str| {
        let terminal = Terminal::run(
            &user,
            &format!("join {} {}", hosts[0].arg(), hosts[1].arg()),
        );
        let question = terminal.until("Trust and save 2 keys?");
        for host in &hosts {
            assert_has(&question, &host.key_fingerprint());
            assert_eq!(host.logins(), 0);
        }
        terminal.type_line(answer);
        terminal.until(ending)
    };

    assert_has(&ask("", "exit status 1"), "ssh.host_key_unknown");
    assert_eq!(user.sh("ls .ssh"), "id_ed25519");
    ask("yes", "exit status 0");
    for host in &hosts {
        cluster.assert_joined(host);
        let saved = user.sh(&format!(
            "ssh-keygen -F {} -f .ssh/known_hosts",
            host.address
        ));
        assert_has(&saved, &host.public_key("ssh_host_ed25519_key"));
    }
}
