//! Writes the values of one OTLP point from the samples of its series.

use std::borrow::Cow;

use super::Format;
use super::encode::{NO_RECORDED_VALUE, Shape, field};
use super::families::Role;
use super::layout::Part;
use super::native::{Bucket, Native};
use super::page::{Exemplar, Sample};
use super::scanner::Scanner;
use crate::otlp::put_text_attribute;
use crate::otlp::wire::{Put, zigzag};

static ABSENT: Sample<'static> =
    Sample { series: Cow::Borrowed(""), value: 0.0, unix_millis: None, start_unix_millis: 0, extras: None };

/// A stale point has no samples, and reads 0 everywhere.
pub struct Reading<'a> {
    pub parts: &'a [Part],
    pub samples: Option<&'a [Sample<'a>]>,
    pub shape: Shape,
}

impl<'a> Reading<'a> {
    #[inline]
    pub fn sample(&self, part: &Part) -> &'a Sample<'a> {
        self.samples.map_or(&ABSENT, |samples| &samples[part.sample as usize])
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = (f64, &'a Sample<'a>)> {
        self.parts.iter().filter(move |part| part.role == role).map(|part| (part.bound, self.sample(part)))
    }

    fn finite_buckets(&self) -> impl Iterator<Item = (f64, &'a Sample<'a>)> {
        self.with_role(Role::Bucket).filter(|&(bound, _)| bound < f64::INFINITY)
    }

    /// The cumulative counts of the buckets, ending with the count of all.
    fn counts(&self) -> impl Iterator<Item = f64> {
        self.finite_buckets().map(|(_, bucket)| bucket.value).chain([self.sample(&self.parts[0]).value])
    }

    #[inline]
    pub fn check(&self) -> Result<(), &'static str> {
        if let Some(why) = self.sample(&self.parts[0]).native().and_then(|native| native.oddity) {
            return Err(why);
        }
        if self.shape.has_several_series()
            && !std::iter::once(0.0).chain(self.counts()).chain([f64::MAX]).is_sorted()
        {
            return Err("has counts that are negative, not finite, or lower than those of an earlier bucket");
        }
        Ok(())
    }

    /// Time, start time, count and sum have the same numbers in every kind of point.
    #[inline]
    pub fn write(&self, unix_nanos: u64, out: &mut Vec<u8>) {
        out.put_fixed64_field(field!(NumberPoint.timeUnixNano), unix_nanos);
        let first = self.sample(&self.parts[0]);
        let created = self.with_role(Role::Created).next();
        let start =
            created.map_or(nanos(first.start_unix_millis), |(_, created)| nanos_of_seconds(created.value));
        if start != 0 {
            out.put_fixed64_field(field!(NumberPoint.startTimeUnixNano), start);
        }
        let native = first.native().map(|native| &native.histogram);
        let flags = match self.shape {
            Shape::Gauge | Shape::Sum { .. } => {
                if self.samples.is_some() {
                    out.put_double_field(field!(NumberPoint.asDouble), first.value);
                }
                put_exemplars(out, field!(NumberPoint.exemplars), first, unix_nanos);
                field!(NumberPoint.flags)
            }
            Shape::Histogram => {
                self.write_totals(first.value, out);
                if self.with_role(Role::Bucket).next().is_some() {
                    self.write_buckets(unix_nanos, out);
                }
                field!(HistogramPoint.flags)
            }
            Shape::Summary => {
                self.write_totals(first.value, out);
                for (quantile, sample) in self.with_role(Role::Quantile) {
                    out.put_nested(field!(SummaryPoint.quantileValues), |out| {
                        out.put_double_field(field!(Quantile.quantile), quantile);
                        out.put_double_field(field!(Quantile.value), sample.value);
                    });
                }
                field!(SummaryPoint.flags)
            }
            Shape::Exponential => {
                native.into_iter().for_each(|native| put_exponential(out, native));
                put_exemplars(out, field!(ExponentialPoint.exemplars), first, unix_nanos);
                field!(ExponentialPoint.flags)
            }
            Shape::CustomBuckets => {
                native.into_iter().for_each(|native| put_custom(out, native));
                put_exemplars(out, field!(HistogramPoint.exemplars), first, unix_nanos);
                field!(HistogramPoint.flags)
            }
        };
        if self.samples.is_none() {
            out.put_varint_field(flags, NO_RECORDED_VALUE);
        }
    }

