//! Renames metrics, together with their units. A metric whose values cannot follow keeps its name.

use std::mem;

use foldhash::{HashMap, HashSet};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Exemplar, Gauge, Metric, NumberDataPoint, Sum, exemplar,
};

use super::attributes::AttributeRules;
use super::pass::{Pass, State};
use super::{Emit, Note};
use crate::otlp::{AttributeValue, Group, Signal, series_of};
use crate::semconv::key_table::KeyTable;
use crate::semconv::rules::{Conversion, Rule};

const NANOSECONDS: [(&str, f64); 4] = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)];
const CONDITION_STATUS: &str = "k8s.node.condition.status";

#[derive(Debug)]
pub struct MetricRules {
    /// Both the old and the new names.
    roles: KeyTable<Role>,
    emit: Emit,
}

#[derive(Debug)]
enum Role {
    /// `is_sole` if no other rule has the same new name.
    Legacy {
        rule: Rule,
        is_sole: bool,
    },
    Current {
        back: Option<Rule>,
    },
}

impl MetricRules {
    pub fn new(forward: Vec<Rule>, back: Vec<Rule>, emit: Emit) -> Self {
        let is_sole = |rule: &Rule| forward.iter().filter(|other| other.to == rule.to).count() == 1;
        let legacy = forward
            .iter()
            .map(|it| (it.from.clone(), Role::Legacy { rule: it.clone(), is_sole: is_sole(it) }));
        let back = back.into_iter().map(|rule| (rule.from.clone(), Role::Current { back: Some(rule) }));
        let current = forward.iter().map(|rule| (rule.to.clone(), Role::Current { back: None }));
        Self { roles: KeyTable::new(legacy.chain(back).chain(current).collect()), emit }
    }

    pub fn apply<'r>(
        &'r self,
        group: &mut Group,
        attributes: &AttributeRules,
        notes: &mut Vec<(Note, &'r str, usize)>,
    ) {
        // Only a scope with a name to move from is worth decoding, and most have none.
        let moves = |name: &[u8]| !matches!(self.roles.get(name), None | Some(Role::Current { back: None }));
        let is_related = |name: &[u8]| self.roles.get(name).is_some();
        group.replace_metrics(moves, is_related, |metrics| self.replace(&metrics, attributes, notes));
    }

    /// Takes the related metrics of one scope.
    fn replace<'r>(
        &'r self,
        metrics: &[Metric],
        attributes: &AttributeRules,
        notes: &mut Vec<(Note, &'r str, usize)>,
    ) -> Vec<Option<Vec<Metric>>> {
        let mut came = HashMap::<&str, Vec<&Metric>>::default();
        metrics.iter().for_each(|metric| came.entry(&metric.name).or_default().push(metric));
        // Entries of one name that differ in unit or kind would lose that difference, or move only in part.
        let shape = |metric: &Metric| (metric.unit.clone(), metric.data.as_ref().map(mem::discriminant));
        let is_mixed = |entries: &[&Metric]| entries.iter().any(|it| shape(it) != shape(entries[0]));
        let mixed: HashSet<_> = came.iter().filter(|(_, all)| is_mixed(all)).map(|(&name, _)| name).collect();
        let mut twins = HashMap::default();
        let mut answers: Vec<Option<Vec<Metric>>> = Vec::new();
        // For each new name: the rule that led to it first, and which answer ends with the result.
        let mut made: Vec<(&Rule, usize)> = Vec::new();
        for mut metric in metrics.iter().cloned() {
            let kept = Vec::from_iter((self.emit == Emit::Both).then(|| metric.clone()));
            let answer = match self.roles.get(metric.name.as_bytes()) {
                Some(Role::Current { back: Some(rule) })
                    if !mixed.contains(&*rule.from)
                        && !rule.unless.iter().any(|old| came.contains_key(&**old)) =>
                {
                    converted(rule, metric).map(|old| [kept, vec![old]].concat())
                }
                Some(Role::Legacy { rule, is_sole }) => {
                    let points = attribute_lists(&mut metric).len();
                    let rival = made.iter().find(|(other, _)| other.to == rule.to);
                    let answer = match (converted(rule, metric), rival) {
                        _ if mixed.contains(&*rule.from) => None,
                        _ if came.contains_key(&*rule.to) => {
                            let is_twin = || is_twin(&came[&*rule.from], &came[&*rule.to], attributes);
                            (self.emit == Emit::Both
                                || *is_sole && *twins.entry(&rule.from).or_insert_with(is_twin))
                            .then_some(kept)
                        }
                        (None, _) => None,
                        (Some(new), Some(&(other, index))) if other.from != rule.from => {
                            let first = answers[index].as_mut().and_then(|metrics| metrics.last_mut());
                            first.and_then(|first| merge(first, new)).map(|()| kept)
                        }
                        (Some(new), _) => {
                            made.extend(rival.is_none().then_some((rule, answers.len())));
                            Some([kept, vec![new]].concat())
                        }
                    };
                    notes.push((Note::Arrived, &rule.from, points));
                    notes.extend(answer.is_none().then_some((Note::Left, &*rule.from, points)));
                    answer
                }
                _ => None,
            };
            answers.push(answer);
        }
        answers
    }
}

