//! Checks telemetry as it streams by.
//!
//! A name is judged once for each service and signal. After that, a use of it costs a look-up and
//! adds to the counts of its findings, so memory follows the number of names, not of records.

use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::conventions::{Conventions, legacy};
use super::demands;
use super::finding::{Finding, Level, Outcome, Verdict};
use crate::otlp::schema::{Message, Role};
use crate::otlp::{AttributeList, Batch, MetricHead, PerSignal, Resource, Signal, ValueRef};
use crate::prometheus;
use crate::semconv::registry::{Definition, Requirement, Subject};
use crate::semconv::rules::{Place, Rule};
use crate::semconv::service_of;

/// For the names and findings together.
const MAX_BYTES: usize = 128 << 20;
/// Roughly what an entry takes beside its text.
const ENTRY_BYTES: usize = 256;

pub struct Checker<'c> {
    conventions: &'c Conventions,
    senders: HashMap<(String, Signal), Sender<'c>>,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    findings: Vec<Finding>,
    /// Indexes into the findings, in a run for each name that has been judged.
    of_names: Vec<usize>,
    bytes: usize,
    resources: u64,
    records: PerSignal<u64>,
    attributes: u64,
    lists: u64,
    /// For each attribute of the registry.
    last_seen: Vec<Seen>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    list: u64,
    slot: usize,
    has_value: bool,
}

impl Totals {
    fn in_last_list(&self, number: usize) -> Option<Seen> {
        Some(self.last_seen[number]).filter(|seen| seen.list == self.lists)
    }

    fn count(&mut self, run: Range<usize>) {
        self.of_names[run].iter().for_each(|&finding| self.findings[finding].count += 1);
    }
}

/// What is known of one service's names in one signal.
#[derive(Default)]
struct Sender<'c> {
    names: [HashMap<Box<[u8]>, Judged<'c>>; Kind::COUNT],
    /// By the address of a convention.
    wanted: HashMap<usize, Vec<Wanted<'c>>>,
    /// Indexes into the findings, by id, and by name with any holder.
    findings: HashMap<&'static str, HashMap<String, usize>>,
}

/// An attribute that a convention asks for.
struct Wanted<'c> {
    name: &'c str,
    requirement: Requirement,
    number: usize,
    /// For its lack, once there is one.
    finding: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Attribute,
    Metric,
    Event,
    ScrapedMetric,
    /// The next two were scraped from an OpenTelemetry SDK.
    SdkMetric,
    SdkLabel,
}

impl Kind {
    const COUNT: usize = Self::SdkLabel as usize + 1;
}

#[derive(Clone, Default)]
struct Judged<'c> {
    findings: Range<usize>,
    definition: Option<(&'c str, &'c Definition)>,
    /// Of an attribute that the registry has, under this name or the one before it.
    number: Option<usize>,
}

impl<'c> Checker<'c> {
    pub fn new(conventions: &'c Conventions) -> Self {
        let totals =
            Totals { last_seen: vec![Seen::default(); conventions.numbers.len()], ..Totals::default() };
        Self { conventions, senders: HashMap::default(), totals }
    }

    /// `file` says where the batch came from.
    pub fn check(&mut self, batch: &Batch, file: &str) {
        let signal = batch.signal();
        self.totals.records[signal] += batch.records() as u64;
        for group in &batch.groups {
            if self.totals.bytes > MAX_BYTES {
                return;
            }
            let (resource, service) = (&group.resource, service_of(&group.resource));
            self.totals.resources += 1;
            let sender = self.senders.entry((service.to_owned(), signal)).or_insert_with(|| {
                self.totals.bytes += service.len() + 4 * ENTRY_BYTES;
                Sender::default()
            });
            let (conventions, totals) = (self.conventions, &mut self.totals);
            let mut visit = Visit { conventions, sender, totals, resource, service, signal, file };
            let mut metric = None;
            let mut is_scraped = false;
            group.edited(signal, |list| {
                if let Some(head) =
                    list.metric().filter(|head| !metric.as_ref().is_some_and(|it: &Metric| it.head.is(head)))
                {
                    is_scraped |= metric.insert(visit.metric(head)).labels != Some(Kind::Attribute);
                }
                visit.record(list, metric.as_ref());
            });
            let labels = if is_scraped {
                visit.is_from_sdk().then_some(Kind::SdkLabel)
            } else {
                Some(Kind::Attribute)
            };
            resource.edited(|list| visit.attributes(list, labels));
        }
    }

    pub fn records(&self) -> u64 {
        Signal::ALL.iter().map(|&signal| self.totals.records[signal]).sum()
    }

    pub fn outcome(&self) -> Result<Outcome> {
        let Totals { findings, bytes, resources, records, attributes, .. } = &self.totals;
        ensure!(
            *bytes <= MAX_BYTES,
            "the different names and their findings take over {} MiB; ids belong in values, not in names",
            MAX_BYTES >> 20
        );
        let mut checked = Vec::from(Signal::ALL.map(|signal| (signal.records(), records[signal])));
        checked.extend([("resources", *resources), ("attributes", *attributes)]);
        Ok(Outcome {
            checked,
            findings: findings.iter().filter(|finding| finding.count > 0).cloned().collect(),
        })
    }
}

