//! A join that is interrupted, doubled or cancelled still runs once.

use rustix::process::Signal;

use crate::support::{Cluster, Fleet, Host, Muster, eventually};

#[test]
fn the_same_command_takes_up_the_job_of_one_that_was_killed() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("killed");
    host.hold_join();
    let muster = Muster::on(&cluster);
    let first = muster.start_join(&host.arg());
    host.wait_for_join();
    first.signal(Signal::KILL);

    let second = muster
        .start_join(&host.arg())
        .wait_for_log("already running on the host");
    host.release_join();
    let run = second.wait().exits(0);
    cluster.assert_joined(&host);
    assert_eq!(host.kubeadm_runs(), "join");
    assert_eq!(cluster.tokens_of(&run.job()), 0);
    assert_eq!(muster.run("jobs -o jsonl").stdout.lines().count(), 1);
}

#[test]
fn the_same_command_twice_at_once_waits_its_turn() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("doubled");
    host.hold_join();
    let muster = Muster::on(&cluster);
    let first = muster.start_join(&host.arg());
    host.wait_for_join();
    let second = muster
        .start_join(&host.arg())
        .wait_for_log("the same command is already running");
    muster.leave("doubled").fails_with("node.busy");
    host.release_join();
    assert_eq!(first.wait().exits(0).json()["tasks"][0]["attempt"], 1);
    assert_eq!(second.wait().exits(0).json()["tasks"][0]["changed"], false);
}

#[test]
fn a_key_that_is_used_again_with_a_new_store_gets_a_join_of_its_own() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("same-key");
    host.before_kubeadm_join("[ -e /root/fixed ] || exit 1");
    let join = || Muster::on(&cluster).join(&format!("{} --idempotency-key again", host.arg()));
    join().fails_with("join.failed");
    host.sh("touch /root/fixed");
    join().exits(0);
    cluster.assert_joined(&host);
}

#[test]
fn two_users_at_once_join_a_host_once() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("contested");
    host.before_kubeadm_join("sleep 3");
    let users = [Muster::on(&cluster), Muster::on(&cluster)];
    for command in users.each_ref().map(|user| user.start_join(&host.arg())) {
        assert_eq!(cluster.tokens_of(&command.wait().exits(0).job()), 0);
    }
    cluster.assert_joined(&host);
    assert_eq!(host.kubeadm_runs(), "join");
}

#[test]
fn a_join_cut_short_by_a_power_cut_is_made_again() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("power-cut");
    host.before_kubeadm_join(
        "[ -e /root/once ] || { mkdir -p /etc/kubernetes/pki; \
         touch /etc/kubernetes/pki/ca.crt /root/once; sleep 900; }",
    );
    let muster = Muster::on(&cluster);
    let command = muster.start_join(&host.arg());
    eventually("the join is under way", || host.has("/root/once"));
    host.reboot();
    assert_eq!(cluster.tokens_of(&command.wait().exits(0).job()), 0);
    cluster.assert_joined(&host);
    assert_eq!(host.kubeadm_runs(), "join reset join");
}

#[test]
fn the_watch_finishes_a_join_whose_site_agent_and_coordinator_were_killed() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("orphan");
    let mut fleet = Fleet::start();
    host.hold_join();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let (site_agent, _) = fleet.site_agent("prod", "");
    let job = fleet
        .user()
        .run(&format!("join --detach -o json {}", host.arg()))
        .exits(0)
        .job();
    host.wait_for_join();
    site_agent.signal(Signal::KILL);
    fleet.coordinator.take().unwrap().signal(Signal::KILL);
    host.release_join();

    let _coordinator = fleet.start_coordinator();
    fleet
        .user()
        .run(&format!("watch {job}"))
        .exits(0)
        .stderr_has("stopped responding");
    cluster.assert_joined(&host);
    assert_eq!(host.kubeadm_runs(), "join");
    assert_eq!(cluster.tokens_of(&job), 0);
}

#[test]
fn canceling_deletes_the_token_and_starts_no_other_host() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let started = Host::new("cancelled");
    let spared = Host::new("never-started");

    started.hold_join();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    let logins = spared.logins();
    let job = user
        .run(&format!(
            "join --detach --concurrency 1 -o json {} {}",
            started.arg(),
            spared.arg()
        ))
        .exits(0)
        .job();
    started.wait_for_join();
    assert_eq!(cluster.tokens_of(&job), 1);

    user.run(&format!("cancel {job}"))
        .exits(0)
        .stdout_has("2 cancelled");
    eventually("the token is deleted", || cluster.tokens_of(&job) == 0);
    user.run(&format!("watch {job}"))
        .exits(1)
        .stdout_has("may still finish");
    assert_eq!(spared.logins(), logins);
}
