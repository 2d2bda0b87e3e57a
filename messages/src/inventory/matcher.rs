//! Finds the hosts that patterns select.

use std::collections::HashSet;

use super::CONTROL_PLANE_GROUPS;
use super::groups::{ALL, Groups};
use super::listing::Listing;
use super::pattern::{Names, Operation, Pattern};

/// Returns, for each host, whether the patterns select it. An error is a message for the user.
///
/// As in Ansible, the order of the patterns does not matter. A host is selected if it matches an
/// ordinary pattern (or there are none), every `&` pattern, and no `!` pattern.
pub(super) fn select(
    patterns: &[String],
    listings: &[&Listing],
    groups: &Groups,
) -> Result<Vec<bool>, String> {
    if patterns.is_empty() {
        return Ok(vec![true; listings.len()]);
    }

    let index = Index::new(listings, groups);
    let mut votes = vec![Votes::default(); listings.len()];
    let mut required = Votes::default();
    for text in patterns {
        let pattern = Pattern::parse(text)?;
        for host in index.hosts(&pattern, text)? {
            votes[host].add(pattern.operation);
        }
        required.add(pattern.operation);
    }

    let is_selected = |votes: Votes| {
        votes.is_included == required.is_included
            && votes.intersections == required.intersections
            && !votes.is_excluded
    };
    Ok(votes.into_iter().map(is_selected).collect())
}

/// Returns whether the patterns can be applied to a worker that is not in the inventory.
///
/// Such a host has no position, and nothing shows whether it was in a group that is excluded.
pub(super) fn apply_to_unlisted(patterns: &[String], groups: &Groups) -> bool {
    let index = Index::new(&[], groups);
    let mut parsed = patterns.iter().filter_map(|text| Pattern::parse(text).ok());

    let harmless: Vec<Target> = groups
        .names()
        .filter(|(_, name)| CONTROL_PLANE_GROUPS.contains(name))
        .map(|(id, _)| Target::Group(id))
        .collect();
    let excludes_workers = |pattern: &Pattern| {
        let targets = index.targets(&pattern.names);
        pattern.operation == Operation::Exclude && !targets.iter().all(|it| harmless.contains(it))
    };
    !parsed.any(|pattern| pattern.subscript.is_some() || excludes_workers(&pattern))
}

/// The kinds of pattern that matched a host.
#[derive(Clone, Copy, Default)]
struct Votes {
    is_included: bool,
    intersections: usize,
    is_excluded: bool,
}

impl Votes {
    fn add(&mut self, operation: Operation) {
        match operation {
            Operation::Include => self.is_included = true,
            Operation::Intersect => self.intersections += 1,
            Operation::Exclude => self.is_excluded = true,
        }
    }
}

/// What a name stands for. Matches are listed in this order, which starts as Ansible's does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Group(usize),
    HostName(usize),
    HostSite(usize),
    HostAddress(usize),
}

struct Key<'a> {
    lowercase: String,
    written: &'a str,
    target: Target,
}

/// Every name that a pattern can match. They are sorted, so a plain name or the start of a
/// wildcard is found by a binary search.
struct Index<'a> {
    keys: Vec<Key<'a>>,
    groups: &'a Groups,
    host_count: usize,
}

impl<'a> Index<'a> {
    fn new(listings: &[&'a Listing], groups: &'a Groups) -> Self {
        let mut keys = Vec::new();
        let mut add = |written: &'a str, target| {
            keys.push(Key {
                lowercase: written.to_lowercase(),
                written,
                target,
            });
        };

        for (id, name) in groups.names() {
            add(name, Target::Group(id));
        }
        for (host, listing) in listings.iter().enumerate() {
            add(&listing.title, Target::HostName(host));
            if let Some(name) = listing
                .name
                .as_deref()
                .filter(|name| *name != listing.title)
            {
                add(name, Target::HostName(host));
            }
            if let Some(site) = listing.site() {
                add(site, Target::HostSite(host));
            }
            if let Some(address) = &listing.address {
                add(address, Target::HostAddress(host));
            }
        }

        keys.sort_unstable_by(|a, b| a.lowercase.cmp(&b.lowercase));
        Self {
            keys,
            groups,
            host_count: listings.len(),
        }
    }

    /// Lists each host that a pattern matches once. `text` is the pattern as the user wrote it.
    fn hosts(&self, pattern: &Pattern, text: &str) -> Result<Vec<usize>, String> {
        let mut targets = self.targets(&pattern.names);
        if matches!(&pattern.names, Names::Plain(name) if name == ALL) {
            targets.extend((0..self.host_count).map(Target::HostName));
        }
        if targets.is_empty() {
            return Err(format!(
                "no host, group or site matches {text:?}; run `muster inventory` without --limit \
                 to list the hosts"
            ));
        }
        targets.sort_unstable();

        let hosts = self.expand(&targets);
        let Some(subscript) = &pattern.subscript else {
            return Ok(hosts);
        };
        match subscript.positions(hosts.len()) {
            Some(positions) => Ok(hosts[positions].to_vec()),
            None => Err(format!(
                "the position in {text:?} is out of range; positions start at 0, and the number \
                 of matching hosts is {}",
                hosts.len()
            )),
        }
    }

    fn targets(&self, names: &Names) -> Vec<Target> {
        let target = |key: &Key<'_>| key.target;
        match names {
            Names::Plain(name) => {
                let keys = self.keys_from(name);
                keys.take_while(|key| key.lowercase == *name)
                    .map(target)
                    .collect()
            }
            Names::Wildcard { prefix, glob } => {
                let keys = self.keys_from(prefix);
                let keys = keys.take_while(|key| key.lowercase.starts_with(prefix));
                let targets = keys.filter(|key| glob.matches(&key.lowercase)).map(target);
                if prefix.is_empty() {
                    prefer_names(targets.collect())
                } else {
                    targets.collect()
                }
            }
            Names::Regex(regex) => {
                let is_match =
                    |key: &&Key<'_>| regex.find(key.written).is_some_and(|m| m.start() == 0);
                prefer_names(self.keys.iter().filter(is_match).map(target).collect())
            }
        }
    }

    /// Returns the keys from the first one that is not less than `text`.
    fn keys_from(&self, text: &str) -> std::slice::Iter<'_, Key<'a>> {
        let start = self
            .keys
            .partition_point(|key| key.lowercase.as_str() < text);
        self.keys[start..].iter()
    }

    fn expand(&self, targets: &[Target]) -> Vec<usize> {
        let mut hosts = Vec::new();
        let mut visited_groups = HashSet::new();
        for target in targets {
            match *target {
                Target::Group(id) => hosts.extend(self.groups.hosts(id, &mut visited_groups)),
                Target::HostName(host) | Target::HostSite(host) | Target::HostAddress(host) => {
                    hosts.push(host);
                }
            }
        }

        let mut seen = HashSet::new();
        hosts.retain(|host| seen.insert(*host));
        hosts
    }
}

/// Drops the matching addresses if anything else matches. Otherwise `*1`, which is meant for
/// `web1`, would also select every host whose address ends in 1.
fn prefer_names(mut targets: Vec<Target>) -> Vec<Target> {
    let is_name = |target: &Target| !matches!(target, Target::HostAddress(_));
    if targets.iter().any(is_name) {
        targets.retain(is_name);
    }
    targets
}
