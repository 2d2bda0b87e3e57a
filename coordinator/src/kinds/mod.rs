//! What a few kinds of job do in the store, besides changing their tasks.
//!
//! Everything else that differs between kinds comes from
//! [`JobSpec`](muster_messages::job::JobSpec), so a new kind normally needs no code here. A kind
//! that does gets a file of its own, and an arm in the hook that it needs.

mod already_joined;
mod apply;
mod assign;
mod exec;
mod host_keys;
mod join;
mod leave;
mod logs;
mod repeated_join;
mod sync;

use muster_messages::api::ApiError;
use muster_messages::call::{Intent, Report};
use muster_messages::check::Check;
use muster_messages::failure::Failure;
use muster_messages::fleet::Assignment;
use muster_messages::host::{HostRecord, Machine, NodeState};
use muster_messages::job::{Completion, Job, LogSource, Logs};
use muster_messages::manifest;
use muster_messages::task::QueueScope;
use muster_messages::value::TransferId;

use self::already_joined::AlreadyJoined;
pub(crate) use self::apply::ManifestSealer;
use self::assign::Assigner;
pub(crate) use self::exec::{CommandOutputs, CommandSealer};
use self::join::Reservations;
use self::leave::Departure;
use self::repeated_join::{Differences, JoinedHost};
use self::sync::SyncedNode;
use crate::agents::ClusterQueries;
use crate::decide::sync::{after_change, before_change};
use crate::decide::{JobRecord, TaskRecord};
use crate::error::Error;
use crate::fleet::Fleet;
use crate::node_leases::NodeLeases;
use crate::store::{HostRecords, JobStore, JobView, MoveRecords, Pins, Replacements};

/// How many bytes of output a task may store, for a kind that ends with `Report::Done`.
const DEFAULT_OUTPUT_LIMIT: u64 = 16 << 20;

/// The hooks through which kinds take part in a job's life, in the order in which they are called.
#[derive(Clone)]
pub(crate) struct Kinds {
    pub(crate) jobs: JobStore,
    pub(crate) hosts: HostRecords,
    pub(crate) fleet: Fleet,
    pub(crate) pins: Pins,
    pub(crate) moves: MoveRecords,
    pub(crate) replacements: Replacements,
    pub(crate) leases: NodeLeases,
    pub(crate) queries: ClusterQueries,
    pub(crate) sealer: ManifestSealer,
    pub(crate) commands: CommandSealer,
    pub(crate) outputs: CommandOutputs,
}

