//! Turns a plan into jobs, in the order in which they must run. Nothing here does I/O.

use std::collections::{BTreeMap, HashSet};

use muster_messages::job::{Job, Join, Leave, Method, SyncNodes};
use muster_messages::value::KeadmVersion;
use muster_messages::wire;

use crate::drift::{HostToJoin, Plan};

/// The most bytes of targets in one `Sync` job, whose record must fit one NATS message.
const SYNC_JOB_BYTES: usize = 512 * 1024;

/// A group of jobs that ends before the next one starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// New nodes come first, so that the pods of pruned ones have somewhere to go.
    Join,
    Label,
    Prune,
    /// The hosts that the pruned nodes ran on join under their new names.
    JoinRenamed,
    LabelRenamed,
}

impl Phase {
    pub(super) const ALL: [Self; 5] = [
        Self::Join,
        Self::Label,
        Self::Prune,
        Self::JoinRenamed,
        Self::LabelRenamed,
    ];
}

/// Builds the jobs of one sync.
pub(super) struct JobBuilder<'a> {
    /// The plan that the user is shown.
    pub(super) confirmed: &'a Plan,
    /// The settings of the joins.
    pub(super) join: Join,
    /// The settings of the leave, or `None` without `--prune`.
    pub(super) leave: Option<Leave>,
}

impl JobBuilder<'_> {
    /// Returns how many hosts will be joined or rechecked.
    pub(super) fn joins(&self) -> usize {
        let can_join = |join: &&HostToJoin| !join.is_renamed || self.leave.is_some();
        self.confirmed.work.joins.iter().filter(can_join).count()
    }

    /// Returns how many nodes will be removed.
    pub(super) fn removals(&self) -> usize {
        match self.leave {
            Some(_) => self.confirmed.work.removals.len(),
            None => 0,
        }
    }

    pub(super) fn has_work(&self) -> bool {
        self.joins() + self.confirmed.work.changes.len() + self.removals() > 0
    }

    /// Returns the jobs of a phase. `current` is the confirmed plan, or a later one for its hosts.
    pub(super) fn jobs(&self, phase: Phase, current: &Plan) -> Vec<Job> {
        let joins = self.confirmed.work.joins.iter();
        let renamed: HashSet<_> = joins.filter(|it| it.is_renamed).map(|it| it.row).collect();
        let is_renamed = |row| renamed.contains(&row);

        match phase {
            Phase::Join => self.join_jobs(current, |row| !is_renamed(row)),
            Phase::Label => sync_jobs(current, |row| !is_renamed(row)),
            Phase::Prune => Vec::from_iter(self.leave_job(current)),
            Phase::JoinRenamed => self.join_jobs(current, is_renamed),
            Phase::LabelRenamed => sync_jobs(current, is_renamed),
        }
    }

    /// Returns a job for each release of KubeEdge that the hosts need, which is mostly one job.
    fn join_jobs(&self, plan: &Plan, is_due: impl Fn(usize) -> bool) -> Vec<Job> {
        let settings = &self.join.settings;
        let is_keadm = settings.chosen_method() == Some(Method::Keadm);

        let mut jobs = BTreeMap::<Option<KeadmVersion>, Join>::new();
        for wanted in &plan.work.joins {
            if !is_due(wanted.row) || wanted.is_renamed {
                continue;
            }

            let mut host = wanted.host.clone();
            let mut version = settings.keadm.version.clone();
            if is_keadm {
                // keadm can't set taints, so the next phase does.
                host.settings.taints.clear();
                version = version.or_else(|| wanted.version.as_ref()?.parse().ok());
            }

            let job = jobs.entry(version.clone());
            let job = job.or_insert_with(|| self.join.clone());
            job.settings.keadm.version = version;
            job.hosts.push(host);
        }
        jobs.into_values().map(Job::Join).collect()
    }

    /// Leaves out a node whose name another Node has taken since the user saw the plan.
    fn leave_job(&self, plan: &Plan) -> Option<Job> {
        let mut leave = self.leave.clone()?;
        let confirmed: HashSet<_> = self.confirmed.work.removals.iter().collect();

        let removals = plan
            .work
            .removals
            .iter()
            .filter(|it| confirmed.contains(it));
        leave.nodes = removals.filter_map(|it| it.name.parse().ok()).collect();
        (!leave.nodes.is_empty()).then_some(Job::Leave(leave))
    }
}

fn sync_jobs(plan: &Plan, is_due: impl Fn(usize) -> bool) -> Vec<Job> {
    let mut jobs = Vec::new();
    let mut job = SyncNodes::default();
    let mut bytes = 0;

    for change in plan.work.changes.iter().filter(|it| is_due(it.row)) {
        if bytes >= SYNC_JOB_BYTES {
            jobs.push(Job::Sync(std::mem::take(&mut job)));
            bytes = 0;
        }
        bytes += wire::json(&change.target).len();
        job.nodes.push(change.target.clone());
    }

    if !job.nodes.is_empty() {
        jobs.push(Job::Sync(job));
    }
    jobs
}
