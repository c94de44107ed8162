//! The one data model: a signal's resource groups, each an opened resource and encoded records.
//!
//! - Whatever a `Batch` holds is valid OTLP, so nothing after [`Batch::decode`] can fail on it.
//! - Records stay slices of the request until something rewrites them.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;

use super::schema::GROUP_RESOURCE;
use super::validate::{Cause, Invalid, MAX_ATTRIBUTES, validate_field};
use super::{Encoding, Request, RequestBuilder, Resource, Signal, json, split, wire};
use crate::metadata::Metadata;

#[derive(Clone, Debug)]
pub struct Batch {
    signal: Signal,
    pub groups: Vec<Group>,
    /// Fields of the request itself that the schema does not know.
    pub(super) unknown: Vec<u8>,
    /// The size of the allocation that the request came in, which any slice of it keeps alive.
    pub(super) request_capacity: usize,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub resource: Resource,
    pub origin: Origin,
    /// Every field of the group but its resource: scopes with their records, and the schema URL.
    pub(super) body: Bytes,
    /// The size of the body's own allocation; `None` while it is a slice of the request.
    pub(super) body_capacity: Option<usize>,
    records: usize,
}

/// Where a group came from. It is never exported.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The sender, or the scraped target.
    pub peer: Option<IpAddr>,
    /// The labels of the scraped target, after relabeling.
    pub target_labels: Option<Arc<[(String, String)]>>,
    /// The request's headers, if its receiver has `include_metadata`.
    pub metadata: Metadata,
    /// What the receiver's authenticator knows of the sender.
    pub auth: Metadata,
}

impl Origin {
    /// `None` if the group was not scraped, or its target has no such label.
    pub fn target_label(&self, name: &str) -> Option<&str> {
        self.target_labels.as_deref()?.iter().find(|(label, _)| label == name).map(|(_, value)| &**value)
    }
}

impl Batch {
    /// Opened resources take many times their encoded size, so a request may hold only so many.
    pub const MAX_GROUPS: usize = 65_536;
    pub const MAX_RESOURCE_ATTRIBUTES: usize = 1_048_576;

    pub fn new(signal: Signal, groups: Vec<Group>) -> Self {
        Self { signal, groups, unknown: Vec::new(), request_capacity: 0 }
    }

    /// Validates an export request and opens its resources.
    pub fn decode(
        signal: Signal,
        encoding: Encoding,
        request: Vec<u8>,
        origin: &Origin,
    ) -> Result<Self, Invalid> {
        let request = match encoding {
            Encoding::Protobuf => request,
            Encoding::Json => json::to_protobuf(signal, &request)?,
        };
        let mut batch = Self { request_capacity: request.capacity(), ..Self::new(signal, Vec::new()) };
        let request = Bytes::from(request);
        let mut resource_attributes = 0;
        let mut rest = &request[..];
        while !rest.is_empty() {
            let field = wire::read_field(&mut rest, wire::MAX_DEPTH)?;
            let Some(spec) = signal.request().field(field.number) else {
                batch.unknown.extend_from_slice(field.raw);
                continue;
            };
            let records =
                validate_field(spec, field.value, wire::MAX_DEPTH).map_err(|bad| bad.within(spec))?;
            let room = Self::MAX_RESOURCE_ATTRIBUTES - resource_attributes;
            let group = Group::open(field.content(), &request, records, origin.clone(), room)?;
            resource_attributes += group.resource.attribute_count();
            batch.groups.push(group);
            if batch.groups.len() > Self::MAX_GROUPS {
                return Err(
                    Cause::TooMany { limit: Self::MAX_GROUPS, what: "resources in one request" }.into()
                );
            }
        }
        Ok(batch)
    }

    pub fn signal(&self) -> Signal {
        self.signal
    }

    pub fn records(&self) -> usize {
        self.groups.iter().map(|group| group.records).sum()
    }

    pub fn encoded_len(&self) -> usize {
        let groups = self.groups.iter().map(|group| wire::delimited_len(group.encoded_len()));
        groups.sum::<usize>() + self.unknown.len()
    }

    pub fn to_request(&self) -> Request {
        let mut request = RequestBuilder::new(self.signal);
        request.append(self);
        request.finish()
    }
}

impl Group {
    /// `body` must be valid scopes of the batch's signal, holding `records` records.
    pub fn new(resource: Resource, origin: Origin, body: Vec<u8>, records: usize) -> Self {
        Self { resource, origin, body_capacity: Some(body.capacity()), body: body.into(), records }
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    fn open(
        encoded: &[u8],
        request: &Bytes,
        records: usize,
        origin: Origin,
        room: usize,
    ) -> Result<Self, Invalid> {
        let mut resource = Resource::default();
        let (mut offset, mut body, mut body_len) = (0, 0..0, 0);
        for field in wire::fields(encoded) {
            let end = offset + field.raw.len();
            if field.number == GROUP_RESOURCE {
                resource.merge(field.content());
                // Each part was counted alone when it was validated.
                if resource.attribute_count() > MAX_ATTRIBUTES {
                    return Err(Cause::TooMany { limit: MAX_ATTRIBUTES, what: "attributes" }.into());
                } else if resource.attribute_count() > room {
                    let what = "resource attributes in one request";
                    return Err(Cause::TooMany { limit: Batch::MAX_RESOURCE_ATTRIBUTES, what }.into());
                }
            } else {
                body = if body_len == 0 { offset..end } else { body.start..end };
                body_len += field.raw.len();
            }
            offset = end;
        }
        if body.len() == body_len {
            return Ok(Self {
                resource,
                origin,
                body: request.slice_ref(&encoded[body]),
                body_capacity: None,
                records,
            });
        }
        // The resource stands between the other fields, which is legal but rare enough to copy.
        let mut joined = Vec::with_capacity(body_len);
        for field in wire::fields(encoded).filter(|field| field.number != GROUP_RESOURCE) {
            joined.extend_from_slice(field.raw);
        }
        Ok(Self::new(resource, origin, joined, records))
    }

    /// `body` must be valid scopes of `signal`.
    pub(super) fn set_body(&mut self, signal: Signal, body: Vec<u8>) {
        self.records = split::count(signal.group(), &body);
        self.body_capacity = Some(body.capacity());
        self.body = body.into();
    }

    pub(super) fn encoded_len(&self) -> usize {
        wire::delimited_len(self.resource.encoded_len()) + self.body.len()
    }
}
