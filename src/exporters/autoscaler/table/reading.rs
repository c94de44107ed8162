//! Gathers the series of one group into a value, and says how far that can be trusted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Series;
use crate::exporters::autoscaler::definition::Measure;
use crate::exporters::autoscaler::tally::Total;

/// What the series of one group come to.
#[derive(Default)]
pub struct Reading {
    pub value: f64,
    pub series: usize,
    /// Whether any of it rests on a series that is heard.
    pub is_heard: bool,
    /// Its series began together, and will all count within an interval.
    pub is_awaited: bool,
    /// Why the truth may be higher.
    pub doubt: Option<String>,
    /// Of the oldest point that counts.
    pub age: Duration,
}

/// A [`Reading`] on its way.
#[derive(Default)]
pub(super) struct Gathered {
    reading: Reading,
    totals: BTreeMap<usize, Total>,
    /// The earliest last point among the series that count, and among those that await their second.
    ripe_at: Option<u64>,
    unripe_at: Option<u64>,
    has_established: bool,
}

impl Gathered {
    pub fn add(&mut self, series: &Series, source: &str, measure: &Measure, now: Instant) {
        let Self { reading, totals, ripe_at, unripe_at, has_established } = self;
        totals.entry(series.total).or_default().add(&series.tally);
        (reading.series, reading.age) = (reading.series + 1, reading.age.max(series.pulse.age(now)));
        let earliest = if series.tally.is_unripe() { unripe_at } else { ripe_at };
        *earliest = earliest.iter().copied().chain([series.tally.last.end]).min();
        *has_established |= series.tally.is_established();
        match series.trouble(measure, now) {
            None => reading.is_heard = true,
            Some(why) => {
                _ = reading.doubt.get_or_insert_with(|| format!("{} of {source:?} {why}", measure.name()))
            }
        }
    }

    pub fn finish(self, measure: &Measure) -> Reading {
        let Self { mut reading, totals, ripe_at, unripe_at, has_established } = self;
        reading.value = totals.values().filter_map(Total::value).reduce(|a, b| a + b).unwrap_or(0.0);
        if let Some(unripe_at) = unripe_at {
            // Of series that began together, the first to have a second point is no measure of the others.
            if !has_established && ripe_at.is_none_or(|ripe_at| ripe_at > unripe_at) {
                reading.is_awaited = std::mem::take(&mut reading.is_heard);
            }
            reading.doubt.get_or_insert_with(|| format!("{} needs a second point", measure.name()));
        }
        reading
    }
}
