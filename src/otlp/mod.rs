//! OTLP in its wire form: validated once on entry, then edited and joined without being decoded.

mod attribute;
mod batch;
mod decoded;
pub mod file;
pub mod json;
pub mod made;
mod metric;
mod pieces;
mod request;
mod resource;
mod rewrite;
pub mod schema;
mod signal;
mod split;
pub mod text;
mod validate;
mod value;
mod view;
pub mod wire;

pub use attribute::{Attribute, AttributeValue, put_text_attribute};
pub use batch::{Batch, Group, Origin};
pub use decoded::MetricGroup;
pub use metric::MetricHead;
pub use request::{Encoding, Request, RequestBuilder};
pub use resource::{Attributes, Resource};
pub use rewrite::{AttributeList, Edit};
pub use signal::{PerSignal, Signal};
pub use validate::Invalid;
pub use value::{NewValue, ValueRef};
