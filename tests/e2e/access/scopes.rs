//! A job's own word does not widen a scope. These checks share the fleet of [`super::matrix`].

use serde_json::{Value, json};

use super::sites::TwoSites;
use super::{Person, audit_rows};
use crate::support::assert_has;

pub(super) fn check_all(fleet: &TwoSites) {
    a_job_cannot_claim_a_node_for_the_users_own_site(fleet);
    a_job_cannot_reach_a_cluster_under_another_name(fleet);
    a_list_has_only_the_jobs_that_touch_the_scope(fleet);
    the_command_in_a_refusal_grants_the_missing_right(fleet);
    an_upload_is_private_and_cannot_take_the_place_of_an_output(fleet);
}

/// Submits each job from nats-py, and asserts that it is refused with these words.
#[track_caller]
fn assert_refused(fleet: &TwoSites, person: &Person, jobs: &[(&str, &str)]) {
    let submit = |(fields, _): &(&str, &str)| {
        person.request("submit", format!("{{apiVersion: muster/v1, {fields}}}"))
    };
    let requests: Vec<_> = jobs.iter().map(submit).collect();

    for (reply, (fields, words)) in fleet
        .deployment
        .send_from_python(&requests)
        .iter()
        .zip(jobs)
    {
        assert!(
            reply.contains("request.forbidden") && reply.contains(words),
            "{fields}: {reply}"
        );
    }
}

fn a_job_cannot_claim_a_node_for_the_users_own_site(fleet: &TwoSites) {
    const ROME: &str = "access to the site rome";
    const ALL: &str = "access to all sites";

    // `prod` is also the site that a whole cluster's tasks have.
    let ana = Person::enroll(&fleet.deployment, "ana", "--role admin --sites oslo,prod");
    let in_prod = |fields: &str| format!("cluster: prod, {fields}");
    let jobs = [
        (
            "kind: Leave, unreachable: true, nodes: [{name: rome-1, site: oslo}]",
            ROME,
        ),
        (
            "kind: Leave, unreachable: true, nodes: [{name: theirs, site: oslo}]",
            ALL,
        ),
        (
            "kind: Leave, unreachable: true, nodes: [{name: theirs}]",
            ALL,
        ),
        ("kind: Sync, nodes: [{name: theirs, site: oslo}]", ALL),
        ("kind: Sync, nodes: [{name: oslo-1}, {name: rome-1}]", ROME),
        (
            "kind: Monitor, site: oslo, machines: [{name: rome-1, labels: {a: b}}]",
            ROME,
        ),
        (
            "kind: Monitor, site: oslo, machines: [{address: 192.168.1.21}]",
            ALL,
        ),
        (
            "kind: Render, profile: kubeadm, machines: [{name: rome-1, site: oslo}]",
            ROME,
        ),
        (
            "kind: Join, hosts: [{name: rome-1, site: oslo, address: 192.168.1.9}]",
            ROME,
        ),
        ("kind: Logs, hosts: [{name: rome-1}]", ROME),
        (
            "kind: Logs, hosts: [{name: oslo-1}], sources: [{folder: a, means: api, host: {site: oslo}}]",
            ALL,
        ),
        ("kind: Nodes", ALL),
        (
            "kind: Leave, clusterUid: other, nodes: [{name: rome-1, site: oslo}]",
            ALL,
        ),
    ];
    let jobs = jobs.map(|(fields, words)| (in_prod(fields), words));
    assert_refused(
        fleet,
        &ana,
        &jobs.each_ref().map(|(job, words)| (&**job, *words)),
    );

    // The join gave this host no name.
    let joins = audit_rows(&ana.cli, "--action join --node oslo-1");
    assert_eq!(joins, ["builder join succeeded 192.168.1.21,oslo-1"]);
    assert!(fleet.cluster.node("theirs").is_some());
    assert_eq!(
        audit_rows(&fleet.deployment.operator(), "--user ana --node theirs"),
        [
            "ana leave refused theirs",
            "ana leave refused theirs",
            "ana sync refused theirs"
        ]
    );
}

fn a_job_cannot_reach_a_cluster_under_another_name(fleet: &TwoSites) {
    let bo = Person::enroll(&fleet.deployment, "bo", "--role admin --clusters staging");
    let uid = fleet
        .cluster
        .kubectl("get ns kube-system -o jsonpath={.metadata.uid}");

    let by_uid =
        format!("kind: Sync, cluster: staging, clusterUid: {uid}, nodes: [{{name: oslo-1}}]");
    let by_address = "kind: Logs, cluster: staging, hosts: [{site: oslo, address: 192.168.1.21}]";
    let beside = "kind: Apply, clusters: [staging, prod], manifests: '{apiVersion: v1, kind: Pod, metadata: {name: a}}'";
    let jobs = [
        (&*by_uid, "access to all sites and clusters"),
        (by_address, "access to the cluster prod"),
        (beside, "access to the cluster prod"),
    ];
    assert_refused(fleet, &bo, &jobs);
}

