//! Sites with SSH keys of their own, and their rotation.

use super::fixtures::{Service, site_machine};
use crate::support::{Host, serve};

const AUTHORIZED_KEYS: &str = "/root/.ssh/authorized_keys";

#[test]
fn a_sites_key_opens_only_its_own_hosts_and_can_be_rotated() {
    needs_deployment!();
    let service = Service::start();
    let sheet = service.write_installers(&["emden", "forst"], "--generate-identity");
    let public_key = |site: &str| {
        service
            .admin()
            .read(&format!("deployment/sites/{site}/identity.pub"))
    };
    let first = public_key("emden");
    service.write_installers(&["emden", "forst"], "--generate-identity");
    assert_eq!(
        public_key("emden"),
        first,
        "a new installer must not lock the agent out"
    );

    let machine = site_machine("emden", &[]);
    service.install("emden", &machine);
    service.wait_until_online("emden");
    let till = Host::with_flags("emden-till", &["--bare", "--at", "emden:21"]);
    let hosts = format!("-i {sheet} --site emden");
    service.run(&format!("hostkeys {hosts}")).exits(0);
    let exec = |command: &str| service.run(&format!("exec {hosts} --yes {command}"));

    till.write(AUTHORIZED_KEYS, &public_key("forst"));
    assert!(exec("-- true").exits(1).text().contains("ssh.auth"));
    till.write(AUTHORIZED_KEYS, &first);

    service.renew("--site emden --generate-identity").exits(0);
    let second = public_key("emden");
    assert_ne!(second, first);
    // These are the guide's commands.
    let add = r#"-- sh -c 'printf "\n%s\n" "$1" >>~root/.ssh/authorized_keys' sh"#;
    exec(&format!("{add} '{}'", second.trim())).exits(0);
    let remove = r#"-- sh -c 'sed -i "/ $1\$/d" ~root/.ssh/authorized_keys' sh"#;
    let comment = first.trim().rsplit(' ').next().unwrap();
    exec(&format!("{remove} {comment}")).exits(0);

    assert_eq!(till.sh(&format!("grep . {AUTHORIZED_KEYS}")), second.trim());
    exec("-- true").exits(0);

    // The installer's credential is revoked by now, and so is its key.
    service.install("emden", &machine);
    exec("-- true").exits(0);
}

#[test]
fn an_agent_that_serves_two_sites_gets_one_key_for_both() {
    needs_deployment!();
    let service = Service::start();
    let creds = service.deployment.enroll("--site east --site west");
    let _agent = serve(&creds, "supervise agent");
    service.deployment.wait_for_agents(2);

    service.renew("--all --generate-identity").exits(0);
    let [east, west] = ["east", "west"].map(|site| {
        service
            .admin()
            .read(&format!("deployment/sites/{site}/identity.pub"))
    });
    assert!(east.starts_with("ssh-ed25519 "));
    assert_eq!(east, west);
}
