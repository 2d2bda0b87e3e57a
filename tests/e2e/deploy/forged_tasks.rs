//! Tasks that an agent must not run, put in its queue by someone who can.

use std::time::Duration;

use jiff::Timestamp;
use muster_bus::{Bus, Endpoint, Signer};
use muster_messages::call::{Answer, Call, Report, Say};
use muster_messages::task::{Attempt, JoinOrder, Lane, Queue, Role, Task, TaskId, Work};
use muster_messages::{subject, wire};

use crate::support::{Cluster, DEAD_ADDRESS, Fleet, Host, assert_has, eventually, sh};

#[test]
fn an_agent_refuses_a_task_that_is_unsigned_altered_expired_misaddressed_cancelled_or_superseded() {
    needs_lab!();
    let (cluster, host, fleet) = (Cluster::main(), Host::new("decoy"), Fleet::start());
    let (runtime, user) = (tokio::runtime::Runtime::new().unwrap(), fleet.user());
    let bus = runtime
        .block_on(Bus::connect(
            &Endpoint {
                servers: vec![fleet.url.parse().unwrap()],
                ..Endpoint::default()
            },
            "test",
        ))
        .unwrap();
    let signer: Signer = std::fs::read_to_string(fleet.admin.path("state/coordinator.key"))
        .unwrap()
        .parse()
        .unwrap();
    let queue = |site: &str| Queue {
        lane: Lane::shared(),
        role: Role::Site(site.parse().unwrap()),
    };

    // An agent that trusts another key has jobs queued, and claims none.
    let stranger = Signer::generate().parse::<Signer>().unwrap().verifier();
    let (_cluster_agent, sceptic) = (
        fleet.cluster_agent(&cluster, "prod"),
        fleet.site_agent("shop", &format!("--coordinator-key {stranger}")),
    );
    let [cancelled, superseded, live] = [(); 3].map(|()| {
        let job = user
            .run(&format!(
                "join --detach -o json --cluster prod --site shop {DEAD_ADDRESS}"
            ))
            .exits(0)
            .job();
        fleet.wait_for_state(&job, "queued");
        Attempt {
            task: TaskId {
                job: job.parse().unwrap(),
                target: 0,
            },
            number: 1,
        }
    });
    user.run(&format!("cancel {}", cancelled.task.job)).exits(0);
    for say in [
        Say::Claim {
            agent: "test".into(),
        },
        Say::Report(Report::Release("gave up".into())),
    ] {
        let call = Call {
            attempt: superseded.clone(),
            holder: Some("key".into()),
            say,
        };
        runtime
            .block_on(bus.request::<Answer>(
                subject::calls(&queue("shop").role),
                &call,
                Duration::from_secs(60),
            ))
            .unwrap();
    }
    drop(sceptic);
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
    let tasks = runtime
        .block_on(bus.jetstream().get_stream(subject::TASK_STREAM))
        .unwrap();
    let deliver = |payload: Vec<u8>| {
        let place = subject::task(
            &queue("shop"),
            &Attempt {
                number: 99,
                ..live.clone()
            },
        );
        runtime
            .block_on(async {
                bus.jetstream()
                    .publish(place.clone(), payload.into())
                    .await
                    .unwrap()
                    .await
            })
            .unwrap();
        eventually("the agent has dealt with it", || {
            runtime
                .block_on(tasks.get_last_raw_message_by_subject(&place))
                .is_err()
        });
    };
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
            signer.sign(&task(&cancelled)),
            "is cancelled, has ended or is in other hands",
        ),
        (
            signer.sign(&task(&superseded)),
            "is cancelled, has ended or is in other hands",
        ),
    ] {
        let said = agent.stderr().len();
        deliver(payload);
        assert_has(&agent.stderr()[said..], words);
    }
    assert_eq!(host.logins(), 0);
    let set_aside = || {
        let all = user
            .run("refused -o json")
            .exits(0)
            .json()
            .as_array()
            .unwrap()
            .clone();
        Vec::from_iter(
            all.into_iter()
                .filter(|one| one["subject"].as_str().unwrap().ends_with(".99")),
        )
    };
    eventually("the three that are not the agent's are set aside", || {
        set_aside().len() == 3
    });
    let (unsigned, kept) = (wire::encode(&task(&live)), set_aside());
    assert_eq!(
        (&kept[0]["reason"], &kept[2]["size"]),
        (
            &"it is addressed to site other".into(),
            &unsigned.len().into()
        )
    );
    assert_eq!(
        sh(&format!(
            "echo {} | base64 -d | sha256sum",
            kept[2]["start"]
        ))[..64],
        wire::sha256_hex(&unsigned)
    );
    assert_has(
        &user.run("doctor").stdout,
        "has refused a message in its queue",
    );

    // The same task is run when nothing is wrong with it.
    let (sceptic, _home) = fleet.site_agent("control", &format!("--coordinator-key {stranger}"));
    let job = user
        .run(&format!(
            "join --detach -o json --cluster prod --site control {DEAD_ADDRESS}"
        ))
        .exits(0)
        .job();
    let _agent = (
        sceptic
            .wait_for_log("refused a task")
            .signal(rustix::process::Signal::KILL),
        fleet.site_agent("control", ""),
    );
    let attempt = Attempt {
        task: TaskId {
            job: job.parse().unwrap(),
            target: 0,
        },
        number: 1,
    };
    runtime
        .block_on(bus.offer(
            &Task {
                queue: queue("control"),
                ..task(&attempt)
            },
            &signer,
        ))
        .unwrap();
    eventually("the agent logs in", || host.logins() > 0);
}
