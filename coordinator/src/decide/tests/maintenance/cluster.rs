//! A cluster with its jobs, permits and cordons, whose clock and agents a test moves on by hand.
//!
//! A node's site is the first letter of its name, and a name that ends in `0` runs the site's agent.
//! A job is shown as one letter for each task: `d`raining, `r`ebooting, or the first of its state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::sites::SiteChange;
use muster_messages::call::Report;
use muster_messages::event::{Action, Step, TaskState};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Job;
use muster_messages::query::ServiceStatus;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::JobId;

use crate::decide::node_lease::Party;
use crate::decide::permit::{Permit, Permits};
use crate::decide::return_to_service::Absence;
use crate::decide::site::{SiteRecord, StoredSites};
use crate::decide::tests::fixtures::{claim, holder, pending_tasks, schedule, steer, step};
use crate::decide::{
    Availability, Impairments, Input, JobRecord, ScheduleContext, TaskRecord, TurnRequest,
    reason_to_pause,
};

/// A Monday. It is when each test starts.
const START: &str = "2027-01-04T12:00Z";

/// The settings of a reboot that may take 30 minutes for each node.
const HALF_AN_HOUR: &str = "drainTimeout: 10m, rebootTimeout: 10m, readyTimeout: 10m, soak: 0";

/// A task, as the position of its job and its own.
pub(super) type At = (usize, usize);

pub(super) struct Cluster {
    pub(super) now: Timestamp,
    pub(super) jobs: Vec<JobRecord>,
    pub(super) tasks: Vec<Vec<Arc<TaskRecord>>>,
    pub(super) permits: Permits,
    pub(super) sites: StoredSites,
    /// The job that has cordoned each node.
    pub(super) cordons: BTreeMap<String, JobId>,
    pub(super) not_ready: BTreeSet<&'static str>,
    pub(super) needs_nothing: BTreeSet<&'static str>,
    /// The letters of the sites that have no agent.
    pub(super) offline: &'static str,
    pub(super) is_api_server_down: bool,
    /// Whether the jobs belong to embedded commands that have stopped.
    pub(super) is_interrupted: bool,
}

impl Cluster {
    pub(super) fn new() -> Self {
        Self {
            now: START.parse().unwrap(),
            jobs: Vec::new(),
            tasks: Vec::new(),
            permits: Permits::default(),
            sites: StoredSites::new(),
            cordons: BTreeMap::new(),
            not_ready: BTreeSet::new(),
            needs_nothing: BTreeSet::new(),
            offline: "",
            is_api_server_down: false,
            is_interrupted: false,
        }
    }

    /// Returns a cluster with one reboot.
    pub(super) fn rebooting(nodes: &str, fields: &str) -> Self {
        let mut cluster = Self::new();
        cluster.reboot(nodes, fields);
        cluster
    }

    pub(super) fn reboot(&mut self, nodes: &str, fields: &str) {
        self.submit(nodes, &format!("kind: Reboot, {HALF_AN_HOUR}, {fields}"));
    }

    pub(super) fn submit(&mut self, nodes: &str, fields: &str) {
        let node = |name: &str| format!("{{name: {name}, site: {}}}", &name[..1]);
        let nodes: Vec<_> = nodes.split(' ').map(node).collect();
        let nodes = nodes.join(", ");
        let text = format!("{{apiVersion: muster/v1, clusterUid: u, nodes: [{nodes}], {fields}}}");

        let id = format!("j{}", self.jobs.len()).parse().unwrap();
        let job = Job::parse(text.as_bytes()).unwrap();
        let record = JobRecord::new(id, job, QueueScope::shared(), self.now);
        self.tasks.push(pending_tasks(&record));
        self.jobs.push(record);
    }

    pub(super) fn set_site(&mut self, site: &str, zone: &str, window: Option<&str>) {
        let mut change = SiteChange::default();
        change.time_zone = Some(zone.parse().unwrap());
        change.window = window.map(|window| window.parse().unwrap());

        let mut record = SiteRecord::new(site.parse().unwrap());
        record.change(&change, self.now);
        self.sites.insert(record.site.clone(), Arc::new(record));
    }

    pub(super) fn task(&self, (job, index): At) -> &TaskRecord {
        &self.tasks[job][index]
    }

