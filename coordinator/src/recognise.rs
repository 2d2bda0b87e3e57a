//! Ends the tasks of hosts that have joined already, on the cluster's word and with no SSH.

use std::collections::HashMap;

use muster_bus::Error;
use muster_messages::host::HostRecord;
use muster_messages::job::{Host, Job, Join};
use muster_messages::task::{Question, ReadyNode};

use crate::decide::{self, Input, JobRecord};
use crate::jobs::JobView;
use crate::{OVERLAP, Shared};

const NAMES_IN_A_QUESTION: usize = 500;

impl Shared {
    /// A host that is not recognised is logged in to, which is always right.
    pub(crate) async fn recognise(&self, view: &JobView) -> Result<(), Error> {
        let job = view.record();
        let Job::Join(join) = &job.job else {
            return Ok(());
        };
        if join.settings.recheck || job.is_dry_run() {
            return Ok(());
        }
        for batch in self
            .recorded(view, &job, join)
            .await?
            .chunks(NAMES_IN_A_QUESTION)
        {
            let question = Question::Ready(
                batch
                    .iter()
                    .map(|(.., record)| record.machine.name.clone())
                    .collect(),
            );
            let ready: Vec<ReadyNode> = match self
                .ask(
                    &job.lane,
                    &job.job.cluster(),
                    join.common.managed.as_ref(),
                    question,
                )
                .await
            {
                Ok(ready) => ready,
                Err(failure) => {
                    tracing::warn!(job = %job.id, "hosts that have joined are logged in to: {failure}");
                    break;
                }
            };
            let ready: HashMap<_, _> = ready
                .iter()
                .map(|one| (one.node.name.as_str(), one))
                .collect();
            let joined = batch.iter().filter(|(_, host, record)| {
                ready
                    .get(&*record.machine.name)
                    .is_some_and(|ready| decide::is_still_joined(join, host, record, ready))
            });
            let due: Vec<_> = joined
                .map(|(index, _, record)| (*index, Input::Recognise(record.machine.name.clone())))
                .collect();
            self.apply_all(view, due).await?;
        }
        Ok(())
    }

    /// The targets that have not started and are as their records say.
    async fn recorded(
        &self,
        view: &JobView,
        job: &JobRecord,
        join: &Join,
    ) -> Result<Vec<(usize, Host, HostRecord)>, Error> {
        let untouched = view
            .tasks()
            .into_iter()
            .filter(|task| task.status.started.is_none() && !task.status.state.has_ended());
        let hosts: Vec<_> = untouched
            .filter_map(|task| Some((task.status.index, job.job.host(task.status.index)?)))
            .collect();
        let records = if hosts.len() <= OVERLAP && hosts.iter().all(|(_, host)| host.name.is_some())
        {
            let reads = hosts
                .iter()
                .filter_map(|(_, host)| host.name.as_ref())
                .map(|name| self.host(job, name));
            futures::future::try_join_all(reads)
                .await?
                .into_iter()
                .flatten()
                .collect()
        } else {
            self.all_hosts(job).await?
        };
        let mut by_place = HashMap::<_, Vec<_>>::new();
        records.iter().for_each(|record| {
            by_place
                .entry((record.route.site.clone(), record.route.address.clone()))
                .or_default()
                .push(record)
        });
        let recorded = |(index, host): (usize, Host)| {
            let site = &view.targets[index].site;
            let record = (*by_place
                .get(&(site.clone(), host.address.clone()))?
                .iter()
                .rfind(|record| decide::is_recorded(join, &host, site, record))?)
            .clone();
            Some((index, host, record))
        };
        Ok(hosts.into_iter().filter_map(recorded).collect())
    }
}
