//! Each route to a real kubelet.

use serde_json::Value;

use super::{assert_promtool_passes, find_node, value_in};
use crate::support::{
    Cluster, Fleet, Host, Muster, Process, assert_has, eventually, keadm_release, lab_file, sh,
};

/// Asserts that Muster reports the CPU, memory and disk figures of the kubelet's summary.
///
/// Figures move, so it is enough that one pair of readings agrees. The kubelet renews its own only
/// every few seconds.
#[track_caller]
fn assert_agrees(summary: impl Fn() -> String, ours: impl Fn() -> Option<[f64; 3]>) {
    eventually("Muster's figures are the kubelet's", || {
        let ours = ours();
        let summary = serde_json::from_str::<Value>(&summary()).unwrap();
        let theirs = [
            "/cpu/usageNanoCores",
            "/memory/workingSetBytes",
            "/fs/capacityBytes",
        ]
        .map(|at| summary["node"].pointer(at).and_then(Value::as_f64));
        // The top cgroup is read again for each request.
        let is_near = |index: usize, share: f64| {
            ours.zip(theirs[index])
                .is_some_and(|(ours, theirs)| (ours[index] - theirs).abs() <= theirs * share)
        };
        is_near(0, 0.25) && is_near(1, 0.02) && is_near(2, 0.0)
    });
}

/// Returns the figures that `muster nodes` shows for a node, if they came by the route `via`.
fn in_list(muster: &Muster, flags: &str, name: &str, via: &str) -> Option<[f64; 3]> {
    let list = muster
        .run(&format!(
            "nodes -o json -l kubernetes.io/hostname={name} {flags}"
        ))
        .exits(0)
        .json();
    let node = find_node(&list, name)?;
    if node["via"] != via {
        return None;
    }
    Some([
        node["cpu"]["used"].as_f64()? * 1e9,
        node["memory"]["used"].as_f64()?,
        node["disk"]["capacity"].as_f64()?,
    ])
}

/// Runs the node role on the host itself.
fn node_agent(fleet: &Fleet, host: &Host, flags: &str) -> Process {
    let program = fleet.user().program;
    let root = lab_file(&format!("hosts/{}/root", host.name));
    sh(&format!("cp {} {root}/usr/local/bin/", program.display()));
    let agent = format!(
        "muster agent --role node --stats-interval 1s --nats {} {flags}",
        fleet.url
    );
    Process::start(&mut fleet.user().shell(&format!(
        "MUSTER_LAB={} exec lab on {} {agent}",
        lab_file(""),
        host.name
    )))
    .wait_for_log("ready")
}

#[test]
fn every_route_gives_the_kubelets_own_figures() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("measured");
    let muster = Muster::on(&cluster);

    muster
        .join(&format!("{} --approve-csrs", host.arg()))
        .exits(0);
    let summary = || cluster.kubectl("get --raw /api/v1/nodes/measured/proxy/stats/summary");
    assert_agrees(summary, || in_list(&muster, "", "measured", "direct"));
    assert_agrees(summary, || {
        in_list(&muster, "--stats-via proxy", "measured", "proxy")
    });

    let reader = cluster.unprivileged("stats-reader", &muster.path(""));
    let allow = |verbs: &str, resource: &str| {
        let name = resource.replace('/', "-");
        cluster.kubectl(&format!(
            "create clusterrole read-{name} --verb {verbs} --resource {resource}
             kubectl create clusterrolebinding read-{name} --clusterrole read-{name} \
               --serviceaccount default:stats-reader"
        ))
    };
    allow("list,watch", "nodes");
    let with_token = Muster::on(&reader);
    let refused = with_token
        .run("nodes -l kubernetes.io/hostname=measured")
        .exits(0)
        .text();
    for words in [
        "grant get on nodes/stats",
        "grant get on nodes/proxy",
        "only pods that have started",
    ] {
        assert_has(&refused, words);
    }
    allow("get", "nodes/stats");
    assert_agrees(summary, || in_list(&with_token, "", "measured", "direct"));

    let fleet = Fleet::start();
    host.write(
        "/root/kubeconfig",
        &std::fs::read_to_string(&reader.kubeconfig).unwrap(),
    );
    let _cluster_agent = fleet.agent(&format!(
        "--role cluster --stats-via off --kubeconfig {}",
        cluster.kubeconfig
    ));
    let _node_agent = node_agent(&fleet, &host, "--kubeconfig /root/kubeconfig");
    assert_agrees(summary, || in_list(&fleet.user(), "", "measured", "node"));
}

#[test]
fn a_self_signed_kubelet_is_read_by_proxy_and_is_trusted_only_on_request() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("self-signed");
    let muster = Muster::on(&cluster);

    host.write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--rotate-server-certificates=false",
    );
    muster.join(&host.arg()).exits(0);
    eventually("the proxy is taken", || {
        in_list(&muster, "", "self-signed", "proxy").is_some()
    });
    let direct = "nodes -o json -l kubernetes.io/hostname=self-signed --stats-via direct";
    assert_eq!(
        muster.run(direct).exits(0).json()["nodes"][0]["cpu"]["unknown"]["reason"],
        "tls"
    );

    let insecure = muster
        .run(&format!("{direct} --kubelet-insecure-tls"))
        .exits(0);
    assert!(insecure.json()["nodes"][0]["memory"]["used"].is_f64());
    assert_has(&insecure.stderr, "are not verified");

    let fleet = Fleet::start();
    host.write(
        "/root/kubeconfig",
        &std::fs::read_to_string(&cluster.kubeconfig).unwrap(),
    );
    let _agent = node_agent(
        &fleet,
        &host,
        "--kubeconfig /root/kubeconfig --kubelet-ca /var/lib/kubelet/pki/kubelet.crt",
    );
    fleet
        .coordinator
        .as_ref()
        .unwrap()
        .wait_for_metric(r#"node="self-signed",via="node"} 1"#);
}

#[test]
fn an_edge_node_reports_for_itself_with_no_api_server() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let host = Host::edge("reporting");
    let fleet = Fleet::start();

    Muster::on(&cluster)
        .join(&format!(
            "{} --keadm-from {}",
            host.arg(),
            release.path().display()
        ))
        .exits(0);
    let _agent = node_agent(&fleet, &host, "--cluster shops --site shop-1");
    let sample = || {
        Fleet::python_client(&fleet.url, &["next", "muster.v1.metrics.shops.reporting"])
            .as_str()
            .unwrap()
            .to_owned()
    };
    let figures = || {
        let text = sample();
        if !text.contains("muster_node_cpu_used_cores{") {
            return None;
        }
        let value = |name: &str| {
            value_in(
                &text,
                &format!(r#"muster_node_{name}{{cluster="shops",site="shop-1",node="reporting"}}"#),
            )
        };
        Some([
            value("cpu_used_cores") * 1e9,
            value("memory_used_bytes"),
            value("disk_capacity_bytes"),
        ])
    };
    assert_agrees(
        || {
            host.sh("curl -fsS --retry 20 --retry-all-errors \
                 --retry-delay 1 127.0.0.1:10350/stats/summary")
        },
        figures,
    );
    assert_promtool_passes(&sample());
}