    pub(super) fn party(&self, at: At) -> Party<'_> {
        Party {
            job: &self.jobs[at.0],
            task: self.task(at),
        }
    }

    pub(super) fn all_tasks(&self) -> Vec<At> {
        let of_job = |job: usize| (0..self.tasks[job].len()).map(move |index| (job, index));
        (0..self.jobs.len()).flat_map(of_job).collect()
    }

    pub(super) fn apply(&mut self, at: At, input: &Input) {
        if let Some(next) = self.task(at).apply(&self.jobs[at.0], input, self.now) {
            self.tasks[at.0][at.1] = Arc::new(next);
        }
    }

    pub(super) fn steer(&mut self, job: usize, action: Action) {
        self.now += SignedDuration::from_secs(1);
        steer(&mut self.jobs[job], action, self.now.as_second());
        self.now += SignedDuration::from_secs(1);
    }

    /// Moves the clock. The online agents renew their claims meanwhile.
    pub(super) fn set_time(&mut self, time: &str) {
        self.pass(time.parse::<Timestamp>().unwrap().duration_since(self.now));
    }

    pub(super) fn wait(&mut self, seconds: i64) {
        self.pass(SignedDuration::from_secs(seconds));
    }

    fn pass(&mut self, time: SignedDuration) {
        self.now += time;
        for at in self.all_tasks() {
            let status = &self.task(at).status;
            if !self.offline.contains(&*status.site) {
                self.apply(at, &Input::Renew(holder(status.attempt, "a")));
            }
        }
    }

    /// Runs the coordinator and the agents until nothing more is due, and shows the jobs.
    pub(super) fn settle(&mut self) -> String {
        for _ in 0..8 {
            self.review_permits();
            for job in 0..self.jobs.len() {
                for (index, input) in self.due(job) {
                    self.apply((job, index), &input);
                }
            }
            for at in self.all_tasks() {
                self.start_if_queued(at);
            }
        }

        let letter = |task: &Arc<TaskRecord>| match (task.status.state, task.status.step) {
            (TaskState::Running, Some(step)) => step.to_string().remove(0),
            (state, _) => state.to_string().remove(0),
        };
        let show = |tasks: &Vec<_>| tasks.iter().map(letter).collect::<String>();
        self.tasks.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    /// Does what the reconciler does before it applies the scheduler's inputs, and returns those.
    pub(super) fn due(&mut self, job: usize) -> Vec<(usize, Input)> {
        if reason_to_pause(&self.jobs[job], &self.tasks[job]).is_some() {
            self.steer(job, Action::Pause);
        }
        let record = &mut self.jobs[job];
        let tasks = &self.tasks[job];
        let own_sites = tasks.iter().map(|task| &task.status.site);
        record.deadline = record.deadline_with_windows(own_sites, &self.sites);
        self.permits.release_succeeded(record, tasks);

        let offline = self.offline;
        let context = ScheduleContext {
            now: self.now,
            claim_time: self.now,
            agents: Availability {
                is_online: &|role| !matches!(role, Role::Site(site) if offline.contains(&**site)),
                outdated: &|_| None,
                impairments: &|_| Impairments {
                    is_api_server_down: self.is_api_server_down,
                    fastest_wrong_clock: None,
                },
            },
            sites: &self.sites,
            is_settled: true,
        };
        schedule(record, tasks, &context, &self.permits)
    }

    /// Has an agent claim a queued task, and go on as far as its drain.
    pub(super) fn start_if_queued(&mut self, at: At) {
        let status = self.task(at).status.clone();
        if status.state != TaskState::Queued {
            return;
        }
        self.apply(at, &claim(status.attempt));
        if self.task(at).claim.is_none() || self.jobs[at.0].disruption().is_none() {
            return;
        }

        if self.needs_nothing.contains(&*status.target) {
            self.succeed(at);
        } else if !self.ask_permit(at) {
            let input = Input::Yield {
                caller: holder(status.attempt, "a"),
                hosts_agent: status.target.ends_with('0'),
            };
            self.apply(at, &input);
        } else if self.task(at).has_acted() {
            self.act(at);
        } else {
            self.report(at, step(Step::Drain));
            self.cordons
                .insert(status.target, self.jobs[at.0].id.clone());
        }
    }

    fn ask_permit(&mut self, (job, index): At) -> bool {
        let tasks = &self.tasks[job];
        let party = Party {
            job: &self.jobs[job],
            task: &tasks[index],
        };
        let request = TurnRequest {
            job: party.job,
            task: party.task,
            tasks,
            hosts_agent: party.task.status.target.ends_with('0'),
        };

        let wanted = Permit::new(party, request.hosts_agent).unwrap();
        if !request.is_due(&self.sites, self.now) {
            return false;
        }
        self.permits.grant(party, &wanted);
        self.permits.0.contains(&wanted)
    }

    pub(super) fn report(&mut self, at: At, report: Report) {
        let caller = holder(self.task(at).status.attempt, "a");
        self.apply(at, &Input::Report(caller, Box::new(report)));
    }

    pub(super) fn act(&mut self, at: At) {
        self.report(at, step(Step::Reboot));
    }

    /// Has the agent uncordon its node, and report success.
    pub(super) fn succeed(&mut self, at: At) {
        let name = self.task(at).status.target.clone();
        self.cordons.remove(&name);
        self.not_ready.remove(&*name);

        let message = String::new();
        let output = None;
        self.report(at, Report::Done { message, output });
    }

    /// Has the agent reboot its node and fail. It uncordons the node only if that is Ready.
    pub(super) fn fail(&mut self, at: At) {
        let name = self.task(at).status.target.clone();
        if !self.not_ready.contains(&*name) {
            self.cordons.remove(&name);
        }

        self.act(at);
        self.report(
            at,
            Report::Failed(Failure::new(Code::NODE_UNHEALTHY, "", "")),
        );
    }

    /// Makes one pass over the permits that no agent is using.
    pub(super) fn review_permits(&mut self) {
        for permit in self.permits.0.clone() {
            let task = &permit.lease.holder;
            let job = self.jobs.iter().position(|job| job.id == task.job).unwrap();
            let holder = Some(self.party((job, task.target)));
            let absence = Absence::of(&permit, holder, self.is_interrupted, self.now);
            let Some(absence) = absence.filter(|it| it.needs_look(&permit, self.now)) else {
                continue;
            };

            let mut node = ServiceStatus::default();
            node.is_ready = !self.not_ready.contains(&*permit.node);
            let owner = self
                .cordons
                .get(&*permit.node)
                .filter(|id| **id == task.job);
            node.cordon_owner = owner.map(ToString::to_string);

            let verdict = absence.decide(&permit, Some(&node), self.now);
            if verdict.lifts_cordon {
                self.cordons.remove(&*permit.node);
            }
            self.permits.update(&permit, verdict.state);
        }
    }

    pub(super) fn cordoned(&self) -> String {
        Vec::from_iter(self.cordons.keys().cloned()).join(" ")
    }
}
