//! The forecast of one series.
//!
//! - Values that cannot be demand are passed over, and late ones only fill gaps in the history.
//! - Observing and answering are cheap. Fitting is not, so it is a job that can run elsewhere.
//! - The answer is never below the present value, and an idle signal's comes down to exactly 0.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::accuracy::{Accuracy, Prediction};
use super::burst::Burst;
use super::curve::{self, Curve};
use super::history::History;
use super::limiter::Limiter;
use super::season::Season;
use super::settings::{Cycle, Mode};
use super::{Group, HOUR, MINUTE, Seconds, Settings, is_demand};

/// This many late values in a row, each after the last, mean that the clock was set back.
const LATE_VALUES_OF_A_CLOCK_CHANGE: u32 = 3;
/// A season wakes an idle signal only for a rise of this share of its peak.
const MIN_WAKING_RISE: f64 = 0.02;
/// How much of a history from elsewhere is replayed, to learn the running error.
const REHEARSAL: Seconds = 6.0 * HOUR;
/// How far back a [`Track`] goes.
const TRACKED: Seconds = 3.0 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Learning,
    Shadow,
    Active,
    FallenBack,
}

#[derive(Clone, Debug, Serialize)]
pub struct Outlook {
    /// What to serve.
    pub value: f64,
    /// What `mode: active` serves, or would.
    pub active_value: f64,
    pub status: Status,
    pub note: Option<String>,
    /// One lead time ahead.
    pub predicted: Option<f64>,
    pub error: Option<f64>,
    pub no_change_error: Option<f64>,
    pub burst: bool,
    /// The known peak that is under way, or less than a lead time off.
    pub scheduled: Option<f64>,
    pub lead_time_seconds: f64,
}

/// The last hours, a point for each minute.
#[derive(Default)]
pub struct Track {
    pub actual: Vec<(Seconds, f64)>,
    /// Each at the time when it was due, so they reach one lead time ahead.
    pub predicted: Vec<(Seconds, f64)>,
}

pub struct Forecaster {
    settings: Arc<Settings>,
    group: Group,
    lead: Seconds,
    history: History,
    predictions: History,
    /// The time of the last value that came in order.
    now: Option<Seconds>,
    /// The time of the last that the group's own series gave.
    last_seen: Option<Seconds>,
    /// The time of the last late value, and how many came in a row.
    late: Option<(Seconds, u32)>,
    fit: Option<Fit>,
    accuracy: Accuracy,
    burst: Burst,
    limiter: Option<Limiter>,
}

pub(super) struct Fit {
    at: Seconds,
    curve: Option<Arc<Curve>>,
    season: Arc<Season>,
    season_at: Seconds,
    cycle: Cycle,
}

impl Forecaster {
    pub fn new(settings: Arc<Settings>, group: Group) -> Self {
        Self {
            lead: settings.lead(None),
            settings,
            group,
            history: History::default(),
            predictions: History::default(),
            now: None,
            last_seen: None,
            late: None,
            fit: None,
            accuracy: Accuracy::default(),
            burst: Burst::default(),
            limiter: None,
        }
    }

    pub fn observe(&mut self, at: Seconds, value: f64, measured_lead: Option<Duration>) {
        self.observe_asleep(at, value, measured_lead);
        self.last_seen = self.now;
    }

    /// For a value that stands in for the group's own.
    pub(super) fn observe_asleep(&mut self, at: Seconds, value: f64, measured_lead: Option<Duration>) {
        if !is_demand(value) {
            return;
        }
        if self.is_late(at) {
            self.history.fill(at, value);
        } else {
            (self.now, self.lead) = (Some(at), self.settings.lead(measured_lead));
            self.history.record(at, value);
            self.learn(at, value);
        }
        self.history.trim(self.now.unwrap_or(at), self.settings.season.memory());
    }

    /// Fits on this thread, if that is due, and then observes.
    pub fn replay(&mut self, at: Seconds, value: f64) {
        if let Some(job) = self.fit_job() {
            self.adopt(job());
        }
        self.observe(at, value, Some(Duration::from_secs_f64(self.lead)));
    }

