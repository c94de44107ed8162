//! The one build step. A run, `validate`, `print-config` and `preview` all go through it.

use super::Service;
use super::declared::{Declared, split_id};
use super::graph::Graph;
use super::telemetry::Telemetry;
use crate::cluster::{Clusters, own_node};
use crate::config::{Document, Problems, Section};
use crate::extensions;
use crate::memory::Budget;
use crate::pipeline::{Commons, Extension, Lasting, Meter};

impl Service {
    /// Finds every problem, and returns a service only if none of them is an error.
    pub fn build(document: &Document, problems: &Problems) -> Option<Self> {
        Self::build_with(document, problems, &Lasting::default(), &Budget::default())
    }

    /// The same, to follow the graph that has `lasting` and `budget`.
    pub fn build_with(
        document: &Document,
        problems: &Problems,
        lasting: &Lasting,
        budget: &Budget,
    ) -> Option<Self> {
        let root = document.root(problems);
        let at_service = root.child("service");
        let telemetry = Telemetry::read(&at_service.child("telemetry"), lasting);
        let at_snapshot = at_service.child("kubernetes").child("snapshot");
        let at_scrape = at_service.child("scrape");
        let at_targets = at_scrape.child("targets");
        let is_node_local = at_targets.read::<Option<String>>().flatten().as_deref() == Some("node_local");
        let local_node = is_node_local.then(|| own_node(&at_targets)).flatten();
        let clusters = Clusters::new(at_snapshot.read().flatten(), local_node);

        let commons = Commons {
            meter: telemetry.meter.clone(),
            clusters,
            lasting: lasting.clone(),
            budget: budget.clone(),
            ..Commons::default()
        };

        commons.meter.watch_budget(budget);
        let extensions = build_extensions(&root, &commons);
        let (receivers, pipelines, deliveries) = Graph::read(&root, &commons).finish();

        let clusters = &commons.clusters;
        if at_snapshot.is_set() && clusters.is_unused() {
            at_snapshot.no_effect("no component reads the cluster", "add `k8s_attributes` to a pipeline");
        }
        let is_scraping = at_scrape.is_asked_for("shard");
        let only_narrows_cache = is_node_local && !clusters.is_unused() && !at_scrape.entry("shard").is_set();
        if at_scrape.is_set() && !is_scraping && !only_narrows_cache {
            at_scrape.refuse("nothing is scraped", "remove it, or add a `prometheus` receiver");
        }
        root.report_unknown_keys();
        count_skipped(problems, &commons.meter);
        (!problems.has_errors()).then_some(Self {
            receivers,
            pipelines,
            deliveries,
            extensions,
            commons,
            limiters: at_service.shared(),
            telemetry,
        })
    }
}

/// In the order of their table, where those that offer something come before those that use it.
fn build_extensions(root: &Section<'_>, commons: &Commons) -> Vec<Box<dyn Extension>> {
    let mut declared = Declared::read(root, "extensions", extensions::ALL);
    let mut listed = declared.references(&root.child("service").child("extensions"));
    listed.sort_by_key(|listed| declared.rank(listed.id));
    let mut extensions = Vec::new();
    for listed in listed {
        if listed.is_missing {
            commons.offers.note_missing(listed.id);
        }
        if listed.is_missing && !is_authenticator(split_id(listed.id).0) {
            listed.at.mark_unused();
        } else if let Some(extension) = declared.build(listed.id, "", commons) {
            commons.offers.note_built(listed.id);
            extensions.push(extension);
        } else if !listed.is_missing {
            commons.offers.note_failed(listed.id);
        }
    }
    declared.check_the_rest(commons);
    extensions
}

/// One that is not known by its name still stops a start, at the setting that asks for it.
fn is_authenticator(type_name: &str) -> bool {
    type_name.contains("auth") || matches!(type_name, "oidc" | "asapclient")
}

fn count_skipped(problems: &Problems, meter: &Meter) {
    let skipped = problems.skipped();
    let help = "1 for each part of the configuration that --skip-unsupported has left out";
    meter.gauges("otolith_skipped_unsupported", help, move |readings| {
        for (kind, id) in
            skipped.iter().filter_map(|path| path.trim_start_matches("service.").split_once('.'))
        {
            readings.set(&[("kind", kind), ("id", id)], 1.0);
        }
    });
}
