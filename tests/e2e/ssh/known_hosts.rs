//! Muster and `ssh` judge a host's key alike.

use std::sync::Arc;

use muster_ssh::{Error, Session, Setup, SshConfig};

use super::{Server, User};
use crate::support::{Host, Muster, lab_file};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Trusted,
    Unknown,
    Changed,
    Revoked,
}
use Verdict::{Changed, Revoked, Trusted, Unknown};

/// A server, the lines of a known_hosts file, and the verdict that they must give.
///
/// The server on port 22 has one key. That on 2201 has three, and those above it have a certificate
/// each.
const CASES: &[(&str, &str, Verdict)] = &[
    ("plain", "", Unknown),
    ("plain", "ADDRESS ED25519", Trusted),
    (
        "plain",
        "# note\n\n  other,ADDRESS\tED25519 a comment\r",
        Trusted,
    ),
    ("plain", "#ADDRESS ED25519", Unknown),
    ("plain", "ADDRESS0 ED25519", Unknown),
    ("plain", "ADDRESS STRANGER", Changed),
    ("plain", "ADDRESS RSA", Changed),
    ("plain", "ADDRESS STRANGER\nADDRESS ED25519", Trusted),
    (
        "plain",
        "ADDRESS ssh-ed25519 broken\nADDRESS\n@other ADDRESS STRANGER\n|1|x|y STRANGER",
        Unknown,
    ),
    ("plain", "10.7?.*.* ED25519", Trusted),
    ("plain", "10.77.*,!ADDRESS ED25519", Unknown),
    ("plain", "!other ED25519", Unknown),
    ("plain", "HASHED ED25519", Trusted),
    ("plain", "HASHED STRANGER", Changed),
    ("plain", "[ADDRESS]:2201 ED25519", Unknown),
    ("plain", "ADDRESS ED25519\n@revoked * ED25519", Revoked),
    (
        "plain",
        "ADDRESS ED25519\n@revoked other ED25519\n@revoked * STRANGER",
        Trusted,
    ),
    ("plain", "@cert-authority * ED25519", Unknown),
    ("aliased", "Till ED25519", Trusted),
    ("aliased", "ADDRESS ED25519\n[till]:2201 ED25519", Unknown),
    ("six", "SIX ED25519", Trusted),
    ("six", "ADDRESS ED25519", Unknown),
    ("2201", "[ADDRESS]:2201 RSA", Trusted),
    ("2201", "[ADDRESS]:2201 ECDSA", Trusted),
    ("2201", "ADDRESS ED25519", Trusted),
    ("2201", "ADDRESS STRANGER", Unknown),
    ("2201", "ADDRESS ED25519\n[ADDRESS]:2201 STRANGER", Changed),
    (
        "2201",
        "[ADDRESS]:2201 ECDSA\n[ADDRESS]:2201 STRANGER",
        Changed,
    ),
    ("2201", "[ADDRESS]:2201 ECDSA\n@revoked * ED25519", Trusted),
    ("2202", "@cert-authority * AUTHORITY", Trusted),
    ("2202", "@cert-authority [10.77.*]:* AUTHORITY", Trusted),
    ("2202", "@cert-authority ADDRESS AUTHORITY", Trusted),
    ("2202", "@cert-authority other AUTHORITY", Unknown),
    ("2202", "@cert-authority * STRANGER", Unknown),
    ("2202", "* AUTHORITY", Changed),
    ("2202", "@cert-authority * STRANGER\n* ED25519", Trusted),
    ("2202", "@cert-authority * AUTHORITY\n* STRANGER", Trusted),
    (
        "2202",
        "@cert-authority * AUTHORITY\n@revoked * AUTHORITY",
        Revoked,
    ),
    (
        "2202",
        "@cert-authority * AUTHORITY\n@revoked * ED25519",
        Revoked,
    ),
    ("2203", "@cert-authority * AUTHORITY", Unknown),
    ("2203", "@cert-authority * AUTHORITY\n* ED25519", Trusted),
    ("2204", "@cert-authority * AUTHORITY", Unknown),
    ("2205", "@cert-authority * AUTHORITY", Trusted),
    ("2206", "@cert-authority * RSA", Trusted),
];

fn verdict_of_ssh(user: &Muster, alias: &str) -> Verdict {
    let output = user
        .shell(&format!("ssh -F config {alias} true"))
        .output()
        .unwrap();
    if output.status.success() {
        return Trusted;
    }

    let error = String::from_utf8_lossy(&output.stderr);
    if error.contains("REVOKED") {
        Revoked
    } else if error.contains("HAS CHANGED") {
        Changed
    } else if error.contains("host key is known") {
        Unknown
    } else {
        panic!("{error}")
    }
}

