//! Whether each target has had its turn since the start.
//!
//! The targets of a job are spread over its interval. Until the first of them is scraped again, a
//! sum lacks some pods, and an idle gateway could pass for an idle workload. This goes by the data alone,
//! so unlike `Coverage` it also knows of targets that another process scrapes.

use std::time::Instant;

use foldhash::HashMap;

use crate::exporters::autoscaler::sample::SourceId;
use crate::pipeline::LONGEST_ROUND;

const MAX_JOBS: usize = 10_000;

#[derive(Default)]
pub struct FirstRound {
    began: Option<Instant>,
    /// For each job, its first target, until that comes again.
    awaited: HashMap<u64, Option<SourceId>>,
}

impl FirstRound {
    pub fn note_scrape(&mut self, target: SourceId, now: Instant) {
        self.began.get_or_insert(now);
        if let Some(first) = self.awaited.get_mut(&target.job) {
            first.take_if(|first| *first == target);
        } else if !self.is_overdue(now) && self.awaited.len() < MAX_JOBS {
            self.awaited.insert(target.job, Some(target));
        }
    }

    /// `None` for a job of which no scrape has been seen.
    pub fn is_over_for(&self, job: u64, now: Instant) -> Option<bool> {
        if self.is_overdue(now) { Some(true) } else { self.awaited.get(&job).map(Option::is_none) }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.is_overdue(now) || self.awaited.values().all(Option::is_none)
    }

    fn is_overdue(&self, now: Instant) -> bool {
        self.began.is_some_and(|began| now - began > LONGEST_ROUND)
    }
}
