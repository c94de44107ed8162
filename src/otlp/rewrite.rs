//! Edits the attributes of encoded records in one pass.
//!
//! Nothing is copied until the first edit. From then on, the run of bytes since the last edit is
//! copied just before the next, and each enclosing length is patched on the way back out.

use std::ops::Range;

use super::attribute::{KEY, Plain, key_of, put_renamed, split_plain};
use super::schema::{Message, Role};
use super::wire::{self, Field, Put};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit<'e> {
    Keep,
    Rename(&'e str),
    Remove,
}

/// An attribute's key, and what is to become of the attribute.
#[derive(Debug)]
pub struct KeySlot<'a, 'e> {
    pub key: &'a [u8],
    pub edit: Edit<'e>,
    /// Where the attribute's field begins in the source.
    start: usize,
}

impl<'a> KeySlot<'a, '_> {
    pub(super) fn new(key: &'a [u8]) -> Self {
        Self { key, edit: Edit::Keep, start: 0 }
    }
}

/// Returns the edited `source`, or `None` if `editor` changed nothing.
pub(super) fn edit_keys<'e>(
    message: Message,
    source: &[u8],
    editor: &mut impl FnMut(&mut [KeySlot<'_, 'e>]),
) -> Option<Vec<u8>> {
    let mut walk =
        Walk { output: Output { source, consumed: 0, bytes: Vec::new() }, slots: Vec::new(), editor };
    walk.visit(message, 0..source.len());
    walk.output.finish()
}

struct Walk<'a, 'e, E> {
    output: Output<'a>,
    /// A stack: the keys of a record stay while those of its events are looked at.
    slots: Vec<KeySlot<'a, 'e>>,
    editor: E,
}

impl<'a, 'e, E: FnMut(&mut [KeySlot<'_, 'e>])> Walk<'a, 'e, E> {
    fn visit(&mut self, message: Message, content: Range<usize>) {
        let first_slot = self.slots.len();
        let has_children = message.role() == Role::Container || self.ask_editor(message, content.clone());
        let mut slots = first_slot..self.slots.len();
        if has_children {
            let mut start = content.start;
            for field in wire::fields(&self.output.source[content.clone()]) {
                if let Some(child) = message.child(field.number).filter(|child| child.role() != Role::Other) {
                    self.apply_before(start, &mut slots);
                    self.descend(child, field, start);
                }
                start += field.raw.len();
            }
        }
        self.apply_before(content.end, &mut slots);
        self.slots.truncate(first_slot);
    }

    /// Pushes the message's keys, with the editor's verdicts. Returns whether it has parts to visit.
    fn ask_editor(&mut self, message: Message, content: Range<usize>) -> bool {
        let (first_slot, attributes, mut has_parts) = (self.slots.len(), message.attributes(), false);
        let mut rest = &self.output.source[content.clone()];
        loop {
            while let Some((plain, after)) = Plain::split_off(attributes, rest) {
                self.slots.push(KeySlot { start: content.end - rest.len(), ..KeySlot::new(plain.key) });
                rest = after;
            }
            let start = content.end - rest.len();
            let Some(field) = wire::fields(rest).next() else { break };
            match message.child(field.number) {
                Some(Message::KeyValue) => {
                    self.slots.push(KeySlot { start, ..KeySlot::new(key_of(field.content())) })
                }
                Some(child) => has_parts |= child.role() == Role::RecordPart,
                None => {}
            }
            rest = &rest[field.raw.len()..];
        }
        (self.editor)(&mut self.slots[first_slot..]);
        has_parts
    }

    /// Edits must be made in the order of the source. Makes those of `slots` that precede `offset`.
    #[inline]
    fn apply_before(&mut self, offset: usize, slots: &mut Range<usize>) {
        for &KeySlot { edit, start, .. } in
            self.slots[slots.clone()].iter().take_while(|slot| slot.start < offset)
        {
            slots.start += 1;
            match edit {
                Edit::Keep => {}
                Edit::Rename(key) => self.output.rename(start, key),
                Edit::Remove => _ = self.output.replace(start..start + self.output.field_at(start).raw.len()),
            }
        }
    }

    fn descend(&mut self, child: Message, field: Field<'_>, start: usize) {
        let end = start + field.raw.len();
        let content = end - field.content().len()..end;
        let tag_len = field.raw.iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        let prefix = self.output.position(start + tag_len)..self.output.position(content.start);
        self.visit(child, content);
        if self.output.consumed > start {
            let length = self.output.position(end) - prefix.end;
            self.output.bytes.patch_length(prefix, length);
        }
    }
}

/// The edited message so far: `bytes` stands for `source[..consumed]`.
struct Output<'a> {
    source: &'a [u8],
    consumed: usize,
    bytes: Vec<u8>,
}

impl<'a> Output<'a> {
    #[inline(always)]
    fn field_at(&self, start: usize) -> Field<'a> {
        wire::fields(&self.source[start..]).next().expect("a slot stands for a field")
    }

    #[inline(always)]
    fn rename(&mut self, start: usize, key: &str) {
        let attribute = self.field_at(start);
        let end = start + attribute.raw.len();
        match split_plain(attribute.content()) {
            // The value stays where it is, and is copied along with whatever follows it.
            Some((_, value_field)) => {
                let out = self.replace(start..end - value_field.len());
                out.put_header(attribute.number, wire::delimited_len(key.len()) + value_field.len());
                out.put_delimited(KEY, key.as_bytes());
            }
            None => self
                .replace(start..end)
                .put_nested(attribute.number, |out| put_renamed(out, attribute.content(), key)),
        }
    }

    /// Where a source offset that lies past all edits will land.
    fn position(&self, offset: usize) -> usize {
        self.bytes.len() + offset - self.consumed
    }

    /// Leaves `range` out, and returns the buffer for whatever takes its place.
    #[inline(always)]
    fn replace(&mut self, range: Range<usize>) -> &mut Vec<u8> {
        if self.consumed == 0 {
            // New keys tend to be longer than old ones.
            self.bytes.reserve_exact(self.source.len() + self.source.len() / 8);
        }
        self.bytes.extend_from_slice(&self.source[self.consumed..range.start]);
        self.consumed = range.end;
        &mut self.bytes
    }

    fn finish(mut self) -> Option<Vec<u8>> {
        (self.consumed > 0).then(|| {
            self.bytes.extend_from_slice(&self.source[self.consumed..]);
            self.bytes
        })
    }
}
