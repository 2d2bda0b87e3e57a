//! The machines that agents run on: released agents, an old systemd, an old glibc, and arm64.

use super::fixtures::{INSTALLED, Service, running_binary, sha256, site_machine};
use crate::support::{
    Cluster, Host, Muster, Process, assert_has, holder_of, lab_file, repository, serve, sh,
};

#[test]
fn a_released_agent_can_be_upgraded_after_one_manual_step() {
    let released = released_binary!();
    needs_deployment!();
    let service = Service::start();
    let sheet = service
        .admin()
        .write("one.csv", "site,address\ngera,192.168.1.21\n");
    let old_installer = Muster::new().running(&released);
    let deployment = service.deployment.file("");
    let flags = format!(
        "-i {sheet} --deployment {deployment} --identity {}",
        lab_file("id")
    );
    old_installer.run(&format!("enroll {flags}")).exits(0);
    let machine = site_machine("gera", &[]);
    service.install("gera", &machine);
    service.wait_until_online("gera");

    let new = service.stand_in("new", INSTALLED, "");
    let refused = service.upgrade(&format!("--all --binary {new}")).exits(1);
    refused.stderr_has("write a new installer with `muster enroll --inventory`");

    service.deployment.enroll(&format!("--inventory {sheet}"));
    service.run("revoke --site gera --keep-latest").exits(2);
    service.install("gera", &machine);
    crate::support::eventually("the new agent is online", || {
        service.agent_of("gera")["updates"] == "remote"
    });
    service.upgrade(&format!("--all --binary {new}")).exits(0);
    service.renew("--all").exits(0);

    let till = Host::with_flags("gera-till", &["--bare", "--at", "gera:21"]);
    let command = format!("exec -i {sheet} --user root --accept-new-host-keys --yes -- hostname");
    service.run(&command).exits(0).stdout_has(&till.name);
}

/// Has a site's machine join a host, upgrade its agent to `new`, renew it, and reboot.
fn live_on(service: &Service, site: &str, machine: &Host, installer_flags: &str, new: &str) {
    let cluster = Cluster::main();
    let agent = format!("agent --stats-via off --kubeconfig {}", cluster.kubeconfig);
    let _cluster_agent = serve(&service.deployment.enroll("--cluster prod"), &agent);
    let flags = format!("--identity {} {installer_flags}", lab_file("id"));
    let sheet = service.write_installers(&[site], &flags);
    service.install(site, machine);
    service.deployment.wait_for_agents(2);
    assert_eq!(
        machine.sh("stat -c %a /run/muster-agent /run/muster-agent/* | xargs"),
        "700 400 400"
    );

    service
        .upgrade(&format!("--site {site} --binary {new}"))
        .exits(0);
    service.renew(&format!("--site {site}")).exits(0);
    machine.reboot();

    let till = Host::with_flags(&format!("{site}-till"), &["--at", &format!("{site}:21")]);
    service
        .run(&format!("join -i {sheet} --accept-new-host-keys"))
        .exits(0);
    cluster.assert_joined(&till);
    assert_eq!(service.agent_of(site)["binarySha256"], sha256(new));
    assert_eq!(machine.sh("ps -o uid= -C muster | grep -cw 0 || true"), "0");
}

#[test]
fn the_units_work_without_systemds_credentials() {
    needs_deployment!();
    let mut service = Service::start();
    let machine = site_machine("halle", &[]);
    machine.fake(
        "systemctl",
        r#"[ "$1" != --version ] || exec echo "systemd 239 (239-82.el8)""#,
    );

    service.coordinator.0.send(rustix::process::Signal::TERM);
    let root = lab_file("hosts/halle-box/root");
    sh(&format!(
        "cd {}/deploy/systemd; units={root}/etc/systemd/system
         cp muster-coordinator.service $units
         install -D muster-coordinator.old-systemd.conf $units/muster-coordinator.service.d/old-systemd.conf
         install -D -m 600 {} {root}/etc/muster/coordinator.creds
         cp {} {root}{INSTALLED}",
        repository().display(),
        service.deployment.file("coordinator/coordinator.creds"),
        service.admin().program.display(),
    ));
    crate::support::eventually("the first coordinator has stopped", || {
        service.coordinator.0.has_exited()
    });
    machine.sh("systemctl enable --now muster-coordinator");

    let new = service.stand_in("new", INSTALLED, "");
    live_on(&service, "halle", &machine, "", &new);
    assert!(!machine.has("/run/credentials/muster-agent.service/file_muster.creds"));
}

/// Returns the path of a binary that `scripts/test --all` has built with `scripts/build-portable`.
fn portable(variable: &str) -> Option<String> {
    let path = std::env::var(variable).ok();
    if path.is_none() {
        crate::support::skip(&format!(
            "it needs {variable}, which scripts/test --all sets on x86-64"
        ));
    }
    path
}

#[test]
#[ignore = "slow"]
fn a_portable_binary_runs_on_debian_11() {
    needs_deployment!();
    let Some(binary) = portable("MUSTER_PORTABLE") else {
        return;
    };
    let newest = "grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1";
    assert_eq!(sh(&format!("readelf -V {binary} | {newest}")), "GLIBC_2.17");

    let service = Service::start();
    let machine = site_machine("jena", &["--os", "debian11"]);
    assert_has(&machine.sh("systemctl --version"), "systemd 247");
    let new = service.admin().path("new");
    sh(&format!("cp {binary} {new}; echo >>{new}"));

    live_on(
        &service,
        "jena",
        &machine,
        &format!("--binary {binary}"),
        &new,
    );
    assert_eq!(running_binary(&machine), sha256(&new));
}

#[test]
#[ignore = "slow"]
fn an_arm64_agent_joins_a_host() {
    needs_deployment!();
    let Some(binary) = portable("MUSTER_ARM64") else {
        return;
    };
    let cluster = Cluster::main();
    let service = Service::start();
    let machine = holder_of(&service.deployment.enroll("--cluster prod --site prod"));
    let command = format!(
        "exec qemu-aarch64 -L /usr/aarch64-linux-gnu {binary} agent --stats-via off --kubeconfig {} {}",
        cluster.kubeconfig,
        Muster::ssh_flags()
    );
    let _agent = Process::start(&mut machine.shell(&command)).wait_for_log("ready");
    assert_eq!(service.wait_until_online("prod")["arch"], "aarch64");

    let host = Host::new("by-arm64");
    service.run(&format!("join {}", host.arg())).exits(0);
    cluster.assert_joined(&host);

    let _site = service.supervised_site("intel");
    service.wait_until_online("intel");
    let refused = service.upgrade(&format!("--site intel --binary {binary}"));
    assert_has(
        &refused.fails_with("agent.binary"),
        "a binary only for aarch64",
    );
}
