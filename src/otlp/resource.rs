//! A resource, opened: a list of attributes that can be edited without touching any record.
//!
//! It owns its bytes, so it keeps no request alive. Its clones share them until one is changed.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::schema::RESOURCE_ATTRIBUTES;
use super::short::is_same;
use super::wire::{self, Put};
use super::{Attribute, AttributeValue, ValueRef};

/// Otolith made the resource, which names its pod or has none. It is exported, so that a gateway
/// further on does not guess a pod either.
const SETTLED: &str = "otolith.attributed";
/// Room for the keys that one pod usually gives.
const FILLED_BYTES: usize = 512;
/// Any number would do: the keys are fields only so that they can be told apart.
const FILLED_KEY: u32 = 1;

#[derive(Clone, Debug, Default)]
pub struct Resource(Arc<Parts>);

#[derive(Clone, Debug, Default)]
struct Parts {
    attributes: List,
    /// The other fields, known or not, as they came.
    rest: Vec<u8>,
    /// The keys that came from [`Resource::fill`].
    filled: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
struct List {
    fields: Vec<u8>,
    entries: Vec<Entry>,
}

/// Where an attribute lies among the fields.
#[derive(Clone, Debug)]
struct Entry {
    start: usize,
    key: Range<usize>,
}

/// Attributes in one allocation, for keeping many of them for long.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(Bytes);

impl Attributes {
    pub fn iter(&self) -> impl Iterator<Item = Attribute<&[u8]>> {
        attributes_in(&self.0)
    }
}

impl FromIterator<Attribute> for Attributes {
    fn from_iter<I: IntoIterator<Item = Attribute>>(attributes: I) -> Self {
        Self(Bytes::copy_from_slice(Resource::from_iter(attributes).attribute_fields()))
    }
}

impl Resource {
    pub fn get(&self, key: &str) -> Option<ValueRef<'_>> {
        let list = &self.0.attributes;
        list.position(key.as_bytes()).map(|index| list.value_at(index))
    }

