//! The service's metrics, in a real Prometheus.

use rustix::process::Signal;
use serde_json::Value;

use super::{SUMMARY, StandIns, assert_promtool_passes, value_in};
use crate::support::{
    Cluster, DEAD_ADDRESS, Fleet, Host, Prometheus, assert_has, eventually, repository, sh,
};

#[test]
fn the_rules_pass_their_tests() {
    needs_lab!();
    assert_has(
        &sh(&format!(
            "promtool test rules {}/deploy/prometheus/rules.test.yaml",
            repository().display()
        )),
        "SUCCESS",
    );
}

#[test]
fn with_two_coordinators_every_query_of_the_dashboard_has_data_and_counts_once() {
    needs_lab!();
    let cluster = Cluster::own("charted");
    let host = Host::new("charted");
    let fleet = Fleet::start();
    let first = fleet.coordinator.as_ref().unwrap();
    let second = fleet.start_coordinator();
    let (agent, _home) = fleet.agent(&format!(
        "--role cluster --stats-interval 1s --kubeconfig {}",
        cluster.kubeconfig
    ));
    let (site_agent, _site_home) = fleet.site_agent("shop-1", "--log-format json");
    let prometheus = Prometheus::scraping(&[first, &second, &agent], "");

    eventually("the counters have been seen at zero", || {
        prometheus
            .values("count by (instance) (muster_tasks_total)")
            .len()
            == 2
    });

    let user = fleet.user();
    let job = |hosts: &str| {
        user.write(
            "job.yaml",
            &format!("{{apiVersion: muster/v1, kind: Join, approveCsrs: true, hosts: [{hosts}]}}"),
        )
    };
    job(&format!(
        "{{address: {}, user: root, site: shop-1}}, {{address: 10.77.0.1, port: 1, site: shop-1}}",
        host.address
    ));
    user.run("submit -f job.yaml").exits(1);
    job(&format!("{{address: {DEAD_ADDRESS}, site: shop-2}}"));
    user.run("submit -f job.yaml --detach").exits(0);

    let dashboard = std::fs::read_to_string(repository().join("deploy/grafana/dashboard.json"))
        .unwrap()
        .replace("$cluster", ".*")
        .replace("$site", ".*")
        .replace("$node", "charted")
        .replace("$__range", "1h");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|panel| panel["targets"].as_array())
        .flatten();
    let queries: Vec<_> = targets
        .map(|target| target["expr"].as_str().unwrap())
        .collect();
    assert!(queries.len() > 20);

    for query in &queries {
        eventually(&format!("{query} has data"), || {
            prometheus
                .values(query)
                .iter()
                .any(|value| value.is_finite())
        });
    }
    for (query, value) in [
        (
            r#"count(muster_node_ready{site="shop-1",node="charted"})"#,
            2.0,
        ),
        (queries[0], 1.0),
        (
            r#"sum(muster_tasks_total{kind="Join",outcome="succeeded"})"#,
            1.0,
        ),
        (r#"sum(muster_failures_total{code="ssh.unreachable"})"#, 1.0),
        ("sum(muster_jobs_total)", 1.0),
        (
            r#"sum(muster_step_duration_seconds_count{step="join"})"#,
            1.0,
        ),
        (r#"max(muster_queue_depth{site="shop-2"})"#, 1.0),
        (
            "count(muster_node_certificate_expiry_timestamp_seconds > time())",
            2.0,
        ),
    ] {
        eventually(&format!("{query} is {value}"), || {
            prometheus.values(query) == [value]
        });
    }
    let rules = sh(&format!(
        "grep -ohE '[ (]muster_[a-z_]+' {}/deploy/prometheus/rules.yaml | tr -d ' ('",
        repository().display()
    ));
    // This fleet has no job that could stall, and no credentials.
    let absent = [
        "muster_agent_credential_expiry_timestamp_seconds",
        "muster_job_idle_seconds",
        "muster_site_credential_expiry_timestamp_seconds",
    ];
    for name in rules.lines().filter(|name| !absent.contains(name)) {
        first.wait_for_metric(&format!("\n{name}{{"));
    }
    for process in [first, &agent, &site_agent] {
        assert_promtool_passes(&process.metrics());
        assert_eq!(
            sh(&format!(
                "curl -fsS http://{}/{{healthz,readyz}} | xargs",
                process.metrics_address()
            )),
            "ok ok"
        );
    }

    let log = site_agent.signal(Signal::TERM).exits(0).stderr;
    for line in log.lines() {
        let entry: Value = serde_json::from_str(line).expect(line);
        assert!(entry["message"].is_string(), "{line}");
    }
    first.wait_for_metric(r#"muster_agents_online{role="site",site="shop-1"} 0"#);

    let readiness = format!(
        "curl -s -o /dev/null -w %{{http_code}} http://{}/readyz",
        agent.metrics_address()
    );
    drop(fleet);
    eventually("the agent is not ready without NATS", || {
        sh(&readiness) == "503"
    });
}

#[test]
fn agents_share_the_nodes_take_over_from_each_other_and_forget_a_removed_one() {
    needs_lab!();
    const INTERVAL: f64 = 2.0;
    let cluster = Cluster::own("shared-out");
    let fleet = Fleet::start();
    let mut stand_ins = StandIns::new();
    let names: Vec<_> = (0..24).map(|number| format!("n{number}")).collect();
    for name in &names {
        stand_ins.add(name, Some((200, SUMMARY)));
    }
    stand_ins.start(&cluster);
    let flags = format!(
        "--stats-interval {INTERVAL}s --kubeconfig {}",
        cluster.kubeconfig
    );
    let [(one, _one_home), (two, _two_home)] =
        ["one", "two"].map(|name| fleet.agent(&format!("--role cluster --name {name} {flags}")));
    let coordinator = fleet.coordinator.as_ref().unwrap();
    let rounds = |least: usize| {
        eventually("every node is read", || {
            names
                .iter()
                .all(|name| stand_ins.requests_to(name).len() >= least)
        })
    };

    rounds(4);
    for agent in [&one, &two] {
        let series = r#"muster_agent_scrapes_total{outcome="ok",via="direct"}"#;
        eventually("each agent has read a node", || {
            value_in(&agent.wait_for_metric(series), series) > 0.0
        });
    }
    for times in names.iter().map(|name| stand_ins.requests_to(name)) {
        let intervals = (times[times.len() - 1] - times[0]) / INTERVAL;
        assert!(times.len() as f64 <= intervals + 2.0, "{times:?}");
    }

    let kubelet = format!("https://10.77.0.1:{}", stand_ins.kubelets[0]["port"]);
    let (own, _own_home) = fleet.agent(&format!(
        "--role node --node n0 --kubelet {kubelet} {flags}"
    ));
    coordinator.wait_for_metric(r#"node="n0",via="node"} 1"#);
    let by_cluster_role = || {
        stand_ins.requests_to("n0").len() as f64
            - value_in(&own.metrics(), "muster_agent_scrapes_total")
    };
    let before = by_cluster_role();
    rounds(stand_ins.requests_to("n1").len() + 4);
    assert!(by_cluster_role() <= before + 2.0);

    own.signal(Signal::KILL);
    two.signal(Signal::KILL);
    let _ghost = fleet.agent(&format!(
        "--role node --node n23 --kubelet https://10.77.0.1:{} {flags}",
        stand_ins.kubelets[23]["port"]
    ));
    cluster.kubectl("delete node n23; kubectl label node n1 muster/site=shop-9");
    coordinator.wait_for_metric(r#"muster_node_ready{cluster="default",site="shop-9",node="n1"}"#);
    coordinator.wait_for_metric(r#"node="n0",via="direct"} 1"#);
    eventually("the removed node's series are gone", || {
        !coordinator.metrics().contains("n23")
    });
    eventually("one agent reads the rest", || {
        coordinator.metrics().matches(r#"via="direct"} 1"#).count() == 23
    });
    let seen: Vec<_> = names
        .iter()
        .map(|name| stand_ins.requests_to(name).len())
        .collect();
    eventually("it goes on", || {
        names[..23]
            .iter()
            .zip(&seen)
            .all(|(name, seen)| stand_ins.requests_to(name).len() > *seen)
    });
}
