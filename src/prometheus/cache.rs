//! The series cache of one target: what its last page looked like, and what that became.
//!
//! It holds the last page's series and nothing older, so churn cannot make it grow.

use std::hash::{BuildHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use foldhash::fast::RandomState;

use super::encode::{Shape, Values, Writer};
use super::families::Families;
use super::layout::{Layout, Oddities, SeriesNames};
use super::page::{Page, PageError, Sample};
use super::series::Series;
use super::{Format, Target, custom_buckets, draft, histograms, protobuf};
use crate::otlp::{Batch, Group, Origin, Resource, Signal};

/// The series that describe a scrape, in the order of the values in [`SeriesCache::report`].
/// The last three are `extra_scrape_metrics`.
const REPORT: [(&str, &str); 8] = [
    ("up", "1 if the scrape succeeded, 0 if not."),
    ("scrape_duration_seconds", "How long the scrape took."),
    ("scrape_samples_scraped", "Samples on the target's page."),
    ("scrape_samples_post_metric_relabeling", "Samples left after metric relabeling."),
    ("scrape_series_added", "Series that the last page did not have."),
    ("scrape_timeout_seconds", "The target's timeout."),
    ("scrape_sample_limit", "The target's limit on samples; 0 if it has none."),
    ("scrape_body_size_bytes", "The size of the page, decompressed; -1 if it was over the limit."),
];
/// Room for the report after a page's points, and for exemplars that come and go.
const SPARE_BYTES: usize = 2048;

pub struct SeriesCache {
    target: Target,
    series: Series,
    /// Of what shapes the layout besides the series; `None` if the next page needs a new layout in any case.
    metadata_hash: Option<u64>,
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
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub samples: usize,
    pub kept: usize,
    pub added: usize,
    pub body_size: isize,
}

#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error(transparent)]
    Page(#[from] PageError),
    #[error("{} samples are more than `sample_limit`", .0.kept)]
    TooManySamples(Counts),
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
        let (series, hasher, layout) = Default::default();
        Self {
            report_layout: report_layout(&target),
            target,
            series,
            metadata_hash: None,
            hasher,
            layout,
            last_len: 0,
        }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Of the last page, and of the report.
    pub fn series_names(&self) -> [SeriesNames; 2] {
        [self.layout.series_names.clone(), self.report_layout.series_names.clone()]
    }

    /// The target has moved, but keeps its labels. Its next page says which series go on.
    pub fn move_to(&mut self, target: Target) {
        (self.report_layout, self.target, self.metadata_hash) = (report_layout(&target), target, None);
    }

    /// Turns a page into OTLP, with stale markers for the series that it no longer has.
    /// After an error the cache is as it was.
    pub fn convert(&mut self, body: &[u8], format: Format, time: SystemTime) -> Result<Scraped, Refused> {
        let mut page = self.read(body, format)?;
        let metadata_hash = Some(self.hash_of_metadata(&page));
        let mut counts = Counts {
            samples: page.samples.len(),
            kept: self.series.kept,
            added: 0,
            body_size: body.len().cast_signed(),
        };
        let has_changed = !page.is_as_expected || metadata_hash != self.metadata_hash;
        let next = has_changed.then(|| self.compile(&page, &mut counts)).transpose()?;
        let series = next.as_ref().map_or(&self.series, |(series, _)| series);
        histograms::apply_limits(&mut page, &self.target.job, |index| series.is_kept(index))?;
        let mut stale = Vec::new();
        if let Some((series, layout)) = next {
            stale = stale_groups(&self.layout, &layout, time);
            (self.series, self.metadata_hash, self.layout) = (series, metadata_hash, layout);
        }
        let mut oddities = self.layout.oddities.clone();
        let values =
            Values::Scraped { samples: &page.samples, honor_timestamps: self.target.job.honor_timestamps };
        let mut groups = groups(
            &self.layout,
            values,
            time,
            self.last_len + self.last_len / 32 + SPARE_BYTES,
            &mut oddities,
        );
        self.last_len = groups.first().map_or(0, |own| own.body.len());
        groups.extend(stale);
        Ok(Scraped { groups, oddities, counts })
    }

    fn read<'a>(&self, body: &'a [u8], format: Format) -> Result<Page<'a>, PageError> {
        let (histograms, mut expected) = (self.target.histograms, self.series.texts.reader());
        let page = match format {
            Format::Protobuf => protobuf::read(body, histograms)?,
            _ if !histograms.to_custom_buckets => return Page::parse_expecting(body, format, expected),
            _ => {
                let mut page = Page::parse(body, format)?;
                custom_buckets::convert(&mut page, histograms.keep_classic);
                page
            }
        };
        let is_as_expected = page.samples.len() == expected.left()
            && page.samples.iter().all(|sample| {
                let is_same = expected.peek() == Some(sample.series.as_bytes());
                expected.advance();
                is_same
            });
        Ok(Page { is_as_expected, ..page })
    }

    fn hash_of_metadata(&self, page: &Page<'_>) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        (page.format, &page.metadata).hash(&mut hasher);
        let traits =
            page.samples.iter().map(|sample| (sample.unix_millis.is_some(), Shape::of_native(sample)));
        traits
            .enumerate()
            .filter(|(_, traits)| *traits != (false, None))
            .for_each(|odd| odd.hash(&mut hasher));
        hasher.finish()
    }

    fn compile(&self, page: &Page<'_>, counts: &mut Counts) -> Result<(Series, Layout), Refused> {
        let families = Families::of(&page.metadata);
        let (series, earlier) = self.series.next(page, &self.target, &families)?;
        (counts.kept, counts.added) = (series.kept, series.added);
        if self.target.job.limits.samples.is_some_and(|limit| series.kept > limit) {
            return Err(Refused::TooManySamples(*counts));
        }
        let attributes = self.layout.attributes.spelled_out();
        let placements = self.layout.placements(&attributes, self.series.texts.len());
        let layout = draft::compile(
            page,
            &families,
            &self.target,
            |index| placements[earlier[index]? as usize],
            |index, labels| series.labels(index, page, &self.target, labels),
        )?;
        Ok((series, layout))
    }

    /// A scrape that failed counts as an empty page, so all series go stale.
    pub fn fail(&mut self, time: SystemTime) -> Scraped {
        self.convert(b"", Format::Text, time).expect("an empty page is valid")
    }

    /// The target is gone, so `up` goes stale as well.
    pub fn end(mut self, time: SystemTime) -> Scraped {
        let mut scraped = self.fail(time);
        scraped.groups.extend(stale_groups(&self.report_layout, &Layout::default(), time));
        scraped
    }

    /// Adds `up` and the `scrape_*` series, under the target's own resource.
    pub fn report(&self, scraped: &mut Scraped, is_up: bool, time: SystemTime, duration: Duration) {
        let Counts { samples, kept, added, body_size } = scraped.counts;
        let (timeout, sample_limit) =
            (self.target.timeout.as_secs_f64(), self.target.job.limits.samples.unwrap_or(0));
        let values = [
            f64::from(is_up),
            duration.as_secs_f64(),
            samples as f64,
            kept as f64,
            added as f64,
            timeout,
            sample_limit as f64,
            body_size as f64,
        ];
        let samples = values.map(|value| Sample { value, ..Sample::default() });
        let values = Values::Scraped { samples: &samples, honor_timestamps: false };
        let (layout, own) = (&self.report_layout, &mut scraped.groups[0]);
        own.points += Writer::new(layout, values, time, &mut scraped.oddities)
            .write(&layout.resources[0], &mut own.body);
    }
}

