//! Chooses the one resource that `target_info` describes for each job and instance.
//!
//! A processor may file a target's series under several resources. Queries join on `job` and
//! `instance`, and fail if that finds more than one `target_info`, so only the first gets one.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::RandomState;

#[derive(Default)]
pub struct Described {
    /// For each job and instance of the request in hand, its first resource. Both are hashed.
    resources: HashMap<u64, u64>,
    /// The last target, its time and its resource. A scrape may be cut between two requests.
    last: Option<((u64, u64), u64)>,
    hasher: RandomState,
}

impl Described {
    pub fn begin_request(&mut self) {
        self.resources.clear();
    }

    pub fn is_first(&mut self, job_and_instance: impl Hash, unix_nanos: u64, resource: impl Hash) -> bool {
        let (target, resource) = (self.hasher.hash_one(job_and_instance), self.hasher.hash_one(resource));
        let of_same_scrape = self.last.filter(|(scrape, _)| *scrape == (target, unix_nanos));
        let first =
            *self.resources.entry(target).or_insert(of_same_scrape.map_or(resource, |(_, first)| first));
        self.last = Some(((target, unix_nanos), first));
        first == resource
    }
}
