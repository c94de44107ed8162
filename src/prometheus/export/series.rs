//! Flattens OTLP metrics into series.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use glob::Pattern;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    Exemplar, ExponentialHistogramDataPoint, Metric, exemplar, number_data_point,
};
use serde_json::json;

use super::Strategy;
use crate::otlp::{AttributeValue, MetricGroup, Request};
use crate::prometheus::encode::{CUMULATIVE, NO_RECORDED_VALUE, OWN_SCOPE, TYPE_KEY};
use crate::prometheus::families::MetricType;
use crate::prometheus::scanner::METRIC_NAME;
use crate::prometheus::series::format_bound;
use crate::prometheus::{Format, Labels};

/// The NaN with which Prometheus marks the end of a series.
pub const STALE: u64 = 0x7ff0_0000_0000_0002;
/// Native histograms have no coarser buckets than these.
const LOWEST_SCALE: i32 = -4;
const IDENTITY_KEYS: [&str; 3] = ["service.name", "service.namespace", "service.instance.id"];
/// What a scrape itself says of a resource, and so is no news for `target_info`.
const SCRAPE_KEYS: [&str; 3] = ["server.address", "server.port", "url.scheme"];

#[derive(Debug, Default)]
pub struct Translation {
    pub strategy: Strategy,
    /// Put before every name, with `_`.
    pub namespace: String,
    /// Added where a series lacks them.
    pub constant_labels: Labels<'static>,
    /// Resource attributes that become labels, and those that never do.
    pub included: Vec<Pattern>,
    pub excluded: Vec<Pattern>,
    pub scope_labels: bool,
    pub target_info: bool,
}

pub struct Family<'a> {
    pub name: String,
    pub kind: MetricType,
    pub help: &'a str,
    pub unit: &'a str,
}

pub struct Series<'a> {
    pub family: &'a Family<'a>,
    /// With the name.
    pub labels: &'a Labels<'a>,
    pub value: Value<'a>,
    pub unix_millis: i64,
    pub start_unix_millis: i64,
    pub exemplars: Vec<&'a Exemplar>,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Float(f64),
    Native(&'a ExponentialHistogramDataPoint),
}

impl Translation {
    /// Returns how many points have no form in Prometheus: deltas, mostly.
    pub fn visit(&self, request: &Request, visit: &mut dyn FnMut(Series<'_>)) -> usize {
        let mut left_out = 0;
        request.for_each_metric_group(|group| left_out += self.visit_group(&group, visit));
        left_out
    }

    fn visit_group(&self, group: &MetricGroup<'_>, visit: &mut dyn FnMut(Series<'_>)) -> usize {
        let (resource, mut left_out, mut latest, mut are_all_scraped) =
            (group.resource().attributes, 0, None, true);
        let mut note_time = |series: Series<'_>| {
            let is_stale = matches!(series.value, Value::Float(value) if value.to_bits() == STALE);
            latest = latest.max((!is_stale).then_some(series.unix_millis));
            visit(series);
        };
        for (scope, metrics) in group.scopes() {
            let shared =
                [false, true].map(|is_scraped| self.shared_labels(&resource, Some(&scope), is_scraped));
            for metric in metrics {
                let scraped_as = text_of(&metric.metadata, TYPE_KEY)
                    .and_then(|word| MetricType::parse(&word, Format::OpenMetrics));
                are_all_scraped &= scraped_as.is_some();
                let strategy = if scraped_as.is_some() { Strategy::NoTranslation } else { self.strategy };
                let (family, shared) =
                    (self.family(&metric, scraped_as, strategy), &shared[usize::from(scraped_as.is_some())]);
                left_out +=
                    Flattener { family: &family, shared, strategy, visit: &mut note_time }.metric(&metric);
            }
        }
        let is_news =
            |key: &str| !(IDENTITY_KEYS.contains(&key) || (are_all_scraped && SCRAPE_KEYS.contains(&key)));
        let news: Vec<_> = resource.iter().filter(|attribute| is_news(&attribute.key)).cloned().collect();
        if let Some(unix_millis) = latest.filter(|_| self.target_info && !news.is_empty()) {
            let family = Family {
                name: self.prefixed("target_info".to_owned()),
                kind: MetricType::Gauge,
                help: "Target metadata",
                unit: "",
            };
            let shared = &self.shared_labels(&resource, None, are_all_scraped);
            let mut flattener = Flattener { family: &family, shared, strategy: self.strategy, visit };
            flattener.point(&news, unix_millis.cast_unsigned() * 1_000_000, 0, 0).emit(
                "",
                Value::Float(1.0),
                Vec::new(),
            );
        }
        left_out
    }

    fn family<'a>(
        &self,
        metric: &'a Metric,
        scraped_as: Option<MetricType>,
        strategy: Strategy,
    ) -> Family<'a> {
        let kind = match (&metric.data, scraped_as) {
            (Some(Data::Sum(sum)), _) if sum.is_monotonic => MetricType::Counter,
            (Some(Data::Histogram(_) | Data::ExponentialHistogram(_)), _) => MetricType::Histogram,
            (Some(Data::Summary(_)), _) => MetricType::Summary,
            (_, Some(MetricType::Unknown)) => MetricType::Unknown,
            _ => MetricType::Gauge,
        };
        let name = self.prefixed(strategy.metric(&metric.name, &metric.unit, kind));
        Family { name, kind, help: &metric.description, unit: &metric.unit }
    }

    fn prefixed(&self, name: String) -> String {
        if self.namespace.is_empty() { name } else { format!("{}_{name}", self.namespace) }
    }

    /// The labels that a resource and scope give to each of their series.
    fn shared_labels(
        &self,
        resource: &[KeyValue],
        scope: Option<&InstrumentationScope>,
        is_scraped: bool,
    ) -> Labels<'static> {
        let mut labels = self.constant_labels.clone();
        let matches = |patterns: &[Pattern], key| patterns.iter().any(|pattern| pattern.matches(key));
        let promoted = resource
            .iter()
            .filter(|pair| matches(&self.included, &pair.key) && !matches(&self.excluded, &pair.key));
        labels.extend(promoted.map(|pair| (self.strategy.label(&pair.key), text(pair.value.as_ref()))));
        if let Some(scope) =
            scope.filter(|scope| scope.name != OWN_SCOPE && (self.scope_labels || is_scraped))
        {
            labels.extend(scope.attributes.iter().map(|pair| {
                (format!("otel_scope_{}", self.strategy.label(&pair.key)), text(pair.value.as_ref()))
            }));
            labels.extend([("otel_scope_name", &scope.name), ("otel_scope_version", &scope.version)]);
        }
        let [name, namespace, instance] = IDENTITY_KEYS.map(|key| text_of(resource, key));
        let job = match (namespace.filter(|_| !is_scraped), name) {
            (Some(namespace), Some(name)) => Some(format!("{namespace}/{name}").into()),
            (_, name) => name,
        };
        labels.extend(
            [("job", job), ("instance", instance)]
                .into_iter()
                .filter_map(|(label, value)| Some((label, value?))),
        );
        labels
    }
}

