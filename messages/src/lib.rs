//! The data that Muster's programs exchange with each other and with users. This crate does no I/O.
//!
//! | To find | Look in |
//! |---|---|
//! | What a user submits, and the rules of each kind of job | [`job`] |
//! | Requests, replies and events that users see | [`api`] |
//! | Messages between the coordinator and agents | [`task`], [`call`], [`cluster_op`], [`query`] |
//! | Users, their roles and their scopes | [`access`] |
//! | NATS subjects and who may use them | [`subject`], [`permission`] |
//! | Readers for users' files | [`document`], [`inventory`], [`manifest`] |
//! | Validated names, addresses and durations | [`value`] |
//!
//! ```
//! use muster_messages::job::{Job, JobKind};
//!
//! let file = "{apiVersion: muster/v1, kind: Join, hosts: [{name: till-1, address: 10.0.0.5}]}";
//! let job = Job::parse(file.as_bytes()).expect("the job is valid");
//!
//! assert_eq!(job.job_kind(), JobKind::Join);
//! assert_eq!(job.targets()[0].title, "till-1");
//! ```

pub mod access;
pub mod api;
pub mod check;
mod compat;
pub mod document;
pub mod failure;
pub mod host;
pub mod inventory;
pub mod job;
pub mod manifest;
mod protocol;
pub mod transfer;
pub mod value;
pub mod wire;

pub use api::{clusters, event, fleet, nodes, pins, replacement, sample, stage};
pub use compat::ticket;
pub use protocol::{call, cluster_op, permission, query, refusal, sealed, subject, task, watch};
pub use protocol::{exec, relay, self_update, site_stats};
