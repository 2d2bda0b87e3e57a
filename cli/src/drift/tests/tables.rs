use muster_messages::fleet::{FleetNode, SITE_LABEL};

use super::fixtures::{
    OFFLINE, differences, foreign, joined, object, plan, pruned, set_label, try_plan,
};
use crate::drift::Reason;

const HEADER: &str = "name,ip,site,labels,taints,version,groups\n";

/// Two sites that use the same two addresses.
fn fleet() -> Vec<FleetNode> {
    vec![
        joined("e1", "east", "10.0.0.1", "ring=a"),
        joined("e2", "east", "10.0.0.2", "ring=b"),
        joined("w1", "west", "10.0.0.1", "ring=a"),
        joined("w2", "west", "10.0.0.2", "ring=b"),
    ]
}

/// The rows of [`fleet`] without e2 and w2.
fn half() -> String {
    format!("{HEADER}e1,10.0.0.1,east,ring=a,,,tills\nw1,10.0.0.1,west,ring=a,,,etcd\n")
}

#[test]
fn each_change_to_a_row_is_one_difference() {
    let mut node = joined("n", "east", "10.0.0.1", "ring=a");
    set_label(&mut node, "theirs", "x");
    object(&mut node).taints = vec!["node.kubernetes.io/unreachable:NoExecute".parse().unwrap()];
    let fleet = [node];

    for (row, expected) in [
        ("n,10.0.0.1:22,east,ring=a theirs=x,,1.34", None),
        ("n,10.0.0.1,east,ring=a muster/site=other,,4.2", None),
        (
            "n,10.0.0.1,east,ring=a,node.kubernetes.io/not-ready:NoExecute",
            None,
        ),
        (",10.0.0.1,east,ring=a", None),
        ("n,10.0.0.1,east,ring=b", Some("n label ring set")),
        ("n,10.0.0.1,east", Some("n label ring remove")),
        (
            "n,10.0.0.1,east,ring=a,gpu:NoSchedule",
            Some("n taint gpu set"),
        ),
        ("n,10.0.0.1,west,ring=a", Some("n site recheck")),
        ("n,10.0.0.1,dark,ring=a", Some("n site manual")),
        ("n,10.0.0.9,east,ring=a", Some("n address recheck")),
        ("n,10.0.0.1:2222,east,ring=a", Some("n address recheck")),
        ("n,10.0.0.1,east,ring=a,,v1.35.0", Some("n version manual")),
    ] {
        let plan = plan(&format!("{HEADER}{row}"), &fleet, "");
        assert_eq!(differences(&plan), Vec::from_iter(expected), "{row}");
    }
}

#[test]
fn each_state_of_a_node_has_its_own_remedy() {
    let file = format!("{HEADER}n,10.0.0.1,east,ring=a\n");
    let after = |change: fn(&mut FleetNode)| {
        let mut node = joined("n", "east", "10.0.0.1", "ring=a");
        change(&mut node);
        differences(&plan(&file, &[node], "")).join("; ")
    };

    assert_eq!(after(|node| object(node).ready = false), "");
    assert_eq!(after(|node| node.host = None), "");
    assert_eq!(after(|node| node.node = None), "n missing join");
    assert_eq!(
        after(|node| node.host.as_mut().unwrap().joined = false),
        "n missing join"
    );
    assert_eq!(
        after(|node| set_label(node, SITE_LABEL, "west")),
        "n label muster/site set"
    );
    assert_eq!(
        after(|node| *node = foreign("n", "10.0.0.1")),
        "n missing join; n label ring set"
    );
}

#[test]
fn a_label_that_someone_has_taken_over_is_not_removed() {
    let mut node = joined("n", "east", "10.0.0.1", "ours=a taken=a");
    set_label(&mut node, "taken", "b");

    let plan = plan(&format!("{HEADER}n,10.0.0.1,east"), &[node], "");
    assert_eq!(differences(&plan), ["n label ours remove"]);
}

#[test]
fn only_musters_own_workers_in_online_sites_are_pruned() {
    let mut control_plane = joined("cp", "east", "10.0.0.3", "");
    object(&mut control_plane).control_plane = true;
    let mut labeled = foreign("labeled", "10.0.0.4");
    set_label(&mut labeled, SITE_LABEL, "east");
    let mut rendered = joined("rendered", "east", "10.0.0.5", "");
    rendered.host = None;
    rendered.node = None;
    let fleet = [
        control_plane,
        labeled,
        rendered,
        foreign("theirs", "10.0.0.6"),
        joined("far", OFFLINE, "10.0.0.7", ""),
        joined("ours", "east", "10.0.0.8", ""),
    ];

    let plan = plan(&format!("{HEADER}new,10.0.0.1,{OFFLINE}"), &fleet, "");
    assert_eq!(
        differences(&plan),
        ["labeled extra manual", "ours extra prune"]
    );
    assert_eq!(pruned(&plan), "ours");
    assert_eq!(
        (&*plan.unknown[0].site, plan.unknown[0].hosts),
        (OFFLINE, 2)
    );
    let reasons: Vec<_> = plan.ignored.iter().map(|it| it.reason).collect();
    assert_eq!(
        reasons,
        [Reason::ControlPlane, Reason::NotJoined, Reason::Unmanaged]
    );
}

