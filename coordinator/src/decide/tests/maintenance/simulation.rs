//! Two jobs share a cluster while the scheduler's inputs are repeated, delayed and reordered, agents
//! stop, the API server goes down, nodes break, and users steer.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::civil::time;
use jiff::tz::TimeZone;
use muster_messages::call::Report;
use muster_messages::event::{Action, TaskState};

use super::cluster::{At, Cluster};
use crate::decide::Input;

const STEPS: usize = 1200;
const CAP: usize = 2;
const FRAGILE_NODES: [&str; 3] = ["a1", "b3", "c1"];

struct World {
    rng: Rng,
    cluster: Cluster,
    network: Vec<(At, Input)>,
    most_unavailable: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let rollout = "rollout: {canary: 1, wave: 2, window: '11:00-15:00'}";
        let fields = format!("maxUnavailable: {CAP}, {rollout}");
        let mut cluster = Cluster::rebooting("a0 a1 a2 b1 b2 c1", &fields);

        // Each may take at least half an hour for a node, as the first job's reboots do.
        let kinds = ["Reboot", "Upgrade, to: v1.34.3", "Patch"];
        let kind = kinds[seed as usize % kinds.len()];
        let fields = fields.replace("canary: 1, wave: 2, ", "");
        cluster.submit(
            "a3 b3 c0 c2 d1",
            &format!("kind: {kind}, drainTimeout: 30m, {fields}"),
        );
        Self {
            rng: Rng::with_seed(seed),
            cluster,
            network: Vec::new(),
            most_unavailable: 0,
        }
    }

    fn step(&mut self) {
        let rng = &mut self.rng;
        let cluster = &mut self.cluster;
        let at = rng.choice(cluster.all_tasks()).unwrap();

        match rng.usize(..1000) {
            0..2 => cluster.wait(rng.i64(0..12 * 3600)),
            2..40 => cluster.wait(rng.i64(0..90)),
            40 => cluster.steer(at.0, Action::Cancel),
            41..60 => {
                let actions = [Action::Pause, Action::Resume, Action::Resume, Action::Retry];
                cluster.steer(at.0, rng.choice(actions).unwrap());
            }
            60..70 => cluster.offline = rng.choice(["", "", "", "a", "bc"]).unwrap(),
            70..75 => cluster.not_ready = rng.choice(FRAGILE_NODES).into_iter().collect(),
            75..80 => cluster.is_api_server_down = rng.usize(..4) == 0,
            80..130 => cluster.review_permits(),
            130..200 => {
                let due = cluster.due(at.0).into_iter();
                self.network
                    .extend(due.map(|(index, input)| ((at.0, index), input)));
            }
            200..650 => self.work(at),
            _ if self.network.is_empty() => {}
            _ => {
                let position = rng.usize(..self.network.len());
                let (at, input) = self.network[position].clone();
                if rng.usize(..5) > 0 {
                    self.network.swap_remove(position);
                }
                cluster.apply(at, &input);
            }
        }
        self.check_limits();
    }

    /// Has a task's agent take its next step.
    fn work(&mut self, at: At) {
        let cluster = &mut self.cluster;
        let task = cluster.task(at).clone();
        if task.claim.is_none() {
            cluster.start_if_queued(at);
            if cluster.task(at).claim.is_some() && !task.has_acted() {
                self.check_start(at);
            }
            return;
        }

        match self.rng.usize(..10) {
            0 => cluster.report(at, Report::Release("stopped".to_owned())),
            1 => cluster.fail(at),
            _ if task.has_acted() => cluster.succeed(at),
            _ => cluster.act(at),
        }
    }

    /// Checks what must hold when a drain starts.
    fn check_start(&self, at: At) {
        let cluster = &self.cluster;
        let clock = TimeZone::UTC.to_datetime(cluster.now).time();
        assert!((time(11, 0, 0, 0)..time(14, 30, 0, 0)).contains(&clock));

        let own = &cluster.task(at).status;
        for other in &cluster.tasks[at.0] {
            let other_status = &other.status;
            if own.target.ends_with('0') && other_status.site == own.site {
                assert!(other_status.index == own.index || other.has_ended());
            }
        }
    }

    /// Checks the nodes that agents are working on, or will go on with.
    fn check_limits(&mut self) {
        let tasks = self.cluster.tasks.iter().flatten();
        let unavailable: Vec<_> = tasks
            .filter(|task| !task.has_ended() && (task.claim.is_some() || task.has_acted()))
            .map(|task| &task.status.site)
            .collect();

        assert!(unavailable.len() <= CAP, "{unavailable:?}");
        assert_eq!(BTreeSet::from_iter(&unavailable).len(), unavailable.len());
        self.most_unavailable = self.most_unavailable.max(unavailable.len());
    }

    /// Lets everything work from now on, for some days that are well within the jobs' timeouts.
    fn recover(&mut self) {
        let cluster = &mut self.cluster;
        cluster.offline = "";
        cluster.is_api_server_down = false;
        cluster.not_ready.clear();

        for _ in 0..100 {
            for job in 0..cluster.jobs.len() {
                cluster.steer(job, Action::Resume);
            }
            cluster.settle();
            for at in cluster.all_tasks() {
                if cluster.task(at).claim.is_some() {
                    cluster.act(at);
                    cluster.succeed(at);
                }
            }

            let is_done = cluster.tasks.iter().flatten().all(|task| task.has_ended());
            if is_done && cluster.permits.0.is_empty() {
                return;
            }
            cluster.wait(1800);
        }
        panic!("the jobs are stuck at {}", cluster.settle());
    }
}

#[test]
fn the_limits_always_hold_and_every_job_ends_with_no_cordon_left() {
    let mut final_states = BTreeSet::new();
    let mut most_unavailable = 0;

    for seed in 0..100 {
        // The test runner shows this if the test fails.
        eprintln!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..STEPS {
            world.step();
        }
        world.recover();

        assert_eq!(world.cluster.cordoned(), "");
        let tasks = world.cluster.tasks.iter().flatten();
        final_states.extend(tasks.map(|task| task.status.state));
        most_unavailable = most_unavailable.max(world.most_unavailable);
    }

    let expected = [
        TaskState::Succeeded,
        TaskState::Failed,
        TaskState::Cancelled,
    ];
    assert!(final_states.is_superset(&expected.into()));
    assert_eq!(most_unavailable, CAP);
}
