use serde_json::json;

use super::*;

/// Two joined tills with one address, a machine from user-data, and a Node that Muster does not manage.
fn fleet() -> Vec<FleetNode> {
    let joined = |name, site, ring| {
        let route = json!({"site": site, "address": "192.168.1.21"});
        json!({
            "name": name,
            "host": {"route": route, "method": "kubeadm", "machineId": name, "joined": true},
            "node": {"labels": {"ring": ring, "muster/site": "claimed-by-the-kubelet"}},
        })
    };
    let nodes = json!([
        {"name": "control", "node": {"labels": {"ring": "canary"}}},
        {"name": "kiosk", "node": {"labels": {"muster/site": "shop-2"}, "addresses": ["10.0.0.7"]}},
        joined("till-1", "shop-1", "canary"),
        joined("till-2", "shop-2", "stable"),
    ]);
    serde_json::from_value(nodes).unwrap()
}

/// Reads selectors such as `till-1 site=shop-* label=ring host=shop-1/10.0.0.7`.
fn selection(text: &str) -> NodeSelection {
    let mut selection = NodeSelection::default();
    for word in text.split_whitespace() {
        match word.split_once('=') {
            Some(("site", pattern)) => selection.site = pattern.parse().ok(),
            Some(("label", selector)) => selection.labels = selector.parse().ok(),
            Some((_, host)) => {
                let (site, host) = host.split_once('/').unwrap_or(("", host));
                let mut host: Host = host.parse().unwrap();
                host.settings.reach.site = site.parse().ok();
                selection.inventory.get_or_insert_default().push(host);
            }
            None => drop(selection.names.insert(word.parse().unwrap())),
        }
    }
    selection
}

fn targets(text: &str) -> String {
    match selection(text).targets(fleet()) {
        Ok(nodes) => display::first_few(nodes.iter().map(|it| &it.node.name), usize::MAX),
        Err(error) => error.message().to_string(),
    }
}

#[test]
fn selectors_intersect() {
    for (selectors, expected) in [
        ("", "control, kiosk, till-1, till-2"),
        ("site=shop-2", "kiosk, till-2"),
        ("site=!shop-2", "till-1"),
        ("label=ring=canary", "control, till-1"),
        ("label=ring site=shop-2", "till-2"),
        ("till-1 kiosk site=shop-*,!shop-1", "kiosk"),
        ("host=till-1=10.9.9.9 host=new=10.0.0.8", "till-1"),
        ("host=shop-2/192.168.1.21 host=10.0.0.7", "kiosk, till-2"),
        ("host=192.168.1.21 site=shop-1", "till-1"),
    ] {
        assert_eq!(targets(selectors), expected, "{selectors}");
    }
}

#[test]
fn a_likely_mistake_selects_nothing() {
    for (selectors, expected) in [
        ("till-9 till-1", "no node named till-9"),
        ("site=shop-*,!shop-01", "--site has shop-01,"),
        ("label=", "--selector is empty"),
        ("till-1 site=shop-2", "no node matches"),
        ("host=192.168.1.21", "no node matches"),
        ("host=shop-1/192.168.1.21:2222", "no node matches"),
    ] {
        let message = targets(selectors);
        assert!(message.contains(expected), "{selectors}: {message}");
    }
}

#[test]
fn a_list_may_be_empty() {
    let listed = selection("site=shop-9").filter(fleet());
    assert!(listed.is_ok_and(|nodes| nodes.is_empty()));
}

#[test]
fn the_inventory_says_how_to_reach_only_a_node_without_a_host_record() {
    let selection = selection("host=kiosk=pi@10.0.0.8 host=till-1=pi@10.0.0.9");
    let nodes = selection.targets(fleet()).ok().unwrap();
    let targets: Vec<_> = nodes.iter().map(SelectedNode::to_target).collect();

    let kiosk = json!({"name": "kiosk", "address": "10.0.0.8", "site": "shop-2", "user": "pi"});
    assert_eq!(json!(targets), json!([kiosk, {"name": "till-1"}]));
}

#[test]
fn a_plain_site_selects_from_an_inventory_with_sites_and_places_one_without() {
    let sites = |text| {
        let hosts = selection(text).inventory_hosts().ok().unwrap().into_iter();
        display::first_few(hosts.filter_map(|host| host.settings.reach.site), 9)
    };
    assert_eq!(sites("host=a/10.0.0.1 host=b/10.0.0.1 site=b"), "b");
    assert_eq!(sites("host=10.0.0.1 host=10.0.0.2 site=b"), "b, b");
}

#[test]
fn an_inventory_is_split_into_nodes_that_match_as_they_are_and_hosts_that_match_as_listed() {
    let inventory = "host=shop-9/till-1=10.9.9.9 host=shop-2/192.168.1.21 host=shop-2/new=10.0.0.8";
    for (selectors, expected) in [
        ("", "till-1, till-2; 10.0.0.8"),
        ("site=shop-1", "till-1; none"),
        ("site=shop-2", "till-2; 10.0.0.8"),
        ("label=ring=stable", "till-2; none"),
        ("new", "none; 10.0.0.8"),
    ] {
        let selection = selection(&format!("{inventory} {selectors}"));
        let (nodes, hosts) = selection.split_inventory(fleet()).unwrap();

        let nodes = display::first_few(nodes.iter().map(|it| &it.node.name), usize::MAX);
        let hosts = display::first_few(hosts.iter().map(|it| &it.address), usize::MAX);
        assert_eq!(format!("{nodes}; {hosts}"), expected, "{selectors}");
    }
}
