//! What components have in common: their traits, the way from a receiver to a queue, and delivery.

mod budget;
mod component;
mod counters;
mod coverage;
pub mod delivery;
mod host;
mod intake;
mod lasting;
mod offers;
mod outline;
mod overview;
mod search;
mod step;
mod tap;

pub use component::{Commons, Context, Extension, Factory, Processor, Receiver, Stage, Unprocessable};
pub use counters::{Counter, Gauges, Histogram, Instruments, Meter};
pub use coverage::{Coverage, Covered, Gap, LONGEST_ROUND};
pub use host::Host;
pub use intake::{Intake, Pipeline, Refusal, Routes};
pub use lasting::Lasting;
pub use offers::Offers;
pub use outline::NamedPipeline;
pub use overview::{NamedTap, Overview};
pub use search::Search;
pub use tap::{Sample, Tap};
