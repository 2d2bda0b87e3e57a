//! The flags that say when a site may be maintained.

use muster_messages::value::{TimeZone, Window};

/// The flags that set a site's time zone and its maintenance window.
#[derive(clap::Args, Clone)]
pub(crate) struct ScheduleFlags {
    /// Time zone of the site, as an IANA name such as Europe/Berlin [default: unchanged; UTC for a new site]
    #[arg(long, alias = "timezone", value_name = "ZONE")]
    pub(crate) time_zone: Option<TimeZone>,
    /// Maintenance window of the site, in its time zone, such as 'Mon-Fri 01:00-05:00'
    #[arg(long, value_name = "WINDOW")]
    pub(crate) window: Option<Window>,
}

impl ScheduleFlags {
    pub(crate) fn is_empty(&self) -> bool {
        self.time_zone.is_none() && self.window.is_none()
    }
}
