//! `muster backup` and `muster restore`, beside a running coordinator and in embedded mode.

use serde_json::{Value, json};

use super::large::large_scan;
use super::outages::{SCAN, wait_for_reloads};
use crate::access::audit_rows;
use crate::support::scripted::ScriptedAgent;
use crate::support::{Deployment, Fleet, Muster, assert_has};

const EXEC: &str = "{apiVersion: muster/v1, kind: Exec, command: [reboot], concurrency: 1, \
                    hosts: [{address: a}, {address: b}, {address: c}]}";

fn states(status: &Value) -> Vec<&str> {
    let tasks = status["tasks"].as_array().unwrap().iter();
    tasks.map(|task| task["state"].as_str().unwrap()).collect()
}

#[test]
fn a_lost_store_is_restored_and_nothing_that_ran_or_was_canceled_since_starts_again() {
    let mut fleet = Fleet::start();
    let user = fleet.user();
    let api = fleet.api();
    let site = ScriptedAgent::site("default").start(&fleet);
    let run_next = || {
        let task = site.next_task();
        task.claim();
        task.succeed();
    };

    let ended = api.submit(SCAN);
    run_next();
    let outcome = api.wait_for_end(&ended);
    let running = api.submit(EXEC);
    run_next();
    let canceled = api.submit(large_scan(700, "offline"));
    user.run("sites set default --window 'Sat 02:00-05:00'")
        .exits(0);
    user.run("backup saved.gz").exits(0);
    let actions = || {
        Vec::from_iter(
            audit_rows(&user, "")
                .iter()
                .map(|row| row.split(' ').skip(1).take(2).collect::<Vec<_>>().join(" ")),
        )
    };
    assert_eq!(
        actions(),
        [
            "hostkeys succeeded",
            "exec started",
            "hostkeys started",
            "site succeeded"
        ]
    );

    run_next();
    run_next();
    api.expect_ok("cancel", json!({"job": canceled}));
    fleet.restart_server_after("rm -r jetstream");
    wait_for_reloads(&fleet, 1);
    user.run("backup saved.gz --force")
        .exits(2)
        .stderr_has("nothing was written");
    let without_service = Muster::new();
    without_service
        .run(&format!("restore {}", user.path("saved.gz")))
        .exits(2)
        .stderr_has("a service's backup");
    let restored = user.run("restore saved.gz").exits(0);
    restored.stderr_has(&running);

    let api = fleet.api();
    assert_eq!(api.status(&ended), outcome);
    assert_eq!(
        states(&api.wait_for_end(&running)),
        ["succeeded", "unknown", "unknown"]
    );
    assert_eq!(
        api.wait_for_end(&canceled)["counts"],
        json!({"unknown": 700})
    );
    assert!(!site.has_task());
    user.run("sites -o json").exits(0).stdout_has("02:00-05:00");
    assert_eq!(
        actions(),
        [
            "hostkeys succeeded",
            "exec failed",
            "hostkeys failed",
            "site succeeded",
            "restore succeeded"
        ]
    );
    user.run(&format!("watch {running}")).exits(1);
    user.run(&format!("explain {running} b"))
        .exits(0)
        .stdout_has("store.restored");

    let again = user.run("restore saved.gz -o json").exits(0).json();
    assert_eq!(
        (&again["records"], &again["auditRecords"]),
        (&json!(0), &json!(0))
    );

    let retry = user
        .run(&format!("retry {running} --detach -o json"))
        .exits(0)
        .job();
    run_next();
    run_next();
    assert_eq!(states(&api.wait_for_end(&retry)), ["succeeded"; 2]);
}

#[test]
fn a_restore_beside_newer_records_changes_none_of_them() {
    let fleet = Fleet::start();
    let user = fleet.user();
    let api = fleet.api();
    let site = ScriptedAgent::site("default").start(&fleet);
    let job = api.submit(SCAN);
    let task = site.next_task();
    user.run("sites set default --window 'Sat 02:00-05:00'")
        .exits(0);
    user.run("backup saved.gz").exits(0);

    task.claim();
    user.run("sites set default --window 'Sun 03:00-06:00'")
        .exits(0);
    let restored = user.run("restore saved.gz -o json").exits(0).json();
    assert_eq!(restored["records"], 0);

    task.succeed();
    assert_eq!(api.wait_for_end(&job)["state"], "succeeded");
    user.run("sites -o json").stdout_has("03:00-06:00");
}

#[test]
fn an_embedded_store_moves_to_another_machine_and_a_bad_file_changes_nothing() {
    let old = Muster::new();
    let job = old.run("hostkeys 127.0.0.1:1 -o json").job();
    let file = old.path("saved.gz");
    old.run(&format!("backup {file}")).exits(0);
    assert!(old.succeeds("test $(stat -c %a saved.gz) = 600 && head -c -9 saved.gz >cut.gz"));
    old.run(&format!("backup {file}"))
        .exits(2)
        .stderr_has("--force");

    let new = Muster::new();
    for (bad, cause) in [
        (old.path("cut.gz"), "damaged or cut short"),
        (old.write("empty.gz", ""), "not a Muster backup"),
        (old.write("text", "{}"), "not a Muster backup"),
    ] {
        new.run(&format!("restore {bad}"))
            .exits(2)
            .stderr_has(cause);
    }
    assert_eq!(new.run("jobs -o json").json(), json!([]));

    new.run(&format!("restore {file}")).exits(0);
    let status = format!("jobs {job} -o json");
    assert_eq!(new.run(&status).json(), old.run(&status).json());
}

#[test]
fn a_deployment_is_backed_up_with_its_coordinators_credentials() {
    needs_deployment!();
    let mut deployment = Deployment::start();
    let coordinator = deployment.coordinator();
    let operator = deployment.operator();
    operator.write("scan.yaml", SCAN);
    let job = operator
        .run("submit -f scan.yaml --detach -o json")
        .exits(0)
        .job();

    let refused = operator.run("backup saved.gz").exits(2);
    assert_has(
        &refused.stderr,
        "pass --creds with coordinator/coordinator.creds",
    );
    let creds = deployment.file("coordinator/coordinator.creds");
    operator
        .run(&format!("backup saved.gz --creds {creds}"))
        .exits(0);

    drop(coordinator);
    deployment.server = None;
    assert!(deployment.admin.succeeds("rm -r deployment/nats/store"));
    deployment.restart_server();
    operator
        .run(&format!("restore saved.gz --creds {creds}"))
        .exits(0);

    let _coordinator = deployment.coordinator();
    operator.run("jobs").stdout_has(&job);
    operator.run("audit").stdout_has("hostkeys");
}
