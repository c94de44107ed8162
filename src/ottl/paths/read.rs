//! Reads a path in place.

use indexmap::IndexMap;
use opentelemetry_proto::tonic::metrics::v1::{ExponentialHistogramDataPoint, HistogramDataPoint};

use super::Path;
use super::table::{Access, BODY, Buckets, EXEMPLARS, KIND, TRACE_STATE};
use crate::otlp::schema::Message;
use crate::otlp::{Draft, MapRef, Name, ValueRef};
use crate::ottl::expression::{Env, Expr};
use crate::ottl::fault::{Fault, Result};
use crate::ottl::value::{Time, Value, as_str, text_of};

pub const NO_SUCH_ITEM: Fault = Fault::Other("the list has no item at this index");

impl Path {
    #[inline]
    pub fn get<'a>(&'a self, env: Env<'a>) -> Result<Value<'a>> {
        let draft = &env.place()?[self.level];
        let whole = match &self.access {
            Access::Field(name) | Access::OfData(name) => return Ok(draft.get(*name).into()),
            Access::Attributes => ValueRef::Map(draft.attributes()),
            Access::Cache => ValueRef::Map(MapRef::new(env.cache)),
            Access::Body => draft.get(BODY),
            _ => return self.derived(env, draft),
        };
        Ok(index(whole, &self.keys, env)?.unwrap_or_default().into())
    }

    fn derived<'a>(&'a self, env: Env<'a>, draft: &'a Draft) -> Result<Value<'a>> {
        let place = env.place()?;
        let indexed = |map: Value<'a>| map.part(|map| Ok(index(map, &self.keys, env)?.unwrap_or_default()));
        Ok(match self.access {
            Access::Field(_) | Access::OfData(_) | Access::Attributes | Access::Cache | Access::Body => {
                self.get(env)?
            }
            Access::Time(name) => Value::Time(Time::utc(integer(draft, name))?),
            Access::Id(name, length) => Value::Id(id(draft, name, length).into()),
            Access::IdText(name, length) => const_hex::encode(id(draft, name, length)).into(),
            Access::Kind(names) => {
                names.get(integer(draft, KIND) as usize).copied().unwrap_or_default().into()
            }
            Access::BodyText => match draft.get(BODY) {
                ValueRef::Text(text) => Value::Text(text.into()),
                other => Value::Text(text_of(other.as_string())),
            },
            Access::TraceState => match (draft.get(TRACE_STATE), self.keys.first()) {
                (whole, None) => whole.into(),
                (whole, Some(key)) => {
                    let key = key.value(env)?.into_text()?;
                    let value = |members: Vec<(&str, &'a str)>| {
                        members
                            .iter()
                            .find(|(other, _)| *other == as_str(&key))
                            .map_or("", |(_, value)| *value)
                    };
                    trace_state(whole).map_or(Value::Nil, |members| value(members).into())
                }
            },
            Access::SchemaUrl => place.schema_url(self.level).into(),
            Access::Items(name) if !can_have(draft, name) => Value::Nil,
            Access::Items(name) => Value::Items(draft.each(name).count()),
            Access::Siblings => Value::Items(place.sibling_count()),
            Access::Buckets(buckets) => buckets.get(draft)?,
            Access::MetricType => {
                use Message::*;
                let types = [Gauge, Sum, Histogram, ExponentialHistogram, Summary].map(Some);
                let data = draft.data();
                Value::Int((1..).zip(types).find(|(_, kind)| *kind == data).map_or(0, |(number, _)| number))
            }
            Access::EventIndex => Value::Int(place.index() as i64),
            Access::ClientAddress => place.origin().peer.map_or(Value::Nil, |peer| peer.to_string().into()),
            Access::ClientMetadata => {
                let mut lists = IndexMap::<_, Vec<_>>::new();
                for (name, value) in place.origin().metadata.iter() {
                    lists.entry(name.as_bytes()).or_default().push(Ok(value.into()));
                }
                let headers = Value::map_as_given(
                    lists.into_iter().map(|(name, list)| Ok((name, Value::list(list)?))),
                )?;
                let Some((name, rest)) = self.keys.split_first() else { return Ok(headers) };
                let name = Value::Text(name.value(env)?.into_text()?.to_ascii_lowercase().into());
                headers.part(|headers| match step(headers, &name)? {
                    Some(values) => Ok(index(values, rest, env)?.unwrap_or_default()),
                    None => Ok(ValueRef::Empty),
                })?
            }
            Access::ClientAuth => {
                let entries = place.origin().auth.iter();
                indexed(Value::map(entries.map(|(name, value)| Ok((name.as_bytes().into(), value.into()))))?)?
            }
        })
    }
}

