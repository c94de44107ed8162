//! The parts of the cluster cache that discovery reads.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::config::RoleSelector;
use super::{Attach, Role};
use crate::cluster::objects::{
    EndpointSlice, Endpoints, Ingress, Job, Namespace, Node, Object, PodObject, ReplicaSet, Service,
};
use crate::cluster::{Access, Health, Query, Store};
use crate::prometheus::Environment;

/// Of one namespace, or of all. A store that nobody needs stays empty.
#[derive(Default)]
pub struct Stores {
    pub(super) nodes: Sorted<Node>,
    pub(super) namespaces: Sorted<Namespace>,
    pub(super) pods: Sorted<PodObject>,
    pub(super) services: Sorted<Service>,
    pub(super) endpoints: Sorted<Endpoints>,
    pub(super) slices: Sorted<EndpointSlice>,
    pub(super) ingresses: Sorted<Ingress>,
    pub(super) replica_sets: Sorted<ReplicaSet>,
    pub(super) jobs: Sorted<Job>,
}

impl Stores {
    pub(super) fn of_pods(store: Arc<Store<PodObject>>) -> Self {
        Self { pods: Sorted { store, ..Sorted::default() }, ..Self::default() }
    }
}

pub struct Needs<'a> {
    pub environment: &'a Environment<'a>,
    pub access: &'a Access,
    pub roles: &'a [Role],
    pub attach: Attach,
    pub selectors: &'a [RoleSelector],
}

impl Needs<'_> {
    pub fn stores(&self, namespace: Option<&str>) -> Arc<Stores> {
        let in_namespace = Query { namespace: namespace.map(str::to_owned), ..Query::default() };
        let reads = |kind| self.roles.iter().any(|role| role.reads(kind));
        let query = |kind| {
            let selector = self.selectors.iter().find(|selector| selector.role == kind);
            Query {
                label_selector: selector.and_then(|selector| selector.label.clone()),
                field_selector: selector.and_then(|selector| selector.field.clone()),
                ..in_namespace.clone()
            }
        };
        let local_node = self.environment.share.local_node();
        let mut nodes = Query { namespace: None, ..query(Role::Node) };
        nodes.field_selector =
            nodes.field_selector.or(local_node.map(|node| format!("metadata.name={node}")));
        Arc::new(Stores {
            nodes: self.store(reads(Role::Node) || self.attach.node, nodes),
            namespaces: self.store(self.attach.namespace, Query::default()),
            pods: self.store(reads(Role::Pod), query(Role::Pod).on_node(local_node)),
            services: self.store(reads(Role::Service), query(Role::Service)),
            endpoints: self.store(reads(Role::Endpoints), query(Role::Endpoints)),
            slices: self.store(reads(Role::EndpointSlice), query(Role::EndpointSlice)),
            ingresses: self.store(reads(Role::Ingress), query(Role::Ingress)),
            replica_sets: self.store(reads(Role::Pod) && self.attach.deployment, in_namespace.clone()),
            jobs: self.store(reads(Role::Pod) && self.attach.cronjob, in_namespace.clone()),
        })
    }

    fn store<K: Object>(&self, is_read: bool, query: Query) -> Sorted<K> {
        let store =
            if is_read { self.environment.clusters.store(self.access, query) } else { Arc::default() };
        Sorted { store, latest: Mutex::default() }
    }
}

/// A store with its objects in order, so that each of many jobs finds its own namespaces at once.
#[derive(Default)]
pub(super) struct Sorted<K> {
    store: Arc<Store<K>>,
    latest: Mutex<Option<(u64, Objects<K>)>>,
}

type Objects<K> = Arc<[Arc<K>]>;

impl<K: Object> Sorted<K> {
    pub fn each(&self, namespaces: Option<&BTreeSet<String>>, mut visit: impl FnMut(&K)) {
        let all = self.objects();
        let Some(namespaces) = namespaces else { return all.iter().for_each(|object| visit(object)) };
        for wanted in namespaces {
            let place = |object: &Arc<K>| object.meta().namespace.as_deref().unwrap_or_default().cmp(wanted);
            let from_first = &all[all.partition_point(|object| place(object).is_lt())..];
            from_first.iter().take_while(|object| place(object).is_eq()).for_each(|object| visit(object));
        }
    }

    fn objects(&self) -> Objects<K> {
        let (mut latest, version) = (self.latest.lock(), self.store.version());
        latest.take_if(|(seen, _)| *seen != version);
        latest.get_or_insert_with(|| (version, self.store.all().into())).1.clone()
    }
}

/// How far a store of any kind has come.
pub(super) trait Progress {
    fn version(&self) -> u64;
    fn health(&self) -> Health;
}

impl<K> Progress for Sorted<K> {
    fn version(&self) -> u64 {
        self.store.version()
    }

    fn health(&self) -> Health {
        self.store.health()
    }
}

impl<K> Deref for Sorted<K> {
    type Target = Store<K>;

    fn deref(&self) -> &Store<K> {
        &self.store
    }
}
