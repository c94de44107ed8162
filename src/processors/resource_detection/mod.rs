//! Adds to each resource what is found at the start about the environment, the host and the node.

mod env;
mod host_name;
mod k8s_api;
mod system;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result};
use arc_swap::ArcSwap;
use serde::Deserialize;

use crate::config::{self, Section, suggest};
use crate::otlp::made::Pairs;
use crate::otlp::{Attribute, Batch, Level};
use crate::pipeline::{Context, Processor, Stage, Unprocessable};

/// The release that the detected names follow.
const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/1.43.0";
/// For `timeout: 0`.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);

#[rustfmt::skip]
const MISSING: &[&str] = &[
    "akamai", "aks", "alibaba_ecs", "azure", "azureappservice", "azurecontainerapps", "azurefunctions", "consul",
    "digitalocean", "docker", "dynatrace", "ec2", "ecs", "eks", "elastic_beanstalk", "elasticbeanstalk", "gcp",
    "heroku", "hetzner", "ibmcloud_classic", "ibmcloud_vpc", "kubeadm", "lambda", "nova", "openshift",
    "oraclecloud", "scaleway", "tencent_cvm", "upcloud", "vultr",
];

#[rustfmt::skip]
const HTTP_KEYS: &[&str] = &[
    "auth", "compression", "disable_keep_alives", "endpoint", "headers", "idle_conn_timeout", "max_conns_per_host",
    "max_idle_conns", "max_idle_conns_per_host", "proxy_url", "read_buffer_size", "tls", "write_buffer_size",
];

#[derive(Deserialize)]
#[serde(default)]
struct Config {
    r#override: bool,
    timeout: config::Duration,
    refresh_interval: config::Duration,
    fail_on_missing_metadata: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            r#override: true,
            timeout: config::Duration::secs(5),
            refresh_interval: config::Duration::secs(0),
            fail_on_missing_metadata: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Detector {
    Env,
    System,
    K8sApi,
}

struct Detection {
    config: Config,
    listed: Vec<Detector>,
    env: env::Env,
    system: system::System,
    k8s_api: k8s_api::K8sApi,
}

/// One for all the pipelines that list the processor.
#[derive(Default)]
struct Shared {
    is_planned: AtomicBool,
    found: ArcSwap<Found>,
}

#[derive(Default)]
struct Found {
    attributes: Vec<Attribute>,
    follows_schema: bool,
    has_node: bool,
}

struct Enricher {
    shared: Arc<Shared>,
    overrides: bool,
}

pub fn build(cx: &Context<'_>) -> Option<Stage> {
    let listed = read_detectors(&cx.config.child("detectors"));
    let settings_of = |detector, at: Section<'_>| {
        if !listed.contains(&detector) {
            at.no_effect("it is not listed in `detectors`", "");
        }
    };
    let (at_env, at_system) = (cx.config.child("env"), cx.config.child("system"));
    let at_k8s = cx.config.renamed("k8snode", "k8s_api");
    let (env, system) = (env::Env::read(&at_env), system::System::read(&at_system));
    let k8s_api = k8s_api::K8sApi::read(&at_k8s, listed.contains(&Detector::K8sApi).then_some(cx.clusters));
    if let (true, Err(error)) = (listed.contains(&Detector::Env), env.detect()) {
        cx.config.child("detectors").error(error.to_string(), "");
    }
    settings_of(Detector::Env, at_env);
    settings_of(Detector::System, at_system);
    settings_of(Detector::K8sApi, at_k8s);
    cx.config.passes_over(MISSING, "Otolith has no such detector");
    cx.config.passes_over(HTTP_KEYS, "no detector calls a metadata service");
    cx.config.passes_over(&["retry"], "the API server is asked every second until `timeout`");

