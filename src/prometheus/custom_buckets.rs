//! Turns classic histograms into native ones with custom buckets.

use std::borrow::Cow;
use std::mem;

use super::families::MetricType;
use super::histograms::{FLOAT_COUNTS, ScrapedNative};
use super::native::{Bucket, CUSTOM_SCHEMA, Native};
use super::page::{Exemplar, Extras, Fact, Page, Sample};
use super::scanner::{METRIC_NAME, parse_number};
use super::{Format, Labels};

/// The series of one classic histogram.
#[derive(Default)]
pub struct Classic {
    /// Each bound with its cumulative count.
    pub buckets: Vec<(f64, f64)>,
    pub count: Option<f64>,
    pub sum: f64,
}

impl Classic {
    pub fn into_native(mut self) -> Result<ScrapedNative, &'static str> {
        if self.buckets.iter().any(|(bound, _)| bound.is_nan()) {
            return Err("a bucket's bound is NaN");
        }
        self.buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.buckets.dedup_by_key(|bucket| bucket.0);
        let count =
            self.count.or(self.buckets.last().map(|last| last.1)).ok_or("the histogram has no count")?;
        if self.buckets.pop_if(|last| last.0 == f64::INFINITY).is_some_and(|last| last.1 != count) {
            return Err("the histogram's count differs from that of its `+Inf` bucket");
        }
        let cumulative =
            Vec::from_iter([0.0].into_iter().chain(self.buckets.iter().map(|at| at.1)).chain([count]));
        if !cumulative.is_sorted() {
            return Err(
                "the histogram has counts that are negative, or lower than those of an earlier bucket",
            );
        }
        let histogram = Native {
            schema: CUSTOM_SCHEMA,
            count: count as u64,
            sum: self.sum,
            positive: Bucket::list(
                (0..).zip(cumulative.windows(2).map(|pair| (pair[1] - pair[0]).ceil() as u64)),
            ),
            bounds: self.buckets.iter().map(|at| at.0).collect(),
            ..Native::default()
        };
        let has_floats = cumulative.iter().any(|&count| count != count as u64 as f64);
        Ok(ScrapedNative { histogram, fault: None, oddity: has_floats.then_some(FLOAT_COUNTS) })
    }
}

/// Converts the histograms of a text page. As in Prometheus, the lines of one must follow each
/// other, and one that does not add up is lost.
pub fn convert<'a>(page: &mut Page<'a>, keep_classic: bool) {
    let (mut lines, mut family) = (page.metadata.iter().peekable(), None);
    let (mut open, mut labels) = (None::<Gathering<'a>>, Labels::default());
    for (index, sample) in mem::take(&mut page.samples).into_iter().enumerate() {
        while let Some(line) = lines.next_if(|line| line.samples_before == index) {
            page.samples.extend(open.take().and_then(Gathering::finish));
            if let Fact::Type(kind) = line.fact {
                family = (kind == MetricType::Histogram).then_some(&*line.family);
            }
        }
        let part = family.and_then(|family| part_of(family, &sample, page.format, &mut labels));
        if open.as_ref().is_some_and(|open| part.is_none() || !open.labels.iter().eq(labels.iter())) {
            page.samples.extend(open.take().and_then(Gathering::finish));
        }
        if let Some(part) = part {
            open.get_or_insert_with(|| Gathering::new(labels.clone(), sample.unix_millis)).add(part, &sample);
        }
        if keep_classic || matches!(part, None | Some(Part::Created)) {
            page.samples.push(sample);
        }
    }
    page.samples.extend(open.and_then(Gathering::finish));
}

#[derive(Clone, Copy)]
enum Part {
    Bucket(f64),
    Count,
    Sum,
    Created,
}

/// Leaves in `labels` those of the histogram that the sample is a part of.
fn part_of<'a>(family: &str, sample: &Sample<'a>, format: Format, labels: &mut Labels<'a>) -> Option<Part> {
    let Cow::Borrowed(series) = sample.series else { return None };
    labels.read(series, format).ok()?;
    let bound = labels.take("le");
    let part = match labels.get(METRIC_NAME).strip_prefix(family)? {
        "_bucket" => Part::Bucket(parse_number(&bound).filter(|bound| !bound.is_nan())?),
        "_count" => Part::Count,
        "_sum" => Part::Sum,
        "_created" => Part::Created,
        _ => return None,
    };
    labels.set(METRIC_NAME, family.to_owned());
    Some(part)
}

struct Gathering<'a> {
    labels: Labels<'a>,
    classic: Classic,
    sample: Sample<'a>,
    exemplars: Vec<Exemplar<'a>>,
}

impl<'a> Gathering<'a> {
    fn new(labels: Labels<'a>, unix_millis: Option<i64>) -> Self {
        let sample = Sample { series: labels.to_string().into(), unix_millis, ..Sample::default() };
        Self { labels, classic: Classic::default(), sample, exemplars: Vec::new() }
    }

    fn add(&mut self, part: Part, sample: &Sample<'a>) {
        self.exemplars.extend_from_slice(sample.exemplars());
        match part {
            Part::Bucket(bound) => self.classic.buckets.push((bound, sample.value)),
            Part::Count => self.classic.count = Some(sample.value),
            Part::Sum => self.classic.sum = sample.value,
            Part::Created => self.sample.start_unix_millis = (sample.value * 1000.0) as i64,
        }
    }

    fn finish(self) -> Option<Sample<'a>> {
        let extras = Extras::of_native(self.classic.into_native().ok()?, self.exemplars);
        Some(Sample { extras: Some(extras), ..self.sample })
    }
}