struct Flattener<'a> {
    family: &'a Family<'a>,
    shared: &'a Labels<'a>,
    strategy: Strategy,
    visit: &'a mut dyn FnMut(Series<'_>),
}

impl Flattener<'_> {
    fn metric(&mut self, metric: &Metric) -> usize {
        macro_rules! open {
            ($point:ident) => {
                self.point(
                    &$point.attributes,
                    $point.time_unix_nano,
                    $point.start_time_unix_nano,
                    $point.flags,
                )
            };
        }
        let is_delta = |temporality: i32| temporality as u64 != CUMULATIVE;
        let numbers = match &metric.data {
            Some(Data::Sum(data)) if is_delta(data.aggregation_temporality) => return data.data_points.len(),
            Some(Data::Histogram(data)) if is_delta(data.aggregation_temporality) => {
                return data.data_points.len();
            }
            Some(Data::ExponentialHistogram(data)) if is_delta(data.aggregation_temporality) => {
                return data.data_points.len();
            }
            Some(Data::Gauge(data)) => &data.data_points,
            Some(Data::Sum(data)) => &data.data_points,
            Some(Data::Histogram(data)) => {
                for point in &data.data_points {
                    let (mut open, mut below, mut cumulative) = (open!(point), f64::NEG_INFINITY, 0u64);
                    open.totals(point.count, point.sum);
                    for (&bound, &count) in
                        point.explicit_bounds.iter().chain([&f64::INFINITY]).zip(&point.bucket_counts)
                    {
                        cumulative = cumulative.saturating_add(count);
                        let within = point.exemplars.iter().filter(|exemplar| {
                            below < exemplar_value(exemplar) && exemplar_value(exemplar) <= bound
                        });
                        open.labels.set("le", format_bound(bound));
                        open.emit("_bucket", Value::Float(cumulative as f64), within.take(1).collect());
                        below = bound;
                    }
                }
                return 0;
            }
            Some(Data::Summary(data)) => {
                for point in &data.data_points {
                    let mut open = open!(point);
                    open.totals(point.count, Some(point.sum));
                    for quantile in &point.quantile_values {
                        open.labels.set("quantile", format_bound(quantile.quantile));
                        open.emit("", Value::Float(quantile.value), Vec::new());
                    }
                }
                return 0;
            }
            Some(Data::ExponentialHistogram(data)) => {
                let (fine, coarse): (Vec<_>, Vec<_>) =
                    data.data_points.iter().partition(|point| point.scale >= LOWEST_SCALE);
                fine.into_iter().for_each(|point| {
                    open!(point).emit("", Value::Native(point), point.exemplars.iter().collect())
                });
                return coarse.len();
            }
            None => return 0,
        };
        for point in numbers {
            let value = match point.value {
                Some(number_data_point::Value::AsInt(value)) => value as f64,
                Some(number_data_point::Value::AsDouble(value)) => value,
                None => 0.0,
            };
            open!(point).emit("", Value::Float(value), point.exemplars.iter().collect());
        }
        0
    }

    fn point<'p>(
        &'p mut self,
        attributes: &'p [KeyValue],
        unix_nanos: u64,
        start_unix_nanos: u64,
        flags: u32,
    ) -> OpenPoint<'p> {
        let mut labels = Labels::default();
        for KeyValue { key, value, .. } in attributes.iter().filter(|pair| !pair.key.is_empty()) {
            let (name, value) = (self.strategy.label(key), text(value.as_ref()));
            // Keys that differ only in what is escaped share a label.
            let value = match labels.get(&name) {
                "" => value,
                earlier => format!("{earlier};{value}").into(),
            };
            labels.set(name, value);
        }
        for (name, value) in self.shared.iter() {
            if matches!(name, "job" | "instance") {
                labels.set(name, value)
            } else {
                labels.fill(name, value)
            }
        }
        let [unix_millis, start_unix_millis] =
            [unix_nanos, start_unix_nanos].map(|nanos| (nanos / 1_000_000).cast_signed());
        let is_stale = u64::from(flags) & NO_RECORDED_VALUE != 0;
        OpenPoint { family: self.family, labels, unix_millis, start_unix_millis, is_stale, visit: self.visit }
    }
}

