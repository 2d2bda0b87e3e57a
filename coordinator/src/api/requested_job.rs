//! Finds the job that a request is about, and the part of it that the caller may see.

use std::sync::Arc;
use std::time::Duration;

use muster_messages::access::Scope;
use muster_messages::api::{ApiError, JobInfo, RequestKind, TargetRequest};
use muster_messages::event::{Body, Event};
use muster_messages::failure::Code;
use muster_messages::value::Period;

use super::context::ApiContext;
use super::footprints::Visibility;
use super::request::Request;
use super::right::Right;
use crate::audit::site_of_target;
use crate::decide::REQUESTED_BY;
use crate::store::JobView;

/// Takes the place of the reason for a pause, which may name a target that the user can't see.
const HIDDEN_REASON: &str = "targets have failed";

/// A request about one job, with that job found.
pub(super) struct RequestedJob<'a> {
    pub(super) view: Arc<JobView>,
    /// How long the caller is willing to wait.
    pub(super) wait: Duration,
    /// Where the requested page starts.
    pub(super) from: u64,
    /// The one target that the caller asks about.
    pub(super) target: Option<String>,
    /// The lowest revision of the tasks that the caller asks about.
    pub(super) changed_since: Option<u64>,
    /// The caller's scope, if that has only some of the job's targets.
    partial_scope: Option<&'a Scope>,
}

impl<'a> RequestedJob<'a> {
    /// Finds the job that a request is about.
    ///
    /// Every such request begins here, so a user who can't see the job, or a client that can't read
    /// it, is refused before the request has any effect.
    pub(super) async fn find(api: &ApiContext, request: &'a Request<'_>) -> Result<Self, ApiError> {
        let TargetRequest {
            request: body,
            target,
            changed_since,
            ..
        } = match request.kind {
            RequestKind::Status | RequestKind::Watch => request.parse()?,
            _ => TargetRequest::new(request.parse()?, None),
        };
        let Some(view) = api.jobs.find(&body.job).await? else {
            let message = format!("there is no job {}; `muster jobs` lists them", body.job);
            return Err(ApiError::new(Code::REQUEST_NOT_FOUND, message));
        };

        let scope = request.caller.scope();
        let visibility = visibility(api, &view, scope);
        if visibility == Visibility::Hidden {
            let what = format!("the job {}", body.job);
            return Err(request.caller.forbid(Right::Unnamed, what));
        }

        let kind = view.record().kind();
        if !request.can_read(&kind, &body) {
            let message = format!(
                "the job {} is of the kind {kind}, which this version of muster does not know; \
                 upgrade muster on this machine",
                body.job
            );
            return Err(ApiError::new(Code::REQUEST_INVALID, message));
        }

        Ok(Self {
            view,
            wait: body.wait.map_or(Duration::ZERO, Period::duration),
            from: body.from,
            target,
            changed_since,
            partial_scope: (visibility == Visibility::Partial).then_some(scope),
        })
    }

    /// Does the same as [`Self::find`], for a request that is about all of the job's targets.
    pub(super) async fn find_whole(
        api: &ApiContext,
        request: &'a Request<'_>,
    ) -> Result<Self, ApiError> {
        let job = Self::find(api, request).await?;
        if job.partial_scope.is_some() {
            let what = format!("the whole of the job {}", job.view.id);
            return Err(request.caller.forbid(Right::Unnamed, what));
        }
        Ok(job)
    }

    /// Returns the job's summary as the caller may see it.
    pub(super) fn show_summary(&self, mut summary: JobInfo) -> JobInfo {
        if self.partial_scope.is_some() {
            hide_reason(&mut summary.paused);
        }
        summary
    }

    pub(super) fn shows_task(&self, index: usize) -> bool {
        self.partial_scope
            .is_none_or(|scope| is_task_in_scope(&self.view, index, scope))
    }

    /// Returns the event as the caller may see it, or `None` if it is about a hidden task.
    pub(super) fn show_event(&self, mut event: Event) -> Option<Event> {
        if self.partial_scope.is_none() {
            return Some(event);
        }
        match &mut event.body {
            Body::TaskChanged(change) if !self.shows_task(change.status.index) => return None,
            Body::JobSteered(steered) => hide_reason(&mut steered.steer.reason),
            Body::JobAccepted(job) | Body::JobEnded(job) => hide_reason(&mut job.paused),
            _ => {}
        }
        Some(event)
    }

    /// Returns the positions of the job's tasks, from the start of the requested page.
    pub(super) fn task_indices(&self) -> impl Iterator<Item = usize> {
        let is_new = |index| {
            self.changed_since
                .is_none_or(|since| self.view.task_revision(index) >= since)
        };
        let all = (0..self.view.targets.len()).skip(self.from as usize);
        all.filter(move |&index| {
            is_new(index) && self.is_requested(index) && self.shows_task(index)
        })
    }

    fn is_requested(&self, index: usize) -> bool {
        self.target.as_deref().is_none_or(|name| {
            let status = &self.view.task(index).status;
            status.target == name || status.node.as_deref() == Some(name)
        })
    }
}

fn visibility(api: &ApiContext, view: &JobView, scope: &Scope) -> Visibility {
    if !scope.is_limited() {
        return Visibility::Whole;
    }
    api.footprints.of_view(view).visibility(scope)
}

/// Returns whether a scope has the job's clusters, and the site of the task at `index`.
pub(super) fn is_task_in_scope(view: &JobView, index: usize, scope: &Scope) -> bool {
    let job = &view.record().job;
    let Some(target) = view.targets.get(index) else {
        return false;
    };
    scope.has_site(site_of_target(job, index, target))
        && job.spec().clusters().iter().all(|it| scope.has_cluster(it))
}

pub(super) fn hide_reason(reason: &mut Option<String>) {
    if let Some(text) = reason
        && !text.starts_with(REQUESTED_BY)
    {
        HIDDEN_REASON.clone_into(text);
    }
}
