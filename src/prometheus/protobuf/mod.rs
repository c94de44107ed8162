//! Reads a page in the protobuf format.
//!
//! Each series is spelled as the text format would have it, so that the series cache, relabeling
//! and limits serve every format alike.

mod messages;
mod spans;

use std::borrow::Cow;

use bytes::Bytes;
use prost::Message;

use self::messages::{FAMILY_METRICS, Histogram, Label, Metric, Summary, Timestamp};
use super::Format;
use super::custom_buckets::Classic;
use super::families::MetricType;
use super::histograms::{Histograms, ScrapedNative};
use super::labels::escaped;
use super::page::{Exemplar, Extras, Fact, MAX_LINES, Metadata, Page, PageError, Sample};
use super::series::format_bound;
use crate::otlp::wire::{self, Value};

/// Decoded, a metric may take a hundred times its size.
const MAX_METRIC_BYTES: usize = 1 << 20;
/// A family is named once and a histogram's labels are given once, but each series repeats them.
const MAX_SPELLED_BYTES: usize = 1 << 30;

type Outcome<T = ()> = Result<T, Cow<'static, str>>;

pub fn read(body: &[u8], histograms: Histograms) -> Result<Page<'static>, PageError> {
    let body = Bytes::copy_from_slice(body);
    let mut reader = Reader {
        page: Page { format: Format::Protobuf, ..Page::default() },
        histograms,
        ..Reader::default()
    };
    let mut rest = &body[..];
    while !rest.is_empty() {
        let offset = body.len() - rest.len();
        let family = wire::read_delimited(&mut rest).map_err(|error| error.to_string().into());
        let read = family.and_then(|family| reader.family(&body.slice_ref(family)));
        read.map_err(|cause| PageError::new(format!("the family at byte {offset}"), cause))?;
    }
    Ok(reader.page)
}

#[derive(Default)]
struct Reader {
    page: Page<'static>,
    histograms: Histograms,
    spelled_bytes: usize,
    /// Of the metric in hand: its escaped name, its labels with a comma before each, and its times.
    name: String,
    labels: String,
    unix_millis: Option<i64>,
    start_unix_millis: i64,
}

impl Reader {
    fn family(&mut self, encoded: &Bytes) -> Outcome {
        let family = messages::Family::decode(encoded.clone()).map_err(|error| error.to_string())?;
        let mut metrics = wire::fields(encoded).filter(|field| field.number == FAMILY_METRICS).peekable();
        if metrics.peek().is_none() {
            return Ok(());
        }
        let (kind, mut metric) = (self.describe(&family)?, Metric::default());
        for field in metrics {
            let Value::Delimited(content) = field.value else { return Err("a metric is no message".into()) };
            if content.len() > MAX_METRIC_BYTES {
                return Err("a metric is larger than 1 MiB".into());
            }
            metric.clear();
            metric.merge(encoded.slice_ref(content)).map_err(|error| error.to_string())?;
            self.metric(kind, &metric).map_err(|cause| format!("{:.200}: {cause}", self.name))?;
        }
        Ok(())
    }

    fn describe(&mut self, family: &messages::Family) -> Outcome<MetricType> {
        use MetricType::*;
        let name = text(&family.name).ok().filter(|name| !name.is_empty()).ok_or("it has no valid name")?;
        let kinds = [Counter, Gauge, Summary, Unknown, Histogram, GaugeHistogram];
        let kind = *usize::try_from(family.kind)
            .ok()
            .and_then(|kind| kinds.get(kind))
            .ok_or("its type is unknown")?;
        let (help, unit) =
            (text(&family.help)?.to_owned(), String::from_utf8_lossy(&family.unit).into_owned());
        let samples_before = self.page.samples.len();
        let facts = [Fact::Type(kind), Fact::Help(help.into()), Fact::Unit(unit.into())];
        self.page.metadata.extend(facts.map(|fact| Metadata {
            family: name.to_owned().into(),
            fact,
            samples_before,
        }));
        self.name = escaped(name).into_owned();
        Ok(kind)
    }

