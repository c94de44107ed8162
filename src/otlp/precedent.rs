//! Edits a record as an earlier one was edited, without asking the editor again.
//!
//! The spans of one library and the points of one metric mostly have the same keys in the same order. If
//! the editor read nothing else of the first, its verdicts hold for the others.

use std::ops::Range;

use super::ValueRef;
use super::attribute::Plain;
use super::list::{AttributeList, Edit, ValueTest};
use super::mould::{Mould, Spot};
use super::schema::Message;
use super::splice::Splice;

/// Room for all that precedes the value of a renamed attribute, with any key of the conventions but a few.
const HEAD: usize = 48;

#[derive(Debug)]
pub(super) struct Precedent {
    message: Message,
    mould: Mould,
    tests: Vec<(Spot, ValueTest)>,
    changes: Vec<Change>,
}

#[derive(Debug)]
struct Change {
    spot: Spot,
    /// How far into the field its old key ends.
    key_end: usize,
    /// `None` removes the attribute.
    new_key: Option<Box<str>>,
    /// The field up to the end of its new key, and how long that is.
    head: Option<([u8; HEAD], usize)>,
}

impl Precedent {
    /// Of a list that has had its verdicts. `None` if they may not hold for others, or its shape is unusual.
    #[inline(never)]
    pub fn of(list: &AttributeList<'_, '_, '_>) -> Option<Self> {
        if list.is_singular.get() {
            return None;
        }
        let (mould, spots) = Mould::cast(list.message, &list.source[list.content.clone()])?;
        let (mut tests, mut changes) = (Vec::new(), Vec::new());
        for (slot, spot) in list.slots.iter().zip(spots) {
            tests.extend(slot.test.map(|test| (spot, test)));
            let new_key = match slot.edit {
                Edit::Keep => continue,
                Edit::Rename(key) => Some(key),
                Edit::Remove => None,
            };
            changes.push(Change {
                spot,
                key_end: Plain::KEY_OFFSET + slot.key.len(),
                new_key: new_key.map(Box::from),
                head: new_key.and_then(|key| head_with(list.source[slot.start], key)),
            });
        }
        Some(Self { message: list.message, mould, tests, changes })
    }

    /// Edits the record if it is like the precedent, and says whether it was.
    #[inline(always)]
    pub fn follow(&mut self, message: Message, content: Range<usize>, output: &mut Splice<'_>) -> bool {
        self.message == message && self.try_on(content, output)
    }

    #[inline(never)]
    fn try_on(&mut self, content: Range<usize>, output: &mut Splice<'_>) -> bool {
        let source = output.source;
        if !self.mould.fits(source, content) {
            return false;
        }
        for &(spot, test) in &self.tests {
            let field = &source[self.mould.locate(spot)..];
            if !Plain::split_off(field[0], field).is_some_and(|(it, _)| test(ValueRef::of_plain(it.value))) {
                return false;
            }
        }
        for &Change { spot, key_end, ref new_key, ref head } in &self.changes {
            let start = self.mould.locate(spot);
            // Appending a fixed size and cutting it back takes no call.
            if let Some((head, head_len)) = head
                && let length @ ..0x80 = usize::from(source[start + 1]) + head_len - key_end
            {
                let out = output.replace(start..start + key_end);
                let landing = out.len();
                out.extend_from_slice(head);
                out[landing + 1] = length as u8;
                out.truncate(landing + head_len);
            } else {
                output.edit_attribute(start, new_key.as_deref().map_or(Edit::Remove, Edit::Rename));
            }
        }
        true
    }
}

fn head_with(tag: u8, key: &str) -> Option<([u8; HEAD], usize)> {
    let (mut head, head_len) = ([0; HEAD], Plain::KEY_OFFSET + key.len());
    head.get_mut(Plain::KEY_OFFSET..head_len)?.copy_from_slice(key.as_bytes());
    head[..Plain::KEY_OFFSET].copy_from_slice(&Plain::prefix(tag, 0, key));
    Some((head, head_len))
}
