//! Targets from Kubernetes objects, on the shared cluster cache.

mod api_server;
mod config;
mod endpoints;
pub mod gpu_exporters;
mod meta;
mod roles;
mod stores;

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use self::stores::Progress;
use super::Discovery;
use crate::cluster::Health;
use crate::prometheus::Labels;

pub use config::read;
pub use stores::{Needs, Stores};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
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

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Attach {
    pub node: bool,
    pub namespace: bool,
    pub deployment: bool,
    pub job: bool,
    pub cronjob: bool,
}

/// What one job wants of stores that it may share with many.
#[derive(Clone, PartialEq)]
pub struct Selection {
    pub role: Role,
    pub attach: Attach,
    /// `None` is all of them.
    pub namespaces: Option<BTreeSet<String>>,
    /// For the labels of a pod or, in the roles of endpoints, those of their Service.
    pub labels: Selector,
}

impl Selection {
    fn matches(&self, object: Option<&ObjectMeta>) -> bool {
        self.labels.matches(object.and_then(|object| object.labels.as_ref()).unwrap_or(&Default::default()))
    }
}

pub struct Kubernetes {
    pub selection: Selection,
    pub stores: Arc<Stores>,
}

impl Discovery for Kubernetes {
    fn visit(&self, visit: &mut dyn FnMut(Labels<'static>)) {
        // Endpoints without their pods, say, would be scraped under labels that they then lose.
        if !self.has_answered() {
            return;
        }
        let (stores, namespaces) = (&self.stores, self.selection.namespaces.as_ref());
        let mut visit = |targets: Vec<meta::Meta>| targets.into_iter().for_each(|target| visit(target.0));
        match self.selection.role {
            Role::Node => stores.nodes.each(None, |node| visit(Vec::from_iter(roles::node_target(node)))),
            Role::Pod => stores.pods.each(namespaces, |pod| visit(self.pod_targets(pod))),
            Role::Service => stores.services.each(namespaces, |service| visit(self.service_targets(service))),
            Role::Endpoints => {
                stores.endpoints.each(namespaces, |object| visit(self.endpoints_targets(object)))
            }
            Role::EndpointSlice => stores.slices.each(namespaces, |slice| visit(self.slice_targets(slice))),
            Role::Ingress => {
                stores.ingresses.each(namespaces, |ingress| visit(self.ingress_targets(ingress)))
            }
        }
    }

    fn version(&self) -> u64 {
        self.stores_read().map(|store| store.version()).sum()
    }

    fn has_answered(&self) -> bool {
        self.stores_read().all(|store| store.health() != Health::Listing)
    }

    fn faults(&self) -> Vec<String> {
        self.stores_read().filter_map(|store| store.health().doubt()).collect()
    }
}

impl Kubernetes {
    fn stores_read(&self) -> impl Iterator<Item = &dyn Progress> {
        let (Selection { role, attach, .. }, stores) = (&self.selection, &self.stores);
        let all: [(bool, &dyn Progress); 9] = [
            (*role == Role::Node || attach.node, &stores.nodes),
            (role.reads(Role::Pod), &stores.pods),
            (role.reads(Role::Service), &stores.services),
            (*role == Role::Endpoints, &stores.endpoints),
            (*role == Role::EndpointSlice, &stores.slices),
            (*role == Role::Ingress, &stores.ingresses),
            (attach.namespace, &stores.namespaces),
            (role.reads(Role::Pod) && attach.deployment, &stores.replica_sets),
            (role.reads(Role::Pod) && attach.cronjob, &stores.jobs),
        ];
        all.into_iter().filter_map(|(is_read, store)| is_read.then_some(store))
    }
}
