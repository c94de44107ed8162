//! Model files, in both their formats: `groups:`, and `file_format: definition/2`.
//!
//! References cross files and formats, so everything is collected before anything is resolved.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Definition, Deprecation, Registry, Requirement, Stability};

const MAX_INHERITANCE: usize = 64;
const MAX_ENTITY_CHOICES: usize = 256;
const SCALARS: [&str; 4] = ["string", "int", "double", "boolean"];

/// The lists of the second format, each with the `type` that its entries have in the first.
const SECTIONS: [(&str, &str); 6] = [
    ("groups", ""),
    ("attribute_groups", "attribute_group"),
    ("metrics", "metric"),
    ("events", "event"),
    ("spans", "span"),
    ("entities", "entity"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    id: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Text, but for a span of the second format.
    name: Value,
    metric_name: Option<String>,
    prefix: String,
    extends: Option<String>,
    stability: Stability,
    deprecated: Value,
    instrument: String,
    unit: Value,
    attributes: Option<Vec<Attribute>>,
    identity: Vec<Attribute>,
    description: Vec<Attribute>,
    entity_associations: Vec<Association>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attribute {
    #[serde(alias = "key")]
    id: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    ref_group: Option<String>,
    #[serde(rename = "type")]
    value_type: Value,
    stability: Stability,
    deprecated: Value,
    requirement_level: Value,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Association {
    Entity(String),
    OneOf { one_of: Vec<Association> },
    AllOf { all_of: Vec<Association> },
}

/// A group, with its defined attributes already in the registry.
struct Collected<'a> {
    file: &'a PathBuf,
    kind: String,
    name: String,
    group: Group,
}

type Requirements = BTreeMap<String, Requirement>;

/// Returns how many definitions the documents hold.
pub fn load(registry: &mut Registry, documents: &[(PathBuf, Value)]) -> Result<usize> {
    let mut collected = Vec::new();
    for (file, document) in documents {
        collect(registry, file, document, &mut collected).with_context(|| file.display().to_string())?;
    }
    let mut resolver = Resolver {
        registry,
        by_id: collected.iter().filter_map(|it| Some((it.group.id.as_deref()?, &it.group))).collect(),
        resolved: HashMap::new(),
    };
    let mut definitions = Vec::new();
    for Collected { file, name, group, .. } in &collected {
        definitions.push(resolver.define(group).with_context(|| format!("{}: `{name}`", file.display()))?);
    }
    for (Collected { kind, name, group, .. }, definition) in collected.iter().zip(definitions) {
        let table = match kind.as_str() {
            "metric" => &mut registry.metrics,
            "event" => &mut registry.events,
            "span" => &mut registry.spans,
            "entity" | "resource" => &mut registry.entities,
            // A group that only defines attributes asks nothing of anyone.
            _ if group.attributes.iter().flatten().all(|it| it.id.is_some()) && group.extends.is_none() => {
                continue;
            }
            _ => &mut registry.groups,
        };
        table.insert(name.clone(), definition);
    }
    Ok(collected.len())
}

fn collect<'a>(
    registry: &mut Registry,
    file: &'a PathBuf,
    document: &Value,
    collected: &mut Vec<Collected<'a>>,
) -> Result<()> {
    // The attributes at the top of a file of the second format are a group without a name.
    let loose =
        document.get("attributes").map(|list| serde_json::json!({ "id": "attributes", "attributes": list }));
    let mut entries = Vec::from_iter(loose.iter().map(|entry| ("attribute_group", entry)));
    for (section, kind) in SECTIONS {
        match &document[section] {
            Value::Null => {}
            Value::Array(items) => entries.extend(items.iter().map(|item| (kind, item))),
            _ => bail!("`{section}` is not a list"),
        }
    }
    for (section_kind, entry) in entries {
        let label = ["id", "name", "type"].iter().find_map(|key| entry[key].as_str()).unwrap_or("a group");
        let mut group = Group::deserialize(entry).map_err(|error| anyhow!("`{label}`: {error}"))?;
        let (kind, name) = match section_kind {
            "" => (
                group.kind.as_deref().unwrap_or("span"),
                group.metric_name.as_deref().or(group.name.as_str()),
            ),
            "span" | "entity" => (section_kind, group.kind.as_deref()),
            _ => (section_kind, group.name.as_str()),
        };
        ensure!(kind != "metric" || name.is_some(), "`{label}`: the metric has no name");
        let (kind, name) =
            (kind.to_owned(), name.or(group.id.as_deref()).context("a group has no `id`")?.to_owned());
        for attribute in group.attributes.iter_mut().flatten() {
            let Some(id) = attribute.id.as_mut() else { continue };
            if !group.prefix.is_empty() {
                *id = format!("{}.{id}", group.prefix);
            }
            let id = id.clone();
            let definition = attribute.define().with_context(|| format!("`{id}`"))?;
            registry.attributes.insert(id, definition);
        }
        collected.push(Collected { file, kind, name, group });
    }
    Ok(())
}

impl Attribute {
    fn define(&self) -> Result<Definition> {
        let mut definition = Definition {
            stability: self.stability,
            deprecated: deprecation(&self.deprecated),
            ..Default::default()
        };
        if let Some(members) = self.value_type["members"].as_array() {
            let value_of = |member: &Value| text(member.get("value").unwrap_or(&member["id"]));
            let by_id: HashMap<_, _> = members.iter().map(|member| (member["id"].as_str(), member)).collect();
            let is_numbered = !members.is_empty() && members.iter().all(|member| member["value"].is_i64());
            definition.value_type = if is_numbered { "int" } else { "string" }.to_owned();
            let (current, deprecated): (Vec<_>, Vec<_>) =
                members.iter().partition(|it| it["deprecated"].is_null());
            definition.values = current.into_iter().map(value_of).collect();
            for member in
                deprecated.into_iter().filter(|member| !definition.values.contains(&value_of(member)))
            {
                let successor = member["deprecated"]["renamed_to"].as_str();
                let successor =
                    successor.map(|id| by_id.get(&Some(id)).map_or(id.to_owned(), |it| value_of(it)));
                definition.deprecated_values.insert(value_of(member), successor);
            }
            return Ok(definition);
        }
        let written = self.value_type.as_str().context("it needs a `type`")?;
        let inner = written.strip_prefix("template[").and_then(|rest| rest.strip_suffix(']'));
        let value_type = inner.unwrap_or(written);
        ensure!(
            value_type == "any" || SCALARS.contains(&value_type.strip_suffix("[]").unwrap_or(value_type)),
            "`{written}` is not a type; write string, int, double or boolean, with `[]` for a list"
        );
        Ok(Definition { value_type: value_type.to_owned(), template: inner.is_some(), ..definition })
    }

    /// A word, or a map from that word to a condition.
    fn requirement(&self) -> Result<Option<Requirement>> {
        let word = match &self.requirement_level {
            Value::Object(conditions) => Value::from(conditions.keys().next().cloned()),
            word => word.clone(),
        };
        Ok(serde_json::from_value(word)?)
    }
}

struct Resolver<'a> {
    registry: &'a Registry,
    by_id: HashMap<&'a str, &'a Group>,
    resolved: HashMap<&'a str, Requirements>,
}

