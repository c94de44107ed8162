//! The targets of the roles `node`, `pod`, `service` and `ingress`.

use kube::api::ObjectMeta;

use super::Kubernetes;
use super::meta::{Meta, containers, controller};
use crate::cluster::objects::{Ingress, Node, PodObject, Service};

const NODE_ADDRESS_ORDER: [&str; 6] =
    ["InternalIP", "InternalDNS", "ExternalIP", "ExternalDNS", "LegacyHostIP", "Hostname"];

pub fn node_target(Node { metadata, spec, status }: &Node) -> Option<Meta> {
    let address = NODE_ADDRESS_ORDER
        .iter()
        .find_map(|kind| status.addresses.iter().find(|address| address.r#type == *kind))?;
    let mut meta = Meta::default().object("node", metadata).with("node_provider_id", &spec.provider_id);
    // In reverse, so that the first address of each type is the one that stays.
    for address in status.addresses.iter().rev() {
        meta = meta.with(&format!("node_address_{}", address.r#type), &address.address);
    }
    for condition in &status.conditions {
        meta = meta.with(
            &format!("node_condition_{}", condition.r#type.to_lowercase()),
            condition.status.to_lowercase(),
        );
    }
    meta.0.set("instance", metadata.name.clone().unwrap_or_default());
    Some(meta.address(&address.address, Some(status.daemon_endpoints.kubelet_endpoint.port)))
}

fn controller_of_kind<'a>(object: &'a ObjectMeta, kind: &str) -> Option<&'a str> {
    controller(object).filter(|owner| owner.kind == kind).map(|owner| owner.name.as_str())
}

impl Kubernetes {
    /// What every target of a namespaced object has.
    pub(super) fn in_namespace_of(&self, object: &ObjectMeta) -> Meta {
        let name = object.namespace.as_deref().unwrap_or_default();
        let meta = Meta::default().with("namespace", name);
        match self.stores.namespaces.get("", name) {
            Some(namespace) => meta.object("namespace", &namespace.metadata).with("namespace_name", ""),
            None => meta,
        }
    }

    pub(super) fn on_node(&self, meta: Meta, name: &str) -> Meta {
        match self.selection.attach.node.then(|| self.stores.nodes.get("", name)).flatten() {
            Some(node) => meta.object("node", &node.metadata),
            None => meta,
        }
    }

    /// The pod's own labels, and the names of its owners if they are asked for.
    pub(super) fn of_pod(&self, meta: Meta, pod: &PodObject) -> Meta {
        let (attach, namespace) =
            (self.selection.attach, pod.metadata.namespace.as_deref().unwrap_or_default());
        let mut meta = meta.pod(pod);
        if let Some(name) = controller_of_kind(&pod.metadata, "ReplicaSet").filter(|_| attach.deployment)
            && let Some(set) = self.stores.replica_sets.get(namespace, name)
        {
            meta = meta.with(
                "pod_deployment_name",
                controller_of_kind(&set.metadata, "Deployment").unwrap_or_default(),
            );
        }
        if let Some(name) = controller_of_kind(&pod.metadata, "Job") {
            if attach.job {
                meta = meta.with("pod_job_name", name);
            }
            if let Some(job) = self.stores.jobs.get(namespace, name) {
                meta = meta.with(
                    "pod_cronjob_name",
                    controller_of_kind(&job.metadata, "CronJob").unwrap_or_default(),
                );
            }
        }
        meta
    }

    /// One for each declared port, and one with the bare address for a container that has none.
    pub(super) fn pod_targets(&self, pod: &PodObject) -> Vec<Meta> {
        let PodObject { metadata, spec, status } = pod;
        if status.pod_ip.is_empty()
            || !self.selection.matches(Some(metadata))
            || (self.selection.attach.node && self.stores.nodes.get("", &spec.node_name).is_none())
        {
            return Vec::new();
        }
        let (of_pod, mut targets) =
            (self.on_node(self.of_pod(self.in_namespace_of(metadata), pod), &spec.node_name), Vec::new());
        for (container, is_init) in containers(pod) {
            let statuses = if is_init { &status.init_container_statuses } else { &status.container_statuses };
            let id = statuses
                .iter()
                .find(|status| status.name == container.name)
                .map_or("", |status| &status.container_id);
            let meta = of_pod.clone().container((container, is_init)).with("pod_container_id", id);
            targets.extend(
                container
                    .ports
                    .iter()
                    .map(|port| meta.clone().container_port(port).address(&status.pod_ip, port.port)),
            );
            targets.extend(container.ports.is_empty().then(|| meta.address(&status.pod_ip, None)));
        }
        targets
    }

    pub(super) fn service_targets(&self, Service { metadata, spec, status }: &Service) -> Vec<Meta> {
        let balancer_ips =
            status.load_balancer.ingress.iter().map(|entry| entry.ip.as_str()).filter(|ip| !ip.is_empty());
        let balancer_ips = Some(Vec::from_iter(balancer_ips).join(",")).filter(|ips| !ips.is_empty());
        let meta =
            self.in_namespace_of(metadata).object("service", metadata).with("service_type", &spec.r#type);
        let meta = match spec.r#type.as_str() {
            "ExternalName" => meta.with("service_external_name", &spec.external_name),
            "LoadBalancer" => meta
                .with("service_cluster_ip", &spec.cluster_ip)
                .with("service_loadbalancer_ip", balancer_ips.as_ref().unwrap_or(&spec.load_balancer_ip)),
            _ => meta.with("service_cluster_ip", &spec.cluster_ip),
        };
        let host =
            [&metadata.name, &metadata.namespace].map(|part| part.as_deref().unwrap_or_default()).join(".")
                + ".svc";
        spec.ports
            .iter()
            .map(|port| meta.clone().port("service", "port_number", port).address(&host, port.port))
            .collect()
    }

    pub(super) fn ingress_targets(&self, Ingress { metadata, spec }: &Ingress) -> Vec<Meta> {
        let of_ingress = self
            .in_namespace_of(metadata)
            .object("ingress", metadata)
            .with("ingress_class_name", &spec.ingress_class_name);
        let targets = spec.rules.iter().flat_map(|rule| {
            let wildcard = rule.host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
            let mut secured = spec.tls.iter().flat_map(|tls| &tls.hosts);
            let scheme = if secured.any(|host| *host == rule.host || Some(host) == wildcard.as_ref()) {
                "https"
            } else {
                "http"
            };
            let meta = of_ingress
                .clone()
                .with("ingress_scheme", scheme)
                .with("ingress_host", &rule.host)
                .address(&rule.host, None);
            let paths = rule
                .http
                .as_ref()
                .map_or(vec![""], |http| http.paths.iter().map(|entry| entry.path.as_str()).collect());
            paths
                .into_iter()
                .map(move |path| meta.clone().with("ingress_path", if path.is_empty() { "/" } else { path }))
        });
        targets.collect()
    }
}
