//! The flags that decide how a job is run.

use crate::flags::{RunFlags, SourceFlags, SubmitFlags};

/// The flags that decide how a job is run. A command that lacks some leaves them at the default.
#[derive(Default)]
pub(crate) struct JobOptions {
    pub(crate) run: RunFlags,
    pub(crate) sources: SourceFlags,
}

impl From<RunFlags> for JobOptions {
    fn from(run: RunFlags) -> Self {
        Self {
            run,
            sources: SourceFlags::default(),
        }
    }
}

impl From<SubmitFlags> for JobOptions {
    fn from(submit: SubmitFlags) -> Self {
        RunFlags::from(submit).into()
    }
}
