//! What a signal has heard, and the doubts that this leaves of each group. It outlives a reload.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::first_round::FirstRound;
use super::interruption::Interruption;
use super::{Signal, Standing, describe, is_unlabeled};
use crate::exporters::autoscaler::definition::Definition;
use crate::exporters::autoscaler::lead_time::workload_of;
use crate::exporters::autoscaler::sample::{Sample, UP};
use crate::exporters::autoscaler::table::{Now, Table};
use crate::forecast::Group;
use crate::pipeline::Gap;

pub struct State {
    made: Instant,
    /// When it was first asked, and so had begun to get data.
    opened: Option<Instant>,
    load: Table,
    wake: Table,
    first_round: FirstRound,
    /// Once it has, `first_round` is no longer asked.
    has_answered: bool,
    interruption: Interruption,
    /// Kept while a group has no pods, since that is when its lead time matters.
    pub workloads: BTreeMap<Group, String>,
}

impl State {
    pub fn new() -> Self {
        let (opened, load, wake, first_round, has_answered, interruption, workloads) = Default::default();
        Self { made: Instant::now(), opened, load, wake, first_round, has_answered, interruption, workloads }
    }

    pub fn take_failure(&mut self, up: &Sample<'_>, now: Now) {
        [&mut self.load, &mut self.wake].into_iter().for_each(|table| table.take_up(up, now));
    }

    pub fn take(&mut self, signal: &Signal, sample: &Sample<'_>, now: Now) {
        let Self { load, wake, first_round, workloads, .. } = self;
        let mut tables = [(load, false), (wake, true)];
        if sample.metric.name == UP {
            if sample.is_scraped() {
                first_round.note_scrape(sample.source, now.instant);
            }
            tables.iter_mut().for_each(|(table, _)| table.take_up(sample, now));
        }
        for (measure, (table, is_wake)) in signal.definition.measures().zip(tables) {
            let named = measure.metrics.iter().enumerate();
            for (index, part) in named.filter_map(|(index, name)| Some((index, sample.part_named(name)?))) {
                match table.take(measure, (index, part), sample, now) {
                    Ok(Some(_)) if !is_wake => {
                        workloads.extend(measure.group_of(sample).ok().zip(workload_of(sample)))
                    }
                    Ok(Some(new))
                        if !sample.is_scraped()
                            || first_round.is_over_for(sample.source.job, now.instant) == Some(true) =>
                    {
                        new.count_first_event(measure.window)
                    }
                    Ok(_) => {}
                    Err(why) => signal.ignore(measure, why),
                }
            }
        }
    }

    /// Never empty.
    pub fn standings(&mut self, signal: &Signal) -> Result<BTreeMap<Group, Standing>, String> {
        let (definition, gap, now) =
            (&signal.definition, signal.coverage.gap(&signal.exporter), Instant::now());
        let Definition { load: of_load, wake: of_wake, wake_limit } = definition;
        for (table, measure) in [&mut self.load, &mut self.wake].into_iter().zip(definition.measures()) {
            table.sweep(measure, now);
        }
        let opened = *self.opened.get_or_insert(now);
        self.interruption.check(gap.as_ref(), &self.load, &self.wake, now)?;
        if self.load.is_empty() && self.wake.is_empty() {
            let tables = [&self.load, &self.wake].into_iter().zip(definition.measures());
            return Err(
                Vec::from_iter(tables.map(|(table, measure)| table.why_absent(measure))).join(", and ")
            );
        }
        let early = "some targets may not have been scraped yet; ask again in one scrape interval";
        // A signal that a reload has made cannot even tell whether its workload sleeps.
        if !self.has_answered && now - opened < signal.coverage.round_joined_at(&signal.exporter, self.made) {
            return Err(early.to_owned());
        }
        self.has_answered = self.has_answered || self.has_seen_all(now);
        let loads = self.load.read(of_load, now)?;
        let wakes =
            of_wake.as_ref().map(|measure| self.wake.read(measure, now)).transpose()?.unwrap_or_default();
        let early = (!self.has_answered).then(|| early.to_owned());
        // Requests that wait for a sleeping workload need not wait for other jobs too.
        let is_waking = loads.is_empty() && wakes.values().any(|wake| wake.value > 0.0);
        if let Some(early) = early.clone().filter(|_| !is_waking) {
            return Err(early);
        }
        let shared_wake = wakes.iter().find(|(group, _)| is_unlabeled(group)).map(|(_, reading)| reading);
        let standing = |&group: &&Group| {
            let load = loads.get(group);
            let wake = wakes.get(group).or(shared_wake.filter(|_| load.is_some_and(|load| !load.is_heard)));
            let mut standing = Standing::of(load, wake, *wake_limit);
            if load.is_none() {
                standing.doubt =
                    standing.doubt.or_else(|| early.clone()).or_else(|| self.load.refusal(of_load));
            }
            // A workload must not go to zero while nothing could bring it back.
            if let Some(measure) = of_wake.as_ref().filter(|_| wake.is_none() && standing.doubt.is_none()) {
                standing.doubt = match shared_wake {
                    Some(shared) => shared.doubt.clone(),
                    None if wakes.is_empty() => {
                        Some(format!("the wake metric {}", self.wake.why_absent(measure)))
                    }
                    None => Some(format!(
                        "the wake metric {} has no series for {}",
                        measure.name(),
                        describe(group)
                    )),
                };
            }
            // A job that never finds its targets must not keep awake a group whose pods were found.
            standing.doubt = standing.doubt.or_else(|| match &gap {
                Some(Gap::Undiscovered(why)) if load.is_none() => Some(why.clone()),
                Some(Gap::Unscraped(why) | Gap::Interrupted(why)) => Some(why.clone()),
                _ => None,
            });
            (group.clone(), standing)
        };
        Ok(BTreeSet::from_iter(loads.keys().chain(wakes.keys())).into_iter().map(standing).collect())
    }

    /// With no series of the load, any job may be the one that has them.
    fn has_seen_all(&self, now: Instant) -> bool {
        let mut jobs = self.load.jobs().chain(self.wake.jobs());
        match self.load.is_empty() {
            true => self.first_round.is_over(now),
            false => jobs.all(|job| self.first_round.is_over_for(job, now) != Some(false)),
        }
    }
}
