//! Writes OTLP metrics from a layout and the values of one scrape.

use std::time::SystemTime;

use super::Format;
use super::families::{Family, MetricType, Role, ucum};
use super::labels::Labels;
use super::layout::{Layout, MetricLayout, Oddities, Part, PointLayout, ResourceLayout, ScopeLayout};
use super::page::{Sample, read_exemplar};
use super::scanner::Scanner;
use crate::otlp::put_text_attribute;
use crate::otlp::schema::Message;
use crate::otlp::wire::Put;

pub const CUMULATIVE: u64 = 2;
pub const NO_RECORDED_VALUE: u64 = 1;
/// The key in a metric's metadata that holds its type, and so shows that it was scraped.
pub const TYPE_KEY: &str = "prometheus.type";
pub const OWN_SCOPE: &str = "otolith/prometheus";

/// The number of a field, looked up while compiling.
macro_rules! field {
    ($message:ident . $name:ident) => {
        const { Message::$message.number(stringify!($name)) }
    };
}

/// The kind of OTLP metric that a family becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Gauge,
    Sum { is_monotonic: bool },
    Histogram,
    Summary,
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
}

pub fn attributes(shape: Shape, labels: &Labels<'_>) -> Vec<u8> {
    let number = match shape {
        Shape::Gauge | Shape::Sum { .. } => field!(NumberPoint.attributes),
        Shape::Histogram => field!(HistogramPoint.attributes),
        Shape::Summary => field!(SummaryPoint.attributes),
    };
    let mut out = Vec::with_capacity(labels.iter().map(|(name, value)| name.len() + value.len() + 8).sum());
    labels.iter().for_each(|(name, value)| put_text_attribute(&mut out, number, name, value));
    out
}

pub fn metric_header(family: &Family<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_text(field!(Metric.description), &family.help);
    out.put_text(field!(Metric.unit), ucum(family.unit));
    put_text_attribute(&mut out, field!(Metric.metadata), TYPE_KEY, family.kind.name());
    out
}

/// Empty for a series that names no scope, which is then written under Otolith's own.
pub fn scope_header<'a>(facts: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<u8> {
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

/// What makes a point the same from one layout to the next.
pub type Identity<'a> = (&'a (String, String), &'a [u8], &'a str, &'a [u8]);

pub fn identity<'a>(
    layout: &'a Layout,
    (resource, scope, metric): (&'a ResourceLayout, &'a ScopeLayout, &'a MetricLayout),
    point: &PointLayout,
) -> Identity<'a> {
    (&resource.job_and_instance, &scope.header, &metric.name, layout.attributes_of(point))
}

pub enum Values<'a> {
    Scraped {
        samples: &'a [Sample<'a>],
        honor_timestamps: bool,
    },
    /// Marks the points that are gone as stale.
    Stale {
        is_gone: &'a dyn Fn(Identity<'_>) -> bool,
    },
}

pub struct Writer<'a> {
    layout: &'a Layout,
    values: Values<'a>,
    unix_nanos: u64,
    oddities: &'a mut Oddities,
}

impl<'a> Writer<'a> {
    pub fn new(layout: &'a Layout, values: Values<'a>, time: SystemTime, oddities: &'a mut Oddities) -> Self {
        // Prometheus keeps milliseconds, and so do the timestamps of what it scrapes.
        let unix_millis = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
        Self { layout, values, unix_nanos: nanos(unix_millis as i64), oddities }
    }

    /// Appends the scopes of one resource to the body of a group, and counts their points.
    pub fn write(&mut self, resource: &ResourceLayout, out: &mut Vec<u8>) -> usize {
        let mut points = 0;
        for scope in &resource.scopes {
            points += put_unless_empty(out, field!(ResourceMetrics.scopeMetrics), |out| {
                if scope.header.is_empty() {
                    out.put_nested(field!(ScopeMetrics.scope), |out| {
                        out.put_text(field!(Scope.name), OWN_SCOPE);
                        out.put_text(field!(Scope.version), env!("CARGO_PKG_VERSION"));
                    });
                }
                out.extend_from_slice(&scope.header);
                let metric = |metric| {
                    put_unless_empty(out, field!(ScopeMetrics.metrics), |out| {
                        self.metric((resource, scope, metric), out)
                    })
                };
                scope.metrics.iter().map(metric).sum()
            });
        }
        points
    }

