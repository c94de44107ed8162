//! Applies rules to encoded telemetry.
//!
//! - Where a legacy name and its successor have both come, the successor wins.
//! - Series that differed still differ: points that would become alike keep their old keys, and so
//!   does a resource whose old key disagrees with the new one.
//! - A second pass changes nothing.

mod attributes;
mod conversions;
mod metrics;
mod pass;
mod tally;

use parking_lot::Mutex;
use serde::Deserialize;

use self::attributes::AttributeRules;
use self::metrics::MetricRules;
use self::pass::{Pass, State};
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
    /// Points of this metric kept an old name or key, since losing it would have corrupted them.
    Left,
}

#[derive(Debug)]
pub struct Remap {
    attributes: AttributeRules,
    metrics: MetricRules,
    /// Those not in use. There are as many as there have been threads in here at once.
    states: Mutex<Vec<State>>,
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
            attributes: AttributeRules::new(&rules, back.attributes, emit),
            metrics: MetricRules::new(rules.metrics, back.metrics, emit),
            states: Mutex::default(),
        }
    }

    pub fn apply(&self, batch: &mut Batch) {
        self.apply_noting(batch, |_, _, _, _| {});
    }

    /// `note` hears of each group's names, each with its count.
    pub fn apply_noting(&self, batch: &mut Batch, mut note: impl FnMut(&Group, Note, &str, usize)) {
        let idle = self.states.lock().pop();
        let mut state = idle.unwrap_or_else(|| State::new(&self.attributes));
        let signal = batch.signal();
        let (mut pass, mut notes) = (Pass::new(&self.attributes, &mut state, signal), Vec::new());
        for group in &mut batch.groups {
            pass.begin(&group.resource);
            if signal == Signal::Metrics {
                self.metrics.apply(group, &self.attributes, &mut notes);
                self.edit_points(group, &mut pass, &mut note);
            } else if let Some(edited) = group.edited_by(signal, &mut pass) {
                group.accept(edited);
            }
            if let Some(resource) = group.resource.edited(|list| pass.judge(list)) {
                group.resource = resource;
            }

            notes.drain(..).for_each(|(what, name, count)| note(group, what, name, count));
            pass.tally()
                .take_arrivals(|name, count| note(group, Note::Arrived, &self.attributes.names[name], count));
        }
        self.states.lock().push(state);
    }

    /// Points that would become alike keep their old keys beside the new. Those that would still be
    /// alike stay as they came.
    fn edit_points(
        &self,
        group: &mut Group,
        pass: &mut Pass<'_>,
        note: &mut impl FnMut(&Group, Note, &str, usize),
    ) {
        let Some(edited) = group.edited_by(Signal::Metrics, pass) else { return };
        let alike = if pass.tally().may_merge() { group.merged_series(&edited) } else { Vec::new() };
        if alike.is_empty() {
            return group.accept(edited);
        }
        // A pass of its own, so that no arrival counts twice.
        let mut state = State::new(&self.attributes);
        let mut again = Pass::new(&self.attributes, &mut state, Signal::Metrics);
        again.begin(&group.resource);
        let is_in = |offsets: &[usize], offset: usize| offsets.binary_search(&offset).is_ok();
        let mut edited = group.edited(Signal::Metrics, |list| {
            let metric = list.metric().filter(|_| is_in(&alike, list.offset()));
            metric.into_iter().for_each(|metric| note(group, Note::Left, metric.name, 1));
            again.keep_old_keys(metric.is_some());
            again.judge(list);
        });
        let still_alike = edited.as_ref().map(|it| group.merged_series(it)).unwrap_or_default();
        if !still_alike.is_empty() {
            edited = group.edited(Signal::Metrics, |list| {
                if !is_in(&still_alike, list.offset()) {
                    again.keep_old_keys(is_in(&alike, list.offset()));
                    again.judge(list);
                }
            });
        }
        if let Some(edited) = edited {
            group.accept(edited);
        }
    }
}
