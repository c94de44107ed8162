//! Applies the attribute rules to one list of attributes after another.
//!
//! Every key costs one look-up. The table holds the new names too, so the same look-up tells which
//! of them are taken.

use std::borrow::Cow;
use std::mem;

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::Emit;
use super::conversions::{Converted, Input, convert, is_unchanged, separator_of};
use crate::otlp::schema::Message;
use crate::otlp::{AttributeList, Edit, NewValue, Resource, ValueRef};
use crate::semconv::key_table::KeyTable;
use crate::semconv::rules::{Conversion, Place, Rule};

/// An index into [`AttributeRules::names`].
type Name = usize;

#[derive(Debug)]
pub struct AttributeRules {
    known: KeyTable<Known>,
    names: Vec<String>,
    /// In order of precedence.
    exact: Vec<Compiled>,
    prefixes: Vec<Compiled>,
    /// The first bytes of the prefixes, which rule out most keys.
    initials: [bool; 256],
    /// The attribute that used to name a log record's event, while its rule is on.
    event_name: Option<Name>,
    events: HashMap<Vec<u8>, (Name, String)>,
    emit: Emit,
}

#[derive(Debug)]
struct Known {
    name: Name,
    /// Whether it is legacy on every record.
    is_legacy: bool,
    /// Indexes into [`AttributeRules::exact`].
    rules: Box<[usize]>,
}

#[derive(Debug)]
struct Compiled {
    rule: Rule,
    from: Name,
    to: Name,
    with: Option<Name>,
    and: Option<Name>,
    beside: Option<Name>,
    unless: Box<[Name]>,
    is_forward: bool,
    has_conditions: bool,
    changes_value: bool,
    is_in_place: bool,
}

impl AttributeRules {
    pub fn new(forward: Vec<Rule>, back: Vec<Rule>, events: Vec<Rule>, emit: Emit) -> Self {
        let mut names = IndexSet::new();
        let mut name = |name: &String| names.insert_full(name.clone()).0;
        let (mut exact, mut prefixes, mut event_name) = (Vec::new(), Vec::new(), None);
        let mut rules_of = IndexMap::<Name, (bool, Vec<usize>)>::new();
        for (rule, is_forward) in
            forward.into_iter().map(|it| (it, true)).chain(back.into_iter().map(|it| (it, false)))
        {
            let compiled = Compiled::new(rule, is_forward, &mut name);
            let Compiled { rule, from, .. } = &compiled;
            if rule.prefix {
                prefixes.push(compiled);
                continue;
            }
            let (is_legacy, rules) = rules_of.entry(*from).or_default();
            *is_legacy |= is_forward && rule.metrics.is_empty() && rule.from != rule.to;
            let has_no_effect = rule.from == rule.to && !rule.changes_value();
            if rule.convert == Some(Conversion::EventName) {
                event_name = Some(*from);
            } else if !(has_no_effect || compiled.is_in_place && emit == Emit::Both) {
                rules.push(exact.len());
                exact.push(compiled);
            }
        }
        let events =
            events.into_iter().map(|rule| (rule.from.clone().into(), (name(&rule.from), rule.to))).collect();
        let known = names.iter().enumerate().map(|(name, key)| {
            let (is_legacy, rules) = rules_of.swap_remove(&name).unwrap_or_default();
            (key.clone(), Known { name, is_legacy, rules: rules.into() })
        });
        Self {
            known: KeyTable::new(known.collect()),
            names: Vec::from_iter(names),
            initials: std::array::from_fn(|byte| {
                prefixes.iter().any(|prefix| prefix.rule.from.bytes().next() == Some(byte as u8))
            }),
            exact,
            prefixes,
            event_name,
            events,
            emit,
        }
    }

    #[inline(always)]
    fn prefix_of(&self, key: &[u8]) -> Option<usize> {
        if !self.initials[usize::from(*key.first()?)] {
            return None;
        }
        let fits = |from: &str| key.get(from.len()) == Some(&b'.') && key.starts_with(from.as_bytes());
        self.prefixes.iter().position(|prefix| fits(&prefix.rule.from))
    }
}

