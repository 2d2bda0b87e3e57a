//! Taking nodes out.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Cluster, Fleet, Host, Muster, assert_has, eventually, keadm_release};
use crate::terminal::Terminal;

/// Runs a pod on the node, under a disruption budget that allows no eviction.
fn add_guarded_pod(cluster: &Cluster, node: &str) {
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": node, "labels": {"app": node}},
        "spec": {
            "nodeName": node,
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "containers": [{"name": "c", "image": "lab.invalid/pause:stand-in"}],
        },
    });

    cluster.apply(&pod.to_string());
    cluster.kubectl(&format!(
        "wait --timeout 3m --for condition=Ready pod/{node}
         kubectl create pdb {node} --selector app={node} --min-available 1
         kubectl wait --timeout 3m --for jsonpath={{.status.currentHealthy}}=1 pdb/{node}"
    ));
}

#[test]
fn a_dry_run_of_a_leave_reports_a_budget_and_neither_cordons_nor_evicts() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("rehearsed");
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).exits(0);
    add_guarded_pod(&cluster, "rehearsed");
    let before = host.fingerprint();

    let blocked = muster.leave("rehearsed --dry-run");
    assert_eq!(blocked.checks(0, "warning"), ["drain.data_loss"]);
    blocked.fails_with("drain.blocked");
    assert_eq!(
        cluster.node("rehearsed").unwrap()["spec"]["unschedulable"],
        json!(null)
    );

    cluster.kubectl("delete pdb rehearsed");
    let planned = muster.leave("rehearsed --dry-run").exits(0);
    planned.stdout_has("run kubeadm reset --force");
    assert_eq!(
        cluster.kubectl("get pod rehearsed -o jsonpath={.metadata.deletionTimestamp}"),
        ""
    );
    assert_eq!(host.fingerprint(), before);
}

#[test]
fn a_budget_blocks_a_leave_and_without_it_the_host_leaves_and_joins_again() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("leaver");
    let muster = Muster::on(&cluster);

    muster.join(&host.arg()).exits(0);
    let first_uid = cluster.assert_joined(&host)["metadata"]["uid"].take();
    let record = muster.run("hosts -o jsonl").exits(0).json();
    assert_eq!(record["address"], host.address);
    assert_eq!(record["joined"]["nodeUid"], first_uid);

    add_guarded_pod(&cluster, "leaver");
    let before = host.fingerprint();
    let blocked = muster.leave("leaver next-in-line --drain-timeout 2s");
    assert_eq!(blocked.json()["state"], "failed");
    assert_eq!(blocked.json()["tasks"][1]["state"], "cancelled");

    let failure = blocked.fails_with("drain.blocked");
    assert_has(&failure, "default/leaver: The disruption budget leaver");
    assert_eq!(cluster.assert_joined(&host)["spec"]["unschedulable"], true);
    assert_eq!(host.fingerprint(), before);

    cluster.kubectl("delete pdb leaver");
    assert_eq!(
        cluster.kubectl("get pod leaver -o jsonpath={.metadata.deletionTimestamp}"),
        ""
    );

    muster.leave("leaver").exits(0);
    assert_eq!(cluster.node("leaver"), None);
    assert_eq!(cluster.kubectl("get pod leaver --ignore-not-found"), "");
    assert_eq!(
        host.sh("ls /etc/kubernetes/*.conf 2>/dev/null || pidof kubelet || echo clean"),
        "clean"
    );
    assert_eq!(muster.run("hosts -o jsonl").exits(0).stdout, "");
    muster.leave("leaver").fails_with("node.not_found");

    muster.join(&host.arg()).exits(0);
    assert_ne!(cluster.assert_joined(&host)["metadata"]["uid"], first_uid);
}

#[test]
fn etcd_data_survives_the_reset_of_a_failed_join_and_of_a_leave() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("etcd-keeper");
    let muster = Muster::on(&cluster);

    host.add_etcd_data();
    host.before_kubeadm_join(
        "[ -e /root/once ] || { mkdir -p /etc/kubernetes/pki; \
         touch /etc/kubernetes/pki/ca.crt /root/once; exit 1; }",
    );

    muster.join(&host.arg()).fails_with("join.failed");
    muster.join(&host.arg()).exits(0);
    assert_eq!(host.kubeadm_runs(), "join reset join");
    host.assert_etcd_data_is_kept();

    muster.leave("etcd-keeper").exits(0);
    assert_eq!(host.kubeadm_runs(), "join reset join reset");
    host.assert_etcd_data_is_kept();
}

#[test]
fn an_edge_node_leaves_through_its_recorded_site_and_joins_again() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let host = Host::edge("edge-leaver");
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent(
        "shop",
        &format!("--keadm-from {}", release.path().display()),
    );
    let user = fleet.user();
    let join = format!(
        "join {} --site shop --method keadm --cert-path /etc/own",
        host.arg()
    );

    user.run(&join).exits(0);
    host.write("/srv/data/sales.db", "precious");
    host.sh("mkdir -p '/var/lib/kubelet/volume-subpaths/a b'; \
         mount --bind /srv/data '/var/lib/kubelet/volume-subpaths/a b'");
    host.write(
        "/root/.kube/config",
        &std::fs::read_to_string(&cluster.kubeconfig).unwrap(),
    );

    let job = "{apiVersion: muster/v1, kind: Leave, cluster: prod, nodes: [{name: edge-leaver}]}";
    let job = fleet.python_request("submit", job)["body"]["job"].take();
    user.run(&format!("watch {job}"))
        .exits(0)
        .stderr_has("keadm reset edge --force");
    assert!(cluster.node(&host.name).is_none());
    assert!(!host.has("/etc/kubeedge"));
    assert!(!host.has("/etc/own/server.key"));
    assert_eq!(
        host.sh("cat /srv/data/sales.db; grep /var/lib/kubelet/ /proc/mounts || true"),
        "precious"
    );
    assert_eq!(
        cluster.kubectl("get namespace kubeedge -o jsonpath={.status.phase}"),
        "Active"
    );

    user.run(&join).exits(0);
    cluster.assert_joined(&host);
}

