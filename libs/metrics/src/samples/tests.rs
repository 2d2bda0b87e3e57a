//! The text of samples, whose names and labels dashboards and alerts rely on.

use jiff::Timestamp;
use muster_messages::sample::{Reason, Usage, Via};

use super::*;

const NODE_LABELS: &str = r#"cluster="prod",site="shop",node="edge-1""#;

fn facts() -> Facts {
    let conditions = [
        ("Ready", Some(true)),
        ("DiskPressure", Some(false)),
        ("MemoryPressure", None),
        ("KernelDeadlock", Some(true)),
    ];
    let mut facts = Facts {
        kubelet_version: "v1.34.3".to_owned(),
        connected: true,
        conditions: conditions
            .map(|(name, status)| (name.to_owned(), status))
            .into(),
        ..Facts::default()
    };
    facts.capacity.cpu = Some(4.0);
    facts.allocatable.cpu = Some(3.5);
    facts
}

fn reading() -> Reading {
    let usage = Usage {
        used: Resources {
            cpu: Ok(0.5),
            memory: Ok(1024.0),
            pods: Ok(7.0),
            disk: Err(Reason::Stale),
        },
        memory_free: None,
        disk_capacity: None,
        disk_free: None,
    };
    Reading {
        via: Via::Direct,
        time: Timestamp::from_second(100).unwrap(),
        seconds: 0.25,
        certificate_expires: Some(Timestamp::from_second(900).unwrap()),
        outcome: Ok(usage),
    }
}

/// Returns the lines of a page that are not comments, with `NODE` for the node's own labels.
fn series(page: Page) -> Vec<String> {
    String::from(page)
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.replace(NODE_LABELS, "NODE"))
        .collect()
}

fn node_series(facts: Option<&Facts>, reading: Option<&Reading>) -> Vec<String> {
    let mut page = Page::default();
    page.nodes(&[Node::new(["prod", "shop", "edge-1"], facts, reading)]);
    series(page)
}

#[test]
fn a_node_has_a_series_for_each_known_figure() {
    let expected = [
        r#"muster_node_info{NODE,kubelet_version="v1.34.3",primary="false"} 1"#,
        "muster_node_ready{NODE} 1",
        "muster_node_connected{NODE} 1",
        "muster_node_schedulable{NODE} 0",
        r#"muster_node_condition{NODE,condition="DiskPressure"} 0"#,
        "muster_node_cpu_capacity_cores{NODE} 4",
        "muster_node_cpu_allocatable_cores{NODE} 3.5",
        "muster_node_cpu_used_cores{NODE} 0.5",
        "muster_node_cpu_available_cores{NODE} 3",
        "muster_node_memory_used_bytes{NODE} 1024",
        "muster_node_pods_used{NODE} 7",
        r#"muster_node_usage_unknown{NODE,resource="disk",reason="stale"} 1"#,
        r#"muster_node_scrape_up{NODE,via="direct"} 1"#,
        "muster_node_scrape_duration_seconds{NODE} 0.25",
        "muster_node_scrape_timestamp_seconds{NODE} 100",
        "muster_node_certificate_expiry_timestamp_seconds{NODE} 900",
    ];
    assert_eq!(node_series(Some(&facts()), Some(&reading())), expected);
}

#[test]
fn a_node_of_which_nothing_is_known_has_no_series() {
    assert_eq!(node_series(None, None), Vec::<String>::new());
}

#[test]
fn a_cluster_has_a_series_for_each_known_figure() {
    let healthy = ClusterSample {
        is_up: true,
        pending_csrs: Some(2),
        certificates: [("ca".to_owned(), Timestamp::from_second(900).unwrap())].into(),
    };
    let down = ClusterSample {
        is_up: false,
        pending_csrs: None,
        certificates: [].into(),
    };
    let mut page = Page::default();
    page.clusters(&[("a", &healthy), ("b", &down)]);

    let expected = [
        r#"muster_cluster_up{cluster="a"} 1"#,
        r#"muster_cluster_up{cluster="b"} 0"#,
        r#"muster_cluster_pending_csrs{cluster="a"} 2"#,
        r#"muster_cluster_certificate_expiry_timestamp_seconds{cluster="a",certificate="ca"} 900"#,
    ];
    assert_eq!(series(page), expected);
}
