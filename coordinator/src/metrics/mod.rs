//! The Prometheus metrics of the whole fleet.
//!
//! Every coordinator shows the same gauges. A counter moves only at the coordinator whose write
//! was stored, so counters must be summed over all coordinators.

mod counters;
pub(crate) mod gauges;
mod samples;
pub(crate) mod sites;

pub(crate) use self::counters::{
    Phase, count_audit_error, count_job, count_refusal, count_task, initialize_counters,
};
pub(crate) use self::samples::Samples;
