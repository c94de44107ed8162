//! Adds a pod's gang and devices, and its node's lifecycle state.
//!
//! What changes during a pod's life goes only on spans and logs. On metrics it would split each
//! series, so the `k8s_signals` receiver has a metric for it.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::cluster::names::*;
use crate::cluster::signals::{HeldDevice, Signals};
use crate::cluster::{Access, Pod};
use crate::otlp::made::{Pairs, Value};
use crate::otlp::{Attribute, Batch, Resource, Signal};
use crate::pipeline::{Context, Counter, Processor, Stage, Unprocessable};

const MAX_RECENT: usize = 4096;

pub fn build(cx: &Context<'_>) -> Option<Stage> {
    let help = "Resources that name a pod which the cache does not have.";
    Some(Stage::process(Enricher {
        signals: cx.clusters.cluster(&Access::read(&cx.config)?).signals(),
        unmatched: cx.meter.counter("otolith_k8s_signals_unmatched_resources", help, &[("processor", cx.id)]),
        recent: RwLock::default(),
    }))
}

struct Enricher {
    signals: Arc<Signals>,
    unmatched: Counter,
    /// What was added since the cache last changed, with its count of changes. A sender sends many requests in that time.
    recent: RwLock<(u64, HashMap<Same, Arc<Added>>)>,
}

/// One state of a pod: the cache replaces a pod whenever it changes.
struct Same(Arc<Pod>);

impl PartialEq for Same {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Same {}

impl Hash for Same {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

struct Added {
    lasting: Box<[Attribute]>,
    changing: Box<[Attribute]>,
}

impl Processor for Enricher {
    fn is_enricher(&self) -> bool {
        true
    }

    fn process(&self, batch: &mut Batch) -> Result<(), Unprocessable> {
        let takes_changing = batch.signal() != Signal::Metrics;
        batch.groups.iter_mut().for_each(|group| self.enrich(&mut group.resource, takes_changing));
        Ok(())
    }
}

impl Enricher {
    fn enrich(&self, resource: &mut Resource, takes_changing: bool) {
        let added = match self.signals.pods.named_by(resource) {
            Some(pod) => self.recall(Same(pod)),
            None => {
                self.unmatched.add(usize::from(resource.text(POD_UID).or(resource.text(POD_NAME)).is_some()));
                let Some(node) = resource.text(NODE_NAME) else { return };
                Arc::new(self.work_out(None, node))
            }
        };
        let changing = if takes_changing { &added.changing[..] } else { &[] };
        added.lasting.iter().chain(changing).for_each(|attribute| resource.fill(attribute));
    }

    fn recall(&self, pod: Same) -> Arc<Added> {
        let version = self.signals.changes().count();
        if let (known_at, known) = &*self.recent.read()
            && let Some(added) = known.get(&pod).filter(|_| *known_at == version)
        {
            return added.clone();
        }
        let added = Arc::new(self.work_out(Some(&pod.0), &pod.0.node));
        let (known_at, known) = &mut *self.recent.write();
        if std::mem::replace(known_at, version) != version || known.len() >= MAX_RECENT {
            known.clear();
        }
        known.insert(pod, added.clone());
        added
    }

    fn work_out(&self, pod: Option<&Pod>, node: &str) -> Added {
        let (mut lasting, mut changing) = (Pairs::new(), Pairs::new());
        if let Some(pod) = pod {
            lasting.extend(self.signals.gang_attributes(pod));
            add_dra_devices(&self.signals.devices_of(pod), &mut lasting, &mut changing);
            add_plugin_devices(pod, &mut changing);
        }
        if let Some(node) = self.signals.nodes.get("", node) {
            changing.push((LIFECYCLE_STATE, node.lifecycle.name().into()));
            lasting.extend(node.is_rootless.then_some((ROOTLESS, Value::Flag(true))));
        }
        let encode = |pairs: Pairs| pairs.iter().map(|(key, value)| value.named(key)).collect();
        Added { lasting: encode(lasting), changing: encode(changing) }
    }
}

/// The kubelet lists them only some time after the pod has started.
fn add_plugin_devices(pod: &Pod, changing: &mut Pairs) {
    if pod.plugin_devices().next().is_some() {
        changing.extend([
            ("otolith.deviceplugin.device.ids", pod.plugin_devices().map(|(id, _)| id).collect()),
            (
                "otolith.deviceplugin.device.health",
                pod.plugin_devices().map(|(_, health)| health.name()).collect(),
            ),
        ]);
    }
}

fn add_dra_devices(devices: &[HeldDevice], lasting: &mut Pairs, changing: &mut Pairs) {
    let Some(first) = devices.first() else { return };
    let each = |value: fn(&HeldDevice) -> Value| devices.iter().map(value).collect::<Value>();
    lasting.push(("otolith.dra.device.ids", each(|held| Value::Text(held.id.to_string()))));
    lasting.push(("otolith.dra.device.claims", each(|held| (&held.claim).into())));
    if devices.iter().all(|held| held.claim == first.claim) {
        lasting.push((CLAIM_NAME, (&first.claim).into()));
    }
    if devices.iter().any(|held| held.numa_node.is_some()) {
        lasting.push((
            "otolith.dra.device.numa_nodes",
            each(|held| Value::Integer(held.numa_node.unwrap_or(-1))),
        ));
    }
    changing.push(("otolith.dra.device.health", each(|held| held.health.name().into())));
    if devices.iter().any(|held| !held.status.is_empty()) {
        changing.push(("otolith.dra.device.statuses", each(|held| (&held.status).into())));
    }
    let taints: BTreeSet<_> = devices.iter().flat_map(|held| &held.taints).collect();
    if !taints.is_empty() {
        changing.push((DEVICE_TAINTS, taints.into_iter().collect()));
    }
}
