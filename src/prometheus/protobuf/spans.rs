//! Reads the spans of a native histogram, and checks it as Prometheus does before it stores one.

use super::messages::{Histogram, Span};
use crate::prometheus::histograms::{FLOAT_COUNTS, ScrapedNative};
use crate::prometheus::native::{Bucket, Native};

/// An error spoils the page even if relabeling drops the series.
pub fn read(histogram: &Histogram) -> Result<ScrapedNative, &'static str> {
    let &Histogram { schema, count, sum, zero_threshold, zero_count, .. } = histogram;
    let mut native = Native { schema, count, sum, zero_threshold, zero_count, ..Native::default() };
    let (has_floats, mut fault) = (histogram.has_floats(), None);
    let mut side = |spans: &[Span], deltas: &[i64], floats: &[f64]| {
        // Floats are not passed on, but limits must see which of their buckets are in use.
        let counts: Vec<i64> = if has_floats {
            floats.iter().map(|&count| i64::from(count != 0.0) - 2 * i64::from(count < 0.0)).collect()
        } else {
            deltas
                .iter()
                .scan(0i64, |count, &delta| Some(*count = count.wrapping_add(delta)).map(|()| *count))
                .collect()
        };
        if spans.iter().map(|span| u64::from(span.length)).sum::<u64>() != counts.len() as u64 {
            return Err("the histogram's spans do not match its buckets");
        }
        if counts.iter().any(|&count| count < 0) {
            fault = Some("the histogram has a negative count");
        }
        let indexes = indexes(spans).map(|index| index - native.index_shift());
        let buckets = Bucket::list(indexes.zip(counts.into_iter().map(i64::unsigned_abs)));
        let is_in_range = |bucket: &Bucket| i32::try_from(bucket.index).is_ok_and(|index| index < i32::MAX);
        if !buckets.is_sorted_by(|a, b| a.index < b.index) || !buckets.iter().all(is_in_range) {
            fault = Some("the histogram's spans overlap, or are out of range");
            return Ok(Vec::new());
        }
        Ok(buckets)
    };
    (native.positive, native.negative) = (
        side(&histogram.positive_spans, &histogram.positive_deltas, &histogram.positive_floats)?,
        side(&histogram.negative_spans, &histogram.negative_deltas, &histogram.negative_floats)?,
    );
    let fault = fault.or_else(|| fault_in_totals(histogram, &native));
    Ok(ScrapedNative { histogram: native, fault, oddity: has_floats.then_some(FLOAT_COUNTS) })
}

fn indexes(spans: &[Span]) -> impl Iterator<Item = i64> {
    let mut end = 0;
    spans.iter().flat_map(move |span| {
        let start = end + i64::from(span.offset);
        end = start + i64::from(span.length);
        start..end
    })
}

fn fault_in_totals(histogram: &Histogram, native: &Native) -> Option<&'static str> {
    let buckets = native.positive.iter().chain(&native.negative);
    let in_buckets = buckets.fold(native.zero_count, |sum, bucket| sum.wrapping_add(bucket.count));
    // A page cannot carry custom bounds, which leaves such a histogram one bucket.
    let has_only_one_bucket = || {
        (native.zero_threshold, native.zero_count) == (0.0, 0)
            && native.negative.is_empty()
            && native.positive.iter().all(|bucket| bucket.index == 0)
    };
    if native.is_custom() && !has_only_one_bucket() {
        Some("the histogram has custom buckets, but no bounds for them")
    } else if histogram.has_floats() {
        (histogram.float_count < 0.0 || histogram.float_zero_count < 0.0)
            .then_some("the histogram has a negative count")
    } else {
        // An observation of NaN is counted, but is in no bucket.
        let adds_up = in_buckets == native.count || (native.sum.is_nan() && in_buckets < native.count);
        (!adds_up).then_some("the histogram's buckets do not add up to its count")
    }
}