impl<'a> Resolver<'a> {
    fn define(&mut self, group: &'a Group) -> Result<Definition> {
        let mut attributes = BTreeMap::<_, Vec<_>>::new();
        for (name, level) in self.requirements(group, 0)? {
            attributes.entry(level).or_default().push(name);
        }
        Ok(Definition {
            stability: group.stability,
            deprecated: deprecation(&group.deprecated),
            instrument: group.instrument.clone(),
            unit: text(&group.unit),
            attributes,
            entities: any_of(&group.entity_associations)?,
            ..Default::default()
        })
    }

    fn requirements(&mut self, group: &'a Group, depth: usize) -> Result<Requirements> {
        let listed = || group.attributes.iter().flatten().chain(&group.identity).chain(&group.description);
        let mut all = Requirements::new();
        for parent in group.extends.iter().chain(listed().filter_map(|entry| entry.ref_group.as_ref())) {
            all.extend(self.inherited(parent, depth + 1)?);
        }
        for entry in listed() {
            let Some(name) = entry.id.as_ref().or(entry.reference.as_ref()) else {
                ensure!(entry.ref_group.is_some(), "an attribute has neither `id` nor `ref`");
                continue;
            };
            ensure!(
                self.registry.attributes.contains_key(name),
                "it refers to the attribute `{name}`, which nothing defines; give its registry first"
            );
            let level = entry.requirement().with_context(|| format!("the requirement_level of `{name}`"))?;
            all.insert(name.clone(), level.or(all.get(name).copied()).unwrap_or(Requirement::Recommended));
        }
        Ok(all)
    }

