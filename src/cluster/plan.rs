//! Gathers what components need of the cluster while a configuration is built, and then opens it.
//!
//! Users that ask one API server for the same objects share a watch.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::{join_all, try_join_all};
use indexmap::{IndexMap, IndexSet};
use tokio::time::timeout;

use super::api::ApiServer;
use super::fetch::{Fetch, Name};
use super::mirror::{Feed, Health, Mirror};
use super::objects::{Kind, Object, PodObject};
use super::signals::{Kubelet, Signals};
use super::store::Projection;
use super::watch::{Source, Watch};
use super::{Access, Lease, OwnPod, Pod, Pods, Query, Scope, Store, snapshot};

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
    shared: RefCell<IndexMap<(TypeId, String), Arc<dyn Any + Send + Sync>>>,
}

/// The pods of one API server and what is known around them, as wide as their widest user.
#[derive(Default)]
pub struct Cluster {
    pub pods: Arc<Pods>,
    access: RefCell<Access>,
    scope: RefCell<Option<Scope>>,
    signals: RefCell<Option<Arc<Signals>>>,
    counts_gangs: Cell<bool>,
    is_needed: Cell<bool>,
    required_within: Cell<Option<Duration>>,
    own_pod: RefCell<Option<OwnPod>>,
    kubelets: RefCell<Vec<Arc<Kubelet>>>,
    leases: RefCell<Vec<Arc<Lease>>>,
    /// Run at the start, when the way to the API server is settled.
    plans: RefCell<Vec<Plan>>,
}

type Plan = Box<dyn FnOnce(&Planner<'_>)>;

#[derive(Default)]
struct Sources {
    watches: RefCell<IndexMap<(Access, Kind, Query), Box<dyn Source>>>,
    fetches: RefCell<Vec<(Access, Box<dyn Source>)>>,
    /// Where the start fails if there is no cluster. Other users can do without.
    needed: RefCell<IndexSet<Access>>,
}

impl Clusters {
    pub fn new(snapshot: Option<PathBuf>, local_node: Option<String>) -> Self {
        Self { snapshot, default_scope: Scope { node: local_node, ..Scope::default() }, ..Self::default() }
    }

    pub fn is_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    pub fn is_unused(&self) -> bool {
        self.clusters.borrow().is_empty() && self.sources.watches.borrow().is_empty()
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
        self.clusters.borrow().iter().find(|cluster| cluster.signals.borrow().is_some()).cloned()
    }

    /// Makes a value once for each `key`, since a processor is built once for each pipeline.
    pub fn shared<T: Send + Sync + 'static>(&self, key: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let key = (TypeId::of::<T>(), key.to_owned());
        let known = self.shared.borrow().get(&key).cloned();
        let value = known.unwrap_or_else(|| Arc::new(make()));
        self.shared.borrow_mut().insert(key, value.clone());
        value.downcast().expect("the key holds the type")
    }

    /// Whole objects.
    pub fn store<K: Object>(&self, access: &Access, query: Query) -> Arc<Store<K>> {
        let key = format!("{:?}", (self.sources.number_of(access), &query));
        Arc::clone(&*self.shared(&key, || self.store_of(access, query, |object: &K| Some(object.clone()))))
    }

    /// What `project` keeps of the objects, which costs no watch of its own.
    pub fn store_of<K: Object>(
        &self,
        access: &Access,
        query: Query,
        project: fn(&K) -> Option<K>,
    ) -> Arc<Store<K>> {
        let store = Arc::<Store<K>>::default();
        self.sources.number_of(access);
        self.sources.watch(access, K::KIND, query, Arc::new(Projection { store: store.clone(), project }));
        store
    }

    /// Starts to fill the caches, and returns when data may flow.
    pub async fn start(self) -> Result<()> {
        let clusters = self.clusters.take();
        for cluster in &clusters {
            cluster.plan(&self)?;
        }
        join_all(clusters.iter().flat_map(|cluster| cluster.kubelets.take()).map(Kubelet::start)).await;
        let Sources { watches, fetches, needed } = self.sources;
        let watches = watches.into_inner().into_iter().map(|((access, ..), watch)| (access, watch));
        let sources: Vec<_> = watches.chain(fetches.into_inner()).collect();
        if let Some(path) = self.snapshot.filter(|_| !sources.is_empty()) {
            return snapshot::load(&path, &Vec::from_iter(sources.into_iter().map(|(_, source)| source)));
        }

        let (needed, mut servers, mut feeds) = (needed.into_inner(), IndexMap::new(), Vec::new());
        for (access, source) in sources {
            if !servers.contains_key(&access) {
                let server = match ApiServer::connect(&access).await {
                    Err(error) if needed.contains(&access) => return Err(error),
                    Err(error) => Err(error.to_string())
                        .inspect_err(|cause| tracing::warn!("{cause}; going on without it")),
                    Ok(server) => Ok(Arc::new(server)),
                };
                servers.insert(access.clone(), server);
            }
            feeds.extend(source.feeds());
            match &servers[&access] {
                Ok(server) => source.start(server.clone()),
                Err(cause) => {
                    source.feeds().iter().for_each(|feed| feed.report(&Health::Failing(cause.clone())))
                }
            }
        }
        for cluster in &clusters {
            if let Ok(server) = &servers[&*cluster.access.borrow()] {
                cluster.leases.borrow().iter().for_each(|lease| lease.connect(server.clone()));
            }
        }
        try_join_all(clusters.iter().map(|cluster| cluster.required_list())).await?;
        // A failure has been logged by its watch, and waiting would not mend it.
        let listed = join_all(feeds.iter().map(|feed| feed.until(|health| *health != Health::Listing)));
        if timeout(HOLD_FOR_FIRST_LIST, listed).await.is_err() {
            tracing::warn!("the cluster is not listed yet; until it is, data passes without its attributes");
        }
        Ok(())
    }
}

