//! OTLP/JSON to protobuf, written as the JSON is read: no tree is built in between.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::otlp::schema::{FieldSpec, Kind, Label, Message};
use crate::otlp::validate::Cause;
use crate::otlp::wire::{MAX_DEPTH, Put, Width, WireError};
use crate::otlp::{Invalid, PerSignal, Signal};

/// The result is well formed, but has still to be validated like any protobuf request.
pub fn to_protobuf(signal: Signal, json: &[u8]) -> Result<Vec<u8>, Invalid> {
    let mut out = Vec::with_capacity(json.len() / 2);
    let mut parser = serde_json::Deserializer::from_slice(json);
    // Depth is counted in messages, as for protobuf. Unknown values are skipped without recursion.
    parser.disable_recursion_limit();
    let request = Object { message: signal.request(), depth_left: MAX_DEPTH, out: &mut out };
    parser
        .deserialize_map(request)
        .and_then(|()| parser.end())
        .map_err(|error| Cause::Json(error.to_string()))?;
    if out.is_empty()
        && let Some(other) = signals_in(json).unwrap_or_default().into_iter().find(|&found| found != signal)
    {
        return Err(Cause::Json(format!("it holds {other}, not {signal}")).into());
    }
    Ok(out)
}

/// The signals whose top-level key a JSON object has.
pub fn signals_in(json: &[u8]) -> serde_json::Result<Vec<Signal>> {
    struct Signals;
    impl<'de> Visitor<'de> for Signals {
        type Value = Vec<Signal>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an OTLP request as a JSON object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
            let mut found = PerSignal::<bool>::default();
            while let Some((key, IgnoredAny)) = object.next_entry::<String, _>()? {
                Signal::ALL
                    .into_iter()
                    .for_each(|signal| found[signal] |= field_named(signal.request(), &key).is_some());
            }
            Ok(Signal::ALL.into_iter().filter(|&signal| found[signal]).collect())
        }
    }
    serde_json::Deserializer::from_slice(json).deserialize_map(Signals)
}

struct Object<'a> {
    message: Message,
    depth_left: u32,
    out: &'a mut Vec<u8>,
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an OTLP request as a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(known) = object.next_key_seed(Key(self.message))? {
            let Some(spec) = known else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            let slot = if spec.label == Label::Repeated { Slot::List } else { Slot::Single };
            object.next_value_seed(FieldValue { spec, slot, depth_left: self.depth_left, out: self.out })?;
        }
        Ok(())
    }
}

struct Key(Message);

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Option<&'static FieldSpec>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key {
    type Value = Option<&'static FieldSpec>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field name")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(field_named(self.0, key))
    }
}

/// The specification allows only camel case. The Collector also reads snake case, and skipping
/// such keys as unknown would lose data in silence.
fn field_named(message: Message, key: &str) -> Option<&'static FieldSpec> {
    let is_snake_case_of = |name: &str| {
        key.bytes().filter(|&byte| byte != b'_').eq(name.bytes().map(|byte| byte.to_ascii_lowercase()))
    };
    let fields = message.fields();
    fields
        .iter()
        .find(|spec| spec.name == key)
        .or_else(|| fields.iter().find(|spec| is_snake_case_of(spec.name)))
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Single,
    List,
    Element,
}

struct FieldValue<'a> {
    spec: &'static FieldSpec,
    slot: Slot,
    depth_left: u32,
    out: &'a mut Vec<u8>,
}

