//! Agents that speak the real protocol to a real coordinator, and do only what a test tells them.
//!
//! They touch no host and no cluster, so a test that uses them needs neither root nor the lab:
//!
//! ```ignore
//! let fleet = Fleet::start();
//! let site = ScriptedAgent::site("shop").start(&fleet);
//! let job = fleet.api().submit("{apiVersion: muster/v1, kind: HostKeys, ...}");
//!
//! let task = site.next_task();
//! task.claim();
//! task.report(Report::Scanned(host_key()));
//! assert_eq!(fleet.api().wait_for_end(&job)["state"], "succeeded");
//! ```

mod agent;
mod job;
mod queries;
mod samples;
mod task;

pub(crate) use agent::ScriptedAgent;
pub(crate) use job::JobAgents;
pub(crate) use samples::{CLUSTER_UID, host_key, machine};
pub(crate) use task::ScriptedTask;