    /// The value of `key`, if it is a string and not empty.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.text().filter(|text| !text.is_empty())
    }

    /// The value of `key`, if it is a whole number or the text of one.
    pub fn integer(&self, key: &str) -> Option<i64> {
        match self.get(key)? {
            ValueRef::Int(number) => Some(number),
            other => other.text()?.parse().ok(),
        }
    }

    pub fn contains(&self, attribute: &Attribute) -> bool {
        self.0.attributes.position(attribute.key()).is_some()
    }

    /// Adds the attribute, or replaces every one that has its key.
    pub fn upsert(&mut self, attribute: &Attribute) {
        let list = &mut Arc::make_mut(&mut self.0).attributes;
        let later = list.position(attribute.key()).map(|first| list.split_off(first)).unwrap_or_default();
        list.push(attribute);
        list.extend(attributes_in(&later).filter(|other| other.key() != attribute.key()));
    }

    /// Adds the attribute unless the sender gave its key a value.
    pub fn fill(&mut self, attribute: &Attribute<impl AsRef<[u8]>>) {
        let known = self.0.attributes.position(attribute.key());
        if known.is_some_and(|index| !self.0.attributes.value_at(index).is_blank()) {
            return;
        }
        let Parts { attributes, filled, .. } = Arc::make_mut(&mut self.0);
        let later = known.map(|blank| attributes.split_off(blank)).unwrap_or_default();
        attributes.push(attribute);
        attributes.extend(attributes_in(&later).skip(1));
        filled.reserve(FILLED_BYTES.saturating_sub(filled.len()));
        filled.put_delimited(FILLED_KEY, attribute.key());
    }

    pub fn remove(&mut self, is_unwanted: impl Fn(&[u8]) -> bool) {
        let list = &mut Arc::make_mut(&mut self.0).attributes;
        let old = mem::take(list);
        list.extend(attributes_in(&old.fields).filter(|attribute| !is_unwanted(attribute.key())));
    }

    /// A copy without what was filled in, which described another pod.
    pub fn for_another_pod(&self) -> Self {
        let is_filled = |key: &[u8]| wire::contents(&self.0.filled, FILLED_KEY).any(|filled| filled == key);
        attributes_in(self.attribute_fields()).filter(|attribute| !is_filled(attribute.key())).collect()
    }

    pub fn settled(mut self) -> Self {
        self.upsert(&Attribute::new(SETTLED, AttributeValue::BoolValue(true)));
        self
    }

    pub fn is_settled(&self) -> bool {
        self.get(SETTLED).is_some()
    }

    pub fn encoded_len(&self) -> usize {
        self.attribute_fields().len() + self.0.rest.len()
    }

    /// Adds the fields of a valid encoded `Resource`, which is how protobuf reads a repeated one.
    pub(super) fn merge(&mut self, encoded: &[u8]) {
        let Parts { attributes, rest, .. } = Arc::make_mut(&mut self.0);
        let measure =
            |(count, bytes), content: &[u8]| (count + 1, bytes + wire::delimited_len(content.len()));
        let (count, bytes) = wire::contents(encoded, RESOURCE_ATTRIBUTES).fold((0, 0), measure);
        attributes.entries.reserve(count);
        attributes.fields.reserve(bytes);
        for field in wire::fields(encoded) {
            if field.number == RESOURCE_ATTRIBUTES {
                attributes.push(&Attribute::from_encoded(field.content()));
            } else {
                rest.extend_from_slice(field.raw);
            }
        }
    }

    /// One with the fields of a valid encoded `Resource`, which still knows what was filled in.
    pub(super) fn with_fields(&self, encoded: &[u8]) -> Self {
        let mut changed = Self(Arc::new(Parts { filled: self.0.filled.clone(), ..Parts::default() }));
        changed.merge(encoded);
        changed
    }

    /// Likewise, but its other fields stay.
    pub(super) fn with_attribute_fields(&self, encoded: &[u8]) -> Self {
        let mut changed = self.with_fields(encoded);
        changed.merge(&self.0.rest);
        changed
    }

    pub(super) fn attribute_fields(&self) -> &[u8] {
        &self.0.attributes.fields
    }

    pub(super) fn attribute_count(&self) -> usize {
        self.0.attributes.entries.len()
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.attribute_fields());
        out.extend_from_slice(&self.0.rest);
    }
}

impl<B: AsRef<[u8]>> FromIterator<Attribute<B>> for Resource {
    fn from_iter<I: IntoIterator<Item = Attribute<B>>>(attributes: I) -> Self {
        let mut parts = Parts::default();
        parts.attributes.extend(attributes);
        Self(Arc::new(parts))
    }
}

impl List {
    fn position(&self, key: &[u8]) -> Option<usize> {
        self.entries.iter().position(|entry| is_same(&self.fields[entry.key.clone()], key))
    }

    fn value_at(&self, index: usize) -> ValueRef<'_> {
        ValueRef::of_attribute(wire::field_at(&self.fields, self.entries[index].start).content())
    }

    fn push(&mut self, attribute: &Attribute<impl AsRef<[u8]>>) {
        let (start, key) = (self.fields.len(), attribute.key_range());
        self.fields.put_delimited(RESOURCE_ATTRIBUTES, attribute.encoded());
        let content_start = self.fields.len() - attribute.encoded().len();
        self.entries.push(Entry { start, key: content_start + key.start..content_start + key.end });
    }

    fn extend<B: AsRef<[u8]>>(&mut self, attributes: impl IntoIterator<Item = Attribute<B>>) {
        attributes.into_iter().for_each(|attribute| self.push(&attribute));
    }

    /// Takes out the attribute at `index` and all later ones, and returns their fields.
    fn split_off(&mut self, index: usize) -> Vec<u8> {
        let later = self.fields.split_off(self.entries[index].start);
        self.entries.truncate(index);
        later
    }
}

fn attributes_in(fields: &[u8]) -> impl Iterator<Item = Attribute<&[u8]>> {
    wire::fields(fields).map(|field| Attribute::from_encoded(field.content()))
}
