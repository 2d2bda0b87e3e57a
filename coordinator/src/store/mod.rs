//! Everything that the coordinator keeps in JetStream, with one handle for each kind of record.
//!
//! | Key | Holds | Handle |
//! |---|---|---|
//! | `job.JOB`, `task.JOB.INDEX` | A job and its tasks | [`JobStore`] |
//! | `annex.JOB.SHA256.PART` | The hosts and the credentials of a large job | [`JobStore`] |
//! | `damaged.task.JOB.INDEX` | A task's record that could not be read | [`JobStore`] |
//! | `host.CLUSTER_UID.NAME` | Which machine has a Node's name | [`HostRecords`] |
//! | `leaving.CLUSTER_UID.NAME` | The leave that has changed a recorded node | [`HostRecords`] |
//! | `assigned.CLUSTER_UID.NAME` | The site, labels and taints that Muster gave a node | [`Assignments`] |
//! | `lease.CLUSTER_UID.NAME` | Which task may work on a Node | [`LeaseRecords`] |
//! | `permits.CLUSTER_UID` | The nodes that jobs have taken out of service | [`PermitRecords`] |
//! | `pin.SITE.HASH` | A pinned SSH host key | [`Pins`] |
//! | `pinned.SITE.HASH` | The address that a pin is for | [`Pins`] |
//! | `moved.CLUSTER_UID.NAME` | The former addresses of a node's machine | [`MoveRecords`] |
//! | `replacing.CLUSTER_UID.NAME` | What a node's new machine inherits | [`Replacements`] |
//! | `unpinned.SITE.HASH` | The key of a pin that a leave has dropped | [`Pins`] |
//! | `site.NAME` | A site: its settings, its last agent, and whether it is retired | [`SiteRecords`] |
//! | `role.ROLE.NAME` | The key that secrets for a role are encrypted to | [`RoleKeys`] |
//! | `refused` | The messages that agents have refused | [`Refusals`] |
//! | `doctor` | When `doctor` last tested a write | [`Kv`] |
//!
//! Uploads and outputs are in a stream of their own, behind [`Transfers`].

mod assignments;
mod chunks;
mod clock;
mod damage;
mod damaged_tasks;
mod hosts;
mod job_cache;
mod job_view;
mod jobs;
mod keys;
mod kv;
mod leases;
mod mirror;
mod monitor;
mod moves;
mod permits;
mod pins;
mod refusals;
mod replacements;
mod restorer;
mod role_keys;
mod sites;
mod tasks;
mod transfers;

pub(crate) use self::assignments::Assignments;
pub(crate) use self::chunks::PackedJob;
pub(crate) use self::hosts::HostRecords;
pub(crate) use self::job_view::JobView;
pub(crate) use self::jobs::{JobStore, NewJobs};
pub(crate) use self::kv::{Kv, Stored};
pub(crate) use self::leases::{LeaseKey, LeaseRecords};
pub(crate) use self::monitor::StoreMonitor;
pub(crate) use self::moves::MoveRecords;
pub(crate) use self::permits::PermitRecords;
pub(crate) use self::pins::Pins;
pub(crate) use self::refusals::{RefusalIntake, Refusals};
pub(crate) use self::replacements::Replacements;
pub(crate) use self::restorer::Restorer;
pub(crate) use self::role_keys::RoleKeys;
pub(crate) use self::sites::{SiteRecords, SitesByName};
pub(crate) use self::transfers::{Owner, Transfers};

/// How many reads or writes of the store one piece of work has in flight.
pub(crate) const MAX_IN_FLIGHT: usize = 64;
