//! Finds the names that a remap will change, in alert rules, dashboards and Collector configurations.
//!
//! All are YAML or JSON, and hold queries in many languages. So the parser only finds the scalars,
//! and their words are read from the source as it is written, which keeps every line number true.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexMap;
use regex::Regex;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::conventions::{name_successors, what_else_changes};
use super::finding::{Finding, Level, Outcome, Verdict};
use super::spelling::{Spellings, underscored};
use crate::files;
use crate::semconv::rules::{Place, Rule, Rules};

const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "rules"];
const MAX_FILE_BYTES: usize = 64 << 20;
/// Documents inside documents, such as a dashboard in a ConfigMap.
const MAX_EMBEDDING: usize = 4;
/// In words, of the `namespace` that an exporter puts before the name of a metric.
const MAX_NAMESPACE: usize = 3;
/// What query languages and templates put before the name of an attribute.
const QUALIFIERS: [&str; 9] = [
    "span.",
    "resource.",
    "event.",
    "link.",
    "attributes.",
    "labels.",
    "Labels.",
    "CommonLabels.",
    "GroupLabels.",
];
/// Their values are prose, where only a template such as `{{ $labels.x }}` is a use.
const PROSE_KEYS: [&str; 4] = ["description", "summary", "title", "uid"];

/// An escape or a dashboard's variable, which are to be skipped, or else a word. A document inside a
/// quoted string has its escapes escaped again.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"[A-Za-z_][A-Za-z0-9_]*(?:(?:\.[A-Za-z0-9_]+)+|(?::[A-Za-z0-9_]+)*)";
    let kubernetes_key = r"k8s\.[a-z]+\.(?:labels|annotations)\.(?:\$+\{[A-Za-z0-9_]+\}|[-./$A-Za-z0-9_])+";
    Regex::new(&format!(r"\\+u[0-9A-Fa-f]{{4}}|\\+.|\$\{{?{word}|{kubernetes_key}|{word}"))
        .expect("the pattern is valid")
});

static TEMPLATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}|\$\{?[A-Za-z0-9_.]+").expect("the pattern is valid"));

/// Where a use begins in its file, and what is to be said of it.
type Use = (usize, Verdict);

pub fn check_queries(paths: &[PathBuf], rules: &Rules) -> Result<Outcome> {
    let (spellings, mut findings, mut count) = (Spellings::new(rules), Vec::new(), 0);
    for path in paths {
        let files = files::below(path, &EXTENSIONS)?;
        ensure!(!files.is_empty(), "{}: it holds no .yaml, .yml, .json or .rules file", path.display());
        let count_before = count;
        for file in &files {
            let found = check_file(file, &spellings).with_context(|| file.display().to_string())?;
            count += u64::from(found.is_some());
            findings.extend(found.into_iter().flatten());
        }
        ensure!(count > count_before, "{}: it is empty", path.display());
    }
    Ok(Outcome { checked: vec![("files", count)], findings })
}

/// Baselines name files, so a file has one name however its path is spelled.
fn name_of(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let parts = path.strip_prefix(here).unwrap_or(path).components();
    PathBuf::from_iter(parts.filter(|part| *part != Component::CurDir)).display().to_string()
}

/// `None` for an empty file.
fn check_file(path: &Path, spellings: &Spellings) -> Result<Option<Vec<Finding>>> {
    let content = files::read_all(files::unpacked(std::fs::File::open(path)?)?, MAX_FILE_BYTES)?;
    let text = files::decode(&content)?.replace("\r\n", "\n").replace('\r', "\n");
    if text.trim().is_empty() {
        return Ok(None);
    }
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let (name, mut findings) = (name_of(path), IndexMap::new());
    for (offset, verdict) in (Search { text: &text, spellings }).document(0..text.len(), 0)? {
        let (file, line) = (name.clone(), Some(line_ends.partition_point(|&end| end < offset) + 1));
        let key = (line, verdict.name.clone());
        findings
            .entry(key)
            .or_insert(Finding { verdict, signal: None, service: None, count: 0, file, line })
            .count += 1;
    }
    Ok(Some(findings.into_values().collect()))
}

struct Search<'a> {
    text: &'a str,
    spellings: &'a Spellings,
}

