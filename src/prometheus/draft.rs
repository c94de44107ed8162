//! Works out the layout of a page, series by series.
//!
//! A series that the last layout had is carried over with its attributes encoded, so that only new
//! series have their labels read.

use std::borrow::Cow;

use foldhash::fast::RandomState;

use super::encode::{self, CREATED_KEY, NO_INF_KEY, NO_SUM_KEY, SCRAPED_TARGET_INFO, Shape, TARGET_INFO};
use super::families::{Families, Member, Role, created_name};
use super::layout::{
    Layout, MetricLayout, Oddities, Part, Placement, PointLayout, ResourceLayout, ScopeLayout,
};
use super::page::{Page, PageError, Sample};
use super::scanner::{METRIC_NAME, parse_number};
use super::series::format_bound;
use super::target::IDENTITY_KEYS;
use super::{Labels, Target};
use crate::otlp::Attribute;

type IndexMap<K, V> = indexmap::IndexMap<K, V, RandomState>;
type IndexSet<K> = indexmap::IndexSet<K, RandomState>;

/// Target labels are repeated in every point, so a page can grow on its way to OTLP.
const MAX_ATTRIBUTE_BYTES: usize = 1 << 30;
const SCOPE_PREFIX: &str = "otel_scope_";

/// `placed_before` tells where the last layout had a sample's series. `labels_of` gives the final
/// labels of a sample, or `false` if it is dropped.
pub fn compile<'a, 'l>(
    page: &Page<'_>,
    families: &Families<'_>,
    target: &'l Target,
    placed_before: impl Fn(usize) -> Option<Placement<'l>>,
    labels_of: impl Fn(usize, &mut Labels<'a>) -> Result<bool, String>,
) -> Result<Layout, PageError> {
    let (mut draft, mut labels) = (Draft::new(target, page.samples.len()), Labels::default());
    let check_size = |draft: &Draft<'_>, sample: &Sample<'_>| {
        if draft.attribute_bytes > MAX_ATTRIBUTE_BYTES {
            return Err(page.error_at(sample, "the labels of the page come to more than 1 GiB".to_owned()));
        }
        Ok(())
    };
    // It goes first, so that an exporter knows of it even if the scrape is cut into several requests.
    let is_target_info =
        |index: &usize| page.samples[*index].series.trim_start_matches(['{', '"']).starts_with(TARGET_INFO);
    let all = 0..page.samples.len();
    for index in all.clone().filter(is_target_info).chain(all.filter(|index| !is_target_info(index))) {
        let sample = &page.samples[index];
        if !placed_before(index).is_some_and(|before| draft.carry(index, sample, before, families))
            && labels_of(index, &mut labels).map_err(|cause| page.error_at(sample, cause))?
        {
            draft.add(index, sample, &mut labels, families);
        }
        check_size(&draft, sample)?;
    }
    // Without its count a histogram or summary cannot be written, but its series can.
    let (untyped, mut respelled) = (Families::default(), Vec::new());
    for Part { role, bound, sample: index } in draft.take_incomplete_points() {
        let (index, sample) = (index as usize, &page.samples[index as usize]);
        labels_of(index, &mut labels).map_err(|cause| page.error_at(sample, cause))?;
        if let Some(label) = role.bound_label() {
            labels.set(label, format_bound(bound));
            respelled.push(index as u32);
        }
        draft.add(index, sample, &mut labels, &untyped);
        check_size(&draft, sample)?;
    }
    Ok(Layout { respelled, ..draft.finish() })
}

struct Draft<'l> {
    target: &'l Target,
    /// By job and instance.
    resources: IndexMap<(String, String), ResourceDraft>,
    /// With the header of each.
    metrics: IndexMap<MetricKey, Vec<u8>>,
    points: IndexSet<PointKey<'l>>,
    /// Each with the index of its point.
    parts: Vec<(usize, Part)>,
    /// For each role, the last metric that a series was carried from, and the index of where to.
    carried: [Option<(&'l MetricLayout, usize)>; Role::COUNT],
    attribute_bytes: usize,
    oddities: Oddities,
}

#[derive(Default)]
struct ResourceDraft {
    target_info: Option<Vec<Attribute>>,
    series_names: IndexSet<Box<str>>,
    scope_headers: IndexSet<Vec<u8>>,
}

#[derive(PartialEq, Eq, Hash)]
struct MetricKey {
    resource: usize,
    scope: usize,
    name: Box<str>,
    shape: Shape,
}

#[derive(PartialEq, Eq, Hash)]
struct PointKey<'l> {
    metric: usize,
    attributes: Cow<'l, [u8]>,
    /// A page may give one series several times, if each has a timestamp of its own.
    unix_millis: Option<i64>,
}

impl<'l> Draft<'l> {
    fn new(target: &'l Target, samples: usize) -> Self {
        let own = (target.labels.get("job").to_owned(), target.labels.get("instance").to_owned());
        Self {
            target,
            resources: IndexMap::from_iter([(own, ResourceDraft::default())]),
            metrics: IndexMap::default(),
            points: IndexSet::with_capacity_and_hasher(samples, RandomState::default()),
            parts: Vec::with_capacity(samples),
            carried: Default::default(),
            attribute_bytes: 0,
            oddities: Oddities::default(),
        }
    }

    fn add(&mut self, index: usize, sample: &Sample<'_>, labels: &mut Labels<'_>, families: &Families<'_>) {
        let [name, job, instance] = [METRIC_NAME, "job", "instance"].map(|label| labels.take(label));
        let resource = self.resource_of(&job, &instance, &name);
        let (mut member, shape) = membership(&name, sample, families);
        if name == TARGET_INFO && member.role == Role::Value {
            // These would replace the `job` and `instance` of all the target's series.
            let others = labels.iter().filter(|(key, _)| !IDENTITY_KEYS.contains(key));
            let attributes = || others.map(|(key, value)| Attribute::text(key, value)).collect();
            self.resources[resource].target_info.get_or_insert_with(attributes);
            member.metric = SCRAPED_TARGET_INFO.into();
        }
        let bound = member.role.bound_label().map_or(Some(0.0), |label| parse_number(&labels.take(label)));
        let Some(bound) = bound.filter(|bound| !bound.is_nan()) else {
            return self.oddities.note(
                1,
                &name,
                "is neither a bucket, a quantile, a sum nor a count of its family",
            );
        };
        let part = Part { role: member.role, bound, sample: index as u32 };
        let metric = self.metric_of(resource, &take_scope(labels), member, shape);
        self.add_part(metric, encode::attributes(shape, labels).into(), sample, part);
    }

    /// `false` if the page's metadata now gives the series another place, or if its resource
    /// needs its labels.
    fn carry(
        &mut self,
        index: usize,
        sample: &Sample<'_>,
        before: Placement<'l>,
        families: &Families<'_>,
    ) -> bool {
        let Placement { resource, scope, metric: old, attributes, part } = before;
        let is_same = |(last, _): &(&MetricLayout, usize)| {
            std::ptr::eq(*last, old)
                && Shape::of_native(sample) == Some(old.shape).filter(|shape| shape.is_native())
        };
        let metric = match self.carried[part.role as usize].filter(is_same) {
            Some((_, metric)) => metric,
            None if &*old.name == SCRAPED_TARGET_INFO => return false,
            None => {
                let name = series_name(old, part.role);
                let (member, shape) = membership(&name, sample, families);
                if (&*member.metric, member.role, shape) != (&*old.name, part.role, old.shape) {
                    return false;
                }
                let (job, instance) = &resource.job_and_instance;
                let resource = self.resource_of(job, instance, &name);
                self.metric_of(resource, &scope.header, member, shape)
            }
        };
        self.carried[part.role as usize] = Some((old, metric));
        self.add_part(metric, attributes.into(), sample, Part { sample: index as u32, ..*part });
        true
    }

    fn resource_of(&mut self, job: &str, instance: &str, series_name: &str) -> usize {
        let is_own = self.resources.first().is_some_and(|(own, _)| own.0 == job && own.1 == instance);
        let index = if is_own {
            0
        } else {
            let entry = self.resources.entry((job.into(), instance.into()));
            let index = entry.index();
            entry.or_default();
            index
        };
        let names = &mut self.resources[index].series_names;
        if !names.contains(series_name) {
            names.insert(series_name.into());
        }
        index
    }

    fn metric_of(
        &mut self,
        resource: usize,
        scope_header: &[u8],
        member: Member<'_, '_>,
        shape: Shape,
    ) -> usize {
        let headers = &mut self.resources[resource].scope_headers;
        let scope =
            headers.get_index_of(scope_header).unwrap_or_else(|| headers.insert_full(scope_header.into()).0);
        let entry = self.metrics.entry(MetricKey { resource, scope, name: member.metric.into(), shape });
        let index = entry.index();
        entry.or_insert_with(|| encode::metric_header(member.family, shape));
        index
    }

    fn add_part(&mut self, metric: usize, attributes: Cow<'l, [u8]>, sample: &Sample<'_>, part: Part) {
        self.attribute_bytes += attributes.len();
        let unix_millis = sample.unix_millis.filter(|_| self.target.job.honor_timestamps);
        self.parts.push((self.points.insert_full(PointKey { metric, attributes, unix_millis }).0, part));
    }

    /// Removes the parts of the points that have no [`Role::Value`], and returns them.
    fn take_incomplete_points(&mut self) -> Vec<Part> {
        let mut is_complete = vec![false; self.points.len()];
        self.parts.iter().for_each(|(point, part)| is_complete[*point] |= part.role == Role::Value);
        let incomplete = self.parts.extract_if(.., |(point, _)| !is_complete[*point]);
        incomplete.map(|(_, part)| part).collect()
    }

    fn finish(mut self) -> Layout {
        let mut layout = Layout::default();
        let points_of_metrics = self.lay_out_points(&mut layout);
        let mut series_names = Vec::new();
        for ((job, instance), draft) in self.resources {
            series_names.push((job.clone(), Vec::from_iter(draft.series_names)));
            let mut resource = self.target.resource(&job, &instance);
            draft.target_info.into_iter().flatten().for_each(|attribute| resource.upsert(&attribute));
            let scopes =
                draft.scope_headers.into_iter().map(|header| ScopeLayout { header, metrics: Vec::new() });
            layout.resources.push(ResourceLayout {
                job_and_instance: (job, instance),
                resource,
                scopes: scopes.collect(),
            });
        }
        for ((MetricKey { resource, scope, name, shape }, mut header), points) in
            self.metrics.into_iter().zip(points_of_metrics)
        {
            let parts = || points.iter().flat_map(|point| layout.parts_of(point));
            let has = |role| parts().any(|part| part.role == role);
            let has_inf = || parts().any(|part| part.bound == f64::INFINITY);
            let notes = [
                (CREATED_KEY, has(Role::Created)),
                (NO_SUM_KEY, shape == Shape::Summary && !has(Role::Sum)),
                (NO_INF_KEY, shape == Shape::Histogram && has(Role::Bucket) && !has_inf()),
            ];
            notes.into_iter().filter(|(_, holds)| *holds).for_each(|(key, _)| encode::note(&mut header, key));
            let metric = MetricLayout { name, shape, header: header.into(), points: points.into() };
            layout.resources[resource].scopes[scope].metrics.push(metric);
        }
        Layout { series_names: series_names.into(), oddities: self.oddities, ..layout }
    }

    /// Fills the layout's attributes and parts, and returns the points of each metric.
    fn lay_out_points(&mut self, layout: &mut Layout) -> Vec<Vec<PointLayout>> {
        // The sort is stable, so a series that is repeated keeps its first value.
        self.parts.sort_by(|(i, a), (j, b)| (i, a.role).cmp(&(j, b.role)).then(a.bound.total_cmp(&b.bound)));
        self.parts.dedup_by_key(|(point, part)| (*point, part.role, part.bound));
        layout.parts = self.parts.iter().map(|(_, part)| *part).collect();
        let (mut of_metrics, mut first_part) = (Vec::from_iter(self.metrics.iter().map(|_| Vec::new())), 0);
        let mut points = Vec::with_capacity(self.points.len());
        for parts in self.parts.chunk_by(|a, b| a.0 == b.0) {
            let point = &self.points[parts[0].0];
            points.push(point);
            of_metrics[point.metric].push(PointLayout {
                parts: first_part..first_part + parts.len() as u32,
                goes_stale: point.unix_millis.is_none() || self.target.job.track_timestamps_staleness,
            });
            first_part += parts.len() as u32;
        }
        // In the order in which the layout nests the metrics.
        let place = |metric| self.metrics.get_index(metric).map(|(key, _)| (key.resource, key.scope, metric));
        points.sort_by_key(|point| place(point.metric));
        layout.attributes = points.iter().map(|point| &*point.attributes).collect();
        of_metrics
    }
}

fn membership<'f, 'n>(
    name: &'n str,
    sample: &Sample<'_>,
    families: &'f Families<'_>,
) -> (Member<'f, 'n>, Shape) {
    match Shape::of_native(sample) {
        Some(shape) => {
            (Member { family: families.named(name), metric: name.into(), role: Role::Value }, shape)
        }
        None => {
            let member = families.member(name);
            let shape = Shape::of(member.family.kind);
            (member, shape)
        }
    }
}

/// The name of the series that have this role in the metric.
fn series_name(MetricLayout { name, shape, .. }: &MetricLayout, role: Role) -> String {
    match role {
        Role::Value if shape.has_several_series() => format!("{name}_count"),
        Role::Value | Role::Quantile => name.to_string(),
        Role::Sum => format!("{name}_sum"),
        Role::Bucket => format!("{name}_bucket"),
        Role::Created => created_name(name, !shape.has_several_series()),
    }
}

/// Removes the `otel_scope_*` labels, and encodes the scope that they describe.
fn take_scope(labels: &mut Labels<'_>) -> Cow<'static, [u8]> {
    let scope = encode::scope_header(
        labels.iter().filter_map(|(name, value)| Some((name.strip_prefix(SCOPE_PREFIX)?, value))),
    );
    labels.retain(|name, _| !name.starts_with(SCOPE_PREFIX));
    scope
}
