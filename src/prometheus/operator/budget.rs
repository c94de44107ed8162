//! Bounds the memory of the regular expressions that one namespace's jobs bring.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::prometheus::relabel::Pattern;

pub const RULE_KEYS: [&str; 2] = ["relabel_configs", "metric_relabel_configs"];
const MAX_BYTES: usize = 64 << 20;
/// Parsing takes memory too, before the size of the program is known.
const MAX_TEXT_BYTES: usize = 32 << 10;

/// Holding it keeps the patterns compiled.
#[derive(Default)]
pub struct Budget {
    patterns: HashMap<String, Arc<Pattern>>,
    bytes: usize,
}

impl Budget {
    /// Takes in all patterns of a job, or none. The error is the path of the one at fault, and why.
    pub fn admit(&mut self, settings: &Map<String, Value>) -> Result<(), (String, String)> {
        let (mut added, mut bytes) = (HashMap::new(), self.bytes);
        for key in RULE_KEYS {
            for (index, rule) in settings.get(key).and_then(Value::as_array).into_iter().flatten().enumerate()
            {
                let is_new = |text: &&str| !self.patterns.contains_key(*text) && !added.contains_key(*text);
                let Some(text) = rule["regex"].as_str().filter(is_new) else { continue };
                let refuse = |why: String| (format!("{key}[{index}].regex"), why);
                if text.len() > MAX_TEXT_BYTES {
                    return Err(refuse(format!(
                        "this is longer than {} KiB; split it",
                        MAX_TEXT_BYTES >> 10
                    )));
                }
                let pattern = Pattern::shared(text).map_err(refuse)?;
                bytes += pattern.bytes;
                if bytes > MAX_BYTES {
                    return Err(refuse(format!(
                        "the namespace's regular expressions would take more than {} MiB; use fewer or \
                         simpler ones, or list it in `trusted_namespaces`",
                        MAX_BYTES >> 20
                    )));
                }
                added.insert(text.to_owned(), pattern);
            }
        }
        self.patterns.extend(added);
        self.bytes = bytes;
        Ok(())
    }
}