    fn metric(&mut self, kind: MetricType, metric: &Metric) -> Outcome {
        self.labels.clear();
        for Label { name, value } in &metric.labels {
            match (text(name.as_deref().unwrap_or_default())?, text(value)?) {
                ("", "") if name.is_none() => {}
                ("", _) => return Err("a label has an empty name".into()),
                (name, value) => self.labels.extend([",\"", &escaped(name), "\"=\"", &escaped(value), "\""]),
            }
        }
        let start = match kind {
            MetricType::Counter => metric.counter.start,
            MetricType::Summary => metric.summary.start,
            MetricType::Histogram => metric.histogram.start,
            _ => None,
        };
        self.start_unix_millis = start.map_or(0, Timestamp::unix_millis);
        self.unix_millis = Some(metric.unix_millis).filter(|&millis| millis != 0);
        match kind {
            MetricType::Counter => {
                self.push("", "", metric.counter.value, with_exemplar(&metric.counter.exemplar))
            }
            MetricType::Gauge => self.push("", "", metric.gauge.value, None),
            MetricType::Summary => self.summary(&metric.summary),
            MetricType::Histogram => self.histogram(&metric.histogram, None),
            MetricType::GaugeHistogram => {
                self.histogram(&metric.histogram, Some("is a native gauge histogram"))
            }
            _ => self.push("", "", metric.untyped.value, None),
        }
    }

    fn summary(&mut self, summary: &Summary) -> Outcome {
        self.push("_count", "", summary.count as f64, None)?;
        self.push("_sum", "", summary.sum, None)?;
        summary
            .quantiles
            .iter()
            .try_for_each(|at| self.push("", &bound("quantile", at.quantile), at.value, None))
    }

    fn histogram(&mut self, histogram: &Histogram, oddity: Option<&'static str>) -> Outcome {
        let Histograms { native, keep_classic, to_custom_buckets } = self.histograms;
        let (native, keeps_classic) = if native && histogram.is_native() {
            (Some(spans::read(histogram)?), keep_classic && !histogram.buckets.is_empty())
        } else if to_custom_buckets {
            let buckets = histogram.buckets.iter().map(|bucket| (bucket.bound, bucket.count())).collect();
            let classic = Classic { buckets, count: Some(histogram.classic_count()), sum: histogram.sum };
            (Some(classic.into_native()?), keep_classic)
        } else {
            (None, true)
        };
        if let Some(native) = native {
            let of_buckets = histogram.buckets.iter().filter(|_| histogram.exemplars.is_empty());
            let exemplars = histogram.exemplars.iter().chain(of_buckets.flat_map(|bucket| &bucket.exemplar));
            let native = ScrapedNative { oddity: oddity.or(native.oddity), ..native };
            self.push("", "", 0.0, Some(Extras::of_native(native, exemplars.map(exemplar))))?;
        }
        if keeps_classic { self.classic(histogram) } else { Ok(()) }
    }

    fn classic(&mut self, histogram: &Histogram) -> Outcome {
        self.push("_count", "", histogram.classic_count(), None)?;
        self.push("_sum", "", histogram.sum, None)?;
        for bucket in &histogram.buckets {
            self.push(
                "_bucket",
                &bound("le", bucket.bound),
                bucket.count(),
                with_exemplar(&bucket.exemplar),
            )?;
            if bucket.bound == f64::INFINITY {
                return Ok(());
            }
        }
        self.push("_bucket", &bound("le", f64::INFINITY), histogram.classic_count(), None)
    }

    fn push(
        &mut self,
        suffix: &str,
        bound: &str,
        value: f64,
        extras: Option<Box<Extras<'static>>>,
    ) -> Outcome {
        let series = ["{\"", &self.name, suffix, "\"", &self.labels, bound, "}"].concat();
        self.spelled_bytes += series.len();
        if self.spelled_bytes > MAX_SPELLED_BYTES
            || self.page.samples.len() + self.page.metadata.len() >= MAX_LINES
        {
            return Err("as text, the page has more than 5,000,000 lines or 1 GiB".into());
        }
        let Self { unix_millis, start_unix_millis, .. } = *self;
        self.page.samples.push(Sample {
            series: series.into(),
            value,
            unix_millis,
            start_unix_millis,
            extras,
        });
        Ok(())
    }
}

fn text(bytes: &[u8]) -> Outcome<&str> {
    Ok(str::from_utf8(bytes).map_err(|_| "a name, label or help is not valid UTF-8")?)
}

fn bound(label: &str, bound: f64) -> String {
    [",", label, "=\"", &format_bound(bound), "\""].concat()
}

fn with_exemplar(one: &Option<messages::Exemplar>) -> Option<Box<Extras<'static>>> {
    one.as_ref().map(|one| Extras::of_exemplar(exemplar(one)))
}

fn exemplar(messages::Exemplar { labels, value, time }: &messages::Exemplar) -> Exemplar<'static> {
    let quoted = |bytes: &[u8]| format!("\"{}\"", escaped(&String::from_utf8_lossy(bytes)));
    let pair = |Label { name, value }: &Label| {
        format!("{}={}", quoted(name.as_deref().unwrap_or_default()), quoted(value))
    };
    Exemplar {
        labels: format!("{{{}}}", Vec::from_iter(labels.iter().map(pair)).join(",")).into(),
        value: *value,
        unix_millis: time.map(Timestamp::unix_millis),
    }
}
