//! The latest value of each series, kept to be served as a page in the text format.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::Translation;
use super::names::legacy_name;
use super::series::{STALE, Series, Value};
use crate::otlp::Request;
use crate::prometheus::Labels;
use crate::prometheus::families::MetricType;
use crate::prometheus::labels::escaped;
use crate::prometheus::scanner::METRIC_NAME;

/// Senders choose the series, so their number is limited.
const MAX_SERIES: usize = 2_000_000;

pub struct Exposition {
    families: BTreeMap<String, Family>,
    series: usize,
    expire_after: Duration,
    swept_at: Instant,
}

struct Family {
    kind: MetricType,
    help: String,
    /// In the order of their arrival, which keeps a histogram's buckets together and sorted.
    samples: IndexMap<Labels<'static>, Sample>,
}

struct Sample {
    value: f64,
    unix_millis: i64,
    received: Instant,
}

impl Exposition {
    pub fn new(expire_after: Duration) -> Self {
        Self { families: BTreeMap::new(), series: 0, expire_after, swept_at: Instant::now() }
    }

    /// Returns how many points or series were left out.
    pub fn update(&mut self, request: &Request, translation: &Translation) -> usize {
        let (now, mut refused) = (Instant::now(), 0);
        if now - self.swept_at > self.expire_after {
            self.sweep();
        }
        let left_out =
            translation.visit(request, &mut |series| refused += usize::from(!self.take(&series, now)));
        left_out + refused
    }

    /// A page has no native histograms, and only one type for a name.
    fn take(
        &mut self,
        Series { family, labels, value, unix_millis, .. }: &Series<'_>,
        received: Instant,
    ) -> bool {
        let Value::Float(value) = *value else { return false };
        let new = || Family { kind: family.kind, help: family.help.to_owned(), samples: IndexMap::new() };
        let (kept, labels) =
            (self.families.entry(family.name.clone()).or_insert_with(new), labels.to_static());
        if kept.kind != family.kind || (self.series >= MAX_SERIES && !kept.samples.contains_key(&labels)) {
            return false;
        }
        if kept.samples.get(&labels).is_none_or(|latest| latest.unix_millis <= *unix_millis) {
            self.series += usize::from(
                kept.samples.insert(labels, Sample { value, unix_millis: *unix_millis, received }).is_none(),
            );
        }
        true
    }

    fn sweep(&mut self) {
        self.families.retain(|_, family| {
            family.samples.retain(|_, sample| {
                sample.value.to_bits() != STALE && sample.received.elapsed() <= self.expire_after
            });
            !family.samples.is_empty()
        });
        (self.series, self.swept_at) =
            (self.families.values().map(|family| family.samples.len()).sum(), Instant::now());
    }

    /// Unless the scraper `takes_utf8`, names are cut down to what older ones allow.
    pub fn page(&mut self, takes_utf8: bool, with_timestamps: bool) -> String {
        self.sweep();
        let spelled = |name: &str, is_metric| match legacy_name(name, is_metric) {
            legacy if takes_utf8 && legacy != name => format!("\"{}\"", escaped(name)),
            legacy => legacy.into_owned(),
        };
        let write_all = |out: &mut fmt::Formatter<'_>| {
            for (name, Family { kind, help, samples }) in &self.families {
                let (name, help) = (spelled(name, true), help.replace('\\', r"\\").replace('\n', r"\n"));
                writeln!(
                    out,
                    "# HELP {name} {help}\n# TYPE {name} {}",
                    kind.name().replace("unknown", "untyped")
                )?;
                for (labels, sample) in samples {
                    let name = spelled(labels.get(METRIC_NAME), true);
                    if name.starts_with('"') {
                        write!(out, "{{{name},")?
                    } else {
                        write!(out, "{name}{{")?
                    }
                    for (index, (name, value)) in
                        labels.iter().filter(|(name, _)| *name != METRIC_NAME).enumerate()
                    {
                        write!(
                            out,
                            "{}{}=\"{}\"",
                            if index == 0 { "" } else { "," },
                            spelled(name, false),
                            escaped(value)
                        )?;
                    }
                    write!(out, "}} {}", format!("{:?}", sample.value).replace("inf", "Inf"))?;
                    if with_timestamps {
                        write!(out, " {}", sample.unix_millis)?;
                    }
                    out.write_char('\n')?;
                }
            }
            Ok(())
        };
        fmt::from_fn(write_all).to_string()
    }
}
