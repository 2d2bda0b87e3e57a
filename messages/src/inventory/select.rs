//! Selects some of an inventory's hosts.

use wildmatch::WildMatch;

use super::{Entry, Inventory};
use crate::job::Host;
use crate::value::{Selector, SiteName};

/// Which hosts to take from an inventory. A host must satisfy every part.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Patterns for names, addresses, groups or sites, with `*` and `?`. One that starts with `!`
    /// excludes the hosts that it matches.
    pub patterns: Vec<String>,
    /// Requirements on the hosts' labels.
    pub selector: Selector,
    /// The site that the hosts must be in. If the inventory has no sites, all its hosts are put in
    /// this one.
    pub site: Option<SiteName>,
}

impl Inventory {
    /// Returns the selected hosts, or a message for the user if there are none.
    ///
    /// A pattern that matches nothing is an error too, since a mistyped `!PATTERN` would leave in
    /// the hosts that it was meant to exclude.
    pub fn select(mut self, selection: &Selection) -> Result<Vec<Host>, String> {
        if self.entries.iter().all(|entry| site_of(entry).is_none()) {
            for entry in &mut self.entries {
                entry.host.settings.reach.site.clone_from(&selection.site);
            }
        }

        let patterns = Patterns::compile(&selection.patterns, &self.entries)?;
        self.entries.retain(|entry| {
            patterns.selects(entry)
                && has_labels(&entry.host, &selection.selector)
                && (selection.site.is_none() || site_of(entry) == selection.site.as_ref())
        });

        if self.entries.is_empty() {
            return Err("none of its hosts is selected; `muster inventory` shows them".to_owned());
        }
        Ok(self.entries.into_iter().map(|entry| entry.host).collect())
    }
}

/// The patterns of a [`Selection`], by whether they start with `!`.
#[derive(Default)]
struct Patterns {
    include: Vec<WildMatch>,
    exclude: Vec<WildMatch>,
}

impl Patterns {
    /// Compiles the patterns, each of which must match one of `entries`.
    fn compile(texts: &[String], entries: &[Entry]) -> Result<Self, String> {
        let mut patterns = Self::default();
        for text in texts {
            let pattern = WildMatch::new_case_insensitive(text.trim().trim_start_matches('!'));
            if !entries.iter().any(|entry| matches(&pattern, entry)) {
                return Err(format!(
                    "no host, group or site matches {text:?}; `muster inventory` shows them"
                ));
            }

            if text.trim().starts_with('!') {
                patterns.exclude.push(pattern);
            } else {
                patterns.include.push(pattern);
            }
        }
        Ok(patterns)
    }

    fn selects(&self, entry: &Entry) -> bool {
        let matches_entry = |pattern| matches(pattern, entry);
        let is_included = self.include.is_empty() || self.include.iter().any(matches_entry);
        is_included && !self.exclude.iter().any(matches_entry)
    }
}

/// Returns whether `pattern` matches the entry's name, address, site or one of its groups.
fn matches(pattern: &WildMatch, entry: &Entry) -> bool {
    let host = &entry.host;
    host.name.as_ref().is_some_and(|name| pattern.matches(name))
        || pattern.matches(&host.address)
        || site_of(entry).is_some_and(|site| pattern.matches(site))
        || entry.groups.iter().any(|group| pattern.matches(group))
}

fn has_labels(host: &Host, selector: &Selector) -> bool {
    let labels = host.settings.labels.iter();
    let labels = labels.map(|(key, value)| (key.to_string(), value.to_string()));
    selector.matches(&labels.collect())
}

fn site_of(entry: &Entry) -> Option<&SiteName> {
    entry.host.settings.reach.site.as_ref()
}
