//! What components have in common: their traits, the way from a receiver to a queue, and delivery.

mod component;
mod counters;
pub mod delivery;
mod host;
mod intake;

pub use component::{Context, Extension, Factory, Processor, Receiver, Stage};
pub use counters::{Counter, Meter};
pub use host::Host;
pub use intake::{Intake, Pipeline, Refusal, Routes};
