//! Writes the labels of remote write 1.0, which are most of its bytes and of its cost.
//!
//! The series of a row differ only in some values. So all else is encoded once, and is copied
//! into room that was made beforehand. Most runs fit one piece of a fixed size, which takes no call.

use bytes::BufMut;
use prost::encoding::encode_varint;

use crate::otlp::short;
use crate::otlp::wire::delimited_len;

/// What a short label takes in a message beyond its name and value.
pub const LABEL_OVERHEAD: usize = 6;

const FIELD_1: u8 = 0x0a;
const FIELD_2: u8 = 0x12;
const PIECE: usize = 32;

/// Labels, with a gap for each value that a series takes from an `S`.
pub struct Template<S> {
    gaps: Vec<Gap<S>>,
    /// The labels after the last gap.
    end: Run,
}

struct Gap<S> {
    /// The labels since the last gap, and this one as far as its value.
    before: Run,
    /// Where this label begins in that.
    start: usize,
    source: S,
    /// For a series that gives no value.
    otherwise: Box<[u8]>,
}

struct Run {
    pieces: Box<[[u8; PIECE]]>,
    len: usize,
}

impl<S: Copy> Template<S> {
    /// Each label has a name, a value that may be empty, and perhaps a source for one that replaces it.
    pub fn new<'a>(labels: impl Iterator<Item = (&'a [u8], &'a [u8], Option<S>)>) -> Self {
        let (mut gaps, mut run) = (Vec::new(), Vec::new());
        for (name, value, source) in labels {
            let Some(source) = source else {
                put_label(&mut run, name, value);
                continue;
            };
            let start = run.len();
            run.extend([FIELD_1, 0, FIELD_1, name.len() as u8]);
            run.extend(name.iter().chain(&[FIELD_2, 0]));
            gaps.push(Gap { before: Run::of(&run), start, source, otherwise: value.into() });
            run.clear();
        }
        Self { gaps, end: Run::of(&run) }
    }

    /// `size` must be at least the names and values, and [`LABEL_OVERHEAD`] for each.
    #[inline]
    pub fn put<'a>(&self, out: &mut Vec<u8>, size: usize, value_of: impl Fn(S) -> &'a [u8]) {
        let start = out.len();
        // The lengths of a long label take a few bytes more.
        out.resize(start + size + size / 8 + PIECE, 0);
        let mut room = &mut out[start..];
        for gap in &self.gaps {
            let (before, value) = (&gap.before, value_of(gap.source));
            before.copy_to(room);
            let length = before.len - gap.start - 2 + value.len();
            if value.is_empty() || length >= 0x80 {
                room = gap.put_unusual(room, value);
                continue;
            }
            (room[gap.start + 1], room[before.len - 1]) = (length as u8, value.len() as u8);
            let place;
            (place, room) = room[before.len..].split_at_mut(value.len());
            short::copy(place, value);
        }
        self.end.copy_to(room);
        let unused = room.len() - self.end.len;
        out.truncate(out.len() - unused);
    }
}

impl<S> Gap<S> {
    /// Writes its label anew, and returns the room that is left.
    #[cold]
    fn put_unusual<'r>(&self, room: &'r mut [u8], value: &[u8]) -> &'r mut [u8] {
        let head = &self.before.pieces.as_flattened()[self.start..self.before.len];
        let (mut room, name) = (&mut room[self.start..], &head[4..head.len() - 2]);
        put_label(&mut room, name, if value.is_empty() { &self.otherwise } else { value });
        room
    }
}

impl Run {
    fn of(bytes: &[u8]) -> Self {
        let mut pieces = vec![[0; PIECE]; bytes.len().div_ceil(PIECE)];
        pieces.as_flattened_mut()[..bytes.len()].copy_from_slice(bytes);
        Self { pieces: pieces.into(), len: bytes.len() }
    }

    /// It overwrites up to a piece more than its length.
    #[inline(always)]
    fn copy_to(&self, room: &mut [u8]) {
        match &*self.pieces {
            [] => {}
            [only] => room[..PIECE].copy_from_slice(only),
            all => room[..all.len() * PIECE].copy_from_slice(all.as_flattened()),
        }
    }
}

/// Labels are field 1 of a series and of an exemplar. One without a value is left out.
pub fn put_label(out: &mut impl BufMut, name: &[u8], value: &[u8]) {
    if value.is_empty() {
        return;
    }
    let length = delimited_len(name.len()) + delimited_len(value.len());
    for (tag, length, content) in
        [(FIELD_1, length, &[][..]), (FIELD_1, name.len(), name), (FIELD_2, value.len(), value)]
    {
        out.put_u8(tag);
        encode_varint(length as u64, out);
        out.put_slice(content);
    }
}
