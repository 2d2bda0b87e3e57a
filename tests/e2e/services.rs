//! Coordinator and agents as processes of their own.

use rustix::process::Signal;

use crate::support::{
    Cluster, DEAD_ADDRESS, Fleet, Host, Muster, assert_has, keadm_release, lab_file, sh,
};

#[test]
fn both_methods_join_through_separate_processes_and_two_coordinators() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let fleet = Fleet::start();
    let worker = Host::new("fleet-worker");
    let edge = Host::edge("fleet-edge");
    let _second = fleet.start_coordinator();

    // This agent has no key and knows no host: the CLI brings both.
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.agent(&format!(
        "--role site --site shop --keadm-from {}",
        release.path().display()
    ));
    let user = fleet.user();

    let by_kubeadm = user.start_join(&format!("{} --site shop --method kubeadm", worker.arg()));
    let by_keadm = user.start_join(&format!("{} --site shop --method keadm", edge.arg()));
    by_kubeadm.wait().exits(0);
    by_keadm.wait().exits(0);
    cluster.assert_joined(&worker);
    cluster.assert_joined(&edge);

    let agents = user.run("agents -o json").exits(0).json();
    let roles: Vec<_> = agents
        .as_array()
        .unwrap()
        .iter()
        .map(|agent| format!("{} {} {}", agent["role"], agent["name"], agent["online"]))
        .collect();
    assert_eq!(roles, [r#""cluster" "prod" true"#, r#""site" "shop" true"#]);
}

#[test]
fn up_is_a_whole_service_behind_credentials() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("all-in-one");
    let admin = Muster::on(&cluster);
    let credentials = admin.write(
        "ssh.yaml",
        &format!("shop-ssh: {{user: root, identity: {}}}", lab_file("id")),
    );
    let up = admin
        .start(&format!(
            "up --cluster prod --ssh-credentials {credentials} --known-hosts {}",
            lab_file("known_hosts")
        ))
        .wait_for_log("ready");
    let settings: Vec<String> = up
        .stdout()
        .lines()
        .map(|line| line.split_once('=').unwrap().1.to_owned())
        .collect();

    let stranger = Muster::new().with("NATS_URL", &settings[0]);
    assert_has(
        &stranger.run("jobs").exits(3).stderr.to_lowercase(),
        "authorization",
    );

    let user = stranger.with("NATS_CREDS", &settings[1]);
    let job = format!(
        "{{apiVersion: muster/v1, kind: Join, hosts: [{{address: {}, credential: shop-ssh}}]}}",
        host.address
    );
    user.run(&format!("submit -f {}", user.write("job.yaml", &job)))
        .exits(0);
    cluster.assert_joined(&host);
    user.run(&format!("join -o json {} --credential unknown", host.arg()))
        .fails_with("site.credential");

    let jobs = Fleet::python_client(&settings.join("#"), &["request", "muster.v1.api.jobs", ""]);
    assert_eq!(jobs["body"]["items"][1]["state"], "succeeded");
    up.signal(Signal::TERM).exits(0);
    assert_eq!(
        admin.run("jobs -o jsonl").exits(0).stdout.lines().count(),
        2,
        "the state outlives the service"
    );
}

#[test]
fn a_job_waits_for_its_site_and_expires_without_it() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("late-site");
    let fleet = Fleet::start();
    let user = fleet.user();
    let job = user
        .run(&format!(
            "join --detach -o json --cluster prod --site shop {}",
            host.arg()
        ))
        .exits(0)
        .job();
    assert_eq!(
        fleet.wait_for_state(&job, "waiting")["tasks"][0]["message"],
        "waiting for an agent of cluster prod"
    );

    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let expired = user.run(&format!(
        "join -o json --site closed --timeout 4s {DEAD_ADDRESS}"
    ));
    assert_eq!(expired.json()["tasks"][0]["state"], "expired");
    assert_has(&expired.fails_with("task.expired"), "site closed");

    let _site_agent = fleet.site_agent("shop", "");
    user.run(&format!("watch {job}")).exits(0);
    cluster.assert_joined(&host);
}

