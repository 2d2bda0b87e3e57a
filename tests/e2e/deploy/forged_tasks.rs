//! Tasks that an agent must not run, put in its queue by someone who can.

use std::time::Duration;

use jiff::Timestamp;
use muster_bus::{Bus, Signer};
use muster_messages::call::{Answer, Call, CallBody, Report};
use muster_messages::task::{Attempt, JoinOrder, Queue, QueueScope, Role, Task, TaskId, Work};
use muster_messages::{subject, wire};
use rustix::process::Signal;

use crate::support::{Cluster, DEAD_ADDRESS, Fleet, Host, assert_has, block_on, eventually, sh};

fn queue(site: &str) -> Queue {
    Queue {
        lane: QueueScope::shared(),
        role: Role::Site(site.parse().unwrap()),
    }
}

/// Submits a join for a site, waits until it is queued, and returns its first attempt.
fn queue_a_join(fleet: &Fleet, site: &str) -> Attempt {
    let command = format!("join --detach -o json --cluster prod --site {site} {DEAD_ADDRESS}");
    let job = fleet.user().run(&command).exits(0).job();
    fleet.wait_for_state(&job, "queued");
    Attempt {
        task: TaskId {
            job: job.parse().unwrap(),
            target: 0,
        },
        number: 1,
    }
}

/// Claims an attempt of the site `shop` and gives it back, so that the next one replaces it.
fn supersede(bus: &Bus, attempt: &Attempt) {
    let claim = CallBody::Claim {
        agent: "test".into(),
    };
    let release = CallBody::Report(Report::Release("gave up".into()));
    for say in [claim, release] {
        let call = Call {
            attempt: attempt.clone(),
            holder: Some("key".into()),
            say,
        };
        let subject = subject::calls(&queue("shop").role);
        block_on(bus.request::<Answer>(subject, &call, Duration::from_secs(60))).unwrap();
    }
}

/// Puts a message in the task stream, and waits until an agent has removed it.
fn deliver(bus: &Bus, subject: &str, payload: Vec<u8>) {
    let stored = block_on(bus.jetstream().publish(subject.to_owned(), payload.into())).unwrap();
    block_on(stored.into_future()).unwrap();

    let tasks = block_on(bus.jetstream().get_stream(subject::TASK_STREAM)).unwrap();
    eventually("the agent has dealt with it", || {
        block_on(tasks.get_last_raw_message_by_subject(subject)).is_err()
    });
}

#[test]
fn an_agent_refuses_a_task_that_is_unsigned_altered_expired_misaddressed_or_no_longer_live() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("decoy");
    let fleet = Fleet::start();
    let user = fleet.user();
    let bus = fleet.connect();
    let signer: Signer = fleet.admin.read("state/coordinator.key").parse().unwrap();

    // An agent that trusts another key has jobs queued, and claims none.
    let other_key = Signer::generate().parse::<Signer>().unwrap().verifier();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let distrusting_agent = fleet.site_agent("shop", &format!("--coordinator-key {other_key}"));
    let canceled = queue_a_join(&fleet, "shop");
    let superseded = queue_a_join(&fleet, "shop");
    let live = queue_a_join(&fleet, "shop");
    user.run(&format!("cancel {}", canceled.task.job)).exits(0);
    supersede(&bus, &superseded);
    drop(distrusting_agent);
    let (agent, _home) = fleet.site_agent("shop", "");

    let order = JoinOrder {
        host: format!("root@{}", host.address).parse().unwrap(),
        settings: Default::default(),
        hosts: 1,
    };
    let task = |attempt: &Attempt| Task {
        attempt: attempt.clone(),
        queue: queue("shop"),
        expires: Timestamp::MAX,
        cluster: "prod".parse().unwrap(),
        managed: None,
        cluster_uid: String::new(),
        dry_run: false,
        waive: Vec::new(),
        sealed_credential: None,
        work: Work::Join(Box::new(order.clone())),
    };
    let unused = Attempt {
        number: 99,
        ..live.clone()
    };
    let place = subject::task(&queue("shop"), &unused);

    let mut altered = signer.sign(&task(&live));
    let address = altered
        .windows(4)
        .position(|bytes| bytes == b"root")
        .unwrap();
    altered[address] = b'b';
    for (payload, words) in [
        (wire::encode(&task(&live)), "this is not a signed message"),
        (altered, "the signature is not the coordinator's"),
        (
            signer.sign(&Task {
                expires: Timestamp::now(),
                ..task(&live)
            }),
            "refused a task that expired",
        ),
        (
            signer.sign(&Task {
                queue: queue("other"),
                ..task(&live)
            }),
            "it is addressed to site other",
        ),
        (
            signer.sign(&task(&canceled)),
            "was cancelled, has ended, or was claimed by another agent",
        ),
        (
            signer.sign(&task(&superseded)),
            "was cancelled, has ended, or was claimed by another agent",
        ),
    ] {
        let logged_before = agent.stderr().len();
        deliver(&bus, &place, payload);
        assert_has(&agent.stderr()[logged_before..], words);
    }
    assert_eq!(host.logins(), 0);

    let set_aside = || {
        let listed = user.run("refused -o json").exits(0).json();
        let mut refusals = listed.as_array().unwrap().clone();
        refusals.retain(|refusal| refusal["subject"].as_str().unwrap().ends_with(".99"));
        refusals
    };
    eventually("the three that are not the agent's are set aside", || {
        set_aside().len() == 3
    });
    let unsigned = wire::encode(&task(&live));
    let kept = set_aside();
    assert_eq!(kept[0]["reason"], "it is addressed to site other");
    assert_eq!(kept[2]["size"], unsigned.len());
    assert_eq!(
        sh(&format!(
            "echo {} | base64 -d | sha256sum",
            kept[2]["start"]
        ))[..64],
        wire::sha256_hex(&unsigned)
    );
    user.run("doctor")
        .stdout_has("has refused a message in its queue");

    // The same task is run when nothing is wrong with it.
    let (distrusting_agent, _home) =
        fleet.site_agent("control", &format!("--coordinator-key {other_key}"));
    let attempt = queue_a_join(&fleet, "control");
    distrusting_agent
        .wait_for_log("refused a task")
        .signal(Signal::KILL);
    let _agent = fleet.site_agent("control", "");
    let genuine = Task {
        queue: queue("control"),
        ..task(&attempt)
    };
    block_on(bus.offer(&genuine, &signer)).unwrap();
    eventually("the agent logs in", || host.logins() > 0);
}
