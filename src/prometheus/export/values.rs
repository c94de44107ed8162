//! Attribute values as the text of labels.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use opentelemetry_proto::tonic::common::v1::AnyValue;
use serde_json::json;

use crate::otlp::AttributeValue;

/// Arrays and maps become JSON, and bytes base64.
pub fn text(value: Option<&AnyValue>) -> Cow<'_, str> {
    match value.and_then(|value| value.value.as_ref()) {
        None => "".into(),
        Some(AttributeValue::StringValue(text)) => text.into(),
        Some(AttributeValue::BytesValue(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        Some(AttributeValue::DoubleValue(double)) => double.to_string().into(),
        Some(_) => as_json(value).to_string().into(),
    }
}

fn as_json(value: Option<&AnyValue>) -> serde_json::Value {
    match value.and_then(|value| value.value.as_ref()) {
        None | Some(AttributeValue::StringValueStrindex(_)) => json!(null),
        Some(AttributeValue::BoolValue(value)) => json!(value),
        Some(AttributeValue::IntValue(value)) => json!(value),
        Some(AttributeValue::DoubleValue(value)) => json!(value),
        Some(AttributeValue::StringValue(_) | AttributeValue::BytesValue(_)) => json!(text(value)),
        Some(AttributeValue::ArrayValue(array)) => {
            array.values.iter().map(|item| as_json(Some(item))).collect()
        }
        Some(AttributeValue::KvlistValue(map)) => {
            map.values.iter().map(|pair| (&pair.key, as_json(pair.value.as_ref()))).collect()
        }
    }
}
