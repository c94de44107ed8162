//! The attribute rules, compiled into a table of keys.
//!
//! Every key costs one look-up. The table holds the new names too, so the same look-up tells which
//! of them are taken.

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::Emit;
use super::conversions::test_for_unchanged;
use crate::otlp::ValueTest;
use crate::semconv::key_table::KeyTable;
use crate::semconv::rules::{Conversion, Rule, Rules};

/// An index into [`AttributeRules::names`].
pub type Name = usize;

#[derive(Debug)]
pub struct AttributeRules {
    pub known: KeyTable<Known>,
    pub names: Vec<String>,
    /// In order of precedence.
    pub exact: Vec<Compiled>,
    pub prefixes: Vec<Compiled>,
    /// The first bytes of the prefixes, which rule out most keys.
    initials: [bool; 256],
    /// The attribute that used to name a log record's event, while its rule is on.
    pub event_name: Option<Name>,
    pub events: HashMap<Vec<u8>, (Name, String)>,
    /// With [`Emit::Both`], the metrics that go out under two names.
    pub copies: HashMap<String, Spelling>,
    pub emit: Emit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    Old,
    New,
}

#[derive(Debug)]
pub struct Known {
    pub name: Name,
    /// Whether it is legacy on every record.
    pub is_legacy: bool,
    /// Indexes into [`AttributeRules::exact`].
    pub rules: Box<[usize]>,
}

#[derive(Debug)]
pub struct Compiled {
    pub rule: Rule,
    pub from: Name,
    pub to: Name,
    pub with: Option<Name>,
    pub and: Option<Name>,
    /// An attribute that must be there, and the value that it must have.
    pub beside: Option<(Name, Option<String>)>,
    pub unless: Box<[Name]>,
    pub is_forward: bool,
    pub has_conditions: bool,
    pub changes_value: bool,
    pub is_unchanged: Option<ValueTest>,
    pub is_in_place: bool,
}

impl AttributeRules {
    pub fn new(rules: &Rules, back: Vec<Rule>, emit: Emit) -> Self {
        let (forward, events) = (rules.attributes.iter().cloned(), rules.events.iter().cloned());
        let copies = rules.metrics.iter().filter(|_| emit == Emit::Both);
        let copies = copies.flat_map(|it| [(it.from.clone(), Spelling::Old), (it.to.clone(), Spelling::New)]);
        let mut names = IndexSet::new();
        let mut name = |name: &String| names.insert_full(name.clone()).0;
        let (mut exact, mut prefixes, mut event_name) = (Vec::new(), Vec::new(), None);
        let mut rules_of = IndexMap::<Name, (bool, Vec<usize>)>::new();
        for (rule, is_forward) in forward.map(|it| (it, true)).chain(back.into_iter().map(|it| (it, false))) {
            let compiled = Compiled::new(rule, is_forward, &mut name);
            let Compiled { rule, from, .. } = &compiled;
            if rule.prefix {
                prefixes.push(compiled);
                continue;
            }
            let (is_legacy, rules) = rules_of.entry(*from).or_default();
            *is_legacy |= is_forward && rule.metrics.is_empty() && rule.from != rule.to;
            let has_no_effect = rule.from == rule.to && (!rule.changes_value() || emit == Emit::Both);
            if rule.convert == Some(Conversion::EventName) {
                event_name = Some(*from);
            } else if !has_no_effect {
                rules.push(exact.len());
                exact.push(compiled);
            }
        }
        let events = events.map(|rule| (rule.from.clone().into(), (name(&rule.from), rule.to))).collect();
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
            copies: copies.collect(),
            emit,
        }
    }

    #[inline(always)]
    pub fn prefix_of(&self, key: &[u8]) -> Option<usize> {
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
            beside: rule.beside.as_ref().map(|beside| match beside.split_once('=') {
                Some((key, value)) => (name(&key.to_owned()), Some(value.to_owned())),
                None => (name(beside), None),
            }),
            unless: rule.unless.iter().map(name).collect(),
            is_forward,
            has_conditions: rule.depends_on_place()
                || rule.beside.is_some()
                || !(rule.metrics.is_empty() && rule.except_metrics.is_empty() && rule.unless.is_empty()),
            changes_value: rule.changes_value(),
            is_unchanged: test_for_unchanged(&rule),
            is_in_place: rule.is_in_place(),
            rule,
        }
    }
}
