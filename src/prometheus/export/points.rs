//! Reads valid metrics and their points where they lie, with the result that a decoder would give.
//!
//! What is rare goes to prost: exemplars, exponential buckets, and values that are not strings.

use std::borrow::Cow;
use std::iter::once_with;

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::exponential_histogram_data_point::Buckets;
use opentelemetry_proto::tonic::metrics::v1::summary_data_point::ValueAtQuantile;
use opentelemetry_proto::tonic::metrics::v1::{Exemplar, ExponentialHistogramDataPoint};

use super::values::text;
use crate::otlp::schema::Message;
use crate::otlp::take_short_text_attribute;
use crate::otlp::wire::{self, Width, merged};
use crate::prometheus::Format;
use crate::prometheus::encode::{
    CREATED_KEY, CUMULATIVE, NATIVE_KEY, NO_INF_KEY, NO_RECORDED_VALUE, NO_SUM_KEY, TYPE_KEY, field,
};
use crate::prometheus::families::MetricType;
use crate::prometheus::native::{Bucket, CUSTOM_SCHEMA, Native, SCHEMAS};

#[derive(Default)]
pub struct Metric<'a> {
    pub name: &'a str,
    pub help: &'a str,
    pub unit: &'a str,
    /// The type that it had on its page.
    pub scraped_as: Option<MetricType>,
    /// Its start times were `_created` series on that page.
    pub had_created_series: bool,
    /// It was scraped as a native histogram with custom buckets.
    pub was_native: bool,
    pub had_no_sum: bool,
    pub had_no_inf_bucket: bool,
    /// The number of the field that holds its data.
    data_number: u32,
    /// Its fields from the first that counts as data.
    from_data: &'a [u8],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Gauge,
    Counter,
    Histogram,
    Exponential,
    Summary,
}

impl<'a> Metric<'a> {
    pub fn read(encoded: &'a [u8]) -> Self {
        let (mut metric, mut rest) = (Self::default(), encoded);
        let text = |content| str::from_utf8(content).unwrap_or_default();
        for field in wire::fields(encoded) {
            match (field.number, Message::Metric.child(field.number)) {
                (number, _) if number == field!(Metric.name) => metric.name = text(field.content()),
                (number, _) if number == field!(Metric.description) => metric.help = text(field.content()),
                (number, _) if number == field!(Metric.unit) => metric.unit = text(field.content()),
                (_, Some(Message::KeyValue)) => metric.note(&Attribute::read(field.content())),
                (number, Some(_)) if number != metric.data_number => {
                    (metric.data_number, metric.from_data) = (number, rest)
                }
                _ => {}
            }
            rest = &rest[field.raw.len()..];
        }
        metric
    }

    fn note(&mut self, Attribute { key, value }: &Attribute<'_>) {
        if *key == TYPE_KEY.as_bytes() {
            self.scraped_as = MetricType::parse(&String::from_utf8_lossy(value), Format::OpenMetrics);
        }
        self.had_created_series |= *key == CREATED_KEY.as_bytes();
        self.was_native |= *key == NATIVE_KEY.as_bytes();
        self.had_no_sum |= *key == NO_SUM_KEY.as_bytes();
        self.had_no_inf_bucket |= *key == NO_INF_KEY.as_bytes();
    }

    /// `None` for deltas, which Prometheus has no form for, and if there is no data.
    pub fn kind(&self) -> Option<Kind> {
        self.kind_and_is_delta().filter(|&(_, is_delta)| !is_delta).map(|(kind, _)| kind)
    }

