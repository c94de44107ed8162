//! Applies the attribute rules to one list of attributes after another.

use std::borrow::Cow;
use std::mem;

use foldhash::HashMap;

use super::Emit;
use super::attributes::{AttributeRules, Compiled, Known, Name, Spelling};
use super::conversions::{Converted, Input, convert, separator_of};
use super::tally::{Findings, Tally};
use crate::otlp::schema::Message;
use crate::otlp::{AttributeList, Casebook, Edit, Editor, NewValue, Resource, Signal, ValueRef};
use crate::semconv::rules::{Conversion, Place};

pub struct Pass<'r> {
    rules: &'r AttributeRules,
    state: &'r mut State,
    signal: Signal,
    place: Option<Place>,
    separator: &'static str,
    keeps_old_keys: bool,
    /// It grows as large as a value, so it ends with its request.
    scratch: String,
}

/// What is kept from list to list and from request to request: buffers, and the precedents.
#[derive(Debug)]
pub struct State {
    /// Counts the lists, so that [`Sighting`]s need not be cleared between them.
    list: u64,
    sightings: Vec<Sighting>,
    /// Pairs of rule and slot.
    hits: Vec<(usize, usize)>,
    prefix_hits: Vec<(usize, usize)>,
    findings: Findings,
    tally: Tally,
    casebook: Casebook<Findings>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Sighting {
    /// The last list that had the name.
    list: u64,
    source: Source,
}

/// Where the value of a name is in a list.
#[derive(Clone, Copy, Debug, Default)]
enum Source {
    Came(u32),
    /// The slot has a legacy key.
    Moved(u32),
    #[default]
    Converted,
}

impl State {
    pub fn new(rules: &AttributeRules) -> Self {
        Self {
            list: 0,
            sightings: vec![Sighting::default(); rules.names.len()],
            hits: Vec::new(),
            prefix_hits: Vec::new(),
            findings: Findings::default(),
            tally: Tally::new(rules.names.len()),
            casebook: Casebook::new(),
        }
    }
}

impl<'r> Pass<'r> {
    /// `state` must have been made for these rules.
    pub fn new(rules: &'r AttributeRules, state: &'r mut State, signal: Signal) -> Self {
        state.casebook.renew_patience();
        Self {
            rules,
            state,
            signal,
            place: None,
            separator: "",
            keeps_old_keys: rules.emit == Emit::Both,
            scratch: String::new(),
        }
    }

    pub fn begin(&mut self, resource: &Resource) {
        self.separator = separator_of(resource.text("telemetry.sdk.language"));
    }

    /// Whether the lists that follow keep their legacy keys even with [`Emit::New`].
    pub fn keep_old_keys(&mut self, keep: bool) {
        self.keeps_old_keys = keep || self.rules.emit == Emit::Both;
    }

    /// With the records that followed a precedent.
    pub fn tally(&mut self) -> &mut Tally {
        let State { casebook, tally, .. } = self.state;
        casebook.report(|findings, followers| tally.add(findings, followers));
        tally
    }

    #[inline]
    pub fn judge(&mut self, list: &mut AttributeList<'_, '_, 'r>) {
        let rules = self.rules;
        self.state.list += 1;
        self.place = None;
        self.state.hits.clear();
        self.state.findings.clear();
        for (slot, key) in list.slots.iter().map(|slot| slot.key).enumerate() {
            let Some(known) = rules.known.get(key) else {
                if let Some(prefix) = rules.prefix_of(key) {
                    self.state.prefix_hits.push((prefix, slot));
                }
                continue;
            };
            let sighting = &mut self.state.sightings[known.name];
            (sighting.list, sighting.source) = (self.state.list, Source::Came(slot as u32));
            self.trace(known.name, known.name);
            if known.is_legacy {
                self.state.findings.legacy.push(known.name);
            }
            known.rules.iter().for_each(|&rule| self.state.hits.push((rule, slot)));
        }
        if !self.state.hits.is_sorted() {
            self.state.hits.sort_unstable();
        }
        for index in 0..self.state.hits.len() {
            let (rule, slot) = self.state.hits[index];
            self.apply(&rules.exact[rule], slot, list);
        }
        if !self.state.prefix_hits.is_empty() {
            self.rename_prefixes(list);
        }
        if matches!(list.message, Message::LogRecord | Message::Event) {
            self.name_event(list);
        }
        self.state.tally.add(&self.state.findings, 1);
    }

