//! OTLP as prost sees it, which is the oracle for all that Otolith does on the wire.

use std::collections::BTreeMap;
use std::ops::Range;

pub use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest as Logs;
pub use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest as Metrics;
pub use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Traces;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{Exemplar, Metric};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use otolith::internal::{Batch, Encoding, Signal};
use prost::Message;

#[derive(Clone, Debug)]
pub enum Export {
    Traces(Traces),
    Metrics(Metrics),
    Logs(Logs),
}

/// Compares bytes, so that NaN equals itself. No resource means the same as an empty one.
impl PartialEq for Export {
    fn eq(&self, other: &Self) -> bool {
        let bytes = |export: &Self| {
            let mut export = export.clone();
            export.resources_mut();
            (export.signal(), export.encode())
        };
        bytes(self) == bytes(other)
    }
}

macro_rules! on_request {
    ($export:expr, $request:ident => $action:expr) => {
        match $export {
            Export::Traces($request) => $action,
            Export::Metrics($request) => $action,
            Export::Logs($request) => $action,
        }
    };
}

impl Export {
    pub fn decode(signal: Signal, bytes: &[u8]) -> Result<Self, prost::DecodeError> {
        Ok(match signal {
            Signal::Traces => Self::Traces(Message::decode(bytes)?),
            Signal::Metrics => Self::Metrics(Message::decode(bytes)?),
            Signal::Logs => Self::Logs(Message::decode(bytes)?),
        })
    }

    pub fn from_json(signal: Signal, json: &[u8]) -> Self {
        match signal {
            Signal::Traces => Self::Traces(serde_json::from_slice(json).unwrap()),
            Signal::Metrics => Self::Metrics(serde_json::from_slice(json).unwrap()),
            Signal::Logs => Self::Logs(serde_json::from_slice(json).unwrap()),
        }
    }

    pub fn of_batch(batch: &Batch) -> Self {
        Self::decode(batch.signal(), &batch.to_request().encode(Encoding::Protobuf).concat()).unwrap()
    }

    pub fn encode(&self) -> Vec<u8> {
        on_request!(self, request => request.encode_to_vec())
    }

    pub fn to_json(&self) -> Vec<u8> {
        on_request!(self, request => serde_json::to_vec(request).unwrap())
    }

    pub fn signal(&self) -> Signal {
        match self {
            Self::Traces(_) => Signal::Traces,
            Self::Metrics(_) => Signal::Metrics,
            Self::Logs(_) => Signal::Logs,
        }
    }

