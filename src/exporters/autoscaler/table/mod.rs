//! The series of one measure, and whether each is still to be believed.
//!
//! A series is *heard* while good points keep coming, and *ends* with a stale marker. In between it
//! may be *silent*: its scrape failed, it said NaN, or it is overdue. Then its last value is held
//! for a while, because a pod that is too busy to answer must not pass for one with nothing to do.

mod reading;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use self::reading::Gathered;
use super::definition::{Combine, Measure};
use super::sample::{Part, Sample, SourceId};
use super::tally::{Amount, Period, Tally, Unusable};
use crate::forecast::Group;
use crate::otlp::made;
use crate::prometheus::export::points::Kind;

pub use reading::Reading;

const INTERVALS_UNTIL_STALE: u32 = 3;
/// Until a second point shows the interval. SDKs and Prometheus default to a minute.
const ASSUMED_INTERVAL: Duration = Duration::from_mins(1);
/// Points that arrive closer together came in one batch, and tell nothing of the interval.
const SAME_BATCH: Duration = Duration::from_millis(50);
const LEAST_STALE_AFTER_SCRAPED: Duration = Duration::from_secs(2);
const LEAST_STALE_AFTER_PUSHED: Duration = Duration::from_secs(15);
/// Discovery says when a pod has ended, so one that is merely silent can be waited for.
const HOLD_PODS_FOR: Duration = Duration::from_mins(5);
const MAX_CLOCK_DIFFERENCE: Duration = Duration::from_mins(5);
const MAX_NAME_CHARS: usize = 253;
const ENDED: Unusable = "has no series left";

#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub unix_nanos: u64,
}

#[derive(Default)]
pub struct Table {
    sources: HashMap<SourceId, Source>,
    series: usize,
    /// Of the series for which there is no room.
    overflow: Option<Pulse>,
    /// Of the series that fit, and have had no point that could be used.
    refused: Option<(Pulse, Unusable)>,
    /// The time of the last failed scrape.
    failed_at: Option<u64>,
    /// What last happened to keep series away.
    absence: Option<Unusable>,
    /// When a series last ended.
    pub ended_at: Option<Instant>,
}

struct Source {
    name: String,
    is_scraped_pod: bool,
    /// Not so for the series that a target passes on under `honor_labels`.
    has_own_up: bool,
    series: HashMap<u64, Series>,
}

struct Series {
    /// Which of the measure's totals it adds to.
    total: usize,
    group: Group,
    tally: Tally,
    pulse: Pulse,
    silence: Option<Silence>,
}

#[derive(Clone, Copy, PartialEq)]
enum Silence {
    /// Stale markers up to this time belong to the failure, and do not end the series.
    ScrapeFailed(u64),
    Unusable(Unusable),
}

/// When something last came, and how often it comes.
struct Pulse {
    last: Instant,
    interval: Option<Duration>,
    is_scraped: bool,
}

impl Now {
    pub fn read() -> Self {
        Self { instant: Instant::now(), unix_nanos: made::now() }
    }

    /// A point without a time is of the present.
    fn time_of(self, sample: &Sample<'_>) -> u64 {
        Some(sample.point.numbers.unix_nanos).filter(|&time| time != 0).unwrap_or(self.unix_nanos)
    }
}

