//! Which attributes of a resource become labels of each of its series.

use glob::Pattern;
use serde::Deserialize;

use crate::config::Parsed;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    included: Vec<Parsed<Pattern>>,
    excluded: Vec<Parsed<Pattern>>,
}

impl Selection {
    /// `excluded` still holds.
    pub fn include_all(&mut self) {
        self.included.extend(Pattern::new("*").map(Parsed));
    }

    /// `excluded` alone means all the others.
    pub fn has(&self, key: &str) -> bool {
        let Self { included, excluded } = self;
        let is_in = |patterns: &[Parsed<Pattern>]| patterns.iter().any(|pattern| pattern.0.matches(key));
        (is_in(included) || (included.is_empty() && !excluded.is_empty())) && !is_in(excluded)
    }
}
