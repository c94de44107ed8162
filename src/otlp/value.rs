//! An attribute's value, read in place or about to be written.

use super::attribute::{KEY, Plain, STRING_VALUE, VALUE, key_of, split_plain};
use super::schema::Message;
use super::short::is_same;
use super::wire::{self, Put};

const BOOL_VALUE: u32 = Message::AnyValue.number("boolValue");
const INT_VALUE: u32 = Message::AnyValue.number("intValue");
const DOUBLE_VALUE: u32 = Message::AnyValue.number("doubleValue");
const ARRAY_VALUE: u32 = Message::AnyValue.number("arrayValue");
const MAP_VALUE: u32 = Message::AnyValue.number("kvlistValue");
const BYTES_VALUE: u32 = Message::AnyValue.number("bytesValue");
const ITEMS: u32 = Message::ArrayValue.number("values");
const ENTRIES: u32 = Message::KeyValueList.number("values");

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ValueRef<'a> {
    #[default]
    Empty,
    /// Valid UTF-8, which most readers need not prove again.
    Text(&'a [u8]),
    Int(i64),
    Double(f64),
    Bool(bool),
    Bytes(&'a [u8]),
    /// An encoded `ArrayValue`.
    List(&'a [u8]),
    Map(MapRef<'a>),
}

impl<'a> ValueRef<'a> {
    /// `key_value` must be a valid `KeyValue`.
    #[inline(always)]
    pub(super) fn of_attribute(key_value: &'a [u8]) -> Self {
        match split_plain(key_value) {
            Some((_, [_, _, any_value @ ..])) => Self::of_plain(any_value),
            _ => Self::of_fields(wire::contents(key_value, VALUE).flat_map(wire::fields)),
        }
    }

    /// Whether there is no value, or only an empty string.
    pub fn is_blank(self) -> bool {
        matches!(self, Self::Empty | Self::Text([]))
    }

    /// `any_value` must be a valid `AnyValue` of less than 128 bytes.
    #[inline(always)]
    pub(super) fn of_plain(any_value: &'a [u8]) -> Self {
        match any_value {
            [0x0a, length, text @ ..] if usize::from(*length) == text.len() => Self::Text(text),
            _ => Self::of_fields(wire::fields(any_value)),
        }
    }

    #[inline(never)]
    pub(super) fn of_fields(any_value: impl Iterator<Item = wire::Field<'a>>) -> Self {
        let last = any_value.filter(|field| Message::AnyValue.field(field.number).is_some()).last();
        last.map_or(Self::Empty, |field| match field.number {
            STRING_VALUE => Self::Text(field.content()),
            INT_VALUE => Self::Int(field.bits().cast_signed()),
            DOUBLE_VALUE => Self::Double(f64::from_bits(field.bits())),
            BOOL_VALUE => Self::Bool(field.bits() != 0),
            BYTES_VALUE => Self::Bytes(field.content()),
            ARRAY_VALUE => Self::List(field.content()),
            MAP_VALUE => Self::Map(MapRef::new(field.content())),
            // An index into a table of strings, which only profiles have.
            _ => Self::Empty,
        })
    }

    pub fn text(self) -> Option<&'a str> {
        let Self::Text(text) = self else { return None };
        str::from_utf8(text).ok()
    }

    /// Nothing, unless it is a list.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let list = if let Self::List(list) = self { list } else { &[] };
        wire::contents(list, ITEMS).map(|item| Self::of_fields(wire::fields(item)))
    }

    /// Appends it to an encoded `ArrayValue`.
    pub fn put_item(self, list: &mut Vec<u8>) {
        list.put_nested(ITEMS, |out| self.put(out));
    }

    /// Appends it to an encoded `KeyValueList`. `key` must be valid UTF-8.
    pub fn put_entry(self, map: &mut Vec<u8>, key: &[u8]) {
        map.put_nested(ENTRIES, |out| self.put_attribute(out, key));
    }

    /// Appends the content of a `KeyValue`.
    #[inline]
    pub(super) fn put_attribute(self, out: &mut Vec<u8>, key: &[u8]) {
        out.put_delimited(KEY, key);
        out.put_nested(VALUE, |out| self.put(out));
    }

    /// Appends the content of an `AnyValue`.
    #[inline]
    pub(super) fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Empty => {}
            Self::Text(text) => out.put_delimited(STRING_VALUE, text),
            Self::Int(number) => out.put_varint_field(INT_VALUE, number.cast_unsigned()),
            Self::Double(number) => out.put_double_field(DOUBLE_VALUE, number),
            Self::Bool(flag) => out.put_varint_field(BOOL_VALUE, flag.into()),
            Self::Bytes(bytes) => out.put_delimited(BYTES_VALUE, bytes),
            Self::List(list) => out.put_delimited(ARRAY_VALUE, list),
            Self::Map(map) => out.put_nested(MAP_VALUE, |out| map.put(out, ENTRIES)),
        }
    }
}

