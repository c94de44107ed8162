//! The targets of the roles `endpoints` and `endpointslice`: each address and port of a Service,
//! and then the other ports of the pods behind it.

use std::sync::Arc;

use indexmap::IndexMap;
use kube::ResourceExt;

use super::Kubernetes;
use super::meta::{Meta, containers};
use crate::cluster::objects::{EndpointSlice, Endpoints, PodObject, Port, Reference, Service};

const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

impl Kubernetes {
    pub(super) fn endpoints_targets(&self, object: &Endpoints) -> Vec<Meta> {
        let service = self.stores.services.get(&object.namespace().unwrap_or_default(), &object.name_any());
        if !self.selection.matches(service.as_ref().map(|service| &service.metadata)) {
            return Vec::new();
        }
        let mut backends = Backends::new(
            self,
            self.in_namespace_of(&object.metadata).object("endpoints", &object.metadata),
            service,
        );
        for subset in &object.subsets {
            let ready = subset.addresses.iter().map(|address| (address, true));
            let addresses = ready.chain(subset.not_ready_addresses.iter().map(|address| (address, false)));
            for (port, (address, is_ready)) in
                subset.ports.iter().flat_map(|port| addresses.clone().map(move |address| (port, address)))
            {
                let meta =
                    (backends.shared.clone().port("endpoint", "", port).address(&address.ip, port.port))
                        .with("endpoint_ready", is_ready)
                        .with("endpoint_hostname", &address.hostname)
                        .with("endpoint_node_name", &address.node_name);
                backends.add(meta, "endpoint", &address.target_ref, &address.node_name, port);
            }
        }
        backends.finish()
    }

    pub(super) fn slice_targets(&self, slice: &EndpointSlice) -> Vec<Meta> {
        let service = slice
            .labels()
            .get(SERVICE_NAME_LABEL)
            .and_then(|name| self.stores.services.get(&slice.namespace()?, name));
        if !self.selection.matches(service.as_ref().map(|service| &service.metadata)) {
            return Vec::new();
        }
        // A dual-stack Service has a slice for each family, and each pod is to be scraped once.
        let families = service.as_ref().map_or(&[][..], |service| &service.spec.ip_families);
        if families.len() > 1 && families[1..].contains(&slice.address_type) {
            return Vec::new();
        }
        let shared = self.in_namespace_of(&slice.metadata).object("endpointslice", &slice.metadata);
        let mut backends =
            Backends::new(self, shared.with("endpointslice_address_type", &slice.address_type), service);
        for endpoint in slice.endpoints.iter().flatten() {
            let mut of_endpoint =
                (backends.shared.clone().with("endpointslice_endpoint_hostname", &endpoint.hostname))
                    .with("endpointslice_endpoint_node_name", &endpoint.node_name)
                    .with("endpointslice_endpoint_zone", &endpoint.zone);
            for (condition, holds) in &endpoint.conditions {
                of_endpoint =
                    of_endpoint.with(&format!("endpointslice_endpoint_conditions_{condition}"), holds);
            }
            for (key, value) in &endpoint.deprecated_topology {
                of_endpoint = of_endpoint
                    .with(&format!("endpointslice_endpoint_topology_{key}"), value)
                    .with(&format!("endpointslice_endpoint_topology_present_{key}"), true);
            }
            for (port, address) in slice
                .ports
                .iter()
                .flatten()
                .flat_map(|port| endpoint.addresses.iter().map(move |address| (port, address)))
            {
                let meta =
                    of_endpoint.clone().port("endpointslice", "port", port).address(address, port.port);
                let meta = meta.with("endpointslice_port_app_protocol", &port.app_protocol);
                backends.add(meta, "endpointslice", &endpoint.target_ref, &endpoint.node_name, port);
            }
        }
        backends.finish()
    }
}

/// The targets of one object so far, and the pods behind them with the ports that are covered.
struct Backends<'a> {
    discovery: &'a Kubernetes,
    shared: Meta,
    targets: Vec<Meta>,
    pods: IndexMap<String, (Arc<PodObject>, Vec<Option<u16>>)>,
}

impl<'a> Backends<'a> {
    fn new(discovery: &'a Kubernetes, mut shared: Meta, service: Option<Arc<Service>>) -> Self {
        if let Some(service) = service {
            shared = shared.object("service", &service.metadata);
        }
        Self { discovery, shared, targets: Vec::new(), pods: IndexMap::new() }
    }

    fn add(&mut self, meta: Meta, prefix: &str, behind: &Reference, node: &str, port: &Port) {
        let meta = meta
            .with(&format!("{prefix}_address_target_kind"), &behind.kind)
            .with(&format!("{prefix}_address_target_name"), &behind.name);
        let mut meta = self.discovery.on_node(meta, if behind.kind == "Node" { &behind.name } else { node });
        if let Some(pod) =
            self.discovery.stores.pods.get(&behind.namespace, &behind.name).filter(|_| behind.kind == "Pod")
        {
            meta = self.discovery.of_pod(meta, &pod);
            for container in containers(&pod) {
                if let Some(declared) = container.0.ports.iter().find(|declared| declared.port == port.port) {
                    meta = meta.container(container).container_port(declared);
                }
            }
            self.pods
                .entry(format!("{}/{}", behind.namespace, behind.name))
                .or_insert((pod, Vec::new()))
                .1
                .push(port.port);
        }
        self.targets.push(meta);
    }

    fn finish(mut self) -> Vec<Meta> {
        for (pod, covered) in self.pods.values().filter(|(pod, _)| !pod.status.pod_ip.is_empty()) {
            for container in containers(pod) {
                let others = container.0.ports.iter().filter(|port| !covered.contains(&port.port));
                let target = |port: &Port| {
                    self.discovery
                        .of_pod(self.shared.clone(), pod)
                        .container(container)
                        .container_port(port)
                        .address(&pod.status.pod_ip, port.port)
                };
                self.targets.extend(others.map(target));
            }
        }
        self.targets
    }
}
