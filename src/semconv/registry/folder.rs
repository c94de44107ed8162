//! Finds and reads the files of a registry.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{Registry, model, schema_file};
use crate::files;
use crate::semconv::Release;

const MAX_FILE_BYTES: usize = 16 << 20;

/// `path` is a folder of model files, a checkout that has `model/` and `schemas/`, or one file.
pub fn load(registry: &mut Registry, path: &Path) -> Result<()> {
    let model = Some(path.join("model")).filter(|model| model.is_dir() && path.join("schemas").is_dir());
    let mut paths = files::below(model.as_deref().unwrap_or(path), &["yaml", "yml"])?;
    paths.extend(newest_schema_file(&path.join("schemas")));
    let (mut models, mut has_history) = (Vec::new(), false);
    for path in paths {
        let mut read = || {
            let document = parse(&files::read_text(&path, MAX_FILE_BYTES)?)?;
            if let Some(release) = document["schema_url"].as_str().and_then(Release::of_schema_url) {
                registry.release = registry.release.max(release);
            }
            if document.get("versions").is_some() {
                has_history = true;
                schema_file::load(registry, &document)?;
            } else {
                models.push((path.clone(), document));
            }
            anyhow::Ok(())
        };
        read().with_context(|| path.display().to_string())?;
    }
    let defined = model::load(registry, &models)?;
    ensure!(
        defined > 0 || has_history,
        "{}: it defines nothing; a registry's YAML files have `groups:` or `file_format: definition/2`",
        path.display()
    );
    Ok(())
}

pub fn parse(text: &str) -> Result<Value> {
    // Enum members such as `on` and `no` are text.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| anyhow!("invalid YAML: {error}"))
}

/// Each is named for its release, and repeats all the earlier ones.
fn newest_schema_file(folder: &Path) -> Option<PathBuf> {
    let releases = folder.read_dir().ok()?.flatten().filter_map(|entry| {
        let release: Release = entry.file_name().to_str()?.parse().ok()?;
        Some((release, entry.path()))
    });
    releases.max().map(|(_, path)| path)
}
