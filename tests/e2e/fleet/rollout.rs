//! Canaries, pauses and retries.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{
    Cluster, DEAD_ADDRESS, Fleet, Host, Muster, assert_has, eventually, lab_file, sh,
};
use crate::terminal::Terminal;

fn time(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn a_bad_canary_stops_the_rest_and_after_a_fix_retry_and_resume_finish() {
    needs_lab!();
    let cluster = Cluster::main();
    let hosts = ["canary", "wave-1", "wave-2"].map(Host::new);
    hosts[0].before_kubeadm_join("[ -e /root/fixed ] || { echo 'error: a bad image'; exit 1; }");
    let muster = Muster::on(&cluster);
    muster.write("hosts", &hosts.each_ref().map(Host::arg).join("\n"));

    let stopped = muster.join("-i hosts --canary 1 --wave 1").exits(1);
    let job = stopped.job();
    assert_eq!(stopped.json()["paused"], "the canary canary failed");
    muster
        .run("jobs")
        .exits(0)
        .stderr_has(&format!("muster resume {job}"));
    muster.run("jobs").stdout_has("1 failed");
    muster.run("retry").exits(1);

    hosts[0].sh("touch /root/fixed");
    assert_eq!(
        muster.run(&format!("retry {job} -o json")).exits(0).json()["state"],
        "paused"
    );
    assert_eq!(hosts[1].logins(), 0);
    assert_eq!(hosts[2].logins(), 0);

    let tasks = muster.run(&format!("resume {job} -o json")).exits(0).json()["tasks"].take();
    assert!((0..3).all(|index| tasks[index]["wave"] == index), "{tasks}");

    assert!(time(&tasks[1]["ended"]) <= time(&tasks[2]["started"]));
    for host in &hosts {
        cluster.assert_joined(host);
    }
    assert_eq!(cluster.tokens_of(&job), 0);
    muster
        .run(&format!("explain {job}"))
        .stdout_has("resume, requested by root@");
}

#[test]
fn the_flag_that_fixes_a_canary_also_applies_to_the_rest() {
    needs_lab!();
    let cluster = Cluster::main();
    let hosts = ["rekeyed-1", "rekeyed-2"].map(Host::new);
    let muster = Muster::on(&cluster);
    let addresses = format!("{} {}", hosts[0].address, hosts[1].address);

    sh(&format!(
        "ssh-keygen -qt ed25519 -N '' -f {}",
        muster.path("wrong")
    ));
    let known = lab_file("known_hosts");
    muster
        .run(&format!(
            "join {addresses} --canary 1 --user root --identity wrong --known-hosts {known}"
        ))
        .exits(1);
    muster
        .run("retry --user other")
        .exits(2)
        .stderr_has("part of the job");
    muster
        .run(&format!("retry --identity {}", lab_file("id")))
        .exits(0)
        .stderr_has("no failures now");

    muster.run("resume").exits(0);
    for host in &hosts {
        cluster.assert_joined(host);
    }
}

#[test]
fn a_host_that_is_down_fails_and_one_of_an_offline_site_expires_and_only_those_are_retried() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let good = Host::new("among-bad");
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("on", "");
    let user = fleet.user();

    user.write(
        "hosts.csv",
        &format!(
            "name,ip,site,user\naway,10.0.0.1,off,\ndown,{DEAD_ADDRESS},on,\namong-bad,{},on,root",
            good.address
        ),
    );
    let soon = |seconds| jiff::Timestamp::now() + std::time::Duration::from_secs(seconds);
    let start = soon(3);

    let run = user
        .run(&format!(
            "join -i hosts.csv --max-failures 1 --wave 1 --start-at {start} --deadline {} -o json",
            soon(100)
        ))
        .exits(1);
    assert_has(&run.stderr, "no agent of site off is known");

    let tasks = run.json()["tasks"].take();
    assert_eq!(
        [0, 1, 2].map(|index| tasks[index]["state"].as_str().unwrap()),
        ["expired", "failed", "succeeded"]
    );
    assert!(time(&tasks[1]["started"]) >= start);

    let again = user
        .run(&format!("retry {} --detach -o json", run.job()))
        .exits(0);
    assert_eq!(
        user.run(&format!("pause {} -o json", again.job()))
            .exits(0)
            .json()["targets"],
        2
    );
    user.run(&format!("watch {}", again.job()))
        .exits(1)
        .stderr_has("requested by ");
    user.run(&format!("resume {}", run.job()))
        .exits(2)
        .stderr_has("has ended");
}

#[test]
fn resume_takes_up_a_killed_command_and_adding_a_host_contacts_only_that_one() {
    needs_lab!();
    let cluster = Cluster::main();
    let [first, second, new] = ["old-1", "old-2", "added"].map(Host::new);
    let muster = Muster::on(&cluster);
    let old = format!("{} root@{}", first.arg(), second.address);

    first.hold_join();
    let killed = muster.start_join(&old);
    first.wait_for_join();
    killed.signal(Signal::KILL);
    first.release_join();
    muster.run("hosts").stderr_has("is unfinished");

    Muster::on(&Cluster::edge())
        .with("MUSTER_STATE_DIR", &muster.path("state"))
        .run(&format!(
            "resume --kubeconfig {}",
            Cluster::edge().kubeconfig
        ))
        .exits(2);
    muster
        .run("resume --kubeconfig mistyped")
        .exits(2)
        .stderr_has("mistyped");
    muster.run("resume").exits(0);

    let logins = || (first.logins(), second.logins());
    let before = logins();
    muster.join(&format!("{old} {}", new.arg())).exits(0);
    cluster.assert_joined(&new);
    assert_eq!(logins(), before);
    assert_eq!(first.kubeadm_runs(), "join");

    first.sh("systemctl stop kubelet");
    cluster.kubectl("delete node old-1");
    muster.join(&first.arg()).fails_with("host.node_gone");
}

#[test]
fn two_hundred_hosts_fit_a_terminal() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("shop-0", "--site shop-1 --site shop-2");
    let user = fleet.user();
    let row = |n: u32| format!("till-{n},10.77.0.1,{},shop-{}\n", 1 + n, n % 4);

    user.write(
        "all.csv",
        &("name,ip,port,site\n".to_owned() + &(100..300).map(row).collect::<String>()),
    );
    let job = user.run("join -i all.csv --detach -o json").exits(0).job();
    eventually("the online sites are done", || {
        user.run(&format!("jobs {job} -o json")).json()["counts"]["failed"] == 150
    });

    for columns in [80, 200] {
        let viewer = fleet.user();
        let terminal = Terminal::with_width(columns, &viewer, &format!("watch {job}"));
        eventually("the replay has caught up", || {
            let screen = terminal.rows();
            let parts = [
                "150 of 200",
                "150 ssh.unreachable (the site is online",
                "offline, with 50 targets waiting: site shop-3",
                "shop-0  ██████████  50 failed",
            ];
            assert!(
                screen
                    .lines()
                    .all(|line| line.trim_end().chars().count() < columns),
                "{screen}"
            );
            assert!(screen.matches("Join j").count() <= 1, "{screen}");
            parts.iter().all(|part| screen.contains(part))
        });
    }
}
