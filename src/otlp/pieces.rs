//! Reads a protobuf request of any size from a stream, as a series of small requests.
//!
//! A cut may go through a resource's group and through a scope. Both parts then repeat the resource
//! and the scope. Nothing is validated here but the lengths that lead to the cuts.

use std::io::{BufRead, Read};

use anyhow::{Result, bail, ensure};

use super::wire::{Put, WireError};

pub const MAX_REQUEST_BYTES: usize = 256 << 20;
pub const CUT_SHORT: &str = "the file ends before the request does";

/// The field that lists the groups of a request, the scopes of a group, and the records of a scope.
const CHILDREN: [u32; 3] = [1, 2, 2];

type Emit<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

pub fn read_in_pieces(input: &mut dyn BufRead, piece: usize, emit: &mut Emit<'_>) -> Result<()> {
    read_message(input, &CHILDREN, piece, emit)
}

fn read_message(input: &mut dyn BufRead, path: &[u32], piece: usize, emit: &mut Emit<'_>) -> Result<()> {
    // The fields that every part repeats, and the part that is being filled.
    let (mut shared, mut part, mut is_cut) = (Vec::new(), Vec::new(), false);
    while !input.fill_buf()?.is_empty() {
        let start = part.len();
        let tag = copy_varint(input, &mut part)?;
        let length = match tag & 7 {
            0 => copy_varint(input, &mut part).map(|_| 0)?,
            1 => 8,
            2 => copy_varint(input, &mut part)?,
            5 => 4,
            _ => bail!("it is not OTLP: {}", WireError::BadTag),
        };
        let is_child = tag == u64::from(path[0] << 3 | 2);
        let mut content = input.take(length);
        if is_child && path.len() > 1 && length > piece as u64 {
            part.truncate(start);
            read_message(&mut content, &path[1..], piece, &mut |child| {
                part.put_delimited(path[0], child);
                emit(&part).inspect(|()| part.clone_from(&shared))
            })?;
            is_cut = true;
        } else {
            let is_small = (part.len() as u64).saturating_add(length) <= MAX_REQUEST_BYTES as u64;
            ensure!(is_small, "it is not OTLP, or has a part of over {} MiB", MAX_REQUEST_BYTES >> 20);
            part.reserve((length as usize).min(piece));
            content.read_to_end(&mut part)?;
            if !is_child && tag >> 3 == 1 {
                ensure!(!is_cut, "a resource or scope follows its records, in a request too large to hold");
                shared.extend_from_slice(&part[start..]);
            }
        }
        ensure!(content.limit() == 0, CUT_SHORT);
        if is_child && part.len() - shared.len() >= piece {
            emit(&part)?;
            part.clone_from(&shared);
            is_cut = true;
        }
    }
    if part.len() > if is_cut { shared.len() } else { 0 } { emit(&part) } else { Ok(()) }
}

fn copy_varint(input: &mut dyn BufRead, out: &mut Vec<u8>) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let Some(&byte) = input.fill_buf()?.first() else { bail!(CUT_SHORT) };
        input.consume(1);
        out.push(byte);
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    bail!("it is not OTLP: {}", WireError::Overflow)
}
