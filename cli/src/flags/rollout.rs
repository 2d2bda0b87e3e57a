//! The flags that pace a job.

use std::num::NonZeroU16;

use muster_messages::job::Rollout;
use muster_messages::value::{Moment, Portion, WindowChoice};

/// The flags that set a job's waves, limits and times.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Rollout")]
pub(crate) struct RolloutFlags {
    /// Run this many hosts or sites first, and pause if any of them fails
    #[arg(long, value_name = "N|N%|Nsites")]
    canary: Option<Portion>,
    /// Run the remaining hosts in batches of this size, one batch after another [default: all in one]
    #[arg(long, value_name = "N|N%|Nsites")]
    wave: Option<Portion>,
    /// Number of hosts in each site to work on at the same time
    #[arg(long, value_name = "N")]
    site_concurrency: Option<NonZeroU16>,
    /// Pause the job when more than this many hosts or sites have failed
    #[arg(long, value_name = "N|N%|Nsites")]
    max_failures: Option<Portion>,
    /// Wait until this time before starting, such as 2027-01-31T22:00+01:00
    #[arg(long, value_name = "DATE")]
    start_at: Option<Moment>,
    /// End the job at this time, instead of after --timeout
    #[arg(long, value_name = "DATE")]
    deadline: Option<Moment>,
    /// Start hosts only at these times in each site's time zone, such as 'Mon-Fri 01:00-05:00'. Use 'site' for each site's stored window, or 'always' for none [default: site for upgrade, reboot and patch; otherwise always]
    #[arg(long, value_name = "WINDOW")]
    window: Option<WindowChoice>,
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
        rollout.window = flags.window;
        rollout
    }
}
