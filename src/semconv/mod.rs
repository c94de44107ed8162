//! The semantic conventions: what things are called now, what they were called before, and whether
//! telemetry follows them.

pub mod check;
mod key_table;
mod registry;
mod release;
mod remap;
mod rules;

use crate::otlp::Resource;

pub use registry::Registry;
pub use release::Release;
pub use remap::{Emit, Note, Remap};
pub use rules::{Rule, Rules, Target, built_in_renames};

pub fn service_of(resource: &Resource) -> &str {
    resource.text("service.name").unwrap_or("unknown_service")
}
