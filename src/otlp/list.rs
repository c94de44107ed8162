//! One list of attributes, as an editor sees it.

use std::cell::Cell;
use std::ops::Range;

use super::attribute::put_renamed;
use super::schema::Message;
use super::wire::{self, Field, Put, field_at};
use super::{MetricHead, NewValue, ValueRef};

pub type ValueTest = fn(ValueRef<'_>) -> bool;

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
    pub(super) start: usize,
    /// One that its value has passed.
    pub(super) test: Option<ValueTest>,
}

impl<'a> KeySlot<'a, '_> {
    pub(super) fn new(key: &'a [u8], start: usize) -> Self {
        Self { key, edit: Edit::Keep, start, test: None }
    }
}

/// The attributes of one resource, record, span event, link or exemplar, for an editor to look at.
pub struct AttributeList<'l, 'a, 'e> {
    pub message: Message,
    pub slots: &'l mut [KeySlot<'a, 'e>],
    pub(super) metric: Option<&'l MetricHead<'a>>,
    pub(super) source: &'a [u8],
    pub(super) content: Range<usize>,
    /// Fields for the end of the message.
    pub(super) appended: &'l mut Vec<u8>,
    /// Whether the editor has read or done more than a precedent can hold.
    pub(super) is_singular: Cell<bool>,
}

impl Message {
    /// The field that says what sort of record it is: a span's kind, or an event's name. A precedent's
    /// followers have the same, so reading it makes no list singular.
    #[inline(always)]
    pub(super) fn telling_field(self) -> Option<u32> {
        match self {
            Self::Span => Some(const { Self::Span.number("kind") }),
            Self::Event => Some(const { Self::Event.number("name") }),
            Self::LogRecord => Some(const { Self::LogRecord.number("eventName") }),
            _ => None,
        }
    }
}

impl<'l, 'a> AttributeList<'l, 'a, '_> {
    /// The metric that a point or exemplar belongs to.
    pub fn metric(&self) -> Option<&'l MetricHead<'a>> {
        self.metric.inspect(|_| self.is_singular.set(true))
    }

    /// Where the message begins in its group, which tells it from all others there.
    pub fn offset(&self) -> usize {
        self.is_singular.set(true);
        self.content.start
    }

    #[inline(always)]
    pub fn value(&self, slot: usize) -> ValueRef<'a> {
        self.is_singular.set(true);
        ValueRef::of_attribute(field_at(self.source, self.slots[slot].start).content())
    }

    /// Unlike reading the value, one test that it passes leaves the list fit to be a precedent.
    #[inline(always)]
    pub fn passes(&mut self, slot: usize, test: ValueTest) -> bool {
        let slot = &mut self.slots[slot];
        let passes = test(ValueRef::of_attribute(field_at(self.source, slot.start).content()));
        if slot.test.replace(test).is_some() || !passes {
            self.is_singular.set(true);
        }
        passes
    }

    pub fn span_kind(&self) -> u64 {
        self.telling_field().map_or(0, |kind| kind.bits())
    }

    /// The name of a span event, or the event name of a log record.
    pub fn event_name(&self) -> Option<&'a [u8]> {
        Some(self.telling_field()?.content()).filter(|name| !name.is_empty())
    }

    /// For a span event or a log record. Any earlier name stays in the bytes, but decoders take the last.
    pub fn set_event_name(&mut self, name: &[u8]) {
        if let Some(number) = self.message.telling_field().filter(|_| self.message != Message::Span) {
            self.append().put_delimited(number, name);
        }
    }

    pub fn add(&mut self, key: &str, value: NewValue<'_>) {
        self.append_attribute(|out| value.put_attribute(out, key));
    }

    /// Adds the attribute in `slot` again, under another key.
    pub fn copy(&mut self, slot: usize, key: &str) {
        let attribute = field_at(self.source, self.slots[slot].start).content();
        self.append_attribute(|out| put_renamed(out, attribute, key));
    }

    fn append_attribute(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if let Some(number) = self.message.attributes() {
            self.append().put_nested(number, write);
        }
    }

    fn append(&mut self) -> &mut Vec<u8> {
        self.is_singular.set(true);
        self.appended
    }

    pub(super) fn telling_field(&self) -> Option<Field<'a>> {
        let number = self.message.telling_field()?;
        wire::fields(&self.source[self.content.clone()]).filter(|field| field.number == number).last()
    }
}
