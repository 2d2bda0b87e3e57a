//! The methods that programs written against an earlier release use. New code uses none.

use muster_messages::api::JobSummary;

use crate::Coordinator;

impl Coordinator {
    /// Returns the same as [`Coordinator::unfinished_jobs`], with `Nodes` in place of any kind that
    /// the first release does not know.
    pub fn unfinished(&self) -> Vec<JobSummary> {
        self.unfinished_jobs().into_iter().map(Into::into).collect()
    }
}
