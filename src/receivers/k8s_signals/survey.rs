//! Turns one look at the cluster after another into metrics and events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber};
use opentelemetry_proto::tonic::metrics::v1::Metric;

use super::devices::{self, DraDevice, PluginDevice};
use super::gangs::{Composite, Gang};
use super::nodes::Node;
use super::subject::{States, Subject};
use super::workloads::Workload;
use crate::cluster::Health;
use crate::cluster::delays::{Autoscaler, Delays};
use crate::cluster::signals::Signals;
use crate::otlp::made::{self, Reading, Value};
use crate::otlp::{Batch, Group, Origin, Resource, Signal};

const SCOPE: &str = "otolith/k8s_signals";
const RESOURCES_IN_A_BATCH: usize = 256;

/// A part is `None` while the cache cannot vouch for it.
pub struct View {
    nodes: Option<Vec<Node>>,
    gangs: Option<Vec<Gang>>,
    composites: Option<Vec<Composite>>,
    dra_devices: Option<Vec<DraDevice>>,
    plugin_devices: Option<Vec<PluginDevice>>,
    workloads: Option<Vec<Workload>>,
    autoscalers: Option<Vec<Arc<Autoscaler>>>,
}

impl View {
    /// The same on all replicas that see the same nodes going away for the same reasons.
    pub fn mark(&self) -> Option<String> {
        let leaving = self.nodes.as_ref()?.iter().filter(|node| node.state.is_going_away());
        let text = String::from_iter(
            leaving.map(|node| format!("{} {}\n", node.state.name, node.state.signs.join(" "))),
        );
        Some(const_hex::encode(&ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref()[..8]))
    }
}

/// Whose metrics to export.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Nothing,
    Changes,
    Everything,
}

pub struct Event {
    pub time: u64,
    pub group: Group,
}

/// Each kind's subjects by title, once there has been a look at them.
type Known<S> = Option<BTreeMap<String, S>>;

pub struct Survey {
    start: u64,
    nodes: Known<Node>,
    gangs: Known<Gang>,
    composites: Known<Composite>,
    dra_devices: Known<DraDevice>,
    plugin_devices: Known<PluginDevice>,
    workloads: Known<Workload>,
    autoscalers: Known<Arc<Autoscaler>>,
}

impl Survey {
    pub fn new() -> Self {
        Self {
            start: made::now(),
            nodes: None,
            gangs: None,
            composites: None,
            dra_devices: None,
            plugin_devices: None,
            workloads: None,
            autoscalers: None,
        }
    }

    /// With a `node`, only that and its devices: a gang cannot be counted from there.
    pub fn look(signals: &Signals, node: Option<&str>, delays: Option<&Delays>) -> View {
        let is_known = |health: Health| health.doubt().is_none();
        let (knows_pods, tallies) = (is_known(signals.pods.health()), signals.gangs());
        let counts_gangs = knows_pods && node.is_none() && signals.has_listed_groups();

        View {
            nodes: is_known(signals.nodes.health()).then(|| Node::all(signals, node, &tallies)),
            composites: (counts_gangs && is_known(signals.composites.health()))
                .then(|| Composite::all(signals, &tallies)),
            gangs: counts_gangs.then(|| tallies.into_iter().map(|(id, tally)| Gang { id, tally }).collect()),
            dra_devices: signals.knows_devices().then(|| devices::of_dra(signals, node)),
            plugin_devices: knows_pods.then(|| devices::of_plugins(signals, node)),
            workloads: delays.and_then(Workload::all),
            autoscalers: delays.filter(|it| is_known(it.autoscalers.health())).map(|it| it.autoscalers.all()),
        }
    }

    pub fn update(&mut self, view: View, extent: Extent, export: &mut dyn FnMut(Batch)) -> Vec<Event> {
        let mut report = Report {
            start: self.start,
            time: made::now(),
            extent,
            export,
            groups: Vec::new(),
            events: Vec::new(),
        };
        report.compare(&mut self.nodes, view.nodes);
        report.compare(&mut self.gangs, view.gangs);
        report.compare(&mut self.composites, view.composites);
        report.compare(&mut self.dra_devices, view.dra_devices);
        report.compare(&mut self.plugin_devices, view.plugin_devices);
        report.compare(&mut self.workloads, view.workloads);
        report.compare(&mut self.autoscalers, view.autoscalers);
        report.flush();
        report.events
    }
}

