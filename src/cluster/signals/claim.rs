//! DRA claims: which devices a pod holds, and which pods hold a device.

use std::sync::Arc;

use kube::ResourceExt;

use super::device::taint_name;
use super::role::ClaimUse;
use super::{DeviceHealth, DeviceId, GangId, Signals, System};
use crate::cluster::Pod;
use crate::cluster::objects::dra::{AllocatedDevice, ClaimStatus, ResourceClaim, Toleration, is_gpu_driver};
use crate::cluster::objects::{Condition, Taint, namespace_of};

/// Why no pod is known to hold a device.
#[derive(Clone, Copy)]
pub enum Unattributed {
    Unallocated,
    /// A claim holds it, for a pod that is not running or not in the cache.
    UnknownPod,
    /// Kubernetes does not know a slice's instance id, and the card has several of this profile.
    AmbiguousMig,
    /// It has no pod label, and neither DRA nor the kubelet knows it.
    UnknownDevice,
}

impl Unattributed {
    pub const ALL: [Self; 4] = [Self::Unallocated, Self::UnknownPod, Self::AmbiguousMig, Self::UnknownDevice];

    pub fn name(self) -> &'static str {
        ["unallocated", "unknown_pod", "ambiguous_mig", "unknown_device"][self as usize]
    }
}

/// A device as one claim holds it.
pub struct HeldDevice {
    pub id: DeviceId,
    pub claim: String,
    pub numa_node: Option<i64>,
    pub health: DeviceHealth,
    /// As `key:effect`.
    pub taints: Vec<String>,
    /// The key of a taint for which the claim's pods will be evicted.
    pub evicting_taint: Option<String>,
    /// The driver's conditions, as `Type=Status (Reason)`.
    pub status: String,
}

/// A claim on a device, and the running pods that use it, each with its container if only one does.
pub struct Holder {
    pub device: HeldDevice,
    pub pods: Vec<(Arc<Pod>, Option<String>)>,
}

#[derive(PartialEq)]
pub(super) struct Claim {
    namespace: String,
    name: String,
    gpus_asked: u32,
    status: ClaimStatus,
}

impl Claim {
    pub fn new(claim: &ResourceClaim) -> Self {
        let mut status = claim.status.clone();
        // Admin access is for a monitor, and holds nothing.
        status.allocation.devices.results.retain(|result| !result.admin_access);
        let requests = claim.spec.devices.requests.iter();
        let requests =
            requests.map(|named| named.exactly.as_deref().or(named.first_available.first()).unwrap_or(named));
        let for_gpus = requests
            .filter(|request| ["gpu", "mig."].iter().any(|word| request.device_class_name.contains(word)));
        Self {
            gpus_asked: for_gpus.map(|request| request.count.unwrap_or(1)).fold(0, u32::saturating_add),
            namespace: namespace_of(&claim.metadata).to_owned(),
            name: claim.name_any(),
            status,
        }
    }

    pub fn index_keys(&self) -> Vec<String> {
        let consumers = self
            .status
            .reserved_for
            .iter()
            .map(|consumer| consumer.uid.clone())
            .filter(|uid| !uid.is_empty());
        self.results().map(|(id, _)| id.to_string()).chain(consumers).collect()
    }

    fn results(&self) -> impl Iterator<Item = (DeviceId, &AllocatedDevice)> {
        let id = |result: &AllocatedDevice| DeviceId {
            driver: result.driver.clone(),
            pool: result.pool.clone(),
            name: result.device.clone(),
        };
        self.status.allocation.devices.results.iter().map(move |result| (id(result), result))
    }

    fn conditions(&self, id: &DeviceId) -> impl Iterator<Item = &Condition> {
        let reported = self
            .status
            .devices
            .iter()
            .filter(move |on| (&on.driver, &on.pool, &on.device) == (&id.driver, &id.pool, &id.name));
        reported.flat_map(|status| &status.conditions)
    }
}

impl Signals {
    /// Each claim of a pod by name, with the GPUs that it has or, until it has any, asks for.
    pub(in crate::cluster) fn claimed_gpus(&self, pod: &Pod) -> Vec<(String, u32)> {
        let claims = self.claim_uses(pod).filter_map(|(name, _)| self.claims.get(&pod.namespace, &name));
        let gpus = |claim: &Claim| match claim.results().filter(|(id, _)| is_gpu_driver(&id.driver)).count() {
            0 => claim.gpus_asked,
            held => held as u32,
        };
        claims.map(|claim| (claim.name.clone(), gpus(&claim))).collect()
    }

    pub fn devices_of(&self, pod: &Pod) -> Vec<HeldDevice> {
        let named = self.claim_uses(pod).filter_map(|(name, _)| self.claims.get(&pod.namespace, &name));
        let mut claims: Vec<_> = named.chain(self.claims.find(&pod.uid.to_string())).collect();
        claims.sort_by(|a, b| a.name.cmp(&b.name));
        claims.dedup_by(|a, b| a.name == b.name);
        claims
            .iter()
            .flat_map(|claim| claim.results().map(|(id, result)| self.held(claim, id, result, &[pod])))
            .collect()
    }

