//! Muster leaves no cordon of its own on a healthy node, and lifts no other.

use muster_messages::call::{AttemptStatus, Report};
use muster_messages::cluster_op::{ClusterOp, DrainRound};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::Period;
use rustix::process::Signal;
use serde_json::json;

use crate::support::scripted::{ScriptedAgent, ScriptedTask};
use crate::support::{Cluster, Fleet, Host, Muster, Process, assert_has, eventually};

/// A Node with no machine behind it. A scripted site works on it through a real cluster agent.
struct Service {
    site: ScriptedAgent,
    _cluster_agent: (Process, Muster),
    fleet: Fleet,
    cluster: Cluster,
    uid: String,
}

const NODE: &str = "cordoned";

fn is_cordoned(cluster: &Cluster, name: &str) -> bool {
    cluster.node(name).unwrap()["spec"]["unschedulable"] == true
}

impl Service {
    fn start() -> Self {
        let cluster = Cluster::own("cordoning");
        cluster.apply(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {NODE}}}}}"
        ));
        let fleet = Fleet::start();

        Self {
            _cluster_agent: fleet.cluster_agent(&cluster, "default"),
            site: ScriptedAgent::site("default").start(&fleet),
            uid: cluster.kubectl(&format!("get node {NODE} -o jsonpath={{.metadata.uid}}")),
            fleet,
            cluster,
        }
    }

    /// Submits a job of this kind, and has its agent cordon the Node.
    fn drain(&self, kind: &str) -> (String, ScriptedTask) {
        let job = format!("{{apiVersion: muster/v1, kind: {kind}, nodes: [{{name: {NODE}}}]}}");
        let job = self.fleet.api().submit(job);
        let mut task = self.site.next_task();
        task.claim();
        // The permit of an earlier job may have yet to be freed.
        while !task.is_permitted() {
            drop(task);
            task = self.site.next_task();
            task.claim();
        }

        task.begin(Step::Drain);
        let evict = ClusterOp::Evict {
            uid: self.uid.clone(),
            pods: None,
            timeout: Period::minutes(1),
        };
        task.ask_cluster::<DrainRound>(evict).unwrap().unwrap();
        assert!(self.is_cordoned());
        (job, task)
    }

    /// Has a reboot fail, and leave the Node cordoned and not Ready.
    fn strand(&self) {
        let (_, task) = self.drain("Reboot");
        task.begin(Step::Reboot);
        self.cluster.mark_silent(NODE);
        task.report(Report::Failed(Failure::new(Code::NODE_UNHEALTHY, "", "")));
    }

    fn uncordon(&self, task: &ScriptedTask) {
        let uid = self.uid.clone();
        task.ask_cluster::<()>(ClusterOp::Uncordon { uid })
            .unwrap()
            .unwrap();
    }

    fn cancel(&self, job: &str) -> String {
        self.fleet
            .user()
            .run(&format!("cancel {job}"))
            .exits(0)
            .stderr
    }

    fn is_cordoned(&self) -> bool {
        is_cordoned(&self.cluster, NODE)
    }
}

#[test]
fn a_service_lifts_the_cordons_that_its_tasks_leave_and_never_that_of_a_leave() {
    needs_lab!();
    let mut service = Service::start();

    let (job, _draining) = service.drain("Reboot");
    service.cancel(&job);
    eventually("the drain is undone", || !service.is_cordoned());

    let (job, rebooting) = service.drain("Reboot");
    rebooting.begin(Step::Reboot);
    assert_has(&service.cancel(&job), "finish first");
    let retry = service.fleet.api().request("retry", json!({"job": job}));
    assert_eq!(retry["error"]["code"], "request.conflict");
    service.uncordon(&rebooting);
    assert_eq!(rebooting.succeed(), AttemptStatus::Succeeded);
    assert!(!service.is_cordoned());

    // The node recovers after its job has ended, and after the coordinator has crashed.
    service.strand();
    let fleet = &mut service.fleet;
    fleet.coordinator.take().unwrap().signal(Signal::KILL);
    fleet.coordinator = Some(fleet.start_coordinator());
    let other = "{apiVersion: muster/v1, kind: Reboot, nodes: [{name: other}]}";
    let other = fleet.api().submit(other);
    let prepared = service.site.next_task();
    prepared.claim();
    assert!(!prepared.is_permitted());
    assert_eq!(service.fleet.api().wait_for_end(&other)["state"], "failed");
    assert!(service.is_cordoned());

    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    eventually("the healthy node is uncordoned", || {
        service
            .cluster
            .patch(&format!("node {NODE} --subresource status"), &ready);
        !service.is_cordoned()
    });

    // A leave takes over a cordon that was left, and keeps it.
    service.strand();
    let (leave, _leaving) = service.drain("Leave");
    service.cancel(&leave);
    let (_, rebooting) = service.drain("Reboot");
    service.uncordon(&rebooting);
    let owner = service.cluster.node(NODE).unwrap()["metadata"]["annotations"].to_string();
    assert_has(&owner, &leave);
    assert!(service.is_cordoned());
}

#[test]
fn an_embedded_command_lifts_its_cordon_when_interrupted_and_the_next_does_after_a_crash() {
    needs_lab!();
    let cluster = Cluster::own("interrupting");
    let muster = Muster::on(&cluster);
    let host = Host::new("interrupted");
    muster.join(&host.arg()).exits(0);
    let boot = host.boot_id();

    // The finalizer keeps the drain going.
    cluster.kubectl("wait --timeout 3m --for create serviceaccount/default");
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "stuck", "finalizers": ["example.com/keep"]},
        "spec": {
            "nodeName": host.name,
            "automountServiceAccountToken": false,
            "containers": [{"name": "c", "image": "lab.invalid/pause:stand-in"}],
        },
    });
    cluster.apply(&pod.to_string());
    let start_drain = || {
        let flags = Muster::ssh_flags();
        let command = muster.start(&format!("reboot interrupted --yes {flags}"));
        eventually("it drains", || is_cordoned(&cluster, &host.name));
        command
    };

    start_drain().signal(Signal::INT).exits(130);
    assert!(!is_cordoned(&cluster, &host.name));

    start_drain().signal(Signal::KILL);
    assert!(is_cordoned(&cluster, &host.name));
    muster.run("cancel latest").exits(0);
    assert!(!is_cordoned(&cluster, &host.name));
    assert_eq!(host.boot_id(), boot);
}