struct Report<'a> {
    start: u64,
    time: u64,
    extent: Extent,
    export: &'a mut dyn FnMut(Batch),
    groups: Vec<Group>,
    events: Vec<Event>,
}

impl Report<'_> {
    fn compare<S: Subject>(&mut self, known: &mut Known<S>, now: Option<Vec<S>>) {
        let Some(now) = now else { return };
        let now = BTreeMap::from_iter(now.into_iter().map(|subject| (subject.title(), subject)));
        // What the first look finds has not changed.
        let (has_looked, mut before) = (known.is_some(), known.take().unwrap_or_default());
        for (title, subject) in &now {
            let old = before.remove(title);
            let has_changed = old.as_ref() != Some(subject);
            if has_changed || self.extent == Extent::Everything {
                self.measure(old.as_ref().filter(|_| has_changed), Some(subject));
            }
            match old {
                Some(old) if has_changed => self.tell_changes(subject, &old.states(), &subject.states()),
                None if has_looked => self.tell(subject, "exists", "false", "true"),
                _ => {}
            }
        }
        for gone in before.values() {
            self.measure(Some(gone), None);
            self.tell(gone, "exists", "true", "false");
        }
        *known = Some(now);
    }

    fn measure<S: Subject>(&mut self, old: Option<&S>, new: Option<&S>) {
        if self.extent == Extent::Nothing {
            return;
        }
        let readings = new.map(|new| self.read(new)).unwrap_or_default();
        if let Some(old) = old {
            let histograms = if new.is_none() { old.histograms(self.time, true) } else { Vec::new() };
            self.add(old, &Reading::ends(self.read(old), &readings, self.time), histograms);
        }
        if let Some(new) = new {
            self.add(new, &readings, new.histograms(self.time, false));
        }
    }

    fn read(&self, subject: &impl Subject) -> Vec<Reading> {
        let identity = subject.identity();
        let complete = |reading: Reading| Reading {
            attributes: [&*identity, &reading.attributes].concat(),
            start: self.start,
            time: self.time,
            ..reading
        };
        subject.readings().into_iter().map(complete).collect()
    }

    fn add(&mut self, subject: &impl Subject, readings: &[Reading], histograms: Vec<Metric>) {
        if !readings.is_empty() {
            let mut scope = made::scope_of(SCOPE, readings);
            scope.metrics.extend(histograms);
            self.groups.push(Group::of_metrics(resource(subject), Origin::default(), [scope]));
        }
        if self.groups.len() >= RESOURCES_IN_A_BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        (self.export)(Batch::new(Signal::Metrics, std::mem::take(&mut self.groups)));
    }

    fn tell_changes(&mut self, subject: &impl Subject, old: &States, new: &States) {
        for field in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let [from, to] = [old, new].map(|states| states.get(field).map_or("none", String::as_str));
            if from != to {
                self.tell(subject, field, from, to);
            }
        }
    }

    fn tell<S: Subject>(&mut self, subject: &S, field: &str, from: &str, to: &str) {
        let Some(event_name) = S::EVENT else { return };
        let trouble = subject.trouble();
        let (severity, severity_text) =
            if trouble.is_some() { (SeverityNumber::Warn, "WARN") } else { (SeverityNumber::Info, "INFO") };
        let body = format!(
            "{}: {field} went from {from} to {to}{}",
            subject.title(),
            trouble.map(|trouble| format!("; {trouble}")).unwrap_or_default()
        );
        let change = made::texts([
            ("otolith.change.field", Some(field)),
            ("otolith.change.from", Some(from)),
            ("otolith.change.to", Some(to)),
        ]);
        let record = LogRecord {
            time_unix_nano: self.time,
            observed_time_unix_nano: self.time,
            event_name: event_name.to_owned(),
            severity_number: severity.into(),
            severity_text: severity_text.to_owned(),
            body: Some(Value::Text(body).any()),
            attributes: made::key_values(change.iter().chain(&subject.context())),
            ..LogRecord::default()
        };
        self.events
            .push(Event { time: self.time, group: Group::of_logs(resource(subject), SCOPE, vec![record]) });
    }
}

fn resource(subject: &impl Subject) -> Resource {
    Resource::from_iter(
        subject.identity().iter().chain(&subject.details()).map(|(key, value)| value.named(key)),
    )
    .settled()
}
