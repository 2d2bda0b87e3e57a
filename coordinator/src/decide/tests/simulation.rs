//! Agents and a stale scheduler send inputs over a network that repeats, delays, loses and
//! reorders them. Meanwhile the API server goes down, clocks are wrong, and agents are cut off.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use fastrand::Rng;
use muster_messages::call::{Intent, Report};
use muster_messages::event::{Action, Step, TaskState};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Completion;
use muster_messages::watch::Observation;

use super::fixtures::*;
use crate::decide::{Availability, Impairments, Input, JobRecord, TaskRecord};

const STEPS: usize = 1500;

/// One job, with the inputs that are on their way to its tasks.
struct World {
    rng: Rng,
    second: i64,
    is_api_server_down: bool,
    /// How far a second coordinator's clock is ahead.
    skew: i64,
    /// Until this second, nothing from the agents arrives.
    partition_end: i64,
    job: JobRecord,
    tasks: Vec<Arc<TaskRecord>>,
    network: Vec<(usize, Input)>,
    /// The tasks for which an agent has sent proof of success.
    proven: HashSet<usize>,
    /// The key that has been told to go on with each attempt of each task.
    holders: HashMap<(usize, u32), Option<String>>,
}

impl World {
    /// Runs a job for a while, and then lets its deadline pass.
    fn run(job: JobRecord, seed: u64) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            second: 0,
            is_api_server_down: false,
            skew: 0,
            partition_end: 0,
            tasks: pending_tasks(&job),
            job,
            network: Vec::new(),
            proven: HashSet::new(),
            holders: HashMap::new(),
        };
        for _ in 0..STEPS {
            world.step();
        }

        // The first round reopens the tasks that are due for a retry, and the second expires them.
        world.second += world.job.deadline.as_second() + 400;
        for _ in 0..2 {
            for (index, input) in due(&world.job, &world.tasks, world.second, |_| true) {
                world.deliver(index, &input);
            }
        }
        world
    }

    fn step(&mut self) {
        match self.rng.usize(..100) {
            0 => self.second += self.rng.i64(0..25),
            1 => {
                let actions = [Action::Pause, Action::Resume, Action::Resume, Action::Retry];
                let action = self.rng.choice(actions).unwrap();
                steer(&mut self.job, action, self.second);
            }
            2..7 => self.schedule(),
            7 => self.change_surroundings(),
            _ if self.second < self.partition_end => self.second += 5,
            8..45 => {
                let index = self.rng.usize(..self.tasks.len());
                let input = self.agent_input(index);
                self.network.push((index, input));
            }
            _ => self.use_network(),
        }
    }

    fn change_surroundings(&mut self) {
        self.is_api_server_down = self.rng.usize(..4) == 0;
        self.skew = self.rng.choice([0, 0, 0, -45, 45]).unwrap();
        if self.rng.usize(..16) == 0 {
            self.partition_end = self.second + 120;
        }
    }

    /// Has one of two coordinators decide what is due.
    fn schedule(&mut self) {
        let is_online = self.second >= self.partition_end && self.rng.usize(..8) > 0;
        let is_api_server_down = self.is_api_server_down;
        let agents = Availability {
            is_online: &|_| is_online,
            outdated: &|_| None,
            impairments: &|_| Impairments {
                is_api_server_down,
                fastest_wrong_clock: None,
            },
        };
        let skew = if self.rng.bool() { self.skew } else { 0 };
        let inputs = due_with(&self.job, &self.tasks, self.second, skew, agents);

        for (index, input) in &inputs {
            let task = &self.tasks[*index];
            let next = task.apply(&self.job, input, at(self.second));
            let is_offered = next
                .as_ref()
                .is_some_and(|next| next.status.state == TaskState::Queued);
            let must_wait =
                is_api_server_down && self.job.waits_out_outages() && task.is_unstarted();
            assert!(
                !(is_offered && must_wait),
                "a task started while the API server was down"
            );
        }
        self.network.extend(inputs);
    }

    /// Loses, repeats or delivers one of the inputs that are on their way.
    fn use_network(&mut self) {
        if self.network.is_empty() {
            return;
        }
        let position = self.rng.usize(..self.network.len());
        let (index, input) = self.network.swap_remove(position);

        match self.rng.usize(..11) {
            0 => {}
            1 | 2 => {
                self.deliver(index, &input);
                self.network.push((index, input));
            }
            _ => self.deliver(index, &input),
        }
    }

    /// Returns something that an agent might say about a task, whether or not it is in order.
    fn agent_input(&mut self, index: usize) -> Input {
        let attempt = self.tasks[index].status.attempt;
        let caller = holder(attempt, self.rng.choice(["a", "a", "a", "b"]).unwrap());
        let report = |report| Input::Report(caller.clone(), Box::new(report));
        let observe = |observation| Input::Observe(watch(attempt), observation);

        let completion = self.job.policy().completion;

        match self.rng.usize(..40) {
            0..6 => Input::Claim(caller, "agent".into()),
            6..12 if completion == Completion::Verified => report(reserve(Intent::Join)),
            6..12 => report(step(Step::Check)),
            12..17 => report(step(Step::Join)),
            17..22 => report(self.final_report(index)),
            22..25 => Input::Renew(caller),
            25 => report(Report::Release("stopped".into())),
            26 => report(Report::Failed(Failure::new(Code::JOIN_FAILED, "", ""))),
            27..30 => Input::Observe(caller, node(MACHINE_ID, None)),
            // A monitor knows no machine id, and leaves it to the watch to pick the right Node.
            30..33 if completion != Completion::Observed => observe(node("another", None)),
            33..35 => observe(node(MACHINE_ID, Some("no CNI"))),
            _ => observe(self.final_observation(index)),
        }
    }

    /// Returns the last report of an agent whose work has gone well.
    fn final_report(&mut self, index: usize) -> Report {
        match self.job.policy().completion {
            Completion::Observed => Report::Listen,
            // An agent verifies only after its reservation has been answered.
            Completion::Verified if self.tasks[index].current_watch().is_none() => {
                reserve(Intent::Join)
            }
            Completion::Verified => Report::Verify,
            completion => {
                self.proven.insert(index);
                final_report(completion).unwrap()
            }
        }
    }

    /// Returns the task's Ready Node. The watch of the first of several tasks never sees anything.
    fn final_observation(&mut self, index: usize) -> Observation {
        if index == 0 && self.tasks.len() > 1 {
            return Observation::Blind("down".into());
        }
        if matches!(
            self.job.policy().completion,
            Completion::Verified | Completion::Observed
        ) {
            self.proven.insert(index);
        }
        node(MACHINE_ID, None)
    }

    /// Applies an input, and checks what must hold after every one.
    fn deliver(&mut self, index: usize, input: &Input) {
        if let Some(next) = self.tasks[index].apply(&self.job, input, at(self.second)) {
            let before = self.tasks[index].status.state;
            assert!(!before.went_well(), "a task changed after it went well");
            self.tasks[index] = Arc::new(next);
        }
        let task = &self.tasks[index];

        if task.status.state == TaskState::Succeeded {
            assert!(
                self.proven.contains(&index),
                "a task succeeded with no proof"
            );
        }
        // A monitor's probe takes no claim, so any number of agents may run it.
        if let Input::Claim(caller, _) | Input::Report(caller, _) | Input::Renew(caller) = input
            && self.job.policy().completion != Completion::Observed
            && task.status_for(caller).is_live()
        {
            let first_holder = self.holders.entry((index, caller.attempt));
            assert_eq!(
                *first_holder.or_insert(caller.holder.clone()),
                caller.holder
            );
            assert_eq!(caller.attempt, task.status.attempt);
        }
    }
}

