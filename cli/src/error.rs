//! How a command ends: its exit status, and the error that it prints.

use std::path::Path;

use muster_cluster::ConfigOrigin;
use muster_messages::access::User;
use muster_messages::api::{ApiError, ErrorReply};
use muster_messages::document::Problem;
use muster_messages::failure::{Code, Failure, describe};

use crate::display::{self, Format, printable};

/// The last paragraph of `muster --help`.
pub(crate) const EXIT_STATUSES: &str = "Exit status: 0 success; 1 some target failed; 2 bad input; 3 unreachable; 4 drift; 130 interrupted.";

/// The process's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Success,
    Failure,
    BadInput,
    Unreachable,
    /// `muster diff --exit-code` has found a difference.
    Drift,
    Interrupted,
    /// The status of another program: that of a session, or a supervised agent.
    Remote(u8),
}

impl Status {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failure => 1,
            Self::BadInput => 2,
            Self::Unreachable => 3,
            Self::Drift => 4,
            // This is how a shell reports Ctrl-C.
            Self::Interrupted => 130,
            Self::Remote(code) => code,
        }
    }

    pub(crate) fn success_if(succeeded: bool) -> Self {
        if succeeded {
            Self::Success
        } else {
            Self::Failure
        }
    }
}

/// What stopped a command before it had a result. Its code decides the exit status.
#[derive(Debug)]
pub(crate) struct Error {
    error: ApiError,
    /// The file that the error's problems are in.
    file: Option<String>,
    /// Whether something was not found in a list, which a user's scope may have shortened.
    is_no_match: bool,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn bad_input(message: impl Into<String>) -> Self {
        ApiError::new(Code::REQUEST_INVALID, message).into()
    }

    /// Reports that a name or a selector matches nothing in one of the service's lists.
    pub(crate) fn no_match(message: impl Into<String>) -> Self {
        Self {
            is_no_match: true,
            ..Self::bad_input(message)
        }
    }

    pub(crate) fn unreachable(message: impl Into<String>) -> Self {
        ApiError::new(Code::SERVICE_UNREACHABLE, message).into()
    }

    /// Reports a file that can't be read, written or understood.
    pub(crate) fn unusable_file(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::bad_input(format!("could not use {}: {cause}", path.display()))
    }

    /// Reports the problems in a file's content, one per line.
    pub(crate) fn in_file(file: &Path, problems: Vec<Problem>) -> Self {
        Self {
            file: Some(file.display().to_string()),
            ..problems.into()
        }
    }

    /// Adds a sentence to the end of the message.
    pub(crate) fn with_hint(mut self, hint: &str) -> Self {
        self.error.message += &format!("; {hint}");
        self
    }

    /// Adds the user's scope to the message, if that may be why nothing has matched.
    pub(crate) fn mention_scope(self, limited_user: Option<User>) -> Self {
        match limited_user {
            Some(User { name, scope, .. }) if self.is_no_match => {
                self.with_hint(&format!("{name} has access only to {scope}"))
            }
            _ => self,
        }
    }

    pub(crate) fn has_code(&self, code: &Code) -> bool {
        self.error.code == *code
    }

    pub(crate) fn message(&self) -> &str {
        &self.error.message
    }

    /// Prints the error, and returns the exit status that goes with it.
    pub(crate) fn report(self, format: Format) -> Status {
        let status = self.status();
        let Self { error, file, .. } = self;

        let prefix = file.map(|file| format!("{file}: ")).unwrap_or_default();
        for problem in display::problem_lines(&error.problems) {
            display::note(&printable(&format!("error: {prefix}{problem}")));
        }
        // With exactly one problem, the message only repeats it.
        if error.problems.len() != 1 {
            display::advice(&format!("error: {}", error.message));
        }

        if format == Format::Json {
            display::document(format, &ErrorReply { error });
        }
        status
    }

    fn status(&self) -> Status {
        let code = &self.error.code;
        let is_bad_input = code.area() == "request"
            || *code == Code::CLUSTER_NOT_FOUND
            || *code == Code::CLUSTER_CONFIG;

        if is_bad_input {
            Status::BadInput
        } else {
            Status::Unreachable
        }
    }
}

/// Returns a function for `map_err` that names the file an I/O error is about.
pub(crate) fn with_file(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::unusable_file(path, error)
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self {
            error,
            file: None,
            is_no_match: false,
        }
    }
}

impl From<Vec<Problem>> for Error {
    fn from(problems: Vec<Problem>) -> Self {
        ApiError::from(problems).into()
    }
}

/// A failure that is found before there is a job counts as bad input.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::bad_input(format!(
            "{}; {} ({})",
            failure.message, failure.fix, failure.code
        ))
    }
}

impl From<muster_client::Error> for Error {
    fn from(error: muster_client::Error) -> Self {
        ApiError::from(error).into()
    }
}

impl From<muster_broker::Error> for Error {
    fn from(error: muster_broker::Error) -> Self {
        if error.is_unavailable() {
            Self::unreachable(describe(&error))
        } else {
            Self::bad_input(describe(&error))
        }
    }
}

impl From<muster_bus::Error> for Error {
    fn from(error: muster_bus::Error) -> Self {
        let unreachable = Self::unreachable(describe(&error));
        if !error.is_login_refused() {
            return unreachable;
        }
        unreachable.with_hint(
            "the credentials are missing, expired, revoked or for another service; check them \
             with `muster enroll --list` where you ran `muster init`",
        )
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
        match error.config_origin() {
            Some(ConfigOrigin::KubeletCa) => Self::bad_input(cause),
            Some(ConfigOrigin::Kubeconfig | ConfigOrigin::Credentials) => {
                Self::bad_input(format!("{cause}; check --kubeconfig and --context"))
            }
            _ => ApiError::from(muster_agent::cluster_failure(error)).into(),
        }
    }
}
