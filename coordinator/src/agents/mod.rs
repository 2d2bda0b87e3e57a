//! What the coordinator hears from agents and asks of them, outside any task.
//!
//! Agents' calls about a task are answered in [`crate::calls`].

mod cluster_query;
mod csr_renewals;
mod heard;
mod heartbeats;
mod presence;

pub(crate) use self::cluster_query::ClusterQueries;
pub(crate) use self::csr_renewals::CsrRenewals;
pub(crate) use self::heartbeats::HeartbeatListener;
pub(crate) use self::presence::{Presence, SETTLING_TIME};

/// The NATS queue group of all coordinators, in which one of them gets each call.
pub(crate) const QUEUE_GROUP: &str = "coordinators";
