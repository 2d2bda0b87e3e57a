//! Sites behind real NAT, and the alerts of a real Prometheus.

use std::collections::BTreeMap;

use rustix::process::Signal;

use super::overview;
use crate::support::{
    Cluster, Deployment, Host, Prometheus, eventually, holder_of, lab, lab_file, repository, serve,
    sh,
};

/// Returns when each firing alert began, by its name, its site and its node.
fn firing(prometheus: &Prometheus) -> BTreeMap<String, String> {
    let query = r#"ALERTS_FOR_STATE and ignoring (alertstate) ALERTS{alertstate="firing"}"#;
    let mut alerts = BTreeMap::new();
    for series in prometheus.query(query) {
        let labels = ["alertname", "site", "node"].map(|name| series["metric"][name].as_str());
        let labels: Vec<_> = labels.into_iter().flatten().collect();
        alerts.insert(labels.join(" "), series["value"][1].to_string());
    }
    alerts
}

fn install_agent(deployment: &Deployment, site: &str, host: &Host) {
    let installer = deployment.file(&format!("sites/{site}"));
    let home = lab_file(&format!("hosts/{}/root/root/", host.name));
    sh(&format!("cp -r {installer} {home}"));
    host.sh(&format!("sh /root/{site}/install.sh"));
}

#[test]
#[ignore = "slow"]
fn each_kind_of_trouble_has_its_own_state_and_alert_also_after_a_restart() {
    needs_deployment!();
    let cluster = Cluster::own("alerting");
    let deployment = Deployment::start();
    let operator = deployment.operator();
    let hub = holder_of(&deployment.file("coordinator/coordinator.creds"));
    let coordinator = hub.start("coordinator").wait_for_log("ready");
    let agent = format!(
        "agent --stats-interval 1s --kubeconfig {}",
        cluster.kubeconfig
    );
    let _cluster_agent = serve(&deployment.enroll("--cluster prod"), &agent);

    let sheet = deployment.admin.write(
        "shops.csv",
        "site,name,ip,user\nopen,open-till,192.168.1.21,root\ncut,cut-till,192.168.1.21,root\n",
    );
    deployment.enroll(&format!("-i {sheet} --identity {}", lab_file("id")));
    deployment.enroll("--site planned");
    let closed_agent = serve(&deployment.enroll("--site closed --days 1"), "agent");
    lab(&["site", "open"]);
    lab(&["site", "cut"]);
    let open_box = Host::with_flags("open-box", &["--at", "open:2"]);
    let open_till = Host::with_flags("open-till", &["--at", "open:21"]);
    let cut_till = Host::with_flags("cut-till", &["--at", "cut:21"]);
    install_agent(&deployment, "open", &open_box);
    install_agent(&deployment, "cut", &cut_till);
    deployment.wait_for_agents(4);

    let join = format!("join -i {sheet} --accept-new-host-keys --approve-csrs");
    operator.run(&join).exits(0);
    let healthy = overview(&operator, "--site cut,open");
    assert_eq!(healthy, ["cut online 1/1", "open online 1/1"]);

    // The closed site has lost its agent, has a dead node, and its credential is about to expire.
    cluster.apply(
        "{apiVersion: v1, kind: Node, metadata: {name: closed-till, labels: {muster/site: closed}}}",
    );
    drop(closed_agent);
    operator.run("sites retire closed").exits(0);
    lab(&["link", "site:cut", "down"]);
    open_till.sh("systemctl stop kubelet");

    let rules = repository().join("deploy/prometheus/rules.yaml");
    let rules = sh(&format!("sed 's/for: .*m$/for: 5s/' {}", rules.display()));
    let prometheus = Prometheus::scraping(&[&coordinator], &rules);
    let sites = [
        "closed retired 0/1",
        "cut offline 0/1 offline nodes-not-ready",
        "open online 0/1 nodes-not-ready",
        "planned never-seen 0/0 never-seen",
    ];
    let alerts = [
        "MusterNodeNotReady open open-till",
        "MusterSiteNeverSeen planned",
        "MusterSiteOffline cut",
    ];
    eventually("the nodes are down", || overview(&operator, "") == sites);
    assert!(!cluster.is_ready("open-till") && !cluster.is_ready("cut-till"));
    eventually("exactly the right alerts fire", || {
        firing(&prometheus).keys().eq(alerts)
    });
    let before = firing(&prometheus);

    let address = coordinator.metrics_address();
    coordinator.signal(Signal::KILL);
    eventually("a scrape has failed", || prometheus.values("up") == [0.0]);
    let restart = format!("coordinator --metrics-listen {address}");
    let _coordinator = hub.start(&restart).wait_for_log("ready");
    assert_eq!(overview(&operator, ""), sites);
    eventually("a wrong alert has had time to fire", || {
        prometheus.values("min_over_time(up[10s])") == [1.0]
    });
    assert_eq!(firing(&prometheus), before);
}
