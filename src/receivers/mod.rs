//! Components that bring data in.

mod otlp;
mod prometheus;

use crate::pipeline::{Factory, Receiver};

pub const ALL: &[Factory<Box<dyn Receiver>>] = &[
    Factory { names: &["otlp"], summary: "Takes OTLP over gRPC and HTTP", build: otlp::build },
    Factory {
        names: &["prometheus"],
        summary: "Scrapes Prometheus and OpenMetrics pages",
        build: prometheus::build,
    },
];
