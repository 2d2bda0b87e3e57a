//! The commands of the getting-started page and of the fleet guide work as written.
//!
//! The tests themselves do only what a page lists as a requirement, or asks for in words.

use super::guide::Guide;
use super::page;
use super::shell::Shell;
use crate::support::{
    Cluster, Host, Muster, assert_has, eventually, lab, lab_file, repository, sh,
};

const FLEET_GUIDE: &str = "docs/guides/fleet.md";
const API_SERVER: &str = "k8s.example.com:6443";
const SITES: [&str; 2] = ["shop-017", "shop-018"];

/// Adds the user `ubuntu`, who logs in with this key and needs no password for sudo.
fn add_user(host: &Host, public_key: &str) {
    host.sh("useradd --create-home --password '*' ubuntu");
    host.write("/home/ubuntu/.ssh/authorized_keys", public_key);
    host.write("/etc/sudoers.d/ubuntu", "ubuntu ALL=(ALL) NOPASSWD: ALL");
}

/// Returns the path at which the test sees a file of a host.
fn path_on(host: &Host, path: &str) -> String {
    lab_file(&format!("hosts/{}/root{path}", host.name))
}

#[test]
fn getting_started_joins_a_host_and_removes_it() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("worker-1");
    add_user(&host, &sh(&format!("cat {}", lab_file("id.pub"))));

    let user = Muster::on(&cluster).with("USER", "me");
    let key = user.path(".ssh/id_ed25519");
    let known_hosts = user.path(".ssh/known_hosts");
    sh(&format!(
        "install -Dm600 {} {key}; cp {} {known_hosts}",
        lab_file("id"),
        lab_file("known_hosts")
    ));

    let shell = Shell::Local(&user);
    let mut guide = Guide::open("docs/getting-started.md");
    guide.substitute("192.168.1.21", &host.address);
    guide.substitute(API_SERVER, &format!("{}:6443", cluster.address()));
    let computer = sh("uname -n");
    guide.substitute("me@laptop", &format!("me@{computer}"));
    guide.substitute("from laptop", &format!("from {computer}"));
    // OpenSSH does not take the home directory from $HOME.
    guide.substitute(
        "ssh ubuntu@",
        &format!("ssh -F none -i {key} -o UserKnownHostsFile={known_hosts} ubuntu@"),
    );

    guide.take("cargo install");
    guide.run(shell, "kubectl get nodes");
    guide.run(shell, "--dry-run");
    assert_eq!(cluster.node(&host.name), None);

    guide.run(shell, "ip_forward=0");
    guide.run_with_status(shell, "muster join", 1);
    guide.run(shell, "muster explain");
    assert_eq!(cluster.node(&host.name), None);

    guide.run(shell, "ip_forward=1");
    guide.run(shell, "muster join");
    cluster.assert_joined(&host);
    guide.run(shell, "kubectl get node");
    guide.run(shell, "muster jobs");

    guide.run(shell, "muster leave");
    assert_eq!(cluster.node(&host.name), None);
    assert!(!host.has("/etc/kubernetes/kubelet.conf"));
    guide.finish();
}

/// A network behind NAT, with a machine for its agent and a host to join.
struct Site {
    name: &'static str,
    machine: Host,
    host: Host,
}

impl Site {
    /// Boots a site whose firewall allows only the outbound ports that the guide lists.
    fn start(name: &'static str, hub: &Host) -> Self {
        let guide = page(FLEET_GUIDE);
        assert_has(&guide, "| Each site machine | The hub | 4222 |");
        assert_has(&guide, "| Each host | The API server | 6443 |");
        lab(&["site", name]);
        sh(&format!(
            "ip netns exec site:{name} nft add rule ip router through \
             oifname eth0 tcp dport != '{{4222, 6443}}' reject"
        ));

        let boot = |role: &str, octet: u8| {
            Host::with_flags(
                &format!("{name}-{role}"),
                &["--at", &format!("{name}:{octet}")],
            )
        };
        let machine = boot("agent", 2);
        add_hub_name(&machine, hub);
        Self {
            name,
            machine,
            host: boot("worker-1", 21),
        }
    }
}