/// A map or list that is open.
struct Open {
    /// For a map: whether a key comes next.
    expects_key: Option<bool>,
    key: String,
    /// It lies in the settings of `semconv`, which name legacy names on purpose.
    is_skipped: bool,
}

impl Search<'_> {
    fn document(&self, range: Range<usize>, depth: usize) -> Result<Vec<Use>> {
        let (mut uses, mut open) = (Vec::new(), Vec::<Open>::new());
        for next in Parser::new_from_str(&self.text[range.clone()]) {
            let (event, span) = next.map_err(|error| {
                let (line, why) = (error.marker().line(), error.info());
                anyhow!("line {line}: it is not YAML or JSON: {why}; render a template before checking it")
            })?;
            let is_node = matches!(
                event,
                Event::Scalar { .. }
                    | Event::Alias { .. }
                    | Event::MappingStart { .. }
                    | Event::SequenceStart { .. }
            );
            let is_key = is_node && open.last_mut().is_some_and(Open::next_is_key);
            let (key, is_skipped) =
                open.last().map_or(("", false), |parent| (&*parent.key, parent.is_skipped));
            let is_skipped = is_skipped || !is_key && key.split('/').next() == Some("semconv");
            let map_key = open.iter().nth_back(1).map_or("", |grandparent| &*grandparent.key);
            match event {
                Event::MappingStart { .. } => {
                    open.push(Open { expects_key: Some(true), key: String::new(), is_skipped })
                }
                Event::SequenceStart { .. } => {
                    open.push(Open { expects_key: None, key: String::new(), is_skipped })
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => _ = open.pop(),
                Event::Scalar { value, style, .. } if !is_skipped => {
                    let Some(at) = span.byte_range().map(|at| range.start + at.start..range.start + at.end)
                    else {
                        continue;
                    };
                    if is_key {
                        // Settings are spelled like labels, so only a dotted key can be told to be a name,
                        // or one in a map of Grafana's such as `renameByName`.
                        uses.extend(self.words(at, |word| word.contains('.') || map_key.ends_with("ByName")));
                        open.last_mut().into_iter().for_each(|parent| parent.key = value.to_string());
                    } else if PROSE_KEYS.contains(&key) {
                        for template in TEMPLATE.find_iter(self.text.get(at.clone()).unwrap_or_default()) {
                            uses.extend(
                                self.words(at.start + template.start()..at.start + template.end(), |_| true),
                            );
                        }
                    } else {
                        let may_be_document = matches!(style, ScalarStyle::Literal { .. })
                            && depth < MAX_EMBEDDING
                            && (key.contains('.') || key == "config" || map_key == "data");
                        let embedded =
                            may_be_document.then(|| self.document(self.whole_lines(&at), depth + 1).ok());
                        uses.extend(embedded.flatten().unwrap_or_else(|| self.words(at, |_| true)));
                    }
                }
                _ => {}
            }
        }
        Ok(uses)
    }

    fn whole_lines(&self, block: &Range<usize>) -> Range<usize> {
        self.text[..block.start].trim_end_matches(' ').len()..block.end
    }

    /// The uses in one scalar.
    fn words(&self, scalar: Range<usize>, may_be_name: impl Fn(&str) -> bool) -> Vec<Use> {
        let words = || {
            WORD.find_iter(self.text.get(scalar.clone()).unwrap_or_default())
                .filter(|it| may_be_name(it.as_str()))
        };
        let metrics = Metrics::among(words().map(|word| self.split_namespace(word.as_str()).1));
        let judge = |word: &str| self.metric(word).or_else(|| self.attribute(unqualified(word), &metrics));
        words().filter_map(|word| Some((scalar.start + word.start(), judge(word.as_str())?))).collect()
    }

    /// `otel_http_server_duration` has the namespace `otel_`. Only a legacy metric can be told to have one.
    fn split_namespace<'w>(&self, word: &'w str) -> (&'w str, &'w str) {
        let ends = word.match_indices('_').map(|(at, _)| at + 1).take(MAX_NAMESPACE);
        let splits = std::iter::once(0).chain(ends).map(|end| word.split_at(end));
        let mut splits = splits.filter(|(namespace, _)| !namespace.contains(['.', ':', '$']));
        splits.find(|(_, name)| self.spellings.metric(name).is_some()).unwrap_or(("", word))
    }

    fn metric(&self, word: &str) -> Option<Verdict> {
        let (namespace, name) = self.split_namespace(word);
        let used = self.spellings.metric(name)?;
        let new = format!("{namespace}{}", used.replacement);
        let message =
            format!("`{word}` will become `{new}`{}", what_else_changes(used.rule, &new, used.unit));
        Some(Verdict::new("deprecated", Level::Violation, word, message).replaced_by(Some(new)))
    }

    fn attribute(&self, word: &str, metrics: &Metrics) -> Option<Verdict> {
        // A bare key is spelled the same either way, so its successor is spelled as its metric is.
        let spelled =
            |new: String| if word.contains('.') || metrics.has_dots { new } else { underscored(&new) };
        let rules = self.spellings.attribute(word).filter(|(rule, _)| metrics.admit(rule));
        let successors: Vec<_> = rules.map(|(rule, new)| (rule, spelled(new))).collect();
        let new = successors.first()?.1.clone();
        let message = format!("`{word}` will become {}", name_successors(&successors));
        Some(Verdict::new("deprecated", Level::Violation, word, message).replaced_by(Some(new)))
    }
}

