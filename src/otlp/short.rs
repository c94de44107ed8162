//! Reads and copies short texts, such as keys, as two pieces of a fixed size that may overlap.
//!
//! That takes neither a loop over their bytes nor a call to the C library.

#[inline(always)]
pub fn is_ascii(text: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(text: &[u8]) -> bool {
        let word = |chunk: Option<&[u8; N]>| {
            chunk.map_or(0, |chunk| {
                chunk.as_chunks().0.iter().fold(0, |bits, word| bits | u64::from_ne_bytes(*word))
            })
        };
        (word(text.first_chunk()) | word(text.last_chunk())) & u64::from_ne_bytes([0x80; 8]) == 0
    }
    // The commonest lengths of an attribute come first.
    match text.len() {
        32..=64 => ends::<32>(text),
        16..32 => ends::<16>(text),
        8..16 => ends::<8>(text),
        65..=128 => ends::<64>(text),
        _ => text.is_ascii(),
    }
}

#[inline(always)]
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.last_chunk::<N>() == b.last_chunk() && a.first_chunk::<N>() == b.first_chunk()
    }
    match a.len() {
        length if length != b.len() => false,
        16..=32 => ends::<16>(a, b),
        8..16 => ends::<8>(a, b),
        4..8 => ends::<4>(a, b),
        2..4 => ends::<2>(a, b),
        _ => a == b,
    }
}

/// The two must be equally long.
#[inline(always)]
pub fn copy(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..][..N].copy_from_slice(&from[last..]);
    }
    match from.len() {
        16..=32 => ends::<16>(to, from),
        8..16 => ends::<8>(to, from),
        4..8 => ends::<4>(to, from),
        2..4 => ends::<2>(to, from),
        1 => to[0] = from[0],
        _ => to.copy_from_slice(from),
    }
}
