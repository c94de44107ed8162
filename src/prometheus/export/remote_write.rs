//! The messages of remote write 1.0 and 2.0.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use opentelemetry_proto::tonic::metrics::v1::Exemplar;
use serde::Deserialize;

use super::Translation;
use super::label_fields::put_label;
use super::series::{Family, Series, Sink, TooLarge, Value, exemplar_value};
use super::target_info::Described;
use super::values::text;
use crate::otlp::Request;
use crate::otlp::wire::{self, Put, zigzag};
use crate::prometheus::Labels;
use crate::prometheus::families::MetricType;
use crate::prometheus::native::Native;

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

    fn numbers(self) -> Numbers {
        match self {
            Self::V1 => Numbers { request_series: 1, series_exemplars: 3, series_histograms: 4 },
            Self::V2 => Numbers { request_series: 5, series_histograms: 3, series_exemplars: 4 },
        }
    }
}

/// Keeps its buffers from one request to the next, since fresh memory costs more than filling it.
pub struct Encoder {
    translation: Translation,
    described: Described,
    message: Message,
    snappy: snap::raw::Encoder,
    compressed: Vec<u8>,
    left_out: usize,
}

struct Message {
    bytes: Vec<u8>,
    fields: Fields,
    /// 1.0 describes a family once in a request, and only if asked to.
    described_families: Option<HashSet<String>>,
}

struct Fields {
    protocol: Protocol,
    /// 2.0 names each string once, and then refers to it.
    symbols: IndexSet<Box<[u8]>, RandomState>,
    /// The symbols of the last series' labels, most of which the next one repeats.
    recent: Vec<usize>,
}

impl Encoder {
    /// 2.0 always has metadata.
    pub fn new(protocol: Protocol, translation: Translation, with_metadata: bool) -> Self {
        let message = Message {
            bytes: Vec::new(),
            fields: Fields { protocol, symbols: IndexSet::default(), recent: Vec::new() },
            described_families: (with_metadata && protocol == Protocol::V1).then(HashSet::default),
        };
        let (described, compressed) = Default::default();
        Self { translation, described, message, snappy: snap::raw::Encoder::new(), compressed, left_out: 0 }
    }

    /// The compressed message.
    pub fn encode(&mut self, request: &Request) -> Result<&[u8], TooLarge> {
        self.message.begin();
        self.left_out = self.translation.run(request, &mut self.described, &mut self.message)?;
        let message = self.message.finish();
        let room = snap::raw::max_compress_len(message.len());
        self.compressed.resize(room.max(self.compressed.len()), 0);
        let length = self.snappy.compress(message, &mut self.compressed).map_err(|_| TooLarge)?;
        Ok(&self.compressed[..length])
    }

    /// How many points the last message had to leave out.
    pub fn left_out(&self) -> usize {
        self.left_out
    }

    /// How many samples and native histograms the last message has.
    pub fn samples(&self) -> usize {
        wire::contents(&self.message.bytes, self.message.fields.protocol.numbers().request_series).count()
    }

    /// The backend has stored all of the last message.
    pub fn note_stored(&mut self) {
        self.described.note_stored();
    }
}

impl Message {
    fn begin(&mut self) {
        self.bytes.clear();
        self.described_families.iter_mut().for_each(HashSet::clear);
        self.fields.symbols.clear();
        self.fields.symbols.insert(Box::default());
    }

    fn finish(&mut self) -> &[u8] {
        if self.fields.protocol == Protocol::V2 {
            // A reader that streams needs the symbols before the series.
            let series_len = self.bytes.len();
            self.fields.symbols.iter().for_each(|symbol| self.bytes.put_delimited(4, symbol));
            self.bytes.rotate_left(series_len);
        }
        &self.bytes
    }
}

impl Sink for Message {
    const TAKES_NATIVE_HISTOGRAMS: bool = true;

    #[inline]
    fn take(&mut self, series: &Series<'_>) {
        let Self { bytes: out, fields, described_families } = self;
        let expected_len = if fields.protocol == Protocol::V1 { series.label_bytes } else { 0 };
        let number = fields.protocol.numbers().request_series;
        out.put_nested_of_about(number, expected_len, |out| fields.series(series, out));
        if let Some(described) = described_families.as_mut().filter(|all| !all.contains(&series.family.name))
        {
            described.insert(series.family.name.clone());
            out.put_nested(3, |out| fields.metadata(series.family, out));
        }
    }
}

