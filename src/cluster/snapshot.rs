//! Fills the cache from the output of `kubectl get ... -o yaml` or `-o json`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::mirror::Health;
use super::watch::Source;
use crate::files;

const MAX_BYTES: usize = 256 << 20;
const HOW_TO_MAKE: &str = "make it with `kubectl get pods --all-namespaces -o yaml`";

pub(super) fn load(path: &Path, watches: &[Box<dyn Source>]) -> Result<()> {
    let load = || {
        let mut count = 0;
        for mut document in documents(&files::read_text(path, MAX_BYTES)?)? {
            drop_nulls(&mut document);
            count += add(&document, None, "", watches)?;
        }
        anyhow::Ok(count)
    };
    match load().with_context(|| format!("cannot use the cluster snapshot {}", path.display()))? {
        0 => tracing::warn!("the cluster snapshot {} holds no pods; {HOW_TO_MAKE}", path.display()),
        count => tracing::info!(pods = count, "read the cluster snapshot {}", path.display()),
    }
    watches.iter().flat_map(|watch| watch.feeds()).for_each(|feed| feed.report(&Health::Current));
    Ok(())
}

fn documents(text: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = if text.trim_start().starts_with('{') {
        serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?
    } else {
        // The default budget is for small files. Aliases keep their own limits.
        let budget = serde_saphyr::budget! {
            max_events: MAX_BYTES, max_nodes: MAX_BYTES, max_documents: MAX_BYTES, max_total_scalar_bytes: MAX_BYTES
        };
        let options = serde_saphyr::options! { budget: budget, with_snippet: false, strict_booleans: true };
        serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| anyhow!("{error}"))?
    };
    ensure!(!documents.is_empty(), "it is empty; {HOW_TO_MAKE}");
    Ok(documents)
}

/// To Kubernetes, null is the same as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(entries) => entries.retain(|_, value| {
            drop_nulls(value);
            !value.is_null()
        }),
        _ => {}
    }
}

/// Offers an object, or those of a list, and counts the pods. The items of a `PodList` name no kind.
fn add(
    object: &Value,
    implied_version: Option<&str>,
    implied_kind: &str,
    watches: &[Box<dyn Source>],
) -> Result<usize> {
    let version = object["apiVersion"].as_str().or(implied_version);
    let kind = object["kind"].as_str().unwrap_or(implied_kind);
    if let Some(items) = object["items"].as_array() {
        let version = version.filter(|_| kind != "List");
        return items.iter().map(|item| add(item, version, kind.trim_end_matches("List"), watches)).sum();
    }
    ensure!(!kind.is_empty(), "it holds something that is not a Kubernetes object; {HOW_TO_MAKE}");
    let group = version.map(|version| version.split_once('/').map_or("", |(group, _)| group));
    watches.iter().try_for_each(|watch| watch.offer(group, kind, object))?;
    Ok(usize::from(kind == "Pod"))
}
