//! Decodes one metric at a time, for work that needs all of it.

use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::resource::v1::Resource;

use prost::Message as _;

use super::schema::{GROUP_RESOURCE, Message, REQUEST_GROUPS};
use super::wire::{self, Put};
use super::{Group, Request, split};

const GROUP_SCOPES: u32 = Message::ResourceMetrics.number("scopeMetrics");
const SCOPE: u32 = Message::ScopeMetrics.number("scope");
const SCOPE_METRICS: u32 = Message::ScopeMetrics.number("metrics");

/// The metrics of one resource, each with its scope.
pub struct MetricGroup<'a>(&'a [u8]);

impl Request {
    /// The request must be one of metrics.
    pub fn for_each_metric_group(&self, visit: impl FnMut(MetricGroup<'_>)) {
        contents(&self.joined(), REQUEST_GROUPS).map(MetricGroup).for_each(visit);
    }
}

impl Group {
    /// Shows `edit` each metric of this group of metrics. One for which it returns `true` is encoded
    /// again, and so loses its unknown fields; if it has no point left, it is removed.
    pub fn edit_metrics(&mut self, mut edit: impl FnMut(&InstrumentationScope, &mut Metric) -> bool) {
        let mut body = Vec::with_capacity(self.body.len() + self.body.len() / 8);
        for field in wire::fields(&self.body) {
            if field.number != GROUP_SCOPES {
                body.extend_from_slice(field.raw);
                continue;
            }
            let scope = merged(contents(field.content(), SCOPE));
            body.put_nested(GROUP_SCOPES, |body| {
                for field in wire::fields(field.content()) {
                    let metric = (field.number == SCOPE_METRICS).then(|| merged([field.content()]));
                    match metric
                        .and_then(|mut metric| edit(&scope, &mut metric).then(|| metric.encode_to_vec()))
                    {
                        None => body.extend_from_slice(field.raw),
                        Some(edited) if split::count(Message::Metric, &edited) == 0 => {}
                        Some(edited) => body.put_delimited(SCOPE_METRICS, &edited),
                    }
                }
            });
        }
        let records = split::count(Message::ResourceMetrics, &body);
        *self = Self::new(std::mem::take(&mut self.resource), self.origin.clone(), body, records);
    }

    pub fn decoded_resource(&self) -> Resource {
        let mut encoded = Vec::new();
        self.resource.encode(&mut encoded);
        merged([&encoded[..]])
    }

    /// The metrics of this group of metrics.
    pub fn metrics(&self) -> impl Iterator<Item = Metric> {
        contents(&self.body, GROUP_SCOPES)
            .flat_map(|scope| contents(scope, SCOPE_METRICS))
            .map(|metric| merged([metric]))
    }
}

impl MetricGroup<'_> {
    pub fn resource(&self) -> Resource {
        merged(contents(self.0, GROUP_RESOURCE))
    }

    pub fn scopes(&self) -> impl Iterator<Item = (InstrumentationScope, impl Iterator<Item = Metric>)> {
        contents(self.0, GROUP_SCOPES).map(|scope| {
            (merged(contents(scope, SCOPE)), contents(scope, SCOPE_METRICS).map(|metric| merged([metric])))
        })
    }
}

fn contents(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    wire::fields(message).filter(move |field| field.number == number).map(|field| field.content())
}

fn merged<'a, M: prost::Message + Default>(parts: impl IntoIterator<Item = &'a [u8]>) -> M {
    let mut message = M::default();
    // Whatever prost would refuse was refused on entry.
    parts.into_iter().for_each(|part| _ = message.merge(part));
    message
}
