//! A job can undo its own cordon, and nobody else's.
//!
//! A scripted site asks a real cluster agent, which works on a real API server.

use muster_messages::cluster_op::{ClusterOp, Drain};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::scripted::{ScriptedAgent, ScriptedTask};
use crate::support::{Cluster, Fleet, Muster, Process, assert_has};

/// A Node with no machine behind it, and a fleet that can work on it.
struct TestNode {
    name: &'static str,
    site: ScriptedAgent,
    _cluster_agent: (Process, Muster),
    fleet: Fleet,
    cluster: Cluster,
}

/// A claimed task that has the right to drain and uncordon a [`TestNode`].
struct NodeTask {
    job: String,
    task: ScriptedTask,
    uid: String,
}

impl TestNode {
    fn new(name: &'static str) -> Self {
        let cluster = Cluster::main();
        cluster.apply(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {name}}}}}"
        ));
        let fleet = Fleet::start();

        Self {
            name,
            _cluster_agent: fleet.cluster_agent(&cluster, "default"),
            site: ScriptedAgent::site("default").start(&fleet),
            fleet,
            cluster,
        }
    }

    fn start_job(&self, dry_run: bool) -> NodeTask {
        let name = self.name;
        let job = self.fleet.api().submit(format!(
            "{{apiVersion: muster/v1, kind: Leave, dryRun: {dry_run}, nodes: [{{name: {name}}}]}}"
        ));
        let task = self.site.next_task();
        task.claim();

        let uid = self.read()["metadata"]["uid"].as_str().unwrap().to_owned();
        NodeTask { job, task, uid }
    }

    /// Ends a job without touching the Node.
    fn cancel(&self, task: NodeTask) {
        self.fleet
            .user()
            .run(&format!("cancel {}", task.job))
            .exits(0);
    }

    /// Runs `kubectl cordon` or `kubectl uncordon`, as an administrator.
    fn kubectl(&self, verb: &str) {
        self.cluster.kubectl(&format!("{verb} {}", self.name));
    }

    fn read(&self) -> Value {
        self.cluster.node(self.name).unwrap()
    }

    fn is_cordoned(&self) -> bool {
        self.read()["spec"]["unschedulable"] == true
    }

    fn cordoned_by(&self) -> Option<String> {
        let owner = &self.read()["metadata"]["annotations"]["muster/cordoned-by"];
        owner.as_str().map(str::to_owned)
    }
}

impl Drop for TestNode {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.kubectl("delete node");
        }
    }
}

impl NodeTask {
    fn drain(&self) {
        self.request::<Drain>(ClusterOp::Drain(self.uid.clone()));
    }

    fn uncordon(&self) {
        let uid = self.uid.clone();
        self.request::<()>(ClusterOp::Uncordon { uid });
    }

    #[track_caller]
    fn request<T: DeserializeOwned>(&self, operation: ClusterOp) -> T {
        self.task.ask_cluster(operation).unwrap().unwrap()
    }
}

#[test]
fn a_drain_records_its_job_and_that_job_can_uncordon() {
    needs_lab!();
    let node = TestNode::new("own-cordon");
    let task = node.start_job(false);

    task.drain();
    assert!(node.is_cordoned());
    assert_has(&node.cordoned_by().unwrap(), &task.job);

    for _ in 0..2 {
        task.uncordon();
        assert!(!node.is_cordoned());
        assert_eq!(node.cordoned_by(), None);
    }
}

#[test]
fn an_administrators_cordon_outlasts_a_drain_and_its_uncordon() {
    needs_lab!();
    let node = TestNode::new("earlier-cordon");
    node.kubectl("cordon");
    let task = node.start_job(false);

    task.drain();
    task.uncordon();

    assert!(node.is_cordoned());
    assert_eq!(node.cordoned_by(), None);
}

#[test]
fn a_cordon_that_an_administrator_has_made_again_is_not_the_jobs() {
    needs_lab!();
    let node = TestNode::new("later-cordon");
    let task = node.start_job(false);
    task.drain();
    node.kubectl("uncordon");
    node.kubectl("cordon");

    task.uncordon();

    assert!(node.is_cordoned());
}

#[test]
fn a_job_uncordons_after_another_only_if_it_has_drained_the_node_itself() {
    needs_lab!();
    let node = TestNode::new("inherited-cordon");
    let first = node.start_job(false);
    first.drain();
    node.cancel(first);
    let second = node.start_job(false);

    second.uncordon();
    assert!(node.is_cordoned());

    second.drain();
    second.uncordon();
    assert!(!node.is_cordoned());
}

#[test]
fn a_dry_run_records_no_cordon() {
    needs_lab!();
    let node = TestNode::new("dry-cordon");
    let task = node.start_job(true);

    task.drain();

    assert!(!node.is_cordoned());
    assert_eq!(node.cordoned_by(), None);
}
