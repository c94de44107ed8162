//! The Prometheus names of metrics and attributes that were not scraped.

use std::borrow::Cow;

use serde::Deserialize;

use crate::prometheus::families::{MetricType, unit_word};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Strategy {
    #[default]
    UnderscoreEscapingWithSuffixes,
    UnderscoreEscapingWithoutSuffixes,
    #[serde(rename = "NoUTF8EscapingWithSuffixes")]
    NoEscapingWithSuffixes,
    NoTranslation,
}

const PER_UNITS: [(&str, &str); 7] = [
    ("s", "second"),
    ("m", "minute"),
    ("h", "hour"),
    ("d", "day"),
    ("w", "week"),
    ("mo", "month"),
    ("y", "year"),
];

impl Strategy {
    fn escapes(self) -> bool {
        matches!(self, Self::UnderscoreEscapingWithSuffixes | Self::UnderscoreEscapingWithoutSuffixes)
    }

    pub fn metric(self, name: &str, unit: &str, kind: MetricType) -> String {
        if self == Self::NoTranslation {
            return name.to_owned();
        }
        let split = |text: &str| {
            Vec::from_iter(
                text.split(|c: char| !c.is_ascii_alphanumeric() && c != ':')
                    .filter(|word| !word.is_empty())
                    .map(str::to_owned),
            )
        };
        let mut words =
            if self.escapes() { split(name) } else { name.split('_').map(str::to_owned).collect() };
        if matches!(self, Self::UnderscoreEscapingWithSuffixes | Self::NoEscapingWithSuffixes) {
            let last = match kind {
                MetricType::Counter => Some("total"),
                MetricType::Gauge if unit == "1" => Some("ratio"),
                _ => None,
            };
            words.retain(|word| Some(word.as_str()) != last);
            for suffix in unit_suffixes(unit) {
                let suffix = split(&suffix);
                if !suffix.is_empty() && !words.windows(suffix.len()).any(|part| part == suffix) {
                    words.extend(suffix);
                }
            }
            words.extend(last.map(str::to_owned));
        }
        let name = words.join("_");
        if self.escapes() && name.starts_with(|c: char| c.is_ascii_digit()) {
            format!("_{name}")
        } else {
            name
        }
    }

    pub fn label(self, key: &str) -> Cow<'_, str> {
        if self.escapes() { legacy_name(key, false) } else { key.into() }
    }
}

/// `By/s` gives `bytes` and `per_second`. An annotation in braces, and the unit `1`, give nothing.
fn unit_suffixes(unit: &str) -> impl Iterator<Item = String> {
    let (main, per) = unit.split_once('/').unwrap_or((unit, ""));
    let named = |part: &&str| !matches!(*part, "" | "1") && !part.contains(['{', '}']);
    let per = PER_UNITS.iter().find(|(code, _)| *code == per.trim()).map_or(per.trim(), |(_, word)| word);
    let main = Some(main.trim()).filter(named).map(|main| unit_word(main).to_owned());
    main.into_iter().chain(Some(per).filter(named).map(|per| format!("per_{per}")))
}

/// With only what Prometheus allowed before version 3.
pub fn legacy_name(name: &str, is_metric: bool) -> Cow<'_, str> {
    let is_bad = |c: char| !(c.is_ascii_alphanumeric() || c == '_' || (is_metric && c == ':'));
    match (name.starts_with(|c: char| c.is_ascii_digit()), name.contains(is_bad)) {
        (false, false) => name.into(),
        (false, true) => name.replace(is_bad, "_").into(),
        (true, _) => format!("{}_{}", if is_metric { "" } else { "key" }, name.replace(is_bad, "_")).into(),
    }
}