impl Sources {
    /// Marks the API server as needed, and tells it from the others.
    fn number_of(&self, access: &Access) -> usize {
        self.needed.borrow_mut().insert_full(access.clone()).0
    }

    fn watch<K: Object>(&self, access: &Access, kind: Kind, query: Query, mirror: Arc<dyn Mirror<K>>) {
        let mut watches = self.watches.borrow_mut();
        let new =
            || Box::new(Watch::<K> { kind, query: query.clone(), mirrors: Vec::new() }) as Box<dyn Source>;
        let watch: &mut dyn Any =
            watches.entry((access.clone(), kind, query.clone())).or_insert_with(new).as_mut();
        watch.downcast_mut::<Watch<K>>().expect("a kind is read as one type").mirrors.push(mirror);
    }
}

impl Cluster {
    /// Widens the cache to take in `scope`. Users that call this decide its width for those that do not.
    pub fn look_at(&self, scope: &Scope) {
        self.scope.borrow_mut().get_or_insert_with(|| scope.clone()).widen(scope);
    }

    /// Fails the start if there is no cluster, or if its pods are not listed `within` that time.
    pub fn insist(&self, within: Option<Duration>) {
        self.is_needed.set(true);
        self.required_within.set(self.required_within.get().max(within));
    }

    /// Knows this process's pod from the start, with or without an API server.
    pub fn assume(&self, own_pod: OwnPod) {
        self.own_pod.replace(Some(own_pod));
    }

    pub fn signals(&self) -> Arc<Signals> {
        self.signals.borrow_mut().get_or_insert_with(|| Arc::new(Signals::new(self.pods.clone()))).clone()
    }

    /// The signals, with the objects behind every kind of gang if the cache is wide enough to count members.
    pub fn signals_with_gangs(&self) -> Arc<Signals> {
        self.counts_gangs.set(true);
        self.signals()
    }

    pub fn kubelet(&self, socket: Option<PathBuf>) -> Arc<Kubelet> {
        let mut kubelets = self.kubelets.borrow_mut();
        let known = kubelets.iter().find(|kubelet| kubelet.socket == socket).cloned();
        known.unwrap_or_else(|| kubelets.push_mut(Arc::new(Kubelet::new(socket))).clone())
    }

    pub fn lease(&self, lease: Lease) -> Arc<Lease> {
        self.leases.borrow_mut().push_mut(Arc::new(lease)).clone()
    }

