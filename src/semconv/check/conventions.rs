//! Judges a name by itself: whether it exists, is current and is well formed.

use std::path::PathBuf;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::finding::Level::{Improvement, Information, Violation};
use super::finding::{Level, Verdict};
use super::spelling::{Spellings, underscored};
use crate::semconv::registry::{Definition, Deprecation, Registry, Subject, namespaces};
use crate::semconv::rules::{Conversion, Place, Rule, Rules};

/// Shorter names outside the conventions are too often one letter from one of theirs by chance.
const MIN_TYPO_LEN: usize = 12;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recognition {
    spans: Vec<SpanShape>,
    shared_namespaces: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SpanShape {
    any_of: Vec<String>,
    client: Option<String>,
    server: Option<String>,
}

/// A [`SpanShape`] with its names looked up.
struct SpanConventions {
    any_of: Vec<usize>,
    client: Option<(String, Definition)>,
    server: Option<(String, Definition)>,
}

pub struct Conventions {
    pub(super) registry: Registry,
    pub(super) rules: Rules,
    /// Their new names belong to a release after the registry's.
    ahead: Rules,
    spellings: Spellings,
    /// Numbers the registry's attributes.
    pub(super) numbers: HashMap<String, usize>,
    spans: Vec<SpanConventions>,
    namespaces: HashSet<String>,
    /// The first words under which only the registry may name things.
    reserved: HashSet<String>,
    /// Whether every name must be in the registry.
    is_strict: bool,
}

impl Conventions {
    pub fn load(registries: &[PathBuf], is_strict: bool) -> Result<Self> {
        let Recognition { spans, shared_namespaces } =
            serde_saphyr::from_str(include_str!("../../../conformance/recognition.yaml"))?;
        let registry = Registry::built_in().with(registries)?;
        let numbers: HashMap<_, _> = registry.attributes.keys().cloned().zip(0..).collect();
        let defined =
            |id: Option<String>| id.and_then(|id| Some((id.clone(), registry.spans.get(&id)?.clone())));
        let looked_up = |SpanShape { any_of, client, server }| SpanConventions {
            any_of: any_of.iter().filter_map(|name| numbers.get(name).copied()).collect(),
            client: defined(client),
            server: defined(server),
        };
        let current = || {
            let all = registry.attributes.iter().chain(&registry.metrics).chain(&registry.events);
            all.filter(|(_, definition)| definition.is_current())
        };
        // Where names have moved to another registry, that one has since added more.
        let own = current().filter(|(_, definition)| definition.deprecated.is_none());
        let roots = own.filter_map(|(name, _)| namespaces(name).last().map(str::to_owned));
        let rules = Rules::latest(&registry);
        Ok(Self {
            spans: spans.into_iter().map(looked_up).collect(),
            namespaces: current().flat_map(|(name, _)| namespaces(name)).map(str::to_owned).collect(),
            reserved: roots.filter(|root| !shared_namespaces.contains(root)).collect(),
            spellings: Spellings::new(&rules),
            ahead: Rules::newest(&registry),
            numbers,
            rules,
            registry,
            is_strict,
        })
    }

    /// The registry has bare keys such as `state`, which are its own only on certain metrics.
    pub(super) fn definition(&self, subject: Subject, name: &str) -> Option<(&str, &Definition)> {
        if subject != Subject::Attribute {
            return self
                .registry
                .definitions(subject)
                .get_key_value(name)
                .map(|(name, it)| (name.as_str(), it));
        }
        let mut rules = self.rules.attributes.iter().filter(|rule| rule.from == name).peekable();
        let is_confined = rules.peek().is_some() && rules.all(|rule| !rule.metrics.is_empty());
        self.registry.attribute(name).filter(|(_, definition)| definition.is_current() || !is_confined)
    }

    /// The convention of a span, told from which attributes it `has`.
    pub(super) fn span(
        &self,
        has: impl Fn(usize) -> bool,
        place: impl FnOnce() -> Place,
    ) -> Option<(&str, &Definition)> {
        let shape = self.spans.iter().find(|shape| shape.any_of.iter().any(|&number| has(number)))?;
        let (id, definition) = match place() {
            Place::ClientSpan => shape.client.as_ref(),
            Place::ServerSpan => shape.server.as_ref(),
            _ => None,
        }?;
        Some((id, definition))
    }

    pub(super) fn judge(&self, subject: Subject, name: &str, place: Place) -> Vec<Verdict> {
        let rules =
            self.rules.of(subject).iter().filter(|rule| rule.metrics.is_empty() && rule.from != rule.to);
        let rules: Vec<_> = rules.filter(|rule| rule.successor(name).is_some()).collect();
        if let Some(rule) = rules.iter().find(|rule| rule.is_for(place)).or(rules.first()) {
            return vec![legacy(name, rule, rule.successor(name), Violation)];
        }
        match self.definition(subject, name) {
            Some((defined_as, definition)) => judge_known(name, defined_as, definition),
            None => self.judge_unknown(subject, name),
        }
    }

    /// A Prometheus name follows other conventions, unless an OpenTelemetry SDK wrote it.
    pub(super) fn judge_scraped_metric(&self, name: &str, is_from_sdk: bool) -> Vec<Verdict> {
        match self.spellings.metric(name) {
            Some(used) => {
                // Prometheus's own rules ask for seconds.
                let is_certain = is_from_sdk || used.states_unit && used.unit == Some("ms");
                vec![legacy(
                    name,
                    used.rule,
                    Some(used.replacement),
                    if is_certain { Violation } else { Improvement },
                )]
            }
            None if self.is_strict => self.judge_unknown(Subject::Metric, name),
            None => Vec::new(),
        }
    }

    pub(super) fn judge_sdk_label(&self, name: &str, place: Place) -> Vec<Verdict> {
        let mut rules =
            self.spellings.attribute(name).filter(|(rule, _)| rule.metrics.is_empty() && rule.is_for(place));
        Vec::from_iter(rules.next().map(|(rule, new)| legacy(name, rule, Some(new), Violation)))
    }

    fn judge_unknown(&self, subject: Subject, name: &str) -> Vec<Verdict> {
        let leads_here = |rule: &Rule| {
            let fits = |rest: &str| if rule.prefix { rest.starts_with('.') } else { rest.is_empty() };
            rule.convert != Some(Conversion::EventName) && name.strip_prefix(&rule.to).is_some_and(fits)
        };
        if self.ahead.of(subject).iter().any(leads_here) {
            let message =
                format!("`{name}` is newer than release {}; check it with --registry", self.registry.release);
            return vec![Verdict::new("newer_than_registry", Information, name, message)];
        }
        let is_reserved = namespaces(name).last().is_some_and(|root| self.reserved.contains(root));
        let meant = self.likely_meant(subject, name, is_reserved);
        let must_be_known = self.is_strict || is_reserved || meant.is_some() && name.contains('.');
        let mut verdicts = Vec::new();
        let mut find = |id, level, problem: &str| {
            let guess = meant.filter(|_| verdicts.is_empty());
            let hint = guess.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
            let verdict = Verdict::new(id, level, name, format!("`{name}` {problem}{hint}"));
            verdicts.push(verdict.replaced_by(guess.map(str::to_owned)));
        };
        if must_be_known {
            let id = match subject {
                Subject::Attribute => "missing_attribute",
                Subject::Metric => "missing_metric",
                Subject::Event => "missing_event",
            };
            find(id, Violation, "is not in the registry");
        }
        if subject == Subject::Attribute {
            let is_attribute =
                |name: &&str| self.registry.attributes.get(*name).is_some_and(Definition::is_current);
            if !name.contains('.') {
                find("missing_namespace", Improvement, "has no namespace");
            } else if let Some(taken) = namespaces(name).find(is_attribute) {
                let level = if must_be_known { Violation } else { Improvement };
                find("illegal_namespace", level, &format!("uses the attribute `{taken}` as a namespace"));
            } else if let Some(namespace) = namespaces(name).find(|name| self.namespaces.contains(*name)) {
                find("extends_namespace", Information, &format!("extends the namespace `{namespace}`"));
            }
        }
        if !is_well_formed(name) {
            let level = if must_be_known { Violation } else { Improvement };
            find("invalid_format", level, "is not lower-case words joined by `.` and `_`");
        }
        verdicts
    }

    /// The known name that differs only in case and separators, or else by a slip of the keyboard.
    fn likely_meant(&self, subject: Subject, name: &str, is_reserved: bool) -> Option<&str> {
        let plain = underscored(&name.to_lowercase()).replace('-', "_");
        let slips = |known: &str| {
            let allowed =
                if is_reserved { 2 } else { usize::from(known.len() >= MIN_TYPO_LEN && name.contains('.')) };
            if known.len().abs_diff(plain.len()) > allowed || !known.contains('.') {
                return None;
            }
            Some(strsim::osa_distance(&underscored(known), &plain)).filter(|&slips| slips <= allowed)
        };
        let known = self.registry.definitions(subject).iter().filter(|(_, definition)| !definition.template);
        // Two slips leave one end alone, as a rule, and that spares most comparisons.
        let (head, tail) = (plain.as_bytes().first_chunk::<2>(), plain.as_bytes().last_chunk::<2>());
        let known =
            known.filter(|(it, _)| it.as_bytes().first_chunk() == head || it.as_bytes().last_chunk() == tail);
        let (_, _, nearest) =
            known.filter_map(|(it, definition)| Some((slips(it)?, !definition.is_current(), it))).min()?;
        let renamed =
            self.rules.of(subject).iter().find(|rule| rule.from == *nearest && rule.metrics.is_empty());
        Some(renamed.map_or(nearest, |rule| &rule.to).as_str()).filter(|&meant| meant != name)
    }
}

fn judge_known(name: &str, defined_as: &str, definition: &Definition) -> Vec<Verdict> {
    let successor = match &definition.deprecated {
        None | Some(Deprecation::Moved) => {
            let unstable = (!definition.is_stable()).then(|| {
                Verdict::new("not_stable", Improvement, name, format!("`{name}` is not stable yet"))
            });
            let templated = definition.template.then(|| {
                Verdict::new(
                    "template_attribute",
                    Information,
                    name,
                    format!("`{name}` fills in `{defined_as}`"),
                )
            });
            return unstable.into_iter().chain(templated).collect();
        }
        Some(Deprecation::Removed) => None,
        Some(Deprecation::RenamedTo(new) | Deprecation::ReplacedBy(new)) => {
            Some(format!("{new}{}", &name[defined_as.len()..]))
        }
    };
    let advice =
        successor.as_ref().map_or(", with no direct successor".to_owned(), |new| format!("; use `{new}`"));
    vec![
        Verdict::new("deprecated", Violation, name, format!("`{name}` is deprecated{advice}"))
            .replaced_by(successor),
    ]
}

pub fn legacy(name: &str, rule: &Rule, successor: Option<String>, level: Level) -> Verdict {
    let new = successor.as_deref().unwrap_or(&rule.to);
    let message =
        format!("`{name}` is deprecated; use `{new}`{}", what_else_changes(rule, rule.was.as_deref()));
    Verdict::new("deprecated", level, name, message).replaced_by(successor)
}

/// The end of a sentence that names the successor.
pub fn what_else_changes(rule: &Rule, old_unit: Option<&str>) -> String {
    match (&rule.convert, old_unit.zip(rule.unit.as_deref())) {
        (_, Some((old, new))) if old != new => format!(", whose unit is {new}, not {old}"),
        (Some(Conversion::SplitTarget | Conversion::HostPort), _) => {
            rule.and.iter().map(|second| format!(" and `{second}`")).collect()
        }
        (Some(Conversion::EventName), _) => ", a field of the log record".to_owned(),
        (Some(Conversion::Qualify(_)), _) => ", as its first part".to_owned(),
        (Some(Conversion::Text), _) => ", which is a string".to_owned(),
        (Some(Conversion::List), _) => ", which is a list".to_owned(),
        _ if !rule.values.is_empty() => ", some of whose values differ".to_owned(),
        _ => rule.add.iter().map(|(key, value)| format!(", with {key}={value}")).collect(),
    }
}

fn is_well_formed(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
    };
    name.starts_with(|first: char| first.is_ascii_lowercase()) && name.split(['.', '_']).all(is_word)
}
