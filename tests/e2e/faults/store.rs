//! The store: when it is full, pruned, and restored.

use rustix::process::Signal;

use crate::support::{Cluster, Fleet, Host, Muster, eventually, sh};

#[test]
fn a_full_store_refuses_new_jobs_keeps_the_old_and_has_room_again_after_pruning() {
    needs_lab!();
    let fleet = Fleet::start_server(Muster::new());
    let coordinator = fleet
        .admin
        .start("coordinator --max-bytes 128KiB")
        .wait_for_log("ready");
    let user = fleet.user();
    let tomorrow = jiff::Timestamp::now() + std::time::Duration::from_secs(86_400);
    let submit = |key: usize| {
        user.run(&format!(
            "join --detach -o json --start-at {tomorrow} --timeout 1h 10.0.0.1 \
             --idempotency-key k{key}"
        ))
    };

    let mut jobs = Vec::new();
    let refused = loop {
        let run = submit(jobs.len());
        if run.status != Some(0) || jobs.len() == 500 {
            break run;
        }
        jobs.push(run.job());
    };
    assert_eq!(refused.exits(3).json()["error"]["code"], "store.full");

    // The last jobs store their tasks only now, and must still leave room for the cancels.
    fleet.wait_for_state(jobs.last().unwrap(), "waiting");
    assert_eq!(submit(0).exits(0).job(), jobs[0]);
    assert_eq!(user.run("jobs -o jsonl").stdout.lines().count(), jobs.len());
    for job in &jobs[1..10] {
        user.run(&format!("cancel {job}"))
            .exits(0)
            .stdout_has("1 cancelled");
    }

    coordinator.signal(Signal::TERM).exits(0);
    let _coordinator = fleet
        .admin
        .start("coordinator --keep-jobs 1s")
        .wait_for_log("ready");
    eventually("the ended jobs are pruned", || {
        user.run("jobs -o jsonl").stdout.lines().count() == jobs.len() - 9
    });
    let events = |job: &str| {
        let subject = format!("muster.v1.events.*.{job}.*");
        let replay = Fleet::python_client(&fleet.url, &["replay", &subject]);
        replay.as_array().unwrap().len()
    };
    assert!(events(&jobs[0]) > 0);
    assert_eq!(events(&jobs[1]), 0);
    assert_eq!(
        submit(1).exits(0).json()["repeated"],
        serde_json::Value::Null
    );
    assert_eq!(
        user.run(&format!("jobs {} -o json", jobs[1])).json()["state"],
        "running"
    );
}

#[test]
fn a_backup_from_before_a_join_is_restored_and_the_host_is_not_joined_again() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("restored");
    let fleet = Fleet::start();

    host.before_kubeadm_join(":");
    let job = fleet
        .user()
        .run(&format!(
            "join --detach -o json --cluster prod {}",
            host.arg()
        ))
        .exits(0)
        .job();
    let elsewhere = Muster::new();
    fleet.server.send(Signal::STOP);
    sh(&format!(
        "tar -c -C {} jetstream state | tar -x -C {}",
        fleet.admin.path(""),
        elsewhere.path("")
    ));
    fleet.server.send(Signal::CONT);

    let mut restored = Fleet::start_server(elsewhere);
    restored.coordinator = Some(restored.start_coordinator());
    for (fleet, has_changed) in [(fleet, true), (restored, false)] {
        let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
        let _site_agent = fleet.site_agent("prod", "");
        let status = fleet
            .user()
            .run(&format!("watch {job} -o json"))
            .exits(0)
            .json();
        assert_eq!(status["tasks"][0]["changed"], has_changed);
        fleet.user().run("hosts").stdout_has("restored");
    }
    assert_eq!(host.kubeadm_runs(), "join");
}

#[test]
fn an_agent_that_gets_sigterm_finishes_its_join() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("drained");
    let fleet = Fleet::start();

    host.hold_join();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let (site_agent, _home) = fleet.site_agent("prod", "");
    let job = fleet
        .user()
        .run(&format!("join --detach -o json {}", host.arg()))
        .exits(0)
        .job();
    host.wait_for_join();
    site_agent.send(Signal::TERM);
    let mut site_agent = site_agent.wait_for_log("stopping");
    assert!(!site_agent.has_exited());

    host.release_join();
    site_agent.wait().exits(0);
    let progress = fleet.user().run(&format!("watch {job}")).exits(0).stderr;
    assert!(!progress.contains("stopped responding"), "{progress}");
}
