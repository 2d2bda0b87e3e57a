//! Becoming root, and what a root command prints.

use super::{PASSWORD, Server, User, user_on};
use crate::support::{Cluster, Host, assert_has, assert_no_file_has, lab_file};

/// A sudo that answers in Chinese unless `LC_ALL` is `C`, as a translated one would.
const TRANSLATED_SUDO: &str = r#"#!/bin/sh
[ "$LC_ALL" = C ] || { echo 'sudo: 需要密码' >&2; exit 1; }
exec /usr/bin/sudo "$@""#;

#[test]
fn sudo_works_whatever_the_password_shell_banner_and_locale() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("ssh-sudo");
    let user = user_on(&cluster).with("MUSTER_LOG", "info");

    user.sh(&format!("cp {} .ssh/id_ed25519", lab_file("id")));
    user.write("right", PASSWORD);
    user.write("wrong", "m4rker, but 'wrong");
    for (name, flags) in [
        ("fishy", "-G sudo -s /usr/bin/fish"),
        ("free", ""),
        ("guest", ""),
        ("shut", "-s /sbin/nologin"),
    ] {
        host.add_user(name, flags);
    }
    host.write("/etc/sudoers.d/free", "free ALL=(ALL) NOPASSWD: ALL");
    host.write(
        "/etc/fish/conf.d/noise.fish",
        "printf 'root\\nbusy=yes\\nWelcome'; stty sane; echo try again later >&2",
    );
    host.write("/etc/banner", "Authorized users only. Password:");
    host.write("/usr/local/bin/sudo", TRANSLATED_SUDO);
    host.sh(
        "chmod +x /usr/local/bin/sudo; sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth",
    );
    let place = host.sshd(
        2201,
        "Banner /etc/banner\nSetEnv LC_ALL=zh_CN.UTF-8 LANGUAGE=zh_CN\nMaxSessions 1",
    );

    let mut output = String::new();
    for sudoers in ["", "Defaults requiretty"] {
        host.write("/etc/sudoers.d/terminal", sudoers);
        output += &user.joins(&format!("fishy@{place} --password-file right"));
        output += &user.joins(&format!("free@{place} --password-file wrong"));
        output += &user.is_refused(&format!("fishy@{place}"), "ssh.sudo", "requires a password");
        output += &user.is_refused(
            &format!("fishy@{place} --password-file wrong"),
            "ssh.sudo",
            "did not accept",
        );
        output += &user.is_refused(
            &format!("guest@{place} --password-file right"),
            "ssh.sudo",
            "sudoers",
        );
    }
    cluster.assert_joined(&host);
    assert!(!output.contains("connecting again"), "{output}");
    output += &host.sh("journalctl --sync; journalctl -o cat");
    assert!(!output.contains("m4rker"), "{output}");

    user.is_refused(&format!("shut@{place}"), "ssh.auth", "not available");
    host.sh("rm /usr/bin/script");
    user.is_refused(&format!("free@{place}"), "ssh.sudo", "requiretty");
    host.sh("rm /usr/bin/sudo /usr/local/bin/sudo");
    user.is_refused(
        &format!("free@{place}"),
        "ssh.sudo",
        "sudo is not installed",
    );
}

#[test]
fn a_token_printed_in_two_writes_is_absent_from_the_output() {
    needs_lab!();
    let host = Host::new("ssh-split-token");
    host.before_kubeadm_join(
        r#"token=$(grep -o '"token":"[^"]*' "${2#--config=}" | head -n 1 | cut -d'"' -f4)
           echo "$token" >/root/token
           printf 'error: bad token %s' "${token:0:15}"; sleep 1
           echo "${token:15} given"; exit 1"#,
    );
    let user = user_on(&Cluster::main()).with("MUSTER_LOG", "trace");
    let output = user
        .run(&format!(
            "join -o jsonl {} --identity {}",
            host.arg(),
            lab_file("id")
        ))
        .exits(1)
        .text();
    assert_has(&output, "bad token [redacted] given");

    let token = host.sh("cat /root/token");
    for half in [&token[7..15], &token[15..]] {
        assert!(!output.contains(half), "{half} is in:\n{output}");
        assert_no_file_has(&user.path("state"), half);
    }
}
