//! gzip and zstd, in both directions.

use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use http::HeaderValue;
use serde::Deserialize;

use super::BodyError;
use crate::config::Section;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[serde(alias = "")]
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// Reads `Content-Encoding` or `grpc-encoding`.
    pub fn of_header(header: Option<&HeaderValue>) -> Result<Self, BodyError> {
        match header.map(|value| value.as_bytes().to_ascii_lowercase()).as_deref() {
            None | Some(b"" | b"identity") => Ok(Self::None),
            Some(b"gzip") => Ok(Self::Gzip),
            Some(b"zstd") => Ok(Self::Zstd),
            Some(other) => Err(BodyError::UnknownCompression(String::from_utf8_lossy(other).into_owned())),
        }
    }

    pub fn header(self) -> Option<HeaderValue> {
        match self {
            Self::None => None,
            Self::Gzip => Some(HeaderValue::from_static("gzip")),
            Self::Zstd => Some(HeaderValue::from_static("zstd")),
        }
    }

    /// Stops as soon as the output passes `limit`, however much more there would be.
    pub fn decompress(self, input: Vec<u8>, limit: usize) -> Result<Vec<u8>, BodyError> {
        let inflate = |decoder: &mut dyn Read| {
            let mut output = Vec::with_capacity(input.len().saturating_mul(6).min(limit));
            decoder.take(limit as u64 + 1).read_to_end(&mut output).map(|_| output)
        };
        let output = match self {
            Self::None => return Ok(input),
            Self::Gzip => inflate(&mut MultiGzDecoder::new(&input[..])),
            Self::Zstd => {
                zstd::Decoder::with_buffer(&input[..]).and_then(|mut decoder| inflate(&mut decoder))
            }
        };
        match output {
            Ok(output) if output.len() > limit => Err(BodyError::TooLarge(limit)),
            Ok(output) => Ok(output),
            Err(error) => Err(BodyError::Malformed(format!("the body cannot be decompressed: {error}"))),
        }
    }

    /// The levels that exist, and the one that is used unless another is set. Compression is most
    /// of a relay's work, and these defaults cost about a tenth more bytes for half the CPU.
    fn levels(self) -> (RangeInclusive<i32>, i32) {
        match self {
            Self::None => (0..=0, 0),
            Self::Gzip => (0..=9, 2),
            Self::Zstd => (1..=22, 1),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Compressor {
    pub compression: Compression,
    level: i32,
}

impl Compressor {
    /// Reads a client's `compression` and `compression_params.level`.
    pub fn read(config: &Section<'_>) -> Self {
        let compression = config.child("compression").read().flatten().unwrap_or(Compression::Gzip);
        let (levels, default) = compression.levels();
        let at_level = config.child("compression_params").child("level");
        // -1 is Go's name for the default.
        let level = at_level.read().flatten().filter(|&level| level != -1).unwrap_or(default);
        if compression == Compression::None && level != default {
            at_level.error("there is no compression to set a level for", "remove it, or set `compression`");
        } else if !levels.contains(&level) {
            at_level.error("there is no such level", format!("write {} to {}", levels.start(), levels.end()));
        }
        Self { compression, level }
    }

    pub fn compress(self, chunks: Vec<Bytes>) -> Vec<Bytes> {
        let length: usize = chunks.iter().map(Bytes::len).sum();
        let output = || Vec::with_capacity(length / 4);
        let write = |encoder: &mut dyn Write| chunks.iter().try_for_each(|chunk| encoder.write_all(chunk));
        let compressed: io::Result<_> = match self.compression {
            Compression::None => return chunks,
            Compression::Gzip => {
                let mut encoder =
                    GzEncoder::new(output(), flate2::Compression::new(self.level.cast_unsigned()));
                write(&mut encoder).and_then(|()| encoder.finish())
            }
            Compression::Zstd => zstd::Encoder::new(output(), self.level).and_then(|mut encoder| {
                encoder.set_pledged_src_size(Some(length as u64))?;
                write(&mut encoder)?;
                encoder.finish()
            }),
        };
        vec![compressed.expect("compressing into memory cannot fail").into()]
    }
}
