//! What every procedure runs on: pulling tasks, claiming them, and talking to other agents.
//!
//! A task arrives through [`pull`]. [`run_claimed`] takes a [`Claim`] on it, runs its procedure,
//! and reports the procedure's [`Outcome`] or [`Abort`] to the coordinator.

mod claim;
mod cluster_client;
mod context;
mod coordinator_client;
pub(crate) mod fault;
pub(crate) mod heartbeat;
mod outcome;
mod panic;
mod private_keys;
pub(crate) mod pull;
mod redact;
pub(crate) mod retry;
mod supervision;
pub(crate) mod transfer;
mod ttl_cache;

pub(crate) use self::claim::{Claim, Procedures, run_claimed};
pub(crate) use self::cluster_client::ClusterClient;
pub(crate) use self::context::AgentContext;
pub(crate) use self::coordinator_client::CoordinatorClient;
pub(crate) use self::outcome::{Abort, Outcome, unsupported};
pub(crate) use self::panic::run_blocking;
pub(crate) use self::private_keys::KeyFilter;
pub(crate) use self::redact::{HIDDEN, Redactor, one_line};
pub(crate) use self::supervision::CredentialsFile;
pub use self::supervision::{EndpointBuilder, Supervision};
pub(crate) use self::ttl_cache::TtlCache;
