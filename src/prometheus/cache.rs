//! The series cache of one target: what its last page looked like, and what that became.
//!
//! It holds the last page's series and nothing older, so churn cannot make it grow.

use std::hash::BuildHasher;
use std::time::{Duration, SystemTime};

use foldhash::HashSet;
use foldhash::fast::RandomState;

use super::encode::{Identity, Values, Writer, identity};
use super::layout::{Layout, Oddities};
use super::page::{Page, PageError, Sample};
use super::{Format, Target};
use crate::otlp::{Batch, Group, Origin, Resource, Signal};

/// The series that describe a scrape, in the order of the values in [`SeriesCache::report`].
const REPORT: &str = "\
# TYPE up gauge
# HELP up 1 if the scrape succeeded, 0 if not.
up 0
# TYPE scrape_duration_seconds gauge
# HELP scrape_duration_seconds How long the scrape took.
# UNIT scrape_duration_seconds seconds
scrape_duration_seconds 0
# TYPE scrape_samples_scraped gauge
# HELP scrape_samples_scraped Samples on the target's page.
scrape_samples_scraped 0
# TYPE scrape_samples_post_metric_relabeling gauge
# HELP scrape_samples_post_metric_relabeling Samples left after metric relabeling.
scrape_samples_post_metric_relabeling 0
# TYPE scrape_series_added gauge
# HELP scrape_series_added Series that the last page did not have.
scrape_series_added 0
# EOF
";

pub struct SeriesCache {
    target: Target,
    series: SeriesTexts,
    /// Of the format and the metadata lines.
    metadata_hash: u64,
    hasher: RandomState,
    layout: Layout,
    report_layout: Layout,
    /// The size of the last scrape's OTLP, to allocate the next in one go.
    last_len: usize,
}

/// What one scrape gave.
pub struct Scraped {
    /// The target's own resource comes first, even if it has no points.
    groups: Vec<OpenGroup>,
    pub oddities: Oddities,
    samples: usize,
    series_added: usize,
}

struct OpenGroup {
    resource: Resource,
    body: Vec<u8>,
    points: usize,
}

impl Scraped {
    pub fn into_batch(self, origin: &Origin) -> Batch {
        let groups = self.groups.into_iter().filter(|group| group.points > 0);
        let groups = groups.map(|group| Group::new(group.resource, origin.clone(), group.body, group.points));
        Batch::new(Signal::Metrics, groups.collect())
    }
}

impl SeriesCache {
    pub fn new(target: Target) -> Self {
        let report = Page::parse(REPORT.as_bytes(), Format::OpenMetrics, std::iter::empty());
        let report_layout =
            report.and_then(|page| Layout::compile(&page, &target)).expect("the report page is valid");
        let (series, hasher, layout) = Default::default();
        Self { target, series, metadata_hash: 0, hasher, layout, report_layout, last_len: 0 }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Turns a page into OTLP, with stale markers for the series that it no longer has.
    /// After an error the cache is as it was.
    pub fn convert(&mut self, body: &[u8], format: Format, time: SystemTime) -> Result<Scraped, PageError> {
        let page = Page::parse(body, format, self.series.iter())?;
        let metadata_hash = self.hasher.hash_one((format, &page.metadata));
        let (mut series_added, mut stale) = (0, Vec::new());
        if !page.is_as_expected || metadata_hash != self.metadata_hash {
            let layout = Layout::compile(&page, &self.target)?;
            stale = self.stale_groups(&layout, time);
            let mut known: HashSet<_> = self.series.iter().collect();
            series_added = page.samples.iter().filter(|sample| known.insert(sample.series)).count();
            (self.series, self.metadata_hash, self.layout) = (SeriesTexts::of(&page), metadata_hash, layout);
        }
        let mut oddities = self.layout.oddities.clone();
        let values =
            Values::Scraped { samples: &page.samples, honor_timestamps: self.target.job.honor_timestamps };
        let capacity = self.last_len + self.last_len / 32 + 2 * REPORT.len();
        let mut groups = groups(&self.layout, values, time, capacity, &mut oddities);
        self.last_len = groups.first().map_or(0, |own| own.body.len());
        groups.extend(stale);
        Ok(Scraped { groups, oddities, samples: page.samples.len(), series_added })
    }

    /// A scrape that failed counts as an empty page, so all series go stale.
    pub fn fail(&mut self, time: SystemTime) -> Scraped {
        self.convert(b"", Format::Text, time).expect("an empty page is valid")
    }

    /// Adds `up` and the `scrape_*` series, under the target's own resource.
    pub fn report(&self, scraped: &mut Scraped, is_up: bool, time: SystemTime, duration: Duration) {
        let (samples, added) = (scraped.samples as f64, scraped.series_added as f64);
        let values = [f64::from(is_up), duration.as_secs_f64(), samples, samples, added];
        let samples = values.map(|value| Sample { value, ..Sample::default() });
        let values = Values::Scraped { samples: &samples, honor_timestamps: false };
        let (layout, own) = (&self.report_layout, &mut scraped.groups[0]);
        own.points += Writer::new(layout, values, time, &mut scraped.oddities)
            .write(&layout.resources[0], &mut own.body);
    }

    fn stale_groups(&self, next: &Layout, time: SystemTime) -> Vec<OpenGroup> {
        let mut remaining = HashSet::default();
        for resource in next.resources.iter().filter(|_| !self.layout.parts.is_empty()) {
            for scope in &resource.scopes {
                for metric in &scope.metrics {
                    remaining.extend(
                        metric.points.iter().map(|point| identity(next, (resource, scope, metric), point)),
                    );
                }
            }
        }
        let values = Values::Stale { is_gone: &|point: Identity<'_>| !remaining.contains(&point) };
        groups(&self.layout, values, time, 0, &mut Oddities::default())
    }
}

fn groups(
    layout: &Layout,
    values: Values<'_>,
    time: SystemTime,
    mut capacity: usize,
    oddities: &mut Oddities,
) -> Vec<OpenGroup> {
    let mut writer = Writer::new(layout, values, time, oddities);
    let groups = layout.resources.iter().map(|resource| {
        let mut body = Vec::with_capacity(std::mem::take(&mut capacity));
        let points = writer.write(resource, &mut body);
        OpenGroup { resource: resource.resource.clone(), body, points }
    });
    groups.collect()
}

/// The series of a page, in order and in one allocation.
#[derive(Default)]
struct SeriesTexts {
    text: Box<str>,
    lengths: Box<[u32]>,
}

impl SeriesTexts {
    fn of(page: &Page<'_>) -> Self {
        let series = page.samples.iter().map(|sample| sample.series);
        Self { text: series.clone().collect(), lengths: series.map(|text| text.len() as u32).collect() }
    }

    fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        let mut rest = &*self.text;
        self.lengths.iter().map(move |&length| {
            let (series, after) = rest.split_at(length as usize);
            rest = after;
            series
        })
    }
}
