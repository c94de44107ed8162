//! From OTLP to Prometheus series, and the two forms in which they leave.
//!
//! A metric that was scraped says so in its metadata, and leaves with the name and labels it came
//! with. Any other is translated as the OpenTelemetry specification says.

mod exposition;
mod names;
mod remote_write;
mod series;

pub use exposition::Exposition;
pub use names::Strategy;
pub use remote_write::Protocol;
pub use series::Translation;
