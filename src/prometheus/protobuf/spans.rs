//! Reads the spans of a native histogram, and checks it as Prometheus does before it stores one.

use super::messages::{Histogram, Span};
use crate::prometheus::histograms::{FLOAT_COUNTS, ScrapedNative};
use crate::prometheus::native::{Bucket, Native};

const NEGATIVE_COUNT: &str = "the histogram has a negative count";

/// An error spoils the page even if relabeling drops the series.
pub fn read(histogram: &Histogram) -> Result<ScrapedNative, &'static str> {
    let positive = Side::read(
        histogram,
        &histogram.positive_spans,
        &histogram.positive_deltas,
        &histogram.positive_floats,
    )?;
    let negative = Side::read(
        histogram,
        &histogram.negative_spans,
        &histogram.negative_deltas,
        &histogram.negative_floats,
    )?;
    let &Histogram { schema, count, sum, zero_threshold, zero_count, .. } = histogram;
    let mut native = Native { schema, count, sum, zero_threshold, zero_count, ..Native::default() };
    let mut fill = || {
        native.positive = positive.buckets(native.index_shift())?;
        native.negative = negative.buckets(native.index_shift())?;
        check_totals(histogram, &native)
    };
    Ok(ScrapedNative {
        fault: fill().err(),
        histogram: native,
        oddity: histogram.has_floats().then_some(FLOAT_COUNTS),
    })
}

struct Side<'a> {
    spans: &'a [Span],
    counts: Vec<i64>,
}

impl<'a> Side<'a> {
    fn read(
        histogram: &Histogram,
        spans: &'a [Span],
        deltas: &[i64],
        floats: &[f64],
    ) -> Result<Self, &'static str> {
        let counts: Vec<_> = if histogram.has_floats() {
            // Floats are not passed on, but the checks need their signs.
            floats.iter().map(|&count| if count < 0.0 { -1 } else { i64::from(count != 0.0) }).collect()
        } else {
            let add = |count: &mut i64, delta: &i64| {
                *count = count.wrapping_add(*delta);
                Some(*count)
            };
            deltas.iter().scan(0, add).collect()
        };
        if spans.iter().map(|span| u64::from(span.length)).sum::<u64>() != counts.len() as u64 {
            return Err("the histogram's spans do not match its buckets");
        }
        Ok(Self { spans, counts })
    }

    fn buckets(&self, index_shift: i64) -> Result<Vec<Bucket>, &'static str> {
        if self.counts.iter().any(|&count| count < 0) {
            return Err(NEGATIVE_COUNT);
        }
        let indexes = indexes(self.spans).map(|index| index - index_shift);
        let buckets = Bucket::list(indexes.zip(self.counts.iter().map(|count| count.cast_unsigned())));
        let is_in_range = |bucket: &Bucket| i32::try_from(bucket.index).is_ok_and(|index| index < i32::MAX);
        if !buckets.is_sorted_by(|a, b| a.index < b.index) || !buckets.iter().all(is_in_range) {
            return Err("the histogram's spans overlap, or are out of range");
        }
        Ok(buckets)
    }
}

fn indexes(spans: &[Span]) -> impl Iterator<Item = i64> {
    let mut end = 0;
    spans.iter().flat_map(move |span| {
        let start = end + i64::from(span.offset);
        end = start + i64::from(span.length);
        start..end
    })
}

fn check_totals(histogram: &Histogram, native: &Native) -> Result<(), &'static str> {
    // A page cannot carry custom bounds, which leaves such a histogram one bucket.
    let has_only_one_bucket = (native.zero_threshold, native.zero_count) == (0.0, 0)
        && native.negative.is_empty()
        && native.positive.iter().all(|bucket| bucket.index == 0);
    if native.is_custom() && !has_only_one_bucket {
        return Err("the histogram has custom buckets, but no bounds for them");
    }
    if histogram.has_floats() {
        let is_negative = histogram.float_count < 0.0 || histogram.float_zero_count < 0.0;
        return if is_negative { Err(NEGATIVE_COUNT) } else { Ok(()) };
    }
    let buckets = native.positive.iter().chain(&native.negative);
    let in_buckets = buckets.fold(native.zero_count, |sum, bucket| sum.wrapping_add(bucket.count));
    // An observation of NaN is counted, but is in no bucket.
    if in_buckets > native.count || (in_buckets < native.count && !native.sum.is_nan()) {
        return Err("the histogram's buckets do not add up to its count");
    }
    Ok(())
}