    fn write_totals(&self, count: f64, out: &mut Vec<u8>) {
        out.put_fixed64_field(field!(HistogramPoint.count), count as u64);
        self.with_role(Role::Sum)
            .for_each(|(_, sum)| out.put_double_field(field!(HistogramPoint.sum), sum.value));
    }

    fn write_buckets(&self, unix_nanos: u64, out: &mut Vec<u8>) {
        let mut below = 0;
        let counts = self.counts().map(|count| count as u64 - std::mem::replace(&mut below, count as u64));
        put_explicit_buckets(out, counts, self.finite_buckets().map(|(bound, _)| bound));
        for (_, bucket) in self.with_role(Role::Bucket) {
            put_exemplars(out, field!(HistogramPoint.exemplars), bucket, unix_nanos);
        }
    }
}

fn put_explicit_buckets(
    out: &mut Vec<u8>,
    counts: impl Iterator<Item = u64>,
    bounds: impl Iterator<Item = f64>,
) {
    out.put_nested(field!(HistogramPoint.bucketCounts), |out| {
        counts.for_each(|count| out.extend_from_slice(&count.to_le_bytes()));
    });
    out.put_nested(field!(HistogramPoint.explicitBounds), |out| {
        bounds.for_each(|bound| out.extend_from_slice(&bound.to_le_bytes()));
    });
}

fn put_custom(out: &mut Vec<u8>, Native { count, sum, positive, bounds, .. }: &Native) {
    out.put_fixed64_field(field!(HistogramPoint.count), *count);
    out.put_double_field(field!(HistogramPoint.sum), *sum);
    put_explicit_buckets(out, Bucket::dense(positive, 0..=bounds.len() as i64), bounds.iter().copied());
}

fn put_exponential(out: &mut Vec<u8>, native: &Native) {
    out.put_fixed64_field(field!(ExponentialPoint.count), native.count);
    out.put_double_field(field!(ExponentialPoint.sum), native.sum);
    out.put_varint_field(field!(ExponentialPoint.scale), zigzag(native.schema.into()));
    out.put_fixed64_field(field!(ExponentialPoint.zeroCount), native.zero_count);
    out.put_double_field(field!(ExponentialPoint.zeroThreshold), native.zero_threshold);
    let sides = [
        (field!(ExponentialPoint.positive), &native.positive),
        (field!(ExponentialPoint.negative), &native.negative),
    ];
    for (number, buckets) in sides {
        let Some((first, last)) = buckets.first().zip(buckets.last()) else { continue };
        out.put_nested(number, |out| {
            out.put_varint_field(field!(Buckets.offset), zigzag(first.index));
            out.put_nested(field!(Buckets.bucketCounts), |out| {
                Bucket::dense(buckets, first.index..=last.index).for_each(|count| out.put_varint(count));
            });
        });
    }
}

#[inline]
fn put_exemplars(out: &mut Vec<u8>, number: u32, sample: &Sample<'_>, point_nanos: u64) {
    for exemplar in sample.exemplars() {
        out.put_nested(number, |out| put_exemplar(out, exemplar, point_nanos));
    }
}

fn put_exemplar(out: &mut Vec<u8>, Exemplar { labels, value, unix_millis }: &Exemplar<'_>, point_nanos: u64) {
    // They were read once already, and at worst are too many.
    _ = Scanner { rest: labels, format: Format::OpenMetrics }.labels(|name, value| {
        match (name.0, const_hex::decode(value.0)) {
            ("trace_id", Ok(id)) if id.len() == 16 => out.put_delimited(field!(Exemplar.traceId), &id),
            ("span_id", Ok(id)) if id.len() == 8 => out.put_delimited(field!(Exemplar.spanId), &id),
            _ => put_text_attribute(out, field!(Exemplar.filteredAttributes), &name.text(), &value.text()),
        }
    });
    out.put_double_field(field!(Exemplar.asDouble), *value);
    out.put_fixed64_field(field!(Exemplar.timeUnixNano), unix_millis.map_or(point_nanos, nanos));
}

/// OTLP has no time before 1970.
#[inline]
pub fn nanos(unix_millis: i64) -> u64 {
    u64::try_from(unix_millis).unwrap_or(0).saturating_mul(1_000_000)
}

/// Exact enough that the same number comes back from it. 0 if OTLP has no such time.
fn nanos_of_seconds(seconds: f64) -> u64 {
    let whole = (seconds as u64).checked_mul(1_000_000_000);
    whole.and_then(|whole| whole.checked_add((seconds.fract() * 1e9).round() as u64)).unwrap_or(0)
}
