//! What every kind of job must do. Each test loops over [`JobKind::ALL`], so a new kind is covered
//! with no edit here.

use muster_messages::call::{AttemptStatus, Report};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{Completion, Job, JobKind};
use muster_messages::task::{Role, Work};
use muster_messages::watch::Observation;
use serde_json::{Value, json};

use crate::support::scripted::{JobAgents, ScriptedAgent};
use crate::support::{Api, Fleet, assert_has};

/// One kind's example job, submitted to a new coordinator that has an agent of each role.
struct Scenario {
    kind: JobKind,
    job: Job,
    id: String,
    api: Api,
    site: ScriptedAgent,
    cluster: ScriptedAgent,
    fleet: Fleet,
}

/// Returns a scenario for each kind. Each starts only when the loop reaches it.
fn scenarios() -> impl Iterator<Item = Scenario> {
    JobKind::ALL.iter().map(Scenario::start)
}

impl Scenario {
    fn start(kind: &JobKind) -> Self {
        // The test runner shows this if the test fails.
        eprintln!("--- the kind {kind}");
        let job = Job::example(kind).unwrap();
        let targets = job.targets();
        assert_eq!(targets.len(), 1, "an example job must have one target");

        let fleet = Fleet::start();
        let site = ScriptedAgent::site(&targets[0].site).start(&fleet);
        let cluster = ScriptedAgent::cluster(&job.cluster()).start(&fleet);
        let api = fleet.api();
        Self {
            kind: kind.clone(),
            id: api.submit(json!(job)),
            job,
            api,
            site,
            cluster,
            fleet,
        }
    }

    fn completion(&self) -> Completion {
        self.job.spec().policy().completion
    }

    fn agents(&self) -> JobAgents<'_> {
        JobAgents {
            id: &self.id,
            job: &self.job,
            site: &self.site,
            cluster: &self.cluster,
        }
    }

    /// Has the agents do their parts well, and returns the status of the ended job.
    fn succeed(&self) -> Value {
        self.agents().succeed();
        self.api.wait_for_end(&self.id)
    }

    /// Asserts that the job has failed with this code, in its first attempt.
    #[track_caller]
    fn assert_failed_at_once(&self, code: &str) {
        let task = &self.api.status(&self.id)["tasks"][0];
        assert_eq!(task["state"], "failed", "{task}");
        assert_eq!(task["failure"]["code"], code);
        assert_eq!(task["attempt"], 1);
        assert_eq!(self.api.wait_for_end(&self.id)["state"], "failed");
    }
}

#[test]
fn a_task_has_its_kinds_work_and_goes_only_to_the_role_that_runs_it() {
    for scenario in scenarios() {
        let (worker, other) = scenario.agents().worker_and_other();
        let offered = worker.next_task();

        let status = scenario.api.status(&scenario.id);
        let accepted = status["created"].as_str().unwrap().parse().unwrap();
        let mut work = offered.task.work.clone();
        if let Work::Exec(order) = &mut work {
            // The coordinator fills this in.
            assert_ne!(std::mem::take(&mut order.sealed_command), "");
        }
        assert_eq!(work, scenario.job.work(0, accepted).unwrap());
        assert_eq!(offered.task.attempt.task.job.to_string(), scenario.id);

        if scenario.completion() == Completion::Observed {
            let watch = scenario.cluster.next_task();
            assert!(matches!(watch.task.work, Work::Watch(_)));
        } else {
            assert!(!other.has_task(), "{} has a task too", other.role());
        }
    }
}

#[test]
fn the_kinds_of_the_first_release_keep_their_roles() {
    let site = Role::Site("default".parse().unwrap());
    let cluster = Role::Cluster("default".parse().unwrap());
    for (kind, role) in [
        (JobKind::Join, &site),
        (JobKind::Leave, &site),
        (JobKind::Monitor, &site),
        (JobKind::Logs, &site),
        (JobKind::HostKeys, &site),
        (JobKind::Render, &cluster),
        (JobKind::Nodes, &cluster),
        (JobKind::Apply, &cluster),
    ] {
        let job = Job::example(&kind).unwrap();
        let placement = job.spec().placement(0).unwrap();
        assert_eq!(placement.role(&job.targets()[0].site), *role, "{kind}");
    }
}

#[test]
fn a_job_ends_on_its_final_report_in_one_attempt() {
    for scenario in scenarios() {
        let status = scenario.succeed();
        assert_eq!(status["state"], "succeeded");
        assert_eq!(status["counts"], json!({"succeeded": 1}));
        assert_eq!(status["tasks"][0]["attempt"], 1);
    }
}

