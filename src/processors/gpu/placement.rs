//! Puts the series of one exporter's devices under their new resources.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use opentelemetry_proto::tonic::metrics::v1::{NumberDataPoint, ScopeMetrics};
use parking_lot::Mutex;

use super::conventions::Gauges;
use super::holders::{Finder, Holder, Holding};
use super::page::{Gpu, Page, points_of};
use crate::cluster::Workload;
use crate::cluster::names::*;
use crate::otlp::made::{self, Instrument, Pairs, Reading, Value, texts};
use crate::otlp::{Group, Origin};

const SCOPE: &str = "otolith/gpu";
const HOLDERS: Instrument = Instrument::UpDownCounter("otolith.gpu.holders", "{pod}");
const SHARED: &str = "otolith.gpu.shared";
/// What else in the exporter's resource describes its own pod, besides its workloads.
const OF_EXPORTERS_POD: [&str; 7] =
    ["k8s.pod.", "k8s.container.", "k8s.namespace.", "container.", "otolith.", "service.version", "process."];
/// Prometheus forgets a series after five minutes by itself.
const FORGET_AFTER: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 200_000;

/// What sets a new resource apart from the exporter's.
type Place = Pairs;

/// The `hw.*` series that each device last gave, so that they end when it changes hands.
#[derive(Default)]
pub struct Recent(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    by_device: HashMap<String, Given>,
    swept: Option<Instant>,
}

struct Given {
    readings: IndexMap<Place, Vec<Reading>>,
    time: u64,
    seen: Instant,
}

impl Recent {
    /// Returns what an earlier scrape gave.
    fn replace(&self, device: String, given: Given) -> Option<Given> {
        let Remembered { by_device, swept } = &mut *self.0.lock();
        if swept.is_none_or(|swept| swept.elapsed() > FORGET_AFTER) {
            by_device.retain(|_, given| given.seen.elapsed() < FORGET_AFTER);
            *swept = Some(Instant::now());
        }
        // A scrape may come in parts that have one time, such as its values and its stale markers.
        let is_later = by_device.get(&device).is_none_or(|before| before.time < given.time);
        if !is_later && given.readings.is_empty() {
            return None;
        }
        let before = by_device.remove(&device).filter(|_| is_later);
        if by_device.len() < MAX_REMEMBERED {
            by_device.insert(device, given);
        }
        before
    }
}

pub struct Placer<'a> {
    exporter: &'a Group,
    page: &'a Page,
    recent: &'a Recent,
    /// Stale markers leave first, since they lie earlier.
    ended: IndexMap<Place, Vec<Reading>>,
    places: IndexMap<Place, Content>,
    cards_read: HashSet<&'a str>,
}

#[derive(Default)]
struct Content {
    /// By the position of their metric in the page.
    originals: BTreeMap<usize, Vec<NumberDataPoint>>,
    readings: Vec<Reading>,
}

impl<'a> Placer<'a> {
    pub fn new(exporter: &'a Group, page: &'a Page, recent: &'a Recent) -> Self {
        Self {
            exporter,
            page,
            recent,
            ended: IndexMap::new(),
            places: IndexMap::new(),
            cards_read: HashSet::new(),
        }
    }

    /// A series that names a pod goes to that pod, and any other to the device's only holder.
    pub fn move_originals(&mut self, gpu: &Gpu, holding: &Holding, finder: &Finder) {
        for sample in &gpu.samples {
            let named = sample.workload(self.exporter).map(|named| finder.holder(&named));
            let place = place(holding, named.as_ref().or(holding.sole_holder()));
            self.places
                .entry(place)
                .or_default()
                .originals
                .entry(sample.metric)
                .or_default()
                .push(sample.point.clone());
        }
    }

    pub fn add_conventions(&mut self, gpu: &'a Gpu, holding: &Holding, finder: &Finder) {
        let time = gpu.time();
        let readings = self.read(gpu, holding, finder, time);
        let [job, instance] = ["service.name", "service.instance.id"]
            .map(|key| self.exporter.resource.text(key).unwrap_or_default());
        let given = Given { readings: readings.clone(), time, seen: Instant::now() };
        let before = self.recent.replace(format!("{job}\0{instance}\0{}", gpu.id), given);
        for (place, before) in before.into_iter().flat_map(|before| before.readings) {
            let ends = Reading::ends(before, readings.get(&place).map_or(&[], Vec::as_slice), time);
            if !ends.is_empty() {
                self.ended.entry(place).or_default().extend(ends);
            }
        }
        readings
            .into_iter()
            .for_each(|(place, readings)| self.places.entry(place).or_default().readings.extend(readings));
    }

