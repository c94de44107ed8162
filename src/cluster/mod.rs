//! What Otolith knows of a Kubernetes cluster: one cache for each API server, shared by all users.

mod access;
mod objects;
mod pod;
mod pods;
mod snapshot;
mod watch;

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use tokio::sync::watch as status;
use tokio::time::timeout;

pub use access::{Access, AuthType};
pub use pod::{Pod, PodField};
pub use pods::Pods;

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

/// Gathers what components need while a configuration is built. Nothing is opened until `start`.
#[derive(Default)]
pub struct Clusters {
    /// If set, it stands in for every API server.
    snapshot: Option<PathBuf>,
    wanted: RefCell<IndexMap<Access, Wanted>>,
}

struct Wanted {
    pods: Arc<Pods>,
    scope: Scope,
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
        Self { snapshot, wanted: RefCell::default() }
    }

    pub fn is_unused(&self) -> bool {
        self.wanted.borrow().is_empty()
    }

    /// With `required_within`, the start fails unless the pods have been listed by then.
    pub fn pods(&self, access: Access, scope: &Scope, required_within: Option<Duration>) -> Arc<Pods> {
        let access = if self.snapshot.is_some() { Access::default() } else { access };
        let mut wanted = self.wanted.borrow_mut();
        let wanted = wanted.entry(access).or_insert_with(|| Wanted {
            pods: Arc::default(),
            scope: scope.clone(),
            required_within,
        });
        wanted.scope.widen(scope);
        wanted.required_within = wanted.required_within.max(required_within);
        wanted.pods.clone()
    }

    /// Starts to fill the caches, and returns when data may flow.
    pub async fn start(self) -> Result<()> {
        let mut first_lists = Vec::new();
        for (access, Wanted { pods, scope, required_within }) in self.wanted.into_inner() {
            if let Some(path) = &self.snapshot {
                snapshot::load(path, &pods)?;
                continue;
            }
            let (report, status) = status::channel(Status::Listing);
            tokio::spawn(watch::follow_pods(access.connect().await?, scope, pods, report));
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
            tracing::warn!(
                "the pods are not listed yet, so data passes without their attributes until they are"
            );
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