impl Kinds {
    /// Completes a job that has been submitted, before it is stored.
    pub(crate) async fn on_admit(&self, job: &mut Job, lane: &QueueScope) -> Result<(), ApiError> {
        match job {
            Job::Apply(apply) => self.sealer.seal_inline_manifests(apply, lane).await?,
            Job::Logs(logs) if logs.sources.is_empty() => {
                logs.sources = self.log_sources(logs, lane).await?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Runs once the job's start time has come and its cluster agent is online.
    ///
    /// Each coordinator calls it, and calls it again after a restart.
    pub(crate) async fn on_start(&self, view: &JobView) -> Result<(), Error> {
        let record = view.record();
        let Job::Join(join) = &*record.job else {
            return Ok(());
        };
        let already_joined = AlreadyJoined {
            jobs: &self.jobs,
            hosts: &self.hosts,
            leases: &self.leases,
            fleet: &self.fleet,
            view,
            job: &record,
            join,
        };
        already_joined.finish_tasks().await
    }

    /// Returns the objections to a task that an agent has just claimed, given its node's record.
    pub(crate) async fn on_claim(
        &self,
        job: &Job,
        record: Option<&HostRecord>,
    ) -> Result<Vec<Failure>, Error> {
        match (job, record) {
            (Job::Leave(_), Some(record)) => leave::objections(&self.jobs, record).await,
            _ => Ok(Vec::new()),
        }
    }

    /// Returns the assignment that a task needs with its claim, or the objection to that task.
    pub(crate) async fn assignment_for_claim(
        &self,
        job: &JobRecord,
        index: usize,
    ) -> Result<Result<Option<Assignment>, Failure>, Error> {
        if let Some(node) = SyncedNode::of(&self.fleet, job, index) {
            return Ok(node.assignment().await?.map(Some));
        }
        let (Job::Leave(leave), Some(cluster_uid)) = (&*job.job, &job.cluster_uid) else {
            return Ok(Ok(None));
        };

        // A machine that has user-data, and has never booted, is known by nothing else.
        let assignments = self.fleet.assignments.snapshot().await?;
        let name = leave.nodes.get(index).map(|node| &node.name);
        let assigned = name.and_then(|name| assignments.assignment(cluster_uid, name));
        Ok(Ok(assigned.cloned()))
    }

    /// Returns the keys that a task needs with its claim, encrypted to the claim's `holder`.
    pub(crate) async fn access_for_claim(
        &self,
        job: &JobRecord,
        task: &TaskRecord,
        holder: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let (Job::Exec(exec), Some(holder)) = (&*job.job, holder) else {
            return Ok(None);
        };
        let mut earlier = None;
        if task.status.changed {
            earlier = Some(self.outputs.progress(job, task).await?);
        }
        Ok(self.commands.access_for(exec, holder, earlier))
    }

    /// Returns the objections to joining `machine` as the target at `index`. Nothing is stored.
    pub(crate) async fn on_vet(
        &self,
        view: &JobView,
        index: usize,
        machine: &Machine,
        intent: Intent,
    ) -> Result<Vec<Failure>, Error> {
        self.reservations(view, index).vet(machine, intent).await
    }

    /// Returns a warning if `machine` has joined before, and its node differs from the job.
    pub(crate) async fn on_keep(
        &self,
        job: &JobRecord,
        index: usize,
        machine: &Machine,
    ) -> Result<Option<Check>, Error> {
        let Some(cluster_uid) = &job.cluster_uid else {
            return Ok(None);
        };
        let record = self.hosts.get(cluster_uid, &machine.name).await?;
        let host = JoinedHost {
            index,
            machine: record.as_ref().map_or(machine, |record| &record.machine),
            record: record.as_ref(),
        };

        let mut differences = Differences::new(&self.jobs, &self.fleet, job);
        Ok(differences.warnings(&[host]).await?.remove(&index))
    }

    /// Stores what follows from a step that changes its target, before the agent may start it.
    pub(crate) async fn on_change(&self, view: &JobView, index: usize) -> Result<(), Error> {
        let record = view.record();
        if let Some(node) = SyncedNode::of(&self.fleet, &record, index) {
            return node.record(before_change).await;
        }
        match *record.job {
            Job::Leave(_) => leave::mark_record(&self.hosts, &record, &view.targets[index]).await,
            _ => Ok(()),
        }
    }

    /// Stores what follows from a reservation or a final report, before the task itself changes.
    ///
    /// It is called only for the holder of the claim, and never in a dry run. If it returns a
    /// failure, the task fails with that instead.
    pub(crate) async fn on_report(
        &self,
        view: &JobView,
        index: usize,
        report: &Report,
    ) -> Result<Option<Failure>, Error> {
        let record = view.record();
        let target = &view.targets[index];
        match (&*record.job, report) {
            (
                _,
                Report::Reserve {
                    machine, intent, ..
                },
            ) => {
                let reservations = self.reservations(view, index);
                let refusal = reservations.reserve(machine, *intent).await?;
                if refusal.is_none() {
                    let assigner = self.assigner(&record, view, index);
                    assigner.joining(machine, *intent).await?;
                }
                Ok(refusal)
            }
            (Job::Render(render), Report::Rendered { .. }) => {
                self.assigner(&record, view, index).rendered(render).await?;
                Ok(None)
            }
            (_, Report::Done { .. }) => {
                if let Some(node) = SyncedNode::of(&self.fleet, &record, index) {
                    node.record(after_change).await?;
                }
                Ok(None)
            }
            (Job::HostKeys(scan), Report::Scanned(key)) => {
                host_keys::pin(&self.pins, scan, index, &target.site, key).await
            }
            (Job::Leave(_), Report::Left(_)) => {
                let departure = Departure {
                    jobs: &self.jobs,
                    fleet: &self.fleet,
                    pins: &self.pins,
                    moves: &self.moves,
                };
                departure.forget_node(&record, index, target).await?;
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    /// Returns the warnings that a task gets along with its final report.
    pub(crate) async fn warnings_about(
        &self,
        view: &JobView,
        index: usize,
        report: &Report,
    ) -> Result<Vec<Check>, Error> {
        match (report, view.record().job.host(index)) {
            (Report::Scanned(key), Some(host)) => {
                let site = &view.targets[index].site;
                host_keys::conflicts(&self.hosts, site, &host, key).await
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Stores what follows from a Node that a task's watch has seen Ready, before the task changes.
    pub(crate) async fn on_node_ready(
        &self,
        view: &JobView,
        index: usize,
        node: &NodeState,
    ) -> Result<(), Error> {
        let record = view.record();
        match &*record.job {
            Job::Join(_) => self.reservations(view, index).confirm(node).await,
            Job::Monitor(monitor) => {
                let assigner = self.assigner(&record, view, index);
                assigner.monitored(monitor, node).await
            }
            _ => Ok(()),
        }
    }

    /// Finds where the logs that a job asks for are.
    pub(crate) async fn log_sources(
        &self,
        logs: &Logs,
        lane: &QueueScope,
    ) -> Result<Vec<LogSource>, ApiError> {
        logs::find_sources(&self.fleet, logs, lane).await
    }

    fn assigner<'a>(&'a self, job: &'a JobRecord, view: &'a JobView, index: usize) -> Assigner<'a> {
        Assigner {
            fleet: &self.fleet,
            job,
            target: &view.targets[index],
            index,
        }
    }

    fn reservations<'a>(&'a self, view: &'a JobView, index: usize) -> Reservations<'a> {
        Reservations {
            jobs: &self.jobs,
            hosts: &self.hosts,
            pins: &self.pins,
            moves: &self.moves,
            view,
            index,
        }
    }
}

/// Returns whether a transfer is an upload that the agent of the target at `index` may fetch.
pub(crate) fn has_upload(job: &Job, index: usize, id: &TransferId) -> bool {
    let uploads = job.spec().uploads(index);
    uploads.iter().any(|(upload, _)| upload == id)
}

/// Returns how many bytes of output one task may store, or `None` if the kind has no output.
pub(crate) fn output_limit(job: &Job) -> Option<u64> {
    match job {
        Job::Logs(logs) => Some(logs.settings.most_of_a_target().0),
        Job::Apply(_) => Some(manifest::LARGEST as u64),
        _ if job.spec().policy().completion == Completion::Done => Some(DEFAULT_OUTPUT_LIMIT),
        _ => None,
    }
}

/// Returns why a job that has ended can't be retried, if it can't. The text follows the job's id.
pub(crate) fn reason_against_retry(job: &Job) -> Option<&'static str> {
    match job {
        Job::Render(render) if render.settings.recipient.is_some() => {
            Some("encrypted its user-data for a command that has exited; run that command again")
        }
        _ => None,
    }
}
