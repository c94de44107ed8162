//! The facts of a registry: names, types, stability, units, requirements and replacements.
//!
//! Inheritance is resolved as a registry is loaded, and its prose is left behind.

mod folder;
mod model;
mod schema_file;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Release;

/// What `otolith conventions` printed for the newest release that is built in.
const TABLE: &str = include_str!("../../../conformance/conventions.json");
const OWN_NAMES: &str = include_str!("../../../conformance/otolith/registry.yaml");

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Registry {
    pub release: Release,
    pub attributes: BTreeMap<String, Definition>,
    pub metrics: BTreeMap<String, Definition>,
    pub events: BTreeMap<String, Definition>,
    pub spans: BTreeMap<String, Definition>,
    pub entities: BTreeMap<String, Definition>,
    /// Sets of attributes that another registry may extend.
    groups: BTreeMap<String, Definition>,
    /// Oldest first.
    pub history: Vec<Rename>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Definition {
    pub stability: Stability,
    pub deprecated: Option<Deprecation>,
    /// Of an attribute, such as `int` or `string[]`.
    #[serde(rename = "type")]
    pub value_type: String,
    /// The attribute's name is a prefix, which a dot and any key follow.
    pub template: bool,
    /// The members of an enum.
    pub values: Vec<String>,
    /// Those members that are deprecated, each with its successor if it has one.
    pub deprecated_values: BTreeMap<String, Option<String>>,
    pub instrument: String,
    pub unit: String,
    pub attributes: BTreeMap<Requirement, Vec<String>>,
    /// The resource must be all the entities of one of these lists.
    pub entities: Vec<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stability {
    Stable,
    ReleaseCandidate,
    Beta,
    Alpha,
    #[default]
    #[serde(alias = "experimental", alias = "deprecated")]
    Development,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Deprecation {
    RenamedTo(String),
    /// The successor may differ in type, unit or meaning.
    ReplacedBy(String),
    Removed,
    /// It lives on, under the same name, in another registry.
    Moved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    Required,
    ConditionallyRequired,
    Recommended,
    OptIn,
}

/// One entry of a schema file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Rename {
    pub release: Release,
    pub of: Subject,
    pub from: String,
    pub to: String,
    /// If there are any, the attribute is renamed on these metrics alone.
    #[serde(default)]
    pub metrics: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Attribute,
    Metric,
    Event,
}

impl Registry {
    pub fn built_in() -> Self {
        let mut registry: Self = serde_json::from_str(TABLE).expect("the built-in table is valid");
        let own = folder::parse(OWN_NAMES).expect("Otolith's registry is YAML");
        model::load(&mut registry, &[("Otolith's registry".into(), own)])
            .expect("Otolith's registry is valid");
        registry
    }

    /// Adds each folder or schema file in turn. A later definition of a name replaces an earlier one.
    pub fn with(mut self, paths: &[PathBuf]) -> Result<Self> {
        paths.iter().try_for_each(|path| folder::load(&mut self, path))?;
        Ok(self)
    }

    pub fn definitions(&self, subject: Subject) -> &BTreeMap<String, Definition> {
        match subject {
            Subject::Attribute => &self.attributes,
            Subject::Metric => &self.metrics,
            Subject::Event => &self.events,
        }
    }

    /// The attribute of this name, or else the longest template that it extends.
    pub fn attribute(&self, key: &str) -> Option<(&str, &Definition)> {
        let find =
            |name, template| self.attributes.get_key_value(name).filter(|(_, it)| it.template == template);
        let found = find(key, false).or_else(|| namespaces(key).find_map(|name| find(name, true)));
        found.map(|(name, definition)| (name.as_str(), definition))
    }

    /// JSON with one fact on each line, so that a new release is a readable change.
    pub fn to_table(&self) -> Result<String> {
        let brief = |entry: &Value| {
            let mut entry = entry.clone();
            entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !is_blank(value)));
            entry
        };
        let lines = |lines: Vec<String>| format!("\n{}\n", lines.join(",\n"));
        let table = serde_json::to_value(self)?;
        let sections = table.as_object().into_iter().flatten().map(|(name, section)| match section {
            Value::Object(entries) => {
                let line = |(name, entry): (&String, _)| format!("{}:{}", Value::from(&**name), brief(entry));
                format!("\"{name}\":{{{}}}", lines(entries.iter().map(line).collect()))
            }
            Value::Array(entries) => {
                format!(
                    "\"{name}\":[{}]",
                    lines(entries.iter().map(|entry| brief(entry).to_string()).collect())
                )
            }
            other => format!("\"{name}\":{other}"),
        });
        Ok(format!("{{{}}}\n", lines(sections.collect())))
    }
}

impl Definition {
    pub fn is_current(&self) -> bool {
        matches!(self.deprecated, None | Some(Deprecation::Moved))
    }

    pub fn is_stable(&self) -> bool {
        self.stability == Stability::Stable && self.is_current()
    }

    pub fn requirements(&self) -> impl Iterator<Item = (&str, Requirement)> {
        self.attributes
            .iter()
            .flat_map(|(&level, names)| names.iter().map(move |name| (name.as_str(), level)))
    }
}

/// `a.b.c` lies in `a.b`, and in `a`.
pub fn namespaces(name: &str) -> impl Iterator<Item = &str> {
    name.rmatch_indices('.').map(|(dot, _)| &name[..dot])
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => false,
    }
}
