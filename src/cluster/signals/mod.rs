//! What the cluster says of gangs, devices and the lifecycle of nodes.
//!
//! Each store keeps a small digest of its objects. Whatever joins them, such as who holds a device,
//! is worked out when someone asks, so it cannot fall out of step. A gang's verdict is kept, but only
//! until anything changes.

mod claim;
mod device;
mod disruption;
mod gang;
mod group;
mod kubelet;
mod node;
mod role;

use std::sync::{Arc, OnceLock};

use self::claim::Claim;
use self::device::{Slice, TaintRule};
use self::disruption::Verdicts;
use super::objects::dra::{DeviceTaintRule, ResourceClaim, ResourceSlice};
use super::objects::gangs::{COMPOSITES, GroupObject, INLINE_GROUPS};
use super::objects::{Node, Object};
use super::plan::Planner;
use super::{Changes, Health, Pod, Pods, Query, Scope, Store};

pub use claim::{HeldDevice, Unattributed};
pub use device::{Device, DeviceHealth, DeviceId};
pub use disruption::{REMEMBER_LOSS_FOR, Unanswerable};
pub use gang::Tally;
pub use group::Group;
pub use kubelet::{Kubelet, unshared};
pub use node::{LIFECYCLE_CONDITIONS, Lifecycle, NodeState};
pub use role::{GangId, Membership, Role, System};

pub struct Signals {
    pub pods: Arc<Pods>,
    pub nodes: Arc<Store<NodeState>>,
    pub composites: Arc<Store<Group>>,
    /// In the order of [`System::ALL`].
    groups: [Arc<Store<Group>>; System::ALL.len()],
    inline_groups: Arc<Store<Vec<Arc<Group>>>>,
    slices: Arc<Store<Slice>>,
    claims: Arc<Store<Claim>>,
    taint_rules: Arc<Store<TaintRule>>,
    scope: OnceLock<Scope>,
    verdicts: Verdicts,
}

impl Signals {
    pub(super) fn new(pods: Arc<Pods>) -> Self {
        fn store<V>(pods: &Pods, index_keys: fn(&V) -> Vec<String>) -> Arc<Store<V>> {
            Arc::new(Store::new(pods.changes(), index_keys))
        }
        // A group may be deleted as soon as its pods are evicted, and its siblings must still hear of that.
        let groups =
            || Arc::new(Store::new(pods.changes(), Group::index_keys).remembering(REMEMBER_LOSS_FOR));
        Self {
            nodes: store(&pods, |_| Vec::new()),
            composites: groups(),
            groups: System::ALL.map(|_| groups()),
            inline_groups: store(&pods, |_| Vec::new()),
            slices: store(&pods, Slice::index_keys),
            claims: store(&pods, Claim::index_keys),
            taint_rules: store(&pods, TaintRule::index_keys),
            scope: OnceLock::new(),
            verdicts: Verdicts::default(),
            pods,
        }
    }

    pub(super) fn recall(&self, other: &Self) {
        self.composites.recall(&other.composites);
        self.groups.iter().zip(&other.groups).for_each(|(own, other)| own.recall(other));
    }

    pub fn changes(&self) -> &Changes {
        self.pods.changes()
    }

    /// Whether every member of every gang of `namespace` is in the cache.
    pub(super) fn sees_all_of(&self, namespace: &str) -> bool {
        self.scope.get().is_some_and(|scope| {
            !scope.is_local() && scope.namespace.as_ref().is_none_or(|own| own == namespace)
        })
    }

    /// Whether each system's gangs have been listed, or cannot be.
    pub fn has_listed_groups(&self) -> bool {
        let watched = System::ALL.into_iter().filter(|system| *system != System::LeaderWorkerSet);
        watched.map(|system| self.groups_of(system).health()).all(|health| health != Health::Listing)
    }

    pub fn knows_devices(&self) -> bool {
        self.slices.health().doubt().is_none()
    }

    /// Whether a device with no claim in the cache is really free.
    pub fn knows_claims(&self) -> bool {
        self.claims.health().doubt().is_none()
            && self.scope.get().is_some_and(|scope| scope.namespace.is_none())
    }

    pub(super) fn doubt_about_devices(&self) -> Option<String> {
        self.slices.health().doubt().or_else(|| self.claims.health().doubt())
    }

    pub fn knows_taint_rules(&self) -> bool {
        self.taint_rules.health().doubt().is_none()
    }

    pub(super) fn plan(self: &Arc<Self>, planner: &Planner<'_>, counts_gangs: bool) {
        let scope = self.scope.get_or_init(|| planner.scope.clone());
        let node = scope.node.as_deref();
        planner.watch(Node::KIND, Query::named(node), &self.nodes, |node| Some(NodeState::new(node)));
        planner.watch(ResourceSlice::KIND, Query::default().on_node(node), &self.slices, |slice| {
            Some(Slice::new(slice))
        });
        planner.watch(DeviceTaintRule::KIND, Query::default(), &self.taint_rules, TaintRule::new);

        let this = self.clone();
        let claims = move |pod: &Pod| {
            this.claim_uses(pod).map(|(claim, _)| (pod.namespace.to_string(), claim)).collect()
        };
        planner.follow(ResourceClaim::KIND, claims, &self.claims, |claim| Some(Claim::new(claim)));
        let native_group = |pod: &Pod| {
            let gang =
                pod.gang().filter(|gang| gang.id.system == System::Kubernetes && gang.inline.is_none());
            Vec::from_iter(gang.map(|gang| (gang.id.namespace.clone(), gang.id.name.clone())))
        };
        let group = |object: &GroupObject| Some(Group::new(object));
        planner.follow(GroupObject::KIND, native_group, self.groups_of(System::Kubernetes), group);

        if counts_gangs && !scope.is_local() {
            let query = Query { namespace: scope.namespace.clone(), ..Query::default() };
            planner.watch(COMPOSITES, query.clone(), &self.composites, group);
            planner.watch(INLINE_GROUPS, query.clone(), &self.inline_groups, |workload| {
                Some(Group::inline(workload))
            });
            for (system, kind) in
                System::ALL.into_iter().filter_map(|system| Some((system, system.add_on_kind()?)))
            {
                planner.watch(kind, query.clone(), self.groups_of(system), group);
            }
        }
    }

    fn groups_of(&self, system: System) -> &Arc<Store<Group>> {
        &self.groups[system as usize]
    }
}
