//! The cached objects of one kind, indexed by the node names and addresses that they carry.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use crate::csr::Request;
use crate::nodes::NodeSummary;

/// An object that a [`Table`] can index.
pub(super) trait Indexed: PartialEq {
    /// The key that stands for all objects of this kind. It can't be a name or an address.
    const ALL_KEY: &str;

    /// Returns the keys under which this object is found.
    fn index_keys(&self) -> Vec<String>;
}

/// Returns the index key of a node name. Names that differ only in domain or case share a key.
pub(super) fn name_key(name: &str) -> String {
    name.split('.').next().unwrap_or_default().to_lowercase()
}

impl Indexed for NodeSummary {
    const ALL_KEY: &str = "all nodes";

    fn index_keys(&self) -> Vec<String> {
        let addresses = self.addresses.iter().map(ToString::to_string);
        addresses.chain([name_key(&self.name)]).collect()
    }
}

impl Indexed for Request {
    const ALL_KEY: &str = "all requests";

    fn index_keys(&self) -> Vec<String> {
        let ips = self.content.iter().flat_map(|content| &content.ips);
        let addresses = ips.map(ToString::to_string);
        addresses.chain(self.node().map(name_key)).collect()
    }
}

/// Objects by name, with an index from each key to the names of the objects that have it.
pub(super) struct Table<T> {
    objects: BTreeMap<String, T>,
    index: HashMap<String, BTreeSet<String>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            objects: BTreeMap::new(),
            index: HashMap::new(),
        }
    }
}

impl<T: Indexed> Table<T> {
    pub(super) fn get(&self, name: &str) -> Option<&T> {
        self.objects.get(name)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.objects.values()
    }

    /// Returns the objects in the order of their names, starting at the name `first`.
    pub(super) fn values_from(&self, first: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        let names = (Bound::Included(first), Bound::Unbounded);
        self.objects.range::<str, _>(names).map(|(_, value)| value)
    }

    /// Returns the objects that have this index key, in the order of their names.
    pub(super) fn lookup(&self, key: &str) -> Vec<&T> {
        let names = self.index.get(key).into_iter().flatten();
        names.filter_map(|name| self.objects.get(name)).collect()
    }

    /// Stores an object, or removes it if it is `None`. Returns the keys under which something
    /// has changed.
    pub(super) fn put(&mut self, name: &str, object: Option<T>) -> Vec<String> {
        if self.objects.get(name) == object.as_ref() {
            return Vec::new();
        }

        let mut changed_keys = vec![T::ALL_KEY.to_owned()];
        if let Some(old) = self.objects.remove(name) {
            for key in old.index_keys() {
                self.remove_from_index(&key, name);
                changed_keys.push(key);
            }
        }
        if let Some(new) = object {
            for key in new.index_keys() {
                self.index
                    .entry(key.clone())
                    .or_default()
                    .insert(name.to_owned());
                changed_keys.push(key);
            }
            self.objects.insert(name.to_owned(), new);
        }
        changed_keys
    }

    fn remove_from_index(&mut self, key: &str, name: &str) {
        let Some(names) = self.index.get_mut(key) else {
            return;
        };

        names.remove(name);
        if names.is_empty() {
            self.index.remove(key);
        }
    }
}
