//! The requests that change something: controlling a job, and logging out.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use muster_client::Client;
use muster_messages::event::Action;
use muster_messages::value::JobId;
use parking_lot::Mutex;

use super::{Console, show};
use crate::data::Reader;
use crate::pages::{self, Problem};
use crate::security::{Session, random_token};

/// A submitted form. It is read as text, so that a missing token is refused like a wrong one.
type Fields = Form<BTreeMap<String, String>>;

/// How many submitted forms are remembered.
const MAX_SUBMISSIONS: usize = 200;

/// The job that runs after an action, or why the action has failed.
type Outcome = Shared<BoxFuture<'static, Result<JobId, Problem>>>;

/// The outcomes of the last forms, by their IDs. A double click or a reload must not retry a job twice.
#[derive(Default)]
pub(super) struct Submissions(Mutex<VecDeque<(String, Outcome)>>);

impl Submissions {
    /// Starts `action`, unless this form has been submitted before.
    fn once(
        &self,
        form: String,
        action: impl Future<Output = Result<JobId, Problem>> + Send + 'static,
    ) -> Outcome {
        let mut known = self.0.lock();
        if let Some((_, outcome)) = known.iter().find(|(id, _)| *id == form) {
            return outcome.clone();
        }

        // It goes on if the browser closes the connection, as a double click does.
        let task = tokio::spawn(action).map(|ended| ended.map_err(Problem::internal)?);
        let outcome = task.boxed().shared();
        known.push_front((form, outcome.clone()));
        known.truncate(MAX_SUBMISSIONS);
        outcome
    }
}

/// The job and the action in a request's path.
type ActionPath = Result<Path<(JobId, Action)>, PathRejection>;

/// Shows what an action would do, with the form that performs it.
pub(super) async fn confirm(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Arc<Session>>,
    path: ActionPath,
) -> Response {
    let Ok(Path((job, action))) = path else {
        return show::not_found(State(console), Extension(session)).await;
    };
    let reader = Reader::new(&console.renderer.data);
    let page =
        pages::confirmation(&reader, &job, action, &session.csrf_token, &random_token()).await;
    let page = page.unwrap_or_else(|problem| problem.about(&job).into());

    let rendered = console.renderer.render_page(page, &reader.freshness());
    show::document(&console, Some(&session), &rendered, None)
}

/// Pauses, resumes, retries or cancels a job. The coordinator checks the user's rights, and audits it.
pub(super) async fn perform(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Arc<Session>>,
    Path((job, action)): Path<(JobId, Action)>,
    Form(mut fields): Fields,
) -> Response {
    if let Err(problem) = check_csrf_token(&session, &fields) {
        return show::problem(&console, Some(&session), problem.about(&job));
    }

    let data = &console.renderer.data;
    let form = fields.remove("form").unwrap_or_else(random_token);
    let steering = steer(data.client.clone(), job.clone(), action);
    match console
        .submissions
        .once(format!("{job} {action} {form}"), steering)
        .await
    {
        Ok(running) => {
            data.expire_job(&running);
            Redirect::to(&format!("/jobs/{running}")).into_response()
        }
        Err(problem) => show::problem(&console, Some(&session), problem.about(&job)),
    }
}

async fn steer(client: Client, job: JobId, action: Action) -> Result<JobId, Problem> {
    if matches!(action, Action::Resume | Action::Retry) {
        pages::require_service(&client.job_info(&job).await?, action)?;
    }
    Ok(client.steer(&job, action).await?.job)
}

pub(super) async fn log_out(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Arc<Session>>,
    Form(fields): Fields,
) -> Response {
    if let Err(problem) = check_csrf_token(&session, &fields) {
        return show::problem(&console, Some(&session), problem);
    }
    console.sessions.log_out(&session);
    Redirect::to("/").into_response()
}

fn check_csrf_token(session: &Session, fields: &BTreeMap<String, String>) -> Result<(), Problem> {
    if fields
        .get("csrf")
        .is_some_and(|token| session.has_csrf_token(token))
    {
        return Ok(());
    }
    let advice = "Nothing was changed. Go back, reload the page, and try again.";
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        "This form is not from this session",
        advice,
    ))
}
