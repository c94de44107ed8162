//! Gives the metrics of a request their names, and the labels of their resources and scopes.

use std::borrow::Cow;

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::ScopeMetrics;

use super::points::{Attribute, Kind, Metric, Point};
use super::row::{Row, Shared};
use super::series::{Family, Flattener, Sink, TooLarge, Value};
use super::target_info::Described;
use super::values::text;
use super::{Selection, Strategy};
use crate::otlp::wire;
use crate::otlp::{MetricGroup, Request};
use crate::prometheus::encode::{OWN_SCOPE, SCRAPED_TARGET_INFO, TARGET_INFO, field};
use crate::prometheus::families::MetricType;
use crate::prometheus::target::{IDENTITY_KEYS, is_discovered_key};

/// What a scrape itself says of a resource, and so is no news for `target_info`.
const SCRAPE_KEYS: [&str; 3] = ["server.address", "server.port", "url.scheme"];

#[derive(Debug, Default)]
pub struct Translation {
    pub strategy: Strategy,
    /// Put before every name, with `_`.
    pub namespace: String,
    /// Added where a series lacks them.
    pub constant_labels: Shared,
    pub promoted: Selection,
    pub scope_labels: bool,
    pub target_info: bool,
}

impl Translation {
    /// Returns how many points have no form in Prometheus: deltas, mostly.
    pub(super) fn run(
        &self,
        request: &Request,
        described: &mut Described,
        sink: &mut impl Sink,
    ) -> Result<usize, TooLarge> {
        let (mut flattener, mut outcome) = (Flattener::new(sink), Ok(()));
        described.begin_request();
        request.for_each_metric_group(|group| {
            if outcome.is_ok() {
                outcome = self.group(&group, described, &mut flattener);
            }
        });
        outcome.map(|()| flattener.left_out)
    }

    fn group(
        &self,
        group: &MetricGroup<'_>,
        described: &mut Described,
        flattener: &mut Flattener<'_, impl Sink>,
    ) -> Result<(), TooLarge> {
        let (resource, mut has_scraped) = (group.resource().attributes, false);
        let mut has_target_info = false;
        let of_resource = [false, true].map(|is_scraped| self.resource_labels(&resource, is_scraped));
        for scope in group.encoded_scopes() {
            let mut rows = [None, None];
            for metric in wire::contents(scope, field!(ScopeMetrics.metrics)).map(Metric::read) {
                let is_scraped = metric.scraped_as.is_some();
                has_scraped |= is_scraped;
                has_target_info |= metric.name == SCRAPED_TARGET_INFO;
                let Some((kind, family)) = self.family(&metric) else {
                    flattener.left_out += metric.points().count();
                    continue;
                };
                let row = rows[usize::from(is_scraped)].get_or_insert_with(|| {
                    let mut shared = of_resource[usize::from(is_scraped)].clone();
                    shared.extend(self.scope_labels(scope, is_scraped));
                    Row::new(shared, self.strategy_for(is_scraped))
                });
                flattener.metric(&metric, kind, &family, row)?;
            }
        }
        let Some(unix_nanos) = flattener.take_latest_unix_nanos().filter(|_| self.target_info) else {
            return Ok(());
        };
        let is_news =
            |key: &str| !(IDENTITY_KEYS.contains(&key) || (has_scraped && SCRAPE_KEYS.contains(&key)));
        let mut point = Point::default();
        point.attributes.extend(resource.iter().filter(|pair| is_news(&pair.key)).map(Attribute::from));
        point.numbers.unix_nanos = unix_nanos;
        let shared = &of_resource[usize::from(has_scraped)];
        let target = (shared.get("job"), shared.get("instance"));
        if has_target_info {
            described.note_scraped(target, unix_nanos);
        }
        let is_added = |key: &str| is_news(key) && !(has_scraped && is_discovered_key(key));
        // With neither label, no series could be joined to it. A resource with nothing to say
        // still takes the turn of those that follow it.
        if target != Default::default()
            && described.is_due(target, unix_nanos, &point.attributes)
            && resource.iter().any(|pair| is_added(&pair.key))
        {
            self.target_info(point, shared, flattener)?;
        }
        flattener.take_latest_unix_nanos();
        Ok(())
    }

