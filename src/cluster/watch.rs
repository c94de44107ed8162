//! Keeps the cache up to date from an API server.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::Api;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::watch::Sender;

use super::access::Connection;
use super::objects::PodObject;
use super::{Pod, Pods, Scope, Status};
use crate::net;
use crate::throttle::Throttle;

const SWEEP_EVERY: Duration = Duration::from_secs(30);

pub(super) async fn follow_pods(
    connection: Connection,
    scope: Scope,
    pods: Arc<Pods>,
    status: Sender<Status>,
) {
    let Connection { client, server } = connection;
    let api: Api<PodObject> = match &scope.namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::all(client),
    };
    let field_selector = scope.node.as_ref().map(|node| format!("spec.nodeName={node}"));
    let mut events =
        pin!(watcher(api, watcher::Config { field_selector, ..Default::default() }).default_backoff());
    let mut sweeps = tokio::time::interval(SWEEP_EVERY);
    let (mut listed, faults) = (HashSet::new(), Throttle::default());
    let apply = |object: &PodObject| {
        let uid = object.metadata.uid.clone().unwrap_or_default();
        pods.apply(&uid, Pod::new(object));
        uid
    };
    loop {
        let event = tokio::select! {
            Some(event) = events.next() => event,
            _ = sweeps.tick() => {
                pods.forget_long_deleted();
                continue;
            }
        };
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => _ = listed.insert(apply(&object)),
            Ok(Event::InitDone) => {
                let listed = std::mem::take(&mut listed);
                pods.delete_all_but(|uid| listed.contains(uid));
                if status.send_replace(Status::Listed) != Status::Listed {
                    tracing::info!(pods = listed.len(), "listed the pods of {server}");
                }
            }
            Ok(Event::Apply(object)) => _ = apply(&object),
            Ok(Event::Delete(object)) => pods.delete(&apply(&object)),
            // The version that the watch had reached is too old, and it lists again.
            Err(watcher::Error::WatchError(error)) if error.code == 410 => {}
            Err(error) => {
                let cause = format!("cannot watch the pods of {server}: {}", explain(&error, &scope));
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

fn explain(error: &watcher::Error, scope: &Scope) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    let (InitialListFailed(kube::Error::Api(refusal))
    | WatchStartFailed(kube::Error::Api(refusal))
    | WatchError(refusal)) = error
    else {
        return net::explain(error);
    };
    let fix = match (refusal.code, &scope.namespace) {
        (401, _) => "; check the credentials, and `auth_type`",
        (403, Some(_)) => "; bind a Role with `list` and `watch` on `pods`",
        (403, None) => "; bind a ClusterRole with `list` and `watch` on `pods`, or set `filter.namespace`",
        _ => "",
    };
    format!("{}{fix}", refusal.message.trim().replace(char::is_control, " "))
}