/// Follows `keys` into a value. `None` if a map on the way lacks its key.
#[inline]
pub fn index<'v>(mut value: ValueRef<'v>, keys: &[Expr], env: Env<'_>) -> Result<Option<ValueRef<'v>>> {
    for key in keys {
        let inner = match key {
            Expr::Constant(key) => step(value, key)?,
            computed => step(value, &computed.value(env)?)?,
        };
        let Some(inner) = inner else { return Ok(None) };
        value = inner;
    }
    Ok(Some(value))
}

#[inline]
pub fn step<'v>(value: ValueRef<'v>, key: &Value<'_>) -> Result<Option<ValueRef<'v>>> {
    match (value, key) {
        (ValueRef::Map(map), Value::Text(key)) => Ok(map.get(key)),
        (ValueRef::Map(_), _) => Err(key.is_not("a string as the key")),
        (ValueRef::List(_), Value::Int(index)) => {
            value.items().nth(*index as usize).map(Some).ok_or(NO_SUCH_ITEM)
        }
        (ValueRef::List(_), _) => Err(key.is_not("an integer as the index")),
        _ => Err(Value::from(value).is_not("a map or a list")),
    }
}

/// Which lists of messages there are depends on the type of the metric.
fn can_have(draft: &Draft, items: Name) -> bool {
    match draft.message() {
        Message::Metric => draft.data().is_some(),
        Message::Span => true,
        point => (point == Message::SummaryPoint) != (items == EXEMPLARS),
    }
}

fn integer(draft: &Draft, name: Name) -> i64 {
    if let ValueRef::Int(number) = draft.get(name) { number } else { 0 }
}

fn id(draft: &Draft, name: Name, length: usize) -> &[u8] {
    match draft.get(name) {
        ValueRef::Bytes(id) if !id.is_empty() => id,
        _ => &[0; 16][..length],
    }
}

/// The members of a W3C `tracestate`; `None` if it is not one.
pub fn trace_state(text: ValueRef<'_>) -> Option<Vec<(&str, &str)>> {
    let members = text.text()?.split(',').filter(|member| !member.is_empty());
    let members = members.map(|member| member.trim_matches([' ', '\t']).split_once('=').filter(is_member));
    members.collect()
}

pub fn is_member((key, value): &(&str, &str)) -> bool {
    let in_key = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/' | b'@');
    let in_value = |byte: u8| matches!(byte, b' '..=b'~') && byte != b',' && byte != b'=';
    [key, value].iter().all(|part| (1..=256).contains(&part.len()))
        && key.bytes().all(in_key)
        && value.bytes().all(in_value)
}

impl Buckets {
    fn get(self, point: &Draft) -> Result<Value<'static>> {
        let counts =
            |counts: Vec<u64>| Value::list(counts.into_iter().map(|count| Ok(Value::Int(count as i64))));
        let (histogram, exponential) =
            (Draft::decode::<HistogramDataPoint>, Draft::decode::<ExponentialHistogramDataPoint>);
        match (self, point.message()) {
            (Self::Bounds, Message::HistogramPoint) => Value::list(
                histogram(point).explicit_bounds.into_iter().map(|bound| Ok(Value::Double(bound))),
            ),
            (Self::Counts, Message::HistogramPoint) => counts(histogram(point).bucket_counts),
            (Self::Positive, Message::ExponentialPoint) => {
                counts(exponential(point).positive.unwrap_or_default().bucket_counts)
            }
            (Self::Negative, Message::ExponentialPoint) => {
                counts(exponential(point).negative.unwrap_or_default().bucket_counts)
            }
            _ => Ok(Value::Nil),
        }
    }
}
