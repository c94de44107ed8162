//! Renames, removes and adds attributes wherever they are in a group, in one pass.

use std::ops::Range;

use super::attribute::{Plain, key_of, put_renamed};
use super::list::{AttributeList, Edit, KeySlot};
use super::schema::{Message, Role};
use super::splice::Splice;
use super::stride::Stride;
use super::wire::{self, Put, field_at};
use super::{Casebook, Group, MetricHead, Resource, Signal};

const USUAL_SLOTS: usize = 32;

pub trait Editor<'a, 'e> {
    type Notes;

    fn edit(&mut self, list: &mut AttributeList<'_, 'a, 'e>);

    /// Records that are like a precedent in it are edited alike, and the editor does not see them. So its
    /// verdicts must follow from the lists alone, and it must make up for whatever it counts.
    fn casebook(&mut self) -> Option<&mut Casebook<Self::Notes>> {
        None
    }
}

impl<'a, 'e, F: FnMut(&mut AttributeList<'_, 'a, 'e>)> Editor<'a, 'e> for F {
    type Notes = ();

    fn edit(&mut self, list: &mut AttributeList<'_, 'a, 'e>) {
        self(list);
    }
}

/// The records of a group as an editor left them.
pub struct Edited(pub(super) Vec<u8>);

impl Group {
    /// Shows `editor` each list of attributes below the resource. `None` if it changed nothing.
    pub fn edited<'a, 'e>(
        &'a self,
        signal: Signal,
        mut editor: impl FnMut(&mut AttributeList<'_, 'a, 'e>),
    ) -> Option<Edited> {
        self.edited_by(signal, &mut editor)
    }

    pub fn edited_by<'a, 'e>(&'a self, signal: Signal, editor: &mut impl Editor<'a, 'e>) -> Option<Edited> {
        edit(signal.group(), &self.body, editor).map(Edited)
    }

    pub fn accept(&mut self, Edited(body): Edited) {
        self.body_capacity = Some(body.capacity());
        self.body = body.into();
    }
}

impl Resource {
    /// `None` if `editor` changed nothing.
    pub fn edited<'e>(&self, mut editor: impl FnMut(&mut AttributeList<'_, '_, 'e>)) -> Option<Self> {
        let edited = edit(Message::Resource, self.attribute_fields(), &mut editor)?;
        Some(self.with_attribute_fields(&edited))
    }
}

/// Returns the edited `source`, or `None` if `editor` changed nothing.
fn edit<'a, 'e>(message: Message, source: &'a [u8], editor: &mut impl Editor<'a, 'e>) -> Option<Vec<u8>> {
    let output = Splice::new(source);
    let slots = Vec::with_capacity(USUAL_SLOTS);
    let mut walk = Walk { output, slots, appended: Vec::new(), metric: None, editor };
    walk.visit(message, 0..source.len());
    walk.output.finish()
}

struct Walk<'w, 'a, 'e, E> {
    output: Splice<'a>,
    /// Two stacks: what belongs to a record stays while its events are looked at.
    slots: Vec<KeySlot<'a, 'e>>,
    appended: Vec<u8>,
    metric: Option<MetricHead<'a>>,
    editor: &'w mut E,
}

