//! The NATS API, from nats-py.

use serde_json::{Value, json};

use crate::job_files::{BAD_JOB, BAD_JOB_PROBLEMS};
use crate::support::{Cluster, Fleet, Host, assert_no_file_has, keadm_release, wait_for};

/// Sends a request from nats-py, and returns the body of the reply.
fn request(fleet: &Fleet, name: &str, body: &str) -> Value {
    fleet.python_request(name, body)["body"].take()
}

/// Returns a Join job for one host. `fields` is empty, or ends with a comma.
fn join_job(address: &str, fields: &str) -> String {
    format!("{{apiVersion: muster/v1, kind: Join, {fields} hosts: [{{address: {address}}}]}}")
}

#[test]
fn a_python_client_joins_hosts_and_follows_their_events() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let fleet = Fleet::start();
    let from = format!("--keadm-from {}", release.path().display());
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", &from);
    let worker = Host::new("py-worker");
    let edge = Host::edge("py-edge");
    let yaml = format!(
        "apiVersion: muster/v1\nkind: Join\ncluster: prod\nmethod: kubeadm\nhosts:\n\
         - {{address: {}, user: root}}",
        worker.address
    );
    let json = json!({
        "apiVersion": "muster/v1",
        "kind": "Join",
        "cluster": "prod",
        "method": "keadm",
        "hosts": [{"address": edge.address, "user": "root"}],
    });

    for (host, body) in [(&worker, yaml), (&edge, json.to_string())] {
        let seen = Fleet::python_client(&fleet.url, &["run", &body]);
        cluster.assert_joined(host);
        assert_eq!(seen["status"]["state"], "succeeded");
        assert_eq!(seen["status"]["tasks"][0]["node"], json!(host.name));

        let job = seen["status"]["job"].as_str().unwrap();
        let messages = seen["events"].as_array().unwrap();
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
            assert_eq!(event["specversion"], "1.0");
            assert_eq!(event["id"], json!(format!("{job}.0.1.{}", position + 1)));
            assert_eq!(event["data"]["final"], position + 1 == changes.len());
        }

        let events: Vec<Value> = messages
            .iter()
            .map(|message| message["event"].clone())
            .collect();
        let page = request(&fleet, "watch", &format!("job: {job}"));
        assert_eq!(page["events"], json!(events));
        assert_eq!(page["ended"], true);
        let replay = fleet
            .user()
            .run(&format!("watch {job} -o jsonl"))
            .exits(0)
            .stdout;
        let replayed: Vec<Value> = replay
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        assert_eq!(replayed, events);
    }
}

#[test]
fn a_key_gives_one_job_and_refuses_another_body() {
    let fleet = Fleet::start();
    let first = request(&fleet, "submit", &join_job("a", "idempotencyKey: k1,"));
    let job = first["job"].as_str().unwrap();
    assert_eq!(first, json!({"job": job}));

    let body = join_job("a", "");
    let with_header = [
        "request",
        "muster.v1.api.submit",
        &body,
        "Muster-Idempotency-Key",
        "k1",
    ];
    assert_eq!(
        Fleet::python_client(&fleet.url, &with_header)["body"]["job"],
        job
    );

    let refused = fleet.python_request("submit", &join_job("b", "idempotencyKey: k1,"));
    assert_eq!(refused["body"]["error"]["code"], "request.conflict");
    assert_eq!(refused["headers"]["Nats-Service-Error-Code"], "409");
    fleet.user().run("join b --idempotency-key k1").exits(2);
    let jobs = request(&fleet, "jobs", "");
    assert_eq!(jobs["items"].as_array().unwrap().len(), 1);
}

#[test]
fn a_job_with_no_agent_runs_until_it_is_canceled() {
    let fleet = Fleet::start();
    let submitted = request(&fleet, "submit", &join_job("a", ""));

    let status = request(
        &fleet,
        "status",
        &format!("{{job: {}, wait: 1s}}", submitted["job"]),
    );
    assert_eq!(status["state"], "running");
    let canceled = request(&fleet, "cancel", &submitted.to_string());
    assert_eq!(canceled["state"], "cancelled");
    assert_eq!(request(&fleet, "agents", ""), json!({"items": []}));
}

#[test]
fn the_coordinator_answers_service_discovery() {
    let fleet = Fleet::start();
    let reply = Fleet::python_client(&fleet.url, &["request", "$SRV.PING.muster", ""]);
    assert_eq!(reply["body"]["name"], "muster");
}

#[test]
fn a_repeated_submission_gets_its_job_even_after_the_deadline() {
    let fleet = Fleet::start();
    // On a busy machine, a submission may arrive after its deadline and be refused.
    let (body, job) = wait_for("a submission arrives before its deadline", || {
        let deadline = jiff::Timestamp::now() + std::time::Duration::from_secs(6);
        let fields = format!("idempotencyKey: k2, rollout: {{deadline: '{deadline}'}},");
        let body = join_job("c", &fields);
        let job = request(&fleet, "submit", &body)["job"].take();
        job.is_string().then_some((body, job))
    });

    let status = request(&fleet, "status", &format!("{{job: {job}, wait: 160s}}"));
    assert_eq!(status["state"], "failed");

    let repeated = request(&fleet, "submit", &body);
    assert_eq!(repeated, json!({"job": job, "repeated": true}));
}

#[test]
fn a_cluster_uid_that_is_not_one_subject_token_is_refused() {
    let fleet = Fleet::start();
    for uid in ["''", "a.b", "'*'"] {
        let refused = request(
            &fleet,
            "submit",
            &join_job("d", &format!("clusterUid: {uid},")),
        );
        assert_eq!(refused["error"]["problems"][0]["field"], "clusterUid");
    }
}

#[test]
fn a_bad_job_gets_every_problem_and_is_not_stored() {
    let fleet = Fleet::start();
    let error = request(&fleet, "submit", BAD_JOB)["error"].take();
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
    assert_eq!(error["code"], "request.invalid");
    assert_eq!(places, BAD_JOB_PROBLEMS);
    assert_eq!(request(&fleet, "jobs", ""), json!({"items": []}));
    assert_no_file_has(&fleet.admin.path("jetstream"), "till-1");
}

#[test]
fn a_status_too_large_for_one_message_comes_whole() {
    let fleet = Fleet::start();
    let hosts: Vec<Value> = (0..1200)
        .map(|n| json!({"address": format!("host-{n}")}))
        .collect();
    let user = fleet.user();
    let job = json!({"apiVersion": "muster/v1", "kind": "Join", "hosts": hosts});
    let file = user.write("job.json", &job.to_string());

    let job = user
        .run(&format!("submit --detach -o json -f {file}"))
        .exits(0)
        .job();
    let tasks = user.run(&format!("jobs {job} -o json")).exits(0).json()["tasks"].take();
    assert_eq!(tasks.as_array().unwrap().len(), 1200);
    assert_eq!(tasks[1199]["target"], "host-1199");
}