    pub fn outlook(&self, at: Seconds, present: f64) -> Outlook {
        let curve = self.curve(at).filter(|_| is_demand(present));
        let errors = curve.and(self.accuracy.errors());
        let scheduled = self.settings.schedule.highest(&self.group, at, self.lead);
        let limited = curve.and_then(|curve| self.limited(curve, at, present)).map(|limiter| limiter.answer);
        let active_value = limited.into_iter().chain(scheduled).fold(present, f64::max);
        let lack = curve.and_then(|curve| curve.season.lack).map(str::to_owned);
        let (status, note) = match (curve, errors) {
            (None, _) if !is_demand(present) => {
                (Status::Learning, Some("the value is no amount of demand".into()))
            }
            (None, _) => {
                let note =
                    format!("too little history: a forecast takes the last {} minutes", curve::MIN_BINS);
                (Status::Learning, Some(note))
            }
            (_, None) => {
                (Status::Learning, Some("too little history: too few predictions have come due".into()))
            }
            _ if self.settings.mode == Mode::Shadow => (Status::Shadow, lack),
            _ if self.is_trusted() => (Status::Active, lack),
            _ => (Status::FallenBack, Some("the forecast has lately been worse than \"no change\"".into())),
        };
        Outlook {
            value: if self.settings.mode == Mode::Active { active_value } else { present },
            active_value,
            status,
            note,
            predicted: curve.map(|curve| self.predict(curve, at, present).value),
            error: errors.map(|errors| errors.prediction),
            no_change_error: errors.map(|errors| errors.no_change),
            burst: curve.is_some() && self.burst.is_on,
            scheduled,
            lead_time_seconds: self.lead,
        }
    }

    /// The work of fitting, if it is due. Its result is for [`Self::adopt`].
    pub(super) fn fit_job(&self) -> Option<impl FnOnce() -> Fit + Send + use<>> {
        let (now, lead, cycle) = (self.now?, self.lead, self.settings.season);
        let last = self.fit.as_ref().filter(|fit| fit.cycle == cycle);
        let is_fresh = |since: Seconds, span: Seconds| (0.0..span).contains(&(now - since));
        if last.is_some_and(|fit| is_fresh(fit.at, fit.curve.as_deref().map_or(MINUTE, Curve::refit_after))) {
            return None;
        }
        let kept = last
            .filter(|fit| is_fresh(fit.season_at, if fit.season.lack.is_some() { HOUR } else { 6.0 * HOUR }))
            .map(|fit| (Arc::clone(&fit.season), fit.season_at));
        let history = self.history.clone();
        Some(move || {
            let (season, season_at) =
                kept.unwrap_or_else(|| (Arc::new(Season::fit(&history, now, cycle)), now));
            let curve = Curve::fit(&history, Arc::clone(&season), now, lead).map(Arc::new);
            Fit { at: now, curve, season, season_at, cycle }
        })
    }

    pub(super) fn adopt(&mut self, fit: Fit) {
        self.fit = Some(fit);
    }

    /// The work of making a forecaster that knows this one's history and, where that has gaps,
    /// `older`. It replays the last hours, so that it has a running error from the start.
    pub(super) fn rehearsal(&self, older: History, now: Seconds) -> impl FnOnce() -> Self + use<> {
        let mut next = Self { lead: self.lead, ..Self::new(Arc::clone(&self.settings), self.group.clone()) };
        let mut all = self.history.clone();
        move || {
            all.fill_from(&older);
            let end = all.points().rfind(|&(at, _)| at <= now).map_or(now, |(at, _)| at);
            let replayed = end - REHEARSAL - next.lead..=end;
            for (at, value) in all.points() {
                if replayed.contains(&at) { next.replay(at, value) } else { next.history.fill(at, value) }
            }
            next.history.trim(now, next.settings.season.memory());
            next
        }
    }

    /// Gives way to the result of a rehearsal, which gets what was observed meanwhile.
    pub(super) fn give_way_to(&mut self, mut next: Self) {
        next.history.fill_from(&self.history);
        next.configure(Arc::clone(&self.settings));
        *self = Self { limiter: self.limiter, ..next };
    }

