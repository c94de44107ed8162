//! A resource, opened: a list of attributes that can be edited without touching any record.
//!
//! It owns its bytes, so it keeps no request alive, and is encoded by one copy.

use std::mem;
use std::ops::Range;

use bytes::Bytes;

use super::schema::RESOURCE_ATTRIBUTES;
use super::short::is_same;
use super::wire::{self, Put};
use super::{Attribute, AttributeValue, ValueRef};

/// Otolith made the resource, which names its pod or has none. It is exported, so that a gateway
/// further on does not guess a pod either.
const SETTLED: &str = "otolith.attributed";
/// Few attributes are smaller, so a list that is sized by this seldom has to grow.
const USUAL_ATTRIBUTE_BYTES: usize = 24;
const MAX_PRESIZED_ATTRIBUTES: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Resource {
    /// Its attributes, as fields.
    pub(super) attributes: Vec<u8>,
    entries: Vec<Entry>,
    /// The other fields, known or not, as they came.
    rest: Vec<u8>,
    /// The keys that came from [`Self::fill`], as fields.
    filled: Vec<u8>,
}

/// Where an attribute lies in [`Resource::attributes`].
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
        Self(Bytes::copy_from_slice(&Resource::from_iter(attributes).attributes))
    }
}

impl Resource {
    pub fn get(&self, key: &str) -> Option<ValueRef<'_>> {
        self.position(key.as_bytes()).map(|index| self.value_at(index))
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
        self.position(attribute.key()).is_some()
    }

    /// Adds the attribute, or replaces every one that has its key.
    pub fn upsert(&mut self, attribute: &Attribute) {
        let Some(first) = self.position(attribute.key()) else { return self.push(attribute) };
        let tail = self.split_off(first);
        self.push(attribute);
        self.push_all_but(|key| key == attribute.key(), &tail);
    }

    /// Adds the attribute unless the sender gave its key a value.
    pub fn fill(&mut self, attribute: &Attribute<impl AsRef<[u8]>>) {
        match self.position(attribute.key()) {
            None => self.push(attribute),
            Some(index) if self.value_at(index).is_blank() => {
                let tail = self.split_off(index);
                self.push(attribute);
                attributes_in(&tail).skip(1).for_each(|later| self.push(&later));
            }
            Some(_) => return,
        }
        self.filled.put_delimited(RESOURCE_ATTRIBUTES, attribute.key());
    }

    /// Saves growing step by step while they are filled in.
    pub fn make_room_for(&mut self, Attributes(more): &Attributes) {
        self.reserve(more.len());
        self.filled.reserve(more.len());
    }

    pub fn remove(&mut self, is_unwanted: impl Fn(&[u8]) -> bool) {
        self.entries.clear();
        let fields = mem::take(&mut self.attributes);
        self.push_all_but(is_unwanted, &fields);
    }

    /// A copy without what was filled in, which described another pod.
    pub fn for_another_pod(&self) -> Self {
        let is_filled = |key: &[u8]| wire::fields(&self.filled).any(|filled| filled.content() == key);
        attributes_in(&self.attributes).filter(|attribute| !is_filled(attribute.key())).collect()
    }

    pub fn settled(mut self) -> Self {
        self.upsert(&Attribute::new(SETTLED, AttributeValue::BoolValue(true)));
        self
    }

    pub fn is_settled(&self) -> bool {
        self.position(SETTLED.as_bytes()).is_some()
    }

    /// Adds the fields of a valid encoded `Resource`, which is how protobuf reads a repeated one.
    pub(super) fn merge(&mut self, encoded: &[u8]) {
        self.reserve(encoded.len());
        for field in wire::fields(encoded) {
            if field.number == RESOURCE_ATTRIBUTES {
                self.push(&Attribute::from_encoded(field.content()));
            } else {
                self.rest.extend_from_slice(field.raw);
            }
        }
    }

    /// Takes all its fields from a valid encoded `Resource`.
    pub(super) fn replace(&mut self, encoded: &[u8]) {
        self.rest.clear();
        self.replace_attributes(encoded);
    }

    pub(super) fn replace_attributes(&mut self, fields: &[u8]) {
        self.attributes.clear();
        self.entries.clear();
        self.merge(fields);
    }

    pub(super) fn attribute_count(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn encoded_len(&self) -> usize {
        self.attributes.len() + self.rest.len()
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.attributes);
        out.extend_from_slice(&self.rest);
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        let has_key = |entry: &Entry| is_same(&self.attributes[entry.key.clone()], key);
        self.entries.iter().position(|entry| entry.key.len() == key.len() && has_key(entry))
    }

    fn value_at(&self, index: usize) -> ValueRef<'_> {
        ValueRef::of_attribute(wire::field_at(&self.attributes, self.entries[index].start).content())
    }

    fn reserve(&mut self, bytes: usize) {
        self.attributes.reserve(bytes);
        self.entries.reserve((bytes / USUAL_ATTRIBUTE_BYTES).min(MAX_PRESIZED_ATTRIBUTES));
    }

    fn push(&mut self, attribute: &Attribute<impl AsRef<[u8]>>) {
        let start = self.attributes.len();
        self.attributes.put_delimited(RESOURCE_ATTRIBUTES, attribute.encoded());
        let (content, key) = (self.attributes.len() - attribute.encoded().len(), attribute.key_range());
        self.entries.push(Entry { start, key: content + key.start..content + key.end });
    }

    /// Takes the attribute at `index` and all later ones out of the list, and returns their fields.
    fn split_off(&mut self, index: usize) -> Vec<u8> {
        let tail = self.attributes.split_off(self.entries[index].start);
        self.entries.truncate(index);
        tail
    }

    fn push_all_but(&mut self, is_unwanted: impl Fn(&[u8]) -> bool, fields: &[u8]) {
        attributes_in(fields).filter(|it| !is_unwanted(it.key())).for_each(|it| self.push(&it));
    }
}

impl<B: AsRef<[u8]>> FromIterator<Attribute<B>> for Resource {
    fn from_iter<I: IntoIterator<Item = Attribute<B>>>(attributes: I) -> Self {
        let mut resource = Self::default();
        attributes.into_iter().for_each(|attribute| resource.push(&attribute));
        resource
    }
}

fn attributes_in(fields: &[u8]) -> impl Iterator<Item = Attribute<&[u8]>> {
    wire::fields(fields).map(|field| Attribute::from_encoded(field.content()))
}
