//! Legacy names as Prometheus and its queries spell them.

use foldhash::HashMap;

use crate::prometheus::export::Strategy;
use crate::semconv::rules::{Rule, Rules};

/// What Prometheus puts after the name and unit of a metric.
const TAILS: [&str; 7] = ["", "_bucket", "_count", "_sum", "_created", "_total", "_ratio"];

pub struct Spellings {
    /// With `_` for `.`, both without a unit and with each that the metric had.
    metrics: HashMap<String, (Rule, Option<String>)>,
    /// With `_` for `.`; a prefix ends with one.
    labels: Vec<(String, Rule)>,
}

pub struct MetricUse<'a> {
    pub rule: &'a Rule,
    /// The unit that the spelling states, or else that of the legacy name.
    pub unit: Option<&'a str>,
    pub states_unit: bool,
    pub replacement: String,
}

impl Spellings {
    pub fn new(rules: &Rules) -> Self {
        let mut metrics = HashMap::default();
        for rule in &rules.metrics {
            for unit in [&rule.was, &rule.unit, &None] {
                let spelled = with_unit(&rule.from, unit.as_deref().unwrap_or_default());
                metrics.insert(spelled, (rule.clone(), unit.clone()));
            }
        }
        let label =
            |rule: &Rule| (underscored(&rule.from) + if rule.prefix { "_" } else { "" }, rule.clone());
        Self { metrics, labels: rules.attributes.iter().filter(|it| it.from != it.to).map(label).collect() }
    }

    /// `word` may have dots or underscores, a unit, and an ending such as `_bucket`.
    pub fn metric(&self, word: &str) -> Option<MetricUse<'_>> {
        let spelled = underscored(word);
        let find =
            |tail: &str| Some((self.metrics.get(spelled.strip_suffix(tail)?)?, word.len() - tail.len()));
        let ((rule, unit), tail) = TAILS.into_iter().find_map(find)?;
        let is_dotted = word.starts_with(&rule.from);
        // A name as short as `process_threads` is more likely some exporter's own.
        if !is_dotted && (word.contains('.') || rule.from.split('.').count() < 3) {
            return None;
        }
        let new = with_unit(&rule.to, unit.as_ref().and(rule.unit.as_deref()).unwrap_or_default());
        let new = match new.strip_prefix(&underscored(&rule.to)) {
            Some(unit) if is_dotted => format!("{}{unit}", rule.to),
            _ => new,
        };
        Some(MetricUse {
            rule,
            unit: unit.as_deref().or(rule.was.as_deref()),
            states_unit: unit.is_some(),
            replacement: new + &word[tail..],
        })
    }

    /// The rules for a key or label, each with the new name in the same spelling.
    pub fn attribute<'a>(&'a self, word: &'a str) -> impl Iterator<Item = (&'a Rule, String)> {
        self.labels.iter().filter_map(move |(spelled, rule)| {
            let as_label = || {
                let rest = word.strip_prefix(spelled).filter(|rest| rest.is_empty() != rule.prefix)?;
                Some(underscored(&rule.to) + if rule.prefix { "_" } else { "" } + rest)
            };
            Some((rule, rule.successor(word).or_else(as_label).filter(|new| new != word)?))
        })
    }
}

pub fn underscored(name: &str) -> String {
    name.replace('.', "_")
}

fn with_unit(name: &str, unit: &str) -> String {
    Strategy::default().metric(name, unit, Default::default())
}