fn report_layout(target: &Target) -> Layout {
    let series = &REPORT[..if target.job.extra_scrape_metrics { 8 } else { 5 }];
    let lines =
        series.iter().map(|(name, help)| format!("# TYPE {name} gauge\n# HELP {name} {help}\n{name} 0\n"));
    let text = String::from_iter(lines) + "# UNIT scrape_duration_seconds seconds\n# EOF\n";
    let layout = Page::parse(text.as_bytes(), Format::OpenMetrics).and_then(|page| {
        // Neither relabeling nor limits apply to these.
        draft::compile(
            &page,
            &Families::of(&page.metadata),
            target,
            |_| None,
            |index, labels| {
                labels.read(&page.samples[index].series, page.format)?;
                target.labels.iter().for_each(|(name, value)| labels.set(name, value));
                target
                    .job
                    .external_labels
                    .iter()
                    .filter(|(name, _)| !["job", "instance"].contains(name))
                    .for_each(|(name, value)| labels.fill(name, value));
                Ok(true)
            },
        )
    });
    layout.expect("the report page is valid")
}

/// Stale markers for the points of `last` that `next` does not have.
fn stale_groups(last: &Layout, next: &Layout, time: SystemTime) -> Vec<OpenGroup> {
    if last.parts.is_empty() {
        return Vec::new();
    }
    let attributes = next.attributes.spelled_out();
    let values = Values::Stale { remaining: &next.points_by_metric(&attributes) };
    groups(last, values, time, 0, &mut Oddities::default())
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
