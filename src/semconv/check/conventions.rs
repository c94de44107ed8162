//! Judges a name by itself: whether it exists, is current and is well formed.

use std::path::PathBuf;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::finding::Level::{Improvement, Information, Violation};
use super::finding::{Level, Verdict};
use super::spelling::{Spellings, underscored};
use crate::otlp::AttributeList;
use crate::semconv::registry::{Definition, Deprecation, Registry, Subject, namespaces};
use crate::semconv::rules::{Conversion, Place, Rule, Rules};

/// Shorter names outside the conventions are too often one letter from one of theirs by chance.
const MIN_TYPO_LEN: usize = 12;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recognition {
    spans: Vec<SpanShape>,
    newer_attributes: Vec<String>,
    shared_namespaces: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SpanShape {
    any_of: Vec<String>,
    #[serde(default)]
    schemes: Vec<String>,
    client: Option<String>,
    server: Option<String>,
}

/// A [`SpanShape`] with its names looked up.
struct SpanConventions {
    any_of: Vec<usize>,
    schemes: Vec<String>,
    client: Option<(String, Definition)>,
    server: Option<(String, Definition)>,
}

pub struct Conventions {
    pub(super) registry: Registry,
    pub(super) rules: Rules,
    /// Their new names belong to a release after the registry's.
    ahead: Rules,
    newer_attributes: Vec<String>,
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
        let Recognition { spans, newer_attributes, shared_namespaces } =
            serde_saphyr::from_str(include_str!("../../../conformance/recognition.yaml"))?;
        let registry = Registry::built_in().with(registries)?;
        let numbers: HashMap<_, _> = registry.attributes.keys().cloned().zip(0..).collect();
        let defined =
            |id: Option<String>| id.and_then(|id| Some((id.clone(), registry.spans.get(&id)?.clone())));
        let looked_up = |SpanShape { any_of, schemes, client, server }| SpanConventions {
            any_of: any_of.iter().filter_map(|name| numbers.get(name).copied()).collect(),
            schemes,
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
            newer_attributes,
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

    /// The number of the registry's attribute that a later release renames to `name`.
    pub(super) fn number_before_rename(&self, name: &str) -> Option<usize> {
        let is_current =
            |old: &&String| self.registry.attributes.get(*old).is_some_and(Definition::is_current);
        let old = self.rules_ahead_to(Subject::Attribute, name).map(|rule| &rule.from).find(is_current)?;
        Some(self.numbers[old])
    }

    fn rules_ahead_to(&self, subject: Subject, name: &str) -> impl Iterator<Item = &Rule> {
        self.ahead.of(subject).iter().filter(move |rule| {
            let fits = |rest: &str| if rule.prefix { rest.starts_with('.') } else { rest.is_empty() };
            rule.convert != Some(Conversion::EventName) && name.strip_prefix(&rule.to).is_some_and(fits)
        })
    }

    /// The convention of a span. `slot_of` tells where it has the attribute with a number.
    pub(super) fn span(
        &self,
        span: &AttributeList<'_, '_, '_>,
        slot_of: impl Fn(usize) -> Option<usize>,
    ) -> Option<(&str, &Definition)> {
        let mut place = None;
        self.spans.iter().find_map(|shape| {
            let slot = shape.any_of.iter().find_map(|&number| slot_of(number))?;
            let (id, definition) = match place.get_or_insert_with(|| Place::of(span)) {
                Place::ClientSpan => shape.client.as_ref(),
                Place::ServerSpan => shape.server.as_ref(),
                _ => None,
            }?;
            let is_its_scheme = |wanted: &String| {
                let scheme = span.value(slot).text().and_then(|url| url.split(':').next());
                scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case(wanted))
            };
            let fits = shape.schemes.is_empty() || shape.schemes.iter().any(is_its_scheme);
            fits.then_some((id.as_str(), definition))
        })
    }

    pub(super) fn judge(&self, subject: Subject, name: &str, place: Place) -> Vec<Verdict> {
        let rules =
            self.rules.of(subject).iter().filter(|rule| rule.metrics.is_empty() && rule.from != rule.to);
        let successors: Vec<_> = rules.filter_map(|rule| Some((rule, rule.successor(name)?))).collect();
        if !successors.is_empty() {
            return vec![legacy(name, &successors, place, Violation)];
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
                let level = if is_certain { Violation } else { Improvement };
                vec![legacy(name, &[(used.rule, used.replacement)], Place::Other, level)]
            }
            None if self.is_strict => self.judge_unknown(Subject::Metric, name),
            None => Vec::new(),
        }
    }

    pub(super) fn judge_sdk_label(&self, name: &str, place: Place) -> Vec<Verdict> {
        let successors: Vec<_> =
            self.spellings.attribute(name).filter(|(rule, _)| rule.metrics.is_empty()).collect();
        Vec::from_iter((!successors.is_empty()).then(|| legacy(name, &successors, place, Violation)))
    }

    fn judge_unknown(&self, subject: Subject, name: &str) -> Vec<Verdict> {
        let is_it = |newer: &String| newer.strip_suffix('*').map_or(newer == name, |it| name.starts_with(it));
        if self.rules_ahead_to(subject, name).next().is_some()
            || subject == Subject::Attribute && self.newer_attributes.iter().any(is_it)
        {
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

/// One finding stands for every use of a name, so its message has all the `successors`.
pub fn legacy(name: &str, successors: &[(&Rule, String)], place: Place, level: Level) -> Verdict {
    let message = format!("`{name}` is deprecated; use {}", name_successors(successors));
    let here = successors.iter().find(|(rule, _)| rule.is_for(place));
    Verdict::new("deprecated", level, name, message).replaced_by(here.map(|(_, new)| new.clone()))
}

/// Words the new names, which come in the order of their rules, and says when each applies.
pub fn name_successors(successors: &[(&Rule, String)]) -> String {
    let Some(((rule, new), others)) = successors.split_first() else { return String::new() };
    let mut text = format!("`{new}`{}", what_else_changes(rule, new, rule.was.as_deref()));
    if rule.except.contains(&Place::ClientSpan) {
        text += ", but not on the client's side";
    }
    // A rule with `unless` only steps in where the usual new name is taken.
    for (rule, other) in others.iter().filter(|(rule, other)| other != new && rule.unless.is_empty()) {
        text += &format!(", or `{other}`");
        if rule.at.contains(&Place::ServerSpan) {
            text += " on the server's side";
        } else if rule.only {
            text += &format!(" for {}", Vec::from_iter(rule.values.keys().map(String::as_str)).join(" and "));
        }
    }
    text
}

/// The end of a sentence that names the successor, `new`, in whose spelling it goes on.
pub fn what_else_changes(rule: &Rule, new: &str, old_unit: Option<&str>) -> String {
    let spelled = |name: &String| if new.contains('.') { name.clone() } else { underscored(name) };
    match (&rule.convert, old_unit.zip(rule.unit.as_deref())) {
        (_, Some((old, new))) if old != new => format!(", whose unit is {new}, not {old}"),
        (Some(Conversion::SplitTarget | Conversion::HostPort), _) => {
            rule.and.iter().map(|second| format!(" and `{}`", spelled(second))).collect()
        }
        (Some(Conversion::EventName), _) => ", a field of the log record".to_owned(),
        (Some(Conversion::Qualify(_)), _) => ", as its first part".to_owned(),
        (Some(Conversion::Text), _) => ", which is a string".to_owned(),
        (Some(Conversion::List), _) => ", which is a list".to_owned(),
        _ if !rule.values.is_empty() => ", some of whose values differ".to_owned(),
        _ => rule.add.iter().map(|(key, value)| format!(", with {}={value}", spelled(key))).collect(),
    }
}

fn is_well_formed(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
    };
    name.starts_with(|first: char| first.is_ascii_lowercase()) && name.split(['.', '_']).all(is_word)
}
