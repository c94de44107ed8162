//! Turns the renames of all releases into rules that each lead straight to the target's name.
//!
//! The written rules overrule the registry's deprecations, and those the schema file.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Rule;
use crate::semconv::Release;
use crate::semconv::registry::{Deprecation, Registry, Subject};

pub struct History {
    /// Oldest first.
    steps: Vec<Step>,
}

#[derive(Clone)]
struct Step {
    rule: Rule,
    /// Lower goes first: a direct predecessor before an older one, then the order of the sources.
    rank: (usize, usize),
    is_written: bool,
}

impl History {
    /// `metrics` leads each old metric name to its last one.
    pub fn new(
        registry: &Registry,
        subject: Subject,
        written: &[Rule],
        ignored: &[String],
        metrics: &[Rule],
    ) -> Self {
        let written: Vec<_> = written.iter().flat_map(|rule| for_each_metric(rule, metrics)).collect();
        let is_overruled = |rule: &Rule| {
            let overrules = |other: &Rule| other.metrics == rule.metrics || other.changes_value();
            (rule.metrics.is_empty() && ignored.contains(&rule.from))
                || written.iter().any(|other| other.from == rule.from && overrules(other))
        };
        let recorded = recorded(registry, subject);
        let recorded = recorded.iter().flat_map(|rule| for_each_metric(rule, metrics));
        let mut recorded: Vec<_> = recorded.filter(|rule| !is_overruled(rule)).collect();
        drop_dead_ends(&mut recorded, &written, registry, subject);

        // Of two recorded names for one thing, the later is the better.
        let (written_count, count) = (written.len(), written.len() + recorded.len());
        let step = |(index, rule)| match index < written_count {
            true => Step { rule, rank: (0, index), is_written: true },
            false => Step { rule, rank: (0, 2 * count - index), is_written: false },
        };
        let mut steps: Vec<_> = written.into_iter().chain(recorded).enumerate().map(step).collect();
        steps.sort_by_key(|step| step.rule.since);
        Self { steps }
    }

    /// The rules up to `release`, in order of precedence.
    pub fn up_to(&self, release: Release) -> Vec<Rule> {
        let mut done: Vec<Step> = Vec::new();
        for step in self.steps.iter().take_while(|step| step.rule.since <= release) {
            let next = &step.rule;
            let is_within = |rule: &Rule| next.metrics.is_empty() || next.metrics == rule.metrics;
            let leads_here = |rule: &Rule| rule.to == next.from && is_within(rule);
            for earlier in done.iter_mut().filter(|earlier| leads_here(&earlier.rule)) {
                earlier.rule.follow(next);
                earlier.rank.0 += 1;
            }
            let is_redone = |rule: &Rule| rule.from == next.from && rule.metrics == next.metrics;
            done.retain(|Step { rule, is_written, .. }| {
                *is_written || !is_redone(rule) && rule.from != rule.to
            });
            done.push(step.clone());
        }
        done.sort_by_key(|step| step.rank);

        // A recorded rule is reversed only if nothing else may have been the old name.
        let mut predecessors = BTreeMap::<_, usize>::new();
        for Step { rule, .. } in done.iter().filter(|step| step.rank.0 == 0 || !step.rule.metrics.is_empty())
        {
            *predecessors.entry((rule.to.clone(), rule.metrics.clone())).or_default() += 1;
        }
        let finish = |Step { mut rule, rank: (hops, _), is_written }| {
            let is_alone = predecessors.get(&(rule.to.clone(), rule.metrics.clone())) == Some(&1);
            rule.one_way |= !is_written && (!is_alone || hops > 0 && rule.metrics.is_empty());
            rule
        };
        done.into_iter().map(finish).collect()
    }
}

fn recorded(registry: &Registry, subject: Subject) -> Vec<Rule> {
    let definitions = registry.definitions(subject);
    let is_current = |name: &str| definitions.get(name).is_some_and(|definition| definition.is_current());
    let in_schema = registry.history.iter().filter(|rename| rename.of == subject);
    // A name that is current was renamed in error, or has since been given back.
    let in_schema = in_schema
        .filter(|rename| !rename.metrics.is_empty() || !is_current(&rename.from))
        .map(|it| Rule { since: it.release, metrics: it.metrics.clone(), ..Rule::plain(&it.from, &it.to) });
    let in_registry = definitions.iter().filter_map(|(name, definition)| match &definition.deprecated {
        Some(Deprecation::RenamedTo(to)) if to != name => {
            Some(Rule { since: registry.release, ..Rule::plain(name, to) })
        }
        _ => None,
    });
    let is_template = |name: &str| definitions.get(name).is_some_and(|definition| definition.template);
    in_schema.chain(in_registry).map(|rule| Rule { prefix: is_template(&rule.from), ..rule }).collect()
}

/// The schema file has renames to names that were later removed, or that never existed.
fn drop_dead_ends(recorded: &mut Vec<Rule>, written: &[Rule], registry: &Registry, subject: Subject) {
    let current = registry.definitions(subject).iter().filter(|(_, definition)| definition.is_current());
    let mut alive: HashSet<_> = current.map(|(name, _)| name.clone()).collect();
    alive.extend(written.iter().map(|rule| rule.from.clone()));
    // Another project's schema may come without its registry, and is taken at its word.
    alive.extend(recorded.iter().filter(|rule| rule.since == Release::default()).map(|rule| rule.to.clone()));
    let mut count = 0;
    while std::mem::replace(&mut count, alive.len()) != alive.len() {
        for rule in recorded.iter().rev() {
            if alive.contains(&rule.to) {
                alive.insert(rule.from.clone());
            }
        }
    }
    recorded.retain(|rule| alive.contains(&rule.to));
}

/// A copy of the rule for each metric that it names, under all the names which that metric has had.
fn for_each_metric(rule: &Rule, metrics: &[Rule]) -> Vec<Rule> {
    if rule.metrics.is_empty() {
        return vec![rule.clone()];
    }
    let names = |last: &String| {
        let older = metrics.iter().filter(|metric| metric.to == *last).map(|metric| metric.from.clone());
        std::iter::once(last.clone()).chain(older).collect()
    };
    let lasts: BTreeSet<_> = rule.metrics.iter().map(|name| last_name(name, metrics)).collect();
    lasts.into_iter().map(|last| Rule { metrics: names(last), ..rule.clone() }).collect()
}

pub fn last_name<'a>(name: &'a String, rules: &'a [Rule]) -> &'a String {
    rules.iter().find(|rule| rule.from == *name).map_or(name, |rule| &rule.to)
}