#[test]
fn a_dead_host_leaves_only_as_unreachable_and_needs_no_site() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("dead-box");
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let site_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    let leave = |more: &str| user.run(&format!("leave -y -o json dead-box {more}"));
    user.run(&format!("join {}", host.arg())).exits(0);
    add_guarded_pod(&cluster, "dead-box");
    leave("--unreachable").fails_with("node.alive");

    host.sh("ip address flush scope global");
    assert_has(&leave("").fails_with("ssh.unreachable"), "--unreachable");
    site_agent.0.signal(Signal::TERM);
    user.run("doctor")
        .exits(0)
        .stdout_has("site prod\n  warning  no agent is online");
    let stale = leave("--detach").exits(0).job();
    leave("--unreachable --waive node.alive --drain-timeout 1s").fails_with("drain.blocked");
    assert!(cluster.node("dead-box").is_some());

    cluster.kubectl("delete pdb dead-box");
    leave("--unreachable --waive node.alive")
        .exits(0)
        .stdout_has("not contacted");
    assert_eq!(cluster.node("dead-box"), None);
    assert_eq!(user.run("hosts -o jsonl").exits(0).stdout, "");

    let successor = Host::new("dead-box-successor");
    let _other_site = fleet.site_agent("other", "");
    user.run(&format!(
        "join --site other dead-box=root@{}",
        successor.address
    ))
    .exits(0);
    let before = successor.fingerprint();
    let _site_agent = fleet.site_agent("prod", "");
    user.run(&format!("watch -o json {stale}"))
        .fails_with("node.replaced");
    user.run(&format!("retry -o json {stale}"))
        .fails_with("node.replaced");
    assert!(cluster.is_ready("dead-box"));
    assert_eq!(successor.fingerprint(), before);
}

#[test]
fn leave_asks_first_and_spares_control_planes_and_other_machines() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("self-joined");
    let bystander = Host::new("bystander");

    host.sh(&cluster.join_command());
    let muster = Muster::on(&cluster);
    muster.join(&bystander.arg()).exits(0);
    eventually("the Node is Ready", || cluster.is_ready("self-joined"));
    let state = || {
        (
            host.fingerprint(),
            bystander.fingerprint(),
            cluster.node("self-joined").unwrap()["spec"]["unschedulable"].take(),
        )
    };
    let before = state();

    muster.run("leave self-joined").exits(2).stderr_has("--yes");
    muster
        .leave(&format!("self-joined=root@{}", bystander.address))
        .fails_with("host.mismatch");

    let clone = Host::light("self-joined-clone");
    clone.write("/etc/machine-id", &host.sh("cat /etc/machine-id"));
    muster
        .leave(&format!("self-joined=root@{}", clone.address))
        .fails_with("node.alive");

    cluster.kubectl("label node self-joined node-role.kubernetes.io/control-plane=");
    for more in ["", "--unreachable --waive node.alive"] {
        muster
            .leave(&format!("self-joined {more}"))
            .fails_with("node.control_plane");
    }

    cluster.kubectl("label node self-joined node-role.kubernetes.io/control-plane-");
    for (answer, ending) in [("", "exit status 1"), ("y", "exit status 0")] {
        assert_eq!(state(), before);
        let user = Muster::on(&cluster);
        let terminal = Terminal::run(
            &user,
            &format!("leave self-joined --user root {}", Muster::ssh_flags()),
        );
        terminal.until("Drain, reset and delete 1 node: self-joined? [y/N]");
        terminal.type_line(answer);
        terminal.until(ending);
    }
    assert!(cluster.node("self-joined").is_none());
    assert!(!host.has("/etc/kubernetes/kubelet.conf"));
    muster.leave(&host.arg()).exits(0);

    cluster.kubectl("delete node bystander");
    bystander.fake("kubeadm", "[ $1 != reset ] || exit 0");
    let failure = muster.leave("bystander").fails_with("reset.failed");
    assert_has(&failure, "/etc/kubernetes/kubelet.conf");
    muster.run("hosts").exits(0).stdout_has("bystander");
}

#[test]
fn a_pinned_record_gives_its_name_to_the_new_hardware() {
    needs_lab!();
    let cluster = Cluster::main();
    let old = Host::new("swapped");
    let new = Host::new("swapped-in");
    let muster = Muster::on(&cluster);

    muster.join(&old.arg()).exits(0);
    old.sh("systemctl stop kubelet");
    cluster.kubectl("delete node swapped");
    let replacement = format!("swapped=root@{}", new.address);
    let failure = muster
        .join(&replacement)
        .fails_with("ssh.host_key_mismatch");
    assert_has(&failure, "muster hosts pin");

    let fingerprint = new.key_fingerprint();
    muster
        .run(&format!("hosts pin unknown {fingerprint}"))
        .exits(2)
        .stderr_has("no host record");

    muster
        .run(&format!("hosts pin swapped {fingerprint}"))
        .exits(0);
    muster.join(&old.arg()).fails_with("ssh.host_key_mismatch");

    muster.join(&replacement).exits(0);
    let machine_id = new.sh("cat /etc/machine-id");
    assert_eq!(
        cluster.node("swapped").unwrap()["status"]["nodeInfo"]["machineID"],
        machine_id
    );
    assert_eq!(muster.run("hosts -o jsonl").json()["machineId"], machine_id);
}