    fn metric(&mut self, place: (&ResourceLayout, &ScopeLayout, &MetricLayout), out: &mut Vec<u8>) -> usize {
        let metric = place.2;
        out.put_text(field!(Metric.name), &metric.name);
        out.extend_from_slice(&metric.header);
        let data = match metric.shape {
            Shape::Gauge => field!(Metric.gauge),
            Shape::Sum { .. } => field!(Metric.sum),
            Shape::Histogram => field!(Metric.histogram),
            Shape::Summary => field!(Metric.summary),
        };
        out.put_nested(data, |out| {
            if matches!(metric.shape, Shape::Sum { .. } | Shape::Histogram) {
                out.put_varint_field(field!(Sum.aggregationTemporality), CUMULATIVE);
            }
            if metric.shape == (Shape::Sum { is_monotonic: true }) {
                out.put_varint_field(field!(Sum.isMonotonic), 1);
            }
            let mut written = 0;
            for point in &metric.points {
                let parts = self.layout.parts_of(point);
                let (samples, honor_timestamps) = match self.values {
                    Values::Stale { is_gone }
                        if point.goes_stale && is_gone(identity(self.layout, place, point)) =>
                    {
                        (None, false)
                    }
                    Values::Stale { .. } => continue,
                    Values::Scraped { samples, honor_timestamps } => (Some(samples), honor_timestamps),
                };
                let reading = Reading { parts, samples, shape: metric.shape };
                if let Err(why) = reading.check() {
                    self.oddities.note(parts.len(), &metric.name, why);
                    continue;
                }
                let own_time = reading.sample(&parts[0]).unix_millis.filter(|_| honor_timestamps);
                out.put_nested(field!(Sum.dataPoints), |out| {
                    out.extend_from_slice(self.layout.attributes_of(point));
                    reading.write(own_time.map_or(self.unix_nanos, nanos), out);
                });
                written += 1;
            }
            written
        })
    }
}

fn put_unless_empty(
    out: &mut Vec<u8>,
    number: u32,
    write_points: impl FnOnce(&mut Vec<u8>) -> usize,
) -> usize {
    let start = out.len();
    let points = out.put_nested(number, write_points);
    if points == 0 {
        out.truncate(start);
    }
    points
}

/// The values of one point. A stale point has no samples, and reads 0 everywhere.
struct Reading<'a> {
    parts: &'a [Part],
    samples: Option<&'a [Sample<'a>]>,
    shape: Shape,
}

impl<'a> Reading<'a> {
    #[inline]
    fn sample(&self, part: &Part) -> Sample<'a> {
        self.samples.map(|samples| samples[part.sample as usize]).unwrap_or_default()
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = (f64, Sample<'a>)> {
        self.parts.iter().filter(move |part| part.role == role).map(|part| (part.bound, self.sample(part)))
    }

    fn finite_buckets(&self) -> impl Iterator<Item = (f64, Sample<'a>)> {
        self.with_role(Role::Bucket).filter(|&(bound, _)| bound < f64::INFINITY)
    }

    /// The cumulative counts of the buckets, ending with the count of all.
    fn counts(&self) -> impl Iterator<Item = f64> {
        self.finite_buckets().map(|(_, bucket)| bucket.value).chain([self.sample(&self.parts[0]).value])
    }