impl Table {
    /// Takes a point of the measure's metric number `index`. Returns its tally if the series is new.
    pub fn take(
        &mut self,
        measure: &Measure,
        (index, part): (usize, Part),
        sample: &Sample<'_>,
        now: Now,
    ) -> Result<Option<&mut Tally>, Unusable> {
        let (key, end) = (sample.series_key(index), now.time_of(sample));
        // Before `match`, which may rest on attributes that a deleted pod no longer gets.
        if sample.point.numbers.is_stale {
            self.take_marker(sample.source, key, end);
            return Ok(None);
        }
        if !measure.fits(sample) {
            self.absence.get_or_insert("has no series that fits `match`");
            return Ok(None);
        }
        let period = Period { start: sample.point.numbers.start_unix_nanos, end };
        let combine = measure.combine(sample.kind != Kind::Gauge);
        let group = check_time(measure, end, now).and_then(|()| measure.group_of(sample));
        let is_known =
            self.sources.get(&sample.source).is_some_and(|source| source.series.contains_key(&key));
        let group = group.inspect_err(|why| self.turn_away(why, is_known, sample, now))?;
        let amount =
            Amount::read(sample, part, combine).inspect_err(|why| self.turn_away(why, is_known, sample, now));

        if let Some(series) = self.sources.get_mut(&sample.source).and_then(|it| it.series.get_mut(&key)) {
            if end < series.tally.last.end {
                return Err("has a point that is older than the one before it");
            }
            let amount = amount.inspect_err(|why| series.silence = Some(Silence::Unusable(why)))?;
            series.tally.add(amount, period, sample.is_delta, measure.window);
            match series.silence {
                None => series.pulse.beat(now.instant),
                // An outage says nothing of the interval.
                Some(_) => series.pulse.last = now.instant,
            }
            (series.group, series.silence) = (group, None);
            return Ok(None);
        }
        let (amount, pulse) = (amount?, Pulse::new(sample, now));
        if self.series >= measure.max_series {
            let all = self.sources.values().flat_map(|source| source.series.values());
            let new = || Pulse { interval: all.filter_map(|series| series.pulse.interval).max(), ..pulse };
            self.overflow.get_or_insert_with(new).beat(now.instant);
            return Err("has more series than `max_series`");
        }
        self.series += 1;
        let series = Series {
            total: if matches!(combine, Combine::Quantile(_)) { 0 } else { index },
            group,
            tally: Tally::new(combine, amount, period, sample.is_delta),
            pulse,
            silence: None,
        };
        let source = self.sources.entry(sample.source).or_insert_with(|| Source::new(sample));
        Ok(Some(&mut source.series.entry(key).or_insert(series).tally))
    }

    /// A series that `is_known` speaks for itself, by falling silent.
    fn turn_away(&mut self, why: Unusable, is_known: bool, sample: &Sample<'_>, now: Now) {
        self.absence = Some(why);
        if !is_known {
            let (pulse, last) = self.refused.get_or_insert((Pulse::new(sample, now), why));
            pulse.beat(now.instant);
            *last = why;
        }
    }

    /// Why there may be pods although there is no series.
    pub fn refusal(&self, measure: &Measure) -> Option<String> {
        self.refused.as_ref().map(|(_, why)| format!("{} {why}", measure.name()))
    }

    fn take_marker(&mut self, source: SourceId, key: u64, time: u64) {
        let Some(source) = self.sources.get_mut(&source) else { return };
        let Some(series) = source.series.get_mut(&key) else { return };
        if !source.has_own_up && self.failed_at == Some(time) {
            series.fail(time);
        }
        let is_of_failure = matches!(series.silence, Some(Silence::ScrapeFailed(failed)) if time <= failed);
        if !is_of_failure && time >= series.tally.last.end {
            source.series.remove(&key);
            self.note_ended(1);
        }
    }

    /// Takes a target's `up`. That of a failure must come ahead of its stale markers.
    pub fn take_up(&mut self, up: &Sample<'_>, now: Now) {
        let (time, has_failed) = (now.time_of(up), up.is_failed_scrape());
        if has_failed {
            self.failed_at = Some(time);
        }
        let Some(source) = self.sources.get_mut(&up.source) else { return };
        source.has_own_up = true;
        if has_failed {
            source.series.values_mut().for_each(|series| series.fail(time));
            return;
        }
        // The target has ended, or is back without them. They have had their stale markers already,
        // or get none since they came with timestamps.
        let is_left_behind = |series: &Series| {
            (up.point.numbers.is_stale && series.tally.last.end <= time)
                || matches!(series.silence, Some(Silence::ScrapeFailed(at)) if at <= time)
        };
        if let ended @ 1.. = source.series.extract_if(|_, series| is_left_behind(series)).count() {
            self.note_ended(ended);
        }
    }

    fn note_ended(&mut self, count: usize) {
        (self.series, self.absence, self.ended_at) = (self.series - count, Some(ENDED), Some(Instant::now()));
    }

    /// Forgets the series that have been silent for too long.
    pub fn sweep(&mut self, measure: &Measure, now: Instant) {
        self.refused.take_if(|(pulse, _)| pulse.is_overdue(measure, now));
        self.overflow.take_if(|pulse| pulse.is_overdue(measure, now));
        self.sources.retain(|_, Source { series, is_scraped_pod, .. }| {
            let lost = series.extract_if(|_, series| {
                let stale_after = series.pulse.stale_after(measure);
                let usual = if *is_scraped_pod { HOLD_PODS_FOR } else { Duration::ZERO };
                let hold_for = measure.hold_for.unwrap_or(usual.max(stale_after));
                let is_silent = series.silence.is_some() || series.pulse.is_overdue(measure, now);
                is_silent && series.pulse.age(now) > hold_for
            });
            if let lost @ 1.. = lost.count() {
                (self.series, self.absence) =
                    (self.series - lost, Some("is stale: no good point of it comes any more"));
            }
            !series.is_empty()
        });
    }

