//! Logging in with a password.

use super::{PASSWORD, Server, User, user_on};
use crate::support::{Cluster, Host, assert_has, lab_file};

#[test]
fn a_password_logs_in_by_either_method_and_a_wrong_one_is_sent_once() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("ssh-password");
    let user = user_on(&cluster);

    host.add_user("ops", "-G sudo");
    host.sh("sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth");
    user.write("right", PASSWORD);
    user.write("wrong", "guess");

    for (port, settings, method) in [
        (2201, "KbdInteractiveAuthentication no", "password"),
        (2202, "PasswordAuthentication no", "keyboard-interactive"),
    ] {
        let ops = format!("ops@{}", host.sshd(port, settings));
        assert!(
            !user
                .joins(&format!("{ops} --password-file right"))
                .contains("m4rker")
        );
        assert_has(&host.sshd_log(port), &format!("Accepted {method}"));
        user.is_refused(
            &format!("{ops} --password-file wrong"),
            "ssh.auth",
            "tried the password",
        );
    }
    cluster.assert_joined(&host);

    let either = host.sshd(2203, "LogLevel VERBOSE");
    user.is_refused(
        &format!("ops@{either} --password-file wrong"),
        "ssh.auth",
        "tried the password",
    );
    assert_eq!(host.sshd_log(2203).matches("Failed ").count(), 1);

    for (port, methods) in [
        (2204, "publickey,keyboard-interactive"),
        (2205, "password,publickey"),
    ] {
        let both = format!(
            "ops@{}",
            host.sshd(port, &format!("AuthenticationMethods {methods}"))
        );
        user.joins(&format!(
            "{both} --password-file right --identity {}",
            lab_file("id")
        ));
    }
    let key_alone = format!("ops@{}:2204 --identity {}", host.address, lab_file("id"));
    user.is_refused(
        &key_alone,
        "ssh.auth",
        "the server accepts keyboard-interactive",
    );

    user.write("credentials.yaml", "shop: {user: ops, passwordEnv: SHOP}");
    let user = user.with("SHOP", PASSWORD);
    user.joins(&format!(
        "'[{}]' --ssh-credentials credentials.yaml --credential shop",
        host.ipv6_address()
    ));

    host.sh("chage -d 0 ops");
    user.is_refused(
        &format!("ops@{}:2201 --password-file right", host.address),
        "ssh.auth",
        "expired",
    );
    user.is_refused(
        &format!("ops@{}:2202 --password-file right", host.address),
        "ssh.auth",
        "Current password",
    );

    host.sh("chage -E 1 ops");
    user.is_refused(
        &format!("ops@{} --identity {}", host.address, lab_file("id")),
        "ssh.auth",
        "account has expired",
    );
}
