//! The NATS API, from nats-py.

use serde_json::{Value, json};

use crate::support::{Cluster, Fleet, Host, assert_no_file_has, keadm_release};

fn request(fleet: &Fleet, name: &str, body_and_header: &[&str]) -> Value {
    Fleet::python_client(
        &fleet.url,
        &[
            &["request", &format!("muster.v1.api.{name}")],
            body_and_header,
        ]
        .concat(),
    )
}

#[test]
fn a_foreign_client_joins_hosts_and_follows_their_events() {
    needs_lab!();
    let (cluster, release, fleet) = (Cluster::edge(), keadm_release(None), Fleet::start());
    let from = format!("--keadm-from {}", release.path().display());
    let _agents = (
        fleet.cluster_agent(&cluster, "prod"),
        fleet.site_agent("prod", &from),
    );
    let (worker, edge) = (Host::new("py-worker"), Host::edge("py-edge"));
    let yaml = format!(
        "apiVersion: muster/v1\nkind: Join\ncluster: prod\nmethod: kubeadm\nhosts:\n- {{address: {}, user: root}}",
        worker.address
    );
    let json = json!({"apiVersion": "muster/v1", "kind": "Join", "cluster": "prod", "method": "keadm", "hosts": [{"address": edge.address, "user": "root"}]});

    for (host, body) in [(&worker, yaml), (&edge, json.to_string())] {
        let seen = Fleet::python_client(&fleet.url, &["run", &body]);
        cluster.assert_joined(host);
        assert_eq!(
            (
                &seen["status"]["state"],
                &seen["status"]["tasks"][0]["node"]
            ),
            (&json!("succeeded"), &json!(host.name))
        );

        let (job, messages) = (
            seen["status"]["job"].as_str().unwrap(),
            seen["events"].as_array().unwrap(),
        );
        assert_eq!(
            messages[0]["subject"],
            format!("muster.v1.events.prod.{job}._job")
        );
        let changes = &messages[1..messages.len() - 1];
        for (position, message) in changes.iter().enumerate() {
            let event = &message["event"];
            assert_eq!(
                message["subject"],
                format!(
                    "muster.v1.events.prod.{job}.{}",
                    host.address.replace('.', "_")
                )
            );
            assert_eq!(
                (&event["specversion"], &event["id"]),
                (&json!("1.0"), &json!(format!("{job}.0.1.{}", position + 1)))
            );
            assert_eq!(event["data"]["final"], position + 1 == changes.len());
        }

        let events: Vec<Value> = messages
            .iter()
            .map(|message| message["event"].clone())
            .collect();
        let page = request(&fleet, "watch", &[&format!("job: {job}")])["body"].take();
        assert_eq!(
            (&page["events"], &page["ended"]),
            (&json!(events), &json!(true))
        );
        let replay = fleet
            .user()
            .run(&format!("watch {job} -o jsonl"))
            .exits(0)
            .stdout;
        assert_eq!(
            replay
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect::<Vec<Value>>(),
            events
        );
    }
}

#[test]
fn a_key_gives_one_job_and_refuses_another_body() {
    let fleet = Fleet::start();
    let job = |address: &str, key: &str| {
        format!("{{apiVersion: muster/v1, kind: Join, {key} hosts: [{{address: {address}}}]}}")
    };
    let first = request(&fleet, "submit", &[&job("a", "idempotencyKey: k1,")])["body"].take();
    assert_eq!(first, json!({"job": first["job"].as_str().unwrap()}));
    assert_eq!(
        request(
            &fleet,
            "submit",
            &[&job("a", ""), "Muster-Idempotency-Key", "k1"]
        )["body"]["job"],
        first["job"]
    );

    let refused = request(&fleet, "submit", &[&job("b", "idempotencyKey: k1,")]);
    assert_eq!(
        (
            &refused["body"]["error"]["code"],
            &refused["headers"]["Nats-Service-Error-Code"]
        ),
        (&json!("request.conflict"), &json!("409"))
    );
    fleet.user().run("join b --idempotency-key k1").exits(2);
    assert_eq!(
        request(&fleet, "jobs", &[""])["body"]["items"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    assert_eq!(
        request(
            &fleet,
            "status",
            &[&format!("{{job: {}, wait: 1s}}", first["job"])]
        )["body"]["state"],
        "running"
    );
    assert_eq!(
        request(&fleet, "cancel", &[&first.to_string()])["body"]["state"],
        "cancelled"
    );
    assert_eq!(
        request(&fleet, "agents", &[""])["body"],
        json!({"items": []})
    );
    assert_eq!(
        Fleet::python_client(&fleet.url, &["request", "$SRV.PING.muster", ""])["body"]["name"],
        "muster"
    );

    let deadline = jiff::Timestamp::now() + std::time::Duration::from_secs(3);
    let hurried = job(
        "c",
        &format!("idempotencyKey: k2, rollout: {{deadline: '{deadline}'}},"),
    );
    let first = request(&fleet, "submit", &[&hurried])["body"]["job"].take();
    assert_eq!(
        request(&fleet, "status", &[&format!("{{job: {first}, wait: 20s}}")])["body"]["state"],
        "failed"
    );
    assert_eq!(
        request(&fleet, "submit", &[&hurried])["body"],
        json!({"job": first, "repeated": true})
    );
    for uid in ["''", "a.b", "'*'"] {
        let refused = request(
            &fleet,
            "submit",
            &[&job("d", &format!("clusterUid: {uid},"))],
        );
        assert_eq!(
            refused["body"]["error"]["problems"][0]["field"],
            "clusterUid"
        );
    }
}

#[test]
fn a_bad_job_gets_every_problem_and_is_not_stored() {
    let fleet = Fleet::start();
    let error = request(&fleet, "submit", &[crate::job_files::BAD_JOB])["body"]["error"].take();
    let places: Vec<String> = error["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| {
            format!(
                "line {}: {}:",
                problem["line"],
                problem["field"].as_str().unwrap()
            )
        })
        .collect();
    assert_eq!(
        (&error["code"], places),
        (
            &json!("request.invalid"),
            crate::job_files::ITS_PROBLEMS.map(String::from).to_vec()
        )
    );
    assert_eq!(request(&fleet, "jobs", &[""])["body"], json!({"items": []}));
    assert_no_file_has(&fleet.admin.path("jetstream"), "till-1");
}

#[test]
fn a_status_too_large_for_one_message_comes_whole() {
    let fleet = Fleet::start();
    let hosts: Vec<Value> = (0..1200)
        .map(|n| json!({"address": format!("host-{n}")}))
        .collect();
    let user = fleet.user();
    let file = user.write(
        "job.json",
        &json!({"apiVersion": "muster/v1", "kind": "Join", "hosts": hosts}).to_string(),
    );
    let job = user
        .run(&format!("submit --detach -o json -f {file}"))
        .exits(0)
        .job();
    let tasks = user.run(&format!("jobs {job} -o json")).exits(0).json()["tasks"].take();
    assert_eq!(
        (tasks.as_array().unwrap().len(), &tasks[1199]["target"]),
        (1200, &json!("host-1199"))
    );
}