impl Open {
    fn next_is_key(&mut self) -> bool {
        self.expects_key.as_mut().is_some_and(|expects_key| std::mem::replace(expects_key, !*expects_key))
    }
}

/// The words of one query that may be metrics, which tell what some of its labels mean.
struct Metrics {
    /// Sorted, and with `_` for `.`.
    words: Vec<String>,
    has_dots: bool,
    place: Place,
}

impl Metrics {
    fn among<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let words: Vec<_> = words.collect();
        let has_dots = words.iter().any(|word| word.matches('.').count() > 1);
        let mut words: Vec<_> = words.into_iter().map(underscored).collect();
        words.sort_unstable();
        // Labels such as `http_client_ip` name a side too, but are shorter than any metric.
        let has_side = |side| {
            let is_metric = |word: &String| match word.split('_').collect::<Vec<_>>()[..] {
                ["http" | "rpc" | "db", second, _, _, ..] => second == side,
                _ => false,
            };
            words.iter().any(is_metric)
        };
        let place = match (has_side("client"), has_side("server")) {
            (true, false) => Place::ClientMetric,
            (false, true) => Place::ServerMetric,
            _ => Place::Other,
        };
        Self { words, has_dots, place }
    }

    fn admit(&self, rule: &Rule) -> bool {
        let is_named = |metric: &String| {
            let metric = underscored(metric);
            self.words
                .get(self.words.partition_point(|word| *word < metric))
                .is_some_and(|it| it.starts_with(&metric))
        };
        let fits_place =
            if self.place == Place::Other { rule.unless.is_empty() } else { rule.is_for(self.place) };
        fits_place && (rule.metrics.is_empty() || rule.metrics.iter().any(is_named))
    }
}

/// `resource.http.method` and `$labels.http_method` name attributes. `$http_method` does not.
fn unqualified(word: &str) -> &str {
    let mut name = word.trim_start_matches(['$', '{']);
    let whole = name.len();
    while let Some(rest) = QUALIFIERS.iter().find_map(|qualifier| name.strip_prefix(qualifier)) {
        // `event.name` is a name itself.
        if !rest.contains(['.', '_']) {
            break;
        }
        name = rest;
    }
    if name.len() == whole { word } else { name }
}
