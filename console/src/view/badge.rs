//! How each state is labeled. A tone has a color and an icon, so color is never the only signal.

use muster_messages::api::audit::AuditOutcome;
use muster_messages::api::sites::{ProblemReason, SiteState, SiteStatus};
use muster_messages::event::{JobState, TaskState};
use serde::Serialize;

/// How much attention something needs. The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tone {
    Bad,
    Warn,
    Busy,
    Ok,
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Badge {
    pub(crate) tone: Tone,
    pub(crate) label: &'static str,
}

impl Tone {
    pub(crate) fn badge(self, label: &'static str) -> Badge {
        Badge { tone: self, label }
    }
}

impl From<TaskState> for Badge {
    fn from(state: TaskState) -> Self {
        match state {
            TaskState::Pending => Tone::Idle.badge("Pending"),
            TaskState::Waiting => Tone::Warn.badge("Waiting"),
            TaskState::Queued => Tone::Busy.badge("Queued"),
            TaskState::Running => Tone::Busy.badge("Running"),
            TaskState::Verifying => Tone::Busy.badge("Verifying"),
            TaskState::Succeeded => Tone::Ok.badge("Succeeded"),
            TaskState::Planned => Tone::Ok.badge("Planned"),
            TaskState::Failed => Tone::Bad.badge("Failed"),
            TaskState::Cancelled => Tone::Idle.badge("Canceled"),
            TaskState::Expired => Tone::Bad.badge("Expired"),
            _ => Tone::Bad.badge("Unknown"),
        }
    }
}

impl From<JobState> for Badge {
    fn from(state: JobState) -> Self {
        match state {
            JobState::Running => Tone::Busy.badge("Running"),
            JobState::Paused => Tone::Warn.badge("Paused"),
            JobState::Succeeded => Tone::Ok.badge("Succeeded"),
            JobState::Cancelled => Tone::Idle.badge("Canceled"),
            _ => Tone::Bad.badge("Failed"),
        }
    }
}

impl From<AuditOutcome> for Badge {
    fn from(outcome: AuditOutcome) -> Self {
        match outcome {
            AuditOutcome::Started => Tone::Busy.badge("Started"),
            AuditOutcome::Succeeded => Tone::Ok.badge("Succeeded"),
            AuditOutcome::Canceled => Tone::Idle.badge("Canceled"),
            AuditOutcome::Repeated => Tone::Idle.badge("Repeated"),
            AuditOutcome::Refused => Tone::Warn.badge("Refused"),
            _ => Tone::Bad.badge("Failed"),
        }
    }
}

impl From<&SiteStatus> for Badge {
    fn from(site: &SiteStatus) -> Self {
        let has = |reason| site.problems.iter().any(|problem| problem.reason == reason);
        if site.state == SiteState::Retired {
            Tone::Idle.badge("Retired")
        } else if has(ProblemReason::Offline) {
            Tone::Bad.badge("Offline")
        } else if has(ProblemReason::NeverSeen) {
            Tone::Warn.badge("Never connected")
        } else if site.problems.is_empty() {
            Tone::Ok.badge("Healthy")
        } else {
            Tone::Warn.badge("Needs attention")
        }
    }
}
