//! Writes OTLP metrics from a layout and the values of one scrape.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::SystemTime;

use foldhash::HashSet;

use super::families::{Family, MetricType, ucum};
use super::labels::Labels;
use super::layout::{
    Layout, MetricLayout, MetricPlace, Oddities, PointLayout, PointsByMetric, ResourceLayout, identity,
};
use super::page::Sample;
use super::reading::{Reading, nanos};
use super::texts::Reader;
use crate::otlp::put_text_attribute;
use crate::otlp::wire::Put;

pub const CUMULATIVE: u64 = 2;
pub const NO_RECORDED_VALUE: u64 = 1;
/// The key in a metric's metadata that holds its type, and so shows that it was scraped.
pub const TYPE_KEY: &str = "prometheus.type";
/// Keys in the metadata with which the Prometheus exporters give a metric back as it came: its start
/// times were `_created` series, or its explicit buckets were those of a native histogram.
pub const CREATED_KEY: &str = "prometheus.created_series";
pub const NATIVE_KEY: &str = "prometheus.native_histogram";
/// Likewise: its summaries had no `_sum`, or its histograms no `+Inf` bucket, which OTLP implies.
pub const NO_SUM_KEY: &str = "prometheus.no_sum_series";
pub const NO_INF_KEY: &str = "prometheus.no_inf_bucket";
pub const TARGET_INFO: &str = "target_info";
/// A page's `target_info` in OTLP, where its own name would clash with the one that a backend
/// makes of the resource.
pub const SCRAPED_TARGET_INFO: &str = "otolith_scraped_target_info";
pub const OWN_SCOPE: &str = "otolith/prometheus";
const TIME_AND_VALUE_BYTES: usize = 18;

/// The number of a field, looked up while compiling.
macro_rules! field {
    ($message:ident . $name:ident) => {
        const { $crate::otlp::schema::Message::$message.number(stringify!($name)) }
    };
}
pub(super) use field;

/// The kind of OTLP metric that a family becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Gauge,
    Sum {
        is_monotonic: bool,
    },
    Histogram,
    Summary,
    Exponential,
    /// A histogram that was native, and so one series.
    CustomBuckets,
}

impl Shape {
    pub fn of(kind: MetricType) -> Self {
        match kind {
            MetricType::Counter => Self::Sum { is_monotonic: true },
            MetricType::Info | MetricType::StateSet => Self::Sum { is_monotonic: false },
            MetricType::Histogram => Self::Histogram,
            MetricType::Summary => Self::Summary,
            // OTLP has no gauge histogram. Its series pass as gauges, so nothing is lost.
            MetricType::Gauge | MetricType::GaugeHistogram | MetricType::Unknown => Self::Gauge,
        }
    }

    #[inline]
    pub(super) fn of_native(sample: &Sample<'_>) -> Option<Self> {
        sample
            .native()
            .map(|native| if native.histogram.is_custom() { Self::CustomBuckets } else { Self::Exponential })
    }

    pub fn is_native(self) -> bool {
        matches!(self, Self::Exponential | Self::CustomBuckets)
    }

    pub fn has_several_series(self) -> bool {
        matches!(self, Self::Histogram | Self::Summary)
    }
}

pub fn attributes(shape: Shape, labels: &Labels<'_>) -> Vec<u8> {
    let number = match shape {
        Shape::Gauge | Shape::Sum { .. } => field!(NumberPoint.attributes),
        Shape::Histogram | Shape::CustomBuckets => field!(HistogramPoint.attributes),
        Shape::Exponential => field!(ExponentialPoint.attributes),
        Shape::Summary => field!(SummaryPoint.attributes),
    };
    let mut out = Vec::with_capacity(labels.iter().map(|(name, value)| name.len() + value.len() + 8).sum());
    labels.iter().for_each(|(name, value)| put_text_attribute(&mut out, number, name, value));
    out
}

pub fn metric_header(family: &Family<'_>, shape: Shape) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_text(field!(Metric.description), family.help);
    out.put_text(field!(Metric.unit), ucum(family.unit));
    put_text_attribute(&mut out, field!(Metric.metadata), TYPE_KEY, family.kind.name());
    if shape == Shape::CustomBuckets {
        note(&mut out, NATIVE_KEY);
    }
    out
}

pub fn note(metric_header: &mut Vec<u8>, key: &str) {
    put_text_attribute(metric_header, field!(Metric.metadata), key, "true");
}

/// A series that names no scope gets Otolith's own. So no header is empty: glibc can take over
/// 100 ns to compare two empty vectors, whose pointers lead to no page.
pub fn scope_header<'a>(facts: impl Iterator<Item = (&'a str, &'a str)>) -> Cow<'static, [u8]> {
    static OWN: LazyLock<Vec<u8>> = LazyLock::new(|| {
        named_scope([("name", OWN_SCOPE), ("version", env!("CARGO_PKG_VERSION"))].into_iter())
    });
    let named = named_scope(facts);
    if named.is_empty() { Cow::Borrowed(&OWN) } else { named.into() }
}

