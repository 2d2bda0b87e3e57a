//! What each party's credentials allow, on the server that `muster init` configures.

use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use muster_bus::Bus;
use muster_messages::call::{Answer, AttemptStatus, Call, CallBody, Report};
use muster_messages::cluster_op::{ClusterOp, ClusterRequest};
use muster_messages::refusal::Refusal;
use muster_messages::task::{Attempt, Queue, QueueScope, Role, TaskId};
use muster_messages::{subject, wire};

use super::{Deployment, holder_of, serve};
use crate::support::{
    Cluster, Host, Muster, assert_has, block_on, eventually, output_of, repository, sh,
};

const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

impl Deployment {
    /// Asserts that NATS refuses these credentials everything in `refused`, and nothing in
    /// `allowed`.
    #[track_caller]
    pub(crate) fn assert_confined(&self, creds: &str, allowed: &[&str], refused: &[&str]) {
        let tries = allowed
            .iter()
            .chain(refused)
            .flat_map(|one| one.splitn(2, ' '));
        let mut probe = Command::new("python");
        probe
            .arg(repository().join("tests/e2e/deploy/refused.py"))
            .args([&self.url, creds, &self.file("users/ca.crt")]);
        assert_eq!(output_of(probe.args(tries)), refused.join("\n"));
    }

    /// Connects with a site's credentials, to speak Muster's own protocol as that site.
    fn as_site<T>(&self, name: &str, action: impl AsyncFnOnce(&Bus, &Queue) -> T) -> T {
        let queue = Queue {
            lane: QueueScope::shared(),
            role: Role::Site(name.parse().unwrap()),
        };
        let creds = self.file(&format!("agents/site-{name}.creds"));
        let bus = self.connect(&creds, Some(&subject::inbox(Some(&queue.role))));
        block_on(action(&bus, &queue))
    }

    /// Returns whether the cluster agent answers a site that asks about this attempt.
    fn gets_an_answer(&self, site: &str, attempt: &Attempt, operation: ClusterOp) -> bool {
        let ask = ClusterRequest {
            attempt: attempt.clone(),
            want: operation,
        };
        let answer = self.as_site(site, async |bus, queue| {
            bus.request::<Option<String>>(subject::tickets("prod", queue), &ask, REPLY_TIMEOUT)
                .await
        });
        answer.unwrap().is_some()
    }
}

#[test]
fn a_site_a_subscriber_and_the_nodes_can_do_only_their_own_part() {
    needs_deployment!();
    let cluster = Cluster::main();
    let host = Host::new("confined");
    let deployment = Deployment::start();
    let [prod, own, other, nodes] = [
        "--cluster prod",
        "--site own --allow 10.77.0.0/24",
        "--site other --allow 10.9.9.9",
        "--nodes --cluster prod",
    ]
    .map(|whom| deployment.enroll(whom));
    let running = [
        deployment.coordinator(),
        serve(&prod, &format!("agent --kubeconfig {}", cluster.kubeconfig)),
        serve(&own, &format!("agent {}", Muster::ssh_flags())),
        serve(&other, &format!("agent {}", Muster::ssh_flags())),
    ];

    deployment.wait_for_agents(3);
    let operator = deployment.operator();
    operator
        .run(&format!("join -o json --site other {}", host.arg()))
        .fails_with("site.address_refused");

    host.hold_join();
    let job = operator
        .run(&format!("join --detach -o json --site own {}", host.arg()))
        .exits(0)
        .job();
    host.wait_for_join();
    for (process, _) in &running {
        assert!(!process.stderr().contains("WARN"), "{}", process.stderr());
    }
    let server_log = deployment.server.as_ref().unwrap().stderr();
    assert!(!server_log.contains("Violation"), "{server_log}");

    let never = [
        "pub muster.v1.api.submit",
        "pub muster.v1.api.cancel",
        "pub muster.v1.api.doctor",
        "pub muster.v1.calls.site.own",
        "pub muster.v1.calls.cluster.prod",
        "pub muster.v1.heartbeats.site.own",
        "pub muster.v1.tickets.prod.shared.site.own",
        "pub muster.v1.tasks.site.own.shared.x",
        "pub muster.v1.events.prod.j.x",
        "pub muster.v1.metrics.test.n",
        "pub _MUSTER.site.own.x",
        "pub $KV.MUSTER_STATE.x",
        "pub $JS.API.CONSUMER.MSG.NEXT.MUSTER_TASKS.shared_site_own",
        "pub $JS.muster.API.CONSUMER.MSG.NEXT.MUSTER_TASKS.shared_site_own",
        "pub $JS.ACK.MUSTER_TASKS.shared_site_own.1.1.1.1.1",
        "pub $JS.API.CONSUMER.CREATE.MUSTER_TASKS.mine",
        "pub $JS.API.STREAM.MSG.GET.MUSTER_TASKS",
        "sub >",
        "sub muster.v1.tasks.>",
        "sub muster.v1.tickets.prod.shared.site.own",
        "sub muster.v1.calls.site.own",
        "sub _MUSTER.site.own.>",
    ];
    let events = "sub muster.v1.events.>";
    let samples = "pub muster.v1.metrics.prod.n";
    let subscriber = deployment.file("users/subscriber.creds");
    deployment.assert_confined(
        &other,
        &["pub muster.v1.calls.site.other"],
        &[&never[..], &[events, samples]].concat(),
    );
    deployment.assert_confined(&subscriber, &[events], &[&never[..], &[samples]].concat());
    deployment.assert_confined(
        &nodes,
        &[samples],
        &[&never[..], &[events, "sub _INBOX.>"]].concat(),
    );
    holder_of(&subscriber)
        .run(&format!("cancel {job}"))
        .exits(2)
        .stderr_has("use an operator's");
    holder_of(&other)
        .run("agent --site own")
        .exits(2)
        .stderr_has("not for site-own");

    // JetStream answers wherever it is told to, and would so overwrite the job.
    let record = format!("$KV.MUSTER_STATE.job.{job}");
    deployment.assert_confined(
        &other,
        &[&format!(
            "pub $JS.muster.API.CONSUMER.INFO.MUSTER_TASKS.shared_site_other {record}"
        )],
        &[],
    );
    deployment.assert_confined(
        &subscriber,
        &[&format!("pub muster.v1.api.jobs {record}")],
        &[],
    );

    let attempt = Attempt {
        task: TaskId {
            job: job.parse().unwrap(),
            target: 0,
        },
        number: 1,
    };
    for holder in [None, Some("any".to_owned())] {
        let call = Call {
            attempt: attempt.clone(),
            holder,
            say: CallBody::Report(Report::Release("forged".into())),
        };
        let answer = deployment.as_site("other", async |bus, queue| {
            bus.request::<Answer>(subject::calls(&queue.role), &call, REPLY_TIMEOUT)
                .await
        });
        assert_eq!(answer.unwrap().standing, AttemptStatus::Superseded);
    }

    deployment.as_site("other", async |bus, queue| {
        let refusal = Refusal::new(
            Timestamp::now(),
            "other-1",
            "x",
            "it is invalid data",
            b"invalid",
        );
        bus.client()
            .publish(subject::calls(&queue.role), wire::encode(&refusal).into())
            .await
            .unwrap();
        bus.client().flush().await.unwrap();
    });
    eventually("a site's refusal is set aside", || {
        operator
            .run("refused")
            .exits(0)
            .stdout
            .contains("it is invalid data")
    });
    assert!(deployment.gets_an_answer("own", &attempt, ClusterOp::Survey(None)));
    assert!(!deployment.gets_an_answer("other", &attempt, ClusterOp::Ticket));

    host.release_join();
    holder_of(&subscriber)
        .run(&format!("watch {job}"))
        .exits(0)
        .stdout_has("the Node confined is Ready");
    cluster.assert_joined(&host);
    assert!(!deployment.gets_an_answer("own", &attempt, ClusterOp::Ticket));
    assert_eq!(host.kubeadm_runs(), "join");
}

