//! The steps of a replacement. Each looks at what is there first, so a second run skips what is done.

use std::time::Duration;

use muster_client::Client;
use muster_messages::api::TaskStatus;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{Host, NodeTarget, SyncTarget};
use muster_messages::replacement::{Replacement, ReplacementRequest, SaveReplacementRequest};
use muster_messages::task::QueueScope;
use muster_messages::value::{HostKey, SiteName};

use super::confirm::{self, Consent, labels_and_taints};
use super::jobs::{Ended, Jobs};
use super::outcome::{self, Step, Stop};
use super::situation::Situation;
use crate::display::{self, Format};
use crate::error::{Result, Status};

/// How often, and how many times, the Node is read until it shows what a job has just seen. The
/// cluster agent answers from a cache.
const CACHE_POLL_INTERVAL: Duration = Duration::from_millis(250);
const CACHE_POLLS: usize = 40;

/// One run of the command.
pub(super) struct Procedure<'a> {
    pub(super) client: &'a Client,
    pub(super) scope: &'a QueueScope,
    pub(super) request: ReplacementRequest,
    /// The node, and the new host as far as the user has described it.
    pub(super) target: &'a NodeTarget,
    pub(super) consent: Consent,
    pub(super) jobs: Jobs<'a>,
}

const UNCHANGED: &str = "this run has changed nothing";
const UNFINISHED: &str = "the replacement is unfinished, and the labels and taints are saved";

