//! What OTLP a page becomes: which series form which point, and their encoded attributes.
//! While a target repeats its series, each scrape only fills in the values.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::encode::Shape;
use super::families::Role;
use super::texts::{SpelledOut, Texts};
use crate::otlp::Resource;

/// For each `job` label, the names that its series have on the page.
pub type SeriesNames = Arc<[(String, Vec<Box<str>>)]>;

#[derive(Debug, Default)]
pub struct Layout {
    /// The target's own comes first. `honor_labels` can bring others.
    pub resources: Vec<ResourceLayout>,
    /// The encoded attributes of each point, in the order of [`Layout::points`].
    pub attributes: Texts,
    pub parts: Vec<Part>,
    /// Samples that pass as gauges with their bound respelled, which holds only while their
    /// family keeps its type.
    pub respelled: Vec<u32>,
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

pub type MetricPlace<'l> = (&'l ResourceLayout, &'l ScopeLayout, &'l MetricLayout);

/// What makes a metric the same from one layout to the next.
type Identity<'l> = (&'l (String, String), &'l [u8], &'l str, bool);

pub fn identity<'l>((resource, scope, metric): MetricPlace<'l>) -> Identity<'l> {
    (&resource.job_and_instance, &scope.header, &metric.name, metric.shape.has_several_series())
}

/// Points are told apart by their attributes.
pub type PointsByMetric<'l> = HashMap<Identity<'l>, HashSet<&'l [u8]>>;

/// Where a layout has one series.
#[derive(Clone, Copy)]
pub struct Placement<'l> {
    pub resource: &'l ResourceLayout,
    pub scope: &'l ScopeLayout,
    pub metric: &'l MetricLayout,
    pub attributes: &'l [u8],
    pub part: &'l Part,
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
    /// The place of each of the page's `samples`, if it has one that can be carried over.
    pub fn placements<'l>(
        &'l self,
        attributes: &'l SpelledOut<'_>,
        samples: usize,
    ) -> Vec<Option<Placement<'l>>> {
        let mut placements = vec![None; samples];
        for (((resource, scope, metric), point), attributes) in self.points().zip(attributes.iter()) {
            for part in self.parts_of(point) {
                placements[part.sample as usize] =
                    Some(Placement { resource, scope, metric, attributes, part });
            }
        }
        self.respelled.iter().for_each(|&sample| placements[sample as usize] = None);
        placements
    }

    pub fn points_by_metric<'l>(&'l self, attributes: &'l SpelledOut<'_>) -> PointsByMetric<'l> {
        let (mut points, mut attributes) = (PointsByMetric::default(), attributes.iter());
        for place in self.metrics() {
            let of_metric = points.entry(identity(place)).or_default();
            of_metric.extend(attributes.by_ref().take(place.2.points.len()));
        }
        points
    }

    fn metrics(&self) -> impl Iterator<Item = MetricPlace<'_>> {
        let scopes = self
            .resources
            .iter()
            .flat_map(|resource| resource.scopes.iter().map(move |scope| (resource, scope)));
        scopes.flat_map(|(resource, scope)| scope.metrics.iter().map(move |metric| (resource, scope, metric)))
    }

    fn points(&self) -> impl Iterator<Item = (MetricPlace<'_>, &PointLayout)> {
        self.metrics().flat_map(|place| place.2.points.iter().map(move |point| (place, point)))
    }

    pub fn parts_of(&self, point: &PointLayout) -> &[Part] {
        &self.parts[point.parts.start as usize..point.parts.end as usize]
    }
}
