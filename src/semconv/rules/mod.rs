//! Which legacy name becomes which: the rules of `conformance/rules.yaml`, and the registry's renames.
//!
//! No rule leads to a name that another rule leads from, so one pass is enough.

mod history;
mod rule;

use std::str::FromStr;
use std::sync::LazyLock;

use serde::Deserialize;

use self::history::{History, last_name};
use super::Release;
use super::registry::{Registry, Subject};

pub use rule::{Conversion, Place, Rule};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    ignore: Vec<String>,
    attributes: Vec<Rule>,
    metrics: Vec<Rule>,
}

static WRITTEN: LazyLock<Written> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../conformance/rules.yaml"))
        .expect("the built-in rules are valid")
});

/// How far to move names.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Target {
    /// To those names of the registry that are stable.
    #[default]
    Stable,
    /// To all names of the registry.
    Latest,
    Release(Release),
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "stable" => Ok(Self::Stable),
            "latest" => Ok(Self::Latest),
            _ => Release::of_schema_url(text).or(text.parse().ok()).map(Self::Release).ok_or_else(|| {
                format!("`{text}` is not a target; write `stable`, `latest` or a release such as 1.44.0")
            }),
        }
    }
}

/// Each list is in order of precedence.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub attributes: Vec<Rule>,
    pub metrics: Vec<Rule>,
    pub events: Vec<Rule>,
}

impl Rules {
    pub fn new(registry: &Registry, target: Target) -> Result<Self, String> {
        let newest = newest_release(registry);
        match target {
            Target::Stable => Ok(Self::latest(registry).stable_part(registry)),
            Target::Latest => Ok(Self::latest(registry)),
            Target::Release(release) if release <= newest => Ok(Self::up_to(release, registry)),
            Target::Release(release) => Err(format!(
                "the newest release that Otolith knows is {newest}; add the registry of {release}"
            )),
        }
    }

    /// Those of the default target and the built-in registry, worked out once.
    pub fn stable() -> Self {
        static STABLE: LazyLock<Rules> = LazyLock::new(|| {
            let registry = Registry::built_in();
            Rules::latest(&registry).stable_part(&registry)
        });
        STABLE.clone()
    }

    pub fn latest(registry: &Registry) -> Self {
        Self::up_to(registry.release, registry)
    }

    /// With the written rules that are ahead of the registry.
    pub fn newest(registry: &Registry) -> Self {
        Self::up_to(newest_release(registry), registry)
    }

    fn up_to(release: Release, registry: &Registry) -> Self {
        let history =
            |subject, written, metrics| History::new(registry, subject, written, &WRITTEN.ignore, metrics);
        let metrics = history(Subject::Metric, &WRITTEN.metrics, &[]);
        let last_names = metrics.up_to(registry.release);
        let mut rules = Self {
            attributes: history(Subject::Attribute, &WRITTEN.attributes, &last_names).up_to(release),
            metrics: metrics.up_to(release),
            events: history(Subject::Event, &[], &[]).up_to(release),
        };
        for rule in &mut rules.metrics {
            let names = [last_name(&rule.to, &last_names), &rule.from];
            let metric =
                names.into_iter().find_map(|name| registry.metrics.get(name).filter(|it| it.is_current()));
            rule.unit = metric.map(|metric| metric.unit.clone());
            let defined = registry.metrics.get(&rule.from).map(|old| old.unit.clone());
            rule.was =
                rule.was.take().or(defined).filter(|was| !was.is_empty() && Some(was) != rule.unit.as_ref());
        }
        if release >= registry.release {
            rules.add_renamed_values(registry);
        }
        rules
    }

    pub fn of(&self, subject: Subject) -> &[Rule] {
        match subject {
            Subject::Attribute => &self.attributes,
            Subject::Metric => &self.metrics,
            Subject::Event => &self.events,
        }
    }