async fn verdict_of_muster(setup: &Setup, alias: &str) -> Verdict {
    match Session::connect(&setup.login(&alias.parse().unwrap(), None).unwrap()).await {
        Ok(_) => Trusted,
        Err(Error::HostKeyRevoked { .. }) => Revoked,
        Err(Error::HostKeyChanged { .. }) => Changed,
        Err(Error::HostKeyUnknown(_)) => Unknown,
        Err(error) => panic!("{alias}: {error:?}"),
    }
}

fn start_servers(host: &Host) {
    host.sh(
        "cd /etc/ssh; for type in rsa ecdsa; do ssh-keygen -q -t $type -N '' -f $type; done
             for name in authority stranger; do ssh-keygen -q -t ed25519 -N '' -f $name; done
             cp ssh_host_ed25519_key ed25519; cp ssh_host_ed25519_key.pub ed25519.pub",
    );
    host.sshd(
        2201,
        "HostKey /etc/ssh/rsa\nHostKey /etc/ssh/ecdsa\nHostKey /etc/ssh/ed25519",
    );
    let own = format!("-n {}", host.address);

    for (port, key, flags) in [
        (2202, "ed25519", format!("-s authority {own}")),
        (
            2203,
            "ed25519",
            format!("-s authority {own} -V 20200101:20200102"),
        ),
        (2204, "ed25519", "-s authority -n other".to_owned()),
        (2205, "rsa", format!("-s authority {own},other -V -1h:+1h")),
        (2206, "ecdsa", format!("-s rsa {own}")),
    ] {
        host.sh(&format!(
            "cd /etc/ssh; ssh-keygen -q -h -I test {flags} {key}.pub; \
             mv {key}-cert.pub {port}.cert"
        ));
        host.sshd(
            port,
            &format!("HostKey /etc/ssh/{key}\nHostCertificate /etc/ssh/{port}.cert"),
        );
    }
}

#[tokio::test]
async fn known_hosts_files_get_the_verdict_that_ssh_gives() {
    needs_lab!();
    let host = Host::light("ssh-verdicts");
    let user = Muster::new();
    start_servers(&host);
    let address = &host.address;
    let octet = &host.address[8..];
    let ports: String = (2201..=2206)
        .map(|port| format!("Host p{port}\nPort {port}\n"))
        .collect();
    let config = format!(
        "{ports}Host aliased\nPort 2201\nHostKeyAlias till\nHost six\nHostName fd77:0::{octet}\n\
         Host *\nHostName {address}\nUser root\nIdentityFile {}\nIdentityAgent none\n\
         StrictHostKeyChecking yes\n\
         UserKnownHostsFile {}\nGlobalKnownHostsFile none\nUpdateHostKeys no\n\
         KexAlgorithms curve25519-sha256",
        lab_file("id"),
        user.path("known")
    );
    let config = SshConfig::read(user.write("config", &config).as_ref()).unwrap();
    let setup = Setup {
        config: Arc::new(config),
        ..Setup::default()
    };

    let mut words: Vec<_> = ["ED25519", "ECDSA", "RSA", "AUTHORITY", "STRANGER"]
        .map(|word| (word, host.public_key(&word.to_lowercase())))
        .into();
    user.write("known", &format!("{address} {}\n", words[0].1));
    let hashed = user.sh("ssh-keygen -qHf known >&2; cut -d' ' -f1 known");
    words.extend([
        ("ADDRESS", address.clone()),
        ("SIX", format!("fd77::{octet}")),
        ("HASHED", hashed),
    ]);

    let mut differences = Vec::new();
    for &(server, lines, expected) in CASES {
        // In two passes, since a key's text may contain one of the words.
        let mut text = lines.to_owned();
        for (word, _) in &words {
            text = text.replace(word, &format!("<{word}>"));
        }
        for (word, value) in &words {
            text = text.replace(&format!("<{word}>"), value);
        }
        user.write("known", &format!("{text}\n"));
        let alias = if server.starts_with('2') {
            format!("p{server}")
        } else {
            server.to_owned()
        };
        let ssh = verdict_of_ssh(&user, &alias);
        let muster = verdict_of_muster(&setup, &alias).await;
        if (ssh, muster) != (expected, expected) {
            differences.push(format!(
                "{server} {lines:?}: ssh {ssh:?}, Muster {muster:?}, expected {expected:?}"
            ));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
