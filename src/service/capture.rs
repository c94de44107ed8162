//! Reads a file of telemetry, whichever of the forms that users keep it in.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};

use crate::files;
use crate::otlp::file::{self, SignalHint};
use crate::otlp::{Batch, Origin, Signal};
use crate::prometheus::{Format, Page, SeriesCache, Target};

const MAX_BYTES: usize = 256 << 20;

/// OTLP in any form of [`file`], or a saved metrics page.
pub fn read_batches(path: &Path, signal: Option<Signal>) -> Result<Vec<Batch>> {
    let content = files::read(path, MAX_BYTES)?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    // Every protobuf request with a record in it has the byte 0x12, the tag of its scopes.
    let batches = match files::decode(&content) {
        Ok(text) if !text.contains('\x12') => read_text(&text, &name)?,
        Err(not_text) if !content.contains(&0x12) => return Err(not_text.into()),
        _ => file::read_protobuf(
            &content,
            signal.map_or(SignalHint::Likely(signal_in(&name)), SignalHint::Certain),
        )?,
    };
    for (found, wanted) in batches.iter().filter_map(|batch| Some(batch.signal()).zip(signal)) {
        ensure!(found == wanted, "it holds {found}, but --signal says {wanted}");
    }
    if batches.iter().all(|batch| batch.records() == 0) {
        tracing::warn!("{} holds no records", path.display());
    }
    Ok(batches)
}

fn read_text(text: &str, name: &str) -> Result<Vec<Batch>> {
    ensure!(!text.trim().is_empty(), "it is empty");
    // An editor's line ends and blank last lines were not on the page as it was served.
    let page = text.trim_end().replace("\r\n", "\n").replace('\r', "\n");
    let format = if page.ends_with("\n# EOF") { Format::OpenMetrics } else { Format::Text };
    // A page too may begin with a brace, if its first metric has a quoted name.
    if text.trim_start().starts_with(['{', '['])
        && Page::parse(page.as_bytes(), format, std::iter::empty()).is_err()
    {
        return file::read_json(text);
    }
    let mut cache = SeriesCache::new(Target::plain(name, "localhost")?);
    let scraped = cache.convert(page.as_bytes(), format, SystemTime::now());
    let scraped = scraped.map_err(|error| anyhow!("it is neither OTLP nor a metrics page: {error}"))?;
    if scraped.oddities.series > 0 {
        tracing::warn!("{}", scraped.oddities);
    }
    Ok(vec![scraped.into_batch(&Origin::default())])
}

fn signal_in(file_name: &str) -> Option<Signal> {
    let name = file_name.to_lowercase();
    let words = [
        ("trace", Signal::Traces),
        ("span", Signal::Traces),
        ("metric", Signal::Metrics),
        ("log", Signal::Logs),
    ];
    words.into_iter().find(|(word, _)| name.contains(word)).map(|(_, signal)| signal)
}
