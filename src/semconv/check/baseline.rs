//! The findings that a team has accepted for now. Counts and wording are no part of an entry, so
//! the file changes only when the findings do.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::finding::Finding;
use crate::files;

const VERSION: u64 = 1;
const MAX_BYTES: usize = 256 << 20;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    version: u64,
    pub accepted: BTreeSet<Entry>,
}

/// Other keys are let through, for a note of why an entry is there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Entry {
    /// For a query, its file.
    pub service: String,
    pub id: String,
    pub name: String,
}

impl Entry {
    pub fn of(finding: &Finding) -> Self {
        Self {
            service: finding.owner().to_owned(),
            id: finding.verdict.id.to_owned(),
            name: finding.verdict.name.clone(),
        }
    }
}

impl Baseline {
    pub fn of<'a>(findings: impl Iterator<Item = &'a Finding>) -> Self {
        Self { version: VERSION, accepted: findings.map(Entry::of).collect() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let not_one = "it is not a baseline; make one with --write-baseline";
            let document: serde_json::Value =
                serde_json::from_str(&files::read_text(path, MAX_BYTES)?).context(not_one)?;
            let version = document["version"].as_u64().context(not_one)?;
            ensure!(version == VERSION, "it has version {version}, but this Otolith reads version {VERSION}");
            Self::deserialize(document).context(not_one)
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}
