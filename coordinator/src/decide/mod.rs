//! The coordinator's decisions, as pure functions. Nothing here does I/O or reads a clock.
//!
//! | Module | Decides |
//! |---|---|
//! | [`schedule`] | Which tasks start, wait or expire in each round |
//! | [`slots`] | How many tasks a job has room for |
//! | [`window`] | When tasks may start in each site, and how that moves the deadline |
//! | [`turn`] | When a task may go from its checks and downloads to its drain |
//! | [`permit`] | How many nodes may be out of service, across all jobs |
//! | [`return_to_service`] | When to uncordon a node that no agent works on |
//! | [`waves`] | Which targets go in the canary and in each wave |
//! | [`obstacles`] | Which tasks must wait for an agent, an API server or a clock |
//! | [`tally`] | Nothing: it has the counts that the scheduler keeps |
//! | [`budget`] | When failures pause a job |
//! | [`transition`] | How an [`Input`] changes a task: the task's state machine |
//! | [`reports`], [`observe`] | Its parts for an agent's reports, and for the watch and the probe |
//! | [`milestones`] | Which stages of a machine to announce |
//! | [`failure`] | What to tell the user when a task is canceled or expires |
//! | [`orders`] | What agents are sent |
//! | [`reservation`], [`duplicates`] | Which machine may have a Node name |
//! | [`assignment`] | Which site, labels and taints Muster has given a node |
//! | [`relocation`] | When a task may follow a machine to another address |
//! | [`node_lease`] | Which task may work on a node |
//! | [`already_joined`] | When a join needs no SSH |
//! | [`repeated_join`] | What such a join leaves different |
//! | [`sync`] | Which labels and taints a sync makes Muster's own |
//! | [`session`] | Which host record and which agent a session uses |
//! | [`session_host`] | Which host a session goes to, and what its user needs access to |
//! | [`site`] | What state a site is in, and why it needs attention |
//!
//! They work on the stored records, which are in [`job`] and [`task`].

pub(crate) mod already_joined;
pub(crate) mod assignment;
mod budget;
mod duplicates;
mod failure;
mod input;
mod job;
mod milestones;
pub(crate) mod node_lease;
mod observe;
mod obstacles;
mod orders;
pub(crate) mod permit;
pub(crate) mod relocation;
pub(crate) mod repeated_join;
mod reports;
pub(crate) mod reservation;
pub(crate) mod return_to_service;
mod schedule;
pub(crate) mod session;
pub(crate) mod session_host;
pub(crate) mod site;
mod slots;
pub(crate) mod sync;
mod tally;
mod task;
mod transition;
mod turn;
mod waves;
mod window;

pub(crate) use self::budget::actions_on_repeat;
#[cfg(test)]
use self::budget::reason_to_pause;
pub(crate) use self::duplicates::Duplicates;
pub(crate) use self::input::Input;
pub(crate) use self::job::{Chunks, JobRecord, REQUESTED_BY, automatic_pause};
pub(crate) use self::obstacles::{Availability, Impairments, OutdatedAgent, WrongClock};
pub(crate) use self::schedule::{Decisions, ScheduleContext, Scheduler};
pub(crate) use self::task::{AgentCaller, Blocker, TaskRecord, sequence_of};
pub(crate) use self::turn::TurnRequest;

#[cfg(test)]
mod tests;