#[test]
fn a_job_publishes_its_events_in_order() {
    for scenario in scenarios() {
        scenario.succeed();
        let events = scenario.api.events(&scenario.id);
        let [accepted, changes @ .., ended] = events.as_slice() else {
            panic!("{events:#?}");
        };
        assert_eq!(accepted["type"], "muster.v1.job.accepted");
        assert_eq!(accepted["data"]["kind"], json!(scenario.kind));
        assert_eq!(ended["type"], "muster.v1.job.ended");
        assert_eq!(ended["data"]["kind"], json!(scenario.kind));

        for (change, sequence) in changes.iter().zip(1..) {
            assert_eq!(change["type"], "muster.v1.task.changed");
            assert_eq!(change["data"]["sequence"], sequence);
            assert_eq!(change["data"]["final"], sequence == changes.len());
        }
        assert_eq!(changes.last().unwrap()["data"]["state"], "succeeded");
    }
}

#[test]
fn a_job_is_listed_by_the_api_and_shown_by_the_cli() {
    for scenario in scenarios() {
        scenario.succeed();
        let listed = scenario.api.list("jobs");
        assert_eq!(listed.len(), 1);
        assert_eq!(listed[0]["job"], scenario.id);
        assert_eq!(listed[0]["kind"], json!(scenario.kind));

        let user = scenario.fleet.user();
        let table = user.run("jobs").exits(0);
        table.stdout_has(&scenario.id);
        table.stdout_has(&scenario.kind.to_string());
        user.run(&format!("watch {}", scenario.id)).exits(0);
    }
}

#[test]
fn a_job_and_its_task_are_counted_from_zero() {
    for scenario in scenarios() {
        let coordinator = scenario.fleet.coordinator.as_ref().unwrap();
        let labels = format!(
            r#"{{cluster="{}",kind="{}",outcome="succeeded"}}"#,
            scenario.job.cluster(),
            scenario.kind
        );

        // Prometheus sees no increase in a series that starts at 1.
        coordinator.wait_for_metric(&format!("muster_jobs_total{labels} 0"));
        coordinator.wait_for_metric(&format!("muster_tasks_total{labels} 0"));
        scenario.succeed();
        coordinator.wait_for_metric(&format!("muster_jobs_total{labels} 1"));
        coordinator.wait_for_metric(&format!("muster_tasks_total{labels} 1"));
    }
}

#[test]
fn a_running_job_can_be_canceled_and_its_agent_is_told() {
    for scenario in scenarios() {
        let task = scenario.agents().start_task();
        scenario
            .api
            .expect_ok("cancel", json!({"job": scenario.id}));

        let status = scenario.api.wait_for_end(&scenario.id);
        assert_eq!(status["state"], "cancelled");
        assert_eq!(status["tasks"][0]["state"], "cancelled");
        assert_eq!(task.renew(), AttemptStatus::Ended);
    }
}

#[test]
fn a_failure_ends_a_job_with_the_agents_code() {
    for scenario in scenarios() {
        let task = scenario.agents().start_task();
        let failure = Failure::new(Code::CLUSTER_FORBIDDEN, "it is refused", "allow it");
        if scenario.completion() == Completion::Observed {
            task.observe(Observation::Refused(failure));
        } else {
            task.report(Report::Failed(failure));
        }
        scenario.assert_failed_at_once("cluster.forbidden");
    }
}

#[test]
fn a_final_report_that_does_not_fit_the_job_fails_its_task_at_once() {
    for scenario in scenarios() {
        let (worker, _) = scenario.agents().worker_and_other();
        let task = worker.next_task();
        if scenario.completion() != Completion::Observed {
            task.claim();
        }

        let message = "done".to_owned();
        let misfit = match scenario.completion() {
            Completion::Done => Report::Left(message),
            _ => Report::Done {
                message,
                output: None,
            },
        };
        assert_eq!(task.report(misfit), AttemptStatus::Ended);
        scenario.assert_failed_at_once("task.unsupported");
    }
}

#[test]
fn a_task_waits_for_an_agent_that_supports_its_kind_and_names_the_one_that_does_not() {
    for kind in JobKind::ALL {
        eprintln!("--- the kind {kind}");
        let job = Job::example(kind).unwrap();
        let site = Role::Site(job.targets()[0].site.clone());
        let cluster = Role::Cluster(job.cluster());
        let runs_at_site = job.spec().placement(0).unwrap().runs_at_site;
        let is_observed = job.spec().policy().completion == Completion::Observed;
        let [needed, other] = if runs_at_site && !is_observed {
            [site, cluster]
        } else {
            [cluster, site]
        };

        let fleet = Fleet::start();
        let api = fleet.api();
        let _other = ScriptedAgent::with_role(other).start(&fleet);
        let outdated = ScriptedAgent::with_role(needed.clone())
            .name("outdated")
            .features(&[])
            .start(&fleet);
        let id = api.submit(json!(job));
        let waiting = api.wait_for_task(&id, 0, "waiting");
        assert_has(waiting["message"].as_str().unwrap(), "outdated");
        assert!(!outdated.has_task());

        outdated.stop();
        let upgraded = ScriptedAgent::with_role(needed).start(&fleet);
        assert_eq!(upgraded.next_task().task.attempt.number, 1);
    }
}
