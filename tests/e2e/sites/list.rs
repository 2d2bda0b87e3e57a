//! What the list says, through restarts and with several coordinators.

use muster_messages::fleet::NodeObject;
use muster_messages::job::Feature;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{overview, rows};
use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, Muster, assert_has, eventually};

fn node(site: &str, is_ready: bool) -> NodeObject {
    let labels = json!({"muster/site": site});
    serde_json::from_value(json!({"ready": is_ready, "labels": labels})).unwrap()
}

#[test]
fn an_offline_site_outlives_its_coordinator_and_another_one_agrees() {
    let mut fleet = Fleet::start();
    let user = fleet.user();
    let _old_agent = ScriptedAgent::site("dated")
        .features(&Vec::from_iter(Feature::of_first_release()))
        .start(&fleet);
    for name in ["box-100", "box-200"] {
        ScriptedAgent::site("shop").name(name).start(&fleet).stop();
    }
    user.run("hostkeys 192.0.2.1 --site planned --detach")
        .exits(0);
    user.run("join 192.0.2.1 --site typo --dry-run --detach")
        .exits(0);

    let expected = [
        "dated online 0/0 agent-version",
        "planned never-seen 0/0 never-seen",
        "shop offline 0/0 offline",
    ];
    eventually("the sites are stored", || {
        overview(&user, "--unhealthy") == expected
    });

    user.run("sites set 'sh*' --time-zone asia/tokyo --window 'sat 22:00-4:00'")
        .exits(0)
        .stdout_has("changed 1 site: shop");
    let before = rows(&user, "--site shop").remove(0);
    assert_eq!(before["agent"], "box-200");
    assert_eq!(before["timeZone"], "Asia/Tokyo");
    assert_eq!(before["window"], "Sat 22:00-04:00");

    fleet.coordinator.take().unwrap().signal(Signal::TERM);
    let coordinators = [fleet.start_coordinator(), fleet.start_coordinator()];
    assert_eq!(overview(&user, ""), expected);
    assert_eq!(rows(&user, "--site shop")[0]["agent"], "box-200");
    let agents = fleet.api().list("agents");
    let of_shop: Vec<_> = agents.iter().filter(|row| row["name"] == "shop").collect();
    assert_eq!(of_shop.len(), 1, "{agents:?}");
    assert!(of_shop[0]["online"] == false && of_shop[0]["sealingKey"].is_string());
    user.run("doctor").stdout_has("muster sites retire shop");

    let offline = r#"muster_agents_online{role="site",site="shop"} 0"#;
    for coordinator in &coordinators {
        coordinator.wait_for_metric(offline);
    }
    user.run("sites retire shop").exits(0);
    for coordinator in &coordinators {
        let page = coordinator.wait_for_metric(r#"{site="shop",state="retired"} 1"#);
        assert!(!page.contains(offline));
    }
    for command in ["agents", "doctor"] {
        assert!(!user.run(command).stdout.contains("shop"), "{command}");
    }
}

#[test]
fn nodes_are_counted_in_all_clusters_and_are_unknown_without_their_agent() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let user = fleet.user();
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("shop").start(&fleet);
    let hosts = json!({"value": ["till-1", "till-2"], "at": "2020-01-01T00:00Z"});
    api.expect_ok(
        "register",
        json!({"sites": [{"site": "shop", "hosts": hosts}]}),
    );

    let job = api.submit(
        "{apiVersion: muster/v1, kind: Join, hosts: [{name: till-1, address: a, site: shop}]}",
    );
    site.next_task().succeed();
    cluster.next_task().succeed();
    api.wait_for_end(&job);
    cluster.put_node("till-1", node("shop", true));
    cluster.put_node("kiosk", node("shop", false));
    cluster.put_node("sign", node("labeled", true));

    let expected = [
        "labeled never-seen 1/1",
        "shop online 1/3 nodes-not-ready hosts-not-joined",
    ];
    assert_eq!(overview(&user, ""), expected);
    let unhealthy = user.run("sites --unhealthy").exits(0);
    unhealthy.stdout_has("not Ready: kiosk; not joined: till-2");
    unhealthy.stderr_has("`muster sites set shop --forget-unjoined`");
    user.run("sites set shop labeled --forget-unjoined")
        .exits(0);

    cluster.stop();
    let shop = rows(&user, "--site shop").remove(0);
    assert_eq!((&shop["nodes"], &shop["unknown"]), (&json!(1), &json!(1)));
    let why = &shop["problems"][0];
    assert_eq!(why["nodes"], json!(["till-1"]));
    assert_has(&why.to_string(), "cluster default has no agent online");
}

#[test]
fn a_long_list_has_each_site_once_and_a_pattern_changes_them_all() {
    let fleet = Fleet::start();
    let user = fleet.user();
    let names: Vec<_> = (0..510).map(|number| format!("shop-{number:03}")).collect();
    let sites: Vec<_> = names.iter().map(|name| json!({"site": name})).collect();
    user.write("sites.json", &json!({"sites": sites}).to_string());
    user.run("sites import sites.json").exits(0);

    let retire = "sites retire 'shop-*,!shop-007'";
    user.run(retire).exits(2).stderr_has("--yes to retire 509");
    user.run(&format!("{retire} --yes")).exits(0);

    let listed: Vec<Value> = rows(&user, "")
        .iter()
        .map(|row| row["site"].clone())
        .collect();
    assert_eq!(listed, names);
    let in_use = overview(&user, "--unhealthy");
    assert_eq!(in_use, ["shop-007 never-seen 0/0 never-seen"]);

    for (command, error) in [
        ("retire shop-001 shpo-002", "no site matches shpo-002"),
        ("set shop-001", "say what to change"),
        ("set shop-001 --time-zone CEST", "an IANA name"),
        ("set shop-001 --window 1-5", "HH:MM"),
    ] {
        user.run(&format!("sites {command}"))
            .exits(2)
            .stderr_has(error);
    }
    let refusal = fleet.api().request("site", "{sites: [a], retired: true}");
    assert_eq!(refusal["error"]["code"], "request.not_found");
}

#[test]
fn an_embedded_command_lists_its_sites_without_a_cluster_and_leaves_no_alert() {
    let user = Muster::new();
    assert_eq!(overview(&user, ""), [""; 0]);

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = closed.local_addr().unwrap();
    drop(closed);
    user.run(&format!("hostkeys {address} --site attic"))
        .exits(1);
    assert_eq!(overview(&user, ""), ["attic online 0/0"]);

    let up = user.start("up --role site --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0");
    let up = up.wait_for_log("ready");
    let page = up.wait_for_metric(r#"muster_site_state{site="default",state="online"} 1"#);
    assert!(!page.contains("attic"), "{page}");
    up.signal(Signal::TERM).exits(0);
    eventually("the service's own site is offline", || {
        overview(&user, "--unhealthy") == ["default offline 0/0 offline"]
    });
}
