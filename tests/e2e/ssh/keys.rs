//! Logging in with keys, agents and certificates.

use super::{Server, User, user_on};
use crate::support::{Cluster, Fleet, Host, lab_file};
use crate::terminal::Terminal;

#[test]
fn every_kind_of_key_logs_in_with_or_without_a_passphrase() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("ssh-keys");
    let user = user_on(&cluster);
    let root = format!("root@{}", host.address);
    let kinds = [
        ("ed25519", "-t ed25519"),
        ("ecdsa", "-t ecdsa -b 521"),
        ("rsa", "-t rsa -b 2048"),
        ("ecdsa-pem", "-t ecdsa -m PEM"),
        ("rsa-pem", "-t rsa -b 2048 -m PEM"),
        ("ecdsa-pkcs8", "-t ecdsa -b 384 -m PKCS8"),
    ];

    for (name, flags) in kinds {
        user.sh(&format!(
            "ssh-keygen -q {flags} -N '' -f {name}; cp {name} {name}-locked"
        ));
        let format = flags.find("-m").map_or("", |start| &flags[start..]);
        user.sh(&format!(
            "ssh-keygen -q -p -a 2 {format} -N 'open sesame' -f {name}-locked"
        ));
    }
    host.authorize(&user.sh("cat *.pub"));
    user.write("phrase", "open sesame\r\n");
    user.write("wrong", "open barley\n");

    user.is_refused(&root, "ssh.auth", "no usable key or password");
    user.is_refused(
        &format!("{root} --identity {}", lab_file("id")),
        "ssh.auth",
        &lab_file("id"),
    );

    for (name, _) in kinds {
        user.joins(&format!("{root} --identity {name}"));
        user.joins(&format!(
            "{root} --identity {name}-locked --passphrase-file phrase"
        ));
    }
    cluster.assert_joined(&host);

    let by_openssl = |cipher: &str| {
        user.sh(&format!(
            "openssl ec -in ecdsa-pem -{cipher} -passout 'pass:open sesame' -out {cipher}"
        ));
        format!("{root} --identity {cipher} --passphrase-file phrase")
    };
    user.joins(&by_openssl("aes256"));
    user.is_refused(
        &by_openssl("des3"),
        "ssh.auth",
        "DES-EDE3-CBC is not supported",
    );

    let locked = format!("{root} --identity ed25519-locked");
    user.is_refused(
        &locked,
        "ssh.auth",
        "ed25519-locked is locked: it needs a passphrase, and none was given",
    );
    user.is_refused(
        &format!("{locked} --passphrase-file wrong"),
        "ssh.auth",
        "the passphrase is wrong",
    );
    user.run(&format!("join {root} --identity phrase"))
        .exits(2)
        .stderr_has("not a key");

    user.write(
        ".ssh/config",
        "IdentityFile ~/rsa-pem-locked\nIdentityFile ~/ed25519-locked",
    );
    let terminal = Terminal::run(&user, &format!("join {root}"));
    terminal.until("ed25519-locked:");
    terminal.type_line("");
    terminal.until("rsa-pem-locked:");
    terminal.type_line("open barley");
    terminal.until("the passphrase is wrong");
    terminal.type_line("open sesame");
    assert!(!terminal.until("exit status 0").contains("sesame"));
    drop(terminal);

    user.write(
        "credentials.yaml",
        &format!(
            "shop: {{user: root, identity: ecdsa-locked, passphraseFile: phrase}}\n\
             lab: {{identity: {}}}",
            lab_file("id")
        ),
    );
    user.sh("rm .ssh/config; cp ed25519-locked .ssh/id_ed25519");
    let named = format!(
        "{} --ssh-credentials credentials.yaml --credential",
        host.address
    );
    user.joins(&format!("{named} shop"));
    user.is_refused(
        &format!("{named} shed"),
        "site.credential",
        "its credentials are [lab, shop]",
    );

    let user = user.with("MUSTER_SSH_PASSPHRASE", "open sesame");
    user.joins(&root);
    user.is_refused(
        &format!("{named} lab --user root"),
        "ssh.auth",
        &lab_file("id"),
    );
    user.write(".ssh/config", "IdentityFile none");
    user.is_refused(&root, "ssh.auth", "no usable key or password");
}

