//! Joining with kubeadm, embedded.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::{Cluster, DEAD_ADDRESS, Host, Muster, assert_has, lab_file, sh};

#[test]
fn a_host_joins_over_one_connection_and_a_second_run_changes_nothing() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("plain");
    host.sh("hostname PLAIN");
    let muster = Muster::on(&cluster);
    let logins = host.logins();
    let arguments = format!(
        "root@{} --label ring=canary --taint dedicated=till:NoSchedule",
        host.address
    );

    let first = muster.join(&arguments).exits(0);
    let node = cluster.assert_joined(&host);
    assert_eq!(node["metadata"]["labels"]["ring"], "canary");
    assert!(
        node["spec"]["taints"]
            .as_array()
            .unwrap()
            .contains(&json!({"key": "dedicated", "value": "till", "effect": "NoSchedule"}))
    );
    assert_eq!(host.logins() - logins, 1);
    assert_eq!(cluster.tokens_of(&first.job()), 0);
    assert_eq!(first.json()["tasks"][0]["changed"], true);

    let before = host.fingerprint();
    for user in [&muster, &Muster::on(&cluster)] {
        assert_eq!(
            user.join(&arguments).exits(0).json()["tasks"][0]["changed"],
            false
        );
    }
    assert_eq!(host.fingerprint(), before);
    assert_eq!(
        cluster.assert_joined(&host)["metadata"]["uid"],
        node["metadata"]["uid"]
    );
}

#[test]
fn two_bad_hosts_of_five_stop_nobody_else() {
    needs_lab!();
    let cluster = Cluster::main();
    let good = ["five-1", "five-2", "five-3"].map(Host::new);
    let impostor = Host::light("five-4");
    let muster = Muster::on(&cluster);
    let known_hosts = lab_file("known_hosts");
    let id = lab_file("id");
    let others = sh(&format!("grep -vwF {} {known_hosts}", impostor.address));
    let wrong = muster.write(
        "known_hosts",
        &format!(
            "{others}\n{} {}",
            impostor.address,
            sh(&format!("ssh-keygen -yf {id}"))
        ),
    );

    let hosts = good
        .iter()
        .chain([&impostor])
        .map(Host::arg)
        .collect::<Vec<_>>()
        .join(" ");
    let run = muster
        .run(&format!(
            "join --identity {id} --known-hosts {wrong} \
             --concurrency 2 dead=root@{DEAD_ADDRESS} {hosts}"
        ))
        .exits(1);
    for host in &good {
        cluster.assert_joined(host);
    }
    assert_has(&run.stdout, "3 succeeded, 2 failed");
    assert_has(
        &run.stdout,
        &format!("dead:\n  cause: could not reach {DEAD_ADDRESS}:22"),
    );
    assert_has(
        &run.stdout,
        &format!(
            "five-4:\n  cause: the host key of {} has changed",
            impostor.address
        ),
    );
    assert!(!run.text().contains('\x1b'), "piped output is plain");

    let job = muster.run("jobs -o jsonl").job();
    let explanation = muster.run(&format!("explain {job} dead")).exits(0).stdout;
    for part in [
        "dead (site default): failed",
        "queued",
        "connect",
        "(ssh.unreachable)",
        "fix: check the address",
    ] {
        assert_has(&explanation, part);
    }
    assert!(!explanation.contains("five-"), "{explanation}");

    let events = muster.run("watch -o jsonl").exits(1).stdout;
    assert_eq!(most_running_at_once(&events), 2);
}

/// Returns how many targets were running at the same time, given a job's events as JSON lines.
fn most_running_at_once(events: &str) -> usize {
    let mut running = HashSet::new();
    let mut most = 0;
    for line in events.lines() {
        let data = serde_json::from_str::<Value>(line).unwrap()["data"].take();
        if data["state"] == "running" && data["target"].is_string() {
            running.insert(data["target"].to_string());
        } else {
            running.remove(&data["target"].to_string());
        }
        most = most.max(running.len());
    }
    most
}

#[test]
#[ignore = "slow"]
fn of_ten_hosts_one_offline_and_one_broken_eight_join() {
    needs_lab!();
    let cluster = Cluster::main();
    let hosts: Vec<_> = (0..9).map(|n| Host::new(&format!("ten-{n}"))).collect();
    hosts[0].before_kubeadm_join("echo 'error: broken'; exit 1");
    let muster = Muster::on(&cluster);
    let run = muster
        .join(&format!(
            "root@{DEAD_ADDRESS} {}",
            hosts.iter().map(Host::arg).collect::<Vec<_>>().join(" ")
        ))
        .exits(1);
    assert_eq!(run.json()["counts"], json!({"succeeded": 8, "failed": 2}));
    for host in &hosts[1..] {
        cluster.assert_joined(host);
    }

    let explained = muster
        .run(&format!("explain {} -o json", run.job()))
        .exits(0)
        .json()["tasks"]
        .take();
    let steps: Vec<_> = explained[1]["timeline"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|moment| moment["step"].as_str())
        .collect();
    assert_eq!(explained.as_array().unwrap().len(), 2);
    assert_eq!(steps, vec!["connect", "check", "join", "join"]);
    assert_eq!(
        explained[1]["failure"]["evidence"][0],
        "kubeadm: error: broken"
    );
    muster
        .run(&format!("explain {} nobody", run.job()))
        .exits(2)
        .stderr_has("no target nobody");
}

#[test]
fn two_commands_on_one_state_directory_each_join_their_own_cluster() {
    needs_lab!();
    let clusters = [Cluster::main(), Cluster::edge()];
    let hosts = ["pair-1", "pair-2"].map(Host::new);
    for host in &hosts {
        host.hold_join();
    }
    let muster = Muster::new();
    let start = |n: usize| {
        muster.start_join(&format!(
            "{} --method kubeadm --kubeconfig {}",
            hosts[n].arg(),
            clusters[n].kubeconfig
        ))
    };
    let commands = [0, 1].map(start);
    for host in &hosts {
        host.wait_for_join();
    }

    for (n, command) in commands.into_iter().enumerate() {
        hosts[n].release_join();
        command.wait().exits(0);
        clusters[n].assert_joined(&hosts[n]);
        assert_eq!(clusters[1 - n].node(&hosts[n].name), None);
    }
    assert_eq!(
        muster.run("jobs -o jsonl").exits(0).stdout.lines().count(),
        2
    );

    let broker_is_gone = format!(
        "flock --wait 60 {} true",
        muster.path("state/broker/alive.lock")
    );
    sh(&broker_is_gone);
}

#[test]
fn a_node_that_is_not_ready_is_no_success_until_it_is() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("no-cni");
    host.sh("mv /etc/cni/net.d/* /root/ && systemctl restart containerd");
    host.before_kubeadm_join(":");
    let muster = Muster::on(&cluster);
    let failure = muster
        .join(&format!(
            "{} --waive host.cni --ready-timeout 12s",
            host.arg()
        ))
        .fails_with("node.not_ready");
    assert_has(&failure, "cni");

    host.sh("cp /root/*.conflist /etc/cni/net.d/");
    muster.join(&host.arg()).exits(0);
    cluster.assert_joined(&host);
    assert_eq!(host.kubeadm_runs(), "join");
}
