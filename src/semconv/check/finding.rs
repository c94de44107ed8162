//! What a check can find. The ids and levels are Weaver's, where it has one.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Violation,
    Improvement,
    Information,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Violation, Self::Improvement, Self::Information];

    pub fn name(self) -> &'static str {
        match self {
            Self::Violation => "violation",
            Self::Improvement => "improvement",
            Self::Information => "information",
        }
    }
}

/// What is wrong with a name, whoever sent it.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub id: &'static str,
    pub level: Level,
    pub name: String,
    /// The metric, event or span convention that lacks the attribute `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    pub message: String,
    pub replacement: Option<String>,
}

impl Verdict {
    pub fn new(id: &'static str, level: Level, name: &str, message: impl Into<String>) -> Self {
        Self { id, level, name: name.to_owned(), holder: None, message: message.into(), replacement: None }
    }

    pub fn replaced_by(self, replacement: Option<String>) -> Self {
        Self { replacement, ..self }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// A query has neither signal nor service.
    pub signal: Option<&'static str>,
    pub service: Option<String>,
    pub count: u64,
    /// The file, URL or address where it was first seen.
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

impl Finding {
    /// Whose finding it is: a service's, or else a file's.
    pub fn owner(&self) -> &str {
        self.service.as_deref().unwrap_or(&self.file)
    }
}

/// What a check has seen.
#[derive(Debug, Default)]
pub struct Outcome {
    pub checked: Vec<(&'static str, u64)>,
    pub findings: Vec<Finding>,
}
