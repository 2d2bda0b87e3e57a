//! What the released binary has stored opens whole.

use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::compatibility::samples::assert_covers;
use crate::sites::overview;
use crate::support::{
    Cluster, Deployment, Fleet, Host, Muster, assert_has, eventually, holder_of, serve,
};

/// Runs each command with JSON output, and returns it with what it printed.
fn answers(user: &Muster, commands: &[String]) -> Vec<(String, Value)> {
    let answer = |command: &String| {
        let run = user.run(&format!("{command} -o json"));
        (command.clone(), run.json())
    };
    commands.iter().map(answer).collect()
}

#[track_caller]
fn assert_same_answers(user: &Muster, released: &[(String, Value)]) {
    for (command, expected) in released {
        let run = user.run(&format!("{command} -o json"));
        assert_covers(&run.json(), expected, command);
    }
}

/// Runs `action` as `user` with the released binary.
fn as_released<T>(user: &mut Muster, released: &Path, action: impl FnOnce(&Muster) -> T) -> T {
    let current = std::mem::replace(&mut user.program, released.into());
    let result = action(user);
    user.program = current;
    result
}

#[test]
fn a_released_state_directory_keeps_its_jobs_and_host_records() {
    let released = released_binary!();
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("old-state");
    let mut user = Muster::on(&cluster);

    let before = as_released(&mut user, &released, |user| {
        host.before_kubeadm_join("[ -e /root/fixed ] || exit 1");
        let failed = user.join(&host.arg()).exits(1).job();
        host.sh("touch /root/fixed");
        let joined = user.join(&host.arg()).exits(0).job();
        let commands = [
            "jobs".to_owned(),
            "hosts".to_owned(),
            format!("jobs {joined}"),
            format!("jobs {failed}"),
            format!("explain {failed}"),
        ];
        answers(user, &commands)
    });
    assert_same_answers(&user, &before);

    // Only the host record tells these two that the host has joined, and where it is.
    let logins = host.logins();
    user.join(&host.arg()).exits(0);
    assert_eq!(host.logins(), logins);
    user.leave(&host.name).exits(0);
    assert_eq!(cluster.node(&host.name), None);
}

#[test]
fn a_join_that_a_released_command_was_killed_in_is_finished_once() {
    let released = released_binary!();
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("old-killed");
    let mut user = Muster::on(&cluster);
    host.hold_join();

    as_released(&mut user, &released, |user| {
        let join = user.start_join(&host.arg());
        host.wait_for_join();
        join.signal(Signal::KILL);
    });
    let join = user.start_join(&host.arg());
    let join = join.wait_for_log("already running on the host");
    host.release_join();

    join.wait().exits(0);
    cluster.assert_joined(&host);
    assert_eq!(host.kubeadm_runs(), "join");
    assert_eq!(user.run("jobs -o jsonl").stdout.lines().count(), 1);
}

#[test]
fn a_released_deployment_keeps_its_jobs_and_its_credentials_keep_working() {
    let released = released_binary!();
    needs_deployment!();
    let cluster = Cluster::main();
    let host = Host::new("old-deployment");
    let mut deployment = Deployment::start_as(Muster::new().running(&released));
    let agent_creds = deployment.enroll("--cluster prod --site prod");
    let lost_creds = deployment.enroll("--site lost");
    let credentials = answers(&deployment.admin, &["enroll --list".to_owned()]);

    // The released coordinator accepts a job, which has to wait for its agents.
    let machine = holder_of(&deployment.file("coordinator/coordinator.creds")).running(&released);
    let coordinator = machine.start("coordinator").wait_for_log("ready");
    let join = format!("join --cluster prod --detach -o json {}", host.arg());
    let operator = deployment.operator().running(&released);
    let job = operator.run(&join).exits(0).job();
    coordinator.signal(Signal::TERM).exits(0);

    // Everything is upgraded, and no credential is issued again.
    deployment.admin.program = Muster::new().program;
    deployment.admin.run("init").exits(0);
    deployment.restart_server();
    assert_same_answers(&deployment.admin, &credentials);
    let _coordinator = deployment.coordinator();
    let agent = format!(
        "agent --stats-via off --kubeconfig {} {}",
        cluster.kubeconfig,
        Muster::ssh_flags()
    );
    let _agent = serve(&agent_creds, &agent);

    let operator = deployment.operator();
    operator.run(&format!("watch {job}")).exits(0);
    cluster.assert_joined(&host);
    operator.run(&format!("leave --yes {}", host.name)).exits(0);

    // The released root keys still issue and revoke.
    serve(&deployment.enroll("--site new"), "agent");
    deployment.admin.run("revoke --site lost").exits(0);
    let refused = holder_of(&lost_creds).run("agent").exits(3);
    assert_has(&refused.stderr.to_lowercase(), "authorization violation");
}

#[test]
fn the_sites_of_a_released_store_are_listed_and_the_released_cli_reads_their_agents() {
    let released = released_binary!();
    let mut fleet = Fleet::start_server(Muster::new().running(&released));
    let coordinator = fleet.start_coordinator();
    let old_user = || fleet.user().running(&released);
    let (agent, _machine) = fleet.agent_on(old_user(), "--role site --site shop");
    eventually("the site's key is stored", || {
        !fleet.api().list("keys").is_empty()
    });
    agent.signal(Signal::KILL);
    coordinator.signal(Signal::TERM).exits(0);

    let old_user = old_user();
    fleet.admin.program = Muster::new().program;
    let _coordinator = fleet.start_coordinator();
    assert_eq!(overview(&fleet.user(), ""), ["shop offline 0/0 offline"]);
    old_user.run("agents").exits(0).stdout_has("shop  offline");
}