    pub fn kind_and_is_delta(&self) -> Option<(Kind, bool)> {
        let (mut is_cumulative, mut is_monotonic) = (false, false);
        let data = Message::Metric.child(self.data_number)?;
        if !matches!(data, Message::Gauge | Message::Summary) {
            self.data().for_each(|field| {
                if field.number == field!(Sum.aggregationTemporality) {
                    is_cumulative = u64::from(field.bits() as u32) == CUMULATIVE;
                } else if field.number == field!(Sum.isMonotonic) {
                    is_monotonic = field.bits() != 0;
                }
            });
        }
        Some(match data {
            Message::Gauge => (Kind::Gauge, false),
            Message::Summary => (Kind::Summary, false),
            Message::Sum => (if is_monotonic { Kind::Counter } else { Kind::Gauge }, !is_cumulative),
            Message::Histogram => (Kind::Histogram, !is_cumulative),
            _ => (Kind::Exponential, !is_cumulative),
        })
    }

    pub fn is_sum(&self) -> bool {
        matches!(Message::Metric.child(self.data_number), Some(Message::Sum))
    }

    pub fn points(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.data().filter(|field| field.number == field!(Sum.dataPoints)).map(|field| field.content())
    }

    fn data(&self) -> impl Iterator<Item = wire::Field<'a>> + use<'a> {
        wire::contents(self.from_data, self.data_number).flat_map(wire::fields)
    }
}

/// Both parts are UTF-8.
#[derive(Hash)]
pub struct Attribute<'a> {
    pub key: Cow<'a, [u8]>,
    pub value: Cow<'a, [u8]>,
}

impl<'a> Attribute<'a> {
    fn read(key_value: &'a [u8]) -> Self {
        let plain = || {
            let mut rest = key_value;
            let key = wire::take_content(&mut rest, field!(KeyValue.key))?;
            let mut any = wire::take_content(&mut rest, field!(KeyValue.value))?;
            let value = wire::take_content(&mut any, field!(AnyValue.stringValue))?;
            (rest.is_empty() && any.is_empty()).then(|| Self { key: key.into(), value: value.into() })
        };
        plain().unwrap_or_else(|| Self::from(&merged::<KeyValue>([key_value])))
    }
}

impl From<&KeyValue> for Attribute<'_> {
    fn from(KeyValue { key, value, .. }: &KeyValue) -> Self {
        Self {
            key: key.clone().into_bytes().into(),
            value: text(value.as_ref()).into_owned().into_bytes().into(),
        }
    }
}

/// A point of any kind. One is used for many in turn, so that its lists are allocated once.
#[derive(Default)]
pub struct Point<'a> {
    pub attributes: Vec<Attribute<'a>>,
    pub exemplars: Vec<Exemplar>,
    pub numbers: Numbers,
    encoded: &'a [u8],
}

#[derive(Default)]
pub struct Numbers {
    pub unix_nanos: u64,
    pub start_unix_nanos: u64,
    pub is_stale: bool,
    /// Of a gauge or counter.
    pub value: f64,
    pub count: u64,
    pub sum: Option<f64>,
}

