//! A cumulative point of any kind, and the difference between two.

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::exponential_histogram_data_point::Buckets;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value::{AsDouble, AsInt};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, DataPointFlags, ExponentialHistogramDataPoint, HistogramDataPoint, Metric,
    NumberDataPoint, SummaryDataPoint,
};

#[derive(Clone, Debug)]
pub enum Point {
    Number(Box<NumberDataPoint>),
    Histogram(Box<HistogramDataPoint>),
    Exponential(Box<ExponentialHistogramDataPoint>),
    Summary(Box<SummaryDataPoint>),
}

macro_rules! of_any {
    ($any:expr, $point:ident => $action:expr) => {
        match $any {
            Point::Number($point) => $action,
            Point::Histogram($point) => $action,
            Point::Exponential($point) => $action,
            Point::Summary($point) => $action,
        }
    };
}

pub fn temporality(metric: &mut Metric) -> Option<&mut i32> {
    match metric.data.as_mut()? {
        Data::Sum(sum) if sum.is_monotonic => Some(&mut sum.aggregation_temporality),
        Data::Histogram(histogram) => Some(&mut histogram.aggregation_temporality),
        Data::ExponentialHistogram(histogram) => Some(&mut histogram.aggregation_temporality),
        _ => None,
    }
}

/// Whether its points are totals that only grow.
pub fn is_cumulative(metric: &mut Metric) -> bool {
    matches!(metric.data, Some(Data::Summary(_)))
        || temporality(metric).is_some_and(|is| *is == AggregationTemporality::Cumulative as i32)
}

pub fn retain(metric: &mut Metric, mut keep: impl FnMut(&mut Point) -> bool) {
    macro_rules! retain {
        ($data:ident, $kind:ident) => {
            $data.data_points.retain_mut(|slot| {
                let mut point = Point::$kind(Box::new(std::mem::take(slot)));
                let is_kept = keep(&mut point);
                if let Point::$kind(point) = point {
                    *slot = *point;
                }
                is_kept
            })
        };
    }
    match &mut metric.data {
        Some(Data::Sum(data)) => retain!(data, Number),
        Some(Data::Histogram(data)) => retain!(data, Histogram),
        Some(Data::ExponentialHistogram(data)) => retain!(data, Exponential),
        Some(Data::Summary(data)) => retain!(data, Summary),
        Some(Data::Gauge(_)) | None => {}
    }
}

impl Point {
    pub fn attributes_mut(&mut self) -> &mut Vec<KeyValue> {
        of_any!(self, point => &mut point.attributes)
    }

    pub fn time(&self) -> u64 {
        of_any!(self, point => point.time_unix_nano)
    }

    pub fn start(&self) -> u64 {
        of_any!(self, point => point.start_time_unix_nano)
    }

    pub fn set_start(&mut self, unix_nanos: u64) {
        of_any!(self, point => point.start_time_unix_nano = unix_nanos);
    }

    /// A stale marker, or a NaN.
    pub fn has_no_value(&self) -> bool {
        matches!(self, Self::Number(point) if matches!(point.value, Some(AsDouble(value)) if value.is_nan()))
            || of_any!(self, point => point.flags & DataPointFlags::NoRecordedValueMask as u32 != 0)
    }

    /// A copy for remembering, without the exemplars or quantiles, which do not add up.
    pub fn totals(&self) -> Self {
        let mut copy = self.clone();
        match &mut copy {
            Self::Number(point) => point.exemplars = Vec::new(),
            Self::Histogram(point) => point.exemplars = Vec::new(),
            Self::Exponential(point) => point.exemplars = Vec::new(),
            Self::Summary(point) => point.quantile_values = Vec::new(),
        }
        copy
    }

    /// What has been added since `earlier`; `None` if anything has fallen, which means a restart.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let mut difference = self.clone();
        match (&mut difference, earlier) {
            (Self::Number(now), Self::Number(then)) => {
                now.value = Some(match (now.value?, then.value?) {
                    (AsInt(now), AsInt(then)) if now >= then => AsInt(now.checked_sub(then)?),
                    (AsDouble(now), AsDouble(then)) if now >= then => AsDouble(now - then),
                    _ => return None,
                });
            }
            (Self::Histogram(now), Self::Histogram(then)) if now.explicit_bounds == then.explicit_bounds => {
                for (now, then) in now.bucket_counts.iter_mut().zip(&then.bucket_counts) {
                    *now = now.checked_sub(*then)?;
                }
                now.count = now.count.checked_sub(then.count)?;
                (now.sum, now.min, now.max) =
                    (now.sum.zip(then.sum).map(|(now, then)| now - then), None, None);
            }
            (Self::Exponential(now), Self::Exponential(then))
                if now.zero_threshold == then.zero_threshold =>
            {
                // A histogram makes its buckets coarser as its range grows, and never finer.
                let coarser_by = u32::try_from(then.scale.checked_sub(now.scale)?).ok()?.min(32);
                subtract_buckets(&mut now.positive, &then.positive, coarser_by)?;
                subtract_buckets(&mut now.negative, &then.negative, coarser_by)?;
                (now.count, now.zero_count) =
                    (now.count.checked_sub(then.count)?, now.zero_count.checked_sub(then.zero_count)?);
                (now.sum, now.min, now.max) =
                    (now.sum.zip(then.sum).map(|(now, then)| now - then), None, None);
            }
            (Self::Summary(now), Self::Summary(then)) => {
                (now.count, now.sum) = (now.count.checked_sub(then.count)?, now.sum - then.sum)
            }
            _ => return None,
        }
        Some(difference)
    }
}

fn subtract_buckets(now: &mut Option<Buckets>, then: &Option<Buckets>, coarser_by: u32) -> Option<()> {
    let earlier = then.iter().flat_map(|then| (i64::from(then.offset)..).zip(&then.bucket_counts));
    for (index, &count) in earlier.filter(|(_, count)| **count > 0) {
        let now = now.as_mut()?;
        let bucket = now
            .bucket_counts
            .get_mut(usize::try_from((index >> coarser_by) - i64::from(now.offset)).ok()?)?;
        *bucket = bucket.checked_sub(count)?;
    }
    if let Some(Buckets { offset, bucket_counts }) = now {
        let empty = bucket_counts.iter().take_while(|&&count| count == 0).count();
        bucket_counts.drain(..empty);
        *offset = offset.saturating_add(empty as i32);
    }
    Some(())
}
