//! The series of a page: their text, what relabeling made of each, and their final labels.
//!
//! Relabeling is the costly step, so its result is carried over from page to page, and each series
//! is relabeled once in its life.

use foldhash::HashMap;

use super::families::Families;
use super::page::{Page, PageError};
use super::scanner::{METRIC_NAME, parse_number};
use super::texts::Texts;
use super::{Format, Labels, Target};

#[derive(Default)]
pub struct Series {
    pub texts: Texts,
    /// Empty if the job has no metric relabeling.
    fates: Box<[Fate]>,
    /// How many were not on the page before.
    pub added: usize,
    /// How many relabeling has left.
    pub kept: usize,
}

#[derive(Clone, PartialEq)]
enum Fate {
    Unchanged,
    Dropped,
    /// The new labels, as a series in the text format.
    Changed(Box<str>),
}

impl Series {
    /// The series of `page`, which follows the page that these are of, and the index that each had there.
    pub fn next(
        &self,
        page: &Page<'_>,
        target: &Target,
        families: &Families<'_>,
    ) -> Result<(Self, Vec<Option<u32>>), PageError> {
        let texts = self.texts.spelled_out();
        let mut known: HashMap<_, _> = texts.iter().zip((0..).map(Some)).collect();
        let (mut fates, mut indexes, mut added) = (Vec::new(), Vec::with_capacity(page.samples.len()), 0);
        for sample in &page.samples {
            let count_before = known.len();
            let index = *known.entry(sample.series.as_bytes()).or_default();
            let fate = match index.and_then(|index| self.fates.get(index as usize)) {
                _ if target.job.metric_rules.is_empty() => None,
                Some(fate) => Some(fate.clone()),
                None => Some(
                    relabel(&sample.series, page.format, target, families)
                        .map_err(|cause| page.error_at(sample, cause))?,
                ),
            };
            added += usize::from(known.len() > count_before && fate != Some(Fate::Dropped));
            fates.extend(fate);
            indexes.push(index);
        }
        let series = Self {
            texts: page.samples.iter().map(|sample| sample.series.as_bytes()).collect(),
            kept: page.samples.len() - fates.iter().filter(|fate| **fate == Fate::Dropped).count(),
            fates: fates.into(),
            added,
        };
        Ok((series, indexes))
    }

    pub fn is_kept(&self, index: usize) -> bool {
        self.fates.get(index) != Some(&Fate::Dropped)
    }

    /// Fills `labels` with those that sample `index` of `page` ends with. `false` if it is dropped.
    pub fn labels<'a>(
        &'a self,
        index: usize,
        page: &'a Page<'_>,
        target: &'a Target,
        labels: &mut Labels<'a>,
    ) -> Result<bool, String> {
        match self.fates.get(index).unwrap_or(&Fate::Unchanged) {
            Fate::Dropped => return Ok(false),
            Fate::Changed(series) => labels.read(series, Format::Text)?,
            Fate::Unchanged => {
                labels.read(&page.samples[index].series, page.format)?;
                labels.attach(&target.labels, target.job.honor_labels);
            }
        }
        check(labels, target)?;
        target.job.external_labels.iter().for_each(|(name, value)| labels.fill(name, value));
        Ok(true)
    }
}

fn relabel(series: &str, format: Format, target: &Target, families: &Families<'_>) -> Result<Fate, String> {
    let mut labels = Labels::default();
    labels.read(series, format)?;
    labels.attach(&target.labels, target.job.honor_labels);
    // Rules see a bucket's bound as Prometheus stores it.
    let bound_label = families.member(labels.get(METRIC_NAME)).role.bound_label();
    if let Some((name, bound)) = bound_label.and_then(|name| Some((name, parse_number(labels.get(name))?))) {
        labels.set(name, format_bound(bound));
    }
    let before = labels.clone();
    Ok(match target.job.metric_rules.apply(&mut labels) {
        Err(_) => Fate::Dropped,
        Ok(()) if labels.iter().next().is_none() => Fate::Dropped,
        Ok(()) if labels.iter().eq(before.iter()) => Fate::Unchanged,
        Ok(()) => Fate::Changed(labels.to_string().into()),
    })
}

/// Go's shortest form, with `.0` after a whole number: `1.0`, `0.25`, `1e+06`, `+Inf`.
pub fn format_bound(bound: f64) -> String {
    // This makes -0 into 0.
    let bound = bound + 0.0;
    let scientific = format!("{bound:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((digits, exponent @ (..-4 | 6..))) => format!("{digits}e{exponent:+03}"),
        Some(_) => format!("{bound:?}"),
        None => format!("{bound:+}").replace("inf", "Inf"),
    }
}

fn check(labels: &Labels<'_>, target: &Target) -> Result<(), String> {
    let (names, limits) = (target.job.names, &target.job.limits);
    let is_over = |limit: Option<usize>, size: &dyn Fn() -> Option<usize>| {
        limit.is_some_and(|limit| size() > Some(limit))
    };
    let fault = if !names.allow_metric(labels.get(METRIC_NAME)) {
        "has no valid name"
    } else if !labels.iter().all(|(name, _)| names.allow_label(name)) {
        "has a label whose name is not valid"
    } else if is_over(limits.labels, &|| Some(labels.iter().count())) {
        "has more labels than `label_limit`"
    } else if is_over(limits.label_name_length, &|| labels.iter().map(|(name, _)| name.len()).max()) {
        "has a label name longer than `label_name_length_limit`"
    } else if is_over(limits.label_value_length, &|| labels.iter().map(|(_, value)| value.len()).max()) {
        "has a label value longer than `label_value_length_limit`"
    } else {
        return Ok(());
    };
    Err(format!("the series {fault}"))
}
