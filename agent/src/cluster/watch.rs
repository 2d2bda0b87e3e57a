//! The durable watch on one machine: the only source of the word that it has joined.

use std::time::Duration;

use jiff::Timestamp;
use muster_cluster::csr::{Request, State};
use muster_cluster::mirror::{Gap, Reader};
use muster_cluster::{Error, bootstrap};
use muster_messages::call::{Answer, Say, Standing};
use muster_messages::check::Check;
use muster_messages::failure::{Code, describe};
use muster_messages::task::{Attempt, Task, Work};
use muster_messages::watch::{Clues, Observation, Sighting, Subject, WatchOrder};
use tokio::time::Instant;

use super::approval::{self, Entitlement, Registration};
use super::matching::{CLOCK_MARGIN, Match, Search};
use super::{ClusterRole, failure, node_state};
use crate::line::Line;
use crate::pull::Disposal;

const RETRY: Duration = Duration::from_secs(5);
/// How long a site has to find the machine still being installed, before an older Node is taken for its own.
const SECOND_OPINION: Duration = Duration::from_secs(3);
/// Anyone with a bootstrap token can make any number.
const REPORTED_CSRS: usize = 20;

impl ClusterRole {
    pub(super) async fn watch(&self, task: Task) -> Disposal {
        let expired = task.expires <= Timestamp::now();
        let Work::Watch(order) = &task.work else {
            return Disposal::Finished;
        };
        let line = self.line(task.attempt.clone());
        let mut watch = Watch {
            role: self,
            task: &task,
            order,
            line,
            has_tokens: order.tokens,
            reader: self.mirror.reader(),
        };
        // A monitor may last for hours, so an agent that is stopping does not wait for it.
        let until = if watch.is_join() {
            &self.shared.stopping
        } else {
            &self.shared.draining
        };
        if !expired
            && until
                .run_until_cancelled(Box::pin(watch.follow()))
                .await
                .is_none()
        {
            return Disposal::GiveBack(Duration::ZERO);
        }
        watch.has_tokens = order.tokens;
        match watch.delete_tokens().await {
            Ok(()) | Err(Error::Forbidden { .. }) => Disposal::Finished,
            Err(_) => Disposal::GiveBack(RETRY),
        }
    }
}

struct Watch<'a> {
    role: &'a ClusterRole,
    task: &'a Task,
    order: &'a WatchOrder,
    line: Line,
    reader: Reader,
    has_tokens: bool,
}