/// Checks that a task's events are numbered from 1, and that each attempt ends with its only final
/// event.
fn assert_events_are_in_order(task: &TaskRecord, seed: u64) {
    let events = events(task);
    for (event, sequence) in events.iter().zip(1..) {
        assert_eq!(event.sequence, sequence, "seed {seed}");
    }

    let attempts = events.chunk_by(|a, b| a.status.attempt == b.status.attempt);
    for (events, number) in attempts.zip(1..) {
        let first_final = events.iter().position(|event| event.is_final);
        assert_eq!(events[0].status.attempt, number, "seed {seed}");
        assert_eq!(first_final, Some(events.len() - 1), "seed {seed}");
    }
}

/// Runs a job once with each seed, and returns the states in which its tasks have ended.
fn simulate(seeds: u64, job_for_seed: impl Fn(u64) -> JobRecord) -> BTreeSet<TaskState> {
    let mut final_states = BTreeSet::new();
    for seed in 0..seeds {
        let world = World::run(job_for_seed(seed), seed);
        let summary = world.job.summarize(&world.tasks);
        assert!(summary.ended.is_some(), "seed {seed}");

        for task in &world.tasks {
            assert_events_are_in_order(task, seed);
            final_states.insert(task.status.state);
        }
    }
    final_states
}

#[test]
fn every_join_ends_with_the_truth_and_with_its_events_in_order() {
    use TaskState::{Expired, Failed, Succeeded, Unknown};

    let final_states = simulate(150, |seed| {
        let mut record = join_job();
        if seed.is_multiple_of(2) {
            Arc::make_mut(&mut record.job).common_mut().rollout.canary = Some("1".parse().unwrap());
        }
        record
    });
    assert_eq!(final_states, [Succeeded, Failed, Expired, Unknown].into());
}

#[test]
fn every_kind_ends_with_the_truth_and_with_its_events_in_order() {
    for job in jobs_of_all_kinds() {
        let final_states = simulate(30, |_| job.clone());
        let kind = job.job.job_kind();
        assert!(final_states.contains(&TaskState::Succeeded), "{kind}");
    }
}
