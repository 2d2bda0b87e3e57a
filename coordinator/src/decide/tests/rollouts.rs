use muster_messages::event::{Action, Steer};
use muster_messages::failure::Failure;

use super::*;

/// A job whose hosts are in the sites that a string's letters name.
struct Rolling {
    job: JobRecord,
    tasks: Vec<Arc<TaskRecord>>,
    offline: &'static str,
    second: i64,
}

impl Rolling {
    fn new(rollout: &str, sites: &str) -> Self {
        let hosts: Vec<_> = sites
            .chars()
            .enumerate()
            .map(|(index, site)| format!("{{address: h{index}, site: {site}}}"))
            .collect();
        let text = format!(
            "{{apiVersion: muster/v1, kind: Join, clusterUid: u, rollout: {{{rollout}}}, hosts: [{}]}}",
            hosts.join(",")
        );
        let job = JobRecord::new(
            "j1".parse().unwrap(),
            Job::parse(text.as_bytes()).unwrap(),
            Lane::shared(),
            at(0),
        );
        let tasks = all_pending(&job);
        Self {
            job,
            tasks,
            offline: "",
            second: 0,
        }
    }

    fn apply(&mut self, index: usize, input: &Input) {
        self.second += 1;
        self.tasks[index] = self.tasks[index]
            .apply(&self.job, input, at(self.second))
            .map_or(self.tasks[index].clone(), Arc::new);
    }

    fn steer(&mut self, action: Action) {
        self.second += 1;
        self.job.steer(Steer {
            action,
            at: at(self.second),
            by: None,
            reason: None,
        });
    }

    /// The first letter of each task's state, once nothing more is due.
    fn settle(&mut self) -> String {
        for _ in 0..3 {
            if reason_to_pause(&self.job, &self.tasks).is_some() {
                self.steer(Action::Pause);
            }
            let is_online =
                |role: &Role| !matches!(role, Role::Site(site) if self.offline.contains(&**site));
            let due = schedule(
                &self.job,
                &self.tasks,
                &Circumstances {
                    now: at(self.second),
                    is_online: &is_online,
                    settled: true,
                },
            );
            due.iter()
                .for_each(|(index, input)| self.apply(*index, input));
        }
        self.tasks
            .iter()
            .map(|task| task.status.state.to_string().remove(0))
            .collect()
    }

    fn run(&mut self, indices: &[usize], reports: &[Report]) -> String {
        for &index in indices {
            let attempt = self.tasks[index].status.attempt;
            self.apply(index, &Input::Claim(site(attempt, "a"), "agent".into()));
            reports.iter().for_each(|report| {
                self.apply(
                    index,
                    &Input::Report(site(attempt, "a"), Box::new(report.clone())),
                )
            });
            self.apply(
                index,
                &Input::Observe(
                    Caller {
                        attempt,
                        holder: None,
                    },
                    node_of("m", None),
                ),
            );
        }
        self.settle()
    }

    fn join(&mut self, indices: &[usize]) -> String {
        self.run(
            indices,
            &[
                reserve_for(Intent::Join),
                Report::Step {
                    step: Step::Join,
                    message: String::new(),
                },
                Report::Verify,
            ],
        )
    }

    fn fail(&mut self, indices: &[usize]) -> String {
        self.run(
            indices,
            &[Report::Failed(Failure::new(Code::JOIN_FAILED, "", ""))],
        )
    }
}

fn reserve_for(intent: Intent) -> Report {
    Report::Reserve {
        machine: machine("m"),
        intent,
        awaits_serving: false,
    }
}

#[test]
fn a_canary_is_a_host_that_is_really_joined() {
    let mut job = Rolling {
        offline: "a",
        ..Rolling::new("canary: 1, wave: 25%", "abccccc")
    };
    assert_eq!(job.settle(), "wqppppp");
    job.offline = "ab";
    assert_eq!(job.settle(), "wwqpppp");
    assert_eq!(
        job.run(&[2], &[reserve_for(Intent::Keep), Report::Verify]),
        "wwsqppp"
    );
    assert_eq!(job.join(&[3]), "wwssqqp");
    assert_eq!(job.join(&[4]), "wwsssqp");
    job.offline = "";
    assert_eq!(job.settle(), "pqsssqp");
    assert_eq!(job.join(&[1, 5]), "qsssssq");
}

#[test]
fn waves_of_whole_sites_keep_to_each_sites_limit() {
    let mut job = Rolling::new("wave: 2 sites, siteConcurrency: 1", "abcabc");
    assert_eq!(job.settle(), "qqpppp");
    assert_eq!(job.join(&[0, 1]), "sspqqp");
    assert_eq!(job.join(&[3, 4]), "ssqssp");
}

#[test]
fn a_spent_budget_pauses_and_only_a_retry_runs_meanwhile() {
    let mut job = Rolling {
        offline: "z",
        ..Rolling::new("maxFailures: 1, siteConcurrency: 2", "aaaaaazz")
    };
    assert_eq!(job.settle(), "qqppppww");
    assert_eq!(job.fail(&[0]), "fqqpppww");
    assert_eq!(job.fail(&[1]), "ffppppww");
    job.steer(Action::Retry);
    assert_eq!(job.settle(), "qqppppww");
    assert_eq!((job.join(&[0]), job.fail(&[1])).1, "sfppppww");
    job.steer(Action::Resume);
    assert_eq!(job.settle(), "sfqqppww");
    assert_eq!(job.fail(&[2]), "sffqqpww");
}

#[test]
fn nothing_starts_early_and_the_timeout_counts_from_the_start() {
    let mut job = Rolling::new("startAt: 1970-01-03T00:00Z", "a");
    job.second = 2 * 86_400 - 1;
    assert_eq!(
        (job.settle().as_str(), job.job.deadline),
        ("p", at(3 * 86_400))
    );
    job.second += 1;
    assert_eq!(job.settle(), "q");
}

#[test]
fn a_canary_is_not_passed_by_silence_by_giving_up_or_by_a_retry_that_changes_nothing() {
    let mut cut_off = Rolling::new("canary: 1", "ab");
    cut_off.settle();
    cut_off.run(
        &[0],
        &[
            reserve_for(Intent::Join),
            Report::Step {
                step: Step::Join,
                message: String::new(),
            },
        ],
    );
    (cut_off.offline, cut_off.second) = ("a", 100);
    assert_eq!(cut_off.settle(), "wp");

    let mut job = Rolling::new("canary: 1", "aaa");
    job.settle();
    assert_eq!(
        (0..10)
            .map(|_| job.run(&[0], &[Report::Release("stopped".into())]))
            .collect::<Vec<_>>()[9],
        "fpp"
    );
    job.steer(Action::Retry);
    job.settle();
    job.run(&[0], &[reserve_for(Intent::Keep), Report::Verify]);
    job.steer(Action::Resume);
    assert_eq!(job.settle(), "sqp");
}

#[test]
fn under_a_budget_a_host_keeps_its_place_until_its_node_is_ready() {
    let mut job = Rolling::new("maxFailures: 0, siteConcurrency: 1", "aa");
    job.settle();
    until_joining()
        .into_iter()
        .skip(1)
        .chain([says(Report::Verify)])
        .for_each(|input| job.apply(0, &input));
    assert_eq!(job.settle(), "vp");
}