impl Watch<'_> {
    /// Reports each change of the machine or of the task's standing, until the task ends.
    async fn follow(&mut self) {
        let Answer {
            mut standing,
            mut clues,
            ..
        } = self.line.say(Say::Await(Standing::Working, None)).await;
        let (mut told, patience) = (None, Instant::now() + SECOND_OPINION);
        while standing.is_live() {
            let is_patient = Instant::now() < patience;
            if let Some((observation, approvable)) = self.look(&clues, is_patient).await {
                let is_same_outage = matches!(
                    (&told, &observation),
                    (Some(Observation::Blind(_)), Observation::Blind(_))
                );
                // The coordinator's answer comes first, so that nothing is approved for a task that has ended.
                if !approvable.is_empty()
                    || !(is_same_outage || told.as_ref() == Some(&observation))
                {
                    standing = self
                        .line
                        .say(Say::Observe(told.insert(observation).clone()))
                        .await
                        .standing;
                }
                standing = self.approve(&approvable, standing).await;
            }
            tokio::select! {
                biased;
                () = std::future::ready(()), if !standing.is_live() => {}
                () = self.reader.changed() => {}
                () = tokio::time::sleep_until(patience), if is_patient => {}
                answer = self.line.say(Say::Await(standing, Some(Box::new(clues.clone())))) => {
                    // For a join, what was not enough before may be enough now.
                    told.take_if(|_| self.is_join());
                    (standing, clues) = (answer.standing, answer.clues);
                }
            }
        }
    }

    /// What there is to say, if anything, and the requests that pass the rules.
    async fn look(
        &mut self,
        clues: &Clues,
        is_patient: bool,
    ) -> Option<(Observation, Vec<Request>)> {
        let search = Search {
            subject: &self.order.subject,
            clues,
            since: self.order.since,
        };
        let refused = |operation: &str, reason| {
            Observation::Refused(failure(Error::Forbidden {
                operation: operation.to_owned(),
                reason,
            }))
        };
        let observation = match self
            .reader
            .read(|view| (search.in_view(view), view.csr_refusal().map(str::to_owned)))
        {
            Err(Gap::Listing) => return None,
            Err(Gap::Outage(cause)) => Observation::Blind(cause),
            Err(Gap::Forbidden(reason)) => refused("watch Nodes", reason),
            Ok((_, Some(reason))) if self.order.needs_csrs => refused("watch CSRs", reason),
            Ok((found, _))
                if is_patient
                    && !self.is_join()
                    && found
                        .node
                        .as_ref()
                        .is_some_and(|node| search.predates_job(node)) =>
            {
                return None;
            }
            Ok((found, csr_refusal)) => {
                let found = self.confirmed(found).await.ok()?;
                return Some(self.sighting(found, csr_refusal));
            }
        };
        Some((observation, Vec::new()))
    }

    /// A copy can go stale unnoticed, so a join's Ready is read again from the API server before anyone is told.
    async fn confirmed(&mut self, mut found: Match) -> Result<Match, Error> {
        if let Some(ready) = found
            .node
            .as_ref()
            .filter(|node| self.is_join() && node.not_ready.is_none())
        {
            found.node = self
                .role
                .cluster
                .node(&ready.name)
                .await
                .inspect_err(|error| tracing::warn!("{}", describe(error)))?;
            if found
                .node
                .as_ref()
                .is_some_and(|node| node.not_ready.is_none())
            {
                // Now, so that no token outlives the report of success. A failure here is retried at the end.
                let _ = self.delete_tokens().await;
            }
        }
        Ok(found)
    }

    fn sighting(&self, found: Match, csr_refusal: Option<String>) -> (Observation, Vec<Request>) {
        let bootstrappers = self.bootstrappers();
        let entitlement = self.entitlement(&found, &bootstrappers);
        let (mut csrs, mut approvable) = (Vec::new(), Vec::new());
        for request in &found.requests {
            let verdict = entitlement
                .as_ref()
                .filter(|_| request.state == State::Pending)
                .map(|entitlement| entitlement.judge(request));
            approvable.extend((verdict == Some(Ok(()))).then(|| request.clone()));
            csrs.push(approval::describe(request, verdict.and_then(Result::err)));
        }
        csrs.drain(..csrs.len().saturating_sub(REPORTED_CSRS));
        let unseen = csr_refusal.map(|reason| {
            Check::warning(
                Code::CLUSTER_FORBIDDEN,
                format!("CSRs can't be followed: {reason}"),
                "grant list and watch on them",
            )
        });
        let csrs = unseen.is_none().then_some(csrs);
        let sighting = Sighting {
            node: found.node.map(node_state),
            csrs,
            doubts: found.doubts.into_iter().chain(unseen).collect(),
        };
        (Observation::Seen(sighting), approvable)
    }

    fn entitlement<'a>(
        &'a self,
        found: &Match,
        bootstrappers: &'a [String],
    ) -> Option<Entitlement<'a>> {
        let (name, is_own) = match (&self.order.subject, &found.node) {
            (Subject::Probed { name, machine_id }, node) => (
                name,
                node.as_ref()
                    .is_some_and(|node| node.machine_id == *machine_id),
            ),
            (Subject::Described { name, .. }, _) => (name.as_ref()?, true),
        };
        let registration = match &found.node {
            Some(node) if is_own && node.name == **name => Registration::Own(node.created),
            None if !found.is_name_taken => Registration::None,
            _ => Registration::Foreign,
        };
        let window = self.order.since.checked_sub(CLOCK_MARGIN).ok()?..=self.task.expires;
        Some(Entitlement {
            name,
            hosts: &self.order.approval.as_ref()?.hosts,
            bootstrappers,
            window,
            registration,
        })
    }

    fn bootstrappers(&self) -> Vec<String> {
        let named = self
            .order
            .approval
            .as_ref()
            .and_then(|approval| approval.bootstrapper.clone());
        self.token_owners()
            .filter(|_| self.order.tokens)
            .map(|owner| bootstrap::token_user(&owner))
            .chain(named)
            .collect()
    }

    /// An outage is left to the next look.
    async fn approve(&self, requests: &[Request], standing: Standing) -> Standing {
        for request in requests.iter().filter(|_| standing.is_live()) {
            match self.role.approve(request).await {
                Err(refusal @ Error::Forbidden { .. }) => {
                    return self
                        .line
                        .say(Say::Observe(Observation::Refused(failure(refusal))))
                        .await
                        .standing;
                }
                Err(error) => tracing::warn!("{}", describe(&error)),
                Ok(_) => {}
            }
        }
        standing
    }

    /// Covers earlier attempts too, whose own watches may never run.
    fn token_owners(&self) -> impl Iterator<Item = String> + use<> {
        let Attempt { task, number } = self.task.attempt.clone();
        (1..=number).map(move |number| {
            Attempt {
                task: task.clone(),
                number,
            }
            .to_string()
        })
    }

    async fn delete_tokens(&mut self) -> Result<(), Error> {
        for owner in self.token_owners().filter(|_| self.has_tokens) {
            self.role
                .cluster
                .delete_token(&owner)
                .await
                .inspect_err(|error| tracing::warn!("{}", describe(error)))?;
        }
        self.has_tokens = false;
        Ok(())
    }

    fn is_join(&self) -> bool {
        matches!(self.order.subject, Subject::Probed { .. })
    }
}
