//! Commands that submit, show and control jobs of any kind.

pub(super) mod explain;
mod filter;
pub(super) mod job_file;
pub(super) mod list;
pub(super) mod steer;
pub(super) mod watch;