#[test]
fn a_selector_prunes_nothing_outside_it() {
    let mut fleet = fleet();
    set_label(&mut fleet[3], "ring", "a");

    for (flags, expected) in [
        ("", "e2 w2"),
        ("e1", ""),
        ("w2", "w2"),
        ("site:east", "e2"),
        ("site:!east", "w2"),
        ("l:ring=a", ""),
        ("l:ring=b", "e2"),
        ("limit:west", "w2"),
        ("limit:e2", "e2"),
        ("limit:e*", "e2"),
        ("limit:!e1", "e2 w2"),
        ("limit:!etcd", "e2 w2"),
        ("limit:tills", ""),
        ("limit:!tills", ""),
        ("limit:east:&tills", ""),
        ("limit:east[0]", ""),
    ] {
        assert_eq!(pruned(&plan(&half(), &fleet, flags)), expected, "{flags}");
    }
    for mistyped in ["e9", "site:!est", "limit:!est", "l:ring=z", "e1 site:west"] {
        assert!(try_plan(&half(), &fleet, mistyped).is_err(), "{mistyped}");
    }
}

#[test]
fn a_row_that_is_not_read_or_not_selected_keeps_its_node() {
    for (row, flags, expected) in [
        ("# e2,10.0.0.2,east", "", "w2"),
        ("\"# E2\",10.0.0.9,east", "", "w2"),
        ("# 10.0.0.2:22,,east", "", "w2"),
        ("# 10.0.0.2", "", ""),
        ("# e20 and e2x are on order", "", "e2 w2"),
        ("e2,10.0.0.2,west", "site:east", ""),
        ("e2,10.0.0.2,east,,,,etcd", "", "w2"),
        ("e2,10.0.0.999,west", "site:east", ""),
        ("e!2,10.0.0.999,east", "e2 w2", "w2"),
        ("e!2,10.0.0.2,ea!st", "e2 w2", ""),
    ] {
        let plan = plan(&format!("{}{row}", half()), &fleet(), flags);
        assert_eq!(pruned(&plan), expected, "{row}");
    }
    assert!(try_plan(&format!("{}e2,10.0.0.999,east\n", half()), &fleet(), "").is_err());

    let ini = "[all]\ne1 ansible_host=10.0.0.1\n;e2 ansible_host=10.0.0.2\n";
    assert_eq!(pruned(&plan(ini, &fleet(), "site:east")), "");
}

#[test]
fn an_inventory_without_sites_moves_no_node() {
    let file = "name,ip,labels\ne1,10.0.0.1,ring=a\nw2,10.0.0.2,ring=b\nnew,10.0.0.3";

    let plan = plan(file, &fleet(), "site:west");
    assert_eq!(differences(&plan), ["new missing join", "w1 extra prune"]);
    let site = &plan.work.joins[0].host.settings.reach.site;
    assert_eq!(site.as_deref(), Some("west"));
}

#[test]
fn a_new_name_at_the_address_of_a_ready_node_waits_for_its_removal() {
    let file = format!("{HEADER}new,10.0.0.1,east\nother,10.0.0.1,west");
    let plan = plan(&file, &fleet()[..1], "");

    let renamed: Vec<_> = plan.work.joins.iter().map(|it| it.is_renamed).collect();
    assert_eq!(renamed, [true, false]);
}

#[test]
fn the_default_limit_allows_a_few_removals_and_never_half_a_fleet() {
    for (nodes, rows, given, is_allowed) in [
        (3, 2, None, true),
        (4, 3, None, true),
        (4, 2, None, false),
        (2, 1, None, false),
        (2, 1, Some(1), true),
        (4, 1, Some(2), false),
        (50, 45, None, true),
        (50, 44, None, false),
        (200, 190, None, true),
        (200, 189, None, false),
    ] {
        let address = |number| format!("10.0.0.{number}");
        let node = |number| joined(&format!("n{number}"), "east", &address(number), "");
        let row = |number| format!("n{number},{},east\n", address(number));
        let fleet: Vec<_> = (1..=nodes).map(node).collect();
        let file = HEADER.to_owned() + &(1..=rows).map(row).collect::<String>();

        let result = plan(&file, &fleet, "").work.check_prune_limit(given);
        assert_eq!(result.is_ok(), is_allowed, "{rows} of {nodes}: {result:?}");
    }
}

#[test]
fn rows_that_are_cut_off_count_even_if_their_site_is_offline() {
    let mut fleet = fleet();
    fleet[3] = joined("far", OFFLINE, "10.0.0.2", "");

    let plan = plan(&half(), &fleet, "");
    assert_eq!(pruned(&plan), "e2");
    assert!(plan.work.check_prune_limit(None).is_err());
}

#[test]
fn every_format_can_declare_a_version() {
    let fleet = [joined("n", "east", "10.0.0.1", "")];
    for file in [
        "name,ip,Version,Kubelet version\nn,10.0.0.1,1.34,1.35",
        "[all]\nn ansible_host=10.0.0.1\n[all:vars]\nkube_version=v1.35",
        "{defaults: {version: v1.35}, hosts: [n=10.0.0.1]}",
        "{keadm: {keadmVersion: v1.35}, nodes: [{nodeName: n, ssh: {ip: 10.0.0.1}}]}",
    ] {
        let plan = plan(file, &fleet, "");
        assert_eq!(differences(&plan), ["n version manual"], "{file}");
        assert_eq!(plan.differences[0].declared.as_deref(), Some("v1.35"));
    }
}

#[test]
fn a_sheet_that_ends_in_the_middle_of_a_row_is_refused() {
    let compare = |last_row| try_plan(&format!("{}{last_row}", half()), &fleet(), "");

    let error = compare("e2,10.0.0.2,east,ri").err().unwrap().to_string();
    assert!(error.contains("may be cut off"), "{error}");
    assert!(compare("e2,10.0.0.2,east,ring=b,,,").is_ok());
    assert!(compare("e2,10.0.0.2,east,ring=b\n").is_ok());
}
