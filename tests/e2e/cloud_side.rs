//! Problems of a cluster or of the service. `doctor` reports them, and so does a join before it
//! touches a host.

use crate::support::{
    Cluster, DEAD_ADDRESS, Fleet, Host, Muster, assert_has, eventually, keadm_release,
};

/// Runs `muster doctor`, and returns the failed checks as `CODE: MESSAGE` lines.
#[track_caller]
fn doctor(muster: &Muster, arguments: &str) -> String {
    let run = muster.run(&format!("doctor -o json {arguments}"));
    let all = run.json();
    let failed: Vec<_> = all
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["outcome"] == "failed")
        .map(|check| format!("{}: {}", check["code"].as_str().unwrap(), check["message"]))
        .collect();
    run.exits(if failed.is_empty() { 0 } else { 1 });
    failed.join("\n")
}

#[test]
fn each_check_of_cloudcore_has_a_cluster_that_fails_it() {
    needs_lab!();
    let cluster = Cluster::edge();
    let other = Cluster::with_stand_in();
    let relay = Host::new("relay");
    let muster = Muster::on(&cluster);
    let address = cluster.address();
    assert_eq!(doctor(&muster, "--hosts 900"), "");
    muster
        .run("doctor")
        .stdout_has("with a certificate for that address");

    assert_has(
        &doctor(&muster, "--hosts 1001"),
        "cloudcore.node_limit: \"cloudcore accepts 1000 nodes",
    );
    assert_has(
        &doctor(&muster, "--kubeedge-namespace none"),
        "cloudcore.absent: \"cloudcore has never run",
    );
    assert_has(
        &doctor(&muster, &format!("--cloudcore {DEAD_ADDRESS}:10000")),
        "cloudcore.absent: \"no pod of cloudcore is ready",
    );
    assert_has(
        &doctor(&muster, &format!("--cloudcore {}:10000", other.address())),
        "does not match this cluster's token",
    );

    for port in [10000, 10002] {
        relay.sh(&format!(
            "systemd-run busybox nc -ll -p {port} -e busybox nc {address} {port}"
        ));
    }
    eventually("the relay listens", || {
        let sockets = relay.sh("ss -ltn");
        sockets.contains(":10000") && sockets.contains(":10002")
    });
    let relayed = format!("--cloudcore {}:10000", relay.address);
    let wrong_address = doctor(&muster, &relayed);
    assert_has(
        &wrong_address,
        "cloudcore.certificate: \"cloudcore's certificate is for [",
    );
    assert_has(
        &wrong_address,
        &format!("{address}], but hosts would connect to {}", relay.address),
    );

    // The claims are {"exp":1000}.
    cluster.add_edge_namespace(
        "expired",
        &format!("{}.h.eyJleHAiOjEwMDB9.s", &cluster.edge_token()[..64]),
    );
    let release = keadm_release(None);
    let before = relay.fingerprint();
    let from = format!(
        "--keadm-from {} --keadm-version v1.23.1",
        release.path().display()
    );
    let run = muster.join(&format!(
        "{} {from} {relayed} --kubeedge-namespace expired",
        relay.arg()
    ));
    assert_eq!(
        run.checks(0, "failed"),
        ["cloudcore.token", "cloudcore.certificate"]
    );
    assert_has(&run.fails_with("cloudcore.token"), "expired at 1970");
    assert_eq!(relay.fingerprint(), before);
}

#[test]
fn every_missing_permission_is_named() {
    needs_lab!();
    let host = Host::new("forbidden");
    let home = Muster::new();
    let muster = Muster::on(&Cluster::main().unprivileged("powerless", &home.path("")));
    let lacks = "get nodes; list nodes; watch nodes; get configmaps cluster-info in kube-public; \
         get configmaps";
    assert_has(&doctor(&muster, "--method kubeadm"), lacks);
    for waiver in ["", "--waive cluster.forbidden"] {
        let failure = muster
            .join(&format!("{} --method kubeadm {waiver}", host.arg()))
            .fails_with("cluster.forbidden");
        assert_has(&failure, lacks);
    }
}

#[test]
fn a_job_that_waited_past_its_tokens_life_uses_the_next_token() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let release = keadm_release(Some("v1.23.1"));
    let host = Host::new("queued");
    let fleet = Fleet::start();
    let token = cluster.edge_token();

    cluster.add_edge_namespace("rotated", &format!("{}.h.eyJleHAiOjEwMDB9.s", &token[..64]));
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let settings = format!(
        "--kubeedge-namespace rotated --keadm-version v1.23.1 --cloudcore {}:10000",
        cluster.address()
    );
    let job = fleet
        .user()
        .run(&format!(
            "join --detach -o json --cluster prod {} {settings}",
            host.arg()
        ))
        .exits(0)
        .job();
    fleet.wait_for_state(&job, "waiting");

    cluster.kubectl(&format!(
        r#"-n rotated patch secret tokensecret -p '{{"stringData": {{"tokendata": "{token}"}}}}'"#
    ));
    let _site_agent = fleet.site_agent(
        "prod",
        &format!("--keadm-from {}", release.path().display()),
    );
    fleet.user().run(&format!("watch {job}")).exits(0);
    cluster.assert_joined(&host);
}

#[test]
fn doctor_checks_a_services_broker_agents_and_clusters() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let stranger = Fleet::start();
    let user = fleet.user();
    assert_has(&doctor(&user, "--cluster prod"), "agent.offline");

    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("shop", "");
    eventually("the agents are heard", || doctor(&user, "").is_empty());
    let report = user.run("doctor").exits(0).stdout;
    for part in [
        "broker\n  passed",
        "nats-server 2.",
        "cluster prod\n  passed",
        "kubeadm finds the cluster at",
        "site shop\n  passed",
    ] {
        assert_has(&report, part);
    }
    let reply = fleet.python_request("doctor", "{cluster: prod, method: keadm}");
    assert_has(&reply["body"]["items"].to_string(), "cloudcore.absent");

    let key = stranger.admin.path("state/coordinator.pub");
    let _distrusting_agent = fleet.agent(&format!(
        "--role cluster --cluster other --kubeconfig {} --coordinator-key {key}",
        cluster.kubeconfig
    ));
    eventually("the agent with another key is online", || {
        doctor(&user, "--cluster other").contains("does not trust this coordinator")
    });
}