impl Fields {
    #[inline]
    fn series(&mut self, series: &Series<'_>, out: &mut Vec<u8>) {
        let (numbers, is_v2) = (self.protocol.numbers(), self.protocol == Protocol::V2);
        let put_times = |out: &mut Vec<u8>, time_number, start_number| {
            out.put_varint_field(time_number, series.unix_millis.cast_unsigned());
            if is_v2 && series.start_unix_millis != 0 {
                out.put_varint_field(start_number, series.start_unix_millis.cast_unsigned());
            }
        };
        match self.protocol {
            Protocol::V1 => series.labels.put_fields(series.label_bytes, out),
            Protocol::V2 => self.references(series.labels.iter(), out),
        }
        match series.value {
            Value::Float(value) => out.put_nested(2, |out| {
                out.put_double_field(1, value);
                put_times(out, 2, 3);
            }),
            Value::Native(native) => out.put_nested(numbers.series_histograms, |out| {
                native_histogram(native, out);
                put_times(out, 15, 17);
            }),
        }
        for exemplar in series.exemplars {
            out.put_nested(numbers.series_exemplars, |out| self.exemplar(exemplar, out));
        }
        if is_v2 {
            out.put_nested(5, |out| self.metadata(series.family, out));
        }
    }

    /// The labels of a series or of an exemplar, in 2.0.
    #[inline]
    fn references<'a>(&mut self, labels: impl Iterator<Item = (&'a [u8], &'a [u8])>, out: &mut Vec<u8>) {
        out.put_nested(1, |out| {
            for (position, text) in labels.flat_map(<[&[u8]; 2]>::from).enumerate() {
                out.put_varint(self.symbol_at(position, text) as u64);
            }
        });
    }

    fn exemplar(&mut self, exemplar: &Exemplar, out: &mut Vec<u8>) {
        let mut labels = Labels::default();
        labels.extend(exemplar.filtered_attributes.iter().map(|pair| (&pair.key, text(pair.value.as_ref()))));
        for (name, id) in [("trace_id", &exemplar.trace_id), ("span_id", &exemplar.span_id)] {
            labels.extend((!id.is_empty()).then(|| (name, const_hex::encode(id))));
        }
        let labels = labels.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        match self.protocol {
            Protocol::V1 => labels.for_each(|(name, value)| put_label(out, name, value)),
            Protocol::V2 => self.references(labels, out),
        }
        out.put_double_field(2, exemplar_value(exemplar));
        out.put_varint_field(3, exemplar.time_unix_nano / 1_000_000);
    }

    fn metadata(&mut self, Family { name, kind, help, unit, symbols }: &Family<'_>, out: &mut Vec<u8>) {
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
            Protocol::V2 => {
                let [help, unit] =
                    *symbols.get_or_init(|| [help, unit].map(|text| self.symbol(text.as_bytes())));
                out.put_varint_field(3, help as u64);
                out.put_varint_field(4, unit as u64);
            }
        }
    }

    fn symbol_at(&mut self, position: usize, text: &[u8]) -> usize {
        self.recent.resize(self.recent.len().max(position + 1), 0);
        if self.symbols.get_index(self.recent[position]).is_none_or(|recent| **recent != *text) {
            self.recent[position] = self.symbol(text);
        }
        self.recent[position]
    }

    fn symbol(&mut self, text: &[u8]) -> usize {
        self.symbols.get_index_of(text).unwrap_or_else(|| self.symbols.insert_full(text.into()).0)
    }
}

fn native_histogram(native: &Native, out: &mut Vec<u8>) {
    out.put_varint_field(1, native.count);
    out.put_double_field(3, native.sum);
    out.put_varint_field(4, zigzag(native.schema.into()));
    out.put_double_field(5, native.zero_threshold);
    out.put_varint_field(6, native.zero_count);
    for (spans, deltas, buckets) in [(8, 9, &native.negative), (11, 12, &native.positive)] {
        let mut end = -native.index_shift();
        for span in buckets.chunk_by(|a, b| a.index + 1 == b.index) {
            out.put_nested(spans, |out| {
                out.put_varint_field(1, zigzag(span[0].index - end));
                out.put_varint_field(2, span.len() as u64);
            });
            end = span[0].index + span.len() as i64;
        }
        out.put_nested(deltas, |out| {
            let mut before = 0;
            for bucket in buckets {
                out.put_varint(zigzag(bucket.count.wrapping_sub(before).cast_signed()));
                before = bucket.count;
            }
        });
    }
    if !native.bounds.is_empty() {
        out.put_nested(16, |out| out.extend(native.bounds.iter().flat_map(|bound| bound.to_le_bytes())));
    }
}