    pub fn records(&self) -> usize {
        let points = |metric: &Metric| match &metric.data {
            None => 0,
            Some(Data::Gauge(data)) => data.data_points.len(),
            Some(Data::Sum(data)) => data.data_points.len(),
            Some(Data::Histogram(data)) => data.data_points.len(),
            Some(Data::ExponentialHistogram(data)) => data.data_points.len(),
            Some(Data::Summary(data)) => data.data_points.len(),
        };
        match self {
            Self::Traces(_) => self.spans().count(),
            Self::Metrics(_) => self.metrics().map(points).sum(),
            Self::Logs(logs) => logs
                .resource_logs
                .iter()
                .flat_map(|group| &group.scope_logs)
                .map(|scope| scope.log_records.len())
                .sum(),
        }
    }

    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        let groups = if let Self::Traces(traces) = self { &traces.resource_spans[..] } else { &[] };
        groups.iter().flat_map(|group| &group.scope_spans).flat_map(|scope| &scope.spans)
    }

    pub fn metrics(&self) -> impl Iterator<Item = &Metric> {
        let groups = if let Self::Metrics(metrics) = self { &metrics.resource_metrics[..] } else { &[] };
        groups.iter().flat_map(|group| &group.scope_metrics).flat_map(|scope| &scope.metrics)
    }

    pub fn span_numbers(&self) -> Vec<u64> {
        self.spans().map(|span| span.start_time_unix_nano).collect()
    }

    pub fn resources_mut(&mut self) -> Vec<&mut Resource> {
        let resources: Vec<_> = match self {
            Self::Traces(traces) => {
                traces.resource_spans.iter_mut().map(|group| &mut group.resource).collect()
            }
            Self::Metrics(metrics) => {
                metrics.resource_metrics.iter_mut().map(|group| &mut group.resource).collect()
            }
            Self::Logs(logs) => logs.resource_logs.iter_mut().map(|group| &mut group.resource).collect(),
        };
        resources.into_iter().map(Option::get_or_insert_default).collect()
    }

    /// A metrics request for each of this one's resources.
    pub fn by_resource(self) -> Vec<Self> {
        let Self::Metrics(metrics) = self else { panic!("only for metrics") };
        metrics
            .resource_metrics
            .into_iter()
            .map(|group| Self::Metrics(Metrics { resource_metrics: vec![group] }))
            .collect()
    }

    /// The attributes of the first resource.
    pub fn resource(&self) -> BTreeMap<String, String> {
        texts(&self.clone().resources_mut()[0].attributes)
    }

    /// The attributes of every record, span event, link and exemplar.
    pub fn record_attributes_mut(&mut self) -> Vec<&mut Vec<KeyValue>> {
        fn of_point<'a>(
            own: &'a mut Vec<KeyValue>,
            exemplars: &'a mut [Exemplar],
        ) -> Vec<&'a mut Vec<KeyValue>> {
            exemplars.iter_mut().map(|exemplar| &mut exemplar.filtered_attributes).chain([own]).collect()
        }
        macro_rules! points {
            ($data:ident) => {
                $data
                    .data_points
                    .iter_mut()
                    .flat_map(|point| of_point(&mut point.attributes, &mut point.exemplars))
                    .collect()
            };
        }
        let mut lists = Vec::new();
        match self {
            Self::Traces(traces) => {
                for span in traces
                    .resource_spans
                    .iter_mut()
                    .flat_map(|group| &mut group.scope_spans)
                    .flat_map(|scope| &mut scope.spans)
                {
                    lists.push(&mut span.attributes);
                    lists.extend(span.events.iter_mut().map(|event| &mut event.attributes));
                    lists.extend(span.links.iter_mut().map(|link| &mut link.attributes));
                }
            }
            Self::Logs(logs) => {
                let scopes = logs.resource_logs.iter_mut().flat_map(|group| &mut group.scope_logs);
                lists.extend(
                    scopes.flat_map(|scope| &mut scope.log_records).map(|record| &mut record.attributes),
                );
            }
            Self::Metrics(metrics) => {
                let scopes = metrics.resource_metrics.iter_mut().flat_map(|group| &mut group.scope_metrics);
                for data in
                    scopes.flat_map(|scope| &mut scope.metrics).filter_map(|metric| metric.data.as_mut())
                {
                    lists.append(&mut match data {
                        Data::Gauge(data) => points!(data),
                        Data::Sum(data) => points!(data),
                        Data::Histogram(data) => points!(data),
                        Data::ExponentialHistogram(data) => points!(data),
                        Data::Summary(data) => {
                            data.data_points.iter_mut().map(|point| &mut point.attributes).collect()
                        }
                    });
                }
            }
        }
        lists
    }
}

pub fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), key_strindex: 0 }
}

pub fn attributes(pairs: &[(&str, &str)]) -> Vec<KeyValue> {
    pairs.iter().map(|&(key, value)| attribute(key, Value::StringValue(value.to_owned()))).collect()
}

/// Attributes in a form that is easy to compare. No key may appear twice.
#[track_caller]
pub fn texts(attributes: &[KeyValue]) -> BTreeMap<String, String> {
    fn text(value: &AnyValue) -> String {
        match &value.value {
            Some(Value::StringValue(text)) => text.clone(),
            Some(Value::ArrayValue(array)) => {
                format!("[{}]", array.values.iter().map(text).collect::<Vec<_>>().join(", "))
            }
            Some(Value::KvlistValue(map)) => format!("{:?}", texts(&map.values)),
            Some(other) => format!("{other:?}"),
            None => String::new(),
        }
    }
    let map: BTreeMap<_, _> = attributes
        .iter()
        .map(|pair| (pair.key.clone(), pair.value.as_ref().map(text).unwrap_or_default()))
        .collect();
    assert_eq!(map.len(), attributes.len(), "a key appears twice in {attributes:?}");
    map
}

