//! Protobuf to OTLP/JSON. Unknown fields have no name, so they cannot be written.

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::otlp::Signal;
use crate::otlp::schema::{FieldSpec, Label};
use crate::otlp::view::{Datum, View};

/// `request` must be valid.
pub fn from_protobuf(signal: Signal, request: &[u8]) -> Vec<u8> {
    serde_json::to_vec(&View::new(signal.request(), request)).expect("every key is a string")
}

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        for spec in self.specs() {
            if spec.label == Label::Repeated {
                object.serialize_entry(spec.name, &List(self, spec))?;
            } else if let Some(datum) = self.single(spec) {
                object.serialize_entry(spec.name, &datum)?;
            }
        }
        object.end()
    }
}

struct List<'a>(&'a View<'a>, &'a FieldSpec);

impl Serialize for List<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.each(self.1))
    }
}

impl Serialize for Datum<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Narrow(value) => serializer.serialize_i64(value),
            Self::Wide(value) => serializer.collect_str(&value),
            Self::Double(f64::INFINITY) => serializer.serialize_str("Infinity"),
            Self::Double(f64::NEG_INFINITY) => serializer.serialize_str("-Infinity"),
            Self::Double(value) if value.is_nan() => serializer.serialize_str("NaN"),
            Self::Double(value) => serializer.serialize_f64(value),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Bytes(bytes) => serializer.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD)),
            Self::Id(id) => serializer.collect_str(&const_hex::display(id)),
            Self::Message(ref view) => view.serialize(serializer),
        }
    }
}
