//! `relabel_configs` and `metric_relabel_configs`.

mod re2;
mod template;

use std::num::NonZeroU64;

use md5::{Digest, Md5};
use regex::Regex;
use serde::Deserialize;

use self::template::Template;
use super::Labels;
use super::labels::Names;
use crate::config::Section;

const DEFAULT_REGEX: &str = "(.*)";
const DEFAULT_REPLACEMENT: &str = "$1";
const DEFAULT_SEPARATOR: &str = ";";

#[derive(Debug, Default)]
pub struct Rules(Vec<Rule>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    Replace,
    Keep,
    Drop,
    KeepEqual,
    DropEqual,
    HashMod,
    Lowercase,
    Uppercase,
    LabelMap,
    LabelDrop,
    LabelKeep,
}

#[derive(Debug)]
struct Rule {
    action: Action,
    source_labels: Vec<String>,
    separator: String,
    regex: Regex,
    modulus: NonZeroU64,
    target_label: String,
    target_template: Template,
    replacement: Template,
    names: Names,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuleConfig {
    action: Action,
    source_labels: Vec<String>,
    separator: Option<String>,
    regex: Option<String>,
    modulus: u64,
    target_label: String,
    replacement: Option<String>,
}

impl Rules {
    pub fn read(config: &Section<'_>, names: Names) -> Self {
        Self(config.items().iter().filter_map(|at| Rule::read(at, names)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// If the labels are to be dropped, the error is the index of the rule that says so.
    pub fn apply(&self, labels: &mut Labels<'_>) -> Result<(), usize> {
        labels.retain(|_, value| !value.is_empty());
        self.0.iter().position(|rule| !rule.apply(labels)).map_or(Ok(()), Err)
    }
}

impl Rule {
    fn read(at: &Section<'_>, names: Names) -> Option<Self> {
        use Action::*;
        let RuleConfig { action, source_labels, separator, regex, modulus, target_label, replacement } =
            at.read()?;
        // To Prometheus, a key with no value is the empty text and not the default.
        let or_default = |value: Option<String>, key, default: &str| {
            value.unwrap_or_else(|| if at.child(key).is_written() { "" } else { default }.to_owned())
        };
        let separator = or_default(separator, "separator", DEFAULT_SEPARATOR);
        let replacement = or_default(replacement, "replacement", DEFAULT_REPLACEMENT);
        let regex = or_default(regex, "regex", DEFAULT_REGEX);

        let (compares, filters_names) =
            (matches!(action, KeepEqual | DropEqual), matches!(action, LabelDrop | LabelKeep));
        let changes_case = matches!(action, Lowercase | Uppercase);
        for (key, is_misplaced) in [
            ("regex", compares && regex != DEFAULT_REGEX),
            ("modulus", (compares || filters_names) && modulus != 0),
            ("separator", (compares || filters_names) && separator != DEFAULT_SEPARATOR),
            (
                "replacement",
                (compares || filters_names || changes_case) && replacement != DEFAULT_REPLACEMENT,
            ),
            ("source_labels", filters_names && !source_labels.is_empty()),
            ("target_label", filters_names && !target_label.is_empty()),
        ] {
            if is_misplaced {
                at.child(key).error("this action does not take this key", "remove it, or change `action`");
            }
        }
        let is_template = action == Replace && target_label.contains('$');
        if (compares || changes_case || matches!(action, Replace | HashMod))
            && !is_template
            && !names.allow_label(&target_label)
        {
            at.child("target_label")
                .error("this action needs the name of a label here", "add `target_label`");
        }
        if action == HashMod && modulus == 0 {
            at.child("modulus").error("`hashmod` needs a modulus", "write the number of shards");
        }
        let help = "write it in Go's syntax, in single quotes if it has a backslash";
        let regex = re2::compile_anchored(&regex).map_err(|why| at.child("regex").error(why, help)).ok()?;
        Some(Self {
            modulus: NonZeroU64::new(modulus).unwrap_or(NonZeroU64::MIN),
            target_template: Template::parse(&target_label),
            replacement: Template::parse(&replacement),
            action,
            source_labels,
            separator,
            regex,
            target_label,
            names,
        })
    }

    /// Returns whether the labels are kept.
    fn apply(&self, labels: &mut Labels<'_>) -> bool {
        let input =
            Vec::from_iter(self.source_labels.iter().map(|name| labels.get(name))).join(&self.separator);
        match self.action {
            Action::Keep => return self.regex.is_match(&input),
            Action::Drop => return !self.regex.is_match(&input),
            Action::KeepEqual => return labels.get(&self.target_label) == input,
            Action::DropEqual => return labels.get(&self.target_label) != input,
            Action::Replace => {
                if let Some(captures) = self.regex.captures(&input)
                    && let target = self.target_template.expand(&captures)
                    && self.names.allow_label(&target)
                {
                    labels.set(target, self.replacement.expand(&captures));
                }
            }
            Action::HashMod => {
                labels.set(self.target_label.clone(), (hash(&input) % self.modulus).to_string())
            }
            Action::Lowercase => {
                labels.set(self.target_label.clone(), change_case(&input, char::to_lowercase))
            }
            Action::Uppercase => labels.set(self.target_label.clone(), change_case(&input, single_uppercase)),
            Action::LabelMap => {
                let copy = |(name, value): (&str, &str)| {
                    Some((self.replacement.expand(&self.regex.captures(name)?), value.to_owned()))
                };
                Vec::from_iter(labels.iter().filter_map(copy))
                    .into_iter()
                    .for_each(|(name, value)| labels.set(name, value));
            }
            Action::LabelDrop => labels.retain(|name, _| !self.regex.is_match(name)),
            Action::LabelKeep => labels.retain(|name, _| self.regex.is_match(name)),
        }
        true
    }
}

/// What `hashmod` takes the remainder of. It must be Prometheus's own, for shards to agree.
pub fn hash(text: &str) -> u64 {
    u128::from_be_bytes(Md5::digest(text).into()) as u64
}

/// Go maps one character to one, whatever stands around it.
fn change_case<I: Iterator<Item = char>>(text: &str, change: fn(char) -> I) -> String {
    text.chars().map(|c| change(c).next().unwrap_or(c)).collect()
}

/// Nothing for a character such as `ß`, whose capital is two.
fn single_uppercase(c: char) -> std::iter::Take<std::char::ToUppercase> {
    c.to_uppercase().take(usize::from(c.to_uppercase().len() == 1))
}
