//! A map from strings whose cost does not grow with its size, and which still lists in order.

#![allow(clippy::disallowed_types, reason = "the hash map's own order is never seen")]

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;

use serde::{Serialize, Serializer};

pub(super) struct Table<T> {
    entries: HashMap<String, T>,
    /// Made at the first listing: at 100,000 entries, a tree's cache misses cost more than the rest of a call.
    order: OnceCell<BTreeSet<String>>,
}

impl<T> Default for Table<T> {
    fn default() -> Table<T> {
        Table { entries: HashMap::new(), order: OnceCell::new() }
    }
}

impl<T> Table<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        self.entries.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut T> {
        self.entries.get_mut(key)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    pub fn insert(&mut self, key: String, value: T) -> Option<T> {
        if let Some(order) = self.order.get_mut() {
            order.insert(key.clone());
        }
        self.entries.insert(key, value)
    }

    pub fn remove(&mut self, key: &str) -> Option<T> {
        if let Some(order) = self.order.get_mut() {
            order.remove(key);
        }
        self.entries.remove(key)
    }

    /// The entries from `start` on, in the order of their keys.
    pub fn iter_from(&self, start: Bound<&str>) -> impl Iterator<Item = (&String, &T)> + use<'_, T> {
        let order = self.order.get_or_init(|| self.entries.keys().cloned().collect());
        order.range::<str, _>((start, Bound::Unbounded)).map(|key| (key, &self.entries[key]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &T)> {
        self.iter_from(Bound::Unbounded)
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.iter().map(|(key, _)| key)
    }
}

impl<T: Serialize> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
