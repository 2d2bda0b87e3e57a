//! The tasks that agents get, as they follow from a job.

use muster_messages::call::Intent;
use muster_messages::job::{Job, Means, Method, Newcomer, Until};
use muster_messages::task::{
    ApplyOrder, Attempt, JoinOrder, LeaveOrder, LogsOrder, RenderOrder, Role, Task, TaskId, Work,
};
use muster_messages::watch::{Approval, Subject, WatchOrder};

use super::{JobRecord, TaskRecord};

impl JobRecord {
    /// What is to be done in the task's current attempt.
    pub(crate) fn work(&self, task: &TaskRecord) -> Option<Task> {
        let (index, site) = (task.status.index, &task.status.site);
        let work = match &self.job {
            Job::Join(join) => Work::Join(Box::new(JoinOrder {
                host: self.job.host(index)?,
                settings: join.settings.clone(),
                hosts: join.hosts.len(),
            })),
            Job::Leave(leave) => Work::Leave(Box::new(LeaveOrder {
                member: leave.member(index)?,
                settings: leave.settings.clone(),
                since: self.first_asked(),
            })),
            Job::Monitor(monitor) => Work::Probe {
                address: monitor.machines.get(index)?.address?,
            },
            Job::Render(render) => Work::Render(Box::new(RenderOrder {
                machine: render.machines.get(index)?.clone(),
                settings: render.settings.clone(),
            })),
            Job::HostKeys(scan) => Work::Scan {
                host: Box::new(self.job.host(index)?),
                replace: scan.replace,
            },
            Job::Nodes(nodes) => Work::Nodes {
                selector: nodes.selector.clone(),
            },
            Job::Apply(apply) => Work::Apply(Box::new(ApplyOrder {
                uploads: apply.uploads.get(&self.destination(index)?.0)?.clone(),
                settings: apply.settings.clone(),
            })),
            Job::Logs(logs) => {
                let source = logs.sources.get(index)?.clone();
                let concerned = logs.sources.iter().filter(|_| source.means == Means::Api);
                let nodes = concerned
                    .filter_map(|other| other.host.name.clone())
                    .collect();
                Work::Logs(Box::new(LogsOrder {
                    source,
                    settings: logs.settings.clone(),
                    nodes,
                }))
            }
            _ => return None,
        };
        let sealed_credential = self.job.common().sealed_credentials.get(site).cloned();
        Some(Task {
            sealed_credential,
            ..self.task(
                index,
                task.status.attempt,
                self.caller_role(index, site),
                work,
            )?
        })
    }

    /// What the cluster role is to watch; for a join, once the site has reserved a Node name.
    pub(crate) fn watch(&self, task: &TaskRecord) -> Option<Task> {
        let index = task.status.index;
        let (subject, tokens, approval) = match &self.job {
            Job::Join(join) => {
                let (watch, given) = (task.watch.as_ref()?, &join.hosts.get(index)?.address);
                let (machine, is_kubeadm) =
                    (&watch.machine, watch.machine.method == Method::Kubeadm);
                (
                    Subject::Probed {
                        name: machine.name.clone(),
                        machine_id: machine.machine_id.clone(),
                    },
                    is_kubeadm && (watch.intent != Intent::Keep || watch.attempt > 1),
                    (is_kubeadm && join.settings.approve_csrs).then(|| Approval {
                        bootstrapper: None,
                        hosts: machine.certifiable(given),
                    }),
                )
            }
            Job::Monitor(monitor) => {
                let Newcomer {
                    name,
                    address,
                    other_addresses,
                    ..
                } = monitor.machines.get(index)?;
                let others = other_addresses.iter().map(ToString::to_string);
                let hosts = name
                    .iter()
                    .map(ToString::to_string)
                    .chain(address.iter().map(ToString::to_string))
                    .chain(others)
                    .collect();
                let approval = Approval {
                    bootstrapper: monitor.bootstrapper.as_ref().map(ToString::to_string),
                    hosts,
                };
                (
                    Subject::Described {
                        address: *address,
                        name: name.clone(),
                    },
                    false,
                    monitor.approve_csrs.then_some(approval),
                )
            }
            _ => return None,
        };
        let needs_csrs = approval.is_some() || self.awaits_serving(task);
        let order = WatchOrder {
            subject,
            since: self.created,
            tokens,
            needs_csrs,
            approval,
        };
        self.task(
            index,
            task.wanted_watch()?,
            Role::Cluster(self.job.cluster()),
            Work::Watch(Box::new(order)),
        )
    }

    pub(super) fn approves_csrs(&self) -> bool {
        matches!(&self.job, Job::Join(join) if join.settings.approve_csrs)
            || matches!(&self.job, Job::Monitor(monitor) if monitor.approve_csrs)
    }

    /// Whether a Ready Node is not enough.
    pub(super) fn awaits_serving(&self, task: &TaskRecord) -> bool {
        match &self.job {
            Job::Monitor(monitor) => monitor.until() == Until::Serving,
            _ => task
                .watch
                .as_ref()
                .is_some_and(|watch| watch.awaits_serving),
        }
    }

    fn task(&self, target: usize, number: u32, role: Role, work: Work) -> Option<Task> {
        let (cluster, managed, cluster_uid) = match self.destination(target) {
            Some((cluster, managed)) => (cluster.clone(), managed, self.uid_of(&cluster)?.clone()),
            None => (self.job.cluster(), None, String::new()),
        };
        Some(Task {
            attempt: Attempt {
                task: TaskId {
                    job: self.id.clone(),
                    target,
                },
                number,
            },
            queue: self.queue(role),
            expires: self.deadline,
            cluster,
            managed,
            cluster_uid,
            dry_run: self.is_dry_run(),
            waive: self.job.common().waive.clone(),
            sealed_credential: None,
            work,
        })
    }
}