    fn read(
        &mut self,
        gpu: &'a Gpu,
        holding: &Holding,
        finder: &Finder,
        time: u64,
    ) -> IndexMap<Place, Vec<Reading>> {
        let mut placed = IndexMap::<Place, Vec<Reading>>::new();
        if gpu.has_ended() {
            return placed;
        }
        let gauges = Gauges { gpu, exporter: self.exporter };
        let mut add =
            |readings: Vec<Reading>, holding: &Holding, holder: Option<&Holder>, is_of_part: bool| {
                let identity =
                    [device_attributes(gpu, holding, is_of_part), owner_attributes(holding, holder, finder)]
                        .concat();
                for mut reading in readings {
                    if reading.instrument.name().starts_with("hw.gpu.") {
                        reading.attributes.extend(gauges.model());
                    }
                    reading.attributes.extend(identity.iter().cloned());
                    placed.entry(place(holding, holder)).or_default().push(reading);
                }
            };
        let is_part = gpu.part.is_some();
        add(gauges.of_device(), holding, holding.sole_holder(), is_part);
        let of_card = gauges.of_card();
        if !of_card.is_empty() && self.cards_read.insert(&gpu.card) {
            let of_node = Holding { node: holding.node.clone(), ..Holding::default() };
            let holding = if self.page.is_split(&gpu.card) { &of_node } else { holding };
            add(of_card, holding, holding.sole_holder(), false);
        }
        let count = |pods: u8, attributes| vec![Reading { time, ..HOLDERS.read(pods, attributes) }];
        holding.holders.iter().for_each(|holder| add(count(1, Vec::new()), holding, Some(holder), is_part));
        if let Some(reason) = holding.unattributed {
            add(
                count(0, vec![("otolith.gpu.unattributed_reason", reason.name().into())]),
                holding,
                None,
                is_part,
            );
        }
        placed
    }

    pub fn finish(self) -> Vec<Group> {
        let mut base = self.exporter.resource.for_another_pod();
        let of_workloads = Workload::ALL.map(|kind| kind.name_key().trim_end_matches("name"));
        base.remove(|key| {
            OF_EXPORTERS_POD.iter().chain(&of_workloads).any(|prefix| key.starts_with(prefix.as_bytes()))
        });
        let group = |place: Place, scopes: Vec<ScopeMetrics>| {
            let mut resource = base.clone();
            place.iter().for_each(|(key, value)| resource.upsert(&value.named(key)));
            Group::of_metrics(
                resource.settled(),
                Origin { peer: None, ..self.exporter.origin.clone() },
                scopes,
            )
        };
        let ended =
            self.ended.into_iter().map(|(place, ends)| group(place, vec![made::scope_of(SCOPE, &ends)]));
        let current = self.places.into_iter().map(|(place, Content { originals, readings })| {
            let mut scopes = Vec::<ScopeMetrics>::new();
            for (position, points) in originals {
                let (scope, mut metric) = self.page.metrics[position].clone();
                points_of(&mut metric).into_iter().for_each(|own| own.clone_from(&points));
                match scopes.last_mut().filter(|last| last.scope.as_ref() == Some(&scope)) {
                    Some(last) => last.metrics.push(metric),
                    None => scopes.push(ScopeMetrics {
                        scope: Some(scope),
                        metrics: vec![metric],
                        ..ScopeMetrics::default()
                    }),
                }
            }
            scopes.push(made::scope_of(SCOPE, &readings));
            group(place, scopes)
        });
        ended.chain(current).collect()
    }
}

fn place(holding: &Holding, holder: Option<&Holder>) -> Place {
    let mut place = texts([
        (NODE_NAME, holding.node.as_deref()),
        (NAMESPACE, holder.and_then(|holder| holder.namespace.as_deref())),
        (POD_NAME, holder.map(|holder| &*holder.name)),
        (POD_UID, holder.and_then(|holder| Some(&*holder.pod.as_ref()?.uid))),
        (CONTAINER_NAME, holder.and_then(|holder| holder.container.as_deref())),
    ]);
    place.extend(holding.is_shared().then_some((SHARED, Value::Flag(true))));
    place
}

fn device_attributes(gpu: &Gpu, holding: &Holding, is_of_part: bool) -> Pairs {
    let id = holding.device.as_ref().map(|device| &device.id);
    texts([
        (HW_ID, Some(if is_of_part { &*gpu.id } else { &*gpu.card })),
        ("hw.parent", is_of_part.then_some(&gpu.card)),
        ("hw.name", gpu.label(&["device"])),
        ("otolith.gpu.mig.profile", gpu.label(&["GPU_I_PROFILE"]).filter(|_| is_of_part)),
        (DRA_DRIVER, id.map(|id| &*id.driver)),
        (DRA_POOL, id.map(|id| &*id.pool)),
        (DRA_DEVICE, id.map(|id| &*id.name)),
        (CLAIM_NAME, holding.claim.as_deref()),
    ])
}

/// Prometheus keeps a resource's attributes apart from its series. These are on each point too, so
/// that grouping by owner takes no join and no setting.
fn owner_attributes(holding: &Holding, holder: Option<&Holder>, finder: &Finder) -> Pairs {
    let mut attributes = place(holding, holder);
    attributes.retain(|&(key, _)| key != POD_UID);
    if let Some(pod) = holder.and_then(|holder| holder.pod.as_ref()) {
        attributes.extend(pod.workloads.iter().map(|(kind, name)| (kind.name_key(), name.into())));
        attributes.extend(finder.signals.gang_attributes(pod));
    }
    attributes
}
