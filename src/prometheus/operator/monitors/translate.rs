//! From one monitor to the scrape settings that the Prometheus Operator would generate for it.
//!
//! The monitor is read through a [`Section`], so a field that nothing here asks for is reported.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::fields::{ENDPOINT, Fields, Form, RELABELING, SPEC, TRANSPORT};
use super::secrets::{Holder, Reference, Secrets};
use super::{Kind, Monitor, Monitors, ServiceRole, Translation, read_selector, rules};
use crate::config::{Document, Problems, Section};
use crate::prometheus::discovery::Origins;
use crate::prometheus::discovery::kubernetes::{Attach, Role, Selection};
use crate::prometheus::operator::catalog::{Draft, describe};

/// The Operator's, where a `prometheus.yml` would have a minute.
const DEFAULT_INTERVAL: &str = "30s";
const MAX_ENDPOINTS: usize = 256;
const MAX_RULES: usize = 10_000;
const MAX_REFERENCES: usize = 64;
/// Counted at each use, since each is a copy.
const MAX_SECRET_BYTES: usize = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NamespaceSelector {
    any: bool,
    match_names: BTreeSet<String>,
}

/// Whether Prometheus or the API server applies the selector. The targets are the same.
#[derive(Deserialize)]
enum SelectorMechanism {
    RelabelConfig,
    RoleSelector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeySelector {
    name: String,
    key: String,
    /// As in the Operator, a key that is missing is an error all the same.
    #[serde(rename = "optional")]
    _optional: bool,
}

impl Translation {
    pub(super) fn add(&mut self, monitor: &Monitor, receiver: &Monitors, secrets: &Secrets<'_>) {
        let (document, problems) = (Document::of_json(&json!({ "spec": monitor.spec })), Problems::default());
        let spec = document.root(&problems).child("spec");
        let mut translator =
            Translator { monitor, receiver, secrets, references: HashSet::new(), rules: 0, secret_bytes: 0 };
        let drafts = translator.jobs(&spec);
        spec.report_unknown_keys();
        let subject = format!("{:?} {:?}", monitor.kind, format!("{}/{}", monitor.namespace, monitor.name));
        self.problems.extend(describe(&subject, &problems, &Origins::default()));
        self.drafts.extend(drafts.into_iter().filter(|_| !problems.has_errors()));
        self.references.extend(translator.references);
    }
}

struct Translator<'a> {
    monitor: &'a Monitor,
    receiver: &'a Monitors,
    secrets: &'a Secrets<'a>,
    references: HashSet<Reference>,
    /// What its jobs have so far.
    rules: usize,
    secret_bytes: usize,
}