    /// What `project` makes of the objects that `query` selects.
    pub fn watch<K: Object, V: PartialEq + Send + Sync + 'static>(
        &self,
        query: Query,
        project: impl Fn(&K) -> Option<V> + Send + Sync + 'static,
    ) -> Arc<Store<V>> {
        let store = Arc::<Store<V>>::default();
        let filled = store.clone();
        self.plans
            .borrow_mut()
            .push(Box::new(move |planner| planner.watch(K::KIND, query, &filled, project)));
        store
    }

    /// What `project` makes of at least the objects that pods refer to, by `names`.
    pub fn follow<K: Object, V: PartialEq + Send + Sync + 'static>(
        &self,
        names: impl Fn(&Pod) -> Vec<Name> + Send + Sync + 'static,
        project: impl Fn(&K) -> Option<V> + Send + Sync + 'static,
    ) -> Arc<Store<V>> {
        let store = Arc::<Store<V>>::default();
        let filled = store.clone();
        self.plans
            .borrow_mut()
            .push(Box::new(move |planner| planner.follow(K::KIND, names, &filled, project)));
        store
    }

    fn plan(&self, clusters: &Clusters) -> Result<()> {
        let (access, scope) =
            (self.access.borrow(), self.scope.take().unwrap_or_else(|| clusters.default_scope.clone()));
        if self.is_needed.get() {
            clusters.sources.number_of(&access);
        }
        if let Some(own_pod) = self.own_pod.take() {
            self.pods.apply(&own_pod.object()?);
        }
        clusters.sources.watch::<PodObject>(&access, PodObject::KIND, scope.pods(), self.pods.clone());
        let planner = Planner { clusters, access: &access, pods: &self.pods, scope: &scope };
        self.plans.take().into_iter().for_each(|plan| plan(&planner));
        if let Some(signals) = &*self.signals.borrow() {
            signals.plan(&planner, self.counts_gangs.get());
        }
        Ok(())
    }

    async fn required_list(&self) -> Result<()> {
        let Some(limit) = self.required_within.get() else { return Ok(()) };
        _ = timeout(limit, self.pods.feed().until(|health| *health == Health::Current)).await;
        match self.pods.health() {
            Health::Current => Ok(()),
            Health::Failing(cause) => bail!("`wait_for_metadata` gave up after {limit:?}: {cause}"),
            _ => bail!("the pods were not listed in {limit:?}; raise `wait_for_metadata_timeout`"),
        }
    }
}

/// Connects stores to one API server, once its scope is settled.
pub(super) struct Planner<'a> {
    clusters: &'a Clusters,
    access: &'a Access,
    pods: &'a Arc<Pods>,
    pub scope: &'a Scope,
}

impl Planner<'_> {
    pub fn watch<K: Object, V: PartialEq + Send + Sync + 'static>(
        &self,
        kind: Kind,
        query: Query,
        store: &Arc<Store<V>>,
        project: impl Fn(&K) -> Option<V> + Send + Sync + 'static,
    ) {
        self.clusters.sources.watch(
            self.access,
            kind,
            query,
            Arc::new(Projection { store: store.clone(), project }),
        );
    }

    pub fn follow<K: Object, V: PartialEq + Send + Sync + 'static>(
        &self,
        kind: Kind,
        names: impl Fn(&Pod) -> Vec<Name> + Send + Sync + 'static,
        store: &Arc<Store<V>>,
        project: impl Fn(&K) -> Option<V> + Send + Sync + 'static,
    ) {
        if !self.scope.is_local() || self.clusters.is_snapshot() {
            let query = match kind.name {
                "Namespace" => Query::named(self.scope.namespace.as_deref()),
                _ => Query { namespace: self.scope.namespace.clone(), ..Query::default() },
            };
            return self.watch(kind, query, store, project);
        }
        let (pods, after): (_, Feed) = (self.pods.clone(), self.pods.feed().clone());
        let wanted = Box::new(move || pods.all().iter().flat_map(|pod| names(pod)).collect());
        let fetch =
            Fetch { kind, mirror: Arc::new(Projection { store: store.clone(), project }), wanted, after };
        self.clusters.sources.fetches.borrow_mut().push((self.access.clone(), Box::new(fetch)));
    }
}