    fn inherited(&mut self, id: &'a str, depth: usize) -> Result<Requirements> {
        ensure!(depth <= MAX_INHERITANCE, "`{id}` extends itself, or over {MAX_INHERITANCE} others in a row");
        if let Some(resolved) = self.resolved.get(id) {
            return Ok(resolved.clone());
        }
        let requirements = match self.by_id.get(id) {
            Some(group) => self.requirements(group, depth)?,
            None => self.built_in(id).with_context(|| format!("it extends `{id}`, which nothing defines"))?,
        };
        Ok(self.resolved.entry(id).or_insert(requirements).clone())
    }

    /// A group of a registry that was loaded earlier.
    fn built_in(&self, id: &str) -> Option<Requirements> {
        let Registry { groups, spans, metrics, events, entities, .. } = self.registry;
        let tables =
            [("", groups), ("", spans), ("metric.", metrics), ("event.", events), ("entity.", entities)];
        let definition = tables.iter().find_map(|(prefix, table)| table.get(id.strip_prefix(prefix)?))?;
        Some(definition.requirements().map(|(name, level)| (name.to_owned(), level)).collect())
    }
}

fn any_of(associations: &[Association]) -> Result<Vec<Vec<String>>> {
    let mut choices = Vec::new();
    for association in associations {
        choices.extend(match association {
            Association::Entity(name) => vec![vec![name.clone()]],
            Association::OneOf { one_of } => any_of(one_of)?,
            Association::AllOf { all_of } => all_of.iter().try_fold(vec![Vec::new()], |so_far, part| {
                let parts = any_of(std::slice::from_ref(part))?;
                ensure!(so_far.len() * parts.len() <= MAX_ENTITY_CHOICES, "it has too many sets of entities");
                Ok(so_far.iter().flat_map(|set| parts.iter().map(|part| [&set[..], part].concat())).collect())
            })?,
        });
    }
    Ok(choices)
}

/// Only a rename is a field. Any other successor, and a move, must be read from the note.
fn deprecation(written: &Value) -> Option<Deprecation> {
    if matches!(written, Value::Null | Value::Bool(false)) {
        return None;
    }
    if let Some(name) = written["renamed_to"].as_str() {
        return Some(Deprecation::RenamedTo(name.to_owned()));
    }
    let note = written.as_str().or(written["note"].as_str()).unwrap_or_default().trim_start();
    let successor =
        ["Replaced by `", "Use `"].iter().find_map(|words| note.strip_prefix(words)?.split_once('`'));
    Some(match successor {
        Some((name, _)) => Deprecation::ReplacedBy(name.to_owned()),
        None if note.starts_with("Moved to") => Deprecation::Moved,
        None => Deprecation::Removed,
    })
}

fn text(scalar: &Value) -> String {
    match scalar {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