#[test]
fn an_agent_and_certificates_log_in_and_a_named_key_goes_first() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("ssh-agent");
    let user = user_on(&cluster).with("SSH_AUTH_SOCK", "agent.sock");
    let _agent = user.start_ssh_agent();

    user.sh("for name in ca spare{1..8} last named; \
         do ssh-keygen -q -t ed25519 -N '' -C $name -f $name; done
             ssh-keygen -q -t rsa -b 2048 -N '' -C rsa -f rsa; ssh-add -q spare?");
    host.authorize(&user.sh("cat last.pub named.pub"));
    let root = format!("root@{}", host.address);

    user.is_refused(&root, "ssh.auth", "spare8");
    user.sh("ssh-add -q last");
    user.joins(&root);
    cluster.assert_joined(&host);

    let strict = format!(
        "root@{}",
        host.sshd(2201, "MaxAuthTries 1\nLogLevel VERBOSE")
    );
    user.joins(&format!("{strict} --identity named"));
    user.joins(&format!("{strict} --jump {strict} --identity last.pub"));
    user.write(".ssh/config", "IdentityFile ~/last");
    user.sh("rm last");
    user.joins(&strict);
    assert!(
        !host.sshd_log(2201).contains("Failed"),
        "{}",
        host.sshd_log(2201)
    );
    for config in ["IdentitiesOnly yes", "IdentityAgent none"] {
        user.write(".ssh/config", config);
        user.is_refused(&root, "ssh.auth", "no usable key or password");
    }

    host.write(
        "/etc/ssh/users.pub",
        &user.sh("rm .ssh/config; ssh-add -qD; cat ca.pub"),
    );
    let root = format!(
        "root@{}",
        host.sshd(
            2202,
            "TrustedUserCAKeys /etc/ssh/users.pub\nAuthorizedKeysFile none"
        )
    );
    for (flags, cause) in [
        ("-n root -V 20200101:20200102", "expired"),
        ("-n ops", "is for ops"),
    ] {
        user.sh(&format!("ssh-keygen -q -s ca -I test {flags} named.pub"));
        user.is_refused(&format!("{root} --identity named"), "ssh.auth", cause);
    }

    user.sh("ssh-keygen -q -s ca -I test -n root named.pub rsa.pub");
    for key in ["named", "rsa"] {
        user.joins(&format!("{root} --identity {key}"));
        user.sh(&format!("ssh-add -q {key}"));
        user.joins(&root);
        // The agent has the key alone, and the certificate is in a file.
        user.sh(&format!(
            "ssh-add -qD; ssh-add -qk {key}; echo CertificateFile {key}-cert.pub >config"
        ));
        user.joins(&format!("{root} --ssh-config config"));
        user.sh("ssh-add -qD");
    }
}

#[test]
fn a_locked_key_and_its_certificate_are_carried_to_a_service() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("ssh-carried");
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.agent("--role site --site prod");
    let user = fleet.user();

    user.sh(
        "ssh-keygen -q -t ed25519 -N '' -f ca; ssh-keygen -q -t ecdsa -a 2 -N sesame -f key; \
         echo sesame >phrase",
    );
    host.write("/etc/ssh/users.pub", &user.sh("cat ca.pub"));
    host.sshd(2201, "TrustedUserCAKeys /etc/ssh/users.pub");
    let arguments = format!(
        "root@{}:2201 --identity key --known-hosts {}",
        host.address,
        lab_file("known_hosts")
    );

    user.run(&format!("join {arguments}"))
        .exits(2)
        .stderr_has("it needs a passphrase");
    let arguments = format!("{arguments} --passphrase-file phrase");
    user.is_refused(&arguments, "ssh.auth", "the key in the job");
    user.sh("ssh-keygen -q -s ca -I test -n root -V -5m:+1h key.pub");
    user.joins(&arguments);
    cluster.assert_joined(&host);
}
