//! Schema files, which list the renames of each release.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::Value;

use super::{Registry, Rename, Subject};
use crate::semconv::Release;

/// In the order in which the format applies them.
const SECTIONS: [&str; 6] = ["all", "resources", "spans", "span_events", "metrics", "logs"];

#[derive(Deserialize)]
struct File {
    file_format: Release,
    #[serde(default)]
    schema_url: String,
    versions: BTreeMap<Release, Option<BTreeMap<String, Option<Section>>>>,
}

#[derive(Deserialize)]
struct Section {
    #[serde(default)]
    changes: Vec<Change>,
}

type Names = BTreeMap<String, String>;

#[derive(Deserialize)]
enum Change {
    #[serde(rename = "rename_attributes")]
    Attributes(Attributes),
    #[serde(rename = "rename_metrics")]
    Metrics(Names),
    #[serde(rename = "rename_events")]
    Events { name_map: Names },
}

/// A filter by span or event is refused: applied to everything, its renames would do harm.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Attributes {
    attribute_map: Names,
    #[serde(default)]
    apply_to_metrics: Vec<String>,
}

pub fn load(registry: &mut Registry, document: &Value) -> Result<()> {
    let file =
        File::deserialize(document).map_err(|error| anyhow!("Otolith cannot follow this schema: {error}"))?;
    let readable = ["1.0", "1.2"].map(|format| format.parse().ok());
    ensure!(
        (readable[0]..readable[1]).contains(&Some(file.file_format)),
        "the schema has file_format {}, but Otolith reads 1.0 and 1.1",
        file.file_format
    );
    let is_upstream = Release::of_schema_url(&file.schema_url).is_some();
    let mut history = IndexSet::<Rename>::from_iter(std::mem::take(&mut registry.history));
    for (release, sections) in file.versions {
        // Another project numbers its releases in its own way, so its renames apply to every target.
        let release = if is_upstream { release } else { Release::default() };
        let mut sections = sections.unwrap_or_default();
        for change in SECTIONS.iter().filter_map(|name| sections.remove(*name)?).flat_map(|it| it.changes) {
            let (of, names, metrics) = match change {
                Change::Attributes(it) => (Subject::Attribute, it.attribute_map, it.apply_to_metrics),
                Change::Metrics(names) => (Subject::Metric, names, Vec::new()),
                Change::Events { name_map } => (Subject::Event, name_map, Vec::new()),
            };
            let rename = |(from, to)| Rename { release, of, from, to, metrics: metrics.clone() };
            history.extend(names.into_iter().map(rename));
        }
    }
    registry.history = Vec::from_iter(history);
    registry.history.sort_by_key(|rename| rename.release);
    Ok(())
}