fn named_scope<'a>(facts: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<u8> {
    let (mut scope, mut out) = (Vec::new(), Vec::new());
    for (fact, value) in facts {
        match fact {
            "name" => scope.put_text(field!(Scope.name), value),
            "version" => scope.put_text(field!(Scope.version), value),
            "schema_url" => out.put_text(field!(ScopeMetrics.schemaUrl), value),
            key => put_text_attribute(&mut scope, field!(Scope.attributes), key, value),
        }
    }
    if !scope.is_empty() {
        out.put_delimited(field!(ScopeMetrics.scope), &scope);
    }
    out
}

pub enum Values<'a> {
    Scraped {
        samples: &'a [Sample<'a>],
        honor_timestamps: bool,
    },
    /// Marks the points that are gone as stale.
    Stale {
        remaining: &'a PointsByMetric<'a>,
    },
}

pub struct Writer<'a> {
    layout: &'a Layout,
    /// At the point that is to be written next.
    attributes: Reader<'a>,
    values: Values<'a>,
    unix_nanos: u64,
    oddities: &'a mut Oddities,
}

impl<'a> Writer<'a> {
    pub fn new(layout: &'a Layout, values: Values<'a>, time: SystemTime, oddities: &'a mut Oddities) -> Self {
        // Prometheus keeps milliseconds, and so do the timestamps of what it scrapes.
        let unix_millis = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
        Self {
            layout,
            attributes: layout.attributes.reader(),
            values,
            unix_nanos: nanos(unix_millis as i64),
            oddities,
        }
    }

    /// Appends the scopes of one resource to the body of a group, and counts their points. The
    /// resources must come in the layout's order.
    pub fn write(&mut self, resource: &ResourceLayout, out: &mut Vec<u8>) -> usize {
        let mut points = 0;
        for scope in &resource.scopes {
            let room = out.capacity() - out.len();
            points += put_unless_empty(out, field!(ResourceMetrics.scopeMetrics), room, |out| {
                out.extend_from_slice(&scope.header);
                let metric = |metric| {
                    put_unless_empty(out, field!(ScopeMetrics.metrics), self.guessed_len(metric), |out| {
                        self.metric((resource, scope, metric), out)
                    })
                };
                scope.metrics.iter().map(metric).sum()
            });
        }
        points
    }

    fn metric(&mut self, place: MetricPlace<'_>, out: &mut Vec<u8>) -> usize {
        let metric = place.2;
        out.put_text(field!(Metric.name), &metric.name);
        out.extend_from_slice(&metric.header);
        let data = match metric.shape {
            Shape::Gauge => field!(Metric.gauge),
            Shape::Sum { .. } => field!(Metric.sum),
            Shape::Histogram | Shape::CustomBuckets => field!(Metric.histogram),
            Shape::Exponential => field!(Metric.exponentialHistogram),
            Shape::Summary => field!(Metric.summary),
        };
        out.put_nested_of_about(data, self.guessed_len(metric), |out| {
            if !matches!(metric.shape, Shape::Gauge | Shape::Summary) {
                out.put_varint_field(field!(Sum.aggregationTemporality), CUMULATIVE);
            }
            if metric.shape == (Shape::Sum { is_monotonic: true }) {
                out.put_varint_field(field!(Sum.isMonotonic), 1);
            }
            let remaining = match self.values {
                Values::Stale { remaining } => remaining.get(&identity(place)),
                Values::Scraped { .. } => None,
            };
            let mut written = 0;
            for point in &metric.points {
                written += usize::from(self.point(metric, point, remaining, out));
                self.attributes.advance();
            }
            written
        })
    }

    /// Says whether it wrote the point.
    #[inline(always)]
    fn point(
        &mut self,
        metric: &MetricLayout,
        point: &PointLayout,
        remaining: Option<&HashSet<&[u8]>>,
        out: &mut Vec<u8>,
    ) -> bool {
        let attributes = self.attributes.peek().unwrap_or_default();
        let (samples, honor_timestamps) = match self.values {
            Values::Stale { .. }
                if point.goes_stale && !remaining.is_some_and(|it| it.contains(attributes)) =>
            {
                (None, false)
            }
            Values::Stale { .. } => return false,
            Values::Scraped { samples, honor_timestamps } => (Some(samples), honor_timestamps),
        };
        let parts = self.layout.parts_of(point);
        let reading = Reading { parts, samples, shape: metric.shape };
        if let Err(why) = reading.check() {
            self.oddities.note(parts.len(), &metric.name, why);
            return false;
        }
        let own_time = reading.sample(&parts[0]).unix_millis.filter(|_| honor_timestamps);
        out.put_nested_of_about(field!(Sum.dataPoints), attributes.len() + TIME_AND_VALUE_BYTES, |out| {
            out.extend_from_slice(attributes);
            reading.write(own_time.map_or(self.unix_nanos, nanos), out);
        });
        true
    }

    /// Of the metric that is to be written next.
    fn guessed_len(&self, metric: &MetricLayout) -> usize {
        self.attributes.peek().map_or(0, |first| (first.len() + TIME_AND_VALUE_BYTES) * metric.points.len())
    }
}

fn put_unless_empty(
    out: &mut Vec<u8>,
    number: u32,
    guessed_len: usize,
    write_points: impl FnOnce(&mut Vec<u8>) -> usize,
) -> usize {
    let start = out.len();
    let points = out.put_nested_of_about(number, guessed_len, write_points);
    if points == 0 {
        out.truncate(start);
    }
    points
}
