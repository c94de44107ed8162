//! Finds values by keys that several of them may share.

use std::hash::Hash;
use std::sync::Arc;

use dashmap::DashMap;
use foldhash::fast::RandomState;

#[derive(Debug)]
pub(super) struct Index<K: Eq + Hash, V>(DashMap<K, Vec<Arc<V>>, RandomState>);

impl<K: Eq + Hash, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(DashMap::default())
    }
}

impl<K: Eq + Hash + Clone, V> Index<K, V> {
    pub fn find(&self, key: &K) -> Vec<Arc<V>> {
        self.0.get(key).map(|values| values.clone()).unwrap_or_default()
    }

    pub fn keys<T>(&self, pick: impl Fn(&K) -> Option<T>) -> Vec<T> {
        self.0.iter().filter_map(|entry| pick(entry.key())).collect()
    }

    /// A reader of a key that both have finds one or the other, never both or neither.
    pub fn replace(&self, old: Option<&Arc<V>>, new: Option<&Arc<V>>, keys: impl Fn(&V) -> Vec<K>) {
        let is_old = |value: &Arc<V>| old.is_some_and(|old| Arc::ptr_eq(old, value));
        if let Some(new) = new {
            for key in keys(new) {
                let mut values = self.0.entry(key).or_insert_with(|| Vec::with_capacity(1));
                values.retain(|value| !is_old(value) && !Arc::ptr_eq(new, value));
                values.push(new.clone());
            }
        }
        for key in old.into_iter().flat_map(|old| keys(old)) {
            self.0.remove_if_mut(&key, |_, values| {
                values.retain(|value| !is_old(value));
                values.is_empty()
            });
        }
    }
}