impl Procedure<'_> {
    /// Replaces the node, and prints the result.
    pub(super) async fn run(mut self, format: Format) -> Result<Status> {
        let result = self.steps(format).await;
        outcome::print(&self.target.name, result, &self.jobs, format)
    }

    /// Returns the new host, once its Node has been seen Ready with all that it inherits.
    async fn steps(&mut self, format: Format) -> Step<Host> {
        let (host, key) = self.identify_new_machine().await?;

        // The question may have been open for a long time.
        let situation = self.read().await?;
        self.check_situation(&situation, &host, &key)?;
        let mut replacement = situation.replacement_by(&host, self.jobs.added());
        self.check_new_machine(&situation, &mut replacement, format)
            .await?;

        if self.jobs.is_dry_run() {
            self.remove_old_node(&replacement, format).await?;
            return Ok(replacement.host);
        }

        // The checks have taken a while too, and someone else may have begun meanwhile.
        self.check_situation(&self.read().await?, &host, &key)?;
        self.save(&replacement, &situation).await?;
        if replacement.old.is_some() {
            self.remove_old_node(&replacement, format).await?;
            replacement.old = None;
            self.save(&replacement, &situation).await?;
        }
        succeeded(self.jobs.join(&replacement).await?, UNFINISHED)?.show(format);
        self.restore_labels_and_taints(&replacement, format).await?;

        self.client
            .finish_replacement(&self.request, self.scope)
            .await?;
        Ok(replacement.host)
    }

    /// Finds the new host, reads its SSH key, and has the user confirm it.
    async fn identify_new_machine(&mut self) -> Step<(Host, HostKey)> {
        let name = &self.target.name;
        let situation = self.read().await?;
        situation.check(None)?;

        let mut host = situation.new_host(self.target)?;
        let site = &mut host.settings.reach.site;
        site.get_or_insert_with(|| SiteName::from(&self.request.cluster));
        let scan = succeeded(self.jobs.scan(&host).await?, UNCHANGED)?;
        let Some(key) = scan.task().and_then(|task| task.host_key.clone()) else {
            return Err(Stop::JobFailed(Box::new(scan), UNCHANGED));
        };
        host.host_key = Some(key.clone());
        self.check_situation(&situation, &host, &key)?;

        let replacement = situation.replacement_by(&host, self.jobs.added());
        confirm::show(name, &replacement, &key);
        if situation.unfinished_by(&key).is_some() {
            display::note("continuing an unfinished replacement, which has confirmed this key");
        } else if self.target.host_key.is_none() {
            let question = if self.jobs.is_dry_run() {
                "Trust this key for the dry run?".to_owned()
            } else {
                format!("Trust this key, delete the old Node {name}, and join this machine?")
            };
            if !confirm::ask(question, &key, self.consent).await? {
                return Err(Stop::Declined);
            }
        }
        Ok((host, key))
    }

    fn check_situation(&self, situation: &Situation, host: &Host, key: &HostKey) -> Step<()> {
        situation.check(Some(key))?;
        if !self.consent.takes_over {
            situation.check_no_rival(host, key)?;
        }
        Ok(())
    }

    /// Logs in to the new machine and runs the join's checks, before anything is removed for it.
    async fn check_new_machine(
        &mut self,
        situation: &Situation,
        replacement: &mut Replacement,
        format: Format,
    ) -> Step<()> {
        let has_name = situation.is_held_by(replacement);
        if has_name {
            replacement.old = None;
        }
        let has_nothing_to_remove =
            !situation.is_name_in_use() || (has_name && situation.0.node.is_ready());
        if has_nothing_to_remove && (has_name || !self.jobs.is_dry_run()) {
            return Ok(());
        }

        let check = self.jobs.check(replacement).await?;
        let has_passed = check.succeeded || check.task().is_some_and(fails_only_on_name);
        if has_name && !has_passed && !self.jobs.is_dry_run() {
            // An earlier run's join has got this far, and the next one picks it up.
            return Ok(());
        }
        if !has_passed {
            return Err(Stop::JobFailed(Box::new(check), UNCHANGED));
        }

        let is_reset_since_join = has_name && situation.node().is_some();
        if is_reset_since_join || (situation.is_name_in_use() && !has_name) {
            replacement.old = Some(situation.as_old_node());
        }
        if !check.succeeded {
            display::note(
                "note: that failure is expected, since the site's agent is too old to overlook \
                 the old Node; the other checks that it ran have passed",
            );
        } else if self.jobs.is_dry_run() {
            check.show(format);
        }
        Ok(())
    }

    async fn remove_old_node(&mut self, replacement: &Replacement, format: Format) -> Step<()> {
        let Some(old) = &replacement.old else {
            return Ok(());
        };
        let leave = self.jobs.remove(self.target, old).await?;
        if leave.succeeded {
            leave.show(format);
            return Ok(());
        }

        // Another run may have done it meanwhile.
        let situation = self.read().await?;
        if !situation.is_name_in_use() || situation.is_held_by(replacement) {
            return Ok(());
        }
        let state = if self.jobs.is_dry_run() {
            UNCHANGED
        } else {
            UNFINISHED
        };
        Err(Stop::JobFailed(Box::new(leave), state))
    }

    /// Sets what the join has not set, and succeeds only once the Ready Node shows everything.
    async fn restore_labels_and_taints(
        &mut self,
        replacement: &Replacement,
        format: Format,
    ) -> Step<()> {
        let name = &self.target.name;
        let missing = self.missing_from_node(replacement, |_| true).await?;
        if !missing.has_changes() {
            return Ok(());
        }
        succeeded(self.jobs.restore(missing).await?, UNFINISHED)?.show(format);

        let is_complete = |missing: &SyncTarget| !missing.has_changes();
        let missing = self.missing_from_node(replacement, is_complete).await?;
        if is_complete(&missing) {
            return Ok(());
        }
        let lost = labels_and_taints(&missing.labels, &missing.taints);
        Err(Stop::Refused(Failure::new(
            Code::NODE_LABELS,
            format!("the Node {name} has lost {lost}"),
            "stop the controller that removes those, then run the same command again",
        )))
    }

    /// Returns what the new machine's Ready Node lacks. It waits briefly until that `is_final`.
    async fn missing_from_node(
        &self,
        replacement: &Replacement,
        is_final: impl Fn(&SyncTarget) -> bool,
    ) -> Step<SyncTarget> {
        let name = &self.target.name;
        let wanted = &replacement.host.settings;

        let mut missing = None;
        for _ in 0..CACHE_POLLS {
            let situation = self.read().await?;
            let node = situation.node();
            let node = node.filter(|node| node.ready && situation.is_held_by(replacement));
            missing = node.map(|node| SyncTarget::between(name, wanted, node, None));
            if missing.as_ref().is_some_and(&is_final) {
                break;
            }
            tokio::time::sleep(CACHE_POLL_INTERVAL).await;
        }

        missing.ok_or_else(|| {
            Stop::Refused(Failure::new(
                Code::NODE_NOT_READY,
                format!("the new machine has joined, but is no longer Ready as {name}"),
                format!("check `kubectl describe node {name}`, then run the same command again"),
            ))
        })
    }

    async fn read(&self) -> Step<Situation> {
        let status = self.client.replacement(&self.request, self.scope).await?;
        Ok(Situation(status))
    }

    /// Stores the replacement, unless someone has begun another since `seen` was read.
    async fn save(&self, replacement: &Replacement, seen: &Situation) -> Step<()> {
        let mut save = SaveReplacementRequest::new(self.request.clone(), replacement.clone());
        let earlier = seen.0.saved.as_ref();
        save.supersedes = earlier.and_then(|saved| saved.replacement.host.host_key.clone());
        self.client.save_replacement(&save, self.scope).await?;
        Ok(())
    }
}

/// Returns a job that has succeeded. `state` says where its failure leaves the replacement.
fn succeeded(job: Ended, state: &'static str) -> Step<Ended> {
    if job.succeeded {
        Ok(job)
    } else {
        Err(Stop::JobFailed(Box::new(job), state))
    }
}

/// Returns whether a check found nothing but the old Node, which an older agent can't overlook.
fn fails_only_on_name(task: &TaskStatus) -> bool {
    let is_about_name =
        |failure: &Failure| [Code::NODE_NAME_TAKEN, Code::NODE_STALE].contains(&failure.code);
    let mut failed_checks = task.checks.iter().filter_map(Check::failure);
    task.failure.as_ref().is_some_and(is_about_name) && failed_checks.all(|it| is_about_name(&it))
}
