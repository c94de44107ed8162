//! The messages of `io.prometheus.client`. Texts are bytes, since Prometheus checks only some.

use bytes::Bytes;
use prost::Message;

/// The field of a [`Family`] that lists its metrics, which are decoded one at a time.
pub const FAMILY_METRICS: u32 = 4;

#[derive(Message)]
pub struct Family {
    #[prost(bytes = "bytes", tag = "1")]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub help: Bytes,
    #[prost(int32, tag = "3")]
    pub kind: i32,
    #[prost(bytes = "bytes", tag = "5")]
    pub unit: Bytes,
}

#[derive(Message)]
pub struct Metric {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
    #[prost(message, required, tag = "2")]
    pub gauge: Gauge,
    #[prost(message, required, tag = "3")]
    pub counter: Counter,
    #[prost(message, required, tag = "4")]
    pub summary: Summary,
    #[prost(message, required, tag = "5")]
    pub untyped: Gauge,
    /// 0 is none.
    #[prost(int64, tag = "6")]
    pub unix_millis: i64,
    #[prost(message, required, tag = "7")]
    pub histogram: Histogram,
}

#[derive(Message)]
pub struct Label {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub name: Option<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Message)]
pub struct Gauge {
    #[prost(double, tag = "1")]
    pub value: f64,
}

#[derive(Message)]
pub struct Counter {
    #[prost(double, tag = "1")]
    pub value: f64,
    #[prost(message, optional, tag = "2")]
    pub exemplar: Option<Exemplar>,
    #[prost(message, optional, tag = "3")]
    pub start: Option<Timestamp>,
}

#[derive(Message)]
pub struct Summary {
    #[prost(uint64, tag = "1")]
    pub count: u64,
    #[prost(double, tag = "2")]
    pub sum: f64,
    #[prost(message, repeated, tag = "3")]
    pub quantiles: Vec<Quantile>,
    #[prost(message, optional, tag = "4")]
    pub start: Option<Timestamp>,
}

#[derive(Message)]
pub struct Quantile {
    #[prost(double, tag = "1")]
    pub quantile: f64,
    #[prost(double, tag = "2")]
    pub value: f64,
}

/// It may be classic, native or both, and its counts may be whole or floats.
#[derive(Message)]
pub struct Histogram {
    #[prost(uint64, tag = "1")]
    pub count: u64,
    #[prost(double, tag = "2")]
    pub sum: f64,
    #[prost(message, repeated, tag = "3")]
    pub buckets: Vec<ClassicBucket>,
    #[prost(double, tag = "4")]
    pub float_count: f64,
    #[prost(sint32, tag = "5")]
    pub schema: i32,
    #[prost(double, tag = "6")]
    pub zero_threshold: f64,
    #[prost(uint64, tag = "7")]
    pub zero_count: u64,
    #[prost(double, tag = "8")]
    pub float_zero_count: f64,
    #[prost(message, repeated, tag = "9")]
    pub negative_spans: Vec<Span>,
    #[prost(sint64, repeated, tag = "10")]
    pub negative_deltas: Vec<i64>,
    #[prost(double, repeated, tag = "11")]
    pub negative_floats: Vec<f64>,
    #[prost(message, repeated, tag = "12")]
    pub positive_spans: Vec<Span>,
    #[prost(sint64, repeated, tag = "13")]
    pub positive_deltas: Vec<i64>,
    #[prost(double, repeated, tag = "14")]
    pub positive_floats: Vec<f64>,
    #[prost(message, optional, tag = "15")]
    pub start: Option<Timestamp>,
    #[prost(message, repeated, tag = "16")]
    pub exemplars: Vec<Exemplar>,
}

#[derive(Message)]
pub struct ClassicBucket {
    #[prost(uint64, tag = "1")]
    pub cumulative_count: u64,
    #[prost(double, tag = "2")]
    pub bound: f64,
    #[prost(message, optional, tag = "3")]
    pub exemplar: Option<Exemplar>,
    #[prost(double, tag = "4")]
    pub float_cumulative_count: f64,
}

/// A run of buckets, `offset` after the end of the run before.
#[derive(Message)]
pub struct Span {
    #[prost(sint32, tag = "1")]
    pub offset: i32,
    #[prost(uint32, tag = "2")]
    pub length: u32,
}

#[derive(Message)]
pub struct Exemplar {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
    #[prost(double, tag = "2")]
    pub value: f64,
    #[prost(message, optional, tag = "3")]
    pub time: Option<Timestamp>,
}

#[derive(Clone, Copy, Message)]
pub struct Timestamp {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl Timestamp {
    pub fn unix_millis(self) -> i64 {
        self.seconds.saturating_mul(1000).saturating_add(i64::from(self.nanos / 1_000_000))
    }
}

impl Histogram {
    pub fn is_native(&self) -> bool {
        !(self.positive_spans.is_empty() && self.negative_spans.is_empty())
            || self.zero_threshold > 0.0
            || self.zero_count > 0
    }

    pub fn has_floats(&self) -> bool {
        !(self.positive_floats.is_empty() && self.negative_floats.is_empty())
            || self.float_count > 0.0
            || self.float_zero_count > 0.0
    }

    pub fn classic_count(&self) -> f64 {
        either(self.float_count, self.count)
    }
}

impl ClassicBucket {
    pub fn count(&self) -> f64 {
        either(self.float_cumulative_count, self.cumulative_count)
    }
}

fn either(float: f64, whole: u64) -> f64 {
    if float == 0.0 { whole as f64 } else { float }
}
