//! DRA devices: what drivers publish, and what taints them.

use std::fmt;
use std::sync::Arc;

use super::Signals;
use crate::cluster::objects::Taint;
use crate::cluster::objects::dra::{DeviceSelector, DeviceTaintRule, ResourceSlice};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeviceId {
    pub driver: String,
    pub pool: String,
    pub name: String,
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.driver, self.pool, self.name)
    }
}

#[derive(Debug, PartialEq)]
pub struct Device {
    pub id: DeviceId,
    pub node: Option<String>,
    pub uuid: Option<String>,
    /// Of a MIG slice: the UUID of its GPU, and its profile.
    pub slice_of: Option<(String, String)>,
    pub numa_node: Option<i64>,
    taints: Vec<Taint>,
}

/// The worst last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceHealth {
    #[default]
    Unknown,
    Healthy,
    /// Only exporters say this.
    Degraded,
    Unhealthy,
}

impl DeviceHealth {
    /// From a pod's status, or from the status of a driver's `Ready` condition.
    pub(super) fn of(word: &str) -> Self {
        match word {
            "Healthy" | "True" => Self::Healthy,
            "Unhealthy" | "False" => Self::Unhealthy,
            _ => Self::Unknown,
        }
    }

    pub fn name(self) -> &'static str {
        ["unknown", "healthy", "degraded", "unhealthy"][self as usize]
    }
}

#[derive(PartialEq)]
pub(super) struct Slice {
    /// As `driver/pool`.
    pool: String,
    generation: i64,
    devices: Vec<Arc<Device>>,
}

impl Slice {
    pub fn new(ResourceSlice { spec, .. }: &ResourceSlice) -> Self {
        let devices = spec.devices.iter().map(|named| {
            let device = named.basic.as_deref().unwrap_or(named);
            // A name may or may not repeat the driver's.
            let attribute = |name: &str| {
                device
                    .attributes
                    .get(name)
                    .or_else(|| device.attributes.get(&format!("{}/{name}", spec.driver)))
            };
            let text = |name| attribute(name)?.string.clone();
            let numa_node = attribute("resource.kubernetes.io/numaNode");
            Arc::new(Device {
                id: DeviceId {
                    driver: spec.driver.clone(),
                    pool: spec.pool.name.clone(),
                    name: named.name.clone(),
                },
                node: [&spec.node_name, &device.node_name].into_iter().find(|node| !node.is_empty()).cloned(),
                uuid: text("uuid"),
                slice_of: text("parentUUID").zip(text("profile")),
                numa_node: numa_node.and_then(|numa_node| numa_node.int.or(numa_node.ints.first().copied())),
                taints: device.taints.clone(),
            })
        });
        Self {
            pool: format!("{}/{}", spec.driver, spec.pool.name),
            generation: spec.pool.generation,
            devices: devices.collect(),
        }
    }

    pub fn index_keys(&self) -> Vec<String> {
        let uuids = self
            .devices
            .iter()
            .flat_map(|device| device.uuid.iter().chain(device.slice_of.iter().map(|(parent, _)| parent)));
        uuids.chain([&self.pool]).cloned().collect()
    }
}

#[derive(PartialEq)]
pub(super) struct TaintRule {
    selector: DeviceSelector,
    taint: Taint,
}

impl TaintRule {
    /// A rule with no selector taints nothing, and one with an empty selector everything.
    pub fn new(rule: &DeviceTaintRule) -> Option<Self> {
        Some(Self { selector: rule.spec.device_selector.clone()?, taint: rule.spec.taint.clone() })
    }

    fn selects(&self, id: &DeviceId) -> bool {
        let DeviceSelector { driver, pool, device } = &self.selector;
        [(driver, &id.driver), (pool, &id.pool), (device, &id.name)]
            .iter()
            .all(|(wanted, actual)| wanted.iter().all(|wanted| wanted == *actual))
    }

    pub fn index_keys(&self) -> Vec<String> {
        vec![self.selector.pool.clone().unwrap_or_default()]
    }
}

impl Signals {
    pub fn devices(&self) -> Vec<Arc<Device>> {
        self.current_devices(self.slices.all())
    }

    /// The GPU with that UUID, and its MIG slices.
    pub fn devices_with_uuid(&self, uuid: &String) -> Vec<Arc<Device>> {
        let mut devices = self.current_devices(self.slices.find(uuid));
        devices.retain(|device| {
            device.uuid.as_ref() == Some(uuid)
                || device.slice_of.as_ref().is_some_and(|(parent, _)| parent == uuid)
        });
        devices
    }

    pub fn device(&self, id: &DeviceId) -> Option<Arc<Device>> {
        let slices = self.slices.find(&format!("{}/{}", id.driver, id.pool));
        let generation = slices.iter().map(|slice| slice.generation).max()?;
        slices
            .iter()
            .filter(|slice| slice.generation == generation)
            .flat_map(|slice| &slice.devices)
            .find(|device| device.id == *id)
            .cloned()
    }

    /// As `key:effect`, from its driver and from rules.
    pub fn taint_names(&self, device: &Device) -> Vec<String> {
        self.taints(&device.id, Some(device)).iter().map(taint_name).collect()
    }

    /// A driver replaces a pool's slices one by one, and only its highest generation counts.
    fn current_devices(&self, mut slices: Vec<Arc<Slice>>) -> Vec<Arc<Device>> {
        slices.retain(|slice| {
            self.slices.find(&slice.pool).iter().all(|other| other.generation <= slice.generation)
        });
        slices.iter().flat_map(|slice| slice.devices.clone()).collect()
    }

    pub(super) fn taints(&self, id: &DeviceId, device: Option<&Device>) -> Vec<Taint> {
        let rules = [&id.pool, &String::new()].map(|pool| self.taint_rules.find(pool)).concat();
        let by_rule = rules.iter().filter(|rule| rule.selects(id)).map(|rule| &rule.taint);
        let mut taints: Vec<_> =
            device.iter().flat_map(|device| &device.taints).chain(by_rule).cloned().collect();
        taints.sort_by_key(taint_name);
        taints
    }
}

/// An effect that this version does not know means nothing.
pub(super) fn taint_name(taint: &Taint) -> String {
    let is_known = matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute");
    format!("{}:{}", taint.key, if is_known { &taint.effect } else { "None" })
}
