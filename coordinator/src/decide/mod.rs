//! The coordinator's decisions. Nothing here does I/O or reads a clock.

mod change;
mod ending;
mod following;
mod job;
mod orders;
mod recognition;
mod reservation;
mod rollout;
mod schedule;
mod siblings;
mod task;
mod trail;

pub(crate) use job::{Annex, JobRecord};
pub(crate) use recognition::{is_recorded, is_still_joined};
pub(crate) use reservation::reserve;
pub(crate) use rollout::reason_to_pause;
pub(crate) use schedule::{Circumstances, schedule};
pub(crate) use siblings::Siblings;
pub(crate) use task::{Caller, Input, TaskRecord};

#[cfg(test)]
mod tests;
