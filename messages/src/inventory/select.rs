//! Choosing some of an inventory's hosts.

use wildmatch::WildMatch;

use super::{Entry, Inventory};
use crate::job::Host;
use crate::value::{Selector, SiteName};

/// Which hosts are meant. Each part narrows it.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names, addresses, groups or sites, with `*` and `?`. One that starts with `!` leaves hosts out.
    pub patterns: Vec<String>,
    /// Labels.
    pub selector: Selector,
    /// One site. In an inventory that has none, every host is put in it.
    pub site: Option<SiteName>,
}

fn matches(pattern: &WildMatch, Entry { host, groups, .. }: &Entry) -> bool {
    let own = [
        host.name.as_deref(),
        Some(&*host.address),
        host.settings.reach.site.as_deref(),
    ];
    own.into_iter()
        .flatten()
        .chain(groups.iter().map(String::as_str))
        .any(|word| pattern.matches(word))
}

impl Inventory {
    /// A pattern that matches nothing is an error, since a mistyped `!` would spare nobody.
    pub fn select(
        mut self,
        Selection {
            patterns,
            selector,
            site,
        }: &Selection,
    ) -> Result<Vec<Host>, String> {
        if self
            .entries
            .iter()
            .all(|entry| entry.host.settings.reach.site.is_none())
        {
            self.entries
                .iter_mut()
                .for_each(|entry| entry.host.settings.reach.site.clone_from(site));
        }
        let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
        for text in patterns {
            let pattern = WildMatch::new_case_insensitive(text.trim().trim_start_matches('!'));
            if !self.entries.iter().any(|entry| matches(&pattern, entry)) {
                return Err(format!(
                    "no host, group or site matches {text:?}; `muster inventory` shows them"
                ));
            }
            if text.trim().starts_with('!') {
                unwanted.push(pattern)
            } else {
                wanted.push(pattern)
            }
        }
        self.entries.retain(|entry| {
            let (is_among, settings) = (
                |all: &[WildMatch]| all.iter().any(|pattern| matches(pattern, entry)),
                &entry.host.settings,
            );
            let labels = settings
                .labels
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect();
            (wanted.is_empty() || is_among(&wanted))
                && !is_among(&unwanted)
                && selector.matches(&labels)
                && (site.is_none() || settings.reach.site == *site)
        });
        if self.entries.is_empty() {
            return Err("none of its hosts is selected; `muster inventory` shows them".to_owned());
        }
        Ok(self.entries.into_iter().map(|entry| entry.host).collect())
    }
}
