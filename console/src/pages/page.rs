//! What a page is before it is rendered, and what takes its place if it can't be built.

use std::fmt::Display;
use std::sync::Arc;

use axum::http::StatusCode;
use muster_client::Error;
use muster_messages::failure::{Code, describe};
use muster_messages::value::JobId;
use serde_json::{Value, json};

use crate::data::Snapshot;

/// How many rows of a table are on one page.
pub(super) const ROWS_PER_PAGE: usize = 50;

pub(crate) struct Page {
    pub(super) status: StatusCode,
    /// The entry of the navigation that it belongs to.
    pub(super) section: &'static str,
    pub(super) template: &'static str,
    pub(super) title: String,
    /// One line, which a screen reader reads out when it changes.
    pub(super) summary: String,
    pub(super) values: Value,
}

impl Page {
    pub(super) fn new(
        section: &'static str,
        template: &'static str,
        title: impl Into<String>,
        values: Value,
    ) -> Self {
        Self {
            status: StatusCode::OK,
            section,
            template,
            title: title.into(),
            summary: String::new(),
            values,
        }
    }

    pub(super) fn with_summary(mut self, summary: String) -> Self {
        self.summary = summary;
        self
    }
}

/// Why a page can't be shown, or an action has failed.
#[derive(Clone)]
pub(crate) struct Problem {
    status: StatusCode,
    title: String,
    message: String,
    /// The job to offer a way back to.
    job: Option<JobId>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, title: &str, message: impl Display) -> Self {
        Self {
            status,
            title: title.to_owned(),
            message: message.to_string(),
            job: None,
        }
    }

    pub(crate) fn about(mut self, job: &JobId) -> Self {
        self.job = Some(job.clone());
        self
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "Not found", message)
    }

    pub(crate) fn internal(cause: impl Display) -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "The console has failed",
            cause,
        )
    }

    fn unavailable(message: impl Display) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The service does not answer",
            message,
        )
    }
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let code = error.code();
        let message = describe(error);
        let is_read_only = matches!(error, Error::ReadOnly(_) | Error::OutdatedCredentials(_));

        if code == Code::REQUEST_FORBIDDEN || is_read_only {
            Self::new(StatusCode::FORBIDDEN, "Not allowed", message)
        } else if code == Code::REQUEST_NOT_FOUND {
            Self::not_found(message)
        } else if code.area() == "request" {
            Self::new(
                StatusCode::CONFLICT,
                "The coordinator has refused this",
                message,
            )
        } else {
            Self::unavailable(message)
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::from(&error)
    }
}

impl From<Problem> for Page {
    fn from(problem: Problem) -> Self {
        let values = json!({"message": problem.message, "status": problem.status.as_u16(), "job": problem.job});
        Self {
            status: problem.status,
            ..Self::new("", "problem.html", problem.title, values)
        }
    }
}

/// Returns a value without which a page can't be shown.
pub(super) fn required<T>(snapshot: Snapshot<T>) -> Result<Arc<T>, Problem> {
    match (snapshot.value, snapshot.error) {
        (Some(value), _) => Ok(value),
        (None, Some(error)) => Err(Problem::from(&*error)),
        (None, None) => Err(Problem::unavailable(
            "The coordinator has not answered yet. The console keeps asking.",
        )),
    }
}
