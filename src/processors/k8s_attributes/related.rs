//! Attributes from the objects around a pod. A kind is read only if something of it is wanted.

use std::sync::Arc;

use kube::api::ObjectMeta;

use super::extract::{Extraction, Field};
use super::tags::Carrier;
use crate::cluster::names::{NAMESPACE, NODE_NAME, NODE_UID, SYSTEM_NAMESPACE};
use crate::cluster::objects::{
    CronJob, DaemonSet, Deployment, Job, Namespace, Node, Object, ReplicaSet, StatefulSet,
};
use crate::cluster::{Cluster, Pod, Query, Scope, Store, Workload, owners};
use crate::otlp::{Attributes, Resource};

pub struct Related(Vec<(Link, Arc<Store<Attributes>>)>);

/// How a resource leads to the object.
#[derive(Clone, Copy)]
enum Link {
    Cluster,
    Node,
    Namespace,
    Owner(Workload),
}

impl Related {
    pub fn plan(extraction: &Arc<Extraction>, cluster: &Cluster, scope: &Scope) -> Self {
        let mut planner = Planner { extraction, cluster, related: Vec::new() };
        if extraction.has(Field::ClusterUid) {
            let project = projection::<Namespace>(extraction, None, Field::ClusterUid.key());
            planner
                .related
                .push((Link::Cluster, cluster.watch(Query::named(Some(SYSTEM_NAMESPACE)), project)));
        }
        if extraction.has(Field::NodeUid) || extraction.tags.reads(Carrier::Node) {
            let project = projection::<Node>(extraction, Some(Carrier::Node), NODE_UID);
            planner.related.push((Link::Node, cluster.watch(Query::named(scope.node.as_deref()), project)));
        }
        let asks_for_deployment = extraction.has(Field::DeploymentUid)
            || (extraction.has(Field::DeploymentName) && !extraction.derives_deployment);
        planner.follow::<Namespace>(Link::Namespace, Carrier::Namespace, false);
        planner.follow::<ReplicaSet>(
            Link::Owner(Workload::ReplicaSet),
            Carrier::ReplicaSet,
            asks_for_deployment,
        );
        planner.follow::<Job>(Link::Owner(Workload::Job), Carrier::Job, extraction.has(Field::CronJobUid));
        planner.follow::<Deployment>(Link::Owner(Workload::Deployment), Carrier::Deployment, false);
        planner.follow::<StatefulSet>(Link::Owner(Workload::StatefulSet), Carrier::StatefulSet, false);
        planner.follow::<DaemonSet>(Link::Owner(Workload::DaemonSet), Carrier::DaemonSet, false);
        planner.follow::<CronJob>(Link::Owner(Workload::CronJob), Carrier::CronJob, false);
        Self(planner.related)
    }

    /// A resource with no known pod may still name a node or a namespace.
    pub fn enrich(&self, resource: &mut Resource, pod: Option<&Pod>) {
        for (link, store) in &self.0 {
            let name = match (pod, link) {
                (Some(pod), _) => link.from(pod),
                (None, Link::Cluster) => Some(("", SYSTEM_NAMESPACE)),
                (None, Link::Node) => resource.text(NODE_NAME).map(|name| ("", name)),
                (None, Link::Namespace) => resource.text(NAMESPACE).map(|name| ("", name)),
                (None, Link::Owner(_)) => None,
            };
            if let Some(attributes) = name.and_then(|(namespace, name)| store.get(namespace, name)) {
                attributes.iter().for_each(|attribute| resource.fill(&attribute));
            }
        }
    }
}

impl Link {
    /// The object's namespace and name.
    fn from(self, pod: &Pod) -> Option<(&str, &str)> {
        match self {
            Self::Cluster => Some(("", SYSTEM_NAMESPACE)),
            Self::Node => Some(("", &pod.node)),
            Self::Namespace => Some(("", &pod.namespace)),
            Self::Owner(kind) => Some((&pod.namespace, pod.workload(kind)?)),
        }
    }
}

struct Planner<'a> {
    extraction: &'a Arc<Extraction>,
    cluster: &'a Cluster,
    related: Vec<(Link, Arc<Store<Attributes>>)>,
}

impl Planner<'_> {
    fn follow<K: Object>(&mut self, link: Link, carrier: Carrier, wants_its_owner: bool) {
        if wants_its_owner || self.extraction.tags.reads(carrier) {
            let names = move |pod: &Pod| {
                Vec::from_iter(
                    link.from(pod).map(|(namespace, name)| (namespace.to_owned(), name.to_owned())),
                )
            };
            self.related.push((
                link,
                self.cluster.follow(names, projection::<K>(self.extraction, Some(carrier), "")),
            ));
        }
    }
}

/// What is wanted of an object: its UID under `uid_key`, its owner, and its labels and annotations.
fn projection<K: Object>(
    extraction: &Arc<Extraction>,
    carrier: Option<Carrier>,
    uid_key: &'static str,
) -> impl Fn(&K) -> Option<Attributes> + use<K> {
    let extraction = extraction.clone();
    move |object| {
        let metadata: &ObjectMeta = object.meta();
        let of_owners = owners(metadata)
            .into_iter()
            .flat_map(|(kind, name, uid)| [(kind.name_key(), name), (kind.uid_key(), uid)]);
        let fields = of_owners.chain(metadata.uid.as_deref().map(|uid| (uid_key, uid)));
        let tags = carrier.into_iter().flat_map(|carrier| extraction.tags.of(carrier, metadata));
        Some(fields.filter_map(|(key, value)| extraction.text(key, value)).chain(tags).collect())
    }
}