/// The entries of a map, or the attributes of a message. Equal ones have the same encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MapRef<'a> {
    encoded: &'a [u8],
    /// The field that lists the entries.
    number: u32,
}

impl<'a> MapRef<'a> {
    /// `encoded` must be a valid `KeyValueList`.
    pub fn new(encoded: &'a [u8]) -> Self {
        Self { encoded, number: ENTRIES }
    }

    /// `encoded` must be a valid `message`.
    #[inline]
    pub fn attributes_of(message: Message, encoded: &'a [u8]) -> Self {
        message.attributes().map_or_else(Self::default, |number| Self { encoded, number })
    }

    /// Of entries with the same key, the first counts, as in the Collector.
    #[inline]
    pub fn get(self, key: &[u8]) -> Option<ValueRef<'a>> {
        let (tag, mut rest) = ((self.number << 3 | 2) as u8, self.encoded);
        loop {
            while let Some((_, after)) =
                Plain::split_off(tag, rest).filter(|(plain, _)| !is_same(plain.key, key))
            {
                rest = after;
            }
            let field = wire::fields(rest).next()?;
            if field.number == self.number && key_of(field.content()) == key {
                return Some(ValueRef::of_attribute(field.content()));
            }
            rest = &rest[field.raw.len()..];
        }
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], ValueRef<'a>)> {
        self.entries().map(|entry| (key_of(entry), ValueRef::of_attribute(entry)))
    }

    /// An upper bound.
    pub fn encoded_len(self) -> usize {
        self.encoded.len()
    }

    /// Appends each entry as field `number`.
    pub(super) fn put(self, out: &mut Vec<u8>, number: u32) {
        self.entries().for_each(|entry| out.put_delimited(number, entry));
    }

    #[inline]
    fn entries(self) -> impl Iterator<Item = &'a [u8]> {
        wire::contents(self.encoded, self.number)
    }
}

/// A value of its own. Setting it again reuses its buffer.
#[derive(Clone, Debug, Default)]
pub struct ValueBuf {
    /// The value, less whatever is in `content`.
    shape: ValueRef<'static>,
    content: Vec<u8>,
}

impl ValueBuf {
    pub fn set(&mut self, value: ValueRef<'_>) {
        use ValueRef::*;
        self.content.clear();
        let content;
        (self.shape, content) = match value {
            Empty => (Empty, &[][..]),
            Int(number) => (Int(number), &[][..]),
            Double(number) => (Double(number), &[][..]),
            Bool(flag) => (Bool(flag), &[][..]),
            Text(text) => (Text(&[]), text),
            Bytes(bytes) => (Bytes(&[]), bytes),
            List(list) => (List(&[]), list),
            Map(map) => {
                map.put(&mut self.content, ENTRIES);
                (Map(MapRef::default()), &[][..])
            }
        };
        self.content.extend_from_slice(content);
    }

    pub fn get(&self) -> ValueRef<'_> {
        match self.shape {
            ValueRef::Text(_) => ValueRef::Text(&self.content),
            ValueRef::Bytes(_) => ValueRef::Bytes(&self.content),
            ValueRef::List(_) => ValueRef::List(&self.content),
            ValueRef::Map(_) => ValueRef::Map(MapRef::new(&self.content)),
            scalar => scalar,
        }
    }
}

impl From<ValueRef<'_>> for ValueBuf {
    fn from(value: ValueRef<'_>) -> Self {
        let mut own = Self::default();
        own.set(value);
        own
    }
}

#[derive(Clone, Copy, Debug)]
pub enum NewValue<'a> {
    Text(&'a str),
    Int(i64),
    ListOfOne(&'a str),
}

impl NewValue<'_> {
    /// Appends the content of a `KeyValue`.
    pub(super) fn put_attribute(self, out: &mut Vec<u8>, key: &str) {
        out.put_text(KEY, key);
        out.put_nested(VALUE, |out| match self {
            Self::Text(text) => ValueRef::Text(text.as_bytes()).put(out),
            Self::Int(number) => ValueRef::Int(number).put(out),
            Self::ListOfOne(text) => {
                out.put_nested(ARRAY_VALUE, |list| ValueRef::Text(text.as_bytes()).put_item(list));
            }
        });
    }
}
