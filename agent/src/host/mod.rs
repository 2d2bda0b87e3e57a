//! Works on a host over SSH: reads its facts, uploads files and runs commands that outlive the
//! connection.
//!
//! Nothing here knows a particular join method or kind of job.

mod boot;
mod detached;
mod facts;
mod history;
mod journal;
mod login;
mod remote;
mod script;
mod service_watch;
mod ssh_failure;
mod upload;
mod user_command;

pub(crate) use boot::BootId;
pub(crate) use detached::{Detached, Launch, Limits, TaskCommand, TaskResult};
pub(crate) use facts::{
    Cni, CriStatus, Facts, Membership, Probes, Resolver, Runtime, RuntimeKind, Service,
    ServingCertificate, System, Trace,
};
pub(crate) use history::JoinMarker;
pub(crate) use journal::{cause_of_exit, journal_evidence};
pub(crate) use login::{HostLogin, PinOrigin};
pub(crate) use remote::{Remote, parse_key};
pub(crate) use script::{Reply, Script};
pub(crate) use service_watch::{CRASH_LOOP_SCRIPT, ServiceWatch, Trouble};
pub(crate) use ssh_failure::ssh_failure;
pub(crate) use upload::Upload;
pub(crate) use user_command::{Exit, Follower, IdleShell, Stream, Update, UserCommand};
