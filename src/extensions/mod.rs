//! Components that stand beside the pipelines.

mod health_check;
mod status;

use crate::pipeline::{Extension, Factory};

pub const ALL: &[Factory<Box<dyn Extension>>] = &[
    Factory {
        names: &["health_check"],
        summary: "Answers liveness and readiness probes",
        build: health_check::build,
    },
    Factory {
        names: &["status"],
        summary: "Tells what is being scraped, and whether a pod is about to be disrupted",
        build: status::build,
    },
];
