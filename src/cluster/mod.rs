//! What Otolith knows of a Kubernetes cluster: one cache for each API server, shared by all users.

mod access;
pub mod objects;
mod pod;
mod pods;
mod snapshot;
mod store;
mod watch;

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use tokio::sync::watch as status;
use tokio::time::timeout;

use self::objects::{Object, PodObject};
use self::watch::{AnyWatch, Watch};

pub use access::{Access, AuthType};
pub use pod::{Pod, PodField};
pub use pods::Pods;
pub use store::Store;

/// How long receivers hold early data for the first list. Senders commonly give up after 10 s.
const HOLD_FOR_FIRST_LIST: Duration = Duration::from_secs(5);

/// The part of a cluster that a user of the cache looks at; `None` is all of it.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub node: Option<String>,
    pub namespace: Option<String>,
}

impl Scope {
    pub fn contains(&self, pod: &Pod) -> bool {
        let fits = |wanted: &Option<String>, field| wanted.is_none() || pod.text(field) == wanted.as_deref();
        fits(&self.node, PodField::NodeName) && fits(&self.namespace, PodField::Namespace)
    }

    fn widen(&mut self, other: &Self) {
        self.node.take_if(|node| other.node.as_ref() != Some(node));
        self.namespace.take_if(|namespace| other.namespace.as_ref() != Some(namespace));
    }
}

/// Which objects of a kind to watch; `None` is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    pub namespace: Option<String>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
}

impl Query {
    /// Narrows a query for pods to those of a node, if one is given.
    pub fn on_node(self, node: Option<&str>) -> Self {
        let selectors =
            self.field_selector.into_iter().chain(node.map(|node| format!("spec.nodeName={node}")));
        Self { field_selector: selectors.reduce(|first, second| format!("{first},{second}")), ..self }
    }
}

/// Gathers what components need while a configuration is built. Nothing is opened until `start`.
/// Users that ask one API server for the same objects share a watch.
#[derive(Default)]
pub struct Clusters {
    /// If set, it stands in for every API server.
    snapshot: Option<PathBuf>,
    indexes: RefCell<IndexMap<Access, Index>>,
    watches: RefCell<IndexMap<(Access, TypeId, Query), Planned>>,
}

/// The pods of one API server for enrichment, as wide as their widest user.
struct Index {
    pods: Arc<Pods>,
    scope: Scope,
    required_within: Option<Duration>,
}

struct Planned {
    watch: Box<dyn AnyWatch>,
    required_within: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
enum Status {
    Listing,
    Failing(String),
    Listed,
}

impl Clusters {
    pub fn new(snapshot: Option<PathBuf>) -> Self {
        Self { snapshot, ..Self::default() }
    }

    pub fn is_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    pub fn is_unused(&self) -> bool {
        self.indexes.borrow().is_empty() && self.watches.borrow().is_empty()
    }

    /// With `required_within`, the start fails unless the pods have been listed by then.
    pub fn pods(&self, access: &Access, scope: &Scope, required_within: Option<Duration>) -> Arc<Pods> {
        let mut indexes = self.indexes.borrow_mut();
        let new = || Index { pods: Arc::default(), scope: scope.clone(), required_within };
        let index = indexes.entry(access.clone()).or_insert_with(new);
        index.scope.widen(scope);
        index.required_within = index.required_within.max(required_within);
        index.pods.clone()
    }

    pub fn store<K: Object>(&self, access: &Access, query: Query) -> Arc<Store<K>> {
        self.plan(access, query, None, |Watch { store, mirrors, .. }| {
            let new = || {
                let store = Arc::<Store<K>>::default();
                mirrors.push(store.clone());
                store
            };
            store.get_or_insert_with(new).clone()
        })
    }

    fn plan<K: Object, R>(
        &self,
        access: &Access,
        query: Query,
        required_within: Option<Duration>,
        join: impl FnOnce(&mut Watch<K>) -> R,
    ) -> R {
        let mut watches = self.watches.borrow_mut();
        let planned =
            watches.entry((access.clone(), TypeId::of::<K>(), query.clone())).or_insert_with(|| Planned {
                watch: Box::new(Watch::<K> { query, store: None, mirrors: Vec::new() }),
                required_within,
            });
        planned.required_within = planned.required_within.max(required_within);
        join((planned.watch.as_mut() as &mut dyn Any).downcast_mut().expect("the key holds the type"))
    }

    /// Starts to fill the caches, and returns when data may flow.
    pub async fn start(self) -> Result<()> {
        for (access, Index { pods, scope, required_within }) in self.indexes.take() {
            let query =
                Query { namespace: scope.namespace, ..Query::default() }.on_node(scope.node.as_deref());
            self.plan::<PodObject, _>(&access, query, required_within, |watch| watch.mirrors.push(pods));
        }
        let watches = self.watches.into_inner();
        if let Some(path) = self.snapshot.filter(|_| !watches.is_empty()) {
            return snapshot::load(
                &path,
                &Vec::from_iter(watches.into_values().map(|planned| planned.watch)),
            );
        }
        let (mut connections, mut first_lists) = (IndexMap::new(), Vec::new());
        for ((access, ..), Planned { watch, required_within }) in watches {
            if !connections.contains_key(&access) {
                connections.insert(access.clone(), access.connect().await?);
            }
            let (report, status) = status::channel(Status::Listing);
            watch.start(connections[&access].clone(), report);
            first_lists.push(first_list(status, required_within));
        }
        futures_util::future::try_join_all(first_lists).await?;
        Ok(())
    }
}

async fn first_list(mut status: status::Receiver<Status>, required_within: Option<Duration>) -> Result<()> {
    let Some(limit) = required_within else {
        // A failure has been logged by the watch, and waiting would not mend it.
        if timeout(HOLD_FOR_FIRST_LIST, status.wait_for(|status| *status != Status::Listing)).await.is_err() {
            tracing::warn!("the cluster is not listed yet; until it is, data passes without its attributes");
        }
        return Ok(());
    };
    _ = timeout(limit, status.wait_for(|status| *status == Status::Listed)).await;
    match &*status.borrow() {
        Status::Listed => Ok(()),
        Status::Failing(cause) => Err(anyhow!("`wait_for_metadata` gave up after {limit:?}: {cause}")),
        Status::Listing => {
            Err(anyhow!("the pods were not listed in {limit:?}; raise `wait_for_metadata_timeout`"))
        }
    }
}
