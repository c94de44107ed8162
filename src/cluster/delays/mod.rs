//! How long capacity takes to arrive, how much of it is ready, and what autoscalers ask for.
//!
//! Objects overwrite their own past: a flap resets `Ready`, a restart resets `startedAt`. So unlike
//! the rest of the cache, this notes each step as it is seen, and takes none from before it looked.

mod budget;
mod ledger;
mod nodes;
mod observer;
mod owner;
mod pod;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use parking_lot::Mutex;
use serde::Serialize;

use self::ledger::Ledger;
use self::observer::Observer;
use self::pod::Phase;
use super::mirror::Feed;
use super::objects::dra::ResourceSlice;
use super::objects::gangs::{GroupObject, KUEUE};
use super::objects::scaling::{Event, Hpa, NodeClaim};
use super::objects::{Condition, Conditions, Node, Object, PodObject, Reference, namespace_of};
use super::plan::Planner;
use super::signals::Signals;
use super::{Query, Store};

pub use budget::{BOUNDS, Budget, Histogram, Stage};
pub use owner::Owner;

pub struct Delays {
    pub autoscalers: Arc<Store<Autoscaler>>,
    signals: Arc<Signals>,
    ledger: Arc<Mutex<Ledger>>,
    pods: Feed,
}

/// A HorizontalPodAutoscaler.
#[derive(Debug, PartialEq)]
pub struct Autoscaler {
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    pub target: Reference,
    pub min: u32,
    pub max: u32,
    pub current: u32,
    pub desired: u32,
    pub conditions: Conditions,
}

#[derive(Default, PartialEq)]
pub struct Capacity {
    pub pods: Counts,
    /// `None` if no pod of the owner has asked for a device, or the claims are not known.
    pub gpus: Option<Counts>,
    pub budget: Option<Arc<Budget>>,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Counts {
    /// All that exist and are not going.
    pub nominal: u32,
    /// Those of them that have no node.
    pub pending: u32,
    pub ready: u32,
}

impl Counts {
    fn add(&mut self, phase: Phase, count: u32) {
        self.nominal = self.nominal.saturating_add(count);
        match phase {
            Phase::Pending => self.pending = self.pending.saturating_add(count),
            Phase::Ready => self.ready = self.ready.saturating_add(count),
            Phase::Placed | Phase::Over => {}
        }
    }
}

impl Delays {
    pub(super) fn new(signals: Arc<Signals>) -> Self {
        let autoscalers = Arc::new(Store::new(signals.changes(), |_| Vec::new()));
        Self { autoscalers, pods: Feed::sharing(signals.changes()), ledger: Arc::default(), signals }
    }

    pub(super) fn plan(&self, planner: &Planner<'_>) {
        let observer = |feed| Observer { ledger: self.ledger.clone(), feed };
        let (all, feed) = (Query::default, || Feed::sharing(self.signals.changes()));
        let pulls =
            Query { field_selector: Some("reason=Pulled,involvedObject.kind=Pod".to_owned()), ..all() };
        planner.mirror::<PodObject>(PodObject::KIND, planner.scope.pods(), observer(self.pods.clone()));
        planner.mirror::<Node>(Node::KIND, all(), observer(feed()));
        planner.mirror::<NodeClaim>(NodeClaim::KIND, all(), observer(feed()));
        planner.mirror::<ResourceSlice>(ResourceSlice::KIND, all(), observer(feed()));
        planner.mirror::<GroupObject>(KUEUE, all(), observer(feed()));
        planner.mirror::<Event>(Event::KIND, pulls, observer(feed()));
        planner.watch(Hpa::KIND, all(), &self.autoscalers, |hpa: &Hpa| {
            Some(Autoscaler {
                namespace: namespace_of(&hpa.metadata).to_owned(),
                name: hpa.name_any(),
                uid: hpa.uid(),
                target: hpa.spec.scale_target_ref.clone(),
                min: hpa.spec.min_replicas.unwrap_or(1),
                max: hpa.spec.max_replicas,
                current: hpa.status.current_replicas,
                desired: hpa.status.desired_replicas,
                conditions: Condition::statuses(&hpa.status.conditions),
            })
        });
    }

    /// From created to ready, for the pods of the Deployment or StatefulSet of that name.
    pub fn startup_of(&self, namespace: &str, name: &str) -> Option<Histogram> {
        ["Deployment", "StatefulSet"].into_iter().find_map(|kind| {
            let owner =
                Owner { namespace: namespace.to_owned(), kind: kind.to_owned(), name: name.to_owned() };
            self.ledger.lock().owners.get(&owner)?.budget.as_ref()?.get(&Stage::Whole).cloned()
        })
    }

    pub(super) fn recall(&self, other: &Self) {
        *self.ledger.lock() = other.ledger.lock().clone();
    }

    pub(super) fn doubt(&self) -> Option<String> {
        self.pods.health().doubt()
    }

    /// Of each owner that has pods, or had some lately. `None` while the pods are in doubt.
    pub fn capacities(&self) -> Option<BTreeMap<Arc<Owner>, Capacity>> {
        self.doubt().is_none().then_some(())?;
        let (ledger, knows_claims) = (self.ledger.lock(), self.signals.knows_claims());
        let known = ledger.owners.iter().map(|(owner, record)| {
            let gpus = record.uses_devices.then(Counts::default);
            (owner.clone(), Capacity { pods: Counts::default(), gpus, budget: record.budget.clone() })
        });
        let (mut all, mut counted_claims) = (BTreeMap::from_iter(known), HashSet::new());
        for (uid, seen) in ledger.pods.iter().filter(|(_, seen)| seen.phase != Phase::Over) {
            let Some(capacity) = all.get_mut(&seen.owner) else { continue };
            capacity.pods.add(seen.phase, 1);
            let pod = capacity.gpus.as_ref().and_then(|_| self.signals.pods.by_uid(uid, |_| true));
            let Some((pod, role)) = pod.as_ref().and_then(|pod| Some((pod, pod.role.as_ref()?))) else {
                continue;
            };
            capacity.gpus.take_if(|_| !role.claims.is_empty() && !knows_claims);
            // Pods may share a claim.
            let claims = self.signals.claimed_gpus(pod).into_iter();
            let own =
                claims.filter_map(|(name, gpus)| counted_claims.insert((&seen.owner, name)).then_some(gpus));
            let gpus = own.fold(role.plugin_gpus, u32::saturating_add);
            capacity.gpus.iter_mut().for_each(|counts| counts.add(seen.phase, gpus));
        }
        Some(all)
    }
}
