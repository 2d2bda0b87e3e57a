//! Real nodes behind NAT, which only their sites' agents can measure.

use std::path::PathBuf;

use serde_json::Value;

use super::{assert_promtool_passes, is_measured_by_site, ssh_connections, wait_for_node};
use crate::support::{
    Cluster, Deployment, Host, Muster, Process, assert_has, eventually, holder_of, keadm_release,
    lab, lab_file, serve, sh,
};

/// Starts `muster agent` with these credentials, in a network namespace of the lab.
fn agent_in(namespace: &str, creds: &str, flags: &str) -> (Process, Muster) {
    let machine = holder_of(creds);
    let program = machine.program.display();
    let command =
        format!("exec ip netns exec {namespace} {program} agent --stats-interval 1s {flags}");
    let agent = Process::start(&mut machine.shell(&command)).wait_for_log("ready");
    (agent, machine)
}

/// Boots a site with one host, whose sshd forwards no ports.
fn till_in(site: &str) -> Host {
    lab(&["site", site]);
    let till = Host::with_flags(&format!("{site}-till"), &["--at", &format!("{site}:21")]);
    till.write(
        "/etc/ssh/sshd_config.d/10-strict.conf",
        "AllowTcpForwarding no",
    );
    till.write("/etc/sudoers.d/ops", "ops ALL=(ALL) NOPASSWD: ALL");
    till.sh(
        "useradd --create-home --password '*' ops; cp -r /root/.ssh /home/ops/
         chown -R ops /home/ops; systemctl reload ssh",
    );
    till
}

/// Waits until the site's figures for a host are those that `curl` gets from its kubelet.
#[track_caller]
fn assert_agrees_with_kubelet(user: &Muster, host: &Host, curl: &str) {
    wait_for_node(user, &host.name, |node| {
        let summary = host.sh(&format!("curl -fsS --retry 20 --retry-all-errors {curl}"));
        let summary: Value = serde_json::from_str(&summary).unwrap();
        let is_near = |ours: &str, theirs: &str, share: f64| {
            let ours = node.pointer(ours).and_then(Value::as_f64);
            let theirs = summary["node"].pointer(theirs).and_then(Value::as_f64);
            ours.zip(theirs)
                .is_some_and(|(ours, theirs)| (ours - theirs).abs() <= theirs * share)
        };

        is_measured_by_site(node)
            && is_near("/memory/used", "/memory/workingSetBytes", 0.05)
            && is_near("/disk/used", "/fs/usedBytes", 0.01)
            && is_near("/disk/available", "/fs/availableBytes", 0.001)
            && is_near("/disk/capacity", "/fs/capacityBytes", 0.0)
    });
}

#[test]
fn sites_measure_kubeadm_and_edge_nodes_with_the_first_releases_credentials() {
    needs_deployment!();
    let cluster = Cluster::own_edge("nat-stats");
    let deployment = match std::env::var_os("MUSTER_RELEASED") {
        Some(released) => Deployment::start_as(Muster::new().running(&PathBuf::from(released))),
        None => Deployment::start(),
    };
    let release = keadm_release(None);
    let keadm_from = format!("--keadm-from {}", release.path().display());

    let (coordinator, _state) = deployment.coordinator();
    let _cluster_agent = serve(
        &deployment.enroll("--cluster prod"),
        &format!(
            "agent --stats-interval 2s --kubeconfig {}",
            cluster.kubeconfig
        ),
    );
    let [north, south] = ["north", "south"].map(till_in);
    let site_agent = |site: &str| {
        let creds = deployment.enroll(&format!("--site {site}"));
        let flags = format!("--identity {} {keadm_from}", lab_file("id"));
        agent_in(&format!("site:{site}"), &creds, &flags)
    };
    let _site_agents = ["north", "south"].map(site_agent);
    deployment.wait_for_agents(3);

    // As by kubeadm's default, this kubelet signs its own certificate.
    north.write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--rotate-server-certificates=false",
    );
    north.sh("head -c 64M /dev/zero >/var/lib/only-in-north");
    let image = release.path().join("edge.tar").display().to_string();
    sh(&format!(
        "lab edge-image {image}; lab on south-till ctr --namespace k8s.io images import - <{image}"
    ));
    let user = deployment.operator();
    for (site, method) in [("north", "kubeadm"), ("south", "keadm")] {
        let flags = format!("--site {site} --method {method} --accept-new-host-keys");
        user.run(&format!("join {site}-till=ops@192.168.1.21 {flags}"))
            .exits(0);
    }

    let token = cluster.admin_token("curl");
    let of_north = format!("-kH 'Authorization: Bearer {token}' https://127.0.0.1:10250");
    wait_for_node(&user, &north.name, is_measured_by_site);
    let requests = north.sh(&format!("curl -fsS {of_north}/metrics"));
    assert!(!requests.contains(r#"path="stats""#));
    assert_agrees_with_kubelet(&user, &north, &format!("{of_north}/stats/summary"));
    assert_has(
        &north.sh(&format!("curl -fsS {of_north}/metrics")),
        r#"path="stats""#,
    );
    assert_agrees_with_kubelet(&user, &south, "127.0.0.1:10350/stats/summary");
    let series = r#"muster_node_cpu_used_cores{cluster="prod",site="south",node="south-till"}"#;
    assert_promtool_passes(&coordinator.wait_for_metric(series));

    // Measuring needs no sudo, and starts again after a reboot.
    north.sh("rm /etc/sudoers.d/ops");
    north.reboot();
    eventually("the site logs in again", || ssh_connections(&north) == 1);
    wait_for_node(&user, &north.name, is_measured_by_site);

    // A node agent takes its node from the site, and gives it back.
    let creds = deployment.enroll("--nodes --cluster prod");
    let node_agent = agent_in(&south.name, &creds, "--node south-till");
    wait_for_node(&user, &south.name, |node| {
        node["via"] == "node" && node["viaSite"].is_null()
    });
    eventually("the site logs out", || ssh_connections(&south) == 0);
    drop(node_agent);
    wait_for_node(&user, &south.name, is_measured_by_site);

    lab(&["link", "site:north", "down"]);
    user.run("leave south-till --yes").exits(0);
    eventually("the site logs out", || ssh_connections(&south) == 0);
    wait_for_node(&user, &north.name, |node| {
        node["cpu"]["unknown"]["reason"] == "site_offline"
    });
    user.run("nodes").stdout_has("site north is offline");
    coordinator.wait_for_metric(r#"node="north-till",resource="cpu",reason="site_offline"}"#);
    if let Some(released) = std::env::var_os("MUSTER_RELEASED") {
        let old_user = deployment.operator().running(&PathBuf::from(released));
        old_user.run("nodes").stdout_has("site north is offline");
    }
}
