//! Seeded OTLP requests. Every field is named, so one that OTLP gains fails to compile here.

use fastrand::Rng;
use opentelemetry_proto::tonic::common::v1::*;
use opentelemetry_proto::tonic::logs::v1::*;
use opentelemetry_proto::tonic::metrics::v1::*;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::*;
use otolith::internal::Signal;

use super::telemetry::{Export, Logs, Metrics, Traces};

const KEYS: &[&str] = &[
    "http.method",
    "http.request.method",
    "db.sql.table",
    "db.mongodb.collection",
    "db.collection.name",
    "db.statement",
];

pub struct Generator {
    pub random: Rng,
    /// Avoids what opentelemetry-proto's JSON gets wrong: empty keys, lists and values, and NaN.
    is_tame: bool,
}

impl Generator {
    pub fn wild(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), is_tame: false }
    }

    pub fn tame(seed: u64) -> Self {
        Self { is_tame: true, ..Self::wild(seed) }
    }

    pub fn any_request(&mut self) -> Export {
        let signal = self.random.choice(Signal::ALL).unwrap();
        self.request(signal)
    }

    pub fn request(&mut self, signal: Signal) -> Export {
        macro_rules! groups {
            ($group:ident.$scopes:ident, $scope:ident.$records:ident, $record:ident) => {
                self.list(|g| $group {
                    resource: g.maybe(Self::resource),
                    schema_url: g.text(),
                    $scopes: g.list(|g| $scope {
                        scope: g.maybe(Self::scope),
                        schema_url: g.text(),
                        $records: g.list(Self::$record),
                    }),
                })
            };
        }
        match signal {
            Signal::Traces => Export::Traces(Traces {
                resource_spans: groups!(ResourceSpans.scope_spans, ScopeSpans.spans, span),
            }),
            Signal::Logs => Export::Logs(Logs {
                resource_logs: groups!(ResourceLogs.scope_logs, ScopeLogs.log_records, log),
            }),
            Signal::Metrics => Export::Metrics(Metrics {
                resource_metrics: groups!(ResourceMetrics.scope_metrics, ScopeMetrics.metrics, metric),
            }),
        }
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.random.usize(usize::from(self.is_tame)..3)).map(|_| item(self)).collect()
    }

    fn maybe<T>(&mut self, value: impl Fn(&mut Self) -> T) -> Option<T> {
        (self.is_tame || self.random.u8(..4) > 0).then(|| value(self))
    }

    /// Lengths gather around 127, where a length prefix changes its width.
    fn text(&mut self) -> String {
        match self.random.u8(u8::from(self.is_tame)..8) {
            0 => String::new(),
            1 => "naïve \"日本\"\n\\ \u{1}🦀".to_owned(),
            2 => "x".repeat(self.random.usize(95..135)),
            _ => (0..self.random.usize(1..12)).map(|_| self.random.alphanumeric()).collect(),
        }
    }

    fn number(&mut self) -> u64 {
        self.random.u64(..) >> self.random.choice([0, 1, 33, 57, 63]).unwrap()
    }

    fn double(&mut self) -> f64 {
        match self.random.usize(..if self.is_tame { 2 } else { 7 }) {
            0 => self.random.f64() * 1e6,
            1 => -self.random.f64() * 1e-9,
            edge => [0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX][edge - 2],
        }
    }

    fn id(&mut self, length: usize) -> Vec<u8> {
        self.maybe(|g| (0..length).map(|_| g.random.u8(..)).collect()).unwrap_or_default()
    }

    fn value(&mut self) -> AnyValue {
        use any_value::Value::*;
        let value = self.maybe(|g| match g.random.u8(..if g.is_tame { 11 } else { 12 }) {
            0 => BoolValue(g.random.bool()),
            1 => IntValue(g.number() as i64),
            2 => DoubleValue(g.double()),
            3 => ArrayValue(self::ArrayValue { values: g.list(Self::value) }),
            4 => KvlistValue(KeyValueList { values: g.list(Self::attribute) }),
            5 => BytesValue(g.text().into_bytes()),
            11 => StringValueStrindex(g.number() as i32),
            _ => StringValue(g.text()),
        });
        AnyValue { value }
    }

    fn attribute(&mut self) -> KeyValue {
        let key =
            if self.random.bool() { self.random.choice(KEYS).unwrap().to_string() } else { self.text() };
        let key_strindex = if self.is_tame { 0 } else { self.random.i32(-20..2).max(0) };
        KeyValue { key, value: self.maybe(Self::value), key_strindex }
    }

    fn attributes(&mut self) -> Vec<KeyValue> {
        [self.list(Self::attribute), self.list(Self::attribute)].concat()
    }

    fn resource(&mut self) -> Resource {
        let entity = |g: &mut Self| EntityRef {
            schema_url: g.text(),
            r#type: g.text(),
            id_keys: g.list(Self::text),
            description_keys: g.list(Self::text),
        };
        Resource {
            attributes: self.attributes(),
            dropped_attributes_count: self.number() as u32,
            entity_refs: self.list(entity),
        }
    }

    fn scope(&mut self) -> InstrumentationScope {
        InstrumentationScope {
            name: self.text(),
            version: self.text(),
            attributes: self.attributes(),
            dropped_attributes_count: self.number() as u32,
        }
    }

    fn span(&mut self) -> Span {
        Span {
            trace_id: self.id(16),
            span_id: self.id(8),
            trace_state: self.text(),
            parent_span_id: self.id(8),
            flags: self.number() as u32,
            name: self.text(),
            kind: self.number() as i32,
            start_time_unix_nano: self.number(),
            end_time_unix_nano: self.number(),
            attributes: self.attributes(),
            dropped_attributes_count: self.number() as u32,
            events: self.list(|g| span::Event {
                time_unix_nano: g.number(),
                name: g.text(),
                attributes: g.attributes(),
                dropped_attributes_count: g.number() as u32,
            }),
            dropped_events_count: self.number() as u32,
            links: self.list(|g| span::Link {
                trace_id: g.id(16),
                span_id: g.id(8),
                trace_state: g.text(),
                attributes: g.attributes(),
                dropped_attributes_count: g.number() as u32,
                flags: g.number() as u32,
            }),
            dropped_links_count: self.number() as u32,
            status: self.maybe(|g| Status { message: g.text(), code: g.random.i32(0..3) }),
        }
    }

    fn log(&mut self) -> LogRecord {
        LogRecord {
            time_unix_nano: self.number(),
            observed_time_unix_nano: self.number(),
            severity_number: self.random.i32(0..25),
            severity_text: self.text(),
            body: self.maybe(Self::value),
            attributes: self.attributes(),
            dropped_attributes_count: self.number() as u32,
            flags: self.number() as u32,
            trace_id: self.id(16),
            span_id: self.id(8),
            event_name: self.text(),
        }
    }

    fn metric(&mut self) -> Metric {
        let aggregation_temporality = self.random.i32(0..3);
        let data = self.maybe(|g| match g.random.u8(..5) {
            0 => metric::Data::Gauge(Gauge { data_points: g.list(Self::number_point) }),
            1 => metric::Data::Sum(Sum {
                data_points: g.list(Self::number_point),
                aggregation_temporality,
                is_monotonic: g.random.bool(),
            }),
            2 => metric::Data::Histogram(Histogram {
                data_points: g.list(Self::histogram_point),
                aggregation_temporality,
            }),
            3 => metric::Data::ExponentialHistogram(ExponentialHistogram {
                data_points: g.list(Self::exponential_point),
                aggregation_temporality,
            }),
            _ => metric::Data::Summary(Summary { data_points: g.list(Self::summary_point) }),
        });
        Metric {
            name: self.text(),
            description: self.text(),
            unit: self.text(),
            metadata: self.attributes(),
            data,
        }
    }

    fn exemplar(&mut self) -> Exemplar {
        use exemplar::Value::{AsDouble, AsInt};
        Exemplar {
            filtered_attributes: self.attributes(),
            time_unix_nano: self.number(),
            span_id: self.id(8),
            trace_id: self.id(16),
            value: self
                .maybe(|g| if g.random.bool() { AsDouble(g.double()) } else { AsInt(g.number() as i64) }),
        }
    }

    fn number_point(&mut self) -> NumberDataPoint {
        use number_data_point::Value::{AsDouble, AsInt};
        NumberDataPoint {
            attributes: self.attributes(),
            start_time_unix_nano: self.number(),
            time_unix_nano: self.number(),
            exemplars: self.list(Self::exemplar),
            flags: self.number() as u32,
            value: self
                .maybe(|g| if g.random.bool() { AsDouble(g.double()) } else { AsInt(g.number() as i64) }),
        }
    }

    fn histogram_point(&mut self) -> HistogramDataPoint {
        HistogramDataPoint {
            attributes: self.attributes(),
            start_time_unix_nano: self.number(),
            time_unix_nano: self.number(),
            count: self.number(),
            sum: self.maybe(Self::double),
            bucket_counts: self.list(Self::number),
            explicit_bounds: self.list(Self::double),
            exemplars: self.list(Self::exemplar),
            flags: self.number() as u32,
            min: self.maybe(Self::double),
            max: self.maybe(Self::double),
        }
    }

    fn exponential_point(&mut self) -> ExponentialHistogramDataPoint {
        let buckets = |g: &mut Self| exponential_histogram_data_point::Buckets {
            offset: g.number() as i32,
            bucket_counts: g.list(Self::number),
        };
        ExponentialHistogramDataPoint {
            attributes: self.attributes(),
            start_time_unix_nano: self.number(),
            time_unix_nano: self.number(),
            count: self.number(),
            sum: self.maybe(Self::double),
            scale: self.random.i32(-10..20),
            zero_count: self.number(),
            positive: self.maybe(buckets),
            negative: self.maybe(buckets),
            flags: self.number() as u32,
            exemplars: self.list(Self::exemplar),
            min: self.maybe(Self::double),
            max: self.maybe(Self::double),
            zero_threshold: self.double(),
        }
    }

    fn summary_point(&mut self) -> SummaryDataPoint {
        SummaryDataPoint {
            attributes: self.attributes(),
            start_time_unix_nano: self.number(),
            time_unix_nano: self.number(),
            count: self.number(),
            sum: self.double(),
            quantile_values: self
                .list(|g| summary_data_point::ValueAtQuantile { quantile: g.double(), value: g.double() }),
            flags: self.number() as u32,
        }
    }

    /// Changes, drops or adds a few bytes.
    pub fn corrupt(&mut self, bytes: &mut Vec<u8>) {
        for _ in 0..self.random.usize(1..3) {
            let Some(at) = self.random.choice(0..bytes.len()) else { return };
            match self.random.u8(..10) {
                0 => bytes.truncate(at),
                1 => _ = bytes.remove(at),
                2 => bytes.insert(at, self.random.u8(..)),
                3..6 => bytes[at] = self.random.u8(..),
                _ => bytes[at] ^= 1 << self.random.u8(..8),
            }
        }
    }

    /// Writes a message again as no encoder would, but legally: fields in any order, messages in
    /// two halves, padded lengths, and unknown fields. Returns how many of those it added.
    pub fn scramble(&mut self, message: &[u8], out: &mut Vec<u8>) -> usize {
        let (mut fields, mut unknown) = (Vec::new(), 0);
        for (tag, content) in split_fields(message).expect("a message") {
            // With no schema at hand, whatever begins like a nested message and parses is one.
            let nested =
                split_fields(&content).filter(|inner| tag & 7 == 2 && inner.len() > 1 && inner[0].0 == 0x0a);
            let Some(inner) = nested else {
                fields.push(self.join_field(tag, &content));
                continue;
            };
            let cut = if self.random.u8(..4) == 0 { self.random.usize(1..inner.len()) } else { inner.len() };
            for half in [&inner[..cut], &inner[cut..]].into_iter().filter(|half| !half.is_empty()) {
                let half: Vec<_> =
                    half.iter().flat_map(|(tag, content)| self.join_field(*tag, content)).collect();
                let mut scrambled = Vec::new();
                unknown += self.scramble(&half, &mut scrambled);
                fields.push(self.join_field(tag, &scrambled));
            }
        }
        if self.random.u8(..4) == 0 {
            let marked = self.join_field(1000 << 3 | 2, UNKNOWN_MARK);
            let group =
                [self.join_field(77 << 3 | 3, &[]), marked.clone(), self.join_field(77 << 3 | 4, &[])]
                    .concat();
            fields.push(if self.random.bool() { marked } else { group });
            unknown += 1;
        }
        self.random.shuffle(&mut fields);
        out.extend(fields.concat());
        unknown
    }

    fn join_field(&mut self, tag: u64, content: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        prost::encoding::encode_varint(tag, &mut out);
        if tag & 7 == 2 {
            prost::encoding::encode_varint(content.len() as u64, &mut out);
            if self.random.u8(..16) == 0 {
                *out.last_mut().unwrap() |= 0x80;
                out.push(0);
            }
        }
        [&out, content].concat()
    }
}

pub const UNKNOWN_MARK: &[u8] = b"\xff<from the future>";

/// Each field's tag, and its bytes after the tag and any length.
fn split_fields(mut message: &[u8]) -> Option<Vec<(u64, Vec<u8>)>> {
    use prost::encoding::decode_varint;
    let mut fields = Vec::new();
    while !message.is_empty() {
        let tag = decode_varint(&mut message).ok().filter(|tag| (8..136).contains(tag))?;
        let length = match tag & 7 {
            0 => message.iter().position(|byte| byte & 0x80 == 0)? + 1,
            1 => 8,
            2 => decode_varint(&mut message).ok()? as usize,
            5 => 4,
            _ => return None,
        };
        fields.push((tag, message.split_off(..length)?.to_vec()));
    }
    Some(fields)
}