    pub fn jobs(&self) -> impl Iterator<Item = u64> {
        self.sources.keys().map(|source| source.job)
    }

    pub fn awaits_second_points(&self) -> bool {
        let mut all = self.sources.values().flat_map(|source| source.series.values());
        all.any(|series| series.tally.is_unripe() && series.silence.is_none())
    }

    pub fn is_empty(&self) -> bool {
        self.series == 0
    }

    pub fn why_absent(&self, measure: &Measure) -> String {
        format!("{} {}", measure.name(), self.absence.unwrap_or("has not come through the pipeline"))
    }

    /// An error while series are turned away, since any answer could be too low.
    pub fn read(&self, measure: &Measure, now: Instant) -> Result<BTreeMap<&Group, Reading>, String> {
        if self.overflow.is_some() {
            let (name, limit) = (measure.name(), measure.max_series);
            return Err(format!(
                "{name} has more than {limit} series; narrow `match`, or raise `max_series`"
            ));
        }
        let mut groups = BTreeMap::<_, Gathered>::new();
        for source in self.sources.values() {
            for series in source.series.values() {
                groups.entry(&series.group).or_default().add(series, &source.name, measure, now);
            }
        }
        Ok(groups.into_iter().map(|(group, gathered)| (group, gathered.finish(measure))).collect())
    }
}

impl Source {
    fn new(sample: &Sample<'_>) -> Self {
        let names = ["k8s.pod.name", "instance", "job"].map(|key| sample.attribute(key));
        let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or("its sender");
        Self {
            name: format!("{name:.MAX_NAME_CHARS$}"),
            is_scraped_pod: sample.is_scraped() && !names[0].is_empty(),
            has_own_up: false,
            series: HashMap::default(),
        }
    }
}

impl Series {
    fn fail(&mut self, time: u64) {
        if time > self.tally.last.end {
            self.pulse
                .interval
                .get_or_insert(Duration::from_nanos(time - self.tally.last.end).min(ASSUMED_INTERVAL));
            self.silence = Some(Silence::ScrapeFailed(time));
        }
    }

    fn trouble(&self, measure: &Measure, now: Instant) -> Option<Unusable> {
        match self.silence {
            Some(Silence::ScrapeFailed(_)) => Some("is stale: its scrape failed"),
            Some(Silence::Unusable(why)) => Some(why),
            None => self.pulse.is_overdue(measure, now).then_some("is stale: its next point is overdue"),
        }
    }
}

impl Pulse {
    fn new(sample: &Sample<'_>, now: Now) -> Self {
        Self { last: now.instant, interval: None, is_scraped: sample.is_scraped() }
    }

    /// The longest pause counts as the interval.
    fn beat(&mut self, now: Instant) {
        let pause = now - std::mem::replace(&mut self.last, now);
        if pause > SAME_BATCH {
            self.interval = self.interval.max(Some(pause));
        }
    }

    fn age(&self, now: Instant) -> Duration {
        now - self.last
    }

    fn is_overdue(&self, measure: &Measure, now: Instant) -> bool {
        self.age(now) > self.stale_after(measure)
    }

    fn stale_after(&self, measure: &Measure) -> Duration {
        let least = if self.is_scraped { LEAST_STALE_AFTER_SCRAPED } else { LEAST_STALE_AFTER_PUSHED };
        let usual = least.max(self.interval.unwrap_or(ASSUMED_INTERVAL) * INTERVALS_UNTIL_STALE);
        measure.stale_after.unwrap_or(usual)
    }
}

/// A backlog must not pass for the present, and a point from the future would shut out all others.
fn check_time(measure: &Measure, time: u64, now: Now) -> Result<(), Unusable> {
    let difference = Duration::from_nanos(time.abs_diff(now.unix_nanos));
    match time < now.unix_nanos {
        true if difference > measure.stale_after.unwrap_or_default().max(MAX_CLOCK_DIFFERENCE) => {
            Err("is stale: its points are old when they arrive")
        }
        false if difference > MAX_CLOCK_DIFFERENCE => {
            Err("has points from the future; check the sender's clock")
        }
        _ => Ok(()),
    }
}
