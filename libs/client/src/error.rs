//! Why a request, or the preparation of a job, failed.

use async_nats::{RequestError, RequestErrorKind};
use muster_messages::api::{ApiError, RequestKind};
use muster_messages::document::Problem;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::task::Role;
use muster_messages::transfer::Damage;
use muster_messages::value::ClusterName;

/// Why a request, or the preparation of a job, failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The coordinator answered with an error.
    #[error(transparent)]
    Refused(ApiError),
    /// No coordinator answered. After a timeout, the request may still have been carried out.
    #[error("no coordinator answers on {subject} ({cause}); {}", fix_for(*request, cause))]
    NoAnswer {
        /// The request that was sent.
        request: RequestKind,
        /// The subject that it was sent on.
        subject: String,
        /// What NATS reported for the last try.
        cause: RequestError,
    },
    /// The login's NATS permissions do not include this subject.
    #[error(
        "NATS does not allow this login to publish on {0}; pass the --subject-prefix that `muster \
         init --existing-nats --operator NAME` printed for you, or use other credentials"
    )]
    Denied(String),
    /// No coordinator that serves verified users is running.
    #[error(
        "no coordinator answers on this user's subjects; start `muster coordinator`; if one is \
         running, upgrade it, and restart it with new credentials from `muster enroll --coordinator`"
    )]
    NoVerifiedUsers,
    /// The reply is not one that this build can decode.
    #[error("the reply to {request} can't be read ({cause}); upgrade this CLI")]
    UnreadableReply {
        /// The request that was sent.
        request: RequestKind,
        /// What the parser reported.
        cause: serde_json::Error,
    },
    /// A list that is needed whole has this many items that this build can't decode.
    #[error("{} a newer CLI to be read", items_need(*.0))]
    Incomplete(usize),
    /// The client is read-only, and this request is not.
    #[error(
        "a subscriber's credentials are read-only, and do not allow the request {0}; use an \
         operator's credentials"
    )]
    ReadOnly(RequestKind),
    /// The client has a subscriber's credentials that were issued before this request was allowed.
    #[error(
        "these subscriber credentials come from an older version of Muster, and do not allow the \
         request {0}; in the deployment, run `muster init` again, restart nats-server, and issue \
         new ones with `muster enroll --subscriber NAME`"
    )]
    OutdatedCredentials(RequestKind),
    /// A request of this many bytes exceeds the server's `max_payload`.
    #[error("at {0} bytes, the job does not fit in a NATS message; split it into smaller jobs")]
    TooLarge(usize),
    /// A download is incomplete or altered.
    #[error("{0}; run the job again")]
    DamagedTransfer(Damage),
    /// The job's manifests can't be parsed.
    #[error("{0}")]
    InvalidManifests(Problem),
    /// The job names no cluster, and the service has all of these.
    #[error("the service has the clusters {}; choose one with --cluster", list(.0))]
    AmbiguousCluster(Vec<ClusterName>),
    /// The job names no cluster, and some agents can't be decoded. They may serve other clusters.
    #[error("only a newer CLI can tell which clusters the service has; select one with --cluster")]
    UnknownClusters,
    /// No agent of this role has announced a key.
    #[error("no agent of {0} is known, so a secret can't be encrypted to it")]
    NoSealingKey(Role),
    /// SSH credentials are given for a site whose agents have never been heard from.
    #[error(
        "no agent of {0} is known, so a secret can't be encrypted to it; leave that site out \
         of the job, or pass --identity to its agent instead of this command"
    )]
    UnknownSite(Role),
    /// The agents of this role have announced different keys.
    #[error("the agents of {0} have different keys; give them all the same site.key")]
    ConflictingSealingKeys(Role),
    /// The site's agent has refused a session.
    #[error("{}; {}", .0.message, .0.fix)]
    SessionRefused(Failure),
    /// A secret can't be encrypted to an agent's key.
    #[error(transparent)]
    Key(#[from] muster_bus::KeyError),
    /// An operation on NATS failed.
    #[error(transparent)]
    Bus(#[from] muster_bus::Error),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Returns the error's stable code.
    pub fn code(&self) -> Code {
        match self {
            Self::Refused(error) => error.code.clone(),
            Self::SessionRefused(failure) => failure.code.clone(),
            Self::Denied(_) => Code::REQUEST_FORBIDDEN,
            Self::DamagedTransfer(_) => Code::TRANSFER_LOST,
            Self::Incomplete(_) => Code::CLIENT_OUTDATED,
            Self::NoAnswer { .. }
            | Self::NoVerifiedUsers
            | Self::UnreadableReply { .. }
            | Self::NoSealingKey(_)
            | Self::UnknownSite(_)
            | Self::Bus(_) => Code::SERVICE_UNREACHABLE,
            Self::ReadOnly(_)
            | Self::OutdatedCredentials(_)
            | Self::TooLarge(_)
            | Self::InvalidManifests(_)
            | Self::AmbiguousCluster(_)
            | Self::UnknownClusters
            | Self::ConflictingSealingKeys(_)
            | Self::Key(_) => Code::REQUEST_INVALID,
        }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(error) => error,
            other => Self::new(other.code(), describe(&other)),
        }
    }
}

/// NATS says at once when nobody listens, so a timeout means that the request may have arrived.
fn fix_for(request: RequestKind, cause: &RequestError) -> &'static str {
    match (cause.kind(), request) {
        (RequestErrorKind::TimedOut, _) => {
            "it may be overloaded or disconnected, and may still carry out the request; check \
             `muster jobs` before you try again"
        }
        (
            _,
            RequestKind::Settings
            | RequestKind::Pins
            | RequestKind::Pinned
            | RequestKind::Replacement
            | RequestKind::Health
            | RequestKind::Fleet
            | RequestKind::Sites
            | RequestKind::Site
            | RequestKind::Audit
            | RequestKind::Session
            | RequestKind::Sealkey
            | RequestKind::Register,
        ) => {
            "start `muster coordinator`; if one is running, it is of the first release, which does \
             not support this request, so upgrade the coordinator"
        }
        _ => "start `muster coordinator`",
    }
}

fn items_need(count: usize) -> String {
    match count {
        1 => "1 item needs".to_owned(),
        _ => format!("{count} items need"),
    }
}

fn list(clusters: &[ClusterName]) -> String {
    let names: Vec<_> = clusters.iter().map(ToString::to_string).collect();
    names.join(", ")
}
