//! The request `site`.

use serde::Serialize;

use crate::document::{Field, Problem, Read};
use crate::value::{SiteName, TimeZone, Window};

/// A request to change some sites. What it leaves out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SiteChange {
    /// The sites. Each of them must exist.
    pub sites: Vec<SiteName>,
    /// Whether they are to be retired, or in use.
    pub retired: Option<bool>,
    /// Their new time zone.
    pub time_zone: Option<TimeZone>,
    /// Their new maintenance window.
    pub window: Option<Window>,
    /// Whether to remove their maintenance window.
    pub no_window: bool,
    /// Whether to stop expecting the enrolled hosts that have not joined.
    pub forget_unjoined: bool,
}

impl SiteChange {
    /// The most sites in one request.
    pub const MOST_SITES: usize = 500;
}

impl Read for SiteChange {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let change = Self {
                sites: fields.required("sites").unwrap_or_default(),
                retired: fields.optional("retired"),
                time_zone: fields.optional("timeZone"),
                window: fields.optional("window"),
                no_window: fields.or_default("noWindow"),
                forget_unjoined: fields.or_default("forgetUnjoined"),
            };

            if change.sites.len() > Self::MOST_SITES {
                let fix = format!("change at most {} sites at a time", Self::MOST_SITES);
                field.note(Problem::new("sites", fix));
            }
            if change.no_window && change.window.is_some() {
                field.note(Problem::new("noWindow", "remove either this or window"));
            }
            Some(change)
        })
    }
}
