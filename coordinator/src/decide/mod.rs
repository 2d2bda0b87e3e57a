//! The coordinator's decisions. Nothing here does I/O or reads a clock.

mod change;
mod ending;
mod following;
mod job;
mod orders;
mod reservation;
mod schedule;
mod siblings;
mod task;
mod trail;

pub(crate) use job::JobRecord;
pub(crate) use reservation::reserve;
pub(crate) use schedule::{Circumstances, schedule};
pub(crate) use siblings::Siblings;
pub(crate) use task::{Caller, Input, TaskRecord};

#[cfg(test)]
mod tests;
