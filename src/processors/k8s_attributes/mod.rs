//! Adds to each resource the attributes of its pod. What the sender has set is never overwritten.

mod association;
mod extract;
mod filter;
mod related;
mod tags;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;

use self::association::{Association, names_another_pod};
use self::extract::{Extraction, Field};
use self::filter::Filter;
use self::related::Related;
use crate::cluster::names::{CONTAINER_ID, CONTAINER_NAME, POD_IP};
use crate::cluster::{Access, Description, OwnPod, Pod, Pods, Scope};
use crate::config::{Duration, Section};
use crate::otlp::made::Value;
use crate::otlp::{Attribute, Batch, Group, Resource};
use crate::pipeline::{Context, Counter, Processor, Stage, Unprocessable};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    passthrough: bool,
    sidecar: Option<bool>,
    downward_api_path: Option<PathBuf>,
    wait_for_metadata: bool,
    wait_for_metadata_timeout: Option<Duration>,
    pod_delete_grace_period: Option<Duration>,
}

pub fn build(cx: &Context<'_>) -> Option<Stage> {
    let (config, access) = (cx.config.read::<Config>(), read_access(&cx.config));
    let extraction = Extraction::read(&cx.config.child("extract"));
    let association = Association::read(&cx.config.child("pod_association"), &extraction.keys());
    let (mut scope, filter) = Filter::read(&cx.config, cx.clusters.local_node());
    let (config, access) = (config?, access?);
    warn_of_idle_settings(&cx.config, &config);
    if config.passthrough {
        return Some(Stage::process(Passthrough));
    }

    let own_pod =
        OwnPod::from_environment(config.downward_api_path).filter(|_| config.sidecar != Some(false));
    let help = "set K8S_POD_NAME and K8S_NAMESPACE_NAME from `metadata.name` and `metadata.namespace` in the pod's `env`";
    match &own_pod {
        Some(own_pod) if config.sidecar == Some(true) => scope = own_pod.scope(),
        None if config.sidecar == Some(true) => {
            cx.config.child("sidecar").error("this process does not know its pod", help)
        }
        None => cx.config.child("downward_api_path").no_effect("this process does not know its pod", help),
        _ => {}
    }
    let help = "Resources for which no pod was found.";
    // Each pipeline builds its processors anew, and pods should be described only once.
    let built = cx.config.shared::<OnceLock<Arc<Enricher>>>();
    let enricher = built.get_or_init(|| {
        let cluster = cx.clusters.cluster(&access);
        cluster.look_at(&scope);
        cluster.pods.keep_deleted_for(config.pod_delete_grace_period.map(|period| period.0));
        if association.finds_by_container() {
            cluster.pods.index_containers();
        }
        own_pod.iter().for_each(|own_pod| cluster.assume(own_pod.clone()));
        if config.wait_for_metadata || own_pod.is_none() {
            let timeout = config.wait_for_metadata_timeout.unwrap_or(Duration::secs(10));
            cluster.insist(config.wait_for_metadata.then_some(timeout.0));
        }
        let extraction = Arc::new(extraction);
        let describer = extraction.clone();
        Arc::new(Enricher {
            description: cluster
                .pods
                .describe(move |pod| filter.admits(pod).then(|| describer.describe(pod))),
            related: Related::plan(&extraction, &cluster, &scope),
            pods: cluster.pods.clone(),
            unmatched: cx.meter.counter(
                "otolith_k8s_attributes_unmatched_resources",
                help,
                &[("processor", cx.id)],
            ),
            scope,
            own_pod,
            association,
            extraction,
        })
    });
    Some(Stage::process(enricher.clone()))
}

fn read_access(config: &Section<'_>) -> Option<Access> {
    let mut access = Access::read(config)?;
    let at_paths = ["kube_config_path", "kubeconfig_path"].map(|key| config.child(key));
    access.kubeconfig = at_paths.iter().find_map(|at| at.read().flatten());
    at_paths.iter().for_each(|at| access.needs_kubeconfig(at));
    Some(access)
}

fn warn_of_idle_settings(at: &Section<'_>, config: &Config) {
    at.passes_over(&["kube_api_qps", "kube_api_burst", "watch_sync_period"], "it tunes Go's client");
    if !config.wait_for_metadata {
        at.child("wait_for_metadata_timeout")
            .no_effect("nothing is waited for", "set `wait_for_metadata: true`");
    }
    for (_, setting) in
        at.entries().into_iter().filter(|(key, _)| config.passthrough && *key != "passthrough")
    {
        setting.no_effect("`passthrough` is on", "remove one or the other");
    }
}