    #[inline(always)]
    fn apply(&mut self, compiled: &'r Compiled, slot: usize, list: &mut AttributeList<'_, '_, 'r>) {
        if compiled.has_conditions && !self.admits(compiled, list) {
            return;
        }
        let is_as_it_is =
            !compiled.changes_value || compiled.is_unchanged.is_some_and(|test| list.passes(slot, test));
        if is_as_it_is {
            self.carry_over(compiled, slot, list);
        } else {
            self.convert(compiled, slot, list);
        }
    }

    fn admits(
        &mut self,
        Compiled { rule, from, unless, beside, is_forward, .. }: &Compiled,
        list: &AttributeList<'_, '_, '_>,
    ) -> bool {
        if !rule.metrics.is_empty() {
            if !list.metric().is_some_and(|metric| rule.metrics.iter().any(|name| name == metric.name)) {
                return false;
            }
            if *is_forward {
                self.state.findings.legacy.push(*from);
            }
        }
        let is_beside = |(name, value): &(Name, Option<String>)| {
            self.slot_of(*name)
                .is_some_and(|slot| value.is_none() || list.value(slot).text() == value.as_deref())
        };
        // The place comes last, since finding it walks the record.
        unless.iter().all(|&name| self.slot_of(name).is_none())
            && beside.as_ref().is_none_or(is_beside)
            && !rule.except_metrics.iter().any(|name| list.metric().is_some_and(|metric| name == metric.name))
            && (!rule.depends_on_place() || rule.is_for(self.place(list)))
    }

    /// Gives the value in `slot` its new key.
    #[inline(always)]
    fn carry_over(&mut self, compiled: &'r Compiled, slot: usize, list: &mut AttributeList<'_, '_, 'r>) {
        self.trace(compiled.to, compiled.from);
        if !self.claim(compiled.to, Source::Moved(slot as u32)) {
            self.give_way(slot, &compiled.rule.to, self.holder(compiled.to), list);
        } else if self.keeps_old_keys || matches!(list.slots[slot].edit, Edit::Rename(_)) {
            list.copy(slot, &compiled.rule.to);
        } else {
            list.slots[slot].edit = Edit::Rename(&compiled.rule.to);
        }
    }

    /// Retires an attribute whose new `key` belongs to `holder`.
    #[inline(never)]
    fn give_way(
        &mut self,
        slot: usize,
        key: &str,
        holder: Option<usize>,
        list: &mut AttributeList<'_, '_, 'r>,
    ) {
        self.state.findings.has_lost = true;
        let agrees = |holder: usize| {
            let value = list.value(holder);
            matches!(value, ValueRef::Text(_) | ValueRef::Int(_)) && value == list.value(slot)
        };
        if !self.keeps_rivals(key, list) || holder.is_none_or(agrees) {
            self.retire(slot, list);
        }
    }

    /// A resource keeps an old key that may disagree with the new `key`, since that may be all that tells it
    /// from another. A key whose values are renamed too is nothing to compare with.
    fn keeps_rivals(&self, key: &str, list: &AttributeList<'_, '_, 'r>) -> bool {
        let will_change = |known: &Known| known.rules.iter().any(|&it| self.rules.exact[it].to == known.name);
        list.message == Message::Resource && !self.rules.known.get(key.as_bytes()).is_some_and(will_change)
    }

