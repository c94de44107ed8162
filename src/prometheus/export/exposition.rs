//! The latest value of each series, kept to be served as a page in the text format.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Translation;
use super::names::legacy_name;
use super::series::{STALE, Series, Sink, TooLarge, Value};
use super::target_info::Described;
use crate::otlp::Request;
use crate::prometheus::families::MetricType;
use crate::prometheus::labels::escaped;
use crate::prometheus::scanner::METRIC_NAME;

/// Senders choose the series, so their number and size are limited.
const MAX_SERIES: usize = 2_000_000;
const MAX_TEXT_BYTES: usize = 1 << 30;
/// Follows each name and value in the key of a series. No UTF-8 has it.
const SEPARATOR: u8 = 0xff;

pub struct Exposition {
    translation: Translation,
    described: Described,
    latest: Latest,
    expire_after: Duration,
    swept_at: Instant,
}

struct Latest {
    families: BTreeMap<String, Family>,
    series: usize,
    /// Of labels and help.
    text_bytes: usize,
    /// Of the request in hand.
    received: Instant,
    refused: usize,
    key: Vec<u8>,
}

struct Family {
    kind: MetricType,
    help: String,
    /// One of its labels is spelled otherwise for a scraper that takes no UTF-8.
    has_utf8_labels: bool,
    /// In the order of their arrival, which keeps a histogram's buckets together and sorted.
    samples: IndexMap<Box<[u8]>, Sample, RandomState>,
}

struct Sample {
    value: f64,
    unix_millis: i64,
    received: Instant,
}

impl Exposition {
    pub fn new(translation: Translation, expire_after: Duration) -> Self {
        let (now, (described, families, key)) = (Instant::now(), Default::default());
        let latest = Latest { families, series: 0, text_bytes: 0, received: now, refused: 0, key };
        Self { translation, described, latest, expire_after, swept_at: now }
    }

    /// Returns how many points or series were left out.
    pub fn update(&mut self, request: &Request) -> Result<usize, TooLarge> {
        if self.swept_at.elapsed() > self.expire_after {
            self.sweep();
        }
        (self.latest.received, self.latest.refused) = (Instant::now(), 0);
        Ok(self.translation.run(request, &mut self.described, &mut self.latest)? + self.latest.refused)
    }

    fn sweep(&mut self) {
        let (now, Latest { families, series, text_bytes, .. }) = (Instant::now(), &mut self.latest);
        families.retain(|_, family| {
            family.samples.retain(|key, sample| {
                let is_kept = sample.value.to_bits() != STALE && now - sample.received <= self.expire_after;
                if !is_kept {
                    (*series, *text_bytes) = (*series - 1, *text_bytes - key.len());
                }
                is_kept
            });
            if family.samples.is_empty() {
                *text_bytes -= family.help.len();
            }
            !family.samples.is_empty()
        });
        self.swept_at = now;
    }

    /// Unless the scraper `takes_utf8`, names are cut down to what older ones allow.
    pub fn page(&mut self, takes_utf8: bool, with_timestamps: bool) -> String {
        self.sweep();
        let families =
            self.latest.families.iter().map(|(name, family)| (spelled(name, true, takes_utf8), family));
        let mut families = Vec::from_iter(families);
        if !takes_utf8 {
            // Of two names that become one, that which was not changed keeps its series.
            families.sort_by_key(|(name, _)| (name.clone(), matches!(name, Cow::Owned(_))));
        }
        let write_all = |out: &mut fmt::Formatter<'_>| {
            for namesakes in families.chunk_by(|a, b| a.0 == b.0) {
                let (name, Family { kind, help, has_utf8_labels, .. }) = &namesakes[0];
                let help = help.replace('\\', r"\\").replace('\n', r"\n");
                let is_typed =
                    *kind != MetricType::Unknown && namesakes.iter().all(|(_, other)| other.kind == *kind);
                let kind = if is_typed { kind.name() } else { "untyped" };
                writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
                let may_repeat = !takes_utf8 && (namesakes.len() > 1 || *has_utf8_labels);
                let mut written = HashSet::default();
                for (key, Sample { value, unix_millis, .. }) in
                    namesakes.iter().flat_map(|(_, family)| &family.samples)
                {
                    if may_repeat
                        && !written.insert(fmt::from_fn(|out| write_series(key, false, out)).to_string())
                    {
                        continue;
                    }
                    write_series(key, takes_utf8, out)?;
                    match *value {
                        f64::INFINITY => out.write_str(" +Inf")?,
                        f64::NEG_INFINITY => out.write_str(" -Inf")?,
                        value => write!(out, " {value:?}")?,
                    }
                    if with_timestamps {
                        write!(out, " {unix_millis}")?;
                    }
                    out.write_char('\n')?;
                }
            }
            Ok(())
        };
        fmt::from_fn(write_all).to_string()
    }
}