impl<'a, 'e, E: Editor<'a, 'e>> Walk<'_, 'a, 'e, E> {
    fn visit(&mut self, message: Message, content: Range<usize>) {
        if message == Message::Metric {
            self.metric = Some(MetricHead::of(&self.output.source[content.clone()]));
        }
        let (first_slot, first_appended) = (self.slots.len(), self.appended.len());
        let has_children = message.role() == Role::Container || self.ask_editor(message, content.clone());
        let mut slots = first_slot..self.slots.len();
        if has_children {
            let mut start = content.start;
            for field in wire::fields(&self.output.source[content.clone()]) {
                if let Some(child) = message.child(field.number).filter(|child| child.role() != Role::Other) {
                    if !slots.is_empty() {
                        self.apply_before(start, &mut slots);
                    }
                    let entered = self.output.enter(field);
                    let casebook = self.editor.casebook();
                    if !casebook.is_some_and(|it| it.follow(child, entered.content.clone(), &mut self.output))
                    {
                        self.visit(child, entered.content.clone());
                    }
                    self.output.leave(&entered);
                }
                start += field.raw.len();
            }
        }
        self.apply_before(content.end, &mut slots);
        self.slots.truncate(first_slot);
        if self.appended.len() > first_appended {
            self.output.replace(content.end..content.end).extend_from_slice(&self.appended[first_appended..]);
            self.appended.truncate(first_appended);
        }
    }

    /// Pushes the message's keys, with the editor's verdicts. Returns whether it has parts to visit.
    fn ask_editor(&mut self, message: Message, content: Range<usize>) -> bool {
        let (first_slot, strides, mut has_parts) = (self.slots.len(), message.strides(), false);
        let mut rest = &self.output.source[content.clone()];
        while let [tag, second, ..] = *rest {
            let length = match (strides[usize::from(tag)], second) {
                (Stride::Varint, ..0x80) => 2,
                (Stride::Eight, _) => 9,
                (Stride::Id(_) | Stride::Text, ..0x80) => 2 + usize::from(second),
                (Stride::Attribute, _) => {
                    let mut after = rest;
                    while let Some((Plain { key, .. }, next)) = Plain::split_off(tag, after) {
                        self.slots.push(KeySlot::new(key, content.end - after.len()));
                        after = next;
                    }
                    rest.len() - after.len()
                }
                _ => 0,
            };
            if length > 0 {
                rest = &rest[length..];
                continue;
            }
            let start = content.end - rest.len();
            let Some(field) = wire::fields(rest).next() else { break };
            match message.child(field.number) {
                Some(Message::KeyValue) => self.slots.push(KeySlot::new(key_of(field.content()), start)),
                Some(child) => has_parts |= child.role() == Role::RecordPart,
                None => {}
            }
            rest = &rest[field.raw.len()..];
        }
        self.editor.edit(&mut AttributeList {
            message,
            metric: self.metric.as_ref(),
            slots: &mut self.slots[first_slot..],
            source: self.output.source,
            content,
            appended: &mut self.appended,
            is_singular: false.into(),
        });
        has_parts
    }

    /// Edits must be made in the order of the source. Makes those of `slots` that precede `offset`.
    #[inline]
    fn apply_before(&mut self, offset: usize, slots: &mut Range<usize>) {
        for slot in self.slots[slots.clone()].iter().take_while(|slot| slot.start < offset) {
            slots.start += 1;
            self.output.edit_attribute(slot.start, slot.edit);
        }
    }
}

impl Splice<'_> {
    /// The attribute's field begins at `start`.
    #[inline(always)]
    pub fn edit_attribute(&mut self, start: usize, edit: Edit<'_>) {
        match edit {
            Edit::Keep => {}
            Edit::Rename(key) => self.rename(start, key),
            Edit::Remove => _ = self.replace(self.range_of(field_at(self.source, start))),
        }
    }

    #[inline(always)]
    fn rename(&mut self, start: usize, new: &str) {
        // If all lengths stay short, the value is copied along with whatever follows it.
        if let field @ &[tag @ ..0x80, length, ..] = &self.source[start..]
            && let Some((Plain { key: old, .. }, _)) = Plain::split_off(tag, field)
            && let length @ ..0x80 = usize::from(length) - old.len() + new.len()
        {
            let out = self.replace(start..start + Plain::KEY_OFFSET + old.len());
            out.extend_from_slice(&Plain::prefix(tag, length as u8, new));
            return out.extend_from_slice(new.as_bytes());
        }
        self.rename_unusual(start, new);
    }

    #[inline(never)]
    fn rename_unusual(&mut self, start: usize, key: &str) {
        let attribute = field_at(self.source, start);
        self.replace(self.range_of(attribute))
            .put_nested(attribute.number, |out| put_renamed(out, attribute.content(), key));
    }
}