    #[inline(never)]
    fn convert(&mut self, compiled: &'r Compiled, slot: usize, list: &mut AttributeList<'_, '_, 'r>) {
        // A key has room for one value, but each copy of a metric has the key.
        if compiled.is_in_place && self.rules.emit == Emit::Both && self.spelling(list) != Some(Spelling::New)
        {
            return;
        }
        let (rule, mut scratch) = (&compiled.rule, mem::take(&mut self.scratch));
        let input = Input {
            value: list.value(slot),
            with: compiled.with.and_then(|name| list.value(self.slot_of(name)?).text()),
            separator: self.separator,
            is_span: list.message == Message::Span,
        };
        match convert(rule, input, &mut scratch) {
            Converted::Unfit => {}
            Converted::Same => self.carry_over(compiled, slot, list),
            Converted::Into(value, second) => {
                self.state.findings.has_lost = true;
                let holder = self.holder(compiled.to);
                let agrees = holder.is_some_and(|holder| is_same(value, list.value(holder)));
                if compiled.is_in_place && !agrees {
                    self.vacate(compiled.to, list);
                }
                let is_taken = self.claim(compiled.to, Source::Converted);
                if is_taken {
                    list.add(&rule.to, value);
                }
                // The second value belongs to the first, except that a server's name and host share a port.
                let is_port = rule.convert == Some(Conversion::HostPort) && holder.is_none();
                if let Some((and, second)) = compiled.and.zip(second)
                    && (is_taken || agrees || is_port)
                {
                    if and == compiled.from && self.spelling(list) == Some(Spelling::Old) {
                        self.vacate(and, list);
                    }
                    if self.claim(and, Source::Converted) {
                        list.add(&self.rules.names[and], second);
                    }
                }
                let is_rival = !(is_taken || agrees) && holder.is_some() && self.keeps_rivals(&rule.to, list);
                if !is_rival && compiled.from != compiled.to {
                    self.retire(slot, list);
                }
            }
        }
        self.scratch = scratch;
    }

    #[inline(never)]
    fn rename_prefixes(&mut self, list: &mut AttributeList<'_, '_, 'r>) {
        let mut taken: HashMap<_, _> =
            list.slots.iter().map(|slot| Cow::Borrowed(slot.key)).zip(0..).collect();
        self.state.prefix_hits.sort_unstable();
        for index in 0..self.state.prefix_hits.len() {
            let (prefix, slot) = self.state.prefix_hits[index];
            let Compiled { rule, from, is_forward, .. } = &self.rules.prefixes[prefix];
            let Some(key) = rule.successor(&String::from_utf8_lossy(list.slots[slot].key)) else { continue };
            let ending = &list.slots[slot].key[rule.from.len()..];
            if rule.unless.iter().any(|old| taken.contains_key([old.as_bytes(), ending].concat().as_slice()))
            {
                continue;
            }
            let (is_free, holder) = match self.rules.known.get(key.as_bytes()) {
                Some(known) => (self.claim(known.name, Source::Moved(slot as u32)), self.holder(known.name)),
                None => {
                    let holder = *taken.entry(Cow::Owned(key.clone().into())).or_insert(slot);
                    (holder == slot, Some(holder))
                }
            };
            if is_free {
                list.copy(slot, &key);
            }
            if *is_forward {
                self.state.findings.legacy.push(*from);
            }
            self.give_way(slot, &key, holder.filter(|_| !is_free), list);
        }
        self.state.prefix_hits.clear();
    }

