//! Upgrades that succeed, and how they are rolled out.

use rustix::process::Signal;

use super::fixtures::{AGENT_PID, Service, running_binary, sha256, site_machine};
use crate::support::{Cluster, Host, assert_has, eventually, holder_of, lab, lab_file, serve, sh};

#[test]
#[ignore = "slow"]
fn two_sites_behind_nat_are_upgraded_by_one_command_and_a_running_join_finishes_once() {
    needs_deployment!();
    let cluster = Cluster::main();
    let service = Service::start();
    let agent = format!("agent --stats-via off --kubeconfig {}", cluster.kubeconfig);
    let _cluster_agent = serve(&service.deployment.enroll("--cluster prod"), &agent);

    let sheet = service.write_installers(
        &["aalen", "bonn"],
        &format!("--identity {}", lab_file("id")),
    );
    let aalen = site_machine("aalen", &[]);
    let bonn = site_machine("bonn", &["--os", "debian13"]);
    service.install("aalen", &aalen);
    service.install("bonn", &bonn);
    service.deployment.wait_for_agents(3);
    let name = service.agent_of("aalen")["agent"].clone();

    let till = Host::with_flags("aalen-till", &["--at", "aalen:21"]);
    till.hold_join();
    let join = format!("join -i {sheet} --site aalen --accept-new-host-keys --detach -o json");
    let join = service.run(&join).exits(0).job();
    till.wait_for_join();
    lab(&["link", "site:bonn", "down"]);
    service.deployment.wait_for_agents(2);

    let new = service.admin().path("new");
    sh(&format!(
        "strip -o {new} {}",
        service.admin().program.display()
    ));
    let flags = format!("--site '*' --binary {new} --canary 1 --detach");
    let upgrade = service.upgrade(&flags).exits(0).job();
    eventually("aalen is upgraded, and bonn waits", || {
        let states = service.states(&upgrade);
        assert!(
            !states.contains("failed"),
            "{}",
            service.run(&format!("explain {upgrade}")).text()
        );
        states == "aalen=succeeded bonn=waiting"
    });

    till.release_join();
    service.run(&format!("watch {join}")).exits(0);
    cluster.assert_joined(&till);
    assert_eq!(till.kubeadm_runs(), "join");

    lab(&["link", "site:bonn", "up"]);
    service.run(&format!("watch {upgrade}")).exits(0);
    aalen.reboot();
    eventually("the agent is back", || {
        aalen.sh("pgrep -cx muster || true") == "2"
    });
    for (site, machine) in [("aalen", &aalen), ("bonn", &bonn)] {
        eventually(&format!("{site} runs the new binary"), || {
            running_binary(machine) == sha256(&new)
        });
        service.wait_for_binary(site, &sha256(&new));
        assert_ne!(
            machine.sh(&format!("ps -o uid= -p $({AGENT_PID})")).trim(),
            "0"
        );
    }
    assert_eq!(service.agent_of("aalen")["agent"], name);
}

#[test]
fn both_agents_of_a_site_and_a_cluster_agent_are_upgraded_and_the_others_say_what_they_need() {
    needs_deployment!();
    let service = Service::start();
    let deployment = &service.deployment;
    let pair = deployment.enroll("--site pair");
    let _pair = [(); 2].map(|()| serve(&pair, "supervise agent"));
    let agent = format!(
        "supervise agent --stats-via off --kubeconfig {}",
        Cluster::main().kubeconfig
    );
    let _cluster_agent = serve(&deployment.enroll("--cluster prod"), &agent);
    let pod = holder_of(&deployment.enroll("--site pod")).with("KUBERNETES_SERVICE_HOST", "pod");
    let _pod = pod.start("agent");
    deployment.wait_for_agents(4);
    let new = service.good_binary("new");

    let dry_run = service.upgrade(&format!("--site pair --binary {new} --dry-run"));
    dry_run.exits(0).stdout_has("restart with muster 9.9.9");
    assert!(!service.run("agents -o json").stdout.contains(&sha256(&new)));

    let upgraded = service.upgrade(&format!("--all --binary {new}")).exits(1);
    assert_eq!(upgraded.json()["counts"].to_string(), r#"{"succeeded":3}"#);
    upgraded.stderr_has("the agent of pod, because it runs in a container; update its image");
    let agents = service.run("agents -o json").stdout;
    assert_eq!(agents.matches(&sha256(&new)).count(), 3, "{agents}");

    let again = service.upgrade(&format!("--site pair --binary {new}"));
    again.exits(0).stdout_has("already runs");

    let job = "{apiVersion: muster/v1, kind: AgentRenew, dryRun: true, agents: [{site: pod}]}";
    let job = service.admin().write("job.yaml", job);
    let refused = service.run(&format!("submit -f {job} -o json"));
    assert_has(
        &refused.fails_with("agent.unsupervised"),
        "update its image",
    );
}

#[test]
fn a_binary_is_kept_while_its_job_waits_for_longer_than_transfers_last() {
    needs_deployment!();
    let service = Service::start_with("--keep-transfers 12s");
    let (agent, machine) = service.supervised_site("shop");
    service.wait_until_online("shop");
    agent.signal(Signal::TERM).exits(0);
    service.deployment.wait_for_agents(0);
    let new = service.good_binary("new");

    let job = service
        .upgrade(&format!("--all --binary {new} --detach"))
        .exits(0)
        .job();
    std::thread::sleep(std::time::Duration::from_secs(25));
    let _agent = machine.start("supervise agent");

    service.run(&format!("watch {job}")).exits(0);
    service.wait_for_binary("shop", &sha256(&new));
}

#[test]
fn an_upgrade_waits_for_its_window() {
    needs_deployment!();
    let service = Service::start();
    let _site = service.supervised_site("shop");
    service.wait_until_online("shop");

    let day = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(72)).strftime("%a");
    let flags = format!(
        "--window '{day} 01:00-02:00' --binary {}",
        service.good_binary("new")
    );
    let job = service
        .upgrade(&format!("--all --detach {flags}"))
        .exits(0)
        .job();

    eventually("the task waits", || service.states(&job) == "shop=waiting");
    service.run(&format!("jobs {job}")).stdout_has("window");
}

#[test]
fn a_confirmed_binary_that_is_damaged_or_keeps_crashing_gives_way_to_the_installed_one() {
    needs_deployment!();
    let service = Service::start();
    let (mut agent, machine) = service.supervised_site("shop");
    let installed = service.wait_until_online("shop")["binarySha256"].clone();
    let trigger = service.admin().path("crash");
    let flags = format!("'-DCRASHES_IF=\"{trigger}\"'");
    let new = service.stand_in("new", &service.admin().program, &flags);

    for (harm, cause) in [
        ("echo >>state/supervisor/versions/$0/muster", "damaged"),
        (&*format!("touch {trigger}"), "keeps crashing"),
    ] {
        service.upgrade(&format!("--all --binary {new}")).exits(0);
        agent.signal(Signal::TERM).exits(0);
        assert!(machine.succeeds(&harm.replace("$0", &sha256(&new))));

        agent = machine
            .start("supervise agent")
            .wait_for_logs(&[cause, "ready"]);
        service.wait_for_binary("shop", installed.as_str().unwrap());
    }
}