    /// A rule is called by its legacy name.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().chain(&self.metrics).chain(&self.events).map(|rule| rule.from.as_str())
    }

    pub fn disable(&mut self, is_disabled: impl Fn(&str) -> bool) {
        for rules in [&mut self.attributes, &mut self.metrics, &mut self.events] {
            rules.retain(|rule| !is_disabled(&rule.from) && !rule.with.as_deref().is_some_and(&is_disabled));
        }
    }

    /// Puts a user's renames first. They replace the rules from their old names, and redirect those to them.
    pub fn prepend(&mut self, own: Vec<Rule>) {
        let own_rule = |name: &str| own.iter().find(|rule| rule.from == name);
        self.attributes.retain(|rule| {
            [Some(&rule.from), rule.with.as_ref()].iter().flatten().all(|name| own_rule(name).is_none())
        });
        for rule in self.attributes.iter_mut().filter(|rule| !rule.prefix) {
            for name in [Some(&mut rule.to), rule.and.as_mut()].into_iter().flatten() {
                own_rule(name).into_iter().for_each(|redirect| name.clone_from(&redirect.to));
            }
        }
        self.attributes.splice(0..0, own);
    }

    /// The rules that give new names their old ones too. Each holds back where any old name has come.
    pub fn reversed(&self) -> Self {
        let reverse = |rules: &[Rule]| {
            let reverse_one = |rule: &Rule| {
                let leads_here = |other: &&Rule| {
                    other.from != other.to && (other.to == rule.to || other.and.as_ref() == Some(&rule.to))
                };
                let is_rival = |other: &&Rule| {
                    (other.metrics.is_empty() || rule.metrics.is_empty() || other.metrics == rule.metrics)
                        && (other.at.is_empty() || other.at.iter().any(|&place| rule.is_for(place)))
                };
                let unless = rules.iter().filter(leads_here).filter(is_rival).map(|other| other.from.clone());
                // On some metrics the old name means something else.
                let others = rules
                    .iter()
                    .filter(|it| rule.metrics.is_empty() && it.from == rule.from && it.to != rule.to);
                let except_metrics = others.flat_map(|other| other.metrics.clone()).collect();
                Some(Rule { unless: unless.collect(), except_metrics, ..rule.reversed()? })
            };
            rules.iter().filter_map(reverse_one).collect()
        };
        Self { attributes: reverse(&self.attributes), metrics: reverse(&self.metrics), events: Vec::new() }
    }

    fn add_renamed_values(&mut self, registry: &Registry) {
        for (name, definition) in registry.attributes.iter().filter(|(_, definition)| definition.is_current())
        {
            let renamed = definition
                .deprecated_values
                .iter()
                .filter_map(|(old, new)| Some((old.clone(), new.clone()?)));
            let rule = Rule { values: renamed.collect(), only: true, ..Rule::plain(name, name) };
            if rule.changes_value() && self.attributes.iter().all(|other| other.from != *name) {
                self.attributes
                    .iter_mut()
                    .filter(|other| other.to == *name)
                    .for_each(|other| other.map_values(&rule));
                self.attributes.push(rule);
            }
        }
    }

    fn stable_part(mut self, registry: &Registry) -> Self {
        let is_stable =
            |subject, name: &String| registry.definitions(subject).get(name).is_some_and(|it| it.is_stable());
        self.metrics.retain(|rule| is_stable(Subject::Metric, &rule.to));
        self.events.retain(|rule| is_stable(Subject::Event, &rule.to));
        self.attributes.retain(|rule| {
            // The `event_name` of a log record is a stable field of OTLP itself.
            (is_stable(Subject::Attribute, &rule.to) || rule.convert == Some(Conversion::EventName))
                && rule.metrics.first().is_none_or(|metric| is_stable(Subject::Metric, metric))
        });
        self
    }
}

fn newest_release(registry: &Registry) -> Release {
    WRITTEN.attributes.iter().map(|rule| rule.since).fold(registry.release, Release::max)
}

/// Those rules of the default target that are no more than a pair of old and new key.
pub fn built_in_renames() -> Vec<(String, String)> {
    let rules = Rules::stable().attributes;
    let is_plain = |rule: &Rule| !(rule.prefix || rule.depends_on_place()) && rule.metrics.is_empty();
    let keeps_shape = |rule: &Rule| {
        rule.values.is_empty()
            && matches!(rule.convert, None | Some(Conversion::HttpMethod | Conversion::RedactCredentials))
    };
    rules.into_iter().filter(is_plain).filter(keeps_shape).map(|rule| (rule.from, rule.to)).collect()
}
