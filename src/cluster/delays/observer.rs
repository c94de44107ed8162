//! Hands the objects of each watch to the ledger.

use std::collections::HashSet;
use std::sync::Arc;

use kube::ResourceExt;
use parking_lot::Mutex;

use super::ledger::Ledger;
use crate::cluster::mirror::{Feed, Health, Mirror, uid_of};
use crate::cluster::objects::dra::ResourceSlice;
use crate::cluster::objects::gangs::GroupObject;
use crate::cluster::objects::scaling::{Event, NodeClaim};
use crate::cluster::objects::{Node, Object, PodObject};

/// How an object came to be seen, which tells how old its news may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sight {
    FirstList,
    /// In a list after a gap in the watch.
    Late,
    Live,
}

pub(super) struct Observer {
    pub ledger: Arc<Mutex<Ledger>>,
    pub feed: Feed,
}

trait Observed: Object {
    /// Returns whether there is something new to report.
    fn enter(&self, uid: String, ledger: &mut Ledger, sight: Sight) -> bool;

    /// Forgets the object, once it is gone.
    fn forget(_uid: &str, _ledger: &mut Ledger) {}

    fn known(_ledger: &Ledger) -> Vec<String> {
        Vec::new()
    }

    fn sweep(_ledger: &mut Ledger) {}
}

impl<K: Observed> Mirror<K> for Observer {
    fn apply(&self, object: &K) {
        let sight = match self.feed.health() {
            Health::Current => Sight::Live,
            _ if self.feed.was_current() => Sight::Late,
            _ => Sight::FirstList,
        };
        if object.enter(uid_of(object), &mut self.ledger.lock(), sight) {
            self.feed.changes.note();
        }
    }

    fn delete(&self, object: &K) {
        K::forget(&uid_of(object), &mut self.ledger.lock());
        self.feed.changes.note();
    }

    fn delete_all_but(&self, uids: &HashSet<String>) {
        let ledger = &mut self.ledger.lock();
        K::known(ledger).iter().filter(|uid| !uids.contains(*uid)).for_each(|uid| K::forget(uid, ledger));
    }

    fn sweep(&self) {
        K::sweep(&mut self.ledger.lock());
    }

    fn feed(&self) -> &Feed {
        &self.feed
    }
}

impl Observed for PodObject {
    fn enter(&self, uid: String, ledger: &mut Ledger, sight: Sight) -> bool {
        ledger.see_pod(uid, self, sight)
    }

    fn forget(uid: &str, ledger: &mut Ledger) {
        ledger.pods.remove(uid);
    }

    fn known(ledger: &Ledger) -> Vec<String> {
        ledger.pods.keys().cloned().collect()
    }

    /// For all kinds, since they share the ledger.
    fn sweep(ledger: &mut Ledger) {
        ledger.sweep();
    }
}

impl Observed for Node {
    fn enter(&self, _: String, ledger: &mut Ledger, sight: Sight) -> bool {
        ledger.see_of_node(&self.name_any(), |nodes| nodes.see_node(self, sight))
    }

    fn forget(uid: &str, ledger: &mut Ledger) {
        ledger.nodes.uids.remove(uid);
    }

    fn known(ledger: &Ledger) -> Vec<String> {
        ledger.nodes.uids.iter().cloned().collect()
    }
}

impl Observed for NodeClaim {
    fn enter(&self, _: String, ledger: &mut Ledger, _: Sight) -> bool {
        ledger.see_of_node(&self.status.node_name, |nodes| nodes.see_claim(self))
    }
}

impl Observed for ResourceSlice {
    fn enter(&self, _: String, ledger: &mut Ledger, sight: Sight) -> bool {
        ledger.see_of_node(&self.spec.node_name, |nodes| nodes.see_slice(self, sight))
    }
}

impl Observed for GroupObject {
    fn enter(&self, uid: String, ledger: &mut Ledger, sight: Sight) -> bool {
        ledger.see_admission(uid, self, sight)
    }

    fn forget(uid: &str, ledger: &mut Ledger) {
        ledger.admissions.remove(uid);
    }

    fn known(ledger: &Ledger) -> Vec<String> {
        ledger.admissions.iter().cloned().collect()
    }
}

impl Observed for Event {
    fn enter(&self, uid: String, ledger: &mut Ledger, sight: Sight) -> bool {
        ledger.see_pull(uid, self, sight)
    }

    fn forget(uid: &str, ledger: &mut Ledger) {
        ledger.pulls.remove(uid);
    }

    fn known(ledger: &Ledger) -> Vec<String> {
        ledger.pulls.iter().cloned().collect()
    }
}
