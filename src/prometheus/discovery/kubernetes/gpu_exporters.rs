//! `gpu_exporter_sd_configs`: the pod role, for just the exporters of GPU metrics.

use std::sync::Arc;

use super::{Attach, Kubernetes, Role, Selection, Stores};
use crate::cluster::objects::{ContainerSpec, PodObject, Port};
use crate::cluster::{Access, Query};
use crate::config::Section;
use crate::prometheus::Environment;
use crate::prometheus::discovery::Discovery;

/// What its image or container is called, and its usual port.
const EXPORTERS: [(&str, u16); 2] = [("dcgm-exporter", 9400), ("device-metrics-exporter", 5000)];

pub fn read(at: &Section<'_>, environment: &Environment<'_>) -> Arc<dyn Discovery> {
    at.ask_for(&[]);
    let query = Query::default().on_node(environment.share.local_node());
    let pods = environment.clusters.store_of(&Access::default(), query, exporter_alone);
    let selection = Selection {
        role: Role::Pod,
        attach: Attach::default(),
        namespaces: None,
        labels: Default::default(),
    };
    Arc::new(Kubernetes { selection, stores: Arc::new(Stores::of_pods(pods)) })
}

/// The pod with only its exporter, and that with only the port of its metrics, which makes one target.
fn exporter_alone(pod: &PodObject) -> Option<PodObject> {
    let usual_port = |container: &ContainerSpec| {
        let is_it = |name: &str| container.image.contains(name) || container.name.contains(name);
        EXPORTERS.into_iter().find(|(name, _)| is_it(name)).map(|(_, port)| port)
    };
    let mut containers = pod.spec.containers.iter().filter(|_| pod.status.phase == "Running");
    let (container, usual_port) =
        containers.find_map(|container| Some((container, usual_port(container)?)))?;
    let named =
        container.ports.iter().find(|port| port.name.contains("metrics") || port.name.contains("exporter"));
    let port = named
        .or(container.ports.first())
        .cloned()
        .unwrap_or(Port { port: Some(usual_port), ..Port::default() });
    let mut alone = pod.clone();
    alone.spec.containers = vec![ContainerSpec { ports: vec![port], ..container.clone() }];
    alone.spec.init_containers.clear();
    Some(alone)
}
