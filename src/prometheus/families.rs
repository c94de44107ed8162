//! What a page's `# TYPE`, `# HELP` and `# UNIT` lines say about each of its series.

use std::borrow::Cow;

use foldhash::HashMap;

use super::Format;
use super::page::{Fact, Metadata};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum MetricType {
    Counter,
    Gauge,
    Histogram,
    GaugeHistogram,
    Summary,
    Info,
    StateSet,
    #[default]
    Unknown,
}

impl MetricType {
    pub fn parse(word: &str, format: Format) -> Option<Self> {
        Some(match (word, format) {
            ("counter", _) => Self::Counter,
            ("gauge", _) => Self::Gauge,
            ("histogram", _) => Self::Histogram,
            ("summary", _) => Self::Summary,
            ("untyped", Format::Text) | ("unknown", Format::OpenMetrics) => Self::Unknown,
            ("gaugehistogram", Format::OpenMetrics) => Self::GaugeHistogram,
            ("info", Format::OpenMetrics) => Self::Info,
            ("stateset", Format::OpenMetrics) => Self::StateSet,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
            Self::GaugeHistogram => "gaugehistogram",
            Self::Summary => "summary",
            Self::Info => "info",
            Self::StateSet => "stateset",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Debug, Default)]
pub struct Family<'a> {
    pub kind: MetricType,
    pub help: &'a str,
    pub unit: &'a str,
}

/// What a series is to its data point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The value of a gauge or counter, or the count of a histogram or summary.
    Value,
    Sum,
    Created,
    Bucket,
    Quantile,
}

impl Role {
    pub const COUNT: usize = Self::Quantile as usize + 1;

    /// The label that tells series of this role apart within one point.
    pub fn bound_label(self) -> Option<&'static str> {
        match self {
            Self::Bucket => Some("le"),
            Self::Quantile => Some("quantile"),
            _ => None,
        }
    }
}

pub struct Member<'f, 'n> {
    pub family: &'f Family<'f>,
    /// The name of the OTLP metric.
    pub metric: Cow<'n, str>,
    pub role: Role,
}

#[derive(Default)]
pub struct Families<'a> {
    by_name: HashMap<&'a str, Family<'a>>,
    undeclared: Family<'a>,
}

impl<'a> Families<'a> {
    pub fn of(metadata: &'a [Metadata<'_>]) -> Self {
        let mut by_name = HashMap::<_, Family<'a>>::default();
        for line in metadata {
            let family = by_name.entry(&*line.family).or_default();
            match &line.fact {
                Fact::Type(kind) => family.kind = *kind,
                Fact::Help(help) => family.help = help,
                Fact::Unit(unit) => family.unit = unit,
            }
        }
        Self { by_name, undeclared: Family::default() }
    }

    pub fn named(&self, name: &str) -> &Family<'_> {
        self.by_name.get(name).unwrap_or(&self.undeclared)
    }

    /// Finds the family of the series called `name`.
    pub fn member<'n>(&self, name: &'n str) -> Member<'_, 'n> {
        use MetricType::*;
        let own = self.named(name);
        let role = match own.kind {
            Summary => Role::Quantile,
            Histogram => Role::Bucket,
            _ => Role::Value,
        };
        let by_own_name = Member { family: own, metric: name.into(), role };
        let Some((stem, suffix)) = name.rsplit_once('_').filter(|_| own.kind == Unknown) else {
            return by_own_name;
        };
        let Some(family) = self.by_name.get(stem) else { return by_own_name };
        let (metric, role) = match (family.kind, suffix) {
            (Counter, "total")
            | (Info, "info")
            | (GaugeHistogram, "bucket" | "gsum" | "gcount" | "sum" | "count") => (name.into(), Role::Value),
            (Counter, "created") => (format!("{stem}_total").into(), Role::Created),
            (Histogram, "bucket") => (stem.into(), Role::Bucket),
            (Histogram | Summary, "count") => (stem.into(), Role::Value),
            (Histogram | Summary, "sum") => (stem.into(), Role::Sum),
            (Histogram | Summary, "created") => (stem.into(), Role::Created),
            _ => return by_own_name,
        };
        Member { family, metric, role }
    }
}

/// The name of the series that holds a metric's start times.
pub fn created_name(metric: &str, is_counter: bool) -> String {
    format!("{}_created", metric.strip_suffix("_total").filter(|_| is_counter).unwrap_or(metric))
}

/// Prometheus's unit words and their UCUM codes. Other units are kept as they are.
const UNITS: &[(&str, &str)] = &[
    ("days", "d"),
    ("hours", "h"),
    ("minutes", "min"),
    ("seconds", "s"),
    ("milliseconds", "ms"),
    ("microseconds", "us"),
    ("nanoseconds", "ns"),
    ("bytes", "By"),
    ("kibibytes", "KiBy"),
    ("mebibytes", "MiBy"),
    ("gibibytes", "GiBy"),
    ("tebibytes", "TiBy"),
    ("kilobytes", "kBy"),
    ("megabytes", "MBy"),
    ("gigabytes", "GBy"),
    ("terabytes", "TBy"),
    ("meters", "m"),
    ("volts", "V"),
    ("amperes", "A"),
    ("joules", "J"),
    ("watts", "W"),
    ("grams", "g"),
    ("celsius", "Cel"),
    ("hertz", "Hz"),
    ("percent", "%"),
];

pub fn ucum(unit: &str) -> &str {
    UNITS.iter().find(|(word, _)| *word == unit).map_or(unit, |(_, code)| code)
}

pub fn unit_word(ucum: &str) -> &str {
    UNITS.iter().find(|(_, code)| *code == ucum).map_or(ucum, |(word, _)| word)
}
