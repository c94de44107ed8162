//! Works out, once, what OTLP a page becomes: which series form which point, and their encoded
//! attributes. While a target repeats its series, each scrape only fills in the values.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::encode::{self, Shape};
use super::families::{Families, Member, Role};
use super::page::{Page, PageError};
use super::scanner::{METRIC_NAME, parse_number};
use super::{Job, Labels, Target};
use crate::otlp::{Attribute, Resource};

type IndexMap<K, V> = indexmap::IndexMap<K, V, RandomState>;

/// Target labels are repeated in every point, so a page can grow on its way to OTLP.
const MAX_ATTRIBUTE_BYTES: usize = 1 << 30;
const SCOPE_PREFIX: &str = "otel_scope_";

/// For each `job` label, the names that its series have on the page.
pub type SeriesNames = Arc<[(String, Vec<Box<str>>)]>;

#[derive(Debug, Default)]
pub struct Layout {
    /// The target's own comes first. `honor_labels` can bring others.
    pub resources: Vec<ResourceLayout>,
    /// The encoded attributes of all points, back to back.
    pub attributes: Vec<u8>,
    pub parts: Vec<Part>,
    pub oddities: Oddities,

    pub series_names: SeriesNames,
}

#[derive(Debug)]
pub struct ResourceLayout {
    pub job_and_instance: (String, String),
    pub resource: Resource,
    pub scopes: Vec<ScopeLayout>,
}

#[derive(Debug)]
pub struct ScopeLayout {
    /// The encoded fields of the `ScopeMetrics`, without its metrics.
    pub header: Vec<u8>,
    pub metrics: Vec<MetricLayout>,
}

#[derive(Debug)]
pub struct MetricLayout {
    pub name: Box<str>,
    pub shape: Shape,
    /// The encoded fields of the `Metric`, without its name and data.
    pub header: Box<[u8]>,
    pub points: Box<[PointLayout]>,
}

#[derive(Debug)]
pub struct PointLayout {
    pub attributes: Range<u32>,
    /// Sorted by role, then by bound. The first is the [`Role::Value`].
    pub parts: Range<u32>,
    /// A point with a timestamp of its own is marked stale only if its job asks for that.
    pub goes_stale: bool,
}

/// One series of a point.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub role: Role,
    /// `le` or `quantile`.
    pub bound: f64,
    /// An index into the page's samples.
    pub sample: u32,
}

/// Series that are valid Prometheus, but have no place in OTLP.
#[derive(Clone, Debug, Default)]
pub struct Oddities {
    pub series: usize,
    first: String,
}

impl Oddities {
    pub fn note(&mut self, series: usize, metric: &str, why: &str) {
        if self.series == 0 {
            self.first = format!("{metric:?} {why}");
        }
        self.series += series;
    }
}

impl fmt::Display for Oddities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} series have no form in OTLP and are left out; the first, {}", self.series, self.first)
    }
}

impl Layout {
    /// `labels_of` gives the final labels of a sample, or `false` if it is dropped.
    pub fn compile<'a>(
        page: &Page<'_>,
        families: &Families<'_>,
        target: &Target,
        labels_of: impl Fn(usize, &mut Labels<'a>) -> Result<bool, String>,
    ) -> Result<Self, PageError> {
        let (mut draft, mut labels) = (Draft::default(), Labels::default());
        draft.resource(target.labels.get("job"), target.labels.get("instance"));
        let mut add = |draft: &mut Draft, index: u32, families: &Families<'_>| {
            let sample = &page.samples[index as usize];
            let timestamp = sample.unix_millis.filter(|_| target.job.honor_timestamps);
            let is_kept = labels_of(index as usize, &mut labels);
            let added = is_kept.and_then(|is_kept| {
                if is_kept { draft.add(index, timestamp, &mut labels, families) } else { Ok(()) }
            });
            added.map_err(|cause| page.error_at(sample, cause))
        };
        (0..page.samples.len() as u32).try_for_each(|index| add(&mut draft, index, families))?;
        // Without its count a histogram or summary cannot be written, but its series can.
        let untyped = Families::default();
        draft.take_incomplete_points().into_iter().try_for_each(|index| add(&mut draft, index, &untyped))?;
        Ok(draft.finish(target))
    }

    pub fn parts_of(&self, point: &PointLayout) -> &[Part] {
        &self.parts[point.parts.start as usize..point.parts.end as usize]
    }

    pub fn attributes_of(&self, point: &PointLayout) -> &[u8] {
        &self.attributes[point.attributes.start as usize..point.attributes.end as usize]
    }
}

#[derive(Default)]
struct Draft {
    resources: IndexMap<(String, String), ResourceDraft>,
    attribute_bytes: usize,
    oddities: Oddities,
}

#[derive(Default)]
struct ResourceDraft {
    target_info: Option<Vec<Attribute>>,
    series_names: IndexSet<Box<str>, RandomState>,
    scopes: IndexMap<Vec<u8>, IndexMap<(String, Shape), MetricDraft>>,
}

struct MetricDraft {
    header: Vec<u8>,
    /// A page may give one series several times, if each has a timestamp of its own.
    points: IndexMap<(Vec<u8>, Option<i64>), Vec<Part>>,
}

