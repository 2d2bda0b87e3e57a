//! `muster nodes`, with stand-ins for kubelets.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{SUMMARY, StandIns, named};
use crate::support::{
    Cluster, DEAD_ADDRESS, Fleet, Muster, assert_has, eventually, public_path, sh,
};

fn add_test_label(node: &mut Value, test: &str) {
    node["metadata"]["labels"]["test"] = test.into();
}

/// A kubelet's summary and its Node's status, with the figures that Muster must derive from them.
struct Capture {
    node: String,
    summary: String,
    status: Value,
    /// The capacity and the available amount of CPU, memory and pods, as `-o kurl` has them.
    kurl: [f64; 6],
    /// The millicores and MiB in use, as `kubectl top` rounds them.
    top: [f64; 2],
}

/// Serves a capture from a stand-in, and checks both JSON forms of `muster nodes`.
fn assert_known_figures(cluster: &Cluster, capture: &Capture) {
    let name = &capture.node;
    let mut stand_ins = StandIns::new();
    let node = stand_ins.add(name, Some((200, &capture.summary)));
    add_test_label(node, name);
    for part in ["capacity", "allocatable"] {
        node["status"][part] = capture.status[part].clone();
    }
    stand_ins.start(cluster);

    let muster = Muster::on(cluster);
    let show = |format: &str| {
        let run = muster.run(&format!("nodes -l test={name} -o {format}"));
        named(&run.exits(0).json(), name).clone()
    };
    let kurl = show("kurl");
    let figures = ["cpu", "memory", "pods"]
        .map(|resource| ["capacity", "available"].map(|part| &kurl[resource][part]));
    for (figure, expected) in figures.as_flattened().iter().zip(capture.kurl) {
        assert!((figure.as_f64().unwrap() - expected).abs() < 1e-6, "{kurl}");
    }

    let node = show("json");
    let millicores = (node["cpu"]["used"].as_f64().unwrap() * 1000.0).ceil();
    let mebibytes = (node["memory"]["used"].as_f64().unwrap() / 1048576.0).floor();
    assert_eq!([millicores, mebibytes], capture.top);
}

#[test]
fn a_full_summary_gives_the_nodes_figures_and_not_those_of_its_containers() {
    needs_lab!();
    let capture = Capture {
        node: "full-summary".to_owned(),
        summary: include_str!("summary.json").to_owned(),
        status: json!({
            "capacity": {"cpu": "6", "memory": "12582912Ki", "pods": "64"},
            "allocatable": {"cpu": "5900m", "memory": "12480512Ki", "pods": "64"},
        }),
        kurl: [6.0, 5.2495, 12.0, 9.5, 64.0, 62.0],
        top: [751.0, 2560.0],
    };
    assert_known_figures(&Cluster::shared("stats"), &capture);
}

#[test]
fn captures_of_real_kubelets_give_their_known_figures() {
    needs_lab!();
    let cluster = Cluster::shared("stats");
    let expected = [
        (
            "31",
            [10.0, 9.498115212, 15.353062, 14.520168, 110.0, 93.0],
            [502.0, 852.0],
        ),
        (
            "34",
            [10.0, 9.355632004, 15.598728, 14.761986, 110.0, 92.0],
            [645.0, 856.0],
        ),
    ];
    for (minor, kurl, top) in expected {
        let Some(summary_file) = public_path(&format!("stats/nri-1_{minor}-summary.json")) else {
            continue;
        };
        let Some(node_file) = public_path(&format!("stats/nri-1_{minor}-nodes.yaml")) else {
            continue;
        };

        // The stand-in puts the current time in place of @TIME@.
        let summary = sh(&format!(
            r#"sed 's/@//g; s/"time": "[^"]*"/"time": "@TIME@"/' {}"#,
            summary_file.display()
        ));
        let node = cluster.kubectl(&format!(
            "create --dry-run=client -o json -f {}",
            node_file.display()
        ));
        let capture = Capture {
            node: format!("datagen-1-{minor}"),
            summary,
            status: serde_json::from_str::<Value>(&node).unwrap()["status"].take(),
            kurl,
            top,
        };
        assert_known_figures(&cluster, &capture);
    }
}

