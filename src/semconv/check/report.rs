//! The result of a check, for people and for CI.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde_json::{Map, Value, json};

use super::baseline::{Baseline, Entry};
use super::finding::{Finding, Level, Outcome};

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Sarif,
    Junit,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum FailOn {
    #[default]
    Violation,
    Improvement,
    Information,
    None,
}

impl FailOn {
    /// Whether findings of this level matter. With `none` they fail nothing, but violations still matter.
    pub fn includes(self, level: Level) -> bool {
        level
            <= match self {
                Self::Violation | Self::None => Level::Violation,
                Self::Improvement => Level::Improvement,
                Self::Information => Level::Information,
            }
    }
}

pub struct Report {
    checked: Vec<(&'static str, u64)>,
    /// Those that the baseline does not have, the gravest first.
    findings: Vec<Finding>,
    accepted: Vec<Finding>,
    /// Entries of the baseline that were not found.
    stale: Vec<Entry>,
    fail_on: FailOn,
    /// Why the findings may be incomplete.
    pub failure: Option<String>,
}

impl Report {
    pub fn new(Outcome { checked, mut findings }: Outcome, baseline: Baseline, fail_on: FailOn) -> Self {
        findings.sort_by_cached_key(|it| {
            (it.verdict.level, it.owner().to_owned(), it.line, Entry::of(it), it.signal)
        });
        let found = Baseline::of(findings.iter()).accepted;
        let stale = baseline.accepted.difference(&found).cloned().collect();
        let (accepted, findings) =
            findings.into_iter().partition(|it| baseline.accepted.contains(&Entry::of(it)));
        Self { checked, findings, accepted, stale, fail_on, failure: None }
    }

    pub fn has_failing_findings(&self) -> bool {
        self.findings.iter().any(|finding| self.fails(finding))
    }

    fn fails(&self, finding: &Finding) -> bool {
        !matches!(self.fail_on, FailOn::None) && self.fail_on.includes(finding.verdict.level)
    }

    /// Unless it `is_verbose`, text lists only the findings that matter. The other formats list all.
    pub fn render(&self, format: Format, is_verbose: bool) -> Result<String> {
        Ok(match format {
            Format::Text => self.text(is_verbose)?,
            Format::Json => format!("{:#}\n", self.json()),
            Format::Sarif => format!("{:#}\n", self.sarif()),
            Format::Junit => self.junit().to_string()?,
        })
    }

    fn text(&self, is_verbose: bool) -> Result<String, fmt::Error> {
        let mut out = String::new();
        let shown: Vec<_> =
            self.findings.iter().filter(|it| is_verbose || self.fail_on.includes(it.verdict.level)).collect();
        for finding in &shown {
            writeln!(
                out,
                "{}: {} [{}]",
                finding.verdict.level.name(),
                one_line(&describe(finding)),
                finding.verdict.id
            )?;
        }
        for entry in &self.stale {
            writeln!(out, "stale: {}", one_line(&describe_stale(entry)))?;
        }
        let checked =
            self.checked.iter().filter(|(_, count)| *count > 0).map(|&(what, count)| counted(count, what));
        let at_level =
            |level| self.findings.iter().filter(|finding| finding.verdict.level == level).count() as u64;
        let [violations, improvements, notes] = Level::ALL.map(at_level);
        write!(out, "checked {}: ", Vec::from_iter(checked).join(", "))?;
        write!(
            out,
            "{}, {}, {notes} for information",
            counted(violations, "violations"),
            counted(improvements, "improvements")
        )?;
        if !self.accepted.is_empty() {
            write!(out, ", {} in the baseline", self.accepted.len())?;
        }
        writeln!(out, "{}", if shown.len() < self.findings.len() { "; --verbose lists all" } else { "" })?;
        Ok(out)
    }

    fn json(&self) -> Value {
        let checked: Map<_, _> =
            self.checked.iter().map(|&(what, count)| (what.to_owned(), count.into())).collect();
        let mut report = json!({ "checked": checked, "findings": self.findings });
        if !(self.accepted.is_empty() && self.stale.is_empty()) {
            report["baseline"] = json!({ "accepted": self.accepted, "stale": self.stale });
        }
        self.failure.iter().for_each(|failure| report["error"] = json!(failure));
        report
    }

