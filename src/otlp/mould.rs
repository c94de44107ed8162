//! Tells at little cost whether a record has the fields and keys of another, whatever its values.
//!
//! A record is cut after each length that may vary. What lies between two cuts has a fixed layout, so
//! one masked comparison checks all the tags and the key in it.

use std::ops::Range;

use super::attribute::Plain;
use super::schema::{Kind, Message, Role};
use super::wire::{self, Value};

/// Room for three ids, or for a key of 42 bytes.
const WINDOW: usize = 48;
/// Twice what SDKs allow a record in attributes. A step may take 64 times the memory of its field.
const MAX_STEPS: usize = 256;
const USUAL_STEPS: usize = 16;

#[derive(Debug)]
pub(super) struct Mould {
    steps: Vec<Step>,
}

/// A place that all records of one shape have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spot {
    step: usize,
    offset: usize,
}

#[derive(Debug)]
#[repr(C, align(16))]
struct Step {
    mask: [u8; WINDOW],
    bits: [u8; WINDOW],
    /// How much of the window is in use.
    len: usize,
    end: End,
    /// Where it begins in the record that fitted last.
    start: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Fixed,
    /// A length and its content follow.
    Content,
    /// A value's length and the value follow, and must fill the attribute whose own length is here.
    Value {
        length_at: usize,
    },
}

impl Mould {
    /// The shape of a valid record, and where its attributes begin. `None` if it has parts, too many
    /// fields, or a long or unusual attribute.
    pub fn cast(message: Message, record: &[u8]) -> Option<(Self, Vec<Spot>)> {
        let (mut mould, mut attributes) = (Self { steps: Vec::with_capacity(USUAL_STEPS) }, Vec::new());
        for field in wire::fields(record) {
            let (raw, kind) = (field.raw, message.field(field.number).map(|spec| spec.kind));
            let tag_len = raw.iter().position(|&byte| byte < 0x80)? + 1;
            match (kind, field.value) {
                _ if Some(field.number) == message.telling_field() => _ = mould.expect(raw, raw.len(), 0)?,
                (Some(Kind::Nested(Message::KeyValue)), _) => {
                    let (Plain { key, .. }, _) = Plain::split_off(raw[0], raw).filter(|_| tag_len == 1)?;
                    let head = &raw[..=Plain::KEY_OFFSET + key.len()];
                    let step = mould.expect(head, head.len(), 0)?;
                    let start = step.len - head.len();
                    (step.mask[start + 1], step.bits[start + 1]) = (0x80, 0);
                    step.end = End::Value { length_at: start + 1 };
                    attributes.push(Spot { step: mould.steps.len() - 1, offset: start });
                }
                (Some(Kind::Nested(child)), _) if child.role() == Role::RecordPart => return None,
                (Some(Kind::Id(_)), Value::Delimited(id)) => {
                    _ = mould.expect(raw, raw.len() - id.len(), 0)?
                }
                (_, Value::Delimited(_)) => mould.expect(&raw[..tag_len], tag_len, 0)?.end = End::Content,
                (_, Value::Varint(_)) => _ = mould.expect(raw, tag_len, 0x80)?,
                (_, Value::Fixed32(_) | Value::Fixed64(_)) => _ = mould.expect(raw, tag_len, 0)?,
                (_, Value::Group) => return None,
            }
        }
        Some((mould, attributes))
    }

    /// Next must come the first `exact` of `bytes`, and then as many more, alike in the bits of `mask`.
    fn expect(&mut self, bytes: &[u8], exact: usize, mask: u8) -> Option<&mut Step> {
        if self.steps.last().is_none_or(|last| last.end != End::Fixed || last.len + bytes.len() >= WINDOW) {
            self.steps.push(Step { mask: [0; WINDOW], bits: [0; WINDOW], len: 0, end: End::Fixed, start: 0 });
        }
        let has_room = self.steps.len() <= MAX_STEPS && bytes.len() < WINDOW;
        let step = self.steps.last_mut().filter(|_| has_room)?;
        let place = step.len..step.len + bytes.len();
        step.len = place.end;
        step.bits[place.clone()].copy_from_slice(bytes);
        let (whole, partial) = step.mask[place].split_at_mut(exact);
        whole.fill(0xff);
        partial.fill(mask);
        Some(step)
    }

    /// Whether the valid record that lies at `content` has this shape.
    #[inline(always)]
    pub fn fits(&mut self, source: &[u8], content: Range<usize>) -> bool {
        let mut at = content.start;
        for step in &mut self.steps {
            let Some(next) = step.pass(source, at) else { return false };
            (step.start, at) = (at, next);
        }
        // A step that strayed into the next record has left this past the end.
        at == content.end
    }

    /// Its offset in the source of the record that fitted last.
    #[inline(always)]
    pub fn locate(&self, Spot { step, offset }: Spot) -> usize {
        self.steps[step].start + offset
    }
}

impl Step {
    /// Where it ends, if it begins `at` that offset. Each step waits for this answer of the last, so
    /// as little as possible lies between the two.
    #[inline(always)]
    fn pass(&self, source: &[u8], at: usize) -> Option<usize> {
        match source.get(at..)?.first_chunk() {
            Some(window) => self.pass_through(window, source, at),
            None => self.pass_near_the_end(source, at),
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_near_the_end(&self, source: &[u8], at: usize) -> Option<usize> {
        let (mut window, rest) = ([0; WINDOW], &source[at..]);
        window[..rest.len()].copy_from_slice(rest);
        (self.len <= rest.len()).then(|| self.pass_through(&window, source, at))?
    }

    #[inline(always)]
    fn pass_through(&self, window: &[u8; WINDOW], source: &[u8], at: usize) -> Option<usize> {
        let differs = |bits, index: usize| bits | (window[index] ^ self.bits[index]) & self.mask[index];
        if (0..WINDOW).fold(0, differs) != 0 {
            return None;
        }
        match self.end {
            End::Value { length_at } => {
                let length = usize::from(*source.get(length_at..)?.get(at)?);
                if length_at + length != self.len + usize::from(*window.get(self.len)?) {
                    std::hint::cold_path();
                    return None;
                }
                Some(at + length_at + 1 + length)
            }
            End::Content => {
                let mut after = &source[at + self.len..];
                wire::read_delimited(&mut after).ok()?;
                Some(source.len() - after.len())
            }
            End::Fixed => Some(at + self.len),
        }
    }
}
