//! Fills the cache from the output of `kubectl get ... -o yaml` or `-o json`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::objects::PodObject;
use super::{Pod, Pods};
use crate::files;

const MAX_BYTES: usize = 256 << 20;
const HOW_TO_MAKE: &str = "make it with `kubectl get pods --all-namespaces -o yaml`";

pub(super) fn load(path: &Path, pods: &Pods) -> Result<()> {
    let load = || {
        let mut count = 0;
        for document in documents(&files::read_text(path, MAX_BYTES)?)? {
            count += add(&document, "", pods)?;
        }
        anyhow::Ok(count)
    };
    match load().with_context(|| format!("cannot use the cluster snapshot {}", path.display()))? {
        0 => tracing::warn!("the cluster snapshot {} holds no pods; {HOW_TO_MAKE}", path.display()),
        count => tracing::info!(pods = count, "read the cluster snapshot {}", path.display()),
    }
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

/// Adds the pods in an object or list, and counts them. The items of a `PodList` name no kind.
fn add(object: &Value, implied_kind: &str, pods: &Pods) -> Result<usize> {
    let kind = object["kind"].as_str().unwrap_or(implied_kind);
    if let Some(items) = object["items"].as_array() {
        return items.iter().map(|item| add(item, kind.trim_end_matches("List"), pods)).sum();
    }
    match kind {
        "" => bail!("it holds something that is not a Kubernetes object; {HOW_TO_MAKE}"),
        "Pod" => {
            let name = &object["metadata"]["name"];
            let pod = PodObject::deserialize(object).with_context(|| format!("the pod {name}"))?;
            // A manifest that was never applied has no UID.
            let stand_in = || format!("{}/{name}", object["metadata"]["namespace"]);
            pods.apply(&pod.metadata.uid.clone().unwrap_or_else(stand_in), Pod::new(&pod));
            Ok(1)
        }
        _ => Ok(0),
    }
}
