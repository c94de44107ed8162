//! What is wrong with a configuration, gathered so that one run reports all of it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

use super::node::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
}

/// Messages never quote a line of the source, which may hold a secret.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub location: Location,
    pub severity: Severity,
    /// The path of the setting, such as `exporters.otlp_grpc.tls`; empty for a whole source.
    pub key: String,
    pub message: String,
    pub help: String,
}

/// Ordered by place, and without repeats: a processor is built once for each of its pipelines.
#[derive(Debug, Default)]
pub struct Problems(RefCell<BTreeSet<Problem>>);

impl Problems {
    pub fn has_errors(&self) -> bool {
        self.0.borrow().iter().any(|problem| problem.severity == Severity::Error)
    }

    /// Each problem without its place, errors first. `name` gives the words for a key.
    pub fn in_brief(&self, name: impl Fn(&str) -> String) -> Vec<String> {
        let brief = |Problem { key, message, help, .. }: &Problem| {
            let [colon, semicolon] =
                [(key, ": "), (help, "; ")].map(|(part, mark)| if part.is_empty() { "" } else { mark });
            format!("{}{colon}{message}{semicolon}{help}", name(key))
        };
        self.0.borrow().iter().map(brief).collect()
    }

    pub(super) fn add(&self, severity: Severity, location: &Location, key: &str, message: &str, help: &str) {
        let [key, message, help] = [key, message, help].map(one_line);
        self.0.borrow_mut().insert(Problem { location: location.clone(), severity, key, message, help });
    }
}

/// Keys and values are the user's text, and must not forge a line of the report.
fn one_line(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    text.chars().map(shown).collect()
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Problem { location, severity, key, message, help } in self.0.borrow().iter() {
            let severity = match severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
            };
            let separator = if key.is_empty() { "" } else { ": " };
            writeln!(f, "{severity}: {location}: {key}{separator}{message}")?;
            if !help.is_empty() {
                writeln!(f, "  help: {help}")?;
            }
        }
        Ok(())
    }
}

/// Help for a name that is not among `known`: the nearest of them, or else all.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_COMPARED: usize = 128;
    const MAX_LISTED: usize = 32;
    let known: BTreeSet<_> = known.into_iter().collect();
    let unknown: String = unknown.chars().take(MAX_COMPARED).flat_map(char::to_lowercase).collect();
    let nearest = known.iter().map(|name| (strsim::osa_distance(&unknown, &name.to_lowercase()), name)).min();
    match nearest {
        Some((distance, name)) if distance <= name.len().div_ceil(4).max(1) => {
            format!("did you mean `{name}`?")
        }
        Some(_) => {
            let listed: Vec<_> = known.iter().take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
            format!(
                "expected one of {}{}",
                listed.join(", "),
                if known.len() > MAX_LISTED { ", ..." } else { "" }
            )
        }
        None => "remove it".to_owned(),
    }
}