    #[inline]
    fn check(&self) -> Result<(), &'static str> {
        let has_counts = matches!(self.shape, Shape::Histogram | Shape::Summary);
        if has_counts && !std::iter::once(0.0).chain(self.counts()).chain([f64::MAX]).is_sorted() {
            return Err("has counts that are negative, not finite, or lower than those of an earlier bucket");
        }
        Ok(())
    }

    /// Time, start time, count and sum have the same numbers in every kind of point.
    #[inline]
    fn write(&self, unix_nanos: u64, out: &mut Vec<u8>) {
        out.put_fixed64_field(field!(NumberPoint.timeUnixNano), unix_nanos);
        for (_, created) in self.with_role(Role::Created).filter(|(_, created)| created.value > 0.0) {
            out.put_fixed64_field(
                field!(NumberPoint.startTimeUnixNano),
                nanos((created.value * 1000.0) as i64),
            );
        }
        let first = self.sample(&self.parts[0]);
        let flags = match self.shape {
            Shape::Gauge | Shape::Sum { .. } => {
                if self.samples.is_some() {
                    out.put_double_field(field!(NumberPoint.asDouble), first.value);
                }
                put_exemplar(out, field!(NumberPoint.exemplars), first.exemplar, unix_nanos);
                field!(NumberPoint.flags)
            }
            Shape::Histogram => {
                self.write_totals(first.value, out);
                if self.with_role(Role::Bucket).next().is_some() {
                    self.write_buckets(unix_nanos, out);
                }
                field!(HistogramPoint.flags)
            }
            Shape::Summary => {
                self.write_totals(first.value, out);
                for (quantile, sample) in self.with_role(Role::Quantile) {
                    out.put_nested(field!(SummaryPoint.quantileValues), |out| {
                        out.put_double_field(field!(Quantile.quantile), quantile);
                        out.put_double_field(field!(Quantile.value), sample.value);
                    });
                }
                field!(SummaryPoint.flags)
            }
        };
        if self.samples.is_none() {
            out.put_varint_field(flags, NO_RECORDED_VALUE);
        }
    }

    fn write_totals(&self, count: f64, out: &mut Vec<u8>) {
        out.put_fixed64_field(field!(HistogramPoint.count), count as u64);
        self.with_role(Role::Sum)
            .for_each(|(_, sum)| out.put_double_field(field!(HistogramPoint.sum), sum.value));
    }

    fn write_buckets(&self, unix_nanos: u64, out: &mut Vec<u8>) {
        out.put_nested(field!(HistogramPoint.bucketCounts), |out| {
            let mut below = 0;
            for count in self.counts().map(|count| count as u64) {
                out.extend_from_slice(&(count - below).to_le_bytes());
                below = count;
            }
        });
        out.put_nested(field!(HistogramPoint.explicitBounds), |out| {
            self.finite_buckets().for_each(|(bound, _)| out.extend_from_slice(&bound.to_le_bytes()));
        });
        for (_, bucket) in self.with_role(Role::Bucket) {
            put_exemplar(out, field!(HistogramPoint.exemplars), bucket.exemplar, unix_nanos);
        }
    }
}

#[inline]
fn put_exemplar(out: &mut Vec<u8>, number: u32, text: &str, point_nanos: u64) {
    if text.is_empty() {
        return;
    }
    out.put_nested(number, |out| {
        let exemplar =
            read_exemplar(&mut Scanner { rest: text, format: Format::OpenMetrics }, |name, value| {
                match (name.0, const_hex::decode(value.0)) {
                    ("trace_id", Ok(id)) if id.len() == 16 => {
                        out.put_delimited(field!(Exemplar.traceId), &id)
                    }
                    ("span_id", Ok(id)) if id.len() == 8 => out.put_delimited(field!(Exemplar.spanId), &id),
                    _ => put_text_attribute(
                        out,
                        field!(Exemplar.filteredAttributes),
                        &name.text(),
                        &value.text(),
                    ),
                }
            });
        if let Ok(exemplar) = exemplar {
            out.put_double_field(field!(Exemplar.asDouble), exemplar.value);
            out.put_fixed64_field(
                field!(Exemplar.timeUnixNano),
                exemplar.unix_millis.map_or(point_nanos, nanos),
            );
        }
    });
}

/// OTLP has no time before 1970.
fn nanos(unix_millis: i64) -> u64 {
    u64::try_from(unix_millis).unwrap_or(0).saturating_mul(1_000_000)
}