    pub(super) fn configure(&mut self, settings: Arc<Settings>) {
        self.lead = settings.lead(Some(Duration::from_secs_f64(self.lead)));
        self.settings = settings;
    }

    pub(super) fn history(&self) -> &History {
        &self.history
    }

    pub(super) fn last_seen(&self) -> Option<Seconds> {
        self.last_seen
    }

    pub(super) fn track(&self, now: Seconds) -> Track {
        let recent = |history: &History| history.points().filter(|&(at, _)| at >= now - TRACKED).collect();
        Track { actual: recent(&self.history), predicted: recent(&self.predictions) }
    }

    fn is_late(&mut self, at: Seconds) -> bool {
        let run = self.late.take().filter(|&(last, _)| at > last).map_or(1, |(_, run)| run + 1);
        if self.now.is_none_or(|now| at >= now) {
            return false;
        }
        if run < LATE_VALUES_OF_A_CLOCK_CHANGE {
            self.late = Some((at, run));
            return true;
        }
        self.accuracy.forget_pending();
        false
    }

    fn learn(&mut self, at: Seconds, value: f64) {
        let Some(curve) = self.curve(at).cloned() else {
            self.limiter = None;
            return;
        };
        self.accuracy.score(at, value, curve.peak);
        let prediction = self.predict(&curve, at, value);
        self.accuracy.expect(prediction);
        self.predictions.record(prediction.due, prediction.value);
        self.predictions.trim(prediction.due, TRACKED + self.lead + HOUR);
        self.burst.observe(at, value - curve.season.at(at), curve.peak, self.lead);
        self.limiter = self.limited(&curve, at, value);
    }

    fn curve(&self, at: Seconds) -> Option<&Arc<Curve>> {
        self.fit.as_ref()?.curve.as_ref().filter(|curve| curve.is_valid_at(at))
    }

    fn is_trusted(&self) -> bool {
        self.accuracy.errors().is_some_and(|errors| errors.prediction <= errors.no_change)
    }

    fn predict(&self, curve: &Curve, at: Seconds, present: f64) -> Prediction {
        let due = at + self.lead;
        let (deviation, expected) = (present - curve.at(at), curve.at(due));
        let value = match present {
            0.0 => waking_rise(curve, at, due),
            _ => (expected + self.accuracy.persistence() * deviation).max(0.0),
        };
        Prediction { made: at, due, value, present, deviation, expected }
    }

    /// The most that the signal is expected to be from now until one lead time ahead.
    fn expected(&self, curve: &Curve, at: Seconds, present: f64) -> f64 {
        let steps = (self.lead / (5.0 * MINUTE)).ceil();
        let times = (1..=steps as u32).map(|step| at + self.lead * f64::from(step) / steps);
        if present == 0.0 {
            return times.map(|then| waking_rise(curve, at, then)).fold(0.0, f64::max);
        }
        // Too little costs more than too much, so all of a deviation upwards is taken to last.
        let deviation = present - curve.at(at);
        let lasting = deviation.max(self.accuracy.persistence() * deviation);
        times.map(|then| curve.at(then) + lasting).fold(present, f64::max)
    }

    /// `None` while learning, when the present value is served as it is.
    fn limited(&self, curve: &Curve, at: Seconds, present: f64) -> Option<Limiter> {
        self.accuracy.errors()?;
        let expected = if self.is_trusted() { self.expected(curve, at, present) } else { present };
        // Bursts are what makes a prediction fail, so they count after a fall back too.
        let wanted = if present > 0.0 { expected.max(present + self.burst.growth) } else { expected };
        let last = self.limiter.unwrap_or(Limiter::new(at, present));
        Some(last.toward(wanted, at, present, curve.peak, &self.settings))
    }
}

/// What to expect of a signal that is 0. An HPA wakes a workload for 0.001, so neither a fading
/// trend nor a ripple in the season may count.
fn waking_rise(curve: &Curve, at: Seconds, then: Seconds) -> f64 {
    let rise = curve.season.at(then) - curve.season.at(at);
    if rise > MIN_WAKING_RISE * curve.peak { rise } else { 0.0 }
}
