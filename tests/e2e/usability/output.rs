//! What a command prints when hosts fail, or when it is interrupted.

use muster_messages::failure::Code;
use rustix::process::Signal;

use super::{command_in, fail_next_task};
use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, Muster, output_of};

#[test]
fn a_command_in_a_fix_reaches_the_same_service_and_cluster() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let site = ScriptedAgent::site("shop").start(&fleet);
    let user = Muster::new();
    let paste = |command: &str| output_of(&mut user.shell(&format!("{command} --detach -o json")));

    let scan = user.start(&format!(
        "hostkeys a --site shop --cluster prod --nats {}",
        fleet.url
    ));
    fail_next_task(&site, Code::SSH_UNREACHABLE, "run `muster hostkeys b`");
    let failed = scan.wait().exits(1);
    let explained = output_of(&mut user.shell(command_in(&failed.stderr, "muster explain")));

    paste(command_in(&failed.stdout, "muster hostkeys"));
    paste(command_in(&explained, "muster hostkeys"));
    paste(command_in(&failed.stderr, "muster retry"));

    let jobs = api.list("jobs");
    assert_eq!(jobs.len(), 4);
    assert!(jobs.iter().all(|job| job["cluster"] == "prod"), "{jobs:?}");
}

#[test]
fn a_fix_names_the_jobs_cluster_if_the_user_has_another_default() {
    let fleet = Fleet::start();
    let site = ScriptedAgent::site("default").start(&fleet);
    let scan = fleet.user().start("hostkeys a");
    fail_next_task(&site, Code::SSH_UNREACHABLE, "run `muster leave a`");
    scan.wait().exits(1).stdout_has("`muster leave a`");

    let user = fleet.user().with("MUSTER_CLUSTER", "prod");
    user.run("explain j")
        .exits(0)
        .stdout_has("`muster leave a --cluster default`");
}

#[test]
fn many_failures_are_grouped_by_cause() {
    let fleet = Fleet::start();
    let site = ScriptedAgent::site("default").start(&fleet);
    let user = fleet.user();

    let scan = user.start("hostkeys host-{1..13}");
    fail_next_task(&site, Code::SSH_AUTH, "rare fix");
    for _ in 0..12 {
        fail_next_task(&site, Code::SSH_UNREACHABLE, "common fix");
    }

    for text in [
        scan.wait().exits(1).stdout,
        user.run("explain").exits(0).stdout,
    ] {
        assert!(text.contains("\n12 ssh.unreachable"), "{text}");
        assert_eq!(text.matches("common fix").count(), 1, "{text}");
        assert_eq!(text.matches("rare fix").count(), 1, "{text}");
    }
    let all = user.run("explain -o json").exits(0).json();
    assert_eq!(all["tasks"].as_array().unwrap().len(), 13);
}

#[test]
fn doctor_names_many_offline_sites_in_one_paragraph() {
    let fleet = Fleet::start();
    let user = fleet.user();
    let row = |number| format!("till-{number},a,shop-{number:03}\n");
    user.write(
        "shops.csv",
        &("name,ip,site\n".to_owned() + &(0..600).map(row).collect::<String>()),
    );
    user.run("hostkeys -i shops.csv --detach").exits(0);

    let report = user.run("doctor").exits(1);

    report.stdout_has("600 sites: shop-000, shop-001, shop-002 and 597 more");
    assert!(report.stdout.lines().count() < 30, "{}", report.stdout);
}

#[test]
fn interrupting_hostkeys_keeps_the_fingerprints_so_far() {
    let fleet = Fleet::start();
    let site = ScriptedAgent::site("default").start(&fleet);
    let user = fleet.user();
    user.write(
        "shops.csv",
        "name,ip,site\ntill-1,a,default\ntill-2,b,offline\n",
    );

    let scan = user.start("hostkeys -i shops.csv");
    site.next_task().succeed();
    let run = scan.wait_for_log("SHA256:").signal(Signal::INT).exits(130);

    run.stdout_has("SHA256:");
}
