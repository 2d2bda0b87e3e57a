//! The reply to a request that was refused.

use serde::{Deserialize, Serialize};

use crate::document::Problem;
use crate::failure::{Code, Failure};

/// The most problems in one reply, which must fit a NATS message.
const MOST_PROBLEMS: usize = 1000;

/// A reply that reports an error.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorReply {
    /// Why the request was refused.
    pub error: ApiError,
}

/// Why a request was refused.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ApiError {
    /// The stable code for the cause.
    pub code: Code,
    /// The cause and the fix, for people.
    pub message: String,
    /// For `request.invalid`: each problem in the request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

impl ApiError {
    /// Returns an error with no list of problems.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            problems: Vec::new(),
        }
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let message = format!("{}; {}", failure.message, failure.fix);
        Self::new(failure.code, message)
    }
}

impl From<Vec<Problem>> for ApiError {
    fn from(mut problems: Vec<Problem>) -> Self {
        let count = problems.len();
        let message = if let [only] = &problems[..] {
            only.to_string()
        } else if count > MOST_PROBLEMS {
            format!("{count} problems, of which the first {MOST_PROBLEMS} are listed")
        } else {
            format!("{count} problems")
        };

        problems.truncate(MOST_PROBLEMS);
        Self {
            code: Code::REQUEST_INVALID,
            message,
            problems,
        }
    }
}
