//! Checks encoded OTLP against the schema, and counts its records on the way.
//!
//! Requests of many senders are joined into one, so whatever would make a backend refuse the
//! whole must be caught here. That is all that a protobuf decoder refuses, and ids of a wrong size.

use std::fmt;

use super::attribute::Plain;
use super::schema::{FieldSpec, Kind, Label, Message, Role};
use super::short::is_ascii;
use super::stride::Stride;
use super::wire::{self, Value, Width, WireError};

/// The most attributes on one resource, scope or record. SDKs stop at 128 unless told otherwise.
pub const MAX_ATTRIBUTES: usize = 16_384;

/// Enough to name a record's field. Deeper steps only repeat `values`.
const PATH_SHOWN: usize = 8;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error("the field has the wrong wire type")]
    WireType,
    #[error("the text is not valid UTF-8")]
    Utf8,
    #[error("the id has {found} bytes, not {wanted}")]
    IdLength { found: usize, wanted: u8 },
    #[error("more than {limit} {what}")]
    TooMany { limit: usize, what: &'static str },
    #[error("{0}")]
    Json(String),
}

/// Why a request is not OTLP, and where in it.
#[derive(Debug)]
pub struct Invalid(Box<Located>);

#[derive(Debug)]
struct Located {
    cause: Cause,
    /// Field names, innermost first.
    path: Vec<&'static str>,
}

impl Invalid {
    #[cold]
    pub(super) fn within(mut self, spec: &FieldSpec) -> Self {
        self.0.path.push(spec.name);
        self
    }
}

impl<C: Into<Cause>> From<C> for Invalid {
    #[cold]
    fn from(cause: C) -> Self {
        Self(Box::new(Located { cause: cause.into(), path: Vec::new() }))
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<_> = self.0.path.iter().rev().take(PATH_SHOWN).copied().collect();
        if !path.is_empty() {
            write!(f, "{}: ", path.join("."))?;
        }
        self.0.cause.fmt(f)
    }
}

impl std::error::Error for Invalid {}

/// Returns how many records `bytes` holds. Its children may nest `depth_left` levels.
pub fn validate(message: Message, mut bytes: &[u8], depth_left: u32) -> Result<usize, Invalid> {
    let mut records = usize::from(message.role() == Role::Record);
    let mut attributes = 0;
    let strides = message.strides();
    while let Some(&tag) = bytes.first() {
        let after = match (strides[usize::from(tag)], &bytes[1..]) {
            (Stride::Varint, [..0x80, after @ ..]) => Some(after),
            (Stride::Eight, rest) => rest.get(8..),
            (Stride::Id(wanted), [length, rest @ ..]) if *length == wanted => rest.get(usize::from(wanted)..),
            (Stride::Text, [length @ ..0x80, rest @ ..]) => {
                rest.split_at_checked(usize::from(*length)).filter(|(text, _)| is_ascii(text)).map(|it| it.1)
            }
            // An attribute and its value are two more levels.
            (Stride::Attribute, _) if depth_left >= 2 => {
                let (count, after) = pass_plain_attributes(tag, bytes);
                attributes += count;
                (count > 0).then_some(after)
            }
            _ => None,
        };
        if let Some(after) = after {
            bytes = after;
            continue;
        }
        let field = wire::read_field(&mut bytes, depth_left)?;
        let Some(spec) = message.field(field.number) else { continue };
        records += validate_field(spec, field.value, depth_left).map_err(|invalid| invalid.within(spec))?;
        attributes += usize::from(spec.kind == Kind::Nested(Message::KeyValue));
    }
    if attributes > MAX_ATTRIBUTES && message != Message::KeyValueList {
        return Err(Cause::TooMany { limit: MAX_ATTRIBUTES, what: "attributes" }.into());
    }
    Ok(records)
}

#[inline(always)]
pub fn validate_field(spec: &FieldSpec, value: Value<'_>, depth_left: u32) -> Result<usize, Invalid> {
    match (spec.kind, value) {
        (Kind::Nested(child), Value::Delimited(content)) => {
            let depth_left = depth_left.checked_sub(1).ok_or(WireError::TooDeep)?;
            return validate(child, content, depth_left);
        }
        (Kind::Text, Value::Delimited(text)) => {
            if !is_ascii(text) && simdutf8::basic::from_utf8(text).is_err() {
                return Err(Cause::Utf8.into());
            }
        }
        (Kind::Id(wanted), Value::Delimited(id)) => {
            if !id.is_empty() && id.len() != usize::from(wanted) {
                return Err(Cause::IdLength { found: id.len(), wanted }.into());
            }
        }
        (Kind::Bytes, Value::Delimited(_)) => {}
        (kind, value) => match (kind.width(), value) {
            (Some(width), Value::Delimited(mut packed)) if spec.label == Label::Repeated => {
                if width == Width::Eight {
                    packed = packed.as_chunks::<8>().1;
                }
                while !packed.is_empty() {
                    width.read(&mut packed)?;
                }
            }
            (Some(width), value) if value.scalar().is_some_and(|(found, _)| found == width) => {}
            _ => return Err(Cause::WireType.into()),
        },
    }
    Ok(0)
}

/// How many attributes at the front of `bytes` are surely valid, and what follows them.
#[inline(always)]
fn pass_plain_attributes(tag: u8, mut bytes: &[u8]) -> (usize, &[u8]) {
    let mut count = 0;
    while let Some((Plain { key, value }, after)) = Plain::split_off(tag, bytes) {
        let is_valid = match value {
            // All its tags and lengths are below 128, so one scan for ASCII checks both texts.
            [0x0a, length, text @ ..] => {
                usize::from(*length) == text.len() && is_ascii(&bytes[..bytes.len() - after.len()])
            }
            [0x10 | 0x18, ..0x80] | [0x18, 0x80..=0xff, ..0x80] | [0x21, _, _, _, _, _, _, _, _] => {
                is_ascii(key)
            }
            _ => false,
        };
        if !is_valid {
            break;
        }
        (count, bytes) = (count + 1, after);
    }
    (count, bytes)
}
