//! One attribute, kept as its encoded `KeyValue`.

use std::ops::Range;

use bytes::Bytes;
use opentelemetry_proto::tonic::common::v1::{AnyValue, any_value};
use prost::Message as _;

use super::ValueRef;
use super::schema::Message;
use super::wire::{self, Put};

pub use any_value::Value as AttributeValue;

pub(super) const KEY: u32 = Message::KeyValue.number("key");
pub(super) const VALUE: u32 = Message::KeyValue.number("value");
pub(super) const STRING_VALUE: u32 = Message::AnyValue.number("stringValue");

/// It is encoded once, however many resources it is added to.
#[derive(Clone, Debug)]
pub struct Attribute<B = Bytes> {
    encoded: B,
    key: Range<usize>,
}

impl Attribute {
    pub fn new(key: &str, value: AttributeValue) -> Self {
        let mut encoded = Vec::new();
        encoded.put_text(KEY, key);
        encoded.put_delimited(VALUE, &AnyValue { value: Some(value) }.encode_to_vec());
        Self::from_encoded(encoded.into_boxed_slice().into())
    }

    pub fn text(key: &str, value: &str) -> Self {
        Self::new(key, AttributeValue::StringValue(value.to_owned()))
    }
}

impl<B: AsRef<[u8]>> Attribute<B> {
    /// `encoded` must be a valid `KeyValue`.
    #[inline]
    pub(super) fn from_encoded(encoded: B) -> Self {
        let key = key_of(encoded.as_ref());
        let start = key.first().and_then(|first| encoded.as_ref().element_offset(first)).unwrap_or(0);
        Self { key: start..start + key.len(), encoded }
    }

    pub fn borrowed(&self) -> Attribute<&[u8]> {
        Attribute { encoded: self.encoded(), key: self.key_range() }
    }

    pub fn key(&self) -> &[u8] {
        &self.encoded()[self.key_range()]
    }

    /// The value, if it is a string.
    pub fn as_text(&self) -> Option<&str> {
        ValueRef::of_attribute(self.encoded()).text()
    }

    pub(super) fn encoded(&self) -> &[u8] {
        self.encoded.as_ref()
    }

    pub(super) fn key_range(&self) -> Range<usize> {
        self.key.clone()
    }
}

/// The key and the value's whole field, if the `KeyValue` is just those two, in order, and short.
#[inline(always)]
pub(super) fn split_plain(key_value: &[u8]) -> Option<(&[u8], &[u8])> {
    let [0x0a, key_len @ ..0x80, rest @ ..] = key_value else { return None };
    let parts @ (_, [0x12, value_len @ ..0x80, value @ ..]) = rest.split_at_checked(usize::from(*key_len))?
    else {
        return None;
    };
    (usize::from(*value_len) == value.len()).then_some(parts)
}

/// The key of an encoded `KeyValue`. If it has several, the last one counts, as in any decoder.
#[inline(always)]
pub(super) fn key_of(key_value: &[u8]) -> &[u8] {
    #[inline(never)]
    fn search(key_value: &[u8]) -> &[u8] {
        wire::fields(key_value).filter(|field| field.number == KEY).last().map_or(&[], |key| key.content())
    }
    split_plain(key_value).map_or_else(|| search(key_value), |(key, _)| key)
}

/// Appends the content of `key_value` under another key.
pub(super) fn put_renamed(out: &mut Vec<u8>, key_value: &[u8], key: &str) {
    out.put_text(KEY, key);
    for field in wire::fields(key_value).filter(|field| field.number != KEY) {
        out.extend_from_slice(field.raw);
    }
}

/// An attribute in its usual shape: short, and just a key and then a value. Most of any request is
/// runs of these, so the walks take them in a loop of their own.
pub(super) struct Plain<'a> {
    pub key: &'a [u8],
    /// The encoded `AnyValue`.
    pub value: &'a [u8],
}

impl<'a> Plain<'a> {
    /// How far into its field the key begins.
    pub const KEY_OFFSET: usize = 4;

    /// What precedes the key in a field with this `tag` and `length`.
    #[inline(always)]
    pub fn prefix(tag: u8, length: u8, key: &str) -> [u8; Plain::KEY_OFFSET] {
        [tag, length, 0x0a, key.len() as u8]
    }

    /// Takes it off the front of a message whose attributes have the one-byte `tag`.
    #[inline(always)]
    pub fn split_off(tag: u8, message: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (&[found, length @ ..0x80, 0x0a, key_len], rest) = message.split_first_chunk()? else {
            return None;
        };
        let (key_and_value, after) = rest.split_at_checked(usize::from(length).checked_sub(2)?)?;
        // Lengths that fit within one below 128 are below it too, and so are whole.
        let (key, [0x12, value_len, value @ ..]) = key_and_value.split_at_checked(usize::from(key_len))?
        else {
            return None;
        };
        (found == tag && usize::from(*value_len) == value.len()).then_some((Self { key, value }, after))
    }
}

/// Appends a string attribute as field `number` of the message that is being written.
pub fn put_text_attribute(out: &mut Vec<u8>, number: u32, key: &str, value: &str) {
    out.put_nested(number, |out| {
        out.put_text(KEY, key);
        out.put_header(VALUE, wire::delimited_len(value.len()));
        out.put_delimited(STRING_VALUE, value.as_bytes());
    });
}

/// Takes the key and value off the front of `message`, if a short string attribute is there as field `number`.
#[inline(always)]
pub fn take_short_text_attribute<'a>(message: &mut &'a [u8], number: u32) -> Option<[&'a [u8]; 2]> {
    let (Plain { key, value: [0x0a, length, text @ ..] }, after) =
        Plain::split_off((number << 3 | 2) as u8, message)?
    else {
        return None;
    };
    (usize::from(*length) == text.len()).then(|| {
        *message = after;
        [key, text]
    })
}