/// Lets a host look up the name that the guide gives to the hub.
fn add_hub_name(host: &Host, hub: &Host) {
    host.sh(&format!(
        "echo {} hub.example.com >>/etc/hosts",
        hub.address
    ));
}

/// Boots a machine with the programs, the units and the kubeconfig that the guide requires.
fn start_hub(cluster: &Cluster) -> Host {
    let hub = Host::new("hub");
    add_hub_name(&hub, &hub);
    sh(&format!(
        "cd {root}
         cp {muster} $(command -v nats-server kubectl) usr/local/bin/
         cp -r {repository}/deploy root/
         install -Dm600 {kubeconfig} root/.kube/config",
        root = path_on(&hub, "/"),
        muster = Muster::new().program.display(),
        repository = repository().display(),
        kubeconfig = cluster.kubeconfig,
    ));
    hub
}

/// Waits where the guide tells its reader to wait.
fn wait_for_agents(hub: &Host, count: usize) {
    eventually(&format!("{count} agents are online"), || {
        let agents = hub.sh("muster agents 2>/dev/null || true");
        agents.matches(" online ").count() == count
    });
}

#[test]
fn the_fleet_guide_joins_the_hosts_of_two_sites_behind_nat() {
    needs_deployment!();
    let cluster = Cluster::own("fleet-guide");
    let hub = start_hub(&cluster);
    let sites = SITES.map(|name| Site::start(name, &hub));

    let on_hub = Shell::Remote(&hub);
    let mut guide = Guide::open(FLEET_GUIDE);
    guide.substitute(API_SERVER, &format!("{}:6443", cluster.address()));

    guide.take("cluster agent");
    guide.run(on_hub, "deploy/systemd");
    guide.run(on_hub, "muster init");
    guide.run(on_hub, "muster-nats.service");
    guide.run(on_hub, "muster-coordinator");
    guide.run(on_hub, "muster enroll --cluster");
    guide.run(on_hub, "muster context add");
    wait_for_agents(&hub, 1);
    guide.run(on_hub, "muster agents");

    hub.write("/srv/muster/shops.csv", guide.take("site,name").trim_end());
    guide.run(on_hub, "ssh-keygen");
    guide.run(on_hub, "muster enroll -i");
    let install = guide.take("install.sh");
    for site in &sites {
        add_user(&site.host, &hub.sh("cat /srv/muster/fleet-key.pub"));
        sh(&format!(
            "cp -r {} {}",
            path_on(&hub, &format!("/srv/muster/deployment/sites/{}", site.name)),
            path_on(&site.machine, "/root/")
        ));
        let script = install.replace(SITES[0], site.name);
        guide.execute(Shell::Remote(&site.machine), &script, 0);
    }
    wait_for_agents(&hub, 3);
    guide.run(on_hub, "muster agents");

    guide.run(on_hub, "muster hostkeys");
    guide.run(on_hub, "--dry-run");
    assert_eq!(cluster.kubectl("get nodes -o name"), "");
    assert_has(&guide.run(on_hub, "--canary"), "host.node_ip");
    for site in &sites {
        cluster.assert_joined(&site.host);
    }
    guide.run(on_hub, "kubectl get nodes");
    eventually("the sites measure their nodes", || {
        let nodes = hub.sh("muster nodes");
        nodes.matches(" site\n").count() == sites.len() && !nodes.contains("unknown")
    });

    // A site's machine stands in for the reader's own computer.
    let computer = &sites[0].machine;
    guide.run(on_hub, "muster enroll --operator");
    computer.write("/root/admin.creds", &hub.sh("cat /srv/muster/admin.creds"));
    guide.run(Shell::Remote(computer), "muster context add");
    assert_has(&computer.sh("muster hosts"), &sites[1].host.name);
    guide.finish();
}
