//! A site whose only way out is an HTTP proxy, which is tinyproxy.

use crate::support::{
    Cluster, Deployment, Host, Muster, Process, assert_has, eventually, lab, lab_file, serve, sh,
};

const PROXY_PORT: u16 = 13_128;
const SETTINGS: &str = "/etc/default/muster-agent";

/// Starts a proxy that needs a password, and allows only port 443.
fn start_proxy(machine: &Muster) -> Process {
    machine.write(
        "tinyproxy.conf",
        &format!(
            "Listen 10.77.0.1\nPort {PROXY_PORT}\nConnectPort 443\nBasicAuth shop open-sesame\n"
        ),
    );
    let mut command = machine.shell("exec tinyproxy -d -c tinyproxy.conf >&2");
    Process::start(&mut command).wait_for_log("Accepting connections")
}

/// Boots a site machine that can open connections only within its site, and to the proxy.
fn boot_confined_machine() -> Host {
    let machine = Host::with_flags("walled-box", &["--at", "walled:2"]);
    sh(&format!(
        "ip netns exec site:walled nft add rule ip router through \
         oifname eth0 ip saddr 192.168.1.2 ct state new tcp dport != {PROXY_PORT} reject"
    ));
    machine
}

fn install(deployment: &Deployment, machine: &Host) {
    sh(&format!(
        "cp -r {} {}",
        deployment.file("sites/walled"),
        lab_file(&format!("hosts/{}/root/root/", machine.name))
    ));
    machine.sh("sh /root/walled/install.sh");
}

#[test]
fn a_site_behind_a_proxy_keeps_its_settings_through_a_renewal_and_joins_a_host() {
    needs_deployment!();
    let cluster = Cluster::main();
    let mut deployment = Deployment::start();
    let sheet = "site,name,ip,user\nwalled,walled-till,192.168.1.21,root\n";
    let sheet = deployment.admin.write("shops.csv", sheet);
    let enroll = format!(
        "-i {sheet} --identity {} --transport websocket",
        lab_file("id")
    );

    let refused = deployment.admin.run(&format!("enroll {enroll}")).exits(2);
    refused.stderr_has("`muster init --websocket-port 443`");
    for port in [4433, 443] {
        deployment
            .admin
            .run(&format!("init --websocket-port {port}"))
            .exits(0);
    }
    deployment.restart_server();
    deployment.enroll(&enroll);
    deployment.admin.run("init --websocket-port 8443").exits(2);

    let _coordinator = deployment.coordinator();
    let agent = format!("agent --stats-via off --kubeconfig {}", cluster.kubeconfig);
    let _cluster_agent = serve(&deployment.enroll("--cluster prod"), &agent);
    let proxy = start_proxy(&deployment.admin);
    lab(&["site", "walled"]);
    let machine = boot_confined_machine();
    let till = Host::with_flags("walled-till", &["--at", "walled:21"]);

    let proxy_line = format!("HTTPS_PROXY=http://shop:guess@10.77.0.1:{PROXY_PORT}");
    machine.write(
        SETTINGS,
        &format!("{proxy_line}\nMUSTER_FLAGS=\"--accept-new-host-keys\""),
    );
    install(&deployment, &machine);
    let journal = || machine.sh("journalctl --unit muster-agent --output cat");
    eventually("the agent names the proxy", || {
        journal().contains("through the proxy")
    });
    assert!(!journal().contains("guess"), "{}", journal());

    machine.sh(&format!(
        "sed -i s/guess/open-sesame/ {SETTINGS}; systemctl restart muster-agent"
    ));
    deployment.wait_for_agents(2);
    let settings = machine.sh(&format!("cat {SETTINGS}"));
    assert_has(&settings, "file_identity --accept-new-host-keys\"");

    // The renewal names neither the SSH key nor the transport.
    deployment.enroll(&format!("-i {sheet}"));
    let revoke = || deployment.admin.run("revoke --site walled --keep-latest");
    revoke().exits(2);
    install(&deployment, &machine);
    assert_eq!(machine.sh(&format!("cat {SETTINGS}")), settings);
    eventually("the new credentials are in use", || {
        revoke().stdout.contains("revoked 1")
    });

    drop(proxy);
    let _proxy = start_proxy(&deployment.admin);
    deployment
        .operator()
        .run(&format!("join -i {sheet}"))
        .exits(0);
    cluster.assert_joined(&till);

    let widened = deployment.enroll("--site walled --site annex");
    assert_has(&sh(&format!("cat {widened}")), "wss://10.77.0.1:443");
}
