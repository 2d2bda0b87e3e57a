//! A job's settings for canaries, waves and times. The coordinator schedules by them.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Problem, Read};
use crate::value::{Moment, Portion, WindowChoice};

/// Waves, limits and times. Targets whose site is offline take no part in a wave or in the budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rollout {
    /// What goes first, such as 1, 1% or 1 site. Any failure there pauses the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Portion>,
    /// The size of each further wave, such as 50, 10% or 5 sites. The default is all the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wave: Option<Portion>,
    /// How many targets of one site are worked on at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site_concurrency: Option<NonZeroU16>,
    /// With more failures than this, such as 3, 2% or 1 site, the job pauses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<Portion>,
    /// Nothing starts earlier. The job's timeout counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_at: Option<Moment>,
    /// When the job ends, in place of its timeout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Moment>,
    /// When targets may start in each site's time zone, such as Mon-Fri 01:00-05:00. The value
    /// `site` takes each site's stored window, and `always` takes none. The default is `site` for
    /// an Upgrade, a Reboot and a Patch, and otherwise `always`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<WindowChoice>,
}

impl Rollout {
    /// Returns these settings, with each unset one taken from `other`.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        Self {
            canary: self.canary.or(other.canary),
            wave: self.wave.or(other.wave),
            site_concurrency: self.site_concurrency.or(other.site_concurrency),
            max_failures: self.max_failures.or(other.max_failures),
            start_at: self.start_at.or(other.start_at),
            deadline: self.deadline.or(other.deadline),
            window: self.window.or(other.window),
        }
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (field, size) in [("rollout.canary", self.canary), ("rollout.wave", self.wave)] {
            if size.is_some_and(|size| size.of(100) == 0) {
                problems.push(Problem::new(
                    field,
                    "it can't be 0; use a larger value, or remove it",
                ));
            }
        }

        if let (Some(start), Some(end)) = (self.start_at, self.deadline)
            && end.0 <= start.0
        {
            problems.push(Problem::new("rollout.deadline", "it must be after startAt"));
        }
        problems
    }
}

impl Read for Rollout {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                canary: fields.optional("canary"),
                wave: fields.optional("wave"),
                site_concurrency: fields.optional("siteConcurrency"),
                max_failures: fields.optional("maxFailures"),
                start_at: fields.optional("startAt"),
                deadline: fields.optional("deadline"),
                window: fields.optional("window"),
            })
        })
    }
}
