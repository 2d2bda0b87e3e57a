//! Taking nodes out.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Cluster, Fleet, Host, Muster, assert_has, eventually, keadm_release};
use crate::terminal::Terminal;

/// A pod on the node, under a budget that lets no pod go.
fn add_guarded_pod(cluster: &Cluster, node: &str) {
    cluster.apply(&format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {node}, labels: {{app: {node}}}}}, spec: {{nodeName: {node},
           terminationGracePeriodSeconds: 1, automountServiceAccountToken: false, containers: [{{name: c, image: 'lab.invalid/pause:stand-in'}}]}}}}"
    ));
    cluster.kubectl(&format!(
        "wait --timeout 3m --for condition=Ready pod/{node}; kubectl create pdb {node} --selector app={node} --min-available 1
         kubectl wait --timeout 3m --for jsonpath={{.status.currentHealthy}}=1 pdb/{node}"
    ));
}

#[test]
fn a_budget_blocks_a_leave_and_without_it_the_host_leaves_and_joins_again() {
    needs_lab!();
    let (cluster, host) = (Cluster::main(), Host::new("leaver"));
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).exits(0);
    let (first_uid, record) = (
        cluster.assert_joined(&host)["metadata"]["uid"].take(),
        muster.run("hosts -o jsonl").exits(0).json(),
    );
    assert_eq!(
        (&record["address"], &record["joined"]["nodeUid"]),
        (&json!(host.address), &first_uid)
    );
    add_guarded_pod(&cluster, "leaver");
    let before = host.fingerprint();

    let rehearsal = muster.leave("leaver --dry-run");
    assert_eq!(rehearsal.checks(0, "warning"), ["drain.data_loss"]);
    rehearsal.fails_with("drain.blocked");
    assert_eq!(
        cluster.node("leaver").unwrap()["spec"]["unschedulable"],
        json!(null)
    );
    let blocked = muster.leave("leaver next-in-line --drain-timeout 2s");
    assert_eq!(
        (
            &blocked.json()["state"],
            &blocked.json()["tasks"][1]["state"]
        ),
        (&json!("failed"), &json!("cancelled"))
    );
    assert_has(
        &blocked.fails_with("drain.blocked"),
        "default/leaver: The disruption budget leaver",
    );
    assert_eq!(
        (
            cluster.assert_joined(&host)["spec"]["unschedulable"].take(),
            host.fingerprint()
        ),
        (json!(true), before)
    );

    cluster.kubectl("delete pdb leaver");
    assert_has(
        &muster.leave("leaver --dry-run").exits(0).stdout,
        "run kubeadm reset --force",
    );
    assert_eq!(
        cluster.kubectl("get pod leaver -o jsonpath={.metadata.deletionTimestamp}"),
        ""
    );
    muster.leave("leaver").exits(0);
    assert_eq!(
        (
            cluster.node("leaver"),
            cluster.kubectl("get pod leaver --ignore-not-found")
        ),
        (None, String::new())
    );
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
        "[ -e /root/once ] || { mkdir -p /etc/kubernetes/pki; touch /etc/kubernetes/pki/ca.crt /root/once; exit 1; }",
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
    let (cluster, release, host, fleet) = (
        Cluster::edge(),
        keadm_release(None),
        Host::edge("edge-leaver"),
        Fleet::start(),
    );
    let _agents = (
        fleet.cluster_agent(&cluster, "prod"),
        fleet.site_agent(
            "shop",
            &format!("--keadm-from {}", release.path().display()),
        ),
    );
    let (user, join) = (
        fleet.user(),
        format!(
            "join {} --site shop --method keadm --cert-path /etc/own",
            host.arg()
        ),
    );
    user.run(&join).exits(0);
    host.write("/srv/data/sales.db", "precious");
    host.sh("mkdir -p '/var/lib/kubelet/volume-subpaths/a b'; mount --bind /srv/data '/var/lib/kubelet/volume-subpaths/a b'");
    host.write(
        "/root/.kube/config",
        &std::fs::read_to_string(&cluster.kubeconfig).unwrap(),
    );

    let job = "{apiVersion: muster/v1, kind: Leave, cluster: prod, nodes: [{name: edge-leaver}]}";
    let job =
        Fleet::python_client(&fleet.url, &["request", "muster.v1.api.submit", job])["body"]["job"]
            .take();
    assert_has(
        &user.run(&format!("watch {job}")).exits(0).stderr,
        "keadm reset edge --force",
    );
    assert!(
        cluster.node(&host.name).is_none()
            && !host.has("/etc/kubeedge")
            && !host.has("/etc/own/server.key")
    );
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
    let (cluster, host, fleet) = (Cluster::main(), Host::new("dead-box"), Fleet::start());
    let (_cluster_agent, site_agent) = (
        fleet.cluster_agent(&cluster, "prod"),
        fleet.site_agent("prod", ""),
    );
    let user = fleet.user();
    let leave = |more: &str| user.run(&format!("leave -y -o json dead-box {more}"));
    user.run(&format!("join {}", host.arg())).exits(0);
    add_guarded_pod(&cluster, "dead-box");
    leave("--unreachable").fails_with("node.alive");

    host.sh("ip address flush scope global");
    assert_has(&leave("").fails_with("ssh.unreachable"), "--unreachable");
    site_agent.0.signal(Signal::TERM);
    assert_has(
        &user.run("doctor").exits(0).stdout,
        "site prod\n  warning  no agent is online",
    );
    let stale = leave("--detach").exits(0).job();
    leave("--unreachable --waive node.alive --drain-timeout 1s").fails_with("drain.blocked");
    assert!(cluster.node("dead-box").is_some());

    cluster.kubectl("delete pdb dead-box");
    assert_has(
        &leave("--unreachable --waive node.alive").exits(0).stdout,
        "not contacted",
    );
    assert_eq!(
        (cluster.node("dead-box"), user.run("hosts -o jsonl").stdout),
        (None, String::new())
    );

    let heir = Host::new("dead-box-heir");
    let _other_site = fleet.site_agent("other", "");
    user.run(&format!("join --site other dead-box=root@{}", heir.address))
        .exits(0);
    let (before, _site_agent) = (heir.fingerprint(), fleet.site_agent("prod", ""));
    user.run(&format!("watch -o json {stale}"))
        .fails_with("node.replaced");
    user.run(&format!("retry -o json {stale}"))
        .fails_with("node.replaced");
    assert!(cluster.is_ready("dead-box") && heir.fingerprint() == before);
}