impl Draft {
    fn resource(&mut self, job: &str, instance: &str) -> &mut ResourceDraft {
        let is_first = self.resources.first().is_some_and(|(first, _)| first.0 == job && first.1 == instance);
        if is_first {
            &mut self.resources[0]
        } else {
            self.resources.entry((job.into(), instance.into())).or_default()
        }
    }

    /// Removes the points that have no [`Role::Value`], and returns their samples.
    fn take_incomplete_points(&mut self) -> Vec<u32> {
        let mut samples = Vec::new();
        let scopes = self.resources.values_mut().flat_map(|resource| resource.scopes.values_mut());
        for metric in scopes.flat_map(IndexMap::values_mut) {
            metric.points.retain(|_, parts| {
                let is_complete = parts.iter().any(|part| part.role == Role::Value);
                samples.extend(parts.iter().filter(|_| !is_complete).map(|part| part.sample));
                is_complete
            });
        }
        samples
    }

    fn add(
        &mut self,
        sample: u32,
        timestamp: Option<i64>,
        labels: &mut Labels<'_>,
        families: &Families<'_>,
    ) -> Result<(), String> {
        let [name, job, instance] = [METRIC_NAME, "job", "instance"].map(|label| labels.take(label));
        let names = &mut self.resource(&job, &instance).series_names;
        if !names.contains(&*name) {
            names.insert(name.as_ref().into());
        }
        if name == "target_info" {
            let attributes = || labels.iter().map(|(key, value)| Attribute::text(key, value)).collect();
            self.resource(&job, &instance).target_info.get_or_insert_with(attributes);
            return Ok(());
        }
        let Member { family, metric, role } = families.member(&name);
        let bound = match role
            .bound_label()
            .map(|label| parse_number(&labels.take(label)).filter(|bound| !bound.is_nan()))
        {
            None => 0.0,
            Some(Some(bound)) => bound,
            Some(None) => {
                self.oddities.note(
                    1,
                    &name,
                    "is neither a bucket, a quantile, a sum nor a count of its family",
                );
                return Ok(());
            }
        };
        let (scope, shape) = (take_scope(labels), Shape::of(family.kind));
        let attributes = encode::attributes(shape, labels);
        self.attribute_bytes += attributes.len();
        if self.attribute_bytes > MAX_ATTRIBUTE_BYTES {
            return Err("the labels of the page come to more than 1 GiB".to_owned());
        }
        let metrics = self.resource(&job, &instance).scopes.entry(scope).or_default();
        let new_metric =
            || MetricDraft { header: encode::metric_header(family), points: IndexMap::default() };
        let points = &mut metrics.entry((Cow::into_owned(metric), shape)).or_insert_with(new_metric).points;
        let point = points.entry((attributes, timestamp)).or_default();
        point.push(Part { role, bound, sample });

        Ok(())
    }

    fn finish(self, target: &Target) -> Layout {
        let mut layout = Layout { oddities: self.oddities, ..Layout::default() };
        let mut series_names = Vec::new();
        for ((job, instance), draft) in self.resources {
            series_names.push((job.clone(), Vec::from_iter(draft.series_names)));
            let mut resource = target.resource(&job, &instance);
            draft.target_info.into_iter().flatten().for_each(|attribute| resource.upsert(attribute));
            let mut scopes = Vec::new();
            for (header, metrics) in draft.scopes {
                let metrics = metrics
                    .into_iter()
                    .map(|((name, shape), metric)| layout.add_metric(name, shape, metric, &target.job));
                scopes.push(ScopeLayout { header, metrics: metrics.collect() });
            }
            layout.resources.push(ResourceLayout { job_and_instance: (job, instance), resource, scopes });
        }
        layout.series_names = series_names.into();
        layout.attributes.shrink_to_fit();
        layout.parts.shrink_to_fit();
        layout
    }
}

impl Layout {
    fn add_metric(&mut self, name: String, shape: Shape, draft: MetricDraft, job: &Job) -> MetricLayout {
        let mut points = Vec::with_capacity(draft.points.len());
        for ((attributes, timestamp), mut parts) in draft.points {
            // The sort is stable, so a series that is repeated keeps its first value.
            parts.sort_by(|a, b| a.role.cmp(&b.role).then(a.bound.total_cmp(&b.bound)));
            parts.dedup_by(|a, b| a.role == b.role && a.bound == b.bound);
            let attributes = append(&mut self.attributes, &attributes);
            points.push(PointLayout {
                attributes,
                parts: append(&mut self.parts, &parts),
                goes_stale: timestamp.is_none() || job.track_timestamps_staleness,
            });
        }
        MetricLayout { name: name.into(), shape, header: draft.header.into(), points: points.into() }
    }
}

fn append<T: Copy>(arena: &mut Vec<T>, items: &[T]) -> Range<u32> {
    let start = arena.len() as u32;
    arena.extend_from_slice(items);
    start..arena.len() as u32
}

/// Removes the `otel_scope_*` labels, and encodes the scope that they describe.
fn take_scope(labels: &mut Labels<'_>) -> Vec<u8> {
    let scope = encode::scope_header(
        labels.iter().filter_map(|(name, value)| Some((name.strip_prefix(SCOPE_PREFIX)?, value))),
    );
    labels.retain(|name, _| !name.starts_with(SCOPE_PREFIX));
    scope
}
