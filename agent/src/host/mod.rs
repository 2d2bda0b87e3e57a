//! Works on a host over SSH: reads its facts, uploads files and runs commands that outlive the
//! connection.
//!
//! Nothing here knows a particular join method or kind of job.

mod boot;
mod crash_loop;
mod detached;
mod facts;
mod history;
mod journal;
mod login;
mod remote;
mod script;
mod ssh_failure;
mod upload;

pub(crate) use boot::BootId;
pub(crate) use crash_loop::{CRASH_LOOP_SCRIPT, ServiceWatch};
pub(crate) use detached::{Detached, Launch, Limits, TaskCommand, TaskResult};
pub(crate) use facts::{
    Cni, CriStatus, Facts, Membership, Probes, Resolver, Runtime, RuntimeKind, Service,
    ServingCertificate, System, Trace,
};
pub(crate) use history::JoinMarker;
pub(crate) use journal::cause_of_exit;
pub(crate) use login::{HostLogin, PinOrigin};
pub(crate) use remote::{Remote, parse_key};
pub(crate) use script::{Reply, Script};
pub(crate) use ssh_failure::ssh_failure;
pub(crate) use upload::Upload;