impl Translator<'_> {
    fn jobs(&mut self, spec: &Section<'_>) -> Vec<Draft<Selection>> {
        let Monitor { kind, namespace, name, .. } = self.monitor;
        let (prefix, at_endpoints) = match kind {
            Kind::ServiceMonitor => ("serviceMonitor", spec.child("endpoints")),
            Kind::PodMonitor => ("podMonitor", spec.child("podMetricsEndpoints")),
        };
        if spec.child("scrapeClass").is_set() {
            spec.child("scrapeClass")
                .error("Otolith has no scrape classes", "write its settings in the endpoints");
        }
        let (selection, endpoints, mut drafts) = (self.selection(spec), at_endpoints.items(), Vec::new());
        if endpoints.is_empty() {
            // Its other fields would pass for unknown, as they are read for each endpoint.
            spec.mark_unused();
            at_endpoints.warning("there is no endpoint, so nothing is scraped", "");
        }
        for (index, endpoint) in endpoints.iter().enumerate() {
            let (settings, origins) = self.job(spec, endpoint, selection.role);
            if index >= MAX_ENDPOINTS || self.rules > MAX_RULES {
                let message =
                    format!("there are more than {MAX_ENDPOINTS} endpoints or {MAX_RULES} relabeling rules");
                at_endpoints.error(message, "split the monitor");
                break;
            }
            let name = format!("{prefix}/{namespace}/{name}/{index}");
            drafts.push(Draft { name, settings, origins, selection: selection.clone() });
        }
        drafts
    }

    fn selection(&self, spec: &Section<'_>) -> Selection {
        let config = &self.receiver.config;
        let role = match self.monitor.kind {
            Kind::PodMonitor => Role::Pod,
            Kind::ServiceMonitor => {
                let at = spec.child("serviceDiscoveryRole");
                let role = at.read::<Option<ServiceRole>>().flatten().or(config.roles.first().copied());
                if role.is_some_and(|role| !config.roles.contains(&role)) {
                    at.error("the receiver does not watch these", "add them to its `monitors.roles`");
                }
                role.map_or(Role::Endpoints, Role::from)
            }
        };
        let at_node = spec.child("attachMetadata").child("node");
        let node = at_node.read().flatten().unwrap_or(false);
        if node && !config.node_metadata {
            at_node.error("the receiver does not watch nodes", "set its `monitors.node_metadata`");
        }
        let at_namespaces = spec.child("namespaceSelector");
        let namespaces = match at_namespaces.read().unwrap_or_default() {
            NamespaceSelector { any: true, .. } => None,
            NamespaceSelector { match_names, .. } if !match_names.is_empty() => Some(match_names),
            NamespaceSelector { .. } => Some(BTreeSet::from([self.monitor.namespace.clone()])),
        };
        if !config.namespaces.is_empty()
            && namespaces.as_ref().is_none_or(|names| !names.is_subset(&config.namespaces))
        {
            at_namespaces.warning("only the receiver's `monitors.namespaces` are searched", "");
        }
        spec.child("selectorMechanism").read::<Option<SelectorMechanism>>();
        let labels = read_selector(&spec.child("selector"));
        Selection { role, attach: Attach { node, ..Attach::default() }, namespaces, labels }
    }

    fn job(
        &mut self,
        spec: &Section<'_>,
        endpoint: &Section<'_>,
        role: Role,
    ) -> (Map<String, Value>, Origins) {
        let (mut settings, mut origins) = (Map::new(), Origins::default());
        for (at, fields) in [(spec, SPEC), (endpoint, ENDPOINT), (endpoint, TRANSPORT)] {
            settings.extend(self.block(at, &[fields]));
            fields.iter().for_each(|(field, key, _)| origins.add(key, at.child(field).path()));
        }
        if !self.receiver.has_global_interval && settings.get("scrape_interval").is_none_or(|own| own == "") {
            settings.insert("scrape_interval".to_owned(), DEFAULT_INTERVAL.into());
        }
        for (field, key, mut rules) in [
            ("relabelings", "relabel_configs", rules::implied(self.monitor, role, spec, endpoint)),
            ("metricRelabelings", "metric_relabel_configs", Vec::new()),
        ] {
            for at in endpoint.child(field).items() {
                let mut rule = self.block(&at, &[RELABELING]);
                let regex = at.child("regex").read::<String>().filter(|regex| !regex.is_empty());
                rule.extend(regex.map(|regex| ("regex".to_owned(), regex.into())));
                rules.push((at.path().to_owned(), rule.into()));
            }
            self.rules += rules.len();
            rules
                .iter()
                .zip(0..)
                .for_each(|((path, _), index)| origins.add(&format!("{key}[{index}]"), path));
            settings.insert(key.to_owned(), rules.into_iter().map(|(_, rule)| rule).collect());
        }
        (settings, origins)
    }

    fn block(&mut self, at: &Section<'_>, tables: &[Fields]) -> Map<String, Value> {
        let written = tables.iter().copied().flatten().map(|(field, key, form)| (at.child(field), key, form));
        let written = written.filter(|(at, ..)| at.is_set());
        written.filter_map(|(at, key, form)| Some(((*key).to_owned(), self.value(&at, form)?))).collect()
    }

    fn value(&mut self, at: &Section<'_>, form: &Form) -> Option<Value> {
        match form {
            Form::Same => at.read(),
            Form::Lowercase => Some(at.read::<String>()?.to_lowercase().into()),
            Form::Quantity => {
                let text: String = at.read()?;
                Some(
                    text.strip_suffix('m')
                        .map_or(text.clone(), |thousandths| format!("{thousandths}e-3"))
                        .into(),
                )
            }
            Form::Secret => self.look_up(at, Holder::Secret),
            Form::SecretOrConfigMap => match (at.child("secret"), at.child("configMap")) {
                (secret, map) if secret.is_set() && map.is_set() => {
                    at.refuse("both `secret` and `configMap` are set", "keep one of them");
                    None
                }
                (secret, _) if secret.is_set() => self.look_up(&secret, Holder::Secret),
                (_, map) => self.look_up(&map, Holder::ConfigMap),
            },
            Form::SecretLists => {
                let mut list = |at: Section<'_>| {
                    Value::from_iter(at.items().iter().filter_map(|at| self.look_up(at, Holder::Secret)))
                };
                Some(at.entries().into_iter().map(|(name, at)| (name, list(at))).collect())
            }
            Form::Block(tables) => Some(self.block(at, tables).into()),
        }
    }

    fn look_up(&mut self, at: &Section<'_>, holder: Holder) -> Option<Value> {
        // Clients that are written in Go leave an empty one where there is none.
        let KeySelector { name, key, .. } =
            at.read().filter(|selector: &KeySelector| !selector.name.is_empty())?;
        let value = Reference::new(holder, &self.monitor.namespace, name)
            .and_then(|reference| self.take(reference, &key));
        value.map_err(|why| at.error(why, "")).ok()
    }

    fn take(&mut self, reference: Reference, key: &str) -> Result<Value, String> {
        if self.references.len() == MAX_REFERENCES && !self.references.contains(&reference) {
            return Err(format!("the monitor names more than {MAX_REFERENCES} Secrets and ConfigMaps"));
        }
        let value = self.secrets.value(&reference, key);
        self.references.insert(reference);
        self.secret_bytes += value.as_ref().map_or(0, |value| value.len());
        if self.secret_bytes > MAX_SECRET_BYTES {
            return Err(format!(
                "the monitor takes more than {} MiB from Secrets and ConfigMaps",
                MAX_SECRET_BYTES >> 20
            ));
        }
        value.map(Value::from)
    }
}