impl FieldValue<'_> {
    /// The kind of value that may stand here; `None` where only a list may.
    fn kind(&self) -> Option<Kind> {
        (self.slot != Slot::List).then_some(self.spec.kind)
    }

    /// Leaves the value out of the message, since it may be large or private.
    fn mismatch<E: de::Error>(&self) -> E {
        E::custom(format_args!("expected {}", self as &dyn de::Expected))
    }

    fn put_bits(self, bits: u64) {
        let number = self.spec.number;
        match (self.spec.kind.width(), self.slot) {
            (Some(Width::Eight), Slot::Element) => self.out.extend_from_slice(&bits.to_le_bytes()),
            (Some(Width::Four), Slot::Element) => self.out.extend_from_slice(&(bits as u32).to_le_bytes()),
            (_, Slot::Element) => self.out.put_varint(bits),
            (Some(Width::Eight), _) => self.out.put_fixed64_field(number, bits),
            (Some(Width::Four), _) => self.out.put_fixed32_field(number, bits as u32),
            _ => self.out.put_varint_field(number, bits),
        }
    }

    fn put_integer<E: de::Error>(self, value: i128) -> Result<(), E> {
        let bits = self.kind().and_then(|kind| match kind {
            Kind::Enum | Kind::Int32 => {
                i32::try_from(value).ok().map(|value| i64::from(value).cast_unsigned())
            }
            Kind::Sint32 => {
                i32::try_from(value).ok().map(|value| ((value << 1) ^ (value >> 31)).cast_unsigned().into())
            }
            Kind::Uint32 | Kind::Fixed32 => u32::try_from(value).ok().map(u64::from),
            Kind::Int64 | Kind::Sfixed64 => i64::try_from(value).ok().map(i64::cast_unsigned),
            Kind::Uint64 | Kind::Fixed64 => u64::try_from(value).ok(),
            Kind::Double => Some((value as f64).to_bits()),
            _ => None,
        });
        let bits = bits.ok_or_else(|| self.mismatch())?;
        self.put_bits(bits);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for FieldValue<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FieldValue<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` to hold ", self.spec.name)?;
        match self.kind() {
            None => f.write_str("a list"),
            Some(Kind::Bool) => f.write_str("true or false"),
            Some(Kind::Enum) => f.write_str("the number of an enum value, not its name"),
            Some(Kind::Int32 | Kind::Sint32) => f.write_str("a 32-bit integer"),
            Some(Kind::Uint32 | Kind::Fixed32) => f.write_str("an unsigned 32-bit integer"),
            Some(Kind::Int64 | Kind::Sfixed64) => f.write_str("a 64-bit integer"),
            Some(Kind::Uint64 | Kind::Fixed64) => f.write_str("an unsigned 64-bit integer"),
            Some(Kind::Double) => f.write_str("a number"),
            Some(Kind::Text) => f.write_str("a string"),
            Some(Kind::Bytes) => f.write_str("base64"),
            Some(Kind::Id(bytes)) => write!(f, "{} hex digits", bytes * 2),
            Some(Kind::Nested(_)) => f.write_str("an object"),
        }
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        if self.slot == Slot::Element { Err(self.mismatch()) } else { Ok(()) }
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        if self.kind() != Some(Kind::Bool) {
            return Err(self.mismatch());
        }
        self.put_bits(value.into());
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.put_integer(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.put_integer(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        if self.kind() == Some(Kind::Double) {
            self.put_bits(value.to_bits());
            Ok(())
        } else if value.fract() == 0.0 {
            self.put_integer(value as i128)
        } else {
            Err(self.mismatch())
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let number = self.spec.number;
        match self.kind() {
            Some(Kind::Text) => self.out.put_delimited(number, text.as_bytes()),
            Some(Kind::Id(_)) => {
                let id = const_hex::decode(text).map_err(|_| self.mismatch())?;
                self.out.put_delimited(number, &id);
            }
            Some(Kind::Bytes) => {
                // The mapping allows both alphabets, with or without padding.
                let standard = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
                let bytes = BASE64_STANDARD_NO_PAD.decode(standard).map_err(|_| self.mismatch())?;
                self.out.put_delimited(number, &bytes);
            }
            _ => {
                return match (text.parse(), text.parse()) {
                    (Ok(integer), _) => self.put_integer(integer),
                    (_, Ok(double)) => self.visit_f64(double),
                    _ => Err(self.mismatch()),
                };
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if self.slot != Slot::List {
            return Err(self.mismatch());
        }
        let Self { spec, depth_left, out, .. } = self;
        let mut put_elements = |out: &mut Vec<u8>| {
            while list.next_element_seed(FieldValue { spec, slot: Slot::Element, depth_left, out })?.is_some()
            {
            }
            Ok(())
        };
        let is_packed = spec.kind.width().is_some();
        if is_packed { out.put_nested(spec.number, put_elements) } else { put_elements(out) }
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<(), A::Error> {
        let Some(Kind::Nested(message)) = self.kind() else { return Err(self.mismatch()) };
        let depth_left =
            self.depth_left.checked_sub(1).ok_or_else(|| de::Error::custom(WireError::TooDeep))?;
        self.out.put_nested(self.spec.number, |out| Object { message, depth_left, out }.visit_map(object))
    }
}
