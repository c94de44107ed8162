//! What a job does with histograms: the form that it takes them in, and its limits on native ones.

use super::native::{Native, SCHEMAS};
use super::page::{Page, PageError};
use super::{Job, Labels};

pub const FLOAT_COUNTS: &str = "is a native histogram whose counts are floats";
/// OTLP lists empty buckets too. This is 64 powers of two at the finest resolution.
const MAX_WIDTH: usize = 16_384;
const MAX_WIDTH_OF_PAGE: usize = 100_000_000;
/// Prometheus stores runs of empty custom buckets up to this length, and counts them.
const MAX_STORED_GAP: i64 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Histograms {
    pub native: bool,
    /// Beside the native form.
    pub keep_classic: bool,
    /// Turns classic histograms into native ones.
    pub to_custom_buckets: bool,
}

/// The labels with which relabeling sets each of [`Histograms`] for one target.
const LABELS: [&str; 3] = [
    "__scrape_native_histograms__",
    "__always_scrape_classic_histograms__",
    "__convert_classic_histograms_to_nhcb__",
];

impl Histograms {
    pub fn labels(self) -> impl Iterator<Item = (&'static str, String)> {
        LABELS
            .into_iter()
            .zip([self.native, self.keep_classic, self.to_custom_buckets].map(|is| is.to_string()))
    }

    pub fn overridden_by(self, labels: &Labels<'_>) -> Result<Self, String> {
        let switch = |name: &str, default| match labels.get(name) {
            "" => Ok(default),
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
            other => Err(format!("`{name}` is {other:?}, and must be `true` or `false`")),
        };
        Ok(Self {
            native: switch(LABELS[0], self.native)?,
            keep_classic: switch(LABELS[1], self.keep_classic)?,
            to_custom_buckets: switch(LABELS[2], self.to_custom_buckets)?,
        })
    }
}

/// The finest schema whose buckets each grow by at least `factor`.
pub fn schema_for(factor: f64) -> i32 {
    let schema = if factor > 1.0 { (-factor.log2().log2()).floor() as i32 } else { i32::MAX };
    schema.clamp(*SCHEMAS.start(), *SCHEMAS.end())
}

#[derive(Debug)]
pub struct ScrapedNative {
    pub histogram: Native,
    /// Why it fails the scrape, unless relabeling drops it.
    pub fault: Option<&'static str>,
    /// Why it has no form in OTLP.
    pub oddity: Option<&'static str>,
}

/// Lowers the resolution of the native histograms that are kept, as far as the job asks.
pub fn apply_limits(
    page: &mut Page<'_>,
    job: &Job,
    is_kept: impl Fn(usize) -> bool,
) -> Result<(), PageError> {
    let mut width = 0;
    for index in 0..page.samples.len() {
        let native = page.samples[index].extras.as_mut().and_then(|extras| extras.native.as_mut());
        let Some(native) = native.filter(|_| is_kept(index)) else { continue };
        let fault = native.fit(job).err();
        width += native.histogram.width();
        let is_too_wide =
            (width > MAX_WIDTH_OF_PAGE).then_some("the page has more than 100,000,000 native buckets");
        if let Some(cause) = fault.or(is_too_wide) {
            return Err(page.error_at(&page.samples[index], cause.to_owned()));
        }
    }
    Ok(())
}

impl ScrapedNative {
    fn fit(&mut self, Job { limits, .. }: &Job) -> Result<(), &'static str> {
        /// Prometheus reserves schemas up to this, and takes them if it is to lower them anyway.
        const HIGHEST_RESERVED: i32 = 52;
        let native = &mut self.histogram;
        self.fault.map_or(Ok(()), Err)?;
        if limits.native_schema < *SCHEMAS.end() && native.schema <= HIGHEST_RESERVED {
            native.coarsen_to(limits.native_schema);
        }
        if !SCHEMAS.contains(&native.schema) && !native.is_custom() {
            return Err("the histogram's schema is not from -4 to 8");
        }
        if limits
            .native_buckets
            .is_some_and(|limit| !native.coarsen_until(|native| stored_buckets(native) <= limit))
        {
            return Err("the histogram has more buckets than `native_histogram_bucket_limit`");
        }
        if !native.is_custom() {
            drop_overflow(native);
            if !native.coarsen_until(|native| native.width() <= MAX_WIDTH) {
                (*native, self.oddity) = (Native::default(), Some("has buckets below the smallest number"));
            }
        }
        Ok(())
    }
}

fn stored_buckets(native: &Native) -> usize {
    let gaps = native.positive.windows(2).map(|pair| pair[1].index - pair[0].index - 1);
    let empty: i64 = gaps.filter(|&gap| native.is_custom() && gap <= MAX_STORED_GAP).sum();
    native.positive.len() + native.negative.len() + empty as usize
}

/// OTLP has no bucket for infinite observations, and does not count them.
fn drop_overflow(native: &mut Native) {
    let first_infinite = (i64::from(f64::MAX_EXP) << SCHEMAS.end()) >> (SCHEMAS.end() - native.schema);
    for side in [&mut native.positive, &mut native.negative] {
        for bucket in side.drain(side.partition_point(|bucket| bucket.index < first_infinite)..) {
            native.count = native.count.saturating_sub(bucket.count);
        }
    }
}
