//! Decodes one metric at a time, for work that needs all of it.

use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::resource::v1::Resource;

use super::schema::{GROUP_RESOURCE, Message, REQUEST_GROUPS};
use super::{Request, wire};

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
