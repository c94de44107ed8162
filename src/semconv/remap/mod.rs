//! Applies rules to encoded telemetry.
//!
//! - Where a legacy name and its successor have both come, the successor wins.
//! - Series that differed still differ: points that would become alike stay as they came.
//! - A second pass changes nothing.

mod attributes;
mod conversions;
mod metrics;

use serde::Deserialize;

use self::attributes::{AttributeRules, Pass};
use self::metrics::MetricRules;
use super::rules::{Rule, Rules};
use crate::otlp::{Batch, Group, Signal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Emit {
    #[default]
    New,
    Both,
}

/// What there is to tell of one name in one resource's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Note {
    /// The legacy name came.
    Arrived,
    /// Points of this metric were left as they came, since moving them would have corrupted them.
    Left,
}

#[derive(Debug)]
pub struct Remap {
    attributes: AttributeRules,
    metrics: MetricRules,
}

impl Remap {
    /// Takes pairs of old and new key, in order of precedence. No new key may be an old one too.
    pub fn new(renames: impl IntoIterator<Item = (String, String)>) -> Self {
        let attributes = renames.into_iter().map(|(old, new)| Rule::plain(old, new)).collect();
        Self::of(Rules { attributes, ..Rules::default() }, Emit::New)
    }

    pub fn of(rules: Rules, emit: Emit) -> Self {
        let back = if emit == Emit::Both { rules.reversed() } else { Rules::default() };
        Self {
            attributes: AttributeRules::new(rules.attributes, back.attributes, rules.events, emit),
            metrics: MetricRules::new(rules.metrics, back.metrics, emit),
        }
    }

    pub fn apply(&self, batch: &mut Batch) {
        self.apply_noting(batch, |_, _, _, _| {});
    }

    /// `note` hears of each group's names, each with its count.
    pub fn apply_noting(&self, batch: &mut Batch, mut note: impl FnMut(&Group, Note, &str, usize)) {
        let (signal, mut pass, mut notes) = (batch.signal(), Pass::new(&self.attributes), Vec::new());
        for group in &mut batch.groups {
            if signal == Signal::Metrics {
                self.metrics.apply(group, &mut notes);
            }
            pass.begin(&group.resource);
            let mut edited = group.edited(signal, |list| pass.edit(list));
            let merged =
                edited.as_ref().filter(|_| signal == Signal::Metrics).map(|it| group.merged_series(it));
            if let Some(merged) = merged.filter(|merged| !merged.is_empty()) {
                let mut again = Pass::new(&self.attributes);
                again.begin(&group.resource);
                edited = group.edited(signal, |list| match list.metric {
                    Some(metric) if merged.binary_search(&list.offset()).is_ok() => {
                        note(group, Note::Left, metric.name, 1);
                    }
                    _ => again.edit(list),
                });
            }
            if let Some(edited) = edited {
                group.accept(edited);
            }
            if let Some(resource) = group.resource.edited(|list| pass.edit(list)) {
                group.resource = resource;
            }

            notes.drain(..).for_each(|(what, name, count)| note(group, what, name, count));
            pass.take_arrivals().for_each(|(name, count)| note(group, Note::Arrived, name, count));
        }
    }
}
