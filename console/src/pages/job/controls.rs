//! Which of pause, resume, retry and cancel a page offers, and the page that confirms one.
//!
//! This only decides what is shown. The coordinator decides what is allowed.

use axum::http::StatusCode;
use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::api::audit::{AuditOutcome, AuditRequest};
use muster_messages::event::{Action, JobState};
use muster_messages::job::JobKind;
use muster_messages::value::{JobId, Moment};
use serde_json::{Value, json};

use crate::data::{LiveJob, Reader};
use crate::pages::page::{Page, Problem, required};
use crate::pages::rows::job_row;
use crate::view::{Badge, command, count};

/// Returns the actions that would change something.
fn useful_actions(job: &JobInfo) -> Vec<Action> {
    let retry = (retried_targets(job) > 0).then_some(Action::Retry);
    let actions = match job.state {
        JobState::Running => [retry, Some(Action::Pause), Some(Action::Cancel)],
        JobState::Paused => [retry, Some(Action::Resume), Some(Action::Cancel)],
        _ => [retry.filter(|_| job.ended.is_some()), None, None],
    };
    actions.into_iter().flatten().collect()
}

/// Counts the targets that a retry would run again.
fn retried_targets(job: &JobInfo) -> usize {
    let counts = job.counts.iter();
    let retried = counts.filter(|(state, _)| {
        if job.ended.is_some() {
            !state.went_well()
        } else {
            state.went_wrong()
        }
    });
    retried.map(|(_, count)| count).sum()
}

/// Returns whether an action needs the agent that only an embedded command can start.
fn needs_command(job: &JobInfo, action: Action) -> bool {
    job.lane.is_some() && matches!(action, Action::Resume | Action::Retry)
}

fn may_control(client: &Client, job: &LiveJob) -> bool {
    let has_role = client
        .user()
        .is_none_or(|user| user.role >= job.info.kind.lowest_role());
    let sees_all_targets = job.tasks.len() == job.info.targets;
    has_role && sees_all_targets && !client.is_read_only()
}

fn label(action: Action) -> &'static str {
    match action {
        Action::Pause => "Pause",
        Action::Resume => "Resume",
        Action::Retry => "Retry",
        _ => "Cancel",
    }
}

pub(super) fn buttons(client: &Client, job: &LiveJob) -> Vec<Value> {
    let mut actions = useful_actions(&job.info);
    actions.retain(|action| may_control(client, job) && !needs_command(&job.info, *action));
    actions
        .into_iter()
        .map(|action| json!({"action": action, "label": label(action)}))
        .collect()
}

/// Returns the commands that stand in for the buttons of an embedded job.
pub(super) fn embedded_commands(job: &JobInfo) -> Vec<(&'static str, String)> {
    let actions = useful_actions(job)
        .into_iter()
        .filter(|action| needs_command(job, *action));
    actions
        .map(|action| (label(action), command(&[&action.to_string(), &job.job])))
        .collect()
}

/// Refuses an action after which no agent would run the job.
pub(crate) fn require_service(job: &JobInfo, action: Action) -> Result<(), Problem> {
    if !needs_command(job, action) {
        return Ok(());
    }
    let advice = format!(
        "An embedded job runs only while its command does. Run `muster {action} {}`.",
        job.job
    );
    Err(Problem::new(
        StatusCode::CONFLICT,
        "This job needs a terminal",
        advice,
    ))
}

/// Builds the page that says what an action will do. `form` identifies this one showing of it.
pub(crate) async fn confirmation(
    reader: &Reader<'_>,
    id: &JobId,
    action: Action,
    csrf_token: &str,
    form: &str,
) -> Result<Page, Problem> {
    let job = required(reader.job(id).await)?;
    if !may_control(&reader.data.client, &job) {
        let reason = format!(
            "To {action} this job, you need the role {} for all of its sites.",
            job.info.kind.lowest_role()
        );
        return Err(Problem::new(StatusCode::FORBIDDEN, "Not allowed", reason));
    }
    require_service(&job.info, action)?;
    if !useful_actions(&job.info).contains(&action) {
        let state = Badge::from(job.info.state).label.to_lowercase();
        let reason = format!("Its state is now {state}, and there is nothing to {action}.");
        return Err(Problem::new(
            StatusCode::CONFLICT,
            "The job has changed",
            reason,
        ));
    }

    let values = json!({
        "job": job_row(&job.info),
        "action": action,
        "label": label(action),
        "effect": effect(&job.info, action),
        "earlier_retry": earlier_retry(&reader.data.client, &job.info, action).await,
        "csrf": csrf_token,
        "form": form,
    });
    Ok(Page::new(
        "jobs",
        "confirm.html",
        format!("{} this job?", label(action)),
        values,
    ))
}

/// Finds who has already retried a job since it ended, which has started a job of its own.
async fn earlier_retry(client: &Client, job: &JobInfo, action: Action) -> Option<Value> {
    if action != Action::Retry {
        return None;
    }
    let mut request = AuditRequest::default();
    request.job = Some(job.job.clone());
    request.action = Some(action.to_string());
    request.since = Some(Moment(job.ended?));

    let entries = client.audit(&request).await.ok()?.value;
    let last = entries
        .iter()
        .rfind(|entry| entry.outcome == AuditOutcome::Succeeded)?;
    Some(json!({"user": last.user, "at": last.at}))
}

fn effect(job: &JobInfo, action: Action) -> String {
    let targets = count(retried_targets(job), "target");
    let text = match action {
        Action::Pause => "Hosts in progress finish. No new ones start until the job is resumed.".to_owned(),
        Action::Resume => "The remaining targets start. Those that have failed are not run again, and no longer count against the failure limit.".to_owned(),
        Action::Retry if job.ended.is_some() => format!("This starts a new job with the same settings, for the {targets} that did not succeed."),
        Action::Retry if job.paused.is_some() => format!("This runs the {targets} that failed again. The others wait until you resume the job."),
        Action::Retry => format!("This runs the {targets} that failed again."),
        _ => "No further target starts. A join or an upgrade that is already running on a host finishes. This can't be undone.".to_owned(),
    };
    if action == Action::Retry && job.kind == JobKind::Exec {
        return text + " The command runs there once more, even if it has run before.";
    }
    text
}