#[test]
fn no_bad_node_fails_the_list_and_each_says_why_it_is_unknown() {
    needs_lab!();
    let cluster = Cluster::own("stats-list");
    let mut stand_ins = StandIns::new();
    let changed = |from: &str, to: &str| SUMMARY.replace(from, to);
    let troubled = [
        (
            "refusing",
            403,
            "Forbidden (user=x)".to_owned(),
            "forbidden",
        ),
        (
            "erring",
            500,
            r#"{"message": "no\u001b[2J"}"#.to_owned(),
            "bad_reply",
        ),
        (
            "json-error",
            200,
            r#"{"error": "oops"}"#.to_owned(),
            "bad_reply",
        ),
        ("impostor", 200, changed("@NAME@", "other"), "wrong_node"),
        (
            "frozen",
            200,
            changed("@TIME@", "2020-01-01T00:00:00Z"),
            "stale",
        ),
        (
            "boasting",
            200,
            changed("250000000", "99000000000"),
            "impossible",
        ),
        ("starting", 200, changed("250000000", "0"), "missing"),
    ];

    for (name, status, text, _) in &troubled {
        stand_ins.add(name, Some((*status, text)));
    }
    // These labels make the list long enough to need several pages.
    for number in 0..150 {
        let labels = &mut stand_ins.add(&format!("silent-{number}"), None)["metadata"]["labels"];
        labels["silent"] = "x".repeat(63).into();
        for label in 0..30 {
            labels[format!("l{label}")] = "y".repeat(63).into();
        }
    }
    let good = stand_ins.add("well", Some((200, SUMMARY)));
    good["metadata"]["labels"] = json!({"z": "1", "a": ""});
    good["status"]["addresses"] = json!([
        {"type": "InternalIP", "address": "127.0.0.9"},
        {"type": "ExternalIP", "address": "10.77.0.1"},
    ]);
    let dropped = json!([
        {"type": "InternalIP", "address": DEAD_ADDRESS},
        {"type": "InternalIP", "address": "10.77.0.1"},
    ]);
    stand_ins.add("two-homed", Some((200, SUMMARY)))["status"]["addresses"] = dropped;
    stand_ins.add(
        "overloaded",
        Some((200, &changed("250000000", "4100000000"))),
    );
    let lost = stand_ins.add("lost-primary", None);
    lost["metadata"]["labels"] = json!({"node-role.kubernetes.io/master": ""});
    lost["spec"] = json!({"unschedulable": true});
    lost["status"] = json!({
        "conditions": [
            {"type": "Ready", "status": "Unknown"},
            {"type": "DiskPressure", "status": "Unknown"},
        ],
    });
    let mut worker = lost.clone();
    worker["metadata"] = json!({"name": "lost-worker"});
    stand_ins.nodes.push(worker);
    stand_ins.start(&cluster);
    let add_pod = |name: &str, node: &str| {
        let overrides = json!({"spec": {"nodeName": node}});
        cluster.kubectl(&format!(
            "run {name} --image none --overrides '{overrides}'"
        ));
    };
    for name in ["p0", "p1", "p2"] {
        add_pod(name, "well");
    }
    cluster.patch(
        "pod p0 --subresource status",
        &json!({"status": {"phase": "Succeeded"}}),
    );
    add_pod("p3", "frozen");

    let muster = Muster::on(&cluster);
    let list = muster
        .run("nodes --stats-via direct --timeout 20s -o json")
        .exits(0)
        .json();
    assert_eq!(
        list["nodes"].as_array().unwrap().len(),
        stand_ins.nodes.len()
    );
    for (name, .., reason) in troubled
        .iter()
        .chain(&[("silent-99", 0, String::new(), "timeout")])
    {
        let cpu = &named(&list, name)["cpu"];
        assert_eq!(cpu["unknown"]["reason"], json!(reason), "{name}");
        assert_eq!(cpu["used"], json!(null), "{name}");
        assert_eq!(cpu["available"], json!(null), "{name}");
    }
    assert_eq!(stand_ins.requests_to("silent-99").len(), 1);
    assert_eq!(named(&list, "starting")["memory"]["used"], 1073741824.0);
    assert_eq!(
        named(&list, "well")["cpu"],
        json!({"capacity": 4.0, "allocatable": 3.5, "used": 0.25, "available": 3.25, "free": 3.75})
    );
    assert_eq!(named(&list, "two-homed")["cpu"]["used"], 0.25);
    assert_eq!(named(&list, "overloaded")["cpu"]["available"], 0.0);
    assert_eq!(named(&list, "well")["pods"]["used"], 2.0);
    assert_eq!(named(&list, "refusing")["pods"]["used"], 0.0);
    assert_eq!(named(&list, "lost-primary")["canDelete"], false);
    assert_eq!(named(&list, "lost-worker")["canDelete"], true);

    let kurl = |selector: &str| {
        muster
            .run(&format!("nodes -o kurl -l '{selector}'"))
            .exits(0)
    };
    let well = json!({
        "name": "well",
        "isConnected": true,
        "isReady": true,
        "isPrimaryNode": false,
        "canDelete": false,
        "kubeletVersion": "",
        "cpu": {"capacity": 4.0, "available": 3.75},
        "memory": {"capacity": 8.0, "available": 7.0},
        "pods": {"capacity": 110.0, "available": 107.0},
        "labels": ["a:", "z:1"],
        "conditions": {
            "memoryPressure": false,
            "diskPressure": false,
            "pidPressure": false,
            "ready": true,
        },
    });
    add_pod("p4", "well");
    assert_eq!(
        kurl("z in (1)").json(),
        json!({"nodes": [well], "ha": false, "isKurlEnabled": false})
    );

    cluster.kubectl(
        "-n kube-system create configmap kurl-config --from-literal=ha=T \
         --from-literal=bootstrap_token=marker",
    );
    assert_eq!(
        kurl("none").json(),
        json!({"nodes": [], "ha": true, "isKurlEnabled": true})
    );

    cluster.kubectl(r#"-n kube-system patch configmap kurl-config -p '{"data": {"ha": "yes"}}'"#);
    let lost = kurl("node-role.kubernetes.io/master");
    assert_has(&lost.stderr, "HA is unknown");
    let node = &lost.json()["nodes"][0];
    assert!(lost.json()["ha"].is_null());
    assert!(node["cpu"]["available"].is_null());
    assert!(node["conditions"]["diskPressure"].is_null());
    assert_eq!(node["isConnected"], false);
    assert_eq!(node["isPrimaryNode"], true);
    assert!(!lost.text().contains("marker"));

    let table = muster
        .run("nodes -l '!silent' --sort cpu --stats-via direct")
        .exits(0)
        .stdout;
    assert!(
        table.lines().nth(1).unwrap().starts_with("overloaded"),
        "{table}"
    );
    assert!(!table.contains('\x1b'), "{table}");
    for words in [
        "████████ 117% 4.1/3.5",
        "Disconnected,Cordoned,Deletable",
        "refusing: cpu, memory, disk unknown: direct: 403",
    ] {
        assert_has(&table, words);
    }
}

#[test]
fn a_plain_client_asks_or_submits_and_a_watch_follows() {
    needs_lab!();
    let cluster = Cluster::shared("stats");
    let fleet = Fleet::start();
    let mut stand_ins = StandIns::new();
    add_test_label(stand_ins.add("asked", Some((200, SUMMARY))), "asked");
    stand_ins.start(&cluster);
    let _agent = fleet.agent(&format!(
        "--role cluster --stats-interval 10m --kubeconfig {}",
        cluster.kubeconfig
    ));
    let reply = fleet.python_request("nodes", "selector: test=asked");
    assert_eq!(named(&reply["body"], "asked")["cpu"]["used"], 0.25);

    let submitted = Fleet::python_client(
        &fleet.url,
        &[
            "run",
            "{apiVersion: muster/v1, kind: Nodes, selector: test=asked}",
        ],
    );
    assert_eq!(
        submitted["status"]["tasks"][0]["list"]["nodes"][0]["cpu"],
        reply["body"]["nodes"][0]["cpu"]
    );

    let user = fleet.user();
    let watch = user.start("nodes -l test=asked --watch");
    eventually("the first table is shown", || {
        watch.stdout().contains("1 node,")
    });
    cluster.kubectl("cordon asked");
    eventually("the change is shown", || {
        watch.stdout().contains("Cordoned")
    });
    watch.signal(Signal::INT).exits(130);
    assert_eq!(stand_ins.requests_to("asked").len(), 1);
    user.run("nodes --stats-via proxy")
        .exits(2)
        .stderr_has("to the cluster agent instead");
    user.run("nodes --timeout 1m")
        .exits(2)
        .stderr_has("at most 20s");
}
