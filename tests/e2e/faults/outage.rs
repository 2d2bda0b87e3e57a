//! Outages of the API server and of cloudcore, and a wrong clock beside them, fail no task.

use crate::support::{Cluster, Fleet, Host, assert_has, eventually, keadm_release, sh};

#[test]
fn joins_that_begin_while_the_api_server_restarts_wait_for_it() {
    needs_lab!();
    let cluster = Cluster::own("restarting");
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    let host = Host::new("patient");
    // Dozens of dry runs start at once, which overloads a host that runs kubeadm's checks for each.
    // This one has no container runtime, so they end before those checks.
    let checked = Host::light("patient-dry");
    let submit = |host: &Host, flags: &str| {
        user.run(&format!("join --detach -o json {flags} {}", host.arg()))
            .exits(0)
            .job()
    };

    cluster.api_server("stop");
    // An API server that is starting refuses everyone for a moment. Some of these reach it then.
    let dry_runs: Vec<_> = std::thread::scope(|scope| {
        let starting = scope.spawn(|| cluster.api_server("start"));
        (0..40)
            .take_while(|_| !starting.is_finished())
            .map(|_| submit(&checked, "--dry-run"))
            .collect()
    });
    assert!(!dry_runs.is_empty());
    let join = submit(&host, "");

    // The cluster's checks come first, so one that failed would be the cause.
    for job in &dry_runs {
        user.run(&format!("watch -o json {job}"))
            .fails_with("host.runtime");
    }
    user.run(&format!("watch {join}")).exits(0);
    cluster.assert_joined(&host);
}

#[test]
fn a_rollout_waits_out_a_long_outage_of_the_api_server_and_spends_no_failure_budget() {
    needs_lab!();
    let cluster = Cluster::own("outage");
    let fleet = Fleet::start();
    let flags = format!(
        "--role cluster --cluster prod --kubeconfig {}",
        cluster.kubeconfig
    );
    let _cluster_agent = fleet.agent_on(fleet.user().with_clock_ahead(45), &flags);
    let _site_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    let hosts = ["outage-1", "outage-2"].map(Host::new);

    // The first host starts before the outage is announced, and gives up on its request.
    cluster.api_server("stop");
    let targets = format!("{} {}", hosts[0].arg(), hosts[1].arg());
    let submit = format!("join --detach -o json --concurrency 1 --max-failures 0 {targets}");
    let job = user.run(&submit).exits(0).job();
    eventually("both tasks wait", || {
        let table = user.run(&format!("jobs {job}")).stdout;
        table
            .matches("waiting for the API server of cluster prod")
            .count()
            == 2
    });
    assert_has(
        &user.run("doctor -o json").exits(1).stdout,
        "cluster.unreachable",
    );

    cluster.api_server("start");
    user.run(&format!("watch {job}")).exits(0);
    for host in &hosts {
        cluster.assert_joined(host);
    }
}

#[test]
fn a_join_waits_for_a_cloudcore_that_is_down_and_starts_no_further_host() {
    needs_lab!();
    let cluster = Cluster::own_edge("silent");
    let release = keadm_release(None);
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent(
        "prod",
        &format!("--keadm-from {}", release.path().display()),
    );
    let user = fleet.user();
    let hosts = ["silent-1", "silent-2"].map(Host::edge);
    let signal_cloudcore = |signal: &str| {
        let directory = std::path::Path::new(&cluster.kubeconfig).parent().unwrap();
        sh(&format!(
            "kill -{signal} $(cat {}/cloudcore.pid)",
            directory.display()
        ));
    };

    signal_cloudcore("STOP");
    let targets = format!("{} {}", hosts[0].arg(), hosts[1].arg());
    let submit = format!("join --detach -o json --method keadm --concurrency 1 {targets}");
    let job = user.run(&submit).exits(0).job();
    eventually("the first task waits", || {
        user.run(&format!("jobs {job}"))
            .stdout
            .contains("waiting for cloudcore")
    });
    assert_eq!(fleet.api().status(&job)["tasks"][1]["state"], "pending");

    signal_cloudcore("CONT");
    user.run(&format!("watch {job}")).exits(0);
    assert!(hosts.iter().all(|host| cluster.is_ready(&host.name)));
}
