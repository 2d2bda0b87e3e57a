//! A host at the other end of an SSH connection: reading it, and running a command on it that outlives the link.

mod detached;
mod facts;
mod journal;
mod remote;
mod script;
mod ssh_failure;
mod stage;
mod system;

pub(crate) use detached::{Detached, Launch, Marker};
pub(crate) use facts::{Facts, Membership, Runtime, Serving};
pub(crate) use remote::{Remote, parse_key};
pub(crate) use script::{Reply, Script};
pub(crate) use ssh_failure::failure as ssh_failure;
pub(crate) use stage::Payload;
pub(crate) use system::System;
