//! The audit log: what it holds, who can't change it, and what happens without it.

use rustix::process::Signal;
use serde_json::json;

use super::{Person, audit_rows};
use crate::support::{Deployment, Muster, assert_has, assert_no_file_has, eventually, serve};

fn scan(hosts: usize) -> String {
    let row = |number| {
        format!(
            "till-{number},shop-{},10.0.{}.{}\n",
            number % 7,
            number / 250,
            number % 250
        )
    };
    "name,site,ip\n".to_owned() + &(0..hosts).map(row).collect::<String>()
}

#[test]
fn entries_are_filtered_and_outlast_their_jobs_and_the_coordinator() {
    needs_deployment!();
    let mut deployment = Deployment::start();
    let creds = deployment.file("coordinator/coordinator.creds");
    let coordinator = serve(&creds, "coordinator --keep-jobs 1s");
    let ana = Person::enroll(&deployment, "ana", "--role operator");
    let bo = Person::enroll(&deployment, "bo", "--role viewer");

    ana.cli.write("large.csv", &scan(2500));
    ana.run("hostkeys -i large.csv --detach").exits(0);
    let submit = "hostkeys small=10.9.9.9 --site depot --detach --idempotency-key k -o json";
    let job = ana.run(submit).exits(0).job();
    ana.run(submit).exits(0);
    bo.run(&format!("cancel {job}")).exits(2);
    ana.run(&format!("cancel {job}")).exits(0);
    ana.run("sites retire depot").exits(0);

    eventually("the job is pruned", || {
        !ana.run("jobs").exits(0).stdout.contains(&job)
    });
    coordinator.0.signal(Signal::KILL);
    deployment.restart_server();
    let _coordinator = deployment.coordinator();

    let about_job = [
        "ana hostkeys canceled small",
        "ana hostkeys repeated small",
        "bo cancel refused",
        "ana cancel succeeded small",
    ];
    assert_eq!(audit_rows(&bo.cli, &format!("--job {job}")), about_job);
    assert_eq!(audit_rows(&bo.cli, "--refused"), about_job[2..3]);
    assert_eq!(
        audit_rows(&bo.cli, "--user ana --action cancel"),
        about_job[3..]
    );
    assert_eq!(
        audit_rows(&bo.cli, "--site 'dep*' --action site"),
        ["ana site succeeded depot"]
    );
    assert_eq!(audit_rows(&bo.cli, "--node till-2499").len(), 1);
    assert_eq!(audit_rows(&bo.cli, "--since 90d").len(), 6);
    assert_eq!(audit_rows(&bo.cli, "--until 1h").len(), 0);

    let entries = bo.run("audit -o json").json();
    assert_eq!(entries[0]["targets"].as_array().unwrap().len(), 2500);
    assert_eq!(
        entries[3]["detail"],
        "the request cancel needs the role operator"
    );
    bo.run("audit")
        .exits(0)
        .stdout_has("till-0, till-1, till-10 and 2497 more");
}

#[test]
fn no_user_can_add_or_remove_an_entry_and_no_secret_is_in_one() {
    const SECRET: &str = "hunter2hunter2";

    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let ana = Person::enroll(&deployment, "ana", "--role operator");
    let root = Person::enroll(&deployment, "root", "");

    let join = |fields: &str| {
        let job =
            format!("{{apiVersion: muster/v1, kind: Join, hosts: [{{address: a}}], {fields}}}");
        ana.request("submit", job)
    };
    let refused = join(&format!("keadm: {{set: {{a.password: {SECRET}}}}}"));
    let invalid = join(&format!("method: {SECRET}"));
    let replies = deployment.send_from_python(&[refused, invalid]);
    assert_has(&replies[1], SECRET);
    assert_no_file_has(&deployment.file("nats/store"), SECRET);

    let tampering = [
        "pub muster.v1.audit",
        "pub $JS.API.STREAM.PURGE.MUSTER_AUDIT",
        "pub $JS.API.STREAM.DELETE.MUSTER_AUDIT",
        "pub $JS.API.STREAM.UPDATE.MUSTER_AUDIT",
        "pub $JS.API.STREAM.MSG.DELETE.MUSTER_AUDIT",
        "pub $JS.API.STREAM.MSG.GET.MUSTER_AUDIT",
    ];
    for creds in [
        &ana.creds,
        &root.creds,
        &deployment.file("users/subscriber.creds"),
    ] {
        deployment.assert_confined(creds, &[], &tampering);
    }
    let coordinator = deployment.file("coordinator/coordinator.creds");
    deployment.assert_confined(&coordinator, &[], &tampering[1..3]);

    // JetStream sends its answer to any subject, for those who have the first release's permissions.
    let mut redirected = root.message("$JS.API.INFO", "");
    redirected["reply"] = "muster.v1.audit".into();
    redirected["timeout"] = json!(0.5);
    deployment.send_from_python(&[redirected]);

    assert_eq!(
        audit_rows(&root.cli, ""),
        ["ana join refused a", "ana submit failed"]
    );
}

#[test]
fn a_full_log_stops_new_changes_but_not_a_cancel_and_its_fix_works() {
    needs_deployment!();
    let deployment = Deployment::start();
    let creds = deployment.file("coordinator/coordinator.creds");
    let coordinator = serve(&creds, "coordinator --max-bytes 64KiB");
    let ana = Person::enroll(&deployment, "ana", "--role operator");
    let submit = "hostkeys 10.9.9.9 --detach -o json";
    let job = ana.run(submit).exits(0).job();

    let refusals = vec![ana.request("register", "sites: []"); 300];
    deployment.send_from_python(&refusals);
    ana.run("sites set default --time-zone UTC").exits(0);

    let changes = vec![ana.request("site", "{sites: [default], timeZone: UTC}"); 100];
    deployment.send_from_python(&changes);
    ana.run(submit)
        .exits(3)
        .stderr_has("lower its --keep-audit");
    assert_eq!(ana.run("jobs -o json").json().as_array().unwrap().len(), 1);
    ana.run("doctor").stdout_has("MUSTER_AUDIT is nearly full");
    ana.run(&format!("cancel {job}")).exits(0);
    assert_has(&coordinator.0.stderr(), "not stored in the audit log");

    coordinator.0.signal(Signal::TERM).exits(0);
    let _coordinator = serve(&creds, "coordinator --keep-audit 1s");
    eventually("the entries have expired", || {
        audit_rows(&ana.cli, "").is_empty()
    });
    ana.run(submit).exits(0);
}

#[test]
fn embedded_commands_are_audited_as_unverified() {
    let user = Muster::new().with("USER", "ana");
    user.run("hostkeys closed=127.0.0.1:1").exits(1);

    let rows = audit_rows(&user, "--node closed");
    assert!(
        matches!(&rows[..], [row] if row.ends_with("? hostkeys failed closed")),
        "{rows:?}"
    );
}
