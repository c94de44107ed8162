//! The messages of remote write 1.0 and 2.0.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use opentelemetry_proto::tonic::metrics::v1::exponential_histogram_data_point::Buckets;
use opentelemetry_proto::tonic::metrics::v1::{Exemplar, ExponentialHistogramDataPoint};
use serde::Deserialize;

use super::Translation;
use super::series::{Family, Series, Value, exemplar_value, text};
use crate::otlp::Request;
use crate::otlp::wire::Put;
use crate::prometheus::Labels;
use crate::prometheus::families::MetricType;

/// Native histograms have no finer buckets than these.
const HIGHEST_SCALE: i32 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Protocol {
    #[default]
    #[serde(rename = "prometheus.WriteRequest")]
    V1,
    #[serde(rename = "io.prometheus.write.v2.Request")]
    V2,
}

/// The field numbers in which the versions differ.
struct Numbers {
    request_series: u32,
    series_histograms: u32,
    series_exemplars: u32,
}

impl Protocol {
    /// The values of `Content-Type` and `X-Prometheus-Remote-Write-Version`.
    pub fn headers(self) -> [&'static str; 2] {
        match self {
            Self::V1 => ["application/x-protobuf", "0.1.0"],
            Self::V2 => ["application/x-protobuf;proto=io.prometheus.write.v2.Request", "2.0.0"],
        }
    }

    /// The uncompressed message, and how many points it had to leave out. 2.0 always has metadata.
    pub fn encode(
        self,
        request: &Request,
        translation: &Translation,
        with_metadata: bool,
    ) -> (Vec<u8>, usize) {
        let mut encoder = Encoder { protocol: self, symbols: IndexSet::from_iter([String::new()]) };
        let (mut out, mut described) =
            (Vec::with_capacity(request.encoded_len()), IndexSet::<String, RandomState>::default());
        let left_out = translation.visit(request, &mut |series| {
            out.put_nested(self.numbers().request_series, |out| encoder.series(&series, out));
            if self == Self::V1 && with_metadata && !described.contains(&series.family.name) {
                described.insert(series.family.name.clone());
                out.put_nested(3, |out| encoder.metadata(series.family, out));
            }
        });
        if self == Self::V1 {
            return (out, left_out);
        }
        let mut symbols = Vec::with_capacity(out.len() * 2);
        encoder.symbols.iter().for_each(|symbol| symbols.put_delimited(4, symbol.as_bytes()));
        symbols.append(&mut out);
        (symbols, left_out)
    }

    fn numbers(self) -> Numbers {
        match self {
            Self::V1 => Numbers { request_series: 1, series_exemplars: 3, series_histograms: 4 },
            Self::V2 => Numbers { request_series: 5, series_histograms: 3, series_exemplars: 4 },
        }
    }
}

struct Encoder {
    protocol: Protocol,
    /// 2.0 names each string once, and then refers to it.
    symbols: IndexSet<String, RandomState>,
}

impl Encoder {
    fn series(&mut self, series: &Series<'_>, out: &mut Vec<u8>) {
        let (numbers, is_v2) = (self.protocol.numbers(), self.protocol == Protocol::V2);
        self.labels(series.labels, out);
        match series.value {
            Value::Float(value) => out.put_nested(2, |out| {
                out.put_double_field(1, value);
                out.put_varint_field(2, series.unix_millis.cast_unsigned());
                if is_v2 && series.start_unix_millis != 0 {
                    out.put_varint_field(3, series.start_unix_millis.cast_unsigned());
                }
            }),
            Value::Native(point) => out.put_nested(numbers.series_histograms, |out| {
                native_histogram(point, series.unix_millis, out)
            }),
        }
        for exemplar in &series.exemplars {
            out.put_nested(numbers.series_exemplars, |out| self.exemplar(exemplar, out));
        }
        if is_v2 {
            out.put_nested(5, |out| self.metadata(series.family, out));
        }
    }

