//! Gangs as they are now: the count of their members, and the composites above them.
//!
//! No system's status has live counts, so they come from the pods.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::SignedDuration;

use super::{GangId, Group, Membership, REMEMBER_LOSS_FOR, Signals, System};
use crate::cluster::Pod;
use crate::cluster::names::{COMPOSITE_NAME, GANG_NAME, GANG_SYSTEM, WORKLOAD_NAME};
use crate::cluster::objects::dra::is_gpu_driver;
use crate::otlp::made::{self, Pairs};

/// The API allows four levels. The limit also ends a cycle.
const MAX_DEPTH: usize = 8;

/// A gang as it is now.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    pub group: Option<Arc<Group>>,
    pub workload: Option<String>,
    pub min: Option<u32>,
    pub pending: u32,
    pub scheduled: u32,
    pub ready: u32,
    pub at_risk: u32,
    pub preempted: u32,
    pub gpus: u32,
    pub seconds_to_schedule: Option<f64>,
    pub nodes: BTreeSet<String>,
    /// `at_risk` and `gpus` may be too low, for lack of a node or a claim.
    pub may_miss_risks: bool,
    pub may_miss_gpus: bool,
    succeeded: u32,
}

impl Tally {
    /// A member that has done its part is not missed.
    pub fn is_whole(&self) -> bool {
        self.ready + self.succeeded >= self.needed()
    }

    pub(in crate::cluster) fn needed(&self) -> u32 {
        self.min.unwrap_or(self.pending + self.scheduled).max(1)
    }
}

impl GangId {
    /// Without the namespace.
    pub fn attributes(&self, workload: Option<&str>, group: Option<&Group>) -> Pairs {
        let parent = group.and_then(|group| group.parent.as_deref());
        let names = [
            (GANG_NAME, Some(&*self.name)),
            (GANG_SYSTEM, Some(self.system.name())),
            (WORKLOAD_NAME, workload),
            (COMPOSITE_NAME, parent),
        ];
        made::texts(names)
    }
}

impl Signals {
    pub fn group(&self, gang: &Membership) -> Option<Arc<Group>> {
        match &gang.inline {
            Some((workload, name)) => self
                .inline_groups
                .get(&gang.id.namespace, workload)?
                .iter()
                .find(|group| group.name == *name)
                .cloned(),
            None => self.groups_of(gang.id.system).get(&gang.id.namespace, &gang.id.name),
        }
    }

    pub fn gang_attributes(&self, pod: &Pod) -> Pairs {
        let attributes = |gang: &Membership| {
            gang.id.attributes(self.workload(gang).as_deref(), self.group(gang).as_deref())
        };
        pod.gang().map(attributes).unwrap_or_default()
    }

    fn workload(&self, gang: &Membership) -> Option<String> {
        gang.inline
            .as_ref()
            .map(|(workload, _)| workload.clone())
            .or_else(|| self.group(gang)?.workload.clone())
    }

    /// Every gang that has a pod or an object.
    pub fn gangs(&self) -> BTreeMap<GangId, Tally> {
        let mut ids = BTreeSet::from_iter(self.pods.gangs());
        // Kueue's Workloads and JobSets are there whether or not their pods name them.
        for system in [System::Kubernetes, System::Volcano, System::Coscheduling, System::Kai] {
            ids.extend(
                self.groups_of(system).all().iter().map(|group| GangId { system, ..group.as_native_gang() }),
            );
        }
        ids.into_iter().filter_map(|id| self.tally(&id).map(|tally| (id, tally))).collect()
    }

    /// How many of a composite's children have their minimum ready.
    pub fn ready_children(&self, composite: &Group, gangs: &BTreeMap<GangId, Tally>) -> usize {
        self.count_ready(composite, gangs, MAX_DEPTH)
    }

    fn count_ready(&self, composite: &Group, gangs: &BTreeMap<GangId, Tally>, depth_left: usize) -> usize {
        let key = format!("{}/{}", composite.namespace, composite.name);
        let (groups, composites) =
            (self.groups_of(System::Kubernetes).find(&key), self.composites.find(&key));
        let is_ready =
            |child: &Group| self.count_ready(child, gangs, depth_left - 1) >= child.min.unwrap_or(1) as usize;
        groups.iter().filter(|group| gangs.get(&group.as_native_gang()).is_some_and(Tally::is_whole)).count()
            + composites.iter().filter(|child| depth_left > 0 && is_ready(child)).count()
    }

    /// The topmost composite above a group, if it has a parent.
    pub(super) fn root_of(&self, group: &Group) -> Option<String> {
        let parent = |name: &String| self.composites.get(&group.namespace, name)?.parent.clone();
        std::iter::successors(group.parent.clone(), parent).take(MAX_DEPTH).last()
    }

