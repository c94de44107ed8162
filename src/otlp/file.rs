//! OTLP in files: JSON, JSON lines, one bare protobuf request, or requests behind 4-byte lengths.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde_json::value::RawValue;

use super::pieces::{CUT_SHORT, MAX_REQUEST_BYTES, read_in_pieces};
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

/// Reads one JSON request after another, however they are spread over lines, or a list of them.
pub fn read_json(input: impl BufRead, visit: &mut dyn FnMut(Batch)) -> Result<()> {
    let progress = Progress::default();
    for value in serde_json::Deserializer::from_reader(Watched(input, &progress)).into_iter::<Box<RawValue>>()
    {
        let value = value?;
        let value = value.get();
        let mut read = || {
            let requests = if value.starts_with('[') {
                serde_json::from_str(value)?
            } else {
                vec![serde_json::from_str(value)?]
            };
            requests.into_iter().try_for_each(|request: &RawValue| {
                let request = request.get().as_bytes();
                match json::signals_in(request)?[..] {
                    [signal] => visit(decode(signal, Encoding::Json, request)?),
                    [] if request.iter().all(|byte| b"{} \t\r\n".contains(byte)) => {}
                    _ => {
                        bail!("expected exactly one of `resourceSpans`, `resourceMetrics` and `resourceLogs`")
                    }
                }
                Ok(())
            })
        };
        let line = || (progress.lines.get() + 1).saturating_sub(value.matches('\n').count());
        read().with_context(|| format!("the request that begins on line {}", line()))?;
        progress.bytes.set(0);
    }
    Ok(())
}

#[derive(Default)]
struct Progress {
    lines: Cell<usize>,
    /// Since the last request.
    bytes: Cell<usize>,
}

struct Watched<'a, R>(R, &'a Progress);

impl<R: Read> Read for Watched<'_, R> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, Progress { lines, bytes }) = (self.0.read(buffer)?, self.1);
        lines.update(|lines| lines + buffer[..count].iter().filter(|&&byte| byte == b'\n').count());
        bytes.update(|bytes| bytes + count);
        if bytes.get() > MAX_REQUEST_BYTES {
            return Err(io::Error::other(format!("a request is over {} MiB", MAX_REQUEST_BYTES >> 20)));
        }
        Ok(count)
    }
}

/// Protobuf does not name its signal, but a request is rarely valid as more than one.
#[derive(Clone, Copy)]
pub enum SignalHint {
    Certain(Signal),
    /// Decides only between signals that the request is valid as.
    Likely(Option<Signal>),
}

/// A request that is over `piece` bytes comes in parts of about that size.
pub fn read_protobuf(
    mut input: impl BufRead,
    hint: SignalHint,
    piece: usize,
    visit: &mut dyn FnMut(Batch),
) -> Result<()> {
    let mut previous = None;
    let mut emit = |request: &[u8]| {
        let batch = decode_protobuf(request, hint, previous)?;
        previous = Some(batch.signal());
        visit(batch);
        Ok(())
    };
    // A bare request begins with the tag 0x0a. As a length, that would be over 160 MiB.
    if input.fill_buf()?.first() == Some(&0x0a) {
        return read_in_pieces(&mut input, piece, &mut emit);
    }
    for number in 1.. {
        if input.fill_buf()?.is_empty() {
            break;
        }
        let mut read = || {
            let mut length = [0; 4];
            input.read_exact(&mut length).context(CUT_SHORT)?;
            let mut request = input.by_ref().take(u32::from_be_bytes(length).into());
            let outcome = read_in_pieces(&mut request, piece, &mut emit);
            // If the request is cut short, that is the cause of whatever else is wrong with it.
            io::copy(&mut request, &mut io::sink())?;
            ensure!(request.limit() == 0, CUT_SHORT);
            outcome
        };
        read().with_context(|| format!("request {number}"))?;
    }
    Ok(())
}

fn decode_protobuf(request: &[u8], hint: SignalHint, previous: Option<Signal>) -> Result<Batch> {
    let likely = match hint {
        SignalHint::Certain(signal) => return decode(signal, Encoding::Protobuf, request),
        SignalHint::Likely(likely) => likely,
    };
    let read_as = |signal| decode(signal, Encoding::Protobuf, request).ok();
    if let Some(batch) = likely.into_iter().chain(previous).find_map(read_as) {
        return Ok(batch);
    }
    let mut fits = Signal::ALL.into_iter().filter_map(read_as);
    match (fits.next(), fits.next()) {
        (Some(only), None) => Ok(only),
        (Some(one), Some(other)) => {
            bail!("it could be {} or {}; say which with --signal", one.signal(), other.signal())
        }
        (None, _) => bail!("it is not valid OTLP of any signal; with --signal, the message says why"),
    }
}

fn decode(signal: Signal, encoding: Encoding, request: &[u8]) -> Result<Batch> {
    Batch::decode(signal, encoding, request.to_vec(), &Origin::default())
        .with_context(|| format!("invalid OTLP {signal}"))
}