struct OpenPoint<'a> {
    family: &'a Family<'a>,
    labels: Labels<'a>,
    unix_millis: i64,
    start_unix_millis: i64,
    is_stale: bool,
    visit: &'a mut dyn FnMut(Series<'_>),
}

impl OpenPoint<'_> {
    fn totals(&mut self, count: u64, sum: Option<f64>) {
        self.emit("_count", Value::Float(count as f64), Vec::new());
        if let Some(sum) = sum {
            self.emit("_sum", Value::Float(sum), Vec::new());
        }
    }

    fn emit(&mut self, suffix: &str, value: Value<'_>, exemplars: Vec<&Exemplar>) {
        let Self { family, unix_millis, start_unix_millis, .. } = *self;
        self.labels.set(
            METRIC_NAME,
            if suffix.is_empty() {
                Cow::from(&family.name)
            } else {
                format!("{}{suffix}", family.name).into()
            },
        );
        let value = if self.is_stale { Value::Float(f64::from_bits(STALE)) } else { value };
        (self.visit)(Series {
            family,
            labels: &self.labels,
            value,
            unix_millis,
            start_unix_millis,
            exemplars,
        });
    }
}

pub fn exemplar_value(exemplar: &Exemplar) -> f64 {
    match exemplar.value {
        Some(exemplar::Value::AsInt(value)) => value as f64,
        Some(exemplar::Value::AsDouble(value)) => value,
        None => 0.0,
    }
}

fn text_of<'a>(attributes: &'a [KeyValue], key: &str) -> Option<Cow<'a, str>> {
    attributes
        .iter()
        .find(|pair| pair.key == key)
        .map(|pair| text(pair.value.as_ref()))
        .filter(|text| !text.is_empty())
}

/// Arrays and maps become JSON, and bytes base64.
pub fn text(value: Option<&AnyValue>) -> Cow<'_, str> {
    match value.and_then(|value| value.value.as_ref()) {
        None => "".into(),
        Some(AttributeValue::StringValue(text)) => text.into(),
        Some(AttributeValue::BytesValue(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        Some(AttributeValue::DoubleValue(double)) => double.to_string().into(),
        Some(_) => as_json(value).to_string().into(),
    }
}

fn as_json(value: Option<&AnyValue>) -> serde_json::Value {
    match value.and_then(|value| value.value.as_ref()) {
        None | Some(AttributeValue::StringValueStrindex(_)) => json!(null),
        Some(AttributeValue::BoolValue(value)) => json!(value),
        Some(AttributeValue::IntValue(value)) => json!(value),
        Some(AttributeValue::DoubleValue(value)) => json!(value),
        Some(AttributeValue::StringValue(_) | AttributeValue::BytesValue(_)) => json!(text(value)),
        Some(AttributeValue::ArrayValue(array)) => {
            array.values.iter().map(|item| as_json(Some(item))).collect()
        }
        Some(AttributeValue::KvlistValue(map)) => {
            map.values.iter().map(|pair| (&pair.key, as_json(pair.value.as_ref()))).collect()
        }
    }
}
