//! One watch on an API server, which keeps all its mirrors up to date.

use std::any::Any;
use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch::Sender;

use super::access::Connection;
use super::objects::Object;
use super::{Query, Status, Store};
use crate::net;
use crate::throttle::Throttle;

const SWEEP_EVERY: Duration = Duration::from_secs(30);

/// Something that is kept in step with the objects of a watch. One task at a time writes to it.
pub(super) trait Mirror<K>: Send + Sync {
    fn apply(&self, object: &K);
    fn delete(&self, object: &K);
    /// After a fresh list: whatever it did not name was deleted while the watch was down.
    fn delete_all_but(&self, uids: &HashSet<String>);
    /// Called now and then, to let go of what has expired.
    fn sweep(&self) {}
}

pub(super) struct Watch<K> {
    pub query: Query,
    /// Also among the mirrors, once someone has asked for whole objects.
    pub store: Option<Arc<Store<K>>>,
    pub mirrors: Vec<Arc<dyn Mirror<K>>>,
}

/// A watch of any kind.
pub(super) trait AnyWatch: Any {
    fn start(self: Box<Self>, connection: Connection, status: Sender<Status>);
    /// Takes an object of a snapshot, if it is one that this watch would see.
    fn offer(&self, kind: &str, object: &serde_json::Value) -> Result<()>;
}

impl<K: Object> AnyWatch for Watch<K> {
    fn start(self: Box<Self>, connection: Connection, status: Sender<Status>) {
        tokio::spawn(self.follow(connection, status));
    }

    fn offer(&self, kind: &str, json: &serde_json::Value) -> Result<()> {
        if kind == K::kind(&()) {
            let metadata = &json["metadata"];
            let mut object =
                K::deserialize(json).with_context(|| format!("the {kind} {}", metadata["name"]))?;
            if self.query.namespace.is_none() || self.query.namespace == object.namespace() {
                self.apply(&mut object);
            }
        }
        Ok(())
    }
}

impl<K: Object> Watch<K> {
    fn apply(&self, object: &mut K) {
        object.meta_mut().managed_fields = None;
        self.mirrors.iter().for_each(|mirror| mirror.apply(object));
    }

    async fn follow(self, Connection { client, server }: Connection, status: Sender<Status>) {
        let Query { namespace, label_selector, field_selector } = self.query.clone();
        let api: Api<K> = match &namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        };
        let config = watcher::Config { label_selector, field_selector, ..Default::default() };
        let mut events = pin!(watcher(api, config).default_backoff());
        let (mut sweeps, kinds) = (tokio::time::interval(SWEEP_EVERY), K::plural(&()));
        let (mut listed, faults) = (HashSet::new(), Throttle::default());
        loop {
            let event = tokio::select! {
                Some(event) = events.next() => event,
                _ = sweeps.tick() => {
                    self.mirrors.iter().for_each(|mirror| mirror.sweep());
                    continue;
                }
            };
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(mut object)) => {
                    self.apply(&mut object);
                    listed.extend(object.uid());
                }
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    self.mirrors.iter().for_each(|mirror| mirror.delete_all_but(&listed));
                    if status.send_replace(Status::Listed) != Status::Listed {
                        tracing::info!(count = listed.len(), "listed the {kinds} of {server}");
                    }
                }
                Ok(Event::Apply(mut object)) => self.apply(&mut object),
                Ok(Event::Delete(object)) => self.mirrors.iter().for_each(|mirror| mirror.delete(&object)),
                // The version that the watch had reached is too old, and it lists again.
                Err(watcher::Error::WatchError(error)) if error.code == 410 => {}
                Err(error) => {
                    let role = if namespace.is_some() { "Role" } else { "ClusterRole" };
                    let grant = format!("bind a {role} with `list` and `watch` on `{kinds}`");
                    let cause = format!("cannot watch the {kinds} of {server}: {}", explain(&error, &grant));
                    if faults.fault() {
                        tracing::warn!("{cause}");
                    }
                    if *status.borrow() != Status::Listed {
                        status.send_replace(Status::Failing(cause));
                    }
                }
            }
        }
    }
}

fn explain(error: &watcher::Error, grant: &str) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    let (InitialListFailed(kube::Error::Api(refusal))
    | WatchStartFailed(kube::Error::Api(refusal))
    | WatchError(refusal)) = error
    else {
        return net::explain(error);
    };
    let message = refusal.message.trim().replace(char::is_control, " ");
    match refusal.code {
        401 => format!("{message}; check the credentials, and `auth_type`"),
        403 => format!("{message}; {grant}"),
        _ => message,
    }
}
