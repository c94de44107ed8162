//! Exporters to Prometheus. What the two share is here.

pub mod page;
pub mod remote_write;

use bytes::Bytes;
use serde::Deserialize;

use crate::pipeline::delivery::Failure;
use crate::pipeline::{Context, Counter};
use crate::prometheus::export::{Selection, Strategy, TooLarge, Translation};
use crate::throttle::Throttle;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    namespace: String,
    translation_strategy: Option<Strategy>,
    add_metric_suffixes: Option<bool>,
    resource_constant_labels: Selection,
    resource_to_telemetry_conversion: Switch,
    target_info: Switch,
}

#[derive(Default, Deserialize)]
struct Switch {
    enabled: Option<bool>,
}

/// The two exporters spell the keys for constant labels and for no scope labels differently.
fn read_translation(cx: &Context<'_>, labels_key: &'static str, no_scope_key: &'static str) -> Translation {
    let config: Config = cx.config.read().unwrap_or_default();
    let mut translation = Translation {
        strategy: match (config.translation_strategy, config.add_metric_suffixes) {
            (None, Some(false)) => Strategy::UnderscoreEscapingWithoutSuffixes,
            (strategy, _) => strategy.unwrap_or_default(),
        },
        namespace: config.namespace,
        promoted: config.resource_constant_labels,
        scope_labels: cx.config.child(no_scope_key).read().flatten() != Some(true),
        target_info: config.target_info.enabled != Some(false),
        constant_labels: cx.config.child(labels_key).read().unwrap_or_default(),
    };
    if config.translation_strategy.is_some() && config.add_metric_suffixes.is_some() {
        cx.config.child("add_metric_suffixes").no_effect("`translation_strategy` is set too", "remove it");
    }
    if config.resource_to_telemetry_conversion.enabled == Some(true) {
        translation.promoted.include_all();
    }
    translation
}

/// A request with too many series is encoded as no payload at all. Refusing that has it halved.
fn check_size(payload: &[Bytes]) -> Result<(), Failure> {
    if payload.is_empty() { Err(Failure::TooLarge(TooLarge.to_string())) } else { Ok(()) }
}

/// Counts and names what has no form in Prometheus.
struct LeftOut {
    id: String,
    counter: Counter,
    logs: Throttle,
}

impl LeftOut {
    fn new(cx: &Context<'_>) -> Self {
        let help = "Points that have no form in Prometheus. They count as sent too.";
        let counter = cx.meter.counter("otolith_exporter_left_out_points", help, &[("exporter", cx.id)]);
        Self { id: cx.id.to_owned(), counter, logs: Throttle::default() }
    }

    fn note(&self, points: usize, causes: &str) {
        self.counter.add(points);
        if points > 0 && self.logs.fault() {
            tracing::warn!("{}: left out {points} points that Prometheus has no form for: {causes}", self.id);
        }
    }
}
