//! From OTLP to Prometheus series, and the two forms in which they leave.
//!
//! A metric that was scraped says so in its metadata, and leaves with the name and labels it came
//! with. Any other is translated as the OpenTelemetry specification says.

mod exposition;
mod label_fields;
mod names;
pub mod points;
mod remote_write;
mod row;
mod selection;
mod series;
mod target_info;
mod translation;
mod values;

pub use exposition::Exposition;
pub use names::Strategy;
pub use remote_write::{Encoder, Protocol};
pub use selection::Selection;
pub use series::TooLarge;
pub use translation::Translation;

/// Of every page that Otolith serves.
pub const PAGE_MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