    let (config, shared): (Config, Arc<Shared>) = (cx.config.read()?, cx.config.shared());
    let enricher = Enricher { shared: shared.clone(), overrides: config.r#override };
    if !shared.is_planned.swap(true, Ordering::Relaxed) {
        Detection { config, listed, env, system, k8s_api }.plan(cx, shared);
    }
    Some(Stage::process(enricher))
}

fn read_detectors(list: &Section<'_>) -> Vec<Detector> {
    let read = |at: &Section<'_>| {
        match at.read::<String>()?.trim() {
            "env" => return Some(Detector::Env),
            "system" => return Some(Detector::System),
            "k8s_api" => return Some(Detector::K8sApi),
            "k8snode" => {
                at.old_spelling("`k8s_api`");
                return Some(Detector::K8sApi);
            }
            name if MISSING.contains(&name) => {
                at.missing(format!("detector `{name}`"), "remove it, and give its attributes to `env`");
            }
            name => at.error("there is no such detector", suggest(name, ["env", "system", "k8s_api"])),
        }
        None
    };
    if list.is_set() && list.items().is_empty() {
        list.error("there is nothing to detect", "list `env`, `system` or `k8s_api`");
    }
    if list.is_set() { list.items().iter().filter_map(read).collect() } else { vec![Detector::Env] }
}

/// The keys of a detector that are on, given each key with its default.
fn enabled_keys(detector: &Section<'_>, keys: &[(&'static str, bool)]) -> Vec<&'static str> {
    let switches = detector.child("resource_attributes");
    let is_on = |key, default| switches.child(key).child("enabled").read().flatten().unwrap_or(default);
    keys.iter().filter(|&&(key, default)| is_on(key, default)).map(|&(key, _)| key).collect()
}

impl Detection {
    fn plan(self, cx: &Context<'_>, shared: Arc<Shared>) {
        let (first, id) = (Arc::new((self, shared)), cx.id.to_owned());
        cx.at_start(move |host| {
            if let Some(interval) = first.0.config.refresh_interval.limit() {
                let (again, id) = (first.clone(), id.clone());
                host.receive(|stop| async move {
                    stop.run_until_cancelled(again.0.refresh(&again.1, interval, &id)).await;
                });
            }
            async move {
                let (detection, shared) = &*first;
                let may_lack = !detection.config.fail_on_missing_metadata;
                shared
                    .found
                    .store(detection.run(may_lack).await.with_context(|| format!("processors.{id}"))?.into());
                Ok(())
            }
        });
    }

    async fn refresh(&self, shared: &Shared, interval: Duration, id: &str) {
        loop {
            tokio::time::sleep(interval).await;
            // What was found of the node must not go because the API server is away for a moment.
            let had_node = shared.found.load().has_node;
            match self.run(!had_node).await {
                Ok(found) => shared.found.store(found.into()),
                Err(error) => tracing::warn!("processors.{id} keeps what it had found: {error:#}"),
            }
        }
    }

    /// With `may_lack_node`, a node that cannot be read is only a warning.
    async fn run(&self, may_lack_node: bool) -> Result<Found> {
        let timeout = self.config.timeout.limit().unwrap_or(LONGEST_TIMEOUT);
        let mut found = Found::default();
        for detector in &self.listed {
            let attributes = match detector {
                Detector::Env => self.env.detect()?,
                Detector::System => found.named(self.system.detect(timeout).await?),
                Detector::K8sApi => match self.k8s_api.detect(timeout).await {
                    Ok(pairs) => {
                        found.has_node = true;
                        found.named(pairs)
                    }
                    Err(error) if may_lack_node => {
                        tracing::warn!("the `k8s_api` detector adds nothing: {error:#}");
                        continue;
                    }
                    Err(error) => return Err(error),
                },
            };
            for attribute in attributes {
                if found.attributes.iter().all(|earlier| earlier.key() != attribute.key()) {
                    found.attributes.push(attribute);
                }
            }
        }
        Ok(found)
    }
}

impl Found {
    fn named(&mut self, pairs: Pairs) -> Vec<Attribute> {
        self.follows_schema = true;
        pairs.iter().map(|(key, value)| value.named(key)).collect()
    }
}

impl Processor for Enricher {
    fn is_enricher(&self) -> bool {
        true
    }

    fn process(&self, batch: &mut Batch) -> Result<(), Unprocessable> {
        let found = self.shared.found.load();
        for resource in batch.groups.iter_mut().map(|group| &mut group.resource) {
            for attribute in &found.attributes {
                if self.overrides || !resource.contains(attribute) {
                    resource.upsert(attribute);
                }
            }
        }
        if !found.follows_schema {
            return Ok(());
        }
        batch.edit(Level::Resource, |place| {
            if place.schema_url(Level::Resource).is_empty() {
                place.set_schema_url(Level::Resource, SCHEMA_URL);
            }
            Ok(())
        })
    }
}