#[test]
fn leave_asks_first_and_spares_control_planes_and_other_machines() {
    needs_lab!();
    let (cluster, host, bystander) = (
        Cluster::main(),
        Host::new("by-hand"),
        Host::new("bystander"),
    );
    host.sh(&cluster.join_command());
    let muster = Muster::on(&cluster);
    muster.join(&bystander.arg()).exits(0);
    eventually("the Node is Ready", || cluster.is_ready("by-hand"));
    let state = || {
        (
            host.fingerprint(),
            bystander.fingerprint(),
            cluster.node("by-hand").unwrap()["spec"]["unschedulable"].take(),
        )
    };
    let before = state();

    assert_has(&muster.run("leave by-hand").exits(2).stderr, "--yes");
    muster
        .leave(&format!("by-hand=root@{}", bystander.address))
        .fails_with("host.mismatch");
    let clone = Host::light("by-hand-clone");
    clone.write("/etc/machine-id", &host.sh("cat /etc/machine-id"));
    muster
        .leave(&format!("by-hand=root@{}", clone.address))
        .fails_with("node.alive");
    cluster.kubectl("label node by-hand node-role.kubernetes.io/control-plane=");
    for more in ["", "--unreachable --waive node.alive"] {
        muster
            .leave(&format!("by-hand {more}"))
            .fails_with("node.control_plane");
    }
    cluster.kubectl("label node by-hand node-role.kubernetes.io/control-plane-");
    for (answer, ending) in [("", "exit status 1"), ("y", "exit status 0")] {
        assert_eq!(state(), before);
        let user = Muster::on(&cluster);
        let terminal = Terminal::run(
            &user,
            &format!("leave by-hand --user root {}", Muster::ssh_flags()),
        );
        terminal.until("Drain, reset and delete 1 node: by-hand? [y/N]");
        terminal.type_line(answer);
        terminal.until(ending);
    }
    assert!(cluster.node("by-hand").is_none() && !host.has("/etc/kubernetes/kubelet.conf"));
    muster.leave(&host.arg()).exits(0);

    cluster.kubectl("delete node bystander");
    bystander.fake("kubeadm", "[ $1 != reset ] || exit 0");
    assert_has(
        &muster.leave("bystander").fails_with("reset.failed"),
        "/etc/kubernetes/kubelet.conf",
    );
    assert_has(&muster.run("hosts").exits(0).stdout, "bystander");
}

#[test]
fn a_pinned_record_gives_its_name_to_the_new_hardware() {
    needs_lab!();
    let (cluster, old, new) = (
        Cluster::main(),
        Host::new("swapped"),
        Host::new("swapped-in"),
    );
    let muster = Muster::on(&cluster);
    muster.join(&old.arg()).exits(0);
    old.sh("systemctl stop kubelet");
    cluster.kubectl("delete node swapped");
    let replacement = format!("swapped=root@{}", new.address);
    assert_has(
        &muster
            .join(&replacement)
            .fails_with("ssh.host_key_mismatch"),
        "muster hosts pin",
    );

    let fingerprint = new.sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key | cut -d' ' -f2");
    assert_has(
        &muster
            .run(&format!("hosts pin unknown {fingerprint}"))
            .exits(2)
            .stderr,
        "no host record",
    );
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
