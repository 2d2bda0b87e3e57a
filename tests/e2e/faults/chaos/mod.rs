//! Jobs under random faults that overlap. `MUSTER_CHAOS_SEEDS=FIRST..END` runs other seeds.

mod checks;
mod fault;
mod nats_cluster;
mod operation;
mod quorum;
mod run;
mod services;
mod tampering;
mod testbed;

use std::ops::Range;

use self::operation::Operation;
use self::run::{Run, Tally};
use self::testbed::Testbed;
use crate::maintenance::fixtures::OpenMirror;
use crate::support::report;

fn given_seeds() -> Option<Range<u64>> {
    let text = std::env::var("MUSTER_CHAOS_SEEDS").ok()?;
    let (first, end) = text.split_once("..").unwrap();
    Some(first.parse().unwrap()..end.parse().unwrap())
}

/// Returns every other seed, so that two tests share them.
fn half_of_the_seeds(half: u64) -> impl Iterator<Item = u64> {
    given_seeds()
        .unwrap_or(0..2)
        .filter(move |seed| seed % 2 == half)
}

/// Runs `operations` on new hosts, once for each seed.
fn run_seeds(mut testbed: Testbed, half: u64, operations: &[Operation]) {
    let mirror = OpenMirror::start();
    let mut tally = Tally::default();

    for seed in half_of_the_seeds(half) {
        testbed.boot_hosts(2);
        let mut run = Run {
            // nats-server does not recover from a full disk reliably.
            may_fill_store: given_seeds().is_some() && testbed.has_nats_cluster(),
            most_faults: if operations == Operation::ALL { 16 } else { 8 },
            testbed: &mut testbed,
            tally: &mut tally,
            seed,
            mirror: &mirror.url,
        };
        for &operation in operations {
            run.perform(operation);
        }

        let faults: usize = tally.faults.values().sum();
        report(&format!(
            "{} after seed {seed}: {faults} faults; {tally:?}",
            testbed.name
        ));
    }
}

fn join_and_leave(half: u64) {
    let testbed = Testbed::with_nats_cluster(&format!("chaos-{half}"));
    run_seeds(testbed, half, &[Operation::Join, Operation::Leave]);
}

fn whole_life(half: u64) {
    let testbed = Testbed::behind_nat(&format!("life-{half}"));
    run_seeds(testbed, half, &Operation::ALL);
}

#[test]
#[ignore = "slow"]
fn hosts_join_and_leave_through_a_nats_cluster_under_even_seeds() {
    needs_lab!();
    join_and_leave(0);
}

#[test]
#[ignore = "slow"]
fn hosts_join_and_leave_through_a_nats_cluster_under_odd_seeds() {
    needs_lab!();
    join_and_leave(1);
}

#[test]
#[ignore = "slow"]
fn nodes_behind_nat_go_through_their_whole_life_under_even_seeds() {
    needs_deployment!();
    whole_life(0);
}

#[test]
#[ignore = "slow"]
fn nodes_behind_nat_go_through_their_whole_life_under_odd_seeds() {
    needs_deployment!();
    whole_life(1);
}