/// Whether the entries of an old metric tell nothing that those of the new one do not.
///
/// An SDK that sends both gives each some keys of its own. Then the series can be compared on the
/// shared keys only, so the totals must agree too.
fn is_twin(old: &[&Metric], new: &[&Metric], rules: &AttributeRules) -> bool {
    let mut state = State::new(rules);
    let mut pass = Pass::new(rules, &mut state, Signal::Metrics);
    let [old_points, new_points] = [old, new].map(|entries| {
        let mut points = Vec::new();
        for metric in entries {
            let mut metric = Group::edited_metric(metric, |list| pass.judge(list));
            points.extend(attribute_lists(&mut metric).into_iter().map(mem::take));
        }
        points
    });
    let [old_keys, new_keys] = [&old_points, &new_points]
        .map(|points| points.iter().flatten().map(|it| &it.key).collect::<HashSet<_>>());
    let is_shared = |it: &&KeyValue| old_keys.contains(&it.key) && new_keys.contains(&it.key);
    let [old_series, new_series] = [&old_points, &new_points]
        .map(|points| points.iter().map(|it| series_of(it.iter().filter(is_shared))).collect::<HashSet<_>>());
    old_series.is_subset(&new_series) && (old_keys == new_keys || total(old) == total(new))
}

/// Of the values, or of the counts of a distribution.
fn total(entries: &[&Metric]) -> f64 {
    let of_data = |data: &Data| -> f64 {
        match data {
            Data::Gauge(Gauge { data_points }) | Data::Sum(Sum { data_points, .. }) => {
                data_points.iter().filter_map(number).sum()
            }
            Data::Histogram(data) => data.data_points.iter().map(|it| it.count as f64).sum(),
            Data::ExponentialHistogram(data) => data.data_points.iter().map(|it| it.count as f64).sum(),
            Data::Summary(data) => data.data_points.iter().map(|it| it.count as f64).sum(),
        }
    };
    entries.iter().filter_map(|metric| metric.data.as_ref()).map(of_data).sum()
}

fn all_series(metric: &mut Metric) -> HashSet<Vec<Vec<u8>>> {
    attribute_lists(metric).into_iter().map(|attributes| series_of(&*attributes)).collect()
}

fn converted(rule: &Rule, mut metric: Metric) -> Option<Metric> {
    if let Some(unit) = &rule.unit {
        change_unit(&mut metric, rule.was.as_deref(), unit)?;
    }
    if rule.convert == Some(Conversion::NodeCondition) {
        metric.data = Some(condition_statuses(metric.data?)?);
    }
    if !rule.add.is_empty() {
        let mut marked = metric.clone();
        for attributes in attribute_lists(&mut marked) {
            let missing =
                rule.add.iter().filter(|(key, _)| attributes.iter().all(|other| other.key != **key));
            let missing: Vec<_> = missing.map(|(key, value)| text_attribute(key, value)).collect();
            attributes.extend(missing);
        }
        // A point that lacks the attribute may differ from another in nothing else.
        if all_series(&mut marked).len() == all_series(&mut metric).len() {
            metric = marked;
        }
    }
    Some(Metric { name: rule.to.clone(), ..metric })
}

/// The unit that the metric states decides, since some legacy names were defined in two units.
/// One that states no real unit takes the new one only if the old name was defined in the same.
fn change_unit(metric: &mut Metric, was: Option<&str>, unit: &str) -> Option<()> {
    let nanoseconds = |unit: &str| NANOSECONDS.iter().find(|(name, _)| *name == unit).map(|&(_, size)| size);
    let is_count = |unit: &str| matches!(unit, "" | "1") || unit.starts_with('{');
    let is_alike = |old: &str| is_count(old) && is_count(unit) || (old, unit) == ("bytes", "By");
    match (nanoseconds(&metric.unit), nanoseconds(unit)) {
        _ if metric.unit.is_empty() && !was.is_none_or(is_alike) => return None,
        _ if metric.unit == unit => {}
        // Dividing by 1000 gives the nearest double to the true result. Multiplying by 0.001 may not.
        (Some(old), Some(new)) if old < new => scale(metric.data.as_mut()?, |value| value / (new / old))?,
        (Some(old), Some(new)) => scale(metric.data.as_mut()?, |value| value * (old / new))?,
        (None, None) if is_alike(&metric.unit) || is_count(&metric.unit) && was.is_none() => {}
        _ => return None,
    }
    unit.clone_into(&mut metric.unit);
    Some(())
}

