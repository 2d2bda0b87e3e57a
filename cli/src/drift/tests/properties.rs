//! Applies the plans of random fleets to a model of a cluster.

use muster_messages::fleet::{Assignment, FleetNode, SITE_LABEL};
use muster_messages::job::{Host, SyncTarget};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fixtures::{OFFLINE, differences, foreign, joined, object, plan, set_label};
use crate::drift::{Action, Plan};

const THEIR_TAINT: &str = "theirs:NoSchedule";

/// One name, as the inventory and the cluster have it.
#[derive(Clone, Debug)]
struct Case {
    /// The row's site, labels and taints.
    row: Option<(String, String, String)>,
    /// The node's site and labels, and a value that someone has given its label `a`.
    node: Option<(String, String, Option<String>)>,
    is_foreign: bool,
}

fn cases() -> impl Strategy<Value = Vec<Case>> {
    const SITE: &str = "east|east|west|dark";
    const LABELS: &str = "(a=[12] )?(b=[12] )?";
    let row = proptest::option::of((SITE, LABELS, "(t=[12]:NoSchedule )?(t:NoExecute)?"));
    let node = proptest::option::of((SITE, LABELS, proptest::option::of("[13]")));

    let case = (row, node, proptest::bool::weighted(0.2));
    let case = case.prop_map(|(row, node, is_foreign)| Case {
        row,
        node,
        is_foreign,
    });
    proptest::collection::vec(case, 1..8)
}

fn build(cases: &[Case]) -> (String, Vec<FleetNode>) {
    let mut file = "name,ip,site,labels,taints\nfirst,10.0.1.1,east\n".to_owned();
    let mut fleet = Vec::new();

    for (number, case) in (1..).zip(cases) {
        let name = format!("n{number}");
        let address = format!("10.0.0.{number}");
        if let Some((site, labels, taints)) = &case.row {
            file += &format!("{name},{address},{site},{labels},{taints}\n");
        }
        let Some((site, labels, by_hand)) = &case.node else {
            continue;
        };

        let mut node = joined(&name, site, &address, labels);
        if case.is_foreign {
            node = foreign(&name, &address);
        } else if let Some(assigned) = &mut node.assigned {
            assigned.taints.push("t=1:NoSchedule".parse().unwrap());
            let taints = assigned.taints.clone();
            object(&mut node).taints = taints;
        }
        if let Some(value) = by_hand {
            set_label(&mut node, "a", value);
        }
        set_label(&mut node, "theirs", "x");
        object(&mut node).taints.push(THEIR_TAINT.parse().unwrap());
        fleet.push(node);
    }
    (file, fleet)
}

/// Records a host. As in a real join, a Node that exists keeps its labels and taints.
fn join(fleet: &mut Vec<FleetNode>, host: &Host) {
    let name = host.name.as_ref().unwrap();
    let site = host.settings.reach.site.as_ref().unwrap();
    let new = joined(name, site, &host.address, "");

    match fleet.iter_mut().find(|node| node.name == *name) {
        Some(node) => node.host = new.host,
        None => fleet.push(new),
    }
}

fn change(fleet: &mut [FleetNode], target: &SyncTarget) {
    let node = fleet.iter_mut().find(|it| it.name == target.name).unwrap();
    let site = node.site().unwrap();
    set_label(node, SITE_LABEL, &site);
    for (key, value) in &target.labels {
        set_label(node, key, value);
    }

    let object = object(node);
    for key in &target.remove_labels {
        object.labels.remove(&**key);
    }
    for taint in target.taints.iter().chain(&target.remove_taints) {
        object.taints.retain(|it| !it.replaces(taint));
    }
    object.taints.extend_from_slice(&target.taints);
    node.assigned = Some(Assignment::new(
        site,
        target.labels.clone(),
        target.taints.clone(),
    ));
}

/// Runs the phases of a sync with `--prune`, and returns the plan after them.
fn sync(file: &str, fleet: &mut Vec<FleetNode>) -> Plan {
    for it in plan(file, fleet, "").work.joins {
        join(fleet, &it.host);
    }
    let work = plan(file, fleet, "").work;
    for it in work.changes {
        change(fleet, &it.target);
    }
    fleet.retain(|node| !work.removals.iter().any(|it| it.name == node.name));
    plan(file, fleet, "")
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 200,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_second_sync_has_nothing_to_do(cases in cases()) {
        let (file, mut fleet) = build(&cases);
        let second = sync(&file, &mut fleet);

        let work = &second.work;
        assert!(work.joins.is_empty() && work.changes.is_empty() && work.removals.is_empty());
        for left in &second.differences {
            let is_waiting = left.action == Action::Manual && *left.site == *OFFLINE;
            assert!(is_waiting, "{:?}", differences(&second));
        }
    }

    #[test]
    fn nothing_that_belongs_to_others_is_removed(cases in cases()) {
        let (file, mut before) = build(&cases);
        let mut after = before.clone();
        sync(&file, &mut after);

        for old in &mut before {
            let Some(new) = after.iter_mut().find(|it| it.name == old.name) else {
                assert!(old.host.is_some() && old.site().as_deref() != Some(OFFLINE));
                assert!(!file.contains(&format!("{},", old.name)));
                continue;
            };

            let ours = old.assigned.take().map(|it| it.labels).unwrap_or_default();
            for key in object(old).labels.keys() {
                let is_ours = ours.keys().any(|own| **own == **key);
                assert!(is_ours || object(new).labels.contains_key(key), "{key}");
            }
            assert!(object(new).taints.contains(&THEIR_TAINT.parse().unwrap()));
        }
    }
}