impl Compiled {
    fn new(rule: Rule, is_forward: bool, name: &mut impl FnMut(&String) -> Name) -> Self {
        Self {
            from: name(&rule.from),
            to: name(&rule.to),
            with: rule.with.as_ref().map(&mut *name),
            and: rule.and.as_ref().map(&mut *name),
            beside: rule.beside.as_ref().map(&mut *name),
            unless: rule.unless.iter().map(name).collect(),
            is_forward,
            has_conditions: rule.depends_on_place()
                || rule.beside.is_some()
                || !(rule.metrics.is_empty() && rule.unless.is_empty()),
            changes_value: rule.changes_value(),
            is_in_place: rule.is_in_place(),
            rule,
        }
    }
}

/// The state of one walk, kept from list to list so that none of them allocates.
pub struct Pass<'r> {
    rules: &'r AttributeRules,
    /// Counts the lists, so that [`Sighting`]s need not be cleared between them.
    list: u32,
    sightings: Vec<Sighting>,
    /// The names whose `arrivals` are not 0.
    arrived: Vec<Name>,
    /// Pairs of rule and slot.
    hits: Vec<(usize, usize)>,
    prefix_hits: Vec<(usize, usize)>,
    place: Option<Place>,
    separator: &'static str,
    scratch: String,
}

#[derive(Clone, Copy, Default)]
struct Sighting {
    /// The last list that had the name.
    list: u32,
    /// Where it came in that list; `None` if a rule added it.
    slot: Option<u32>,
    arrivals: u32,
}

impl<'r> Pass<'r> {
    pub fn new(rules: &'r AttributeRules) -> Self {
        Self {
            rules,
            list: 0,
            sightings: vec![Sighting::default(); rules.names.len()],
            arrived: Vec::new(),
            hits: Vec::new(),
            prefix_hits: Vec::new(),
            place: None,
            separator: "",
            scratch: String::new(),
        }
    }

    pub fn begin(&mut self, resource: &Resource) {
        self.separator = separator_of(resource.text("telemetry.sdk.language"));
    }

    /// The legacy names that have come since the last call, with how often.
    pub fn take_arrivals(&mut self) -> impl Iterator<Item = (&'r str, usize)> {
        let names = &self.rules.names;
        self.arrived
            .drain(..)
            .map(|name| (&*names[name], mem::take(&mut self.sightings[name].arrivals) as usize))
    }

    #[inline]
    pub fn edit(&mut self, list: &mut AttributeList<'_, '_, 'r>) {
        let rules = self.rules;
        self.list += 1;
        self.place = None;
        self.hits.clear();
        for (slot, key) in list.slots.iter().map(|slot| slot.key).enumerate() {
            let Some(known) = rules.known.get(key) else {
                if let Some(prefix) = rules.prefix_of(key) {
                    self.prefix_hits.push((prefix, slot));
                }
                continue;
            };
            let sighting = &mut self.sightings[known.name];
            (sighting.list, sighting.slot) = (self.list, Some(slot as u32));
            if known.is_legacy {
                self.count(known.name);
            }
            known.rules.iter().for_each(|&rule| self.hits.push((rule, slot)));
        }
        if !self.hits.is_sorted() {
            self.hits.sort_unstable();
        }
        for index in 0..self.hits.len() {
            let (rule, slot) = self.hits[index];
            self.apply(&rules.exact[rule], slot, list);
        }
        if !self.prefix_hits.is_empty() {
            self.rename_prefixes(list);
        }
        if matches!(list.message, Message::LogRecord | Message::Event) {
            self.name_event(list);
        }
    }