fn scale(data: &mut Data, scaled: impl Fn(f64) -> f64) -> Option<()> {
    let scale_exemplars = |exemplars: &mut [Exemplar]| {
        for value in exemplars.iter_mut().flat_map(|exemplar| &mut exemplar.value) {
            *value = exemplar::Value::AsDouble(scaled(match *value {
                exemplar::Value::AsDouble(value) => value,
                exemplar::Value::AsInt(value) => value as f64,
            }));
        }
    };
    match data {
        Data::Gauge(Gauge { data_points }) | Data::Sum(Sum { data_points, .. }) => {
            for point in data_points {
                point.value = number(point).map(|value| Number::AsDouble(scaled(value)));
                scale_exemplars(&mut point.exemplars);
            }
        }
        Data::Histogram(histogram) => {
            for point in &mut histogram.data_points {
                let totals = [&mut point.sum, &mut point.min, &mut point.max].into_iter().flatten();
                totals.chain(&mut point.explicit_bounds).for_each(|value| *value = scaled(*value));
                scale_exemplars(&mut point.exemplars);
            }
        }
        Data::Summary(summary) => {
            for point in &mut summary.data_points {
                let quantiles = point.quantile_values.iter_mut().map(|quantile| &mut quantile.value);
                quantiles.chain([&mut point.sum]).for_each(|value| *value = scaled(*value));
            }
        }
        // Its bounds are powers of two and their roots, which 1000 is not.
        Data::ExponentialHistogram(_) => return None,
    }
    Some(())
}

/// A gauge of 1, 0 or -1 becomes a series for each status, of which one is 1.
fn condition_statuses(data: Data) -> Option<Data> {
    let Data::Gauge(gauge) = data else { return None };
    let statuses = gauge.data_points.into_iter().flat_map(|point| {
        [("true", 1.0), ("false", 0.0), ("unknown", -1.0)].map(|(status, code)| NumberDataPoint {
            attributes: point
                .attributes
                .iter()
                .cloned()
                .chain([text_attribute(CONDITION_STATUS, status)])
                .collect(),
            value: number(&point).map(|value| Number::AsInt((value == code).into())),
            ..point.clone()
        })
    });
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    Some(Data::Sum(Sum { data_points: statuses.collect(), aggregation_temporality, is_monotonic: false }))
}

/// Adds the points of `other`, if they are of the same kind and all of new series.
fn merge(metric: &mut Metric, mut other: Metric) -> Option<()> {
    if !all_series(metric).is_disjoint(&all_series(&mut other)) {
        return None;
    }
    match (metric.data.as_mut()?, other.data?) {
        (Data::Sum(one), Data::Sum(other))
            if one.aggregation_temporality == other.aggregation_temporality =>
        {
            one.data_points.extend(other.data_points);
        }
        (Data::Histogram(one), Data::Histogram(other))
            if one.aggregation_temporality == other.aggregation_temporality =>
        {
            one.data_points.extend(other.data_points);
        }
        _ => return None,
    }
    Some(())
}

/// One for each point.
fn attribute_lists(metric: &mut Metric) -> Vec<&mut Vec<KeyValue>> {
    match &mut metric.data {
        Some(Data::Gauge(Gauge { data_points }) | Data::Sum(Sum { data_points, .. })) => {
            data_points.iter_mut().map(|point| &mut point.attributes).collect()
        }
        Some(Data::Histogram(data)) => data.data_points.iter_mut().map(|it| &mut it.attributes).collect(),
        Some(Data::ExponentialHistogram(data)) => {
            data.data_points.iter_mut().map(|it| &mut it.attributes).collect()
        }
        Some(Data::Summary(data)) => data.data_points.iter_mut().map(|it| &mut it.attributes).collect(),
        None => Vec::new(),
    }
}

fn number(point: &NumberDataPoint) -> Option<f64> {
    point.value.map(|value| match value {
        Number::AsDouble(value) => value,
        Number::AsInt(value) => value as f64,
    })
}

fn text_attribute(key: &str, value: &str) -> KeyValue {
    let value = Some(AnyValue { value: Some(AttributeValue::StringValue(value.to_owned())) });
    KeyValue { key: key.to_owned(), value, ..KeyValue::default() }
}
