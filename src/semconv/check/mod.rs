//! Whether telemetry follows the conventions, and which queries a remap will break.

mod baseline;
mod conventions;
mod demands;
mod finding;
mod queries;
mod report;
mod spelling;
mod telemetry;

pub use baseline::Baseline;
pub use conventions::Conventions;
pub use finding::Outcome;
pub use queries::check_queries;
pub use report::{FailOn, Format, Report};
pub use telemetry::Checker;
