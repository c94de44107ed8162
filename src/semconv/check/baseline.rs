//! The findings that a team has accepted for now. Counts and wording are no part of an entry, so
//! the file changes only when the findings do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::finding::Finding;
use crate::files;

const VERSION: u64 = 1;
const MAX_BYTES: usize = 256 << 20;

#[derive(Debug, Default, Deserialize)]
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
}

impl Entry {
    pub fn of(finding: &Finding) -> Self {
        Self {
            service: finding.owner().to_owned(),
            id: finding.verdict.id.to_owned(),
            name: finding.verdict.name.clone(),
            holder: finding.verdict.holder.clone(),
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
            let document: Value =
                serde_json::from_str(&files::read_text(path, MAX_BYTES)?).context(not_one)?;
            let version = document["version"].as_u64().context(not_one)?;
            ensure!(version == VERSION, "it has version {version}, but this Otolith reads version {VERSION}");
            Self::deserialize(document).context(not_one)
        };
        read().with_context(|| path.display().to_string())
    }

    /// An entry that the file has already keeps its notes.
    pub fn write(&self, path: &Path) -> Result<()> {
        let before = path.is_file().then(|| files::read_text(path, MAX_BYTES).ok()).flatten();
        let before: Value = before.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let written = before["accepted"].as_array().into_iter().flatten();
        let mut written: BTreeMap<_, _> =
            written.filter_map(|it| Some((Entry::deserialize(it).ok()?, it.clone()))).collect();
        let accepted = self.accepted.iter().map(|it| written.remove(it).unwrap_or_else(|| json!(it)));
        let text =
            format!("{:#}\n", json!({ "version": self.version, "accepted": Value::from_iter(accepted) }));
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}
