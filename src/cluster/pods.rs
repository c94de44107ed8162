//! The pods of a cluster, by UID, name and address.
//!
//! - Any number of threads read, and one writes: the watch, or the snapshot's loader.
//! - A deleted pod stays for a while, since its last telemetry is often still on its way.
//! - Names and addresses are reused, so each leads to all its holders and a look-up takes the best.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use kube::ResourceExt;
use tokio::time::Instant;

use super::objects::PodObject;
use super::watch::Mirror;
use super::{Pod, PodField};

const KEEP_DELETED_FOR: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub struct Pods {
    by_uid: DashMap<Arc<str>, Entry, RandomState>,
    by_name: Index<Box<str>>,
    by_address: Index<IpAddr>,
}

#[derive(Clone, Debug)]
struct Entry {
    uid: Arc<str>,
    pod: Arc<Pod>,
    deleted_at: Option<Instant>,
    /// Once a pod has finished, its addresses are soon another's.
    addresses_until: Option<Instant>,
}

impl Pods {
    pub fn by_uid(&self, uid: &str, fits: impl Fn(&Pod) -> bool) -> Option<Arc<Pod>> {
        self.by_uid.get(uid).map(|entry| entry.pod.clone()).filter(|pod| fits(pod))
    }

    /// `None` also if pods of that name fit in more than one namespace.
    pub fn by_name(&self, name: &str, fits: impl Fn(&Pod) -> bool) -> Option<Arc<Pod>> {
        let holders = self.by_name.0.get(name)?;
        let best = best(holders.iter(), &fits)?;
        let namespace = best.text(PodField::Namespace);
        let is_rival = |entry: &Entry| entry.pod.text(PodField::Namespace) != namespace && fits(&entry.pod);
        (!holders.iter().any(is_rival)).then_some(best)
    }

    pub fn by_address(&self, address: IpAddr, fits: impl Fn(&Pod) -> bool) -> Option<Arc<Pod>> {
        let holders = self.by_address.0.get(&address)?;
        best(
            holders.iter().filter(|entry| entry.addresses_until.is_none_or(|until| Instant::now() < until)),
            fits,
        )
    }

    /// Adds before it removes, so that no reader misses a pod while it is updated.
    fn put(&self, mut entry: Entry) {
        if entry.pod.has_finished {
            // One that was never seen running finished some unknown time ago.
            let seen = self
                .by_uid
                .get(&entry.uid)
                .map(|old| old.addresses_until.unwrap_or(Instant::now() + KEEP_DELETED_FOR));
            entry.addresses_until = Some(seen.unwrap_or_else(Instant::now));
        }
        self.by_name.put(name_of(&entry.pod).into(), &entry);
        entry.pod.addresses.iter().for_each(|&address| self.by_address.put(address, &entry));
        if let Some(old) = self.by_uid.insert(entry.uid.clone(), entry.clone()) {
            let given_up = old.pod.addresses.iter().filter(|address| !entry.pod.addresses.contains(address));
            given_up.for_each(|address| self.by_address.remove(address, &entry.uid));
        }
    }
}

impl Mirror<PodObject> for Pods {
    fn apply(&self, object: &PodObject) {
        self.put(Entry::of(object));
    }

    fn delete(&self, object: &PodObject) {
        self.put(Entry { deleted_at: Some(Instant::now()), ..Entry::of(object) });
    }

    fn delete_all_but(&self, uids: &HashSet<String>) {
        let is_gone = |entry: &Entry| entry.deleted_at.is_none() && !uids.contains(&*entry.uid);
        let gone: Vec<_> =
            self.by_uid.iter().filter(|entry| is_gone(entry)).map(|entry| entry.clone()).collect();
        gone.into_iter().for_each(|entry| self.put(Entry { deleted_at: Some(Instant::now()), ..entry }));
    }

    fn sweep(&self) {
        self.by_uid.retain(|_, entry| {
            let is_kept = entry.deleted_at.is_none_or(|at| at.elapsed() < KEEP_DELETED_FOR);
            if !is_kept {
                self.by_name.remove(name_of(&entry.pod), &entry.uid);
                entry.pod.addresses.iter().for_each(|address| self.by_address.remove(address, &entry.uid));
            }
            is_kept
        });
    }
}

impl Entry {
    fn of(object: &PodObject) -> Self {
        // In a snapshot, a manifest that was never applied has no UID.
        let uid = object
            .uid()
            .unwrap_or_else(|| format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any()));
        Self { uid: uid.into(), pod: Arc::new(Pod::new(object)), deleted_at: None, addresses_until: None }
    }
}

fn name_of(pod: &Pod) -> &str {
    pod.text(PodField::Name).unwrap_or_default()
}

/// A running pod beats one that has ended, and a later one an earlier.
fn best<'a>(holders: impl Iterator<Item = &'a Entry>, fits: impl Fn(&Pod) -> bool) -> Option<Arc<Pod>> {
    let rank = |entry: &&Entry| (entry.deleted_at.is_none() && !entry.pod.has_finished, entry.pod.started);
    holders.filter(|entry| fits(&entry.pod)).max_by_key(rank).map(|entry| entry.pod.clone())
}

#[derive(Debug)]
struct Index<K: Eq + Hash>(DashMap<K, Vec<Entry>, RandomState>);

impl<K: Eq + Hash> Default for Index<K> {
    fn default() -> Self {
        Self(DashMap::default())
    }
}

impl<K: Eq + Hash> Index<K> {
    fn put(&self, key: K, entry: &Entry) {
        let mut holders = self.0.entry(key).or_insert_with(|| Vec::with_capacity(1));
        holders.retain(|holder| holder.uid != entry.uid);
        holders.push(entry.clone());
    }

    fn remove<Q: Eq + Hash + ?Sized>(&self, key: &Q, uid: &str)
    where
        K: Borrow<Q>,
    {
        self.0.remove_if_mut(key, |_, holders| {
            holders.retain(|holder| &*holder.uid != uid);
            holders.is_empty()
        });
    }
}
