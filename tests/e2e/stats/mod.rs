//! Nodes' stats, and the fleet's metrics.

mod fleet;
mod list;
mod nat;
mod routes;
mod sites;

use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};

use crate::support::{Cluster, Host, Muster, Process, repository, sh, wait_for};

/// A summary with a quarter of a core, 1 GiB, 10 GiB of disk and two pods in use.
const SUMMARY: &str = r#"{
  "node": {
    "nodeName": "@NAME@",
    "cpu": {"time": "@TIME@", "usageNanoCores": 250000000},
    "memory": {"time": "@TIME@", "workingSetBytes": 1073741824, "availableBytes": 7516192768},
    "fs": {
      "time": "@TIME@",
      "usedBytes": 10737418240,
      "capacityBytes": 53687091200,
      "availableBytes": 32212254720
    }
  },
  "pods": [{}, {}]
}"#;

/// Stand-ins for kubelets, each with a Node.
struct StandIns {
    scratch: Muster,
    texts: Value,
    kubelets: Vec<Value>,
    nodes: Vec<Value>,
    server: Option<Process>,
}

impl StandIns {
    fn new() -> Self {
        Self {
            scratch: Muster::new(),
            texts: json!({}),
            kubelets: Vec::new(),
            nodes: Vec::new(),
            server: None,
        }
    }

    /// Adds a kubelet that answers with this HTTP status and body, or never. Returns its Node,
    /// which the test may change until [`StandIns::start`].
    fn add(&mut self, name: &str, reply: Option<(u16, &str)>) -> &mut Value {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);
        let port = NEXT_PORT.fetch_add(1, Ordering::Relaxed);
        if let Some((_, text)) = reply {
            self.texts[name] = text.into();
        }
        self.kubelets.push(json!({
            "name": name,
            "port": port,
            "status": reply.unwrap_or_default().0,
            "replies": {"/stats/summary": name},
        }));
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "10.77.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            "capacity": {"cpu": "4", "memory": "8Gi", "pods": "110"},
            "allocatable": {"cpu": "3500m", "memory": "7Gi", "pods": "100"},
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        self.nodes.push(json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name},
            "status": status,
        }));
        self.nodes.last_mut().unwrap()
    }

    /// Starts the kubelets, and creates their Nodes.
    fn start(&mut self, cluster: &Cluster) {
        self.scratch.write(
            "plan.json",
            &json!({"texts": self.texts, "kubelets": self.kubelets}).to_string(),
        );
        let program = repository().join("tests/lab/stand-ins/kubelets.py");
        let home = cluster.kubeconfig.rsplit_once('/').unwrap().0;
        let command = format!("exec python -B {} {home} plan.json log", program.display());
        self.server =
            Some(Process::start(&mut self.scratch.shell(&command)).wait_for_log("listening"));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": self.nodes}).to_string();
        cluster.kubectl(&format!(
            "create -f {}",
            self.scratch.write("nodes.json", &list)
        ));
    }

    /// Returns the time of each request to one kubelet, in seconds.
    fn requests_to(&self, name: &str) -> Vec<f64> {
        let log = std::fs::read_to_string(self.scratch.path("log")).unwrap_or_default();
        log.lines()
            .filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
            .collect()
    }
}

/// Finds a node in the JSON output of `muster nodes`.
fn find_node<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    let mut nodes = list["nodes"].as_array().unwrap().iter();
    nodes.find(|node| node["name"] == name)
}

/// Returns a node that must be in the JSON output of `muster nodes`.
#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    find_node(list, name).unwrap_or_else(|| panic!("{name} is not in {list}"))
}

/// Waits until `muster nodes` shows a node in a way that satisfies `condition`, and returns it.
#[track_caller]
fn wait_for_node(user: &Muster, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("the node {name} is listed as expected"), || {
        let list = user.run("nodes -o json").exits(0).json();
        find_node(&list, name)
            .filter(|node| condition(node))
            .cloned()
    })
}

/// Returns whether a node in the output of `muster nodes` has figures from its site's agent.
fn is_measured_by_site(node: &Value) -> bool {
    node["viaSite"] == true && node["cpu"]["used"].is_f64()
}

/// Counts the open connections to a host's sshd.
fn ssh_connections(host: &Host) -> usize {
    let sockets = host.sh("ss -Htn state established 'sport = :22'");
    sockets.lines().count()
}

/// Returns the value of the first series that starts with `series`.
#[track_caller]
fn value_in(page: &str, series: &str) -> f64 {
    let line = page
        .lines()
        .find(|line| line.starts_with(series))
        .unwrap_or_else(|| panic!("{series} is not in {page}"));
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_promtool_passes(page: &str) {
    let scratch = Muster::new();
    sh(&format!(
        "promtool check metrics <{} >&2",
        scratch.write("page", &format!("{}\n", page.trim_end()))
    ));
}
