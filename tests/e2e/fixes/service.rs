//! Fixes for a service whose coordinator or agents are missing, or have the wrong flags.

use rustix::process::Signal;

use super::fix::Fix;
use super::user::User;
use crate::support::{Cluster, Fleet, Host, Muster, Process, eventually, lab_file, wait_for};

/// Returns the user of a machine that an agent is to run on.
fn agent_machine(fleet: &Fleet, cluster: &Cluster) -> User {
    let key = fleet.admin.path("state/coordinator.pub");
    let machine = User::on(cluster).0.with("NATS_URL", &fleet.url);
    User(machine.with("MUSTER_COORDINATOR_KEY", &key))
}

/// Waits until `muster doctor` reports a problem with this code, and returns its fix.
fn diagnose(user: &User, code: &str) -> Fix {
    wait_for(&format!("doctor reports {code}"), || {
        Fix::find(&user.run("doctor -o json").json(), code)
    })
}

fn stop(agent: Process) {
    agent.signal(Signal::TERM).exits(0);
}

#[test]
fn an_empty_service_is_led_to_a_join() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-service");
    let fleet = Fleet::start_server(Muster::new());
    let user = User(fleet.user());

    let fix = user.fails("jobs", "service.unreachable");
    let command = format!("exec {}", fix.command("muster coordinator"));
    let _coordinator = Process::start(&mut fleet.admin.shell(&command)).wait_for_log("ready");

    let office = agent_machine(&fleet, &cluster);
    let fix = user.fails("doctor --cluster prod", "agent.offline");
    let _cluster_agent = office.serves(&fix.command("muster agent"));
    let fix = user.fails("nodes --cluster prd", "cluster.unreachable");
    user.pastes(&fix.command("muster agents"))
        .stdout_has("prod");

    let join = format!("join {} --site shop --credential till", host.arg());
    let job = user.passes(&format!("{join} --detach -o json")).job();
    let shop = agent_machine(&fleet, &cluster);
    let site_agent = diagnose(&user, "agent.offline").command("muster agent");
    let narrow = format!("{site_agent} --allow 10.77.0.250");
    let agent = shop.serves(&narrow);

    user.fails(&format!("watch {job}"), "site.credential")
        .names("--ssh-credentials");
    stop(agent);
    shop.write(
        "ssh.yaml",
        &format!("till: {{identity: {}}}", lab_file("id")),
    );
    let narrow = format!("{narrow} --ssh-credentials ssh.yaml");
    let agent = shop.serves(&narrow);

    let refused = user.run(&format!("{join} -o json"));
    let allow = Fix::of(&refused, "site.address_refused").command("--allow");
    stop(agent);

    let fix = user.fails(&format!("{join} --timeout 1s"), "task.expired");
    user.pastes(&fix.command("muster agents"));
    let _agent = shop.serves(&format!("{narrow} {allow}"));

    let fix = user.fails(&format!("resume {}", refused.job()), "request.conflict");
    user.pastes(&fix.command("muster retry"));
    cluster.assert_joined(&host);

    let pin = format!("hosts pin misspelled {}", host.key_fingerprint());
    let explain = format!("explain {job} misspelled");
    for (arguments, listed) in [
        ("watch jz", job.as_str()),
        (explain.as_str(), "fix-service"),
        (pin.as_str(), "fix-service"),
    ] {
        let fix = user.fails(arguments, "request.not_found");
        user.pastes(&fix.command("muster")).stdout_has(listed);
    }
}

#[test]
fn agents_of_two_clusters_get_names_of_their_own() {
    needs_lab!();
    let fleet = Fleet::start();
    let user = User(fleet.user());
    let edge = Cluster::edge();
    let _first = fleet.cluster_agent(&Cluster::main(), "prod");
    let (second, _home) = fleet.cluster_agent(&edge, "prod");

    diagnose(&user, "cluster.mismatch").names("--cluster");
    stop(second);
    let _second = fleet.cluster_agent(&edge, "edge");
    eventually("doctor passes", || user.succeeds("muster doctor"));

    user.write(
        "map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: fix-chosen}}",
    );
    user.fails("apply -f map.yaml", "request.invalid")
        .names("--cluster");
    user.passes("apply -f map.yaml --cluster edge");
    edge.kubectl("get configmap fix-chosen");
}

#[test]
fn an_agent_that_refuses_tasks_gets_the_right_key() {
    needs_lab!();
    let fleet = Fleet::start();
    let stranger = Fleet::start();
    let host = Host::light("fix-refused");
    let user = User(fleet.user());
    let agent_trusting = |coordinator: &Fleet| {
        let key = coordinator.admin.path("state/coordinator.pub");
        fleet.site_agent("default", &format!("--name wary --coordinator-key {key}"))
    };
    let scan = format!("hostkeys {}", host.address);

    let (agent, _home) = agent_trusting(&stranger);
    let job = user.passes(&format!("{scan} --detach -o json")).job();
    let fix = diagnose(&user, "task.refused");
    fix.names("--coordinator-key");
    user.pastes(&fix.command("muster refused"))
        .stdout_has("signature");

    user.passes(&format!("cancel {job}"));
    stop(agent);
    let _agent = agent_trusting(&fleet);
    user.passes(&scan).stdout_has(&host.key_fingerprint());
}

#[test]
#[ignore = "slow"]
fn a_join_whose_command_was_killed_is_resumed() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-resumed");
    let user = User::on(&cluster);
    host.hold_join();
    let join = user.start(&format!("join {}", host.arg()));
    host.wait_for_join();
    join.signal(Signal::KILL);

    // The job counts as interrupted once its agent has missed its heartbeats.
    let leave = "leave --yes fix-resumed";
    let resume = wait_for("the job counts as interrupted", || {
        user.fails(leave, "node.busy").find_command("muster resume")
    });
    host.release_join();
    user.pastes(&resume);
    cluster.assert_joined(&host);
    user.passes(leave);
    assert_eq!(cluster.node(&host.name), None);
}
