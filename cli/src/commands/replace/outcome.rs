//! How a replacement ends, and what is printed then.

use muster_messages::api::JobDetail;
use muster_messages::event::TaskState;
use muster_messages::failure::Failure;
use muster_messages::job::Host;
use muster_messages::value::NodeName;
use serde::Serialize;

use super::confirm::labels_and_taints;
use super::jobs::{Ended, Jobs};
use crate::display::{self, Format, printable};
use crate::error::{Error, Result, Status};

/// Why a replacement stopped before its end.
pub(super) enum Stop {
    Refused(Failure),
    /// This job has failed. The text says where that leaves the replacement.
    JobFailed(Box<Ended>, &'static str),
    Declined,
    Error(Error),
}

pub(super) type Step<T> = std::result::Result<T, Stop>;

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<muster_client::Error> for Stop {
    fn from(error: muster_client::Error) -> Self {
        Self::Error(error.into())
    }
}

/// The command's result for `-o json`.
#[derive(Serialize)]
struct Document<'a> {
    name: &'a NodeName,
    state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Host>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
    jobs: &'a [JobDetail],
}

/// Prints the result of replacing `name`, which is the new host if all went well.
pub(super) fn print(
    name: &NodeName,
    result: Step<Host>,
    jobs: &Jobs<'_>,
    format: Format,
) -> Result<Status> {
    let mut document = Document {
        name,
        state: TaskState::Failed,
        host: None,
        failure: None,
        jobs: &jobs.history,
    };

    match result {
        Ok(host) => {
            let (state, line) = describe_success(name, &host, jobs.is_dry_run());
            if format == Format::Table {
                display::result(&printable(&line));
            }
            document.state = state;
            document.host = Some(host);
        }
        Err(Stop::Refused(failure)) => {
            let code = &failure.code;
            display::advice(&format!(
                "error: {}; {} ({code})",
                failure.message, failure.fix
            ));
            document.failure = Some(failure);
        }
        Err(Stop::JobFailed(job, state)) => {
            job.show(format);
            display::note(&format!(
                "{state}; fix the error, then run the same command again"
            ));
            document.failure = job.task().and_then(|task| task.failure.clone());
        }
        Err(Stop::Declined) => display::note("nothing was changed"),
        Err(Stop::Error(error)) => return Err(error),
    }

    if format == Format::Json {
        display::document(format, &document);
    }
    Ok(Status::success_if(document.host.is_some()))
}

fn describe_success(name: &NodeName, host: &Host, is_dry_run: bool) -> (TaskState, String) {
    let machine = format!("the machine at {}", host.address);
    let restored = labels_and_taints(&host.settings.labels, &host.settings.taints);

    if is_dry_run {
        let line = format!("nothing was changed; {machine} would become {name}, with {restored}");
        (TaskState::Planned, line)
    } else {
        let line = format!("{name} is replaced: {machine} is Ready, with {restored}");
        (TaskState::Succeeded, line)
    }
}
