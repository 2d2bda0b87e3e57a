//! Objects of one kind, found by the names and addresses that they carry.

use std::collections::{BTreeSet, HashMap};

use crate::csr::Request;
use crate::nodes::NodeSummary;

pub(super) trait Keyed: PartialEq {
    /// Those who ask for all of this kind wait on it.
    const ALL: &str;

    fn name(&self) -> &str;
    fn keys(&self) -> Vec<String>;
}

/// Names that could be the same one, with or without a domain, share a key.
pub(super) fn key_of(name: &str) -> String {
    name.split('.').next().unwrap_or_default().to_lowercase()
}

impl Keyed for NodeSummary {
    const ALL: &str = "all nodes";

    fn name(&self) -> &str {
        &self.name
    }

    fn keys(&self) -> Vec<String> {
        self.addresses
            .iter()
            .map(ToString::to_string)
            .chain([key_of(&self.name)])
            .collect()
    }
}

impl Keyed for Request {
    const ALL: &str = "all requests";

    fn name(&self) -> &str {
        &self.name
    }

    fn keys(&self) -> Vec<String> {
        self.content
            .iter()
            .flat_map(|content| &content.ips)
            .map(ToString::to_string)
            .chain(self.node().map(key_of))
            .collect()
    }
}

pub(super) struct Table<T> {
    pub(super) items: HashMap<String, T>,
    index: HashMap<String, BTreeSet<String>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            items: HashMap::new(),
            index: HashMap::new(),
        }
    }
}

impl<T: Keyed> Table<T> {
    pub(super) fn under(&self, key: &str) -> Vec<&T> {
        self.index
            .get(key)
            .into_iter()
            .flatten()
            .filter_map(|name| self.items.get(name))
            .collect()
    }

    /// Stores or removes an object, and returns the keys under which something has changed.
    pub(super) fn put(&mut self, name: &str, item: Option<T>) -> Vec<String> {
        if self.items.get(name) == item.as_ref() {
            return Vec::new();
        }
        let mut changed = self
            .items
            .remove(name)
            .map(|old| old.keys())
            .unwrap_or_default();
        for key in &changed {
            if self
                .index
                .get_mut(key)
                .is_some_and(|names| names.remove(name) && names.is_empty())
            {
                self.index.remove(key);
            }
        }
        if let Some(item) = item {
            for key in item.keys() {
                self.index
                    .entry(key.clone())
                    .or_default()
                    .insert(item.name().to_owned());
                changed.push(key);
            }
            self.items.insert(name.to_owned(), item);
        }
        changed.push(T::ALL.to_owned());
        changed
    }
}
