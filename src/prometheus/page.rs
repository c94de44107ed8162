//! A scraped page in any format: its samples, and what it says of their families.

use std::borrow::Cow;

use super::families::MetricType;
use super::histograms::ScrapedNative;

pub(super) const MAX_LINES: usize = 5_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    #[default]
    Text,
    OpenMetrics,
    Protobuf,
}

#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct PageError {
    place: String,
    cause: String,
}

impl PageError {
    pub(super) fn new(place: String, cause: impl Into<String>) -> Self {
        Self { place, cause: cause.into() }
    }

    /// An error on the line where `part`, a slice of `page`, begins.
    pub(super) fn at(page: &[u8], part: &[u8], cause: impl Into<String>) -> Self {
        let offset = part.first().and_then(|first| page.element_offset(first)).unwrap_or(page.len());
        Self::new(format!("line {}", memchr::memchr_iter(b'\n', &page[..offset]).count() + 1), cause)
    }
}

#[derive(Debug, Default)]
pub struct Page<'a> {
    /// Empty for the protobuf format.
    pub(super) text: &'a str,
    pub(super) format: Format,
    pub samples: Vec<Sample<'a>>,
    pub(super) metadata: Vec<Metadata<'a>>,
    /// Whether the series are just those that were expected, in that order.
    pub(super) is_as_expected: bool,
}

#[derive(Debug, Default)]
pub struct Sample<'a> {
    /// The name and labels as they stand on the page, or would if it had them as text.
    pub series: Cow<'a, str>,
    pub value: f64,
    pub unix_millis: Option<i64>,
    /// 0 if it has none of its own.
    pub(super) start_unix_millis: i64,
    pub(super) extras: Option<Box<Extras<'a>>>,
}

/// What few samples have.
#[derive(Debug)]
pub(super) struct Extras<'a> {
    pub exemplars: Vec<Exemplar<'a>>,
    /// In place of the value.
    pub native: Option<ScrapedNative>,
}

#[derive(Clone, Debug)]
pub(super) struct Exemplar<'a> {
    /// As in OpenMetrics, with the braces.
    pub labels: Cow<'a, str>,
    pub value: f64,
    pub unix_millis: Option<i64>,
}

#[derive(Debug, Hash)]
pub(super) struct Metadata<'a> {
    pub family: Cow<'a, str>,
    pub fact: Fact<'a>,
    pub samples_before: usize,
}

#[derive(Debug, Hash)]
pub(super) enum Fact<'a> {
    Type(MetricType),
    Help(Cow<'a, str>),
    Unit(Cow<'a, str>),
}

impl Page<'_> {
    pub(super) fn error_at(&self, sample: &Sample<'_>, cause: String) -> PageError {
        match &sample.series {
            Cow::Borrowed(series) => PageError::at(self.text.as_bytes(), series.as_bytes(), cause),
            Cow::Owned(series) => PageError::new(format!("{series:.200}"), cause),
        }
    }
}

impl<'a> Sample<'a> {
    #[inline]
    pub(super) fn exemplars(&self) -> &[Exemplar<'a>] {
        self.extras.as_ref().map_or(&[], |extras| &extras.exemplars)
    }

    #[inline]
    pub(super) fn native(&self) -> Option<&ScrapedNative> {
        self.extras.as_ref()?.native.as_ref()
    }
}

impl<'a> Extras<'a> {
    pub fn of_exemplar(exemplar: Exemplar<'a>) -> Box<Self> {
        Box::new(Self { exemplars: vec![exemplar], native: None })
    }

    /// Without a time, an exemplar of a native histogram could not be told from its repetitions.
    pub fn of_native(native: ScrapedNative, exemplars: impl IntoIterator<Item = Exemplar<'a>>) -> Box<Self> {
        let dated = exemplars.into_iter().filter(|exemplar| exemplar.unix_millis.is_some());
        Box::new(Self { exemplars: dated.collect(), native: Some(native) })
    }
}