    /// The gangs and composites at any depth below a composite, with those that were deleted lately.
    pub(super) fn groups_below(&self, namespace: &str, root: &str) -> (BTreeSet<GangId>, Vec<Arc<Group>>) {
        let (mut gangs, mut seen, mut unvisited) = (BTreeSet::new(), BTreeSet::new(), vec![root.to_owned()]);
        while let Some(name) = unvisited.pop() {
            let key = format!("{namespace}/{name}");
            if seen.insert(name) {
                gangs.extend(
                    self.groups_of(System::Kubernetes)
                        .find_with_departed(&key)
                        .iter()
                        .map(|group| group.as_native_gang()),
                );
                unvisited.extend(
                    self.composites.find_with_departed(&key).iter().map(|composite| composite.name.clone()),
                );
            }
        }
        (gangs, seen.iter().filter_map(|name| self.composites.get(namespace, name)).collect())
    }

    fn tally(&self, id: &GangId) -> Option<Tally> {
        let pods = self.pods.of_gang(id);
        let member = pods
            .iter()
            .filter(|pod| pod.life.deleted.is_none())
            .max_by_key(|pod| pod.life.born)
            .and_then(|pod| pod.gang());
        let group = match member {
            Some(member) => self.group(member),
            None => Some(self.groups_of(id.system).get(&id.namespace, &id.name)?),
        };
        let mut tally = Tally {
            workload: member
                .and_then(|member| self.workload(member))
                .or(group.as_ref().and_then(|group| group.workload.clone())),
            min: group.as_ref().and_then(|group| group.min).or(member.and_then(|member| member.size)),
            ..Tally::default()
        };
        let mut dra_gpus = HashSet::new();
        for (pod, role) in pods.iter().filter_map(|pod| Some((pod, pod.role.as_ref()?))) {
            let was_preempted = pod.eviction.as_deref() == Some("PreemptionByScheduler");
            tally.preempted += u32::from(was_preempted && pod.life.ended_within(REMEMBER_LOSS_FOR));
            tally.succeeded += u32::from(has_done_its_part(pod));
            tally.pending += u32::from(pod.node.is_empty() && !pod.has_ended());
            if pod.is_placed() {
                let devices = self.devices_of(pod);
                tally.may_miss_risks |= self.doubt_about(pod).is_some();
                tally.may_miss_gpus |= !role.claims.is_empty() && self.claims.health().doubt().is_some();
                tally.scheduled += 1;
                tally.ready += u32::from(role.is_ready);
                tally.at_risk += u32::from(!self.threats(pod, &devices).is_empty());
                tally.gpus = tally.gpus.saturating_add(role.plugin_gpus);
                tally.nodes.insert(pod.node.to_string());
                dra_gpus
                    .extend(devices.into_iter().map(|held| held.id).filter(|id| is_gpu_driver(&id.driver)));
            }
        }
        tally.gpus = tally.gpus.saturating_add(dra_gpus.len() as u32);
        tally.seconds_to_schedule = seconds_to_schedule(group.as_deref(), tally.min, &pods);
        Some(Tally { group, ..tally })
    }
}

/// A member that is made this long after another was placed stands in for one whose time is lost.
const REPLACEMENT_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// By the group's condition where it has one, and else by when enough members had been placed.
fn seconds_to_schedule(group: Option<&Group>, min: Option<u32>, pods: &[Arc<Pod>]) -> Option<f64> {
    let roles = || pods.iter().filter_map(|pod| pod.role.as_ref());
    let by_members = || {
        let mut placed: Vec<_> = roles().filter_map(|role| Some((role.scheduled?, role.created))).collect();
        placed.sort();
        let (&(first, _), &(last, created)) =
            placed.first().zip(placed.get((min? as usize).saturating_sub(1)))?;
        let is_replacement = created.is_some_and(|created| created.duration_since(first) > REPLACEMENT_AFTER);
        (!is_replacement).then_some(last)
    };
    let scheduled = group.and_then(|group| group.scheduled).or_else(by_members)?;
    let created =
        group.and_then(|group| group.created).or_else(|| roles().filter_map(|role| role.created).min())?;
    // The two times come from different clocks.
    Some(scheduled.duration_since(created).as_secs_f64().max(0.0))
}

/// Whether it succeeded without having been told to leave.
pub(super) fn has_done_its_part(pod: &Pod) -> bool {
    pod.life.leaving.is_none() && pod.role.as_ref().is_some_and(|role| role.has_succeeded)
}