    /// Empty if the device is free.
    pub fn holders(&self, id: &DeviceId) -> Vec<Holder> {
        let holder = |claim: &Claim| {
            let (id, result) = claim.results().find(|(other, _)| other == id)?;
            let pods = self.users(claim, self.device(&id).and_then(|device| device.node.clone()));
            let device = self.held(claim, id, result, &Vec::from_iter(pods.iter().map(|pod| &**pod)));
            let with_container = |pod: Arc<Pod>| {
                let container = self.container_using(&pod, &claim.name, &result.request);
                (pod, container)
            };
            Some(Holder { device, pods: pods.into_iter().map(with_container).collect() })
        };
        let mut holders: Vec<_> =
            self.claims.find(&id.to_string()).iter().filter_map(|claim| holder(claim)).collect();
        holders.sort_by(|a, b| a.device.claim.cmp(&b.device.claim));
        holders
    }

    /// For a device with these `claims`, of which none has a pod.
    pub fn why_no_pod(&self, claims: &[Holder]) -> Unattributed {
        if claims.is_empty() && self.knows_claims() {
            Unattributed::Unallocated
        } else {
            Unattributed::UnknownPod
        }
    }

    /// The claims that a pod names. One that its group owns may be named only in the group's status.
    pub(super) fn claim_uses<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (String, &'a ClaimUse)> {
        let of_group = |used: &ClaimUse| {
            let group = self.group(pod.gang()?)?;
            let made = group
                .claims
                .iter()
                .find(|made| made.name == used.alias && !made.resource_claim_name.is_empty())?;
            Some(made.resource_claim_name.clone())
        };
        pod.role
            .iter()
            .flat_map(|role| &role.claims)
            .filter_map(move |used| Some((used.claim.clone().or_else(|| of_group(used))?, used)))
    }

    fn held(&self, claim: &Claim, id: DeviceId, result: &AllocatedDevice, pods: &[&Pod]) -> HeldDevice {
        let (device, name) = (self.device(&id), id.to_string());
        let taints = self.taints(&id, device.as_deref());
        let by_kubelet = pods.iter().filter_map(|pod| Some(pod.role.as_ref()?.device_health.get(&name)?.1));
        let by_driver = claim.conditions(&id).filter(|condition| condition.r#type == "Ready");
        let describe = |Condition { r#type, status, reason, .. }: &Condition| match reason.as_str() {
            "" => format!("{type}={status}"),
            _ => format!("{type}={status} ({reason})"),
        };
        HeldDevice {
            claim: claim.name.clone(),
            numa_node: device.and_then(|device| device.numa_node),
            health: by_kubelet
                .chain(by_driver.map(|ready| DeviceHealth::of(&ready.status)))
                .max()
                .unwrap_or(DeviceHealth::Unknown),
            evicting_taint: taints
                .iter()
                .find(|taint| evicts(taint, &result.tolerations))
                .map(|taint| taint.key.clone()),
            taints: taints.iter().map(taint_name).collect(),
            status: Vec::from_iter(claim.conditions(&id).map(describe)).join(", "),
            id,
        }
    }

    fn users(&self, claim: &Claim, node: Option<String>) -> Vec<Arc<Pod>> {
        let (mut pods, mut members) = (self.pods.of_claim(&claim.namespace, &claim.name), Vec::new());
        for consumer in &claim.status.reserved_for {
            if consumer.resource == "podgroups" {
                let gang = GangId {
                    namespace: claim.namespace.clone(),
                    name: consumer.name.clone(),
                    system: System::Kubernetes,
                };
                members.extend(self.pods.of_gang(&gang));
            } else {
                pods.extend(self.pods.by_uid(&consumer.uid, |_| true));
            }
        }
        let declares_none = |pod: &Pod| pod.role.iter().all(|role| role.claims.is_empty());
        let is_unnamed = pods.is_empty() && members.iter().all(|pod| declares_none(pod));
        pods.extend(
            members
                .into_iter()
                .filter(|pod| is_unnamed || self.claim_uses(pod).any(|(name, _)| name == claim.name)),
        );
        pods.retain(|pod| pod.is_placed() && node.as_ref().is_none_or(|node| **node == *pod.node));
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        pods.dedup_by(|a, b| a.name == b.name);
        pods
    }

    fn container_using(&self, pod: &Pod, claim: &str, request: &str) -> Option<String> {
        // An allocation names a subrequest as `request/subrequest`.
        let takes = |wanted: &str| {
            wanted.is_empty() || wanted == request || request.split('/').next() == Some(wanted)
        };
        let users = self.claim_uses(pod).filter(|(name, _)| name == claim).flat_map(|(_, used)| &used.users);
        let mut containers = users.filter(|(_, wanted)| takes(wanted)).map(|(container, _)| container);
        containers.next().filter(|first| containers.all(|other| other == *first)).cloned()
    }
}

/// A toleration with a time limit only delays the eviction.
fn evicts(taint: &Taint, tolerations: &[Toleration]) -> bool {
    let matches = |toleration: &&Toleration| {
        let fits = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        fits(&toleration.effect, &taint.effect)
            && fits(&toleration.key, &taint.key)
            && (toleration.operator == "Exists" || toleration.value == taint.value)
    };
    let mut matching = tolerations.iter().filter(matches).peekable();
    taint.effect == "NoExecute"
        && (matching.peek().is_none() || matching.any(|toleration| toleration.toleration_seconds.is_some()))
}
