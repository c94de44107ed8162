//! A workload's capacity, and the delay budget of its pods.

use std::sync::Arc;

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    self as metrics, AggregationTemporality, DataPointFlags, HistogramDataPoint, Metric,
};

use super::subject::Subject;
use crate::cluster;
use crate::cluster::delays::{BOUNDS, Capacity, Counts, Delays, Histogram, Owner, Stage};
use crate::cluster::names::NAMESPACE;
use crate::otlp::made::Instrument::UpDownCounter;
use crate::otlp::made::{Pairs, Reading, key_values, texts};

const PODS: [&str; 3] =
    ["otolith.capacity.pod.nominal", "otolith.capacity.pod.pending", "otolith.capacity.pod.ready"];
const GPUS: [&str; 3] =
    ["otolith.capacity.gpu.nominal", "otolith.capacity.gpu.pending", "otolith.capacity.gpu.ready"];

#[derive(PartialEq)]
pub struct Workload {
    owner: Arc<Owner>,
    capacity: Capacity,
}

impl Workload {
    pub fn all(delays: &Delays) -> Option<Vec<Self>> {
        Some(delays.capacities()?.into_iter().map(|(owner, capacity)| Self { owner, capacity }).collect())
    }
}

impl Subject for Workload {
    const EVENT: Option<&str> = None;

    fn title(&self) -> String {
        format!("{} {}/{}", self.owner.kind, self.owner.namespace, self.owner.name)
    }

    fn identity(&self) -> Pairs {
        let Owner { namespace, kind, name } = &*self.owner;
        let own_key = cluster::Workload::of_kind(kind).map(|kind| (kind.name_key(), name));
        let pairs = [(NAMESPACE, namespace), ("otolith.owner.kind", kind), ("otolith.owner.name", name)];
        texts(pairs.into_iter().chain(own_key).map(|(key, text)| (key, Some(&**text))))
    }

    fn readings(&self) -> Vec<Reading> {
        let read = |names: [&'static str; 3], unit, &Counts { nominal, pending, ready }: &Counts| {
            let counts = names.into_iter().zip([nominal, pending, ready]);
            counts.map(move |(name, count)| UpDownCounter(name, unit).read(count, Pairs::new()))
        };
        let gpus = self.capacity.gpus.iter().flat_map(|gpus| read(GPUS, "{gpu}", gpus));
        read(PODS, "{pod}", &self.capacity.pods).chain(gpus).collect()
    }

    fn histograms(&self, time: u64, has_ended: bool) -> Vec<Metric> {
        let point = |(stage, histogram): (&Stage, &Histogram)| HistogramDataPoint {
            attributes: key_values(
                &[self.identity(), texts([("otolith.pod.startup.stage", stage.name())])].concat(),
            ),
            start_time_unix_nano: time.min(histogram.start),
            time_unix_nano: time,
            count: histogram.count(),
            sum: Some(histogram.sum),
            bucket_counts: histogram.buckets.into(),
            explicit_bounds: BOUNDS.into(),
            flags: if has_ended { DataPointFlags::NoRecordedValueMask as u32 } else { 0 },
            ..HistogramDataPoint::default()
        };
        let measured = self.capacity.budget.iter().flat_map(|budget| budget.iter());
        let (whole, stages): (Vec<_>, Vec<_>) = measured.partition(|(stage, _)| **stage == Stage::Whole);
        let named = [("otolith.pod.startup.duration", whole), ("otolith.pod.startup.stage.duration", stages)];
        let metrics =
            named.into_iter().filter(|(_, histograms)| !histograms.is_empty()).map(|(name, histograms)| {
                let data = Data::Histogram(metrics::Histogram {
                    data_points: histograms.into_iter().map(point).collect(),
                    aggregation_temporality: AggregationTemporality::Cumulative.into(),
                });
                Metric { name: name.to_owned(), unit: "s".to_owned(), data: Some(data), ..Metric::default() }
            });
        metrics.collect()
    }
}
