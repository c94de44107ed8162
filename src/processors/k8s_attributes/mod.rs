//! Adds to each resource the attributes of its pod. What the sender has set is never overwritten.

mod association;

use std::sync::Arc;

use serde::Deserialize;

use self::association::Association;
use crate::cluster::{Access, AuthType, PodField, Pods, Scope};
use crate::config::{Duration, Section};
use crate::otlp::{Attribute, Batch};
use crate::pipeline::{Context, Counter, Processor, Stage};

/// The Collector's defaults, and the names of the workloads that own the pod.
const DEFAULT_FIELDS: &[PodField] = {
    use PodField::*;
    &[
        Namespace,
        Name,
        Uid,
        StartTime,
        NodeName,
        ImageName,
        ImageTags,
        DeploymentName,
        ReplicaSetName,
        StatefulSetName,
        DaemonSetName,
        JobName,
        CronJobName,
    ]
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    passthrough: bool,
    wait_for_metadata: bool,
    wait_for_metadata_timeout: Option<Duration>,
    extract: Extract,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extract {
    metadata: Vec<PodField>,
}

pub fn build(cx: &Context<'_>) -> Option<Stage> {
    let (config, access): (Config, Access) = (cx.config.read()?, cx.config.read()?);
    let association = Association::read(&cx.config.child("pod_association"));
    let scope = read_scope(&cx.config.child("filter"));
    if access.context.is_some() && !matches!(access.auth_type, None | Some(AuthType::KubeConfig)) {
        cx.config
            .child("context")
            .error("only a kubeconfig has contexts", "remove it, or set `auth_type: kubeConfig`");
    }
    if config.wait_for_metadata_timeout.is_some() && !config.wait_for_metadata {
        cx.config
            .child("wait_for_metadata_timeout")
            .warning("this has no effect by itself", "set `wait_for_metadata: true`");
    }
    if config.passthrough {
        for (_, setting) in cx.config.entries().into_iter().filter(|(key, _)| *key != "passthrough") {
            setting.warning("this has no effect with `passthrough`", "remove one or the other");
        }
        return Some(Stage::process(Passthrough));
    }
    let timeout = config.wait_for_metadata_timeout.unwrap_or(Duration::secs(10));
    let fields =
        if config.extract.metadata.is_empty() { DEFAULT_FIELDS.to_vec() } else { config.extract.metadata };
    let help = "Resources for which no pod was found.";
    Some(Stage::process(Enricher {
        pods: cx.clusters.pods(&access, &scope, config.wait_for_metadata.then_some(timeout.0)),
        unmatched: cx.meter.counter(
            "otolith_k8s_attributes_unmatched_resources",
            help,
            &[("processor", cx.id)],
        ),
        scope,
        association,
        fields,
    }))
}

fn read_scope(filter: &Section<'_>) -> Scope {
    let text = |key| filter.child(key).read::<String>().filter(|text| !text.is_empty());
    let from_variable = text("node_from_env_var").and_then(|variable| {
        let node = std::env::var(&variable).ok().filter(|node| !node.is_empty());
        if node.is_none() {
            let message = format!("{variable} is not set, so the pods of all nodes are watched");
            filter
                .child("node_from_env_var")
                .warning(message, "set it from `spec.nodeName` in the pod's `env`");
        }
        node
    });
    Scope { node: from_variable.or(text("node")), namespace: text("namespace") }
}

struct Enricher {
    pods: Arc<Pods>,
    /// The cache may be wider, for the sake of another user.
    scope: Scope,
    association: Association,
    fields: Vec<PodField>,
    unmatched: Counter,
}

impl Processor for Enricher {
    fn process(&self, batch: &mut Batch) {
        let mut unmatched = 0;
        for group in &mut batch.groups {
            // The watch can lag behind a new pod, and bare data beats lost data.
            let Some(pod) = self.association.find(group, &self.pods, &self.scope) else {
                unmatched += 1;
                continue;
            };
            let container = pod.container(group.resource.text(PodField::ContainerName.key()));
            let attributes = pod
                .attributes
                .iter()
                .chain(container.into_iter().flat_map(|container| &container.attributes));
            for (_, attribute) in attributes.filter(|(field, _)| self.fields.contains(field)) {
                group.resource.fill(attribute);
            }
        }
        self.unmatched.add(unmatched);
    }
}

/// Only notes the sender's address, for a later collector that cannot see the connection.
struct Passthrough;

impl Processor for Passthrough {
    fn process(&self, batch: &mut Batch) {
        for group in &mut batch.groups {
            if let Some(peer) = group.origin.peer {
                group.resource.fill(&Attribute::text(PodField::Ip.key(), &peer.to_string()));
            }
        }
    }
}
