//! Submits a job of any kind and follows it, on a service or with an embedded agent.
//!
//! Nothing here matches on a job's kind. It asks the job's `JobSpec`, and the [`JobHandler`] that
//! the command passes in.

pub(crate) mod cluster_query;
mod drift;
mod embedded;
mod events;
mod follow;
mod handler;
mod job_name;
mod offline;
mod on_service;
mod options;
mod records;
mod steer;
mod submit;
mod unknown_targets;

pub(crate) use drift::DriftCheck;
pub(crate) use embedded::resume_embedded;
pub(crate) use follow::{Follower, exit_status};
pub(crate) use handler::{
    DefaultHandler, HookFuture, JobHandler, OutputDisplay, print_followed_job,
};
pub(crate) use job_name::{JobName, describe_candidates, jobs_of_cluster};
pub(crate) use on_service::{preferred_key, refuse_local_only};
pub(crate) use options::JobOptions;
pub(crate) use records::download_records;
pub(crate) use steer::Restarted;
pub(crate) use submit::run_job;