    /// An event has room for one name only, so with [`Emit::Both`] it keeps the one that it has.
    fn name_event(&mut self, list: &mut AttributeList<'_, '_, 'r>) {
        let rules = self.rules;
        let attribute = rules.event_name.filter(|_| list.message == Message::LogRecord);
        let slot = attribute.and_then(|name| self.slot_of(name));
        if slot.is_none() && rules.events.is_empty() && rules.emit == Emit::New {
            return;
        }
        let (own, mut name) = (list.event_name(), list.event_name());
        match (slot.map(|slot| (slot, list.value(slot))), attribute.zip(own)) {
            (Some((slot, ValueRef::Text(text))), _) => {
                name = name.or(Some(text)).filter(|name| !name.is_empty());
                let successor = own.and_then(|own| rules.events.get(own)).map(|(_, it)| it.as_bytes());
                if own.is_none_or(|own| own == text) || successor == Some(text) {
                    self.retire(slot, list);
                }
            }
            (None, Some((attribute, own))) if rules.emit == Emit::Both => {
                list.add(&rules.names[attribute], NewValue::Text(&String::from_utf8_lossy(own)));
            }
            _ => {}
        }
        if let Some((legacy, successor)) = name.and_then(|name| rules.events.get(name)) {
            self.state.findings.legacy.push(*legacy);
            name = if rules.emit == Emit::New { Some(successor.as_bytes()) } else { name };
        }
        name.filter(|_| name != own).into_iter().for_each(|name| list.set_event_name(name));
    }

    /// Notes that `name` has a value that came under `origin`, which matters only where there are series.
    #[inline(always)]
    fn trace(&mut self, name: Name, origin: Name) {
        if self.signal == Signal::Metrics {
            self.state.findings.origins.push((name, origin));
        }
    }

    /// Takes the name for a new attribute, unless the list has it.
    #[inline(always)]
    fn claim(&mut self, name: Name, source: Source) -> bool {
        let sighting = &mut self.state.sightings[name];
        let is_free = sighting.list != self.state.list;
        if is_free {
            (sighting.list, sighting.source) = (self.state.list, source);
        }
        is_free
    }

    /// Removes the attribute that came under this name, to make room for another value.
    fn vacate(&mut self, name: Name, list: &mut AttributeList<'_, '_, 'r>) {
        if let Some(slot) = self.slot_of(name) {
            list.slots[slot].edit = Edit::Remove;
            self.state.sightings[name].list = 0;
        }
    }

    /// Removes a legacy attribute that has served its purpose.
    fn retire(&self, slot: usize, list: &mut AttributeList<'_, '_, 'r>) {
        if !self.keeps_old_keys && list.slots[slot].edit == Edit::Keep {
            list.slots[slot].edit = Edit::Remove;
        }
    }

    fn slot_of(&self, name: Name) -> Option<usize> {
        match self.state.sightings[name] {
            Sighting { list, source: Source::Came(slot), .. } if list == self.state.list => {
                Some(slot as usize)
            }
            _ => None,
        }
    }

    /// The slot with the value that this name will have.
    fn holder(&self, name: Name) -> Option<usize> {
        match self.state.sightings[name] {
            Sighting { list, source: Source::Came(slot) | Source::Moved(slot), .. }
                if list == self.state.list =>
            {
                Some(slot as usize)
            }
            _ => None,
        }
    }

    fn spelling(&self, list: &AttributeList<'_, '_, '_>) -> Option<Spelling> {
        self.rules.copies.get(list.metric()?.name).copied()
    }

    fn place(&mut self, list: &AttributeList<'_, '_, '_>) -> Place {
        *self.place.get_or_insert_with(|| Place::of(list))
    }
}

impl<'a, 'r> Editor<'a, 'r> for Pass<'r> {
    type Notes = Findings;

    #[inline]
    fn edit(&mut self, list: &mut AttributeList<'_, 'a, 'r>) {
        self.judge(list);
        let State { casebook, findings, tally, .. } = self.state;
        casebook.offer(list, findings, |findings, followers| tally.add(findings, followers));
    }

    #[inline(always)]
    fn casebook(&mut self) -> Option<&mut Casebook<Findings>> {
        Some(&mut self.state.casebook)
    }
}

fn is_same(new: NewValue<'_>, value: ValueRef<'_>) -> bool {
    match new {
        NewValue::Text(text) => value == ValueRef::Text(text.as_bytes()),
        NewValue::Int(number) => value == ValueRef::Int(number),
        NewValue::ListOfOne(text) => value.items().eq([ValueRef::Text(text.as_bytes())]),
    }
}