/// The visit to one resource and its records.
struct Visit<'v, 'c> {
    conventions: &'c Conventions,
    sender: &'v mut Sender<'c>,
    totals: &'v mut Totals,
    resource: &'v Resource,
    service: &'v str,
    signal: Signal,
    file: &'v str,
}

/// What holds for every point of one metric.
struct Metric<'a, 'c> {
    head: MetricHead<'a>,
    findings: Vec<usize>,
    definition: Option<(&'c str, &'c Definition)>,
    /// How to judge keys without a dot; `None` for an exporter's own labels.
    labels: Option<Kind>,
    /// For keys that are legacy on this metric alone.
    rules: Vec<&'c Rule>,
}

impl<'c> Visit<'_, 'c> {
    fn record(&mut self, list: &AttributeList<'_, '_, '_>, metric: Option<&Metric<'_, 'c>>) {
        self.attributes(list, metric.map_or(Some(Kind::Attribute), |metric| metric.labels));
        let convention = match (list.message, metric) {
            (Message::Span, _) => {
                self.conventions.span(list, |number| Some(self.totals.in_last_list(number)?.slot))
            }
            (Message::Event | Message::LogRecord, _) => self.event(list),
            (point, Some(metric)) if point.role() == Role::Record => self.point(list, metric),
            _ => None,
        };
        if let Some((name, definition)) = convention {
            self.demand_attributes(name, definition);
        }
    }

    fn attributes(&mut self, list: &AttributeList<'_, '_, '_>, labels: Option<Kind>) {
        self.totals.lists += 1;
        self.totals.attributes += list.slots.len() as u64;
        for (slot, key) in list.slots.iter().map(|slot| slot.key).enumerate() {
            let is_label = labels != Some(Kind::Attribute);
            let Some(kind) = (if is_label && !key.contains(&b'.') { labels } else { Some(Kind::Attribute) })
            else {
                continue;
            };
            let Some(judged) = self.judged(kind, key, || Place::of(list)) else { continue };
            self.totals.count(judged.findings);
            let Some(number) = judged.number else { continue };
            let value = list.value(slot);
            let has_value = !matches!(value, ValueRef::Empty);
            self.totals.last_seen[number] = Seen { list: self.totals.lists, slot, has_value };
            let Some((_, definition)) = judged.definition else { continue };
            // A label is text, whatever it stands for.
            if let Some(id) = demands::judge_value(definition, value).filter(|_| !is_label) {
                let key = String::from_utf8_lossy(key);
                let known = self.sender.findings.get(id).and_then(|by_name| by_name.get(&*key)).copied();
                let finding =
                    known.unwrap_or_else(|| self.open(demands::value_verdict(id, &key, definition, value)));
                self.totals.findings[finding].count += 1;
            }
        }
    }

    fn metric<'a>(&mut self, head: &MetricHead<'a>) -> Metric<'a, 'c> {
        let (conventions, is_scraped) = (self.conventions, head.has_metadata(prometheus::TYPE_KEY));
        let kind = match is_scraped && !head.name.contains('.') {
            true if self.is_from_sdk() => Kind::SdkMetric,
            true => Kind::ScrapedMetric,
            false => Kind::Metric,
        };
        let judged = self.judged(kind, head.name.as_bytes(), || Place::Other).unwrap_or_default();
        let (mut findings, definition) = (self.totals.of_names[judged.findings].to_vec(), judged.definition);
        let is_legacy = |&finding: &usize| {
            let Verdict { id, level, .. } = self.totals.findings[finding].verdict;
            (id, level) == ("deprecated", Level::Violation)
        };
        let labels = match is_scraped {
            true => (kind == Kind::SdkMetric || findings.iter().any(is_legacy)).then_some(Kind::SdkLabel),
            false => Some(Kind::Attribute),
        };
        // The entry of a deprecated metric is a stub, and a page keeps neither unit nor instrument.
        let definition = definition.filter(|(_, definition)| definition.is_current() && !is_scraped);
        if let Some((name, definition)) = definition {
            let entities = demands::judge_entities(&conventions.registry, name, definition, self.resource);
            findings.extend(
                demands::judge_metric(definition, head).chain(entities).map(|verdict| self.open(verdict)),
            );
        }
        let is_for_it = |rule: &&Rule| rule.metrics.iter().any(|name| name == head.name);
        let rules = conventions.rules.attributes.iter().filter(is_for_it).collect();
        Metric { head: *head, findings, definition, labels, rules }
    }

    fn point(
        &mut self,
        list: &AttributeList<'_, '_, '_>,
        metric: &Metric<'_, 'c>,
    ) -> Option<(&'c str, &'c Definition)> {
        metric.findings.iter().for_each(|&finding| self.totals.findings[finding].count += 1);
        for rule in
            metric.rules.iter().filter(|rule| list.slots.iter().any(|slot| slot.key == rule.from.as_bytes()))
        {
            self.count(legacy(&rule.from, &[(rule, rule.to.clone())], Place::of(list), Level::Violation));
        }
        metric.definition
    }

    fn event(&mut self, list: &AttributeList<'_, '_, '_>) -> Option<(&'c str, &'c Definition)> {
        let name = list.event_name()?;
        // The name of a span event is free text, unless the registry has it.
        if list.message == Message::Event {
            self.conventions.registry.events.get(str::from_utf8(name).ok()?)?;
        }
        let judged = self.judged(Kind::Event, name, || Place::Other)?;
        self.totals.count(judged.findings);
        let (name, definition) = judged.definition.filter(|(_, definition)| definition.is_current())?;
        let entities = demands::judge_entities(&self.conventions.registry, name, definition, self.resource);
        entities.into_iter().for_each(|verdict| self.count(verdict));
        Some((name, definition))
    }

    /// Counts the attributes of the convention that the last list lacked.
    fn demand_attributes(&mut self, holder: &'c str, definition: &'c Definition) {
        let numbers = &self.conventions.numbers;
        let key = std::ptr::from_ref(definition).addr();
        let mut wanted = std::mem::take(self.sender.wanted.entry(key).or_default());
        if wanted.is_empty() {
            let want = |(name, requirement): (&'c str, _)| Wanted {
                name,
                requirement,
                number: numbers[name],
                finding: None,
            };
            wanted.extend(definition.requirements().map(want));
        }
        for Wanted { name, requirement, number, finding } in &mut wanted {
            if !self.totals.in_last_list(*number).is_some_and(|seen| seen.has_value) {
                let finding =
                    *finding.get_or_insert_with(|| self.open(demands::absent(name, *requirement, holder)));
                self.totals.findings[finding].count += 1;
            }
        }
        self.sender.wanted.insert(key, wanted);
    }

    /// `None` if the name is new, and there is no room for more.
    #[inline]
    fn judged(&mut self, kind: Kind, name: &[u8], place: impl FnOnce() -> Place) -> Option<Judged<'c>> {
        let known = self.sender.names[kind as usize].get(name).cloned();
        known.or_else(|| {
            (self.totals.bytes <= MAX_BYTES)
                .then(|| self.judge(kind, &String::from_utf8_lossy(name), place()))
        })
    }

    #[cold]
    fn judge(&mut self, kind: Kind, name: &str, place: Place) -> Judged<'c> {
        let conventions = self.conventions;
        let of = |subject| (conventions.judge(subject, name, place), conventions.definition(subject, name));
        let (verdicts, definition) = match kind {
            Kind::Attribute => of(Subject::Attribute),
            Kind::Metric => of(Subject::Metric),
            Kind::Event => of(Subject::Event),
            Kind::ScrapedMetric | Kind::SdkMetric => {
                (conventions.judge_scraped_metric(name, kind == Kind::SdkMetric), None)
            }
            Kind::SdkLabel => (conventions.judge_sdk_label(name, place), None),
        };
        let number = match (kind, definition) {
            (Kind::Attribute, Some((name, _))) => Some(conventions.numbers[name]),
            (Kind::Attribute, None) => conventions.number_before_rename(name),
            _ => None,
        };
        let (first, opened) =
            (self.totals.of_names.len(), Vec::from_iter(verdicts.into_iter().map(|it| self.open(it))));
        self.totals.of_names.extend(opened);
        let judged = Judged { findings: first..self.totals.of_names.len(), definition, number };
        self.totals.bytes += name.len() + ENTRY_BYTES;
        self.sender.names[kind as usize].insert(name.as_bytes().into(), judged.clone());
        judged
    }

    fn count(&mut self, verdict: Verdict) {
        let finding = self.open(verdict);
        self.totals.findings[finding].count += 1;
    }

    /// The index of this sender's finding with the verdict's id, name and holder. The first wording stays.
    fn open(&mut self, verdict: Verdict) -> usize {
        let Totals { findings, bytes, .. } = self.totals;
        let key = verdict.holder.iter().fold(verdict.name.clone(), |name, holder| name + " " + holder);
        let size = 2 * key.len() + verdict.message.len() + self.service.len() + ENTRY_BYTES;
        *self.sender.findings.entry(verdict.id).or_default().entry(key).or_insert_with(|| {
            *bytes += size;
            let (signal, service) = (Some(self.signal.name()), Some(self.service.to_owned()));
            findings.push(Finding {
                verdict,
                signal,
                service,
                count: 0,
                file: self.file.to_owned(),
                line: None,
            });
            findings.len() - 1
        })
    }

    /// The labels of a page's `target_info` are on the resource.
    fn is_from_sdk(&self) -> bool {
        ["telemetry_sdk_name", "telemetry.sdk.name"].iter().any(|key| self.resource.get(key).is_some())
    }
}