pub fn map_of(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    texts(&attributes(pairs))
}

pub fn traces(resource: &[(&str, &str)], spans: Vec<Span>) -> Export {
    let resource = Some(Resource { attributes: attributes(resource), ..Resource::default() });
    let scope_spans = vec![ScopeSpans { spans, ..ScopeSpans::default() }];
    Export::Traces(Traces {
        resource_spans: vec![ResourceSpans { resource, scope_spans, ..ResourceSpans::default() }],
    })
}

/// Typical spans of an HTTP server, each with its number as its start time.
pub fn spans(numbers: Range<u64>) -> Export {
    let resource = [
        ("service.name", "checkout"),
        ("service.version", "2.4.1"),
        ("service.instance.id", "5b1f6c1e-8a34-4c0b-9d57-2f6e0a9c7d11"),
        ("telemetry.sdk.name", "opentelemetry"),
        ("telemetry.sdk.language", "java"),
        ("telemetry.sdk.version", "1.31.0"),
        ("host.arch", "amd64"),
        ("os.type", "linux"),
    ];
    traces(&resource, numbers.map(span).collect())
}

/// About 400 bytes, with 10 attributes of which 3 have legacy names.
pub fn span(number: u64) -> Span {
    let mut random = fastrand::Rng::with_seed(number);
    let order = random.u32(..);
    let mut attributes = attributes(&[
        ("http.method", "GET"),
        ("http.url", &format!("https://shop.example.com/api/orders/{order}")),
        ("http.route", "/api/orders/{id}"),
        ("server.address", "shop.example.com"),
        ("client.address", &format!("192.0.2.{}", random.u8(..))),
        ("user_agent.original", "okhttp/4.12.0"),
        ("thread.name", &format!("worker-{}", random.u8(..32))),
        ("app.order.id", &order.to_string()),
    ]);
    attributes.extend([
        attribute("http.status_code", Value::IntValue(200)),
        attribute("server.port", Value::IntValue(443)),
    ]);
    Span {
        trace_id: random.u128(1..).to_be_bytes().into(),
        span_id: random.u64(1..).to_be_bytes().into(),
        parent_span_id: random.u64(1..).to_be_bytes().into(),
        name: "GET /api/orders/{id}".to_owned(),
        kind: 2,
        start_time_unix_nano: number,
        end_time_unix_nano: number + random.u64(1..1_000_000_000),
        attributes,
        ..Span::default()
    }
}

/// A protobuf field that holds `content`.
pub fn field(number: u32, content: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &content.to_vec(), &mut out);
    out
}

/// A traces request whose deepest message lies `depth` levels below it.
pub fn nested_request(depth: usize) -> Vec<u8> {
    // Resource group, resource, attribute and value; then arrays and their values in turn.
    let path = [1, 1, 1, 2].into_iter().chain([5, 1].into_iter().cycle()).take(depth).collect::<Vec<_>>();
    let (mut headers, mut length) = (Vec::new(), 0);
    for number in path.into_iter().rev() {
        let mut header = vec![number << 3 | 2];
        prost::encode_length_delimiter(length, &mut header).unwrap();
        length += header.len();
        headers.push(header);
    }
    headers.into_iter().rev().flatten().collect()
}

/// A metrics page of counters and gauges, with four labels and about 110 bytes on a line.
pub fn page(series: u64) -> String {
    let line = |number: u64| {
        let family = number / 50;
        let (name, kind) = if family.is_multiple_of(2) {
            (format!("app_work_{family}_total"), "counter")
        } else {
            (format!("app_level_{family}"), "gauge")
        };
        let header = if number.is_multiple_of(50) {
            format!("# HELP {name} Something measured.\n# TYPE {name} {kind}\n")
        } else {
            String::new()
        };
        let labels =
            format!(r#"handler="/api/v1/orders/{number}",method="GET",code="200",zone="europe-north1-a""#);
        format!("{header}{name}{{{labels}}} {}\n", number * 7919)
    };
    (0..series).map(line).collect()
}
