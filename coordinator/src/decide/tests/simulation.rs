//! Agents and a stale scheduler talk to the decisions over a network that repeats, delays, loses and reorders.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use muster_messages::event::{Action, Steer};
use muster_messages::failure::Failure;

use super::*;

struct World {
    rng: Rng,
    second: i64,
    job: JobRecord,
    tasks: Vec<Arc<TaskRecord>>,
    network: Vec<(usize, Input)>,
    /// The hosts whose own Node some watch has seen Ready.
    ready: HashSet<usize>,
    /// Who has been told to go on with each attempt.
    holders: HashMap<(usize, u32), Option<String>>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut job = job();
        job.job.common_mut().rollout.canary = seed.is_multiple_of(2).then(|| "1".parse().unwrap());
        let tasks = all_pending(&job);
        Self {
            rng: Rng::with_seed(seed),
            second: 0,
            job,
            tasks,
            network: Vec::new(),
            ready: HashSet::new(),
            holders: HashMap::new(),
        }
    }

    fn due(&self, is_online: bool) -> Vec<(usize, Input)> {
        schedule(
            &self.job,
            &self.tasks,
            &Circumstances {
                now: at(self.second),
                is_online: &|_| is_online,
                settled: true,
            },
        )
    }

    fn speak(&mut self) {
        let index = self.rng.usize(..self.tasks.len());
        let attempt = self.tasks[index].status.attempt;
        let caller = site(attempt, ["a", "a", "a", "b"][self.rng.usize(..4)]);
        let report = |report| Input::Report(caller.clone(), Box::new(report));
        let sees = |observation| {
            Input::Observe(
                Caller {
                    attempt,
                    holder: None,
                },
                observation,
            )
        };
        let input = match self.rng.usize(..40) {
            0..6 => Input::Claim(caller.clone(), "agent".into()),
            6..12 => report(Report::Reserve {
                machine: machine("m"),
                intent: Intent::Join,
                awaits_serving: false,
            }),
            12..17 => report(Report::Step {
                step: Step::Join,
                message: String::new(),
            }),
            17..22 => report(Report::Verify),
            22..25 => Input::Renew(caller.clone()),
            25 => report(Report::Release("stopped".into())),
            26 => report(Report::Failed(Failure::new(Code::JOIN_FAILED, "", ""))),
            27..30 => Input::Observe(caller.clone(), node_of("m", None)),
            30..33 => sees(node_of("another", None)),
            33..35 => sees(node_of("m", Some("no CNI"))),
            _ if index == 0 => sees(Observation::Blind("down".into())),
            _ => {
                self.ready.insert(index);
                sees(node_of("m", None))
            }
        };
        self.network.push((index, input));
    }

    fn deliver(&mut self, index: usize, input: &Input) {
        let before = self.tasks[index].clone();
        let after = before
            .apply(&self.job, input, at(self.second))
            .map_or(before.clone(), Arc::new);
        assert!(!before.status.state.went_well() || after == before);
        assert!(after.status.state != TaskState::Succeeded || self.ready.contains(&index));
        if let Input::Claim(caller, _) | Input::Report(caller, _) | Input::Renew(caller) = input
            && after.standing(caller).is_live()
        {
            assert_eq!(
                *self
                    .holders
                    .entry((index, caller.attempt))
                    .or_insert(caller.holder.clone()),
                caller.holder
            );
            assert_eq!(caller.attempt, after.status.attempt);
        }
        self.tasks[index] = after;
    }

    fn step(&mut self) {
        let which = self.rng.usize(..self.network.len().max(1));
        match self.rng.usize(..100) {
            0 => self.second += self.rng.i64(0..25),
            1 => {
                let action = [Action::Pause, Action::Resume, Action::Resume, Action::Retry]
                    [self.rng.usize(..4)];
                self.job.steer(Steer {
                    action,
                    at: at(self.second),
                    by: None,
                    reason: None,
                });
            }
            2..7 => {
                let is_online = self.rng.usize(..8) > 0;
                self.network.extend(self.due(is_online));
            }
            7..45 => self.speak(),
            _ if self.network.is_empty() => {}
            45..50 => drop(self.network.swap_remove(which)),
            chance => {
                let (index, input) = if chance < 60 {
                    self.network[which].clone()
                } else {
                    self.network.swap_remove(which)
                };
                self.deliver(index, &input);
            }
        }
    }
}

#[test]
fn every_job_ends_with_the_truth_and_with_its_events_in_order() {
    let mut endings = HashSet::new();
    for seed in 0..150 {
        let mut world = World::new(seed);
        (0..1500).for_each(|_| world.step());
        world.second += 1000;
        for _ in 0..2 {
            world
                .due(true)
                .iter()
                .for_each(|(index, input)| world.deliver(*index, input));
        }
        assert!(
            world.job.summarize(&world.tasks).ended.is_some(),
            "seed {seed}"
        );
        for task in &world.tasks {
            let events: Vec<_> = task
                .outbox
                .iter()
                .filter_map(|event| {
                    if let Body::TaskChanged(change) = &event.body {
                        Some(change)
                    } else {
                        None
                    }
                })
                .collect();
            assert!(
                events
                    .iter()
                    .zip(1..)
                    .all(|(event, sequence)| event.sequence == sequence),
                "seed {seed}"
            );
            for (attempt, number) in events
                .chunk_by(|a, b| a.status.attempt == b.status.attempt)
                .zip(1..)
            {
                let first_final = attempt.iter().position(|event| event.is_final);
                assert_eq!(
                    (attempt[0].status.attempt, first_final),
                    (number, Some(attempt.len() - 1)),
                    "seed {seed}"
                );
            }
            endings.insert(task.status.state.to_string());
        }
    }
    assert_eq!(
        endings,
        ["succeeded", "failed", "expired", "unknown"]
            .map(str::to_owned)
            .into()
    );
}
