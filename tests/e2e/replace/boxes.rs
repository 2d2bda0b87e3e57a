//! `muster replace`, on real hosts.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::pins_of;
use crate::support::{Cluster, Fleet, Host, Muster, Process, Run, keadm_release, lab, lab_file};
use crate::terminal::Terminal;

/// Cuts a host's power for good, and marks its Node as the node controller would.
fn kill(cluster: &Cluster, host: Host) {
    let name = host.name.clone();
    drop(host);
    cluster.mark_silent(&name);
}

#[track_caller]
fn assert_fails(run: Run, code: &str) {
    let run = run.exits(1);
    assert_eq!(run.json()["failure"]["code"], code, "{}", run.text());
}

/// Asserts that the Node `name` is Ready and is that of `host`, and returns it.
#[track_caller]
fn assert_replaced(cluster: &Cluster, name: &str, host: &Host) -> Value {
    assert!(cluster.is_ready(name), "{name} is not Ready");
    let node = cluster.node(name).unwrap();
    let machine_id = &node["status"]["nodeInfo"]["machineID"];
    assert_eq!(*machine_id, host.sh("cat /etc/machine-id"));
    node
}

fn has_taint(node: &Value, key: &str) -> bool {
    let taints = node["spec"]["taints"].as_array();
    taints
        .into_iter()
        .flatten()
        .any(|taint| taint["key"] == key)
}

/// Starts a site behind NAT with its agent, which runs in the network of the returned host.
fn start_site(fleet: &Fleet, site: &str) -> (Process, Muster, Host) {
    lab(&["site", site]);
    let place = format!("{site}:2");
    let host = Host::with_flags(&format!("{site}-box"), &["--light", "--at", &place]);

    let key = fleet.admin.path("state/coordinator.pub");
    let machine = fleet.user().with("MUSTER_COORDINATOR_KEY", &key);
    let command = format!(
        "exec ip netns exec {} muster agent --role site --site {site} --identity {}",
        host.name,
        lab_file("id")
    );
    let agent = Process::start(&mut machine.shell(&command)).wait_for_log("ready");
    (agent, machine, host)
}

#[test]
#[ignore = "slow"]
fn behind_nat_a_reinstalled_host_and_a_swapped_one_each_take_one_command() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _sites = ["rep-a", "rep-b"].map(|site| start_site(&fleet, site));
    let at = |name: &str, place: &str| Host::with_flags(name, &["--at", place]);
    let first = at("rep-1", "rep-a:21");
    let second = at("rep-2", "rep-b:21");

    let user = fleet.user();
    let sheet = "site,name,ip,user\nrep-a,rep-1,192.168.1.21,root\nrep-b,rep-2,192.168.1.21,root\n";
    user.write("shops.csv", sheet);
    user.run("hostkeys -i shops.csv").exits(0);
    user.run("join -i shops.csv --label ring=1 --taint own:NoSchedule")
        .exits(0);
    cluster.kubectl(
        "label node rep-1 rep-2 team=pos node-role.kubernetes.io/till=
         kubectl taint node rep-1 rep-2 theirs:NoSchedule
         kubectl cordon rep-1",
    );
    let replace = |arguments: &str| user.run(&format!("replace {arguments} -o json"));
    let uid = |name| cluster.node(name).unwrap()["metadata"]["uid"].take();
    let old_uids = ["rep-1", "rep-2"].map(uid);

    assert_fails(replace("rep-1 --yes"), "node.alive");
    let old_key = first.key_fingerprint();
    kill(&cluster, first);
    let first = at("rep-1", "rep-a:21");
    let key = first.key_fingerprint();
    replace("rep-1").exits(2).stderr_has(&key);
    assert_fails(
        replace(&format!("rep-1 --host-key {old_key}")),
        "ssh.host_key_mismatch",
    );
    assert_eq!(first.logins(), 0);
    let another_node = "rep-1=192.168.1.21 --site rep-b --yes";
    assert_fails(replace(another_node), "host.other_name");
    replace("rep-1 --yes --dry-run").exits(0);
    assert_eq!(["rep-1", "rep-2"].map(uid), old_uids);

    replace(&format!("rep-1 --host-key {key}")).exits(0);
    assert_fails(replace("rep-1 --yes"), "node.alive");

    // This one is interrupted after the old Node has gone, and another user finishes it.
    kill(&cluster, second);
    let spare = at("rep-spare", "rep-b:35");
    spare.hold_join();
    let interrupted = user.start("replace rep-2=192.168.1.35 --yes");
    spare.wait_for_join();
    interrupted.signal(Signal::INT).exits(130);
    assert_eq!(cluster.node("rep-2"), None);
    assert_fails(replace("rep-2=192.168.1.2 --yes"), "node.busy");
    spare.release_join();
    fleet.user().run("replace rep-2").exits(0);
    assert_eq!(spare.kubeadm_runs(), "join");

    for (name, host, site) in [("rep-1", &first, "rep-a"), ("rep-2", &spare, "rep-b")] {
        let node = assert_replaced(&cluster, name, host);
        let labels = &node["metadata"]["labels"];
        let keys = [
            "ring",
            "team",
            "node-role.kubernetes.io/till",
            "muster/site",
        ];
        assert_eq!(
            json!(keys.map(|key| &labels[key])),
            json!(["1", "pos", "", site])
        );
        assert!(
            has_taint(&node, "own") && has_taint(&node, "theirs"),
            "{node}"
        );
        assert_eq!(node["spec"]["unschedulable"], Value::Null);

        let request = json!({"cluster": "prod", "name": name});
        let status = fleet.api().expect_ok("replacement", request);
        let own = json!({"site": site, "labels": {"ring": "1"}, "taints": ["own:NoSchedule"]});
        assert_eq!(status["node"]["assigned"], own);
        assert_eq!(status["saved"], Value::Null);
    }
    let spare_pin = format!("rep-b 192.168.1.35 {}", spare.key_fingerprint());
    assert_eq!(
        pins_of(&user),
        [format!("rep-a 192.168.1.21 {key}"), spare_pin]
    );
}

#[test]
fn an_edge_node_with_no_record_is_replaced_in_a_terminal_and_resumed_after_a_kill() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let source = format!("--keadm-from {}", release.path().display());
    let old = Host::edge("rep-edge");
    let new = Host::edge("rep-edge-2");
    let joined = Muster::on(&cluster).join(&format!("{} {source} --label ring=1", old.arg()));
    joined.exits(0);
    cluster.kubectl(
        "taint node rep-edge theirs:NoSchedule
         kubectl run rep-stuck --image none --overrides '{\"spec\": {\"nodeName\": \"rep-edge\"}}'",
    );
    kill(&cluster, old);

    // Another state directory has no host record.
    let user = Muster::on(&cluster);
    let flags = Muster::ssh_flags();
    let command = format!("replace rep-edge=root@{} {source} {flags}", new.address);
    {
        let terminal = Terminal::run(&user, &command);
        assert!(terminal.until("[y/N]").contains(&new.key_fingerprint()));
        terminal.type_line("n");
        terminal.until("exit status 1");
    }
    assert_eq!(new.logins(), 0);

    let killed = user.start(&format!("{command} --yes"));
    killed
        .wait_for_log("deleting the Node")
        .signal(Signal::KILL);
    user.run(&command).exits(0);

    let node = assert_replaced(&cluster, "rep-edge", &new);
    assert_eq!(node["metadata"]["labels"]["ring"], "1");
    assert_eq!(
        node["metadata"]["labels"]["node-role.kubernetes.io/edge"],
        ""
    );
    assert!(has_taint(&node, "theirs"), "{node}");
}
