//! Fixes for a host that Muster can't log in to.

use super::user::User;
use crate::support::{Cluster, Host, Muster, eventually, lab_file};
use crate::terminal::Terminal;

const PASSWORD: &str = "typed-secret";

fn replace_host_key(host: &Host) {
    host.sh("cd /etc/ssh; rm ssh_host_ed25519_key*
         ssh-keygen -qt ed25519 -N '' -f ssh_host_ed25519_key; systemctl restart ssh");
    eventually("sshd listens again", || host.sh("ss -ltn").contains(":22 "));
}

fn passes_with_typed_password(user: &User, arguments: &str) {
    // On a terminal, `muster` asks about any host key that is not in known_hosts.
    let known_hosts = lab_file("known_hosts");
    let arguments = format!("{arguments} --ask-password --known-hosts {known_hosts}");
    let terminal = Terminal::run(user, &arguments);
    terminal.until("Password for SSH and sudo:");
    terminal.type_line(PASSWORD);
    terminal.until("exit status 0");
}

#[test]
fn a_user_with_no_ssh_setup_is_led_to_a_join() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-login");
    let user = User(Muster::on(&cluster));
    host.sh(&format!(
        "useradd -m -G sudo ops; echo ops:{PASSWORD} | chpasswd
         cp -r /root/.ssh ~ops; chown -R ops ~ops/.ssh"
    ));
    let join = format!("join fix-login=ops@{}", host.address);

    user.write(".ssh/config", "ProxyCommand false");
    let ssh = user.fails(&join, "ssh.unreachable").command("ssh");
    assert!(!user.succeeds(&format!("{ssh} -F .ssh/config {} true", host.address)));
    user.write(".ssh/config", "");

    let fix = user.fails(&join, "ssh.host_key_unknown");
    fix.names("--accept-new-host-keys");
    User(Muster::on(&cluster)).passes(&format!(
        "join --dry-run {} --identity {} --accept-new-host-keys",
        host.arg(),
        lab_file("id")
    ));
    user.pastes(&fix.command("muster hostkeys"))
        .stdout_has(&host.key_fingerprint());

    user.fails(&join, "ssh.auth").names("--identity");
    user.write("phrase", "open sesame");
    user.pastes(&format!(
        "cp {} key; ssh-keygen -qp -a 1 -N 'open sesame' -f key",
        lab_file("id")
    ));
    user.fails(&format!("{join} --identity key"), "ssh.auth")
        .names("--passphrase-file")
        .names("--ask-password");
    let with_key = "--identity key --passphrase-file phrase";
    user.fails(&format!("{join} {with_key}"), "ssh.sudo")
        .names("--ask-password");
    passes_with_typed_password(&user, &format!("{join} {with_key} --dry-run"));
    passes_with_typed_password(&user, &format!("{join} --dry-run"));

    replace_host_key(&host);
    let fix = user.fails(&join, "ssh.host_key_mismatch");
    user.pastes(&fix.command("muster hostkeys --replace"));
    let recheck = format!("join --recheck {} {with_key}", host.arg());
    user.passes(&recheck);
    cluster.assert_joined(&host);

    // From here on the host record decides which key is expected.
    replace_host_key(&host);
    let fix = user.fails(&recheck, "ssh.host_key_mismatch");
    user.pastes(
        &fix.names(&host.key_fingerprint())
            .command("muster hosts pin"),
    );
    user.passes(&recheck);
    cluster.assert_joined(&host);
}
