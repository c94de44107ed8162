//! Which jobs want to scrape what, so that those of `unless_scraped` can leave it to the others.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::prometheus::{Labels, Target};

/// Where an exporter listens. One pod's port may have several addresses, such as its host's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Spot {
    Address(String),
    PodPort { uid: String, port: u16 },
}

impl Spot {
    pub fn of(discovered: &Labels<'_>, target: &Target) -> Vec<Self> {
        let uid = Some(discovered.get("__meta_kubernetes_pod_uid")).filter(|uid| !uid.is_empty());
        let pod_port = uid.zip(target.url.url().port_or_known_default());
        let pod_port = pod_port.map(|(uid, port)| Self::PodPort { uid: uid.to_owned(), port });
        pod_port.into_iter().chain([Self::Address(target.url.authority())]).collect()
    }
}

/// A job. The one that sorts first has the stronger claim.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claimant {
    pub yields: bool,
    pub receiver: Arc<str>,
    pub job: Arc<str>,
}

impl fmt::Display for Claimant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {:?} of the receiver {}", self.job, self.receiver)
    }
}

#[derive(Default)]
pub struct Claims(Mutex<State>);

#[derive(Default)]
struct State {
    by_claimant: HashMap<Claimant, HashSet<Spot>>,
    by_spot: HashMap<Spot, BTreeSet<Claimant>>,
    version: u64,
}

impl Claims {
    /// Replaces all that the job had claimed.
    pub fn declare(&self, claimant: Claimant, spots: HashSet<Spot>) {
        let State { by_claimant, by_spot, version } = &mut *self.0.lock();
        let before = by_claimant.remove(&claimant).unwrap_or_default();
        for spot in before.difference(&spots) {
            if by_spot.get_mut(spot).is_some_and(|all| all.remove(&claimant) && all.is_empty()) {
                by_spot.remove(spot);
            }
        }
        for spot in spots.difference(&before) {
            by_spot.entry(spot.clone()).or_default().insert(claimant.clone());
        }
        *version += u64::from(before != spots);
        by_claimant.extend((!spots.is_empty()).then_some((claimant, spots)));
    }

    pub fn withdraw(&self, claimant: &Claimant) {
        self.declare(claimant.clone(), HashSet::new());
    }

    /// The job to which `claimant` leaves a target that has these spots.
    pub fn stronger_than(&self, claimant: &Claimant, spots: &[Spot]) -> Option<Claimant> {
        let state = self.0.lock();
        let strongest = spots.iter().filter_map(|spot| state.by_spot.get(spot)?.first()).min();
        strongest.filter(|other| claimant.yields && *other < claimant).cloned()
    }

    /// Grows with every change.
    pub fn version(&self) -> u64 {
        self.0.lock().version
    }
}
