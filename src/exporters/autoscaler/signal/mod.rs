//! One signal: its load, its wake metric and its forecast, and what may be said of them.
//!
//! An answer may be too high for a while. It is never 0 while anything is in doubt.

mod first_round;
mod interruption;
mod standing;
mod state;

use std::collections::BTreeSet;
use std::sync::Arc;

use http::StatusCode;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use self::state::State;
use super::Refusal;
use super::definition::{Definition, Measure};
use super::lead_time::LeadTimes;
use super::sample::Sample;
use super::table::Now;
use super::tally::Unusable;
use crate::config::Section;
use crate::forecast::{self, Forecasts, Group};
use crate::pipeline::{Context, Counter, Coverage};
use crate::throttle::Throttle;

pub use standing::Standing;

const MAX_GROUPS_NAMED: usize = 5;

pub struct Signal {
    pub name: String,
    pub definition: Definition,
    pub forecast: Option<(Arc<Forecasts>, forecast::Settings)>,
    state: Arc<Mutex<State>>,
    exporter: String,
    coverage: Arc<Coverage>,
    /// Its place in the configuration, for logs.
    path: String,
    ignored_points: Counter,
    logs: Throttle,
}

/// Holds a signal while it takes a request, so that nobody reads half a scrape.
pub struct Update<'a> {
    signal: &'a Signal,
    state: MutexGuard<'a, State>,
    now: Now,
}

pub struct Answer {
    pub total: Standing,
    pub groups: Vec<(Group, Standing)>,
}

impl Signal {
    pub fn read(cx: &Context<'_>, name: &str, at: &Section<'_>) -> Self {
        let (definition, id) = (Definition::read(at), format!("{}.{name}", cx.id));
        let forecast = at.block("forecast").map(|block| {
            let group_by = definition.group_by();
            let settings = forecast::Settings::read(&block, &group_by);
            let new = || Forecasts::new(&id, settings.clone());
            (cx.lasting.adopt(&format!("{id} {group_by:?}"), new), settings)
        });
        let help = "Points of a signal's metrics that could not be used.";
        let labels = [("exporter", cx.id), ("signal", name)];
        Self {
            name: name.to_owned(),
            state: cx.lasting.adopt(&format!("{id} {definition:?}"), || Mutex::new(State::new())),
            exporter: cx.id.to_owned(),
            coverage: cx.service.shared(),
            definition,
            forecast,
            path: at.path().to_owned(),
            ignored_points: cx.meter.counter("otolith_autoscaler_ignored_points", help, &labels),
            logs: Throttle::default(),
        }
    }

    pub fn update(&self, now: Now) -> Update<'_> {
        Update { signal: self, state: self.state.lock(), now }
    }

    fn ignore(&self, measure: &Measure, why: Unusable) {
        self.ignored_points.add(1);
        if self.logs.fault() {
            tracing::warn!("{}: ignored a point, as {} {why}", self.path, measure.name());
        }
    }

    /// Called on a timer, so that series expire and forecasts learn whether or not anyone asks.
    pub fn tick(&self, lead_times: &LeadTimes) {
        let mut state = self.state.lock();
        let Ok(standings) = state.standings(self) else { return };
        let known = self.forecast_groups();
        state.workloads.retain(|group, _| standings.contains_key(group) || known.contains(group));
        let Some((forecasts, _)) = &self.forecast else { return };
        let lead_time = |group| state.workloads.get(group).and_then(|workload| lead_times.of(workload));
        for (group, standing) in standings.iter().filter(|(_, standing)| standing.check().is_ok()) {
            forecasts.observe(group, Timestamp::now(), standing.present, lead_time(group));
            if is_unlabeled(group) && standing.wake.is_some() {
                for asleep in known.iter().filter(|group| !standings.contains_key(group)) {
                    forecasts.observe_asleep(asleep, Timestamp::now(), standing.present, lead_time(asleep));
                }
            }
        }
    }

    /// Those that have a history or a schedule, whether or not they have series now.
    fn forecast_groups(&self) -> BTreeSet<Group> {
        let Some((forecasts, settings)) = &self.forecast else { return BTreeSet::new() };
        forecasts.groups().into_iter().chain(settings.scheduled_groups().cloned()).collect()
    }

    /// A question must not seem to narrow the answer when it cannot.
    pub fn check_labels<'a>(&self, mut labels: impl Iterator<Item = &'a str>) -> Result<(), Refusal> {
        let known = self.definition.group_by();
        labels.find(|label| !known.iter().any(|known| known == label)).map_or(Ok(()), |label| {
            let error = format!("`{}` is not grouped by `{label}`; its `group_by` is {known:?}", self.name);
            Err((StatusCode::BAD_REQUEST, error))
        })
    }

    /// For the chosen groups together; or why there is no answer.
    pub fn answer(&self, is_chosen: impl Fn(&Group) -> bool) -> Result<Answer, String> {
        let groups = self.groups(is_chosen)?;
        let each = groups.iter().map(|(_, standing)| standing.clone());
        let total = each.reduce(|a, b| a.join(b, self.definition.adds_up())).ok_or("there is no group")?;
        total.check()?;
        Ok(Answer { total, groups })
    }

    /// Some of them may be unfit to serve by themselves.
    pub fn groups(&self, is_chosen: impl Fn(&Group) -> bool) -> Result<Vec<(Group, Standing)>, String> {
        let mut groups = Vec::from_iter(self.state.lock().standings(self)?);
        if groups.iter().any(|(group, _)| is_chosen(group)) {
            groups.retain(|(group, _)| is_chosen(group));
        } else {
            let known =
                Vec::from_iter(groups.iter().take(MAX_GROUPS_NAMED).map(|(group, _)| describe(group)));
            groups.retain(|(group, standing)| is_unlabeled(group) && standing.wake.is_some());
            if groups.is_empty() {
                return Err(format!("no group fits the selection; among those with series are {known:?}"));
            }
            if let Some(group) = self.forecast_groups().into_iter().find(|group| is_chosen(group)) {
                groups[0].0 = group;
            }
        }
        // A wake metric for all groups may count the same requests as their servers do.
        let of_others: f64 =
            groups.iter().filter(|(group, _)| !is_unlabeled(group)).map(|(_, it)| it.present).sum();
        for (_, shared) in groups.iter_mut().filter(|(group, it)| {
            self.definition.adds_up() && of_others > 0.0 && is_unlabeled(group) && it.wake.is_some()
        }) {
            shared.present = (shared.present - of_others).max(shared.load);
            shared.value = shared.present;
        }
        if let Some((forecasts, _)) = &self.forecast {
            for (group, standing) in &mut groups {
                let outlook = forecasts.outlook(group, Timestamp::now(), standing.present);
                (standing.value, standing.forecast) = (outlook.value, Some(outlook));
            }
        }
        Ok(groups)
    }
}

impl Update<'_> {
    pub fn take_failure(&mut self, up: &Sample<'_>) {
        self.state.take_failure(up, self.now);
    }

    pub fn take(&mut self, sample: &Sample<'_>) {
        self.state.take(self.signal, sample, self.now);
    }
}

/// Of a wake metric that lacks the attributes of `group_by`, and so speaks for every group.
fn is_unlabeled(group: &Group) -> bool {
    group.values().all(String::is_empty)
}

pub fn describe(group: &Group) -> String {
    Vec::from_iter(group.iter().map(|(label, value)| format!("{label}={value}"))).join(",")
}
