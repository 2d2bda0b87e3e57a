//! Every stage, in order, whatever breaks on the way.

use rustix::process::Signal;

use super::{bootstrapper, detach, events_of, stages_in, wait_for_event};
use crate::support::{
    Cluster, DEAD_ADDRESS, Fleet, Host, Muster, assert_has, eventually, keadm_release,
};

const ORDERED_STAGES: [&str; 7] = [
    "client_csr_pending",
    "client_csr_approved",
    "client_csr_issued",
    "joined",
    "serving_csr_pending",
    "serving_csr_approved",
    "serving_csr_issued",
];

/// Asserts that a machine went through every stage, in order.
///
/// A probe may or may not see the kubelet before its Node, and Ready may come before the serving
/// CSR or after it.
#[track_caller]
fn assert_all_stages(stages: &[String]) {
    let (ready, rest): (Vec<_>, Vec<_>) = stages
        .iter()
        .filter(|stage| *stage != "kubelet_running")
        .partition(|stage| stage.starts_with("ready"));
    assert_eq!(rest, ORDERED_STAGES, "{stages:?}");
    let position = |wanted: &str| stages.iter().position(|stage| stage == wanted);
    assert!(position("ready") > position("joined"), "{stages:?}");
    assert!(!ready.is_empty(), "{stages:?}");
}

#[test]
fn a_host_joined_by_hand_is_followed_through_both_csrs_by_the_cli_and_a_python_client() {
    needs_lab!();
    let cluster = Cluster::shared("strict").strict();
    let host = Host::new("manual");
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", "");
    let muster = Muster::on(&cluster);
    let cli = muster
        .start(&format!("monitor --until serving manual={}", host.address))
        .wait_for_log("waiting for the machine");

    // With no name and no PTR record, the first CSR can be told only once the Node is there.
    let job = format!(
        "{{apiVersion: muster/v1, kind: Monitor, cluster: prod, until: serving, \
         machines: [{{address: {}}}]}}",
        host.address
    );
    let url = fleet.url.clone();
    let python = std::thread::spawn(move || Fleet::python_client(&url, &["run", &job]));
    eventually("the Python client's job runs", || {
        fleet.user().run("jobs").stdout.contains("running")
    });

    let command = cluster.join_command();
    host.join_by_hand(&command);
    let first = cluster.pending_csr_of(&bootstrapper(&command));
    let cli = cli.wait_for_log(&format!(
        "{first} is pending (requester {}, signer kubernetes.io/kube-apiserver-client-kubelet)",
        bootstrapper(&command)
    ));
    cluster.kubectl(&format!("certificate approve {first}"));
    let second = cluster.pending_csr_of("system:node:manual");
    let cli = cli.wait_for_log(&format!(
        "the Node manual is Ready, with CSRs pending: {second}"
    ));
    muster.run("csrs").exits(0).stdout_has(&second);
    muster
        .run(&format!("monitor {}", host.address))
        .exits(0)
        .stdout_has("with CSRs pending");
    cluster.kubectl(&format!("certificate approve {second}"));

    let progress = cli.wait().exits(0).stderr;
    let job = &progress
        .lines()
        .find_map(|line| line.strip_prefix("job "))
        .unwrap()[..16];
    let events = events_of(&muster.run(&format!("watch {job} -o jsonl")).exits(0));
    assert_all_stages(&stages_in(&events));
    assert!(
        events
            .iter()
            .map(|event| event["time"].as_str().unwrap().trim_end_matches('Z'))
            .is_sorted()
    );

    let seen = python.join().unwrap();
    assert_all_stages(&stages_in(
        seen["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| &message["event"]),
    ));
    assert_eq!(seen["status"]["tasks"][0]["node"], "manual");
}

#[test]
fn a_restarted_api_server_and_a_restarted_agent_lose_no_stage() {
    needs_lab!();
    let cluster = Cluster::own("restarted").strict();
    let host = Host::new("unseen");
    let fleet = Fleet::start();
    let (agent, _home) = fleet.cluster_agent(&cluster, "prod");
    let user = fleet.user();
    let job = detach(
        &user,
        &format!("--cluster prod --until serving unseen={}", host.address),
    );
    let command = cluster.join_command();
    host.join_by_hand(&command);
    wait_for_event(&user, &job, "client_csr_pending");

    cluster.api_server("stop");
    wait_for_event(&user, &job, "the API server is not responding");
    // The host joins while the agent can't look, and the agent's resource version does not outlive
    // the server.
    agent.send(Signal::STOP);
    cluster.api_server("start");
    cluster.kubectl(&format!(
        "certificate approve {}",
        cluster.pending_csr_of(&bootstrapper(&command))
    ));
    let second = cluster.pending_csr_of("system:node:unseen");
    agent.send(Signal::CONT);
    wait_for_event(&user, &job, "serving_csr_pending");

    agent.signal(Signal::KILL);
    cluster.kubectl(&format!("certificate approve {second}"));
    let _agent = fleet.cluster_agent(&cluster, "prod");
    assert_all_stages(&stages_in(&events_of(
        &user.run(&format!("watch {job} -o jsonl")).exits(0),
    )));

    // A server that is starting refuses everyone for a moment, which is no missing permission.
    let users = [(); 4].map(|()| Muster::on(&cluster));
    let monitors = users.each_ref().map(|user| {
        user.start("monitor 10.77.0.251")
            .wait_for_log("waiting for the machine")
    });
    for _ in 0..2 {
        cluster.api_server("stop");
        cluster.api_server("start");
    }
    cluster.put_node("after-restarts", &[("InternalIP", "10.77.0.251")], Ok(()));
    for monitor in monitors {
        monitor.wait().exits(0);
    }
    cluster.api_server("stop");
}

#[test]
fn an_edge_node_has_no_csrs_to_wait_for() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let host = Host::edge("watched-edge");
    let watcher = Muster::on(&cluster);
    let joiner = Muster::on(&cluster);
    let monitor = watcher.start(&format!(
        "monitor -o jsonl --until serving watched-edge={}",
        host.address
    ));

    joiner
        .join(&format!(
            "{} --keadm-from {}",
            host.arg(),
            release.path().display()
        ))
        .exits(0);
    let stages = stages_in(&events_of(&monitor.wait().exits(0)));
    assert!(stages.contains(&"joined".into()), "{stages:?}");
    assert!(stages.last().unwrap().starts_with("ready"), "{stages:?}");
}