    #[inline(always)]
    fn apply(&mut self, compiled: &'r Compiled, slot: usize, list: &mut AttributeList<'_, '_, 'r>) {
        if compiled.has_conditions && !self.admits(compiled, list) {
            return;
        }
        let is_as_it_is = !compiled.changes_value || is_unchanged(&compiled.rule, list.value(slot));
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
            if !list.metric.is_some_and(|metric| rule.metrics.iter().any(|name| name == metric.name)) {
                return false;
            }
            if *is_forward {
                self.count(*from);
            }
        }
        (!rule.depends_on_place() || rule.is_for(self.place(list)))
            && unless.iter().all(|&name| self.slot_of(name).is_none())
            && beside.is_none_or(|name| self.slot_of(name).is_some())
    }

    /// Gives the value in `slot` its new key.
    #[inline(always)]
    fn carry_over(&mut self, compiled: &'r Compiled, slot: usize, list: &mut AttributeList<'_, '_, 'r>) {
        if !self.claim(compiled.to) {
            self.retire(slot, list);
        } else if self.rules.emit == Emit::Both || matches!(list.slots[slot].edit, Edit::Rename(_)) {
            list.copy(slot, &compiled.rule.to);
        } else {
            list.slots[slot].edit = Edit::Rename(&compiled.rule.to);
        }
    }

    #[inline(never)]
    fn convert(&mut self, compiled: &'r Compiled, slot: usize, list: &mut AttributeList<'_, '_, 'r>) {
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
                let replaced = self.slot_of(compiled.to).filter(|_| compiled.is_in_place);
                if let Some(replaced) = replaced {
                    list.slots[replaced].edit = Edit::Remove;
                    self.sightings[compiled.to].slot = None;
                }
                let is_taken = replaced.is_some() || self.claim(compiled.to);
                if is_taken {
                    list.add(&rule.to, value);
                }
                // A port is worth having even where another attribute gave the address.
                if let Some((and, second)) = compiled.and.zip(second)
                    && (is_taken || rule.convert == Some(Conversion::HostPort))
                    && self.claim(and)
                {
                    list.add(&self.rules.names[and], second);
                }
                self.retire(slot, list);
            }
        }
        self.scratch = scratch;
    }

    #[inline(never)]
    fn rename_prefixes(&mut self, list: &mut AttributeList<'_, '_, 'r>) {
        let mut taken: HashSet<_> = list.slots.iter().map(|slot| Cow::Borrowed(slot.key)).collect();
        self.prefix_hits.sort_unstable();
        for index in 0..self.prefix_hits.len() {
            let (prefix, slot) = self.prefix_hits[index];
            let Compiled { rule, from, is_forward, .. } = &self.rules.prefixes[prefix];
            let Some(key) = rule.successor(&String::from_utf8_lossy(list.slots[slot].key)) else { continue };
            let is_free = match self.rules.known.get(key.as_bytes()) {
                Some(known) => self.claim(known.name),
                None => taken.insert(Cow::Owned(key.clone().into())),
            };
            if is_free {
                list.copy(slot, &key);
            }
            if *is_forward {
                self.count(*from);
            }
            self.retire(slot, list);
        }
        self.prefix_hits.clear();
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
                self.retire(slot, list);
            }
            (None, Some((attribute, own))) if rules.emit == Emit::Both => {
                list.add(&rules.names[attribute], NewValue::Text(&String::from_utf8_lossy(own)));
            }
            _ => {}
        }
        if let Some((legacy, successor)) = name.and_then(|name| rules.events.get(name)) {
            self.count(*legacy);
            name = if rules.emit == Emit::New { Some(successor.as_bytes()) } else { name };
        }
        name.filter(|_| name != own).into_iter().for_each(|name| list.set_event_name(name));
    }

    /// Takes the name for a new attribute, unless the list has it.
    #[inline(always)]
    fn claim(&mut self, name: Name) -> bool {
        let sighting = &mut self.sightings[name];
        let is_free = sighting.list != self.list;
        if is_free {
            (sighting.list, sighting.slot) = (self.list, None);
        }
        is_free
    }

    /// Removes a legacy attribute that has served its purpose.
    fn retire(&self, slot: usize, list: &mut AttributeList<'_, '_, 'r>) {
        if self.rules.emit == Emit::New && list.slots[slot].edit == Edit::Keep {
            list.slots[slot].edit = Edit::Remove;
        }
    }

    fn slot_of(&self, name: Name) -> Option<usize> {
        let Sighting { list, slot, .. } = self.sightings[name];
        slot.filter(|_| list == self.list).map(|slot| slot as usize)
    }

    fn place(&mut self, list: &AttributeList<'_, '_, '_>) -> Place {
        *self.place.get_or_insert_with(|| Place::of(list))
    }

    #[inline(always)]
    fn count(&mut self, name: Name) {
        let arrivals = &mut self.sightings[name].arrivals;
        if *arrivals == 0 {
            self.arrived.push(name);
        }
        *arrivals += 1;
    }
}
