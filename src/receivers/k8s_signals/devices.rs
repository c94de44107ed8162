//! Whether each device is allocated, tainted and healthy.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::subject::{States, Subject};
use crate::cluster::names::{DEVICE_TAINTS, DRA_DEVICE, DRA_DRIVER, DRA_POOL, HW_ID, NODE_NAME};
use crate::cluster::signals::{Device, DeviceHealth, Signals};
use crate::otlp::made::Instrument::UpDownCounter;
use crate::otlp::made::{Pairs, Reading, Value, texts};

const EVENT: Option<&str> = Some("otolith.device.changed");

#[derive(PartialEq)]
pub struct DraDevice {
    device: Arc<Device>,
    /// `None` if the claims are not known.
    claims: Option<Vec<String>>,
    taints: Vec<String>,
    knows_rules: bool,
    health: DeviceHealth,
}

pub fn of_dra(signals: &Signals, node: Option<&str>) -> Vec<DraDevice> {
    let (knows_claims, knows_rules) = (signals.knows_claims(), signals.knows_taint_rules());
    let devices =
        signals.devices().into_iter().filter(|device| node.is_none() || node == device.node.as_deref());
    let describe = |device: Arc<Device>| {
        let holders = signals.holders(&device.id);
        DraDevice {
            health: holders.iter().map(|holder| holder.device.health).max().unwrap_or(DeviceHealth::Unknown),
            claims: knows_claims.then(|| holders.into_iter().map(|holder| holder.device.claim).collect()),
            taints: signals.taint_names(&device),
            knows_rules,
            device,
        }
    };
    devices.map(describe).collect()
}

impl Subject for DraDevice {
    const EVENT: Option<&str> = EVENT;

    fn title(&self) -> String {
        format!("device {}", self.device.id)
    }

    fn identity(&self) -> Pairs {
        let Device { id, node, uuid, .. } = &*self.device;
        texts([
            (NODE_NAME, node.as_deref()),
            (DRA_DRIVER, Some(&id.driver)),
            (DRA_POOL, Some(&id.pool)),
            (DRA_DEVICE, Some(&id.name)),
            (HW_ID, uuid.as_deref()),
        ])
    }

    fn details(&self) -> Pairs {
        Pairs::from_iter(
            self.device.numa_node.map(|node| ("otolith.dra.device.numa_node", Value::Integer(node))),
        )
    }

    fn readings(&self) -> Vec<Reading> {
        let flags = [
            ("otolith.dra.device.allocated", self.claims.as_ref().map(|claims| !claims.is_empty())),
            (
                "otolith.dra.device.tainted",
                Some(!self.taints.is_empty()).filter(|&is_tainted| is_tainted || self.knows_rules),
            ),
            ("otolith.dra.device.healthy", is_healthy(self.health)),
        ];
        flags
            .into_iter()
            .filter_map(|(name, flag)| Some(UpDownCounter(name, "{device}").read(flag?, Pairs::new())))
            .collect()
    }

    fn states(&self) -> States {
        let claims = self.claims.as_ref().map_or_else(|| "unknown".to_owned(), |claims| claims.join(", "));
        let states = [
            ("claims", claims),
            ("taints", self.taints.join(", ")),
            ("health", self.health.name().to_owned()),
        ];
        states
            .into_iter()
            .filter(|(_, state)| !state.is_empty())
            .map(|(field, state)| (field.to_owned(), state))
            .collect()
    }

    fn context(&self) -> Pairs {
        Pairs::from_iter((!self.taints.is_empty()).then(|| (DEVICE_TAINTS, self.taints.iter().collect())))
    }

    fn trouble(&self) -> Option<String> {
        unhealthy(self.health).or_else(|| {
            self.taints.iter().any(|taint| !taint.ends_with(":None")).then(|| "it is tainted".to_owned())
        })
    }
}

/// Known only while a pod holds it.
#[derive(PartialEq)]
pub struct PluginDevice {
    node: String,
    id: String,
    health: DeviceHealth,
}

pub fn of_plugins(signals: &Signals, node: Option<&str>) -> Vec<PluginDevice> {
    let mut devices = BTreeMap::new();
    for pod in signals
        .pods
        .with_plugin_devices()
        .iter()
        .filter(|pod| pod.is_placed() && node.is_none_or(|node| *node == *pod.node))
    {
        for (id, health) in pod.plugin_devices() {
            let worst = devices.entry((pod.node.to_string(), id.to_owned())).or_insert(health);
            *worst = health.max(*worst);
        }
    }
    devices.into_iter().map(|((node, id), health)| PluginDevice { node, id, health }).collect()
}

impl Subject for PluginDevice {
    const EVENT: Option<&str> = EVENT;

    fn title(&self) -> String {
        format!("device {} of node {}", self.id, self.node)
    }

    fn identity(&self) -> Pairs {
        texts([(NODE_NAME, Some(&*self.node)), ("otolith.deviceplugin.device.id", Some(&self.id))])
    }

    fn readings(&self) -> Vec<Reading> {
        Vec::from_iter(is_healthy(self.health).map(|flag| {
            UpDownCounter("otolith.deviceplugin.device.healthy", "{device}").read(flag, Pairs::new())
        }))
    }

    fn states(&self) -> States {
        [("health".to_owned(), self.health.name().to_owned())].into()
    }

    fn trouble(&self) -> Option<String> {
        unhealthy(self.health)
    }
}

fn is_healthy(health: DeviceHealth) -> Option<bool> {
    (health != DeviceHealth::Unknown).then_some(health == DeviceHealth::Healthy)
}

fn unhealthy(health: DeviceHealth) -> Option<String> {
    (health == DeviceHealth::Unhealthy).then(|| "it is unhealthy".to_owned())
}