impl Sink for Latest {
    const TAKES_NATIVE_HISTOGRAMS: bool = false;

    fn take(&mut self, series: &Series<'_>) {
        self.refused += usize::from(self.keep(series).is_none());
    }
}

impl Latest {
    /// `None` if there is no room.
    fn keep(&mut self, &Series { family, labels, value, unix_millis, .. }: &Series<'_>) -> Option<()> {
        let Value::Float(value) = value else { return None };
        let sample = Sample { value, unix_millis, received: self.received };
        self.key.clear();
        for text in labels.iter().flat_map(<[&[u8]; 2]>::from) {
            self.key.extend_from_slice(text);
            self.key.push(SEPARATOR);
        }
        let has_room = self.series < MAX_SERIES && self.text_bytes < MAX_TEXT_BYTES;
        if has_room && !self.families.contains_key(&family.name) {
            let new = Family {
                kind: family.kind,
                help: family.help.to_owned(),
                has_utf8_labels: false,
                samples: IndexMap::default(),
            };
            self.families.insert(family.name.clone(), new);
            self.text_bytes += family.help.len();
        }
        let kept = self.families.get_mut(&family.name)?;
        if kept.kind != family.kind {
            kept.kind = MetricType::Unknown;
        }
        match kept.samples.get_mut(&self.key[..]) {
            Some(latest) if latest.unix_millis <= unix_millis => *latest = sample,
            Some(_) => {}
            None if has_room => {
                let is_utf8 =
                    |name| matches!(legacy_name(&String::from_utf8_lossy(name), false), Cow::Owned(_));
                kept.has_utf8_labels |= labels.iter().any(|(name, _)| is_utf8(name));
                kept.samples.insert(self.key[..].into(), sample);
                (self.series, self.text_bytes) = (self.series + 1, self.text_bytes + self.key.len());
            }
            None => return None,
        }
        Some(())
    }
}

fn write_series(key: &[u8], takes_utf8: bool, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let texts = key.split(|&byte| byte == SEPARATOR).map(|text| str::from_utf8(text).unwrap_or_default());
    let texts = Vec::from_iter(texts);
    let (mut name, mut labels) = (Cow::default(), Vec::new());
    for &[label, value] in texts.as_chunks().0 {
        match label {
            METRIC_NAME => name = spelled(value, true, takes_utf8),
            _ => labels.push((spelled(label, false, takes_utf8), escaped(value))),
        }
    }
    // Two names may be cut down to one, and a label that comes twice would spoil the whole page.
    labels.sort_by(|a, b| a.0.cmp(&b.0));
    labels.dedup_by(|next, kept| {
        let is_joined = next.0 == kept.0;
        if is_joined {
            kept.1.to_mut().extend([";", &next.1]);
        }
        is_joined
    });
    let mut comma = if name.starts_with('"') { "," } else { "" };
    if comma.is_empty() {
        write!(out, "{name}{{")?
    } else {
        write!(out, "{{{name}")?
    }
    for (name, value) in labels {
        write!(out, "{}{name}=\"{value}\"", std::mem::replace(&mut comma, ","))?;
    }
    out.write_char('}')
}

fn spelled(name: &str, is_metric: bool, takes_utf8: bool) -> Cow<'_, str> {
    match legacy_name(name, is_metric) {
        Cow::Owned(_) if takes_utf8 => format!("\"{}\"", escaped(name)).into(),
        legacy => legacy,
    }
}
