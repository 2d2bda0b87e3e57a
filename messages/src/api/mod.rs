//! What users and their programs see: requests, replies and events.
//!
//! A request is YAML or JSON, and a reply is JSON.

mod agents;
pub mod audit;
pub mod clusters;
mod compatibility;
mod error;
pub mod event;
pub mod fleet;
pub mod nodes;
pub mod output;
pub mod pins;
pub mod replacement;
mod reply;
mod request;
mod request_kind;
pub mod sample;
pub mod session;
mod settings;
pub mod sites;
pub mod stage;
mod state;
mod status;

pub use self::agents::{AgentInfo, Installation, UpdateMethod};
pub use self::compatibility::{CLIENT_HEADER, is_released_client};
pub use self::error::{ApiError, ErrorReply};
pub use self::reply::{
    AgentStatus, Diagnosis, EventPage, Page, RoleKey, SealedUserData, Submitted,
};
pub use self::request::{
    CsrsRequest, DoctorRequest, HostsRequest, JobRequest, ListRequest, PinRequest, PinsRequest,
    TargetRequest,
};
pub use self::request_kind::RequestKind;
pub use self::settings::JobSettings;
pub use self::status::{JobDetail, JobInfo, SiteWindow, TaskStatus};
pub use crate::compat::api::*;

/// A header on `submit` with the job's idempotency key. The job's own `idempotencyKey` overrides
/// it.
pub const IDEMPOTENCY_HEADER: &str = "Muster-Idempotency-Key";

/// A header with the [`QueueScope`](crate::task::QueueScope) of an embedded command's own agent.
pub const LANE_HEADER: &str = "Muster-Lane";

/// A header on `upload` that names the cluster that the manifests are for. The default is
/// `default`.
pub const CLUSTER_HEADER: &str = "Muster-Cluster";

/// A header on `upload` with a `PartId` in JSON. The body is then that part, already encrypted.
pub const PART_HEADER: &str = "Muster-Part";

/// A header on `submit` that says that the body names a transfer, for a job with many hosts.
///
/// The transfer's first record is the job with its first host. Each further record is a host.
pub const TRANSFER_HEADER: &str = "Muster-Transfer";

/// A header with the name of a user who is not verified. A verified user's is ignored.
pub const USER_HEADER: &str = "Muster-User";
