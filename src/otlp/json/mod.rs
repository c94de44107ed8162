//! OTLP/JSON, converted straight to and from protobuf by the schema table.
//!
//! It is protobuf's JSON mapping with OTLP's exceptions: ids are hex, and enums are numbers.

mod read;
mod write;

pub use read::{signals_in, to_protobuf};
pub use write::from_protobuf;