#[test]
fn a_revoked_site_is_cut_off_for_good_and_the_signing_key_is_replaced_unnoticed() {
    needs_deployment!();
    let cluster = Cluster::main();
    let mut deployment = Deployment::start();
    let prod = deployment.enroll("--cluster prod");
    let lost = deployment.enroll("--site lost");
    let (old, _old_home) = deployment.coordinator();
    let _agent = serve(
        &prod,
        &format!("agent --stats-via off --kubeconfig {}", cluster.kubeconfig),
    );
    let (site, _site_home) = serve(&lost, "agent");
    deployment.wait_for_agents(2);
    let operator = deployment.operator();

    operator.write(
        "job.yaml",
        "{apiVersion: muster/v1, kind: Nodes, selector: none}",
    );

    let key = || {
        sh(&format!(
            "grep signingKey {}",
            deployment.file("coordinator/coordinator.creds")
        ))
    };
    let before = key();
    deployment.enroll("--coordinator");
    assert_ne!(key(), before);

    operator.run("submit -f job.yaml").exits(0);
    let _new = deployment.coordinator();
    deployment
        .admin
        .run("revoke --coordinator --keep-latest")
        .exits(0);
    drop(old.wait_for_log("Revoked"));
    operator.run("submit -f job.yaml").exits(0);

    deployment
        .admin
        .run("revoke --site last")
        .exits(2)
        .stderr_has("site-last has no credentials");

    deployment.admin.run("revoke --site lost").exits(0);
    let _site = site.wait_for_log("Revoked");
    deployment.admin.run("init").exits(0);
    deployment.restart_server();
    let refused = holder_of(&lost).run("agent").exits(3);
    assert_has(&refused.stderr.to_lowercase(), "authorization violation");
    refused.stderr_has("expired, revoked or for another service");

    deployment.wait_for_agents(1);
    eventually("the others go on", || {
        operator.run("submit -f job.yaml").status == Some(0)
    });
    let credentials = deployment.admin.run("enroll --list").exits(0).stdout;
    assert_eq!(credentials.matches("revoked").count(), 2);
    assert_eq!(
        sh(&format!(
            "find {} -path '*/nats/*/*' -prune -o -type f -size +0 -perm /077 -print",
            deployment.file("")
        )),
        ""
    );

    let again = serve(&deployment.enroll("--site lost"), "agent");
    deployment.wait_for_agents(2);
    deployment.server = None;
    deployment
        .admin
        .run("revoke --site lost")
        .exits(3)
        .stderr_has("NATS could not be told");
    drop(again);
    deployment.restart_server();
    holder_of(&lost).run("agent").exits(3);
}
