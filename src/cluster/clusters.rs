//! Gathers what components need of Kubernetes while a configuration is built, and then opens it.

use std::any::Any;
use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use indexmap::IndexMap;
use tokio::time::timeout;

use super::objects::Object;
use super::sources::{Sources, WatchId};
use super::store::Projection;
use super::{Access, Cluster, Health, Query, Scope, Store};

/// How long receivers hold early data for the first lists. Senders commonly give up after 10 s.
const HOLD_FOR_FIRST_LIST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Clusters {
    /// If set, it stands in for every API server.
    snapshot: Option<PathBuf>,
    /// The scope of users that name none.
    default_scope: Scope,
    clusters: RefCell<Vec<Rc<Cluster>>>,
    sources: Sources,
    stores: RefCell<IndexMap<WatchId, Arc<dyn Any + Send + Sync>>>,
}

impl Clusters {
    pub fn new(snapshot: Option<PathBuf>, local_node: Option<String>) -> Self {
        Self { snapshot, default_scope: Scope { node: local_node, ..Scope::default() }, ..Self::default() }
    }

    pub fn is_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    pub fn is_unused(&self) -> bool {
        self.clusters.borrow().is_empty() && self.sources.is_empty()
    }

    pub fn local_node(&self) -> Option<&str> {
        self.default_scope.node.as_deref()
    }

    /// A user that does not say how to find the cluster joins one that does.
    pub fn cluster(&self, access: &Access) -> Rc<Cluster> {
        let joins = |a: &Access, b: &Access| *a == Access::default() && b.server.is_none();
        let mut clusters = self.clusters.borrow_mut();
        let is_same = |cluster: &&Rc<Cluster>| {
            let other = cluster.access.borrow();
            *other == *access || joins(&other, access) || joins(access, &other)
        };
        let cluster = clusters
            .iter()
            .find(is_same)
            .cloned()
            .unwrap_or_else(|| clusters.push_mut(Rc::default()).clone());
        if *access != Access::default() {
            cluster.access.replace(access.clone());
        }
        cluster
    }

    /// The first cluster whose signals some component reads.
    pub fn with_signals(&self) -> Option<Rc<Cluster>> {
        self.clusters.borrow().iter().find(|cluster| cluster.has_signals()).cloned()
    }

    /// Whole objects.
    pub fn store<K: Object>(&self, access: &Access, query: Query) -> Arc<Store<K>> {
        let new = || self.store_of(access, query.clone(), |object: &K| Some(object.clone())) as _;
        let store = self
            .stores
            .borrow_mut()
            .entry((access.clone(), K::KIND, query.clone()))
            .or_insert_with(new)
            .clone();
        store.downcast().expect("a kind is read as one type")
    }

    /// What `project` keeps of the objects, which costs no watch of its own.
    pub fn store_of<K: Object>(
        &self,
        access: &Access,
        query: Query,
        project: fn(&K) -> Option<K>,
    ) -> Arc<Store<K>> {
        let store = Arc::<Store<K>>::default();
        self.sources.need(access);
        self.sources.watch(access, K::KIND, query, Arc::new(Projection { store: store.clone(), project }));
        store
    }

    /// Starts to fill the caches, and returns when data may flow.
    pub async fn start(self) -> Result<()> {
        let clusters = self.clusters.take();
        for cluster in &clusters {
            cluster.plan(&self.sources, &self.default_scope, self.is_snapshot())?;
        }
        join_all(clusters.iter().map(|cluster| cluster.start_kubelets())).await;
        if let Some(path) = &self.snapshot {
            return self.sources.load(path);
        }
        let feeds = self.sources.feeds();
        let servers = self.sources.start().await?;
        try_join_all(clusters.iter().map(|cluster| cluster.connect(&servers))).await?;
        // A failure has been logged by its watch, and waiting would not mend it.
        let listed = join_all(feeds.iter().map(|feed| feed.until(|health| *health != Health::Listing)));
        if timeout(HOLD_FOR_FIRST_LIST, listed).await.is_err() {
            tracing::warn!("the cluster is not listed yet; until it is, data passes without its attributes");
        }
        Ok(())
    }
}
