//! Builds the tasks that agents are sent: the work itself, and the watch on a machine's Node.

use muster_messages::call::Intent;
use muster_messages::job::{Job, Join, Monitor, Until};
use muster_messages::task::{Attempt, Role, Task, Work};
use muster_messages::value::Labels;
use muster_messages::watch::{Approval, Subject, WatchOrder};

use super::job::JobRecord;
use super::task::TaskRecord;

impl JobRecord {
    /// Returns the task for an agent to claim, or for a monitor the probe.
    ///
    /// Returns `None` if the target has no work, or if its cluster is not bound to a UID.
    pub(crate) fn work(&self, task: &TaskRecord) -> Option<Task> {
        let index = task.status.index;
        let site = &task.status.site;
        let work = self.job.work(index, self.first_accepted())?;
        let role = self.pulling_role(index, site);

        let mut order = self.task_for(role, index, task.status.attempt, work)?;
        order.sealed_credential = self.job.common().sealed_credentials.get(site).cloned();
        Some(order)
    }

    /// Returns the id that the attempts of a task share, until a user retries the task.
    pub(crate) fn run_id(&self, task: &TaskRecord) -> String {
        let task_id = self.task_id(task.status.index);
        let created = self.created.as_millisecond();
        format!("{task_id}-{created}-{}", task.retried_after())
    }

    /// Returns the task that has the cluster agent watch a machine, if the task needs a watch.
    ///
    /// A join needs one once its agent has reserved a Node name.
    pub(crate) fn watch(&self, task: &TaskRecord) -> Option<Task> {
        let order = match &*self.job {
            Job::Join(join) => self.watch_of_join(join, task)?,
            Job::Monitor(monitor) => self.watch_of_monitor(monitor, task)?,
            _ => return None,
        };
        let order = Box::new(order);
        let labels = self.labels_through_api(task).unwrap_or_default();
        let work = if labels.is_empty() {
            Work::Watch(order)
        } else {
            Work::WatchAndLabel { order, labels }
        };

        let attempt = task.wanted_watch()?;
        self.task_for(self.cluster_role(), task.status.index, attempt, work)
    }

    /// Returns the labels that a task's watch sets. They come from the job, and never from a site.
    fn labels_through_api(&self, task: &TaskRecord) -> Option<Labels> {
        let index = task.status.index;
        if let Job::Monitor(monitor) = &*self.job {
            return Some(monitor.machines.get(index)?.labels.clone());
        }

        let method = task.watch.as_ref()?.machine.method;
        Some(self.job.host(index)?.settings.labels_through_api(method))
    }

    fn watch_of_join(&self, join: &Join, task: &TaskRecord) -> Option<WatchOrder> {
        let watch = task.watch.as_ref()?;
        let machine = &watch.machine;
        let given_address = &join.hosts.get(task.status.index)?.address;

        // An attempt that leaves its host alone gets no token, but an earlier one may have.
        let may_have_token = watch.intent != Intent::Keep || watch.attempt > 1;
        let approves_csrs = machine.method.uses_csrs() && join.settings.approve_csrs;
        let approval = Approval {
            bootstrapper: None,
            hosts: machine.certifiable(given_address),
        };

        Some(WatchOrder {
            subject: Subject::Probed {
                name: machine.name.clone(),
                machine_id: machine.machine_id.clone(),
            },
            since: self.created,
            tokens: machine.method.mints_token() && may_have_token,
            needs_csrs: approves_csrs || self.awaits_serving(task),
            approval: approves_csrs.then_some(approval),
        })
    }

    fn watch_of_monitor(&self, monitor: &Monitor, task: &TaskRecord) -> Option<WatchOrder> {
        let machine = monitor.machines.get(task.status.index)?;

        let mut hosts = Vec::new();
        hosts.extend(machine.name.iter().map(ToString::to_string));
        hosts.extend(machine.address.iter().map(ToString::to_string));
        hosts.extend(machine.other_addresses.iter().map(ToString::to_string));
        let approval = Approval {
            bootstrapper: monitor.bootstrapper.as_ref().map(ToString::to_string),
            hosts,
        };

        Some(WatchOrder {
            subject: Subject::Described {
                address: machine.address,
                name: machine.name.clone(),
            },
            since: self.created,
            tokens: false,
            needs_csrs: monitor.approve_csrs || self.awaits_serving(task),
            approval: monitor.approve_csrs.then_some(approval),
        })
    }

    /// Returns whether the job's watches approve the CSRs of their machines.
    pub(super) fn approves_csrs(&self) -> bool {
        match &*self.job {
            Job::Join(join) => join.settings.approve_csrs,
            Job::Monitor(monitor) => monitor.approve_csrs,
            _ => false,
        }
    }

    /// Returns whether a task needs the kubelet's serving certificate as well as a Ready Node.
    pub(super) fn awaits_serving(&self, task: &TaskRecord) -> bool {
        match (&*self.job, &task.watch) {
            (Job::Monitor(monitor), _) => monitor.until() == Until::Serving,
            (_, Some(watch)) => watch.awaits_serving,
            (_, None) => false,
        }
    }

    /// Wraps `work` in a task for `role`. Returns `None` if its cluster is not bound to a UID.
    fn task_for(&self, role: Role, index: usize, attempt: u32, work: Work) -> Option<Task> {
        let placement = self.placement(index)?;
        let cluster_uid = match &placement.cluster {
            Some(cluster) => self.uid_of(cluster)?.clone(),
            None => String::new(),
        };

        Some(Task {
            attempt: Attempt {
                task: self.task_id(index),
                number: attempt,
            },
            queue: self.queue(role),
            expires: self.last_deadline(),
            cluster: placement.cluster.unwrap_or_else(|| self.job.cluster()),
            managed: placement.managed,
            cluster_uid,
            dry_run: self.is_dry_run(),
            waive: [self.job.common().waive.clone(), work.implied_waivers()].concat(),
            sealed_credential: None,
            work,
        })
    }
}
