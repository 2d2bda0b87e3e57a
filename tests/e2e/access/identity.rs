//! NATS's permissions, and not what a client says, decide who made a request.

use serde_json::{Value, json};

use super::{Person, audit_rows};
use crate::support::{Deployment, assert_has};

const SCAN: &str = "{apiVersion: muster/v1, kind: HostKeys, hosts: [{address: 192.0.2.1}]}";

#[test]
fn a_user_can_neither_act_nor_listen_as_another() {
    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let ana = Person::enroll(&deployment, "ana", "--role viewer --sites 'shop-*'");
    let bo = Person::enroll(&deployment, "bo", "--role admin");

    let forged_subjects = [
        "muster.v1.users.bo.admin.submit",
        "muster.v1.users.ana.admin.submit",
        "muster.v1.users.ana.viewer.jobs",
        "muster.v1.api.submit",
        "muster.v1.api.jobs",
        "muster.v1.audit",
        "muster.v1.calls.site.shop-1",
        "_MUSTER.users.bo.admin.reply",
        "$JS.API.INFO",
    ];
    let messages = forged_subjects.map(|subject| ana.message(subject, SCAN));
    assert_eq!(deployment.send_from_python(&messages), ["violation"; 9]);

    let listening = [
        "sub _MUSTER.users.bo.admin.>",
        "sub _INBOX.>",
        "sub muster.v1.users.*.*.*",
        "sub muster.v1.events.>",
        "sub muster.v1.metrics.>",
        "sub muster.v1.audit",
    ];
    deployment.assert_confined(&ana.creds, &[], &listening);
    deployment.assert_confined(&bo.creds, &listening[3..5], &listening[1..3]);

    // The coordinator may publish where a user may not, so it must not do so for them.
    let mut redirected = bo.request("submit", SCAN);
    redirected["reply"] = "_MUSTER.users.ana.viewer@shop-%.a".into();
    redirected["timeout"] = 1.into();
    assert_eq!(deployment.send_from_python(&[redirected]), ["silence"]);
    assert_eq!(bo.run("jobs -o json").exits(0).json(), json!([]));
}

#[test]
fn a_job_has_the_enrolled_name_and_any_other_name_is_marked() {
    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let mut ana = Person::enroll(&deployment, "ana", "");
    ana.cli = ana.cli.with("USER", "mallory");

    let verified = ana
        .run("hostkeys 192.0.2.1 --detach -o json")
        .exits(0)
        .job();
    ana.run("pause latest").exits(0);

    // These credentials also have the first release's subjects, where a header is all there is.
    let mut claimed = ana.message("muster.v1.api.submit", SCAN);
    claimed["headers"] = json!({"Muster-User": "bo"});
    let mut cancel = ana.message("muster.v1.api.cancel", json!({"job": verified}));
    cancel["headers"] = json!({"Muster-User": "ana"});
    deployment.send_from_python(&[claimed, cancel]);

    let jobs = ana.run("jobs -o json").exits(0).json();
    let author = |job: &Value| (job["by"].clone(), job["verified"] == true);
    assert_eq!(author(&jobs[0]), (json!("bo"), false));
    assert_eq!(author(&jobs[1]), (json!("ana"), true));
    ana.run("jobs").stdout_has("bo (unverified)");

    let explanation = ana.run(&format!("explain {verified}")).exits(0).stdout;
    assert_has(&explanation, "pause, requested by ana\n");
    assert_has(&explanation, "cancel, requested by ana (unverified)");
    assert_eq!(
        audit_rows(&ana.cli, ""),
        [
            "ana hostkeys canceled 192.0.2.1",
            "ana pause succeeded 192.0.2.1",
            "bo? hostkeys started 192.0.2.1",
            "ana? cancel succeeded 192.0.2.1",
        ]
    );
}

#[test]
fn an_operator_can_stop_an_admins_job_but_not_let_it_go_on() {
    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let ana = Person::enroll(&deployment, "ana", "--role operator");
    let join = "join 192.0.2.1 --keadm-from http://mirror.example --detach -o json";

    ana.run(join)
        .exits(2)
        .stderr_has("keadm.from needs the role admin");
    let job = deployment.operator().run(join).exits(0).job();

    ana.run(&format!("pause {job}")).exits(0);
    ana.run(&format!("resume {job}"))
        .exits(2)
        .stderr_has("role admin");
    ana.run(&format!("cancel {job}")).exits(0);
    ana.run(&format!("retry {job}"))
        .exits(2)
        .stderr_has("role admin");
}

#[test]
fn a_lower_role_takes_effect_once_the_earlier_credentials_are_revoked() {
    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let admin = &deployment.admin;
    let earlier = Person::enroll(&deployment, "ana", "--out earlier.creds");
    let earlier = earlier.cli.with("NATS_CREDS", &admin.path("earlier.creds"));

    let lowered = admin.run("enroll --operator ana --role viewer").exits(0);
    lowered.stderr_has("also has valid credentials as admin");
    earlier.run("jobs").exits(0);

    let revoke = lowered.stderr.split('`').nth(1).unwrap();
    assert!(admin.succeeds(revoke), "{revoke}");
    earlier.run("jobs").exits(3);

    let list = admin.run("enroll --list -o json").exits(0).json();
    let last = list.as_array().unwrap().last().unwrap();
    assert_eq!(
        (&last["role"], &last["state"]),
        (&json!("viewer"), &json!("valid"))
    );

    let renewed = admin.run("enroll --operator ana").exits(0);
    renewed.stderr_has("is now an admin of everything, and was viewer");
}

#[test]
fn rights_are_only_for_a_person_and_a_wrong_one_issues_nothing() {
    let admin = crate::support::Muster::new();
    admin.run("init").exits(0);
    let before = admin.run("enroll --list").exits(0).stdout;

    for (flags, advice) in [
        ("--site shop --role viewer", "add --operator NAME"),
        ("--subscriber ci --sites shop", "add --operator NAME"),
        ("--operator ana --role root", "viewer or operator or admin"),
        ("--operator ana --sites ''", "not a site pattern"),
        ("--operator ana --clusters Prod", "not a cluster pattern"),
        ("--operator ana --cluster prod", "--clusters"),
        ("--operator ana --site shop", "--sites"),
    ] {
        admin
            .run(&format!("enroll {flags}"))
            .exits(2)
            .stderr_has(advice);
    }
    assert_eq!(admin.run("enroll --list").stdout, before);
}
