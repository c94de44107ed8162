//! Components that change data on its way through a pipeline.

mod batch;
mod k8s_attributes;
mod resource;
mod semconv;

use crate::pipeline::{Factory, Stage};

pub const ALL: &[Factory<Stage>] = &[
    Factory { names: &["batch"], summary: "Joins requests, in the exporters' queues", build: batch::build },
    Factory {
        names: &["k8s_attributes", "k8sattributes"],
        summary: "Adds the attributes of a resource's pod and workload",
        build: k8s_attributes::build,
    },
    Factory {
        names: &["resource"],
        summary: "Sets, copies and removes resource attributes",
        build: resource::build,
    },
    Factory {
        names: &["semconv"],
        summary: "Renames legacy attributes to their stable names",
        build: semconv::build,
    },
];