    /// Labels are field 1 of a series and of an exemplar.
    fn labels(&mut self, labels: &Labels<'_>, out: &mut Vec<u8>) {
        match self.protocol {
            Protocol::V1 => labels.iter().for_each(|(name, value)| {
                out.put_nested(1, |out| {
                    out.put_text(1, name);
                    out.put_text(2, value);
                });
            }),
            Protocol::V2 => out.put_nested(1, |out| {
                labels.iter().flat_map(<[&str; 2]>::from).for_each(|text| out.put_varint(self.symbol(text)));
            }),
        }
    }

    fn exemplar(&mut self, exemplar: &Exemplar, out: &mut Vec<u8>) {
        let mut labels = Labels::default();
        labels.extend(exemplar.filtered_attributes.iter().map(|pair| (&pair.key, text(pair.value.as_ref()))));
        labels.extend(
            [("trace_id", &exemplar.trace_id), ("span_id", &exemplar.span_id)]
                .map(|(name, id)| (name, const_hex::encode(id))),
        );
        self.labels(&labels, out);
        out.put_double_field(2, exemplar_value(exemplar));
        out.put_varint_field(3, exemplar.time_unix_nano / 1_000_000);
    }

    fn metadata(&mut self, Family { name, kind, help, unit }: &Family<'_>, out: &mut Vec<u8>) {
        let kind = match kind {
            MetricType::Counter => 1,
            MetricType::Gauge => 2,
            MetricType::Histogram => 3,
            MetricType::Summary => 5,
            _ => 0,
        };
        out.put_varint_field(1, kind);
        match self.protocol {
            Protocol::V1 => [(2, name.as_str()), (4, help), (5, unit)]
                .into_iter()
                .for_each(|(number, text)| out.put_text(number, text)),
            Protocol::V2 => [(3, help), (4, unit)]
                .into_iter()
                .for_each(|(number, text)| out.put_varint_field(number, self.symbol(text))),
        }
    }

    fn symbol(&mut self, text: &str) -> u64 {
        self.symbols.get_index_of(text).unwrap_or_else(|| self.symbols.insert_full(text.to_owned()).0) as u64
    }
}

fn native_histogram(point: &ExponentialHistogramDataPoint, unix_millis: i64, out: &mut Vec<u8>) {
    let merged_steps = (point.scale - HIGHEST_SCALE).clamp(0, 32);
    out.put_varint_field(1, point.count);
    out.put_double_field(3, point.sum.unwrap_or(0.0));
    out.put_varint_field(4, zigzag(point.scale.min(HIGHEST_SCALE).into()));
    out.put_double_field(5, point.zero_threshold);
    out.put_varint_field(6, point.zero_count);
    for (spans, buckets) in [(8, &point.negative), (11, &point.positive)] {
        let Some(Buckets { offset, bucket_counts }) =
            buckets.as_ref().filter(|buckets| !buckets.bucket_counts.is_empty())
        else {
            continue;
        };
        let indexed: Vec<_> =
            (i64::from(*offset)..).map(|index| index >> merged_steps).zip(bucket_counts).collect();
        let counts = indexed
            .chunk_by(|a, b| a.0 == b.0)
            .map(|merged| merged.iter().fold(0u64, |sum, (_, count)| sum.saturating_add(**count)));
        out.put_nested(spans, |out| {
            // A bucket is numbered by its upper bound here, and by its lower one in OTLP.
            out.put_varint_field(1, zigzag(indexed[0].0 + 1));
            out.put_varint_field(2, counts.clone().count() as u64);
        });
        out.put_nested(spans + 1, |out| {
            let mut before = 0;
            counts.for_each(|count| {
                out.put_varint(zigzag(
                    count.wrapping_sub(std::mem::replace(&mut before, count)).cast_signed(),
                ))
            });
        });
    }
    out.put_varint_field(15, unix_millis.cast_unsigned());
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}
