//! The manual lists the metrics that a coordinator and an agent serve, and the alerts on them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use muster_messages::sample::{
    About, ClusterSample, Facts, NodeSample, Reading, Reason, Resources, Sample, Usage, Via,
};

use super::page;
use super::table::{self, Row, code};
use crate::support::Fleet;
use crate::support::scripted::ScriptedAgent;

const PAGE: &str = "docs/reference/metrics.md";

/// The labels that the page does not repeat for each metric of a node.
const NODE_LABELS: [&str; 3] = ["cluster", "site", "node"];

fn for_each_resource<T: Clone>(value: T) -> Resources<T> {
    Resources {
        cpu: value.clone(),
        memory: value.clone(),
        pods: value.clone(),
        disk: value,
    }
}

/// Returns the measurements of a node of which everything is known, except perhaps its usage.
fn node(name: &str, used: Result<f64, Reason>) -> About {
    let facts = Facts {
        conditions: [("DiskPressure".to_owned(), Some(false))].into(),
        capacity: for_each_resource(Some(4.0)),
        allocatable: for_each_resource(Some(3.0)),
        pods: Some(1),
        ..Facts::default()
    };
    let reading = Reading {
        via: Via::Direct,
        time: Timestamp::now(),
        seconds: 0.1,
        certificate_expires: Some(Timestamp::now()),
        outcome: Ok(Usage {
            used: for_each_resource(used),
            memory_free: Some(3.0),
            disk_capacity: Some(4.0),
            disk_free: Some(3.0),
        }),
    };
    About::Node(Box::new(NodeSample {
        node: name.to_owned(),
        site: "default".parse().unwrap(),
        facts: Some(facts),
        reading: Some(reading),
    }))
}

fn cluster() -> About {
    About::Cluster(ClusterSample {
        is_up: true,
        pending_csrs: Some(0),
        certificates: [("cluster_ca".to_owned(), Timestamp::now())].into(),
    })
}

fn publish(fleet: &Fleet, about: About) {
    let sample = Sample {
        cluster: "default".parse().unwrap(),
        agent: "test".to_owned(),
        interval: Sample::LONGEST_INTERVAL,
        about,
    };
    fleet.with_bus(async |bus| {
        bus.publish_sample(&sample, String::new()).await;
        bus.client().flush().await.unwrap();
    });
}

/// Returns the scrapes of a coordinator and of an agent, in a fleet that has every kind of series.
fn scrape() -> String {
    let fleet = Fleet::start();
    let coordinator = fleet.coordinator.as_ref().unwrap();
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("default").start(&fleet);

    // A failed scrape is counted too, so any HTTP server will do as its kubelet.
    let (agent, _machine) = fleet.agent(&format!(
        "--role site,node --site other --node scraped --kubelet http://{}",
        coordinator.metrics_address()
    ));
    publish(&fleet, node("known", Ok(1.0)));
    publish(&fleet, node("unknown", Err(Reason::Stale)));
    publish(&fleet, cluster());
    fleet.api().expect_ok(
        "register",
        "sites: [{site: new, credentials: {value: [2040-01-01T00:00Z], at: 2030-01-01T00:00Z}}]",
    );
    fleet
        .api()
        .submit("{apiVersion: muster/v1, kind: Leave, nodes: [{name: a, address: a}]}");
    let _running = site.next_task();

    for series in [
        "muster_cluster_up{",
        "muster_job_tasks{",
        "muster_jobs_total{",
        "muster_node_cpu_used_cores{",
        "muster_node_usage_unknown{",
    ] {
        coordinator.wait_for_metric(series);
    }
    coordinator.metrics() + "\n" + &agent.wait_for_metric("muster_agent_scrapes_total{")
}

/// Returns the name, the type and the labels of each of Muster's metrics in a scrape.
fn metrics(scrape: &str) -> BTreeMap<&str, (&str, BTreeSet<&str>)> {
    let mut metrics = BTreeMap::new();
    let mut current = "";

    for line in scrape.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            let (name, metric_type) = declaration.split_once(' ').unwrap();
            metrics
                .entry(name)
                .or_insert((metric_type, BTreeSet::new()));
            current = name;
        } else if let Some((_, pairs)) = line.split_once('{')
            && !line.starts_with('#')
        {
            let labels = pairs.split(',').filter_map(|pair| pair.split('=').next());
            let (_, known) = metrics.get_mut(current).unwrap();
            known.extend(labels.filter(|label| *label != "le"));
        }
    }
    metrics.retain(|name, _| name.starts_with("muster_"));
    metrics
}

#[test]
fn every_metric_is_listed_with_its_type_and_labels() {
    let scrape = scrape();
    let mut of_nodes = Vec::new();
    let mut others = Vec::new();

    for (name, (metric_type, mut labels)) in metrics(&scrape) {
        let rows = if name.starts_with("muster_node_") {
            for label in NODE_LABELS {
                assert!(labels.remove(label), "{name} lacks {label}");
            }
            &mut of_nodes
        } else {
            &mut others
        };
        let labels: Vec<_> = labels.into_iter().map(code).collect();
        rows.push(vec![code(name), metric_type.to_owned(), labels.join(", ")]);
    }
    table::check(PAGE, "## Jobs, agents and clusters", &others);
    table::check(PAGE, "## Nodes", &of_nodes);
}

#[test]
fn every_alert_is_listed() {
    let rules = page("deploy/prometheus/rules.yaml");
    let alerts = rules
        .lines()
        .filter_map(|line| line.split_once("- alert: "));
    let rows: Vec<Row> = alerts.map(|(_, name)| vec![code(name)]).collect();
    table::check("docs/guides/prometheus.md", "## 3. Load the alerts", &rows);
}