#[test]
fn a_timeout_names_where_each_machine_stopped_and_a_cancel_acts_at_once() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    cluster.put_node("stuck", &[("InternalIP", "10.77.0.251")], Err("no CNI"));
    let run = Muster::on(&cluster)
        .run(&format!("monitor --timeout 20s 10.77.0.251 {DEAD_ADDRESS}"))
        .exits(1);
    assert_has(
        &run.stdout,
        "s, the machine was still at the stage joined: the Node is not Ready: no CNI; \
         DiskPressure",
    );
    assert_has(&run.stdout, "the machine had not reached any stage");

    let _agent = fleet.cluster_agent(&cluster, "prod");
    let user = fleet.user();
    let job = detach(&user, &format!("--cluster prod {DEAD_ADDRESS}"));
    fleet.wait_for_state(&job, "running");
    user.run(&format!("cancel {job}"))
        .exits(0)
        .stdout_has("1 cancelled");

    eventually("the agent drops the watch", || {
        user.run("agents -o jsonl").json()["tasks"] == 0
    });
    for bad in [
        "10.0.0.256",
        "host.example",
        "10.0.0.1 10.0.0.1",
        "10.0.0.1 --approve-csrs",
        "n=10.0.0.1 --bootstrapper me",
    ] {
        user.run(&format!("monitor {bad}")).exits(2);
    }
}

#[test]
fn a_missing_permission_is_reported_at_once() {
    needs_lab!();
    let cluster = Cluster::main();
    let home = Muster::new();
    let muster = Muster::on(&cluster.unprivileged("blinkered", &home.path("")));
    let monitor = |more: &str| {
        muster.run(&format!(
            "monitor -o json --timeout 2m open-eyed=10.77.0.252 {more}"
        ))
    };
    let failure = monitor("").fails_with("cluster.forbidden");
    assert_has(&failure, r#"cannot list resource \"nodes\""#);

    cluster.kubectl("create clusterrole sees-nodes --verb get,list,watch --resource nodes");
    cluster.kubectl(
        "create clusterrolebinding sees-nodes --clusterrole sees-nodes \
         --serviceaccount default:blinkered",
    );
    cluster.put_node("open-eyed", &[("InternalIP", "10.77.0.252")], Ok(()));
    let without_csrs = monitor("").exits(0);
    assert_eq!(without_csrs.checks(0, "warning"), ["cluster.forbidden"]);
    assert_has(&without_csrs.stdout, "its CSRs could not be read");
    let failure = monitor("--until serving").fails_with("cluster.forbidden");
    assert_has(&failure, "certificatesigningrequests");
}