#[test]
fn an_agent_refuses_a_foreign_signature_another_cluster_and_a_host_out_of_range() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("guarded");
    let fleet = Fleet::start();
    let other = Fleet::start();
    let foreign_key = format!(
        "--coordinator-key {}",
        other.admin.path("state/coordinator.pub")
    );
    let (distrusting_agent, _home) = fleet.site_agent("distrusting", &foreign_key);
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _narrow_agent = fleet.site_agent("narrow", "--allow 10.77.0.250");
    let _prod_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    let logins = host.logins();
    let before = host.fingerprint();

    user.run(&format!(
        "join -o json --site distrusting --timeout 15s {}",
        host.arg()
    ))
    .fails_with("task.expired");

    distrusting_agent.wait_for_log("the signature is not the coordinator's");
    user.run(&format!("join -o json --site narrow {}", host.arg()))
        .fails_with("site.address_refused");
    assert_eq!(host.logins(), logins);

    let job = format!(
        "{{apiVersion: muster/v1, kind: Join, clusterUid: another, hosts: [{{address: {}, \
         user: root}}]}}",
        host.address
    );
    user.run(&format!(
        "submit -o json -f {}",
        user.write("job.yaml", &job)
    ))
    .fails_with("cluster.mismatch");
    assert_eq!(host.fingerprint(), before);
}

#[test]
fn flags_that_cannot_be_honored_and_services_that_are_not_there_are_errors() {
    needs_lab!();
    let mut fleet = Fleet::start();
    let user = fleet.user();
    user.run(&format!("join {DEAD_ADDRESS} --kubeconfig k"))
        .exits(2)
        .stderr_has("--kubeconfig");
    user.run(&format!("join {DEAD_ADDRESS} --keadm-from ."))
        .exits(2)
        .stderr_has("--keadm-from");
    Muster::new()
        .run(&format!("join {DEAD_ADDRESS} --detach"))
        .exits(2)
        .stderr_has("--detach");
    user.run("watch j0").exits(2).stderr_has("no job j0");
    assert_eq!(user.run("jobs -o jsonl").exits(0).stdout, "");

    fleet
        .coordinator
        .take()
        .unwrap()
        .signal(Signal::TERM)
        .exits(0);
    user.run("jobs").exits(3).stderr_has("no coordinator");

    let refused = Muster::new()
        .run("jobs --nats nats://me:hunter2@127.0.0.1:1")
        .exits(3);
    assert_has(&refused.stderr, "nats://127.0.0.1:1");
    assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
}

#[test]
fn up_can_be_stopped_while_it_waits_for_its_cluster() {
    needs_lab!();
    let admin = Muster::new();
    let away = sh(&format!("sed 's|:6443|:1|' {}", Cluster::main().kubeconfig));
    let waiting = admin
        .start(&format!("up --kubeconfig {}", admin.write("away", &away)))
        .wait_for_log("retrying for");
    assert_eq!(
        waiting.signal(Signal::TERM).status,
        None,
        "the signal ends it, not its timeout"
    );
}

#[test]
fn a_jump_host_is_never_asked_for_an_address_that_was_not_checked() {
    needs_lab!();
    let fleet = Fleet::start();
    let gate = Host::light("checked-gate");
    let config = fleet
        .admin
        .write("ssh_config", "Host fd77::*\n AddressFamily inet");
    let _agent = fleet.site_agent(
        "default",
        &format!(
            "--allow 10.77.0.0/24 --ssh-config {config} --jump root@{}",
            gate.address
        ),
    );
    let ipv6 = gate.ipv6_address();
    let failure = fleet
        .user()
        .run(&format!("hostkeys -o json '[{ipv6}]'"))
        .fails_with("ssh.unreachable");
    assert_has(&failure, "AddressFamily");
}

#[test]
fn a_silent_coordinator_is_told_from_a_missing_one() {
    needs_lab!();
    let mut fleet = Fleet::start();
    let user = fleet.user();
    fleet.coordinator.as_ref().unwrap().send(Signal::STOP);
    user.run("jobs")
        .exits(3)
        .stderr_has("may still carry out the request");
    fleet.coordinator = None;
    user.run("jobs")
        .exits(3)
        .stderr_has("start `muster coordinator`");
}
