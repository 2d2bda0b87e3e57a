//! The request `register`, and the file in which a deployment keeps the same list.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::value::{Moment, SiteName, TimeZone, Window};

/// The length of the longest DNS name.
const MAX_HOST_BYTES: usize = 253;

/// The sites that a deployment has enrolled.
///
/// Every part of it is [`Dated`], so a list that arrives late or twice undoes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EnrolledSites {
    /// One item for each site.
    pub sites: Vec<SiteEnrollment>,
}

impl EnrolledSites {
    /// The name of the file with this list, which is beside the coordinator's credentials.
    pub const FILE_NAME: &str = "sites.json";

    /// Returns a list of these sites.
    pub fn new(sites: Vec<SiteEnrollment>) -> Self {
        Self { sites }
    }
}

impl Read for EnrolledSites {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| fields.required("sites").map(Self::new))
    }
}

/// What a deployment knows of one site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SiteEnrollment {
    /// The site's name.
    pub site: SiteName,
    /// When each of its credentials expires, without the revoked ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Dated<Vec<Timestamp>>>,
    /// The hosts that are to join, each by its Node name or else by its address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Dated<Vec<String>>>,
    /// Its time zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<Dated<TimeZone>>,
    /// Its maintenance window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Dated<Window>>,
}

impl SiteEnrollment {
    /// The most credentials that are listed for a site.
    pub const MOST_CREDENTIALS: usize = 100;
    /// The most hosts that are listed for a site.
    pub const MOST_HOSTS: usize = 2000;

    /// Returns the enrollment of a site of which only the name is known.
    pub fn new(site: SiteName) -> Self {
        Self {
            site,
            credentials: None,
            hosts: None,
            time_zone: None,
            window: None,
        }
    }

    /// Returns why the site's record would be too large, if it would.
    fn excess(&self) -> Option<String> {
        let credentials = self.credentials.as_ref().map_or(0, |all| all.value.len());
        let hosts = self.hosts.as_ref().map_or(&[][..], |all| &all.value);

        if credentials > Self::MOST_CREDENTIALS {
            Some(format!(
                "list at most {} credentials",
                Self::MOST_CREDENTIALS
            ))
        } else if hosts.len() > Self::MOST_HOSTS {
            Some(format!("list at most {} hosts", Self::MOST_HOSTS))
        } else if hosts.iter().any(|host| host.len() > MAX_HOST_BYTES) {
            Some("give each host by its Node name or its address".to_owned())
        } else {
            None
        }
    }
}

impl Read for SiteEnrollment {
    fn read(field: Field<'_>) -> Option<Self> {
        let enrollment = field.record(|fields| {
            let site = fields.required("site");
            let credentials: Option<Dated<Vec<Moment>>> = fields.optional("credentials");
            let hosts = fields.optional("hosts");
            let time_zone = fields.optional("timeZone");
            let window = fields.optional("window");

            let to_timestamps = |all: Vec<Moment>| all.into_iter().map(|time| time.0).collect();
            Some(Self {
                site: site?,
                credentials: credentials.map(|dated| dated.map(to_timestamps)),
                hosts,
                time_zone,
                window,
            })
        })?;

        match enrollment.excess() {
            Some(fix) => field.refuse(fix),
            None => Some(enrollment),
        }
    }
}

/// A value with the time at which it was set. Of two such values, the later one counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dated<T> {
    /// The value.
    pub value: T,
    /// When it was set.
    pub at: Timestamp,
}

impl<T> Dated<T> {
    /// Returns a value that was set at this time.
    pub fn new(value: T, at: Timestamp) -> Self {
        Self { value, at }
    }

    /// Converts the value, and keeps the time.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Dated<U> {
        Dated::new(convert(self.value), self.at)
    }
}

impl<T: Read> Read for Dated<T> {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let value = fields.required("value");
            let at: Option<Moment> = fields.required("at");
            Some(Self::new(value?, at?.0))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{document, wire};

    fn list_with_hosts(count: usize) -> EnrolledSites {
        let now = Timestamp::from_nanosecond(1_800_000_000_123_456_789).unwrap();
        EnrolledSites::new(vec![SiteEnrollment {
            site: "007".parse().unwrap(),
            credentials: Some(Dated::new(Vec::new(), now)),
            hosts: Some(Dated::new(vec!["null".to_owned(); count], now)),
            time_zone: Some(Dated::new("Asia/Tokyo".parse().unwrap(), now)),
            window: Some(Dated::new("Sat 22:00-04:00".parse().unwrap(), now)),
        }])
    }

    #[test]
    fn a_list_is_read_as_it_was_written_unless_it_is_too_large() {
        let read = |list: &EnrolledSites| document::read::<EnrolledSites>(&wire::json(list));

        let largest = list_with_hosts(SiteEnrollment::MOST_HOSTS);
        assert_eq!(read(&largest).unwrap(), largest);

        let problems = read(&list_with_hosts(SiteEnrollment::MOST_HOSTS + 1)).unwrap_err();
        assert_eq!(problems[0].message, "list at most 2000 hosts");
    }
}