    fn target_info(
        &self,
        mut point: Point<'_>,
        shared: &Shared,
        flattener: &mut Flattener<'_, impl Sink>,
    ) -> Result<(), TooLarge> {
        let name = self.prefixed(TARGET_INFO.to_owned());
        let family = Family::new(name, MetricType::Gauge, "Target metadata", "");
        let mut row = Row::new(shared.clone(), self.strategy);
        row.fit(&mut point.attributes, None);
        flattener.whole(&family, &row, &point, Value::Float(1.0))
    }

    fn strategy_for(&self, is_scraped: bool) -> Strategy {
        if is_scraped { Strategy::NoTranslation } else { self.strategy }
    }

    /// `None` if it has no points, or if they would be deltas or have no name.
    fn family<'a>(&self, metric: &Metric<'a>) -> Option<(Kind, Family<'a>)> {
        let data = metric.points().next().and(metric.kind())?;
        let kind = match data {
            Kind::Counter => MetricType::Counter,
            Kind::Histogram | Kind::Exponential => MetricType::Histogram,
            Kind::Summary => MetricType::Summary,
            Kind::Gauge if metric.scraped_as == Some(MetricType::Unknown) => MetricType::Unknown,
            Kind::Gauge => MetricType::Gauge,
        };
        let name = if metric.name == SCRAPED_TARGET_INFO { TARGET_INFO } else { metric.name };
        // A sum that may fall is a gauge to Prometheus, but no ratio.
        let unit = if metric.is_sum() && metric.unit == "1" { "" } else { metric.unit };
        let name = self.strategy_for(metric.scraped_as.is_some()).metric(name, unit, kind);
        (!name.is_empty()).then(|| (data, Family::new(self.prefixed(name), kind, metric.help, metric.unit)))
    }

    fn prefixed(&self, name: String) -> String {
        if self.namespace.is_empty() { name } else { format!("{}_{name}", self.namespace) }
    }

    fn resource_labels(&self, resource: &[KeyValue], is_scraped: bool) -> Shared {
        let mut labels = self.constant_labels.clone();
        let promoted = resource
            .iter()
            .filter(|pair| self.promoted.has(&pair.key))
            .map(|pair| (self.strategy.label(&pair.key), Some(text(pair.value.as_ref()))));
        let [name, namespace, instance] = IDENTITY_KEYS.map(|key| text_of(resource, key));
        let job = match (namespace.filter(|_| !is_scraped), name) {
            (Some(namespace), Some(name)) => Some(format!("{namespace}/{name}").into()),
            (_, name) => name,
        };
        let named = promoted.chain([("job".into(), job), ("instance".into(), instance)]);
        labels.extend(named.filter_map(|(name, value)| Some((name.into_owned(), value?.into_owned()))));
        labels
    }

    fn scope_labels(&self, encoded: &[u8], is_scraped: bool) -> Vec<(String, String)> {
        let header = wire::fields(encoded).filter(|field| field.number != field!(ScopeMetrics.metrics));
        let ScopeMetrics { scope, schema_url, .. } = wire::merged(header.map(|field| field.raw));
        let scope = scope.unwrap_or_default();
        if scope.name == OWN_SCOPE || !(self.scope_labels || is_scraped) {
            return Vec::new();
        }
        let strategy = self.strategy_for(is_scraped);
        let attributes =
            scope.attributes.iter().map(|pair| (&*pair.key, text(pair.value.as_ref()).into_owned()));
        let facts =
            attributes.chain([("name", scope.name), ("version", scope.version), ("schema_url", schema_url)]);
        facts.map(|(key, value)| (strategy.label(&format!("otel_scope_{key}")).into_owned(), value)).collect()
    }
}

fn text_of<'a>(attributes: &'a [KeyValue], key: &str) -> Option<Cow<'a, str>> {
    attributes
        .iter()
        .find(|pair| pair.key == key)
        .map(|pair| text(pair.value.as_ref()))
        .filter(|text| !text.is_empty())
}