struct Enricher {
    pods: Arc<Pods>,
    /// The cache may be wider, for the sake of another user.
    scope: Scope,
    own_pod: Option<OwnPod>,
    association: Association,
    extraction: Arc<Extraction>,
    /// Which of each pod's descriptions is this processor's.
    description: usize,
    related: Related,
    unmatched: Counter,
}

impl Processor for Arc<Enricher> {
    fn is_enricher(&self) -> bool {
        true
    }

    fn process(&self, batch: &mut Batch) -> Result<(), Unprocessable> {
        let mut unmatched = 0;
        for group in &mut batch.groups {
            // The watch can lag behind a new pod, and bare data beats lost data.
            let pod = self.find(group);
            match pod.as_ref().and_then(|pod| Some((pod, self.described(pod)?))) {
                Some((pod, description)) => self.enrich(&mut group.resource, pod, description),
                None => unmatched += usize::from(!group.resource.is_settled()),
            }
            self.related.enrich(&mut group.resource, pod.as_deref());
        }
        self.unmatched.add(unmatched);
        Ok(())
    }
}

impl Enricher {
    fn described<'a>(&self, pod: &'a Pod) -> Option<&'a Description> {
        pod.descriptions[self.description].as_ref().filter(|_| self.scope.contains(pod))
    }

    fn find(&self, group: &Group) -> Option<Arc<Pod>> {
        if group.resource.is_settled() {
            return self.pods.named_by(&group.resource).filter(|pod| self.described(pod).is_some());
        }
        self.association.find(group, &self.pods, |pod| self.described(pod)).or_else(|| self.neighbour(group))
    }

    /// What comes over loopback is from this very pod, unless it shares the node's network.
    fn neighbour(&self, group: &Group) -> Option<Arc<Pod>> {
        let own_pod = self.own_pod.as_ref()?;
        let is_sidecar = self.scope.pod.is_some();
        let is_near = |pod: &Pod| {
            group.origin.peer.map_or(is_sidecar, |peer| {
                IpAddr::is_loopback(&peer) && (is_sidecar || !pod.is_on_host_network)
            })
        };
        self.pods.by_name(&own_pod.name, |pod| {
            own_pod.is(pod) && is_near(pod) && !names_another_pod(&group.resource, pod)
        })
    }

    fn enrich(&self, resource: &mut Resource, pod: &Pod, description: &Description) {
        let (name, id) = (resource.text(CONTAINER_NAME), resource.text(CONTAINER_ID));
        let container = pod.container(name, id);
        let of_run = container.map(|container| self.of_run(resource, pod, container)).unwrap_or_default();
        let of_container = container.iter().flat_map(|&container| description.containers[container].iter());
        let of_run = of_run.iter().map(Attribute::borrowed);
        for attribute in description.pod.iter().chain(of_container).chain(of_run) {
            if attribute.key().starts_with(b"service.") {
                // The service of a moved series is its exporter's `job` and `instance`.
                if resource.is_settled() {
                    continue;
                }
                // An SDK that was given no name makes this one up.
                if attribute.key() == b"service.name"
                    && resource.text("service.name").is_some_and(|name| name.starts_with("unknown_service"))
                {
                    resource.remove(|key| key == b"service.name");
                }
            }
            resource.fill(&attribute);
        }
    }

    /// Late data may be of the container's run before this one.
    fn of_run(&self, resource: &Resource, pod: &Pod, container: usize) -> Vec<Attribute> {
        let wanted = [Field::ContainerId, Field::RestartCount].map(|field| self.extraction.has(field));
        let run = || {
            pod.containers[container]
                .run(resource.text(CONTAINER_ID), resource.integer(Field::RestartCount.key()))
        };
        let Some((id, restart_count)) = wanted.contains(&true).then(run).flatten() else { return Vec::new() };
        let attributes = [
            Attribute::text(CONTAINER_ID, id),
            Value::Integer(restart_count).named(Field::RestartCount.key()),
        ];
        attributes
            .into_iter()
            .zip(wanted)
            .filter_map(|(attribute, is_wanted)| is_wanted.then_some(attribute))
            .collect()
    }
}

/// Only notes the sender's address, for a later collector that cannot see the connection.
struct Passthrough;

impl Processor for Passthrough {
    fn process(&self, batch: &mut Batch) -> Result<(), Unprocessable> {
        for group in &mut batch.groups {
            if let Some(peer) = group.origin.peer {
                group.resource.fill(&Attribute::text(POD_IP, &peer.to_string()));
            }
        }
        Ok(())
    }
}
