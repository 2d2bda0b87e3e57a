//! How a command ends.

use muster_messages::api::{ApiError, ErrorReply};
use muster_messages::document::Problem;
use muster_messages::failure::{Code, Failure, describe};

use crate::display::{self, printable};
use crate::flags::Format;

pub(crate) const EXIT_STATUSES: &str = "Exit status: 0 every target succeeded; 1 some target did not; 2 bad input; 3 the service can't be reached; 130 interrupted.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Success = 0,
    Failure = 1,
    BadInput = 2,
    Unreachable = 3,
    /// As a shell reports Ctrl-C.
    Interrupted = 130,
}

/// What stopped a command before it had a result.
#[derive(Debug)]
pub(crate) struct Error {
    error: ApiError,
    /// The file that the problems are in.
    file: Option<String>,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn bad_input(message: impl Into<String>) -> Self {
        ApiError::new(Code::REQUEST_INVALID, message).into()
    }

    pub(crate) fn unreachable(message: impl Into<String>) -> Self {
        ApiError::new(Code::SERVICE_UNREACHABLE, message).into()
    }

    pub(crate) fn in_file(file: &std::path::Path, problems: Vec<Problem>) -> Self {
        Self {
            error: problems.into(),
            file: Some(file.display().to_string()),
        }
    }

    pub(crate) fn is(&self, code: &Code) -> bool {
        self.error.code == *code
    }

    pub(crate) fn message(&self) -> &str {
        &self.error.message
    }

    pub(crate) fn report(self, format: Format) -> Status {
        let Self { error, file } = self;
        let place = file.map(|file| format!("{file}: ")).unwrap_or_default();
        for problem in &error.problems {
            display::note(&printable(&format!("error: {place}{problem}")));
        }
        if error.problems.len() != 1 {
            display::note(&printable(&format!("error: {}", error.message)));
        }
        let is_input = error.code.area() == "request"
            || [Code::CLUSTER_NOT_FOUND, Code::CLUSTER_CONFIG].contains(&error.code);
        let status = if is_input {
            Status::BadInput
        } else {
            Status::Unreachable
        };
        if format == Format::Json {
            display::json(&ErrorReply { error });
        }
        status
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self { error, file: None }
    }
}

/// For what is found wrong before there is a job.
impl From<Failure> for Error {
    fn from(
        Failure {
            code, message, fix, ..
        }: Failure,
    ) -> Self {
        Self::bad_input(format!("{message}; {fix} ({code})"))
    }
}

impl From<muster_bus::Error> for Error {
    fn from(error: muster_bus::Error) -> Self {
        Self::unreachable(describe(&error))
    }
}

impl From<muster_bus::KeyError> for Error {
    fn from(error: muster_bus::KeyError) -> Self {
        Self::bad_input(describe(&error))
    }
}

impl From<muster_ssh::Error> for Error {
    fn from(error: muster_ssh::Error) -> Self {
        Self::bad_input(describe(&error))
    }
}

impl From<muster_cluster::Error> for Error {
    fn from(error: muster_cluster::Error) -> Self {
        let cause = describe(&error);
        match error {
            muster_cluster::Error::Config { origin, .. } if origin.starts_with("the kubelets'") => {
                Self::bad_input(cause)
            }
            muster_cluster::Error::Config { ref origin, .. }
                if origin.starts_with("the kubeconfig")
                    || origin.starts_with("the credentials") =>
            {
                Self::bad_input(format!("{cause}; check --kubeconfig and --context"))
            }
            other => ApiError::from(muster_agent::cluster_failure(other)).into(),
        }
    }
}

/// Names the file that an I/O error is about.
pub(crate) fn with_file(path: &std::path::Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::bad_input(format!("could not use {}: {error}", path.display()))
}
