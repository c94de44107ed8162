//! An attribute's value, read in place or about to be written.

use super::attribute::{KEY, STRING_VALUE, VALUE, split_plain};
use super::schema::Message;
use super::wire::{self, Put};

const BOOL_VALUE: u32 = Message::AnyValue.number("boolValue");
const INT_VALUE: u32 = Message::AnyValue.number("intValue");
const DOUBLE_VALUE: u32 = Message::AnyValue.number("doubleValue");
const ARRAY_VALUE: u32 = Message::AnyValue.number("arrayValue");
const ITEMS: u32 = Message::ArrayValue.number("values");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueRef<'a> {
    Empty,
    /// Valid UTF-8, which most readers need not prove again.
    Text(&'a [u8]),
    Int(i64),
    Double,
    Bool,
    /// An encoded `ArrayValue`.
    List(&'a [u8]),
    /// Bytes or a map.
    Other,
}

impl<'a> ValueRef<'a> {
    /// `key_value` must be a valid `KeyValue`.
    #[inline(always)]
    pub(super) fn of_attribute(key_value: &'a [u8]) -> Self {
        match split_plain(key_value) {
            Some((_, [_, _, 0x0a, length, text @ ..])) if usize::from(*length) == text.len() => {
                Self::Text(text)
            }
            _ => Self::of_fields(
                wire::fields(key_value)
                    .filter(|it| it.number == VALUE)
                    .flat_map(|it| wire::fields(it.content())),
            ),
        }
    }

    #[inline(never)]
    fn of_fields(any_value: impl Iterator<Item = wire::Field<'a>>) -> Self {
        let last = any_value.filter(|field| Message::AnyValue.field(field.number).is_some()).last();
        last.map_or(Self::Empty, |field| match field.number {
            STRING_VALUE => Self::Text(field.content()),
            INT_VALUE => Self::Int(field.value.scalar().map_or(0, |(_, bits)| bits.cast_signed())),
            DOUBLE_VALUE => Self::Double,
            BOOL_VALUE => Self::Bool,
            ARRAY_VALUE => Self::List(field.content()),
            _ => Self::Other,
        })
    }

    pub fn text(self) -> Option<&'a str> {
        let Self::Text(text) = self else { return None };
        str::from_utf8(text).ok()
    }

    /// Nothing, unless it is a list.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let list = if let Self::List(list) = self { list } else { &[] };
        wire::fields(list)
            .filter(|it| it.number == ITEMS)
            .map(|it| Self::of_fields(wire::fields(it.content())))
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
        out.put_nested(VALUE, |out| self.put(out));
    }

    fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => out.put_delimited(STRING_VALUE, text.as_bytes()),
            Self::Int(number) => out.put_varint_field(INT_VALUE, number.cast_unsigned()),
            Self::ListOfOne(text) => {
                out.put_nested(ARRAY_VALUE, |out| out.put_nested(ITEMS, |out| Self::Text(text).put(out)));
            }
        }
    }
}
