//! The flags that pace a job.

use std::num::NonZeroU16;

use muster_messages::job::Rollout;
use muster_messages::value::{Moment, Portion};

/// The flags that set a job's waves, limits and times.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Rollout")]
pub(crate) struct RolloutFlags {
    /// Start with so many, and pause if one of them fails
    #[arg(long, value_name = "N|N%|Nsites")]
    canary: Option<Portion>,
    /// Go on in waves of this size [default: all the rest]
    #[arg(long, value_name = "N|N%|Nsites")]
    wave: Option<Portion>,
    /// How many hosts of one site are worked on at once
    #[arg(long, value_name = "N")]
    site_concurrency: Option<NonZeroU16>,
    /// Pause when more than so many have failed
    #[arg(long, value_name = "N|N%|Nsites")]
    max_failures: Option<Portion>,
    /// Start then, as in 2027-01-31T22:00+01:00
    #[arg(long, value_name = "DATE")]
    start_at: Option<Moment>,
    /// End then, in place of --timeout
    #[arg(long, value_name = "DATE")]
    deadline: Option<Moment>,
}

impl From<&RolloutFlags> for Rollout {
    fn from(flags: &RolloutFlags) -> Self {
        let mut rollout = Self::default();
        rollout.canary = flags.canary;
        rollout.wave = flags.wave;
        rollout.site_concurrency = flags.site_concurrency;
        rollout.max_failures = flags.max_failures;
        rollout.start_at = flags.start_at;
        rollout.deadline = flags.deadline;
        rollout
    }
}
