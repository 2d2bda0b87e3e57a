//! What a real cluster agent answers, and what it refuses.

use std::collections::HashSet;

use async_nats::Subscriber;
use futures::StreamExt;
use muster_messages::call::Call;
use muster_messages::cluster_op::{ClusterOp, ClusterRequest, Software};
use muster_messages::failure::{Code, Failure};
use muster_messages::task::{Attempt, Queue, QueueScope, Role, TaskId};
use muster_messages::{subject, wire};

use crate::support::scripted::ScriptedAgent;
use crate::support::{Cluster, Fleet, WAIT_LIMIT, assert_has, eventually};

/// How many requests of one site a cluster agent handles at once.
const REQUEST_LIMIT: usize = 1024;

/// Asserts that the cluster agent refuses each operation to the site that has claimed `job`.
#[track_caller]
fn assert_refused(fleet: &Fleet, site: &ScriptedAgent, job: &str, operations: Vec<ClusterOp>) {
    fleet.api().submit(job);
    let task = site.next_task();
    task.claim();

    for operation in operations {
        let answer = task.ask_cluster::<()>(operation.clone()).unwrap();
        let code = answer.map_err(|failure| failure.code);
        assert_eq!(code, Err(Code::TASK_UNSUPPORTED), "{operation:?}");
    }
}

#[test]
fn a_site_gets_only_what_its_kind_of_task_needs() {
    needs_lab!();
    let fleet = Fleet::start();
    let _agent = fleet.cluster_agent(&Cluster::main(), "default");
    let site = ScriptedAgent::site("default").start(&fleet);
    let uid = || "no-such-uid".to_owned();

    let join = "{apiVersion: muster/v1, kind: Join, hosts: [{name: rights-1, address: a}]}";
    let refused_to_a_join = vec![
        ClusterOp::Leaver,
        ClusterOp::Drain(uid()),
        ClusterOp::Uncordon { uid: uid() },
        ClusterOp::Removal(uid()),
        ClusterOp::AssistedToken,
        ClusterOp::Unknown,
    ];
    assert_refused(&fleet, &site, join, refused_to_a_join);

    let dry_run = "{apiVersion: muster/v1, kind: Leave, dryRun: true, \
                   nodes: [{name: rights-2, address: a}]}";
    let refused_to_a_dry_run_of_a_leave = vec![
        ClusterOp::Removal(uid()),
        ClusterOp::Ticket,
        ClusterOp::Listing(Software::Images("amd64".to_owned())),
        ClusterOp::AssistedToken,
    ];
    assert_refused(&fleet, &site, dry_run, refused_to_a_dry_run_of_a_leave);
}

#[test]
fn a_malformed_query_is_not_blamed_on_the_coordinators_key() {
    needs_lab!();
    let fleet = Fleet::start();
    let _agent = fleet.cluster_agent(&Cluster::main(), "default");

    let subject = subject::examinations(&QueueScope::shared(), &"default".parse().unwrap());
    let answer: Result<(), Failure> =
        fleet.with_bus(async |bus| bus.request(subject, &true, WAIT_LIMIT).await.unwrap());

    assert_has(&answer.unwrap_err().message, "malformed query");
}

#[test]
fn a_sites_excess_requests_are_refused_before_the_coordinator_is_asked() {
    needs_lab!();
    let mut fleet = Fleet::start();
    let _agent = fleet.cluster_agent(&Cluster::main(), "default");
    let api = fleet.api();
    eventually("the agent is online", || !api.list("agents").is_empty());
    fleet.coordinator = None;

    let queue = Queue {
        lane: QueueScope::shared(),
        role: Role::Site("shop".parse().unwrap()),
    };
    let cluster_role = Role::Cluster("default".parse().unwrap());
    let sent = REQUEST_LIMIT + 100;

    let passed_on = fleet.with_bus(async |bus| {
        let client = bus.client();
        // In place of the coordinator, this takes the agent's calls and never answers them.
        let calls = client
            .subscribe(subject::calls(&cluster_role))
            .await
            .unwrap();
        let inbox = client.new_inbox();
        let replies = client.subscribe(inbox.clone()).await.unwrap();

        for target in 0..sent {
            let subject = subject::tickets("default", &queue);
            let payload = wire::encode(&request_of_task(target)).into();
            client
                .publish_with_reply(subject, inbox.clone(), payload)
                .await
                .unwrap();
        }
        attempts_asked_about(calls, replies.take(sent).count()).await
    });

    assert_eq!(passed_on, REQUEST_LIMIT);
}

fn request_of_task(target: usize) -> ClusterRequest {
    let job = "j0".parse().unwrap();
    ClusterRequest {
        attempt: Attempt {
            task: TaskId { job, target },
            number: 1,
        },
        want: ClusterOp::Survey(None),
    }
}

/// Returns how many attempts the agent calls the coordinator about, until `all_replied` is ready.
async fn attempts_asked_about(calls: Subscriber, all_replied: impl Future) -> usize {
    let attempts = calls
        .take_until(all_replied)
        .map(|message| Call::read(&message.payload).unwrap().attempt)
        .collect::<HashSet<_>>();
    let attempts = tokio::time::timeout(WAIT_LIMIT, attempts).await;
    attempts.unwrap().len()
}