fn a_list_has_only_the_jobs_that_touch_the_scope(fleet: &TwoSites) {
    let cy = Person::enroll(&fleet.deployment, "cy", "--role viewer --sites rome");

    let jobs = cy.run("jobs -o json").exits(0).json();
    let kinds: Vec<_> = jobs
        .as_array()
        .unwrap()
        .iter()
        .map(|job| &job["kind"])
        .collect();
    assert_eq!(kinds, ["Join", "HostKeys"]);

    let shown = cy.run(&format!("jobs {}", fleet.join)).exits(0);
    shown.stdout_has("rome-1");
    shown.stderr_has("1 target outside your sites");
    assert_eq!(
        audit_rows(&cy.cli, ""),
        [
            "builder hostkeys succeeded rome-1",
            "builder join succeeded rome-1"
        ]
    );
    assert_eq!(audit_rows(&cy.cli, "--node oslo-1"), [""; 0]);

    let sheet = "site,name,ip\noslo,oslo-9,192.168.1.29\nrome,rome-1,192.168.1.21\n";
    cy.cli.write("shops.csv", sheet);
    let plan = cy.run("diff -i shops.csv --exit-code").exits(0);
    assert!(!plan.text().contains("oslo"), "{}", plan.text());

    let hidden = cy.run("nodes oslo-1").exits(2);
    hidden.stderr_has("cy has access only to the sites rome");
    let admin = Person::enroll(&fleet.deployment, "cy", "--role admin --sites rome");
    let unplaced = admin.run("render --name rome-2").exits(2);
    unplaced.stderr_has("without --site, rome-2 needs");
    admin.run("logs oslo-1 --out logs").exits(2);
    let refusals = audit_rows(&admin.cli, "--refused --node oslo-1");
    assert_eq!(refusals, ["cy logs refused oslo-1"]);

    let mistyped = admin.run("exec rome-1 rome-11 -- touch /ran").exits(2);
    mistyped.stderr_has("has no node rome-11");
}

fn the_command_in_a_refusal_grants_the_missing_right(fleet: &TwoSites) {
    let di = Person::enroll(&fleet.deployment, "di", "--role viewer --sites rome");
    let leave = "leave oslo-1 --dry-run -o json";

    for missing in ["needs the role operator", "needs access to the site oslo"] {
        let refusal = di.run(leave).exits(2).json();
        let message = refusal["error"]["message"].as_str().unwrap();
        assert_has(message, missing);

        let command = message.split('`').nth(1).unwrap();
        assert!(fleet.deployment.admin.succeeds(command), "{command}");
    }
    di.run(leave).exits(0);
}

fn an_upload_is_private_and_cannot_take_the_place_of_an_output(fleet: &TwoSites) {
    let deployment = &fleet.deployment;
    let ed = Person::enroll(deployment, "ed", "--role operator");
    let flo = Person::enroll(deployment, "flo", "--role operator");

    // A job's ID follows from its idempotency key, and the IDs of its outputs follow from that.
    let job = json!({
        "apiVersion": "muster/v1", "kind": "Logs", "cluster": "prod", "idempotencyKey": "guessed",
        "hosts": [{"name": "oslo-1"}],
    });
    let id = muster_messages::value::JobId::for_key(&"guessed".parse().unwrap());
    let output = muster_messages::value::TransferId::of(format!("{id}.0.1"));
    let part = json!({"transfer": output, "part": 0});
    let mut upload = ed.request("upload", "planted");
    upload["headers"] = json!({"Muster-Part": part.to_string()});

    let replies = deployment.send_from_python(&[
        upload,
        ed.request("download", &part),
        flo.request("download", &part),
        flo.request("submit", job),
        flo.request("status", json!({"job": id, "wait": "160s"})),
        flo.request("download", &part),
    ]);
    assert_eq!(replies[1], "planted");
    assert_has(&replies[2], "another user's upload");
    let status: Value = serde_json::from_str(&replies[4]).unwrap();
    assert_eq!(status["tasks"][0]["output"]["transfer"], json!(output));
    assert!(
        replies[5].starts_with('\u{1f}'),
        "it is not gzip: {}",
        replies[5]
    );
}