    fn sarif(&self) -> Value {
        let result = |finding: &Finding| {
            let Entry { service, id, name, holder } = Entry::of(finding);
            json!({
                "ruleId": id,
                "level": match finding.verdict.level {
                    Level::Violation => "error",
                    Level::Improvement => "warning",
                    Level::Information => "note",
                },
                // In SARIF, braces mark arguments and brackets mark links.
                "message": { "text": describe(finding).replace('{', "{{").replace('}', "}}").replace('[', "\\[").replace(']', "\\]") },
                "locations": [{ "physicalLocation": {
                    "artifactLocation": { "uri": utf8_percent_encode(&finding.file, IN_PATH).to_string() },
                    "region": { "startLine": finding.line.unwrap_or(1) },
                } }],
                "partialFingerprints": { "otolith/v1": json!([service, id, name, holder, finding.signal]).to_string() },
            })
        };
        let ids: BTreeSet<_> = self.findings.iter().map(|finding| finding.verdict.id).collect();
        let rule = |id: &str| json!({ "id": id, "shortDescription": { "text": id.replace('_', " ") } });
        let notes = self.failure.iter().map(|text| ("error", text.clone()));
        let notes = notes.chain(self.stale.iter().map(|entry| ("note", describe_stale(entry))));
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": { "driver": {
                    "name": "otolith",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": Value::from_iter(ids.into_iter().map(rule)),
                } },
                "invocations": [{
                    "executionSuccessful": self.failure.is_none(),
                    "toolExecutionNotifications":
                        Value::from_iter(notes.map(|(level, text)| json!({ "level": level, "message": { "text": text } }))),
                }],
                "results": Value::from_iter(self.findings.iter().map(result)),
            }],
        })
    }

    /// A case for the run itself, and one for each finding.
    fn junit(&self) -> quick_junit::Report {
        let with_message = |mut status: TestCaseStatus, message: &str| {
            status.set_message(one_line(message));
            status
        };
        let case = |Entry { service, id, name, holder }, status| {
            let holder: String = holder.iter().map(|holder| format!(" on {holder}")).collect();
            let mut case = TestCase::new(one_line(&format!("{id} {name}{holder}")), status);
            case.set_classname(one_line(&service));
            case
        };
        let failed = |kind, message: &str| with_message(TestCaseStatus::non_success(kind), message);
        let mut suite = TestSuite::new("semantic conventions");
        let run =
            self.failure.as_ref().map_or(TestCaseStatus::success(), |why| failed(NonSuccessKind::Error, why));
        suite.add_test_case(TestCase::new("otolith check", run));
        for finding in &self.findings {
            let status = match self.fails(finding) {
                true => failed(NonSuccessKind::Failure, &describe(finding)),
                false => with_message(TestCaseStatus::skipped(), &describe(finding)),
            };
            suite.add_test_case(case(Entry::of(finding), status));
        }
        for entry in &self.stale {
            suite.add_test_case(case(
                entry.clone(),
                with_message(TestCaseStatus::skipped(), &describe_stale(entry)),
            ));
        }
        let mut report = quick_junit::Report::new("otolith check");
        report.add_test_suite(suite);
        report
    }
}

fn describe(finding @ Finding { verdict, signal, count, line, .. }: &Finding) -> String {
    match (line, signal) {
        (Some(line), _) => format!("{}:{line}: {}", finding.owner(), verdict.message),
        (_, signal) => {
            let signal = signal.unwrap_or_default();
            format!("{}: {} ({} in {signal})", finding.owner(), verdict.message, counted(*count, "times"))
        }
    }
}

fn describe_stale(Entry { service, id, name, holder }: &Entry) -> String {
    let holder: String = holder.iter().map(|holder| format!(" on `{holder}`")).collect();
    format!(
        "{service}: the baseline accepts {id} for `{name}`{holder}, which was not found; remove the entry"
    )
}

fn counted(count: u64, plural: &str) -> String {
    format!("{count} {}", if count == 1 { plural.trim_end_matches('s') } else { plural }).replace('_', " ")
}

/// Names are the sender's text, and must not forge a line of the report, or hold what XML forbids.
fn one_line(text: &str) -> String {
    text.replace(|it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}'), " ")
}
