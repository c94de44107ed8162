//! Chooses the one resource that `target_info` describes for each job and instance.
//!
//! A processor may file a target's series under several resources. Queries join on `job` and
//! `instance`, and fail if that finds more than one `target_info`, so only the first gets one, and
//! none does if the target's page had its own.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::RandomState;

/// Senders choose the targets, so what is known of them is forgotten at this many.
const MAX_REMEMBERED: usize = 100_000;

/// Targets and resources are known by their hashes.
#[derive(Default)]
pub struct Described {
    /// For each job and instance of the request in hand, its first resource, and the time that
    /// its `target_info` has reached in that request.
    resources: HashMap<u64, (u64, Option<u64>)>,
    /// The last target, its time and its resource. A scrape may be cut between two requests.
    last: Option<((u64, u64), u64)>,
    /// For each target, its last scrape with a `target_info` on the page.
    scraped: Times,
    /// For each target, the newest `target_info` that the backend has. It refuses an older one.
    stored: Times,
    hasher: RandomState,
}

#[derive(Default)]
struct Times(HashMap<u64, u64>);

impl Times {
    fn raise(&mut self, key: u64, unix_nanos: u64) {
        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        let time = self.0.entry(key).or_default();
        *time = unix_nanos.max(*time);
    }

    fn has_reached(&self, key: u64, unix_nanos: u64) -> bool {
        self.0.get(&key).is_some_and(|&time| time >= unix_nanos)
    }
}

impl Described {
    pub fn begin_request(&mut self) {
        self.resources.clear();
    }

    /// Until then, the request may come again in halves.
    pub fn note_stored(&mut self) {
        for (target, (_, time)) in self.resources.drain() {
            time.into_iter().for_each(|time| self.stored.raise(target, time));
        }
    }

    pub fn note_scraped(&mut self, job_and_instance: impl Hash, unix_nanos: u64) {
        self.scraped.raise(self.hasher.hash_one(job_and_instance), unix_nanos);
    }

    /// Whether this resource is to have a `target_info` at this time.
    pub fn is_due(&mut self, job_and_instance: impl Hash, unix_nanos: u64, resource: impl Hash) -> bool {
        let (target, resource) = (self.hasher.hash_one(job_and_instance), self.hasher.hash_one(resource));
        let of_same_scrape = self.last.filter(|(scrape, _)| *scrape == (target, unix_nanos));
        let (first, reached) = self
            .resources
            .entry(target)
            .or_insert((of_same_scrape.map_or(resource, |(_, first)| first), None));
        self.last = Some(((target, unix_nanos), *first));
        let is_due = *first == resource
            && *reached < Some(unix_nanos)
            && !self.scraped.has_reached(target, unix_nanos)
            && !self.stored.has_reached(target, unix_nanos);
        if is_due {
            *reached = Some(unix_nanos);
        }
        is_due
    }
}
