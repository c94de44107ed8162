//! `kubernetes_sd_configs`, on the shared cluster cache.

mod endpoints;
mod meta;
mod roles;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::Discovery;
use crate::cluster::objects::{
    EndpointSlice, Endpoints, Ingress, Namespace, Node, Object, PodObject, Service,
};
use crate::cluster::{Access, Query, Store};
use crate::config::Section;
use crate::prometheus::{Environment, Labels};

const OWN_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    Node,
    Pod,
    Service,
    Endpoints,
    EndpointSlice,
    Ingress,
}

impl Role {
    /// Whether discovery in this role watches objects of `kind`, besides for attached metadata.
    fn reads(self, kind: Self) -> bool {
        self == kind
            || (matches!(self, Self::Endpoints | Self::EndpointSlice)
                && matches!(kind, Self::Pod | Self::Service))
    }
}

#[derive(Deserialize)]
struct Config {
    role: Role,
    kubeconfig_file: Option<PathBuf>,
    #[serde(default)]
    namespaces: Namespaces,
    #[serde(default)]
    selectors: Vec<Selector>,
    #[serde(default)]
    attach_metadata: Attach,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Namespaces {
    names: Vec<String>,
    own_namespace: bool,
}

#[derive(Deserialize)]
struct Selector {
    role: Role,
    label: Option<String>,
    field: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Attach {
    node: bool,
    namespace: bool,
}

/// One role in one namespace, or in all. A store that the role does not read stays empty.
struct Kubernetes {
    role: Role,
    attach: Attach,
    nodes: Arc<Store<Node>>,
    namespaces: Arc<Store<Namespace>>,
    pods: Arc<Store<PodObject>>,
    services: Arc<Store<Service>>,
    endpoints: Arc<Store<Endpoints>>,
    slices: Arc<Store<EndpointSlice>>,
    ingresses: Arc<Store<Ingress>>,
}

pub fn read(at: &Section<'_>, folder: &Path, environment: &Environment<'_>) -> Vec<Arc<dyn Discovery>> {
    if at.child("api_server").is_set() {
        at.child("api_server").error(
            "this is not supported",
            "remove it to use the pod's own cluster, or set `kubeconfig_file`",
        );
    }
    for setting in ["follow_redirects", "enable_http2"].map(|key| at.child(key)) {
        if setting.read().flatten() == Some(false) {
            setting.warning("this has no effect on the API server's client", "remove it");
        }
    }
    let Some(mut config) = at.read::<Config>() else { return Vec::new() };
    for (selector, at) in config.selectors.iter().zip(at.child("selectors").items()) {
        if environment.clusters.is_snapshot() {
            at.error("a snapshot cannot be asked with selectors", "use `keep` rules in `relabel_configs`");
        } else if !(config.role.reads(selector.role)
            || (selector.role == Role::Node && config.attach_metadata.node))
        {
            at.child("role").error("this discovery does not watch objects of that role", "name its own role");
        }
    }
    if config.namespaces.own_namespace {
        match std::fs::read_to_string(OWN_NAMESPACE) {
            Ok(name) => config.namespaces.names.push(name.trim().to_owned()),
            Err(_) => {
                at.child("namespaces")
                    .child("own_namespace")
                    .warning("outside a pod there is no own namespace", "");
                if config.namespaces.names.is_empty() {
                    return Vec::new();
                }
            }
        }
    }
    let access = Access {
        kubeconfig: config.kubeconfig_file.as_ref().map(|path| folder.join(path)),
        ..Access::default()
    };
    let is_everywhere = config.namespaces.names.is_empty() || config.role == Role::Node;
    let namespaces =
        if is_everywhere { vec![None] } else { config.namespaces.names.iter().map(Some).collect() };
    let discovery = |namespace| {
        Arc::new(Planner { config: &config, access: &access, namespace, environment }.discovery()) as _
    };
    namespaces.into_iter().map(discovery).collect()
}

struct Planner<'a> {
    config: &'a Config,
    access: &'a Access,
    namespace: Option<&'a String>,
    environment: &'a Environment<'a>,
}

impl Planner<'_> {
    fn discovery(&self) -> Kubernetes {
        let Config { role, attach_metadata: attach, .. } = *self.config;
        let node_query = Query { namespace: None, ..self.query(Role::Node) };
        let pod_query = self.query(Role::Pod).on_node(self.environment.share.local_node());
        Kubernetes {
            role,
            attach,
            nodes: self.store(role == Role::Node || attach.node, node_query),
            namespaces: self.store(attach.namespace, Query::default()),
            pods: self.store(role.reads(Role::Pod), pod_query),
            services: self.store(role.reads(Role::Service), self.query(Role::Service)),
            endpoints: self.store(role == Role::Endpoints, self.query(role)),
            slices: self.store(role == Role::EndpointSlice, self.query(role)),
            ingresses: self.store(role == Role::Ingress, self.query(role)),
        }
    }

    fn query(&self, kind: Role) -> Query {
        let selector = self.config.selectors.iter().find(|selector| selector.role == kind);
        Query {
            namespace: self.namespace.cloned(),
            label_selector: selector.and_then(|selector| selector.label.clone()),
            field_selector: selector.and_then(|selector| selector.field.clone()),
        }
    }

    fn store<K: Object>(&self, is_read: bool, query: Query) -> Arc<Store<K>> {
        if is_read { self.environment.clusters.store(self.access, query) } else { Arc::default() }
    }
}

impl Discovery for Kubernetes {
    fn visit(&self, visit: &mut dyn FnMut(Labels<'static>)) {
        let visit = &mut |target: meta::Meta| visit(target.0);
        match self.role {
            Role::Node => self.nodes.all().iter().filter_map(|node| roles::node_target(node)).for_each(visit),
            Role::Pod => self.pods.all().iter().flat_map(|pod| self.pod_targets(pod)).for_each(visit),
            Role::Service => {
                self.services.all().iter().flat_map(|service| self.service_targets(service)).for_each(visit)
            }
            Role::Endpoints => {
                self.endpoints.all().iter().flat_map(|object| self.endpoints_targets(object)).for_each(visit)
            }
            Role::EndpointSlice => {
                self.slices.all().iter().flat_map(|slice| self.slice_targets(slice)).for_each(visit)
            }
            Role::Ingress => {
                self.ingresses.all().iter().flat_map(|ingress| self.ingress_targets(ingress)).for_each(visit)
            }
        }
    }

    fn version(&self) -> u64 {
        let namespaced =
            self.pods.version() + self.services.version() + self.endpoints.version() + self.slices.version();
        namespaced + self.ingresses.version() + self.nodes.version() + self.namespaces.version()
    }
}
