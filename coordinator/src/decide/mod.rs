//! The coordinator's decisions. Nothing here does I/O or reads a clock.

mod ending;
mod job;
mod reservation;
mod schedule;
mod siblings;
mod task;

pub(crate) use job::JobRecord;
pub(crate) use reservation::reserve;
pub(crate) use schedule::{Circumstances, schedule};
pub(crate) use siblings::Siblings;
pub(crate) use task::{Caller, Input, TaskRecord};

#[cfg(test)]
mod tests;
