//! The objects of one watch, by namespace and name.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use kube::ResourceExt;

use super::objects::Object;
use super::watch::Mirror;

#[derive(Debug)]
pub struct Store<K> {
    objects: DashMap<(String, String), Arc<K>>,
    version: AtomicU64,
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self { objects: DashMap::new(), version: AtomicU64::new(0) }
    }
}

impl<K> Store<K> {
    /// The namespace is empty for a kind that has none.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.objects.get(&(namespace.to_owned(), name.to_owned())).map(|object| object.clone())
    }

    /// In the order of their names, so that what is made from them does not change by chance.
    pub fn all(&self) -> Vec<Arc<K>> {
        let mut all: Vec<_> =
            self.objects.iter().map(|entry| (entry.key().clone(), entry.value().clone())).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all.into_iter().map(|(_, object)| object).collect()
    }

    /// Grows with every change.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    fn changed(&self) {
        self.version.fetch_add(1, Ordering::Release);
    }
}

impl<K: Object> Mirror<K> for Store<K> {
    fn apply(&self, object: &K) {
        self.objects.insert(key(object), Arc::new(object.clone()));
        self.changed();
    }

    fn delete(&self, object: &K) {
        self.objects.remove(&key(object));
        self.changed();
    }

    fn delete_all_but(&self, uids: &HashSet<String>) {
        self.objects.retain(|_, object| object.meta().uid.as_ref().is_some_and(|uid| uids.contains(uid)));
        self.changed();
    }
}

fn key(object: &impl Object) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}
