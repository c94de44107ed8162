//! OTLP in files: JSON, JSON lines, one bare protobuf request, or requests behind 4-byte lengths.

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;

use serde_json::value::RawValue;

use super::{Batch, Encoding, Origin, Request, Signal, json};

/// A request as it stands in a file of many.
pub fn entry(request: &Request, encoding: Encoding) -> Vec<Bytes> {
    let mut chunks = request.encode(encoding);
    match encoding {
        Encoding::Json => chunks.push(Bytes::from_static(b"\n")),
        Encoding::Protobuf => {
            chunks.insert(0, Bytes::copy_from_slice(&(request.encoded_len() as u32).to_be_bytes()))
        }
    }
    chunks
}

/// Reads one JSON request after another, however they are spread over lines.
pub fn read_json(text: &str) -> Result<Vec<Batch>> {
    let mut batches = Vec::new();
    for request in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let request = request?.get().as_bytes();
        let read = || match json::signals_in(request)?[..] {
            [signal] => decode(signal, Encoding::Json, request).map(Some),
            [] if request == b"{}" => Ok(None),
            _ => bail!("expected exactly one of `resourceSpans`, `resourceMetrics` and `resourceLogs`"),
        };
        let before = || &text[..text.as_bytes().element_offset(&request[0]).unwrap_or(0)];
        batches.extend(read().with_context(|| {
            format!("the request that begins on line {}", before().matches('\n').count() + 1)
        })?);
    }
    Ok(batches)
}

/// Protobuf does not name its signal, but a request is rarely valid as more than one.
#[derive(Clone, Copy)]
pub enum SignalHint {
    Certain(Signal),
    /// Decides only between signals that the request is valid as.
    Likely(Option<Signal>),
}

pub fn read_protobuf(mut content: &[u8], hint: SignalHint) -> Result<Vec<Batch>> {
    // A bare request begins with the tag 0x0a. As a length, that would be over 160 MiB.
    if content.first() == Some(&0x0a) {
        return Ok(vec![decode_protobuf(content, hint)?]);
    }
    let mut batches = Vec::new();
    while !content.is_empty() {
        let place = format!("request {}", batches.len() + 1);
        let frame = content
            .split_first_chunk()
            .and_then(|(len, rest)| rest.split_at_checked(u32::from_be_bytes(*len) as usize));
        let (request, rest) =
            frame.ok_or_else(|| anyhow!("{place}: the file ends before the request does"))?;
        batches.push(decode_protobuf(request, hint).context(place)?);
        content = rest;
    }
    Ok(batches)
}

fn decode_protobuf(request: &[u8], hint: SignalHint) -> Result<Batch> {
    let likely = match hint {
        SignalHint::Certain(signal) => return decode(signal, Encoding::Protobuf, request),
        SignalHint::Likely(likely) => likely,
    };
    let mut fits: Vec<_> = Signal::ALL
        .into_iter()
        .filter_map(|signal| decode(signal, Encoding::Protobuf, request).ok())
        .collect();
    match (fits.iter().position(|batch| Some(batch.signal()) == likely), &fits[..]) {
        (Some(index), _) => Ok(fits.swap_remove(index)),
        (None, [_]) => Ok(fits.swap_remove(0)),
        (None, [one, other, ..]) => {
            bail!("it could be {} or {}; say which with --signal", one.signal(), other.signal())
        }
        (None, []) => bail!("it is not valid OTLP of any signal; with --signal, the message says why"),
    }
}

fn decode(signal: Signal, encoding: Encoding, request: &[u8]) -> Result<Batch> {
    Batch::decode(signal, encoding, request.to_vec(), &Origin::default())
        .with_context(|| format!("invalid OTLP {signal}"))
}