impl<'a> Point<'a> {
    #[inline]
    pub fn read(&mut self, kind: Kind, encoded: &'a [u8]) {
        const NONE: u32 = 0;
        let (attributes, flags, exemplars) = match kind {
            Kind::Gauge | Kind::Counter => {
                (field!(NumberPoint.attributes), field!(NumberPoint.flags), field!(NumberPoint.exemplars))
            }
            Kind::Histogram => (
                field!(HistogramPoint.attributes),
                field!(HistogramPoint.flags),
                field!(HistogramPoint.exemplars),
            ),
            Kind::Exponential => (
                field!(ExponentialPoint.attributes),
                field!(ExponentialPoint.flags),
                field!(ExponentialPoint.exemplars),
            ),
            Kind::Summary => (field!(SummaryPoint.attributes), field!(SummaryPoint.flags), NONE),
        };
        self.attributes.clear();
        self.exemplars.clear();
        (self.numbers, self.encoded) = (Numbers::default(), encoded);
        let (numbers, is_number) = (&mut self.numbers, matches!(kind, Kind::Gauge | Kind::Counter));
        let mut rest = encoded;
        loop {
            while let Some([key, value]) = take_short_text_attribute(&mut rest, attributes) {
                // Unlike `push`, this builds it in its place, which takes half the time.
                self.attributes.extend(once_with(|| Attribute { key: key.into(), value: value.into() }));
            }
            let Some(field) = wire::fields(rest).next() else { return };
            rest = &rest[field.raw.len()..];
            // Times, count and sum have the same numbers in every kind of point.
            match (field.number, field.bits()) {
                (number, _) if number == attributes => self.attributes.push(Attribute::read(field.content())),
                (number, _) if number == exemplars => self.exemplars.push(merged([field.content()])),
                (number, bits) if number == flags => numbers.is_stale = bits & NO_RECORDED_VALUE != 0,
                (number, bits) if number == field!(NumberPoint.timeUnixNano) => numbers.unix_nanos = bits,
                (number, bits) if number == field!(NumberPoint.startTimeUnixNano) => {
                    numbers.start_unix_nanos = bits
                }
                (number, bits) if is_number && number == field!(NumberPoint.asDouble) => {
                    numbers.value = f64::from_bits(bits)
                }
                (number, bits) if is_number && number == field!(NumberPoint.asInt) => {
                    numbers.value = bits.cast_signed() as f64
                }
                (number, bits) if number == field!(HistogramPoint.count) => numbers.count = bits,
                (number, bits) if number == field!(HistogramPoint.sum) => {
                    numbers.sum = Some(f64::from_bits(bits))
                }
                _ => {}
            }
        }
    }

    /// Of a histogram.
    pub fn bounds(&self) -> impl Iterator<Item = f64> + use<'a> {
        let all = wire::numbers(self.encoded, field!(HistogramPoint.explicitBounds), Width::Eight);
        all.map(f64::from_bits).take_while(|&bound| bound < f64::INFINITY)
    }

    /// Of a histogram.
    pub fn bucket_counts(&self) -> impl Iterator<Item = u64> + use<'a> {
        wire::numbers(self.encoded, field!(HistogramPoint.bucketCounts), Width::Eight)
    }

    /// Of a summary.
    pub fn quantiles(&self) -> impl Iterator<Item = ValueAtQuantile> + use<'a> {
        wire::contents(self.encoded, field!(SummaryPoint.quantileValues)).map(|quantile| merged([quantile]))
    }

    /// Of either kind of histogram. `None` if Prometheus would refuse it.
    pub fn to_native(&self, kind: Kind) -> Option<Native> {
        let totals =
            Native { count: self.numbers.count, sum: self.numbers.sum.unwrap_or(0.0), ..Native::default() };
        if kind == Kind::Histogram {
            let (positive, bounds) = (Bucket::list((0..).zip(self.bucket_counts())), self.bounds().collect());
            return Some(Native { schema: CUSTOM_SCHEMA, positive, bounds, ..totals });
        }
        let ExponentialHistogramDataPoint { scale, zero_threshold, zero_count, positive, negative, .. } =
            merged([self.encoded]);
        let [positive, negative] = [positive, negative].map(|side| {
            let Buckets { offset, bucket_counts } = side.unwrap_or_default();
            Bucket::list((offset.into()..).zip(bucket_counts))
        });
        let mut native = Native { schema: scale, zero_threshold, zero_count, positive, negative, ..totals };
        native.coarsen_to(*SCHEMAS.end());
        (SCHEMAS.contains(&native.schema) && (self.numbers.is_stale || is_sound(&native))).then_some(native)
    }
}

/// Its buckets have indexes that Prometheus can hold, and add up to its count.
fn is_sound(native: &Native) -> bool {
    let total =
        native.positive.iter().chain(&native.negative).try_fold(native.zero_count, |total, bucket| {
            i32::try_from(bucket.index + native.index_shift()).ok().and(total.checked_add(bucket.count))
        });
    // An observation of NaN is in no bucket.
    total.is_some_and(|total| total == native.count || (native.sum.is_nan() && total < native.count))
}
