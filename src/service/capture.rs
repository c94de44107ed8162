//! Reads a file of telemetry, whichever of the forms that users keep it in.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};
use regex::bytes::Regex;

use crate::files;
use crate::otlp::file::{self, SignalHint};
use crate::otlp::{Batch, Origin, Signal};
use crate::prometheus::{Format, SeriesCache, Target};

/// Of what must be read whole: a page, and text that is not UTF-8.
const MAX_TEXT_BYTES: usize = 256 << 20;
/// The start of a file, which tells its form.
const HEAD_BYTES: u64 = 256 << 10;
/// Small enough to stay in the processor's cache between validating and checking.
const PIECE_BYTES: usize = 512 << 10;

/// A page too may begin with a brace, if its first metric has a quoted name. No colon follows that.
static JSON_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^\s*(\[|\{\s*(\}|"[^"]*"\s*:))"#).expect("the pattern is valid"));

/// OTLP in any form of [`file`], or a metrics page, compressed or not.
pub struct Capture<'a> {
    /// It may tell the signal, and is the job of a page.
    pub name: &'a str,
    pub signal: Option<Signal>,
}

/// Every request of a file, each in one batch.
pub fn read_batches(path: &Path, signal: Option<Signal>) -> Result<Vec<Batch>> {
    let (name, mut batches) = (Capture::name_of(path), Vec::new());
    Capture { name: &name, signal }.read(File::open(path)?, usize::MAX, &mut |batch| batches.push(batch))?;
    if batches.iter().all(|batch| batch.records() == 0) {
        tracing::warn!("{} holds no records", path.display());
    }
    Ok(batches)
}

impl Capture<'_> {
    /// `app.prom` and `app.prom.gz` are both `app`.
    pub fn name_of(path: &Path) -> String {
        let is_packed = path.extension().is_some_and(|ending| ending == "gz" || ending == "zst");
        let path = if is_packed { path.with_extension("") } else { path.to_owned() };
        path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Holds one small batch at a time, however long the input is.
    pub fn stream(&self, input: impl Read, mut visit: impl FnMut(Batch)) -> Result<()> {
        self.read(input, PIECE_BYTES, &mut visit)
    }

    fn read(&self, input: impl Read, piece: usize, visit: &mut dyn FnMut(Batch)) -> Result<()> {
        let mut stray = None;
        let mut visit = |batch: Batch| match self.signal {
            Some(wanted) if wanted != batch.signal() => stray = Some((batch.signal(), wanted)),
            _ => visit(batch),
        };
        let (head, mut input) = files::peek(files::unpacked(input)?, HEAD_BYTES)?;
        let (encoding, mark_len) = encoding_rs::Encoding::for_bom(&head).unwrap_or((encoding_rs::UTF_8, 0));
        // Every protobuf request with a record in it has the byte 0x12, the tag of its scopes.
        if mark_len == 0 && head.contains(&0x12) {
            let hint = self.signal.map_or(SignalHint::Likely(signal_in(self.name)), SignalHint::Certain);
            file::read_protobuf(input, hint, piece, &mut visit)?;
        } else if encoding == encoding_rs::UTF_8 && JSON_START.is_match(&head[mark_len..]) {
            input.read_exact(&mut vec![0; mark_len])?;
            file::read_json(input, &mut visit)?;
        } else {
            let text = files::decode(&files::read_all(input, MAX_TEXT_BYTES)?)?;
            match JSON_START.is_match(text.as_bytes()) {
                true => file::read_json(text.as_bytes(), &mut visit)?,
                false => visit(read_page(&text, self.name)?),
            }
        }
        stray.map_or(Ok(()), |(found, wanted)| Err(anyhow!("it holds {found}, but --signal says {wanted}")))
    }
}

fn read_page(text: &str, name: &str) -> Result<Batch> {
    ensure!(!text.trim().is_empty(), "it is empty");
    // An editor's line ends, trailing spaces and blank last lines were not on the page as it was served.
    let page = text.trim_end().replace("\r\n", "\n");
    let page =
        Vec::from_iter(page.split(['\r', '\n']).map(|line| line.trim_end_matches([' ', '\t']))).join("\n");
    let format = if page.ends_with("\n# EOF") { Format::OpenMetrics } else { Format::Text };
    let mut cache = SeriesCache::new(Target::plain(name, "localhost")?);
    let scraped = cache.convert(page.as_bytes(), format, SystemTime::now());
    let scraped = scraped.map_err(|error| anyhow!("it is neither OTLP nor a metrics page: {error}"))?;
    if scraped.oddities.series > 0 {
        tracing::warn!("{}", scraped.oddities);
    }
    Ok(scraped.into_batch(&Origin::default()))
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
