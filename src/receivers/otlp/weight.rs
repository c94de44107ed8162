//! How much memory the next step will take, told cheaply beforehand. Both can be many times their input.

use crate::otlp::schema::{GROUP_RESOURCE, RESOURCE_ATTRIBUTES};
use crate::otlp::{Batch, wire};

/// With the attributes that enrichers usually add.
const GROUP_BYTES: usize = 1 << 10;
/// Its entry in a list that doubles.
const ATTRIBUTE_BYTES: usize = 48;

/// Only a number in a list is longer in protobuf than in JSON: `0,` may become nine bytes.
pub fn as_protobuf(json: &[u8]) -> usize {
    json.len() + 7 * memchr::memchr_iter(b',', json).count()
}

/// The opened resources of a request, which need not be valid.
pub fn when_opened(request: &[u8]) -> usize {
    let (mut groups, mut attributes, mut copied) = (0, 0, 0);
    for group in wire::fields(request).take(Batch::MAX_GROUPS) {
        groups += 1;
        for resource in wire::contents(group.content(), GROUP_RESOURCE) {
            attributes += wire::contents(resource, RESOURCE_ATTRIBUTES).count();
            // Its buffers may double too.
            copied += 2 * resource.len();
        }
    }
    groups * GROUP_BYTES + copied + attributes.min(Batch::MAX_RESOURCE_ATTRIBUTES) * ATTRIBUTE_BYTES
}
