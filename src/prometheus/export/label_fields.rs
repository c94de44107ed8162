//! Writes the labels of remote write 1.0, which are most of its bytes and of its cost.
//!
//! Filling room that was made once, without a call for each text, takes half the time of appending.

use bytes::BufMut;
use prost::encoding::encode_varint;

use super::row::LABEL_OVERHEAD;
use crate::otlp::short;
use crate::otlp::wire::delimited_len;

const FIELD_1: u8 = 0x0a;
const FIELD_2: u8 = 0x12;

/// `size` must be at least the names and values, and [`LABEL_OVERHEAD`] for each.
#[inline]
pub fn put_labels<'a>(out: &mut Vec<u8>, labels: impl Iterator<Item = (&'a [u8], &'a [u8])>, size: usize) {
    let start = out.len();
    // The lengths of a long label take a few bytes more.
    out.resize(start + size + size / 8, 0);
    let mut room = &mut out[start..];
    for (name, value) in labels {
        let length = name.len() + value.len() + LABEL_OVERHEAD;
        if length - 2 >= 0x80 {
            room = put_long(room, name, value);
            continue;
        }
        let label;
        (label, room) = room.split_at_mut(length);
        let (of_name, of_value) = label.split_at_mut(4 + name.len());
        of_name[..4].copy_from_slice(&[FIELD_1, length as u8 - 2, FIELD_1, name.len() as u8]);
        short::copy(&mut of_name[4..], name);
        of_value[..2].copy_from_slice(&[FIELD_2, value.len() as u8]);
        short::copy(&mut of_value[2..], value);
    }
    let unused = room.len();
    out.truncate(out.len() - unused);
}

/// Returns the room that is left.
#[cold]
fn put_long<'r>(mut room: &'r mut [u8], name: &[u8], value: &[u8]) -> &'r mut [u8] {
    let length = delimited_len(name.len()) + delimited_len(value.len());
    for (tag, length, content) in
        [(FIELD_1, length, &[][..]), (FIELD_1, name.len(), name), (FIELD_2, value.len(), value)]
    {
        room.put_u8(tag);
        encode_varint(length as u64, &mut room);
        room.put_slice(content);
    }
    room
}
