//! Otolith is a program, not a library: nothing here is a stable interface.
//!
//! Each group of modules below imports only from the groups after it. `docs/architecture.md` has
//! the reasons for this shape.

mod cli;

mod service;

mod exporters;
mod extensions;
mod processors;
mod receivers;

mod pipeline;

mod cluster;
mod forecast;
mod ottl;
mod prometheus;
mod semconv;

mod config;
mod net;
mod otlp;

mod memory;
mod regexp;

mod files;
mod metadata;
mod throttle;

/// What the binary, the tests and the benchmarks need. It may change at any time.
#[doc(hidden)]
pub mod internal {
    pub use crate::cli::main;
    pub use crate::config::{Document, Problems, Source};
    pub use crate::forecast::{
        Forecaster, Forecasts, Settings as ForecastSettings, Status as ForecastStatus,
    };
    pub use crate::memory::cgroup_limit;
    pub use crate::net::crypto_provider;
    pub use crate::otlp::{Attribute, Batch, Encoding, Origin, RequestBuilder, Signal};
    pub use crate::otlp::{Draft, Level, Name, Place, Unwieldy, ValueRef};
    pub use crate::ottl::{function_names, path_names};
    pub use crate::pipeline::delivery::disk::read_segment;
    pub use crate::prometheus::export::{Encoder, Protocol, Translation};
    pub use crate::prometheus::{Format, Page, SeriesCache, Target};
    pub use crate::semconv::check::{Checker, Conventions};
    pub use crate::semconv::{Emit, Registry, Remap, Rules, built_in_renames};
    pub use crate::service::{Capture, Service};
}
