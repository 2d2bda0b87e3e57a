//! Commands that submit, show and steer jobs of any kind.

pub(super) mod explain;
pub(super) mod job_file;
pub(super) mod list;
pub(super) mod steer;
pub(super) mod watch;
