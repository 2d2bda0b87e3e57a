//! Naming a job, filtering the list of jobs, and printing a job's settings.

use muster_messages::failure::Code;
use serde_json::Value;

use super::fail_next_task;
use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, Muster, assert_has, skip};

fn detach(user: &Muster, arguments: &str) -> String {
    user.run(&format!("{arguments} --detach -o json"))
        .exits(0)
        .job()
}

/// Returns the IDs of the jobs that `muster jobs` lists with these flags.
#[track_caller]
fn listed(user: &Muster, flags: &str) -> Vec<String> {
    let jobs = user.run(&format!("jobs -o json {flags}")).exits(0).json();
    let id = |job: &Value| job["job"].as_str().unwrap().to_owned();
    jobs.as_array().unwrap().iter().map(id).collect()
}

#[test]
fn a_prefix_or_latest_names_a_job() {
    let fleet = Fleet::start();
    let user = fleet.user();
    user.run("explain").exits(2).stderr_has("there are no jobs");
    let first = detach(&user, "hostkeys a --cluster east");
    let second = detach(&user, "hostkeys b --cluster west");
    let job_of = |arguments: &str| user.run(&format!("{arguments} -o json")).exits(0).job();

    for latest in ["explain", "explain latest b", "jobs latest"] {
        assert_eq!(job_of(latest), second);
    }
    assert_eq!(job_of("explain --cluster east"), first);

    let ambiguous = user.run("cancel j").exits(2);
    ambiguous.stderr_has(&format!("{first} (HostKeys, running"));
    ambiguous.stderr_has(&second);
    user.run("cancel jx")
        .exits(2)
        .stderr_has("there is no job jx");

    for command in ["jobs", "explain", "pause", "resume --detach", "cancel"] {
        assert_eq!(job_of(&format!("{command} {}", &first[..12])), first);
    }
    user.run(&format!("watch {}", &first[..12]))
        .exits(1)
        .stdout_has(&first);
    assert_eq!(fleet.api().status(&second)["state"], "running");
}

#[test]
fn the_list_shows_authors_and_dry_runs_and_can_be_filtered() {
    let fleet = Fleet::start();
    let site = ScriptedAgent::site("default").start(&fleet);
    let ana = fleet.user().with("USER", "ana");
    let bob = fleet.user().with("USER", "bob");

    let dry_run = detach(&ana, "hostkeys till-1=a --dry-run");
    site.next_task().succeed();
    fleet.api().wait_for_end(&dry_run);
    let failed = detach(&bob, "hostkeys till-2=b");
    fail_next_task(&site, Code::SSH_UNREACHABLE, "wait");
    fleet.api().wait_for_end(&failed);
    let join = detach(&bob, "join till-1=a");

    let table = ana.run("jobs").exits(0).stdout;
    let row = table.lines().find(|row| row.starts_with(&dry_run)).unwrap();
    assert_has(row, "passed (dry run)  ana@");

    let created = fleet.api().status(&failed)["created"].clone();
    for (flags, expected) in [
        ("--state failed,running", vec![&*join, &failed]),
        ("--kind join", vec![&join]),
        ("--node till-1", vec![&join, &dry_run]),
        ("--node till-1 --author ana --since 1d", vec![&dry_run]),
        (&format!("--since {created}"), vec![&join, &failed]),
        (&format!("--until {created}"), vec![&dry_run]),
        ("--until 2001-01-01", vec![]),
    ] {
        assert_eq!(listed(&ana, flags), expected, "{flags}");
    }
    for bad in [
        "--state done",
        "--kind jion",
        "--since yesterday",
        "latest --state failed",
    ] {
        ana.run(&format!("jobs {bad}")).exits(2);
    }
}

#[test]
fn settings_are_a_job_file_without_secrets() {
    let fleet = Fleet::start();
    let _site = ScriptedAgent::site("default").start(&fleet);
    let user = fleet.user().with("MUSTER_SSH_PASSWORD", "swordfish");
    detach(
        &user,
        "join till-1=ops@a --label version=1.20 --label beta=no --canary 1 --idempotency-key k \
         --set modules.eventBus.mqttPassword=swordfish --set modules.edged.maxPods=007",
    );

    let file = user.run("jobs --settings").exits(0).stdout;
    let (comment, settings) = file.split_once('\n').unwrap();
    assert_has(
        comment,
        "sealedCredentials, keadm.set.modules.eventBus.mqttPassword",
    );
    for absent in ["swordfish", "sealed", "mqttPassword", "idempotencyKey"] {
        assert!(!settings.contains(absent), "{file}");
    }

    user.write("job.yaml", &file);
    let job = user.run("validate -f job.yaml -o json").exits(0).json();
    assert_eq!(job, user.run("jobs --settings -o json").exits(0).json());
    assert_eq!(job["defaults"]["labels"]["version"], "1.20");
    assert_eq!(job["hosts"][0]["user"], "ops");
}

#[test]
fn the_settings_of_a_job_that_is_larger_than_a_message_are_complete() {
    let fleet = Fleet::start();
    let user = fleet.user();
    let long_name = vec!["a".repeat(60); 3].join(".");
    let row = |number| format!("till-{number},host-{number}.{long_name}\n");
    user.write(
        "all.csv",
        &("name,ip\n".to_owned() + &(0..5000).map(row).collect::<String>()),
    );
    detach(&user, "hostkeys -i all.csv");

    let job = user.run("jobs --settings -o json").exits(0).json();

    let hosts = job["hosts"].as_array().unwrap();
    assert_eq!(hosts.len(), 5000);
    assert_eq!(hosts[4999]["name"], "till-4999");
}

#[test]
fn a_coordinator_of_the_first_release_lacks_only_settings() {
    let Some(released) = std::env::var_os("MUSTER_RELEASED") else {
        return skip("it needs MUSTER_RELEASED; see docs/internals/testing.md");
    };
    let fleet = Fleet::start_server(Muster::new().running(released.as_ref()));
    let _coordinator = fleet.start_coordinator();
    let user = fleet.user();
    let job = detach(&user, "hostkeys till-1=a");
    detach(&user, "hostkeys till-2=b");

    assert_eq!(listed(&user, "--node till-1 --kind hostkeys"), [&*job]);
    user.run(&format!("explain {}", &job[..12]))
        .exits(0)
        .stdout_has(&job);
    user.run("jobs --settings")
        .exits(3)
        .stderr_has("upgrade the coordinator");
}

#[test]
fn only_a_full_id_changes_a_job_that_the_user_may_not_mean() {
    let fleet = Fleet::start();
    let ana = fleet.user().with("USER", "ana");
    let bob = fleet.user().with("USER", "bob");
    let of_ana = detach(&ana, "hostkeys a --cluster east");
    let of_bob = detach(&bob, "hostkeys b --cluster west");
    let prefix = &of_bob[..12];

    for command in ["pause", "cancel", "resume --detach", "retry --detach"] {
        ana.run(&format!("{command} latest"))
            .exits(2)
            .stderr_has(&format!("{of_bob} is the latest, but bob@"));
        ana.run(&format!("{command} {prefix} --cluster east"))
            .exits(2)
            .stderr_has(&format!("{of_bob} is for another cluster, west"));
    }
    assert_eq!(fleet.api().status(&of_bob)["state"], "running");

    let job_of = |arguments: &str| ana.run(&format!("{arguments} -o json")).exits(0).job();
    assert_eq!(job_of(&format!("jobs {prefix} --cluster east")), of_bob);
    assert_eq!(job_of("cancel latest --cluster east"), of_ana);
    assert_eq!(job_of(&format!("cancel {of_bob} --cluster east")), of_bob);
}
