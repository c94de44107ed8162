//! Keeps one task for each target of a job, so that a slow target delays no other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::debut::{Debut, Discovery, SETTLING};
use super::task::{Change, Outlet, Task};
use crate::pipeline::{Covered, Gap, LONGEST_ROUND};
use crate::prometheus::{Labels, Outcome, Pool, Target};
use crate::throttle::Throttle;

/// Each time that the process wakes, its code and buffers have left the CPU's caches. So targets whose
/// turns would come this close together share one, a few at a time.
const SHARED_TURN: Duration = Duration::from_millis(250);
const MOST_IN_A_TURN: u32 = 5;

/// Dropping it ends the job, and marks its series stale.
pub struct RunningPool {
    pool: Arc<Pool>,
    outlet: Arc<ArcSwap<Outlet>>,
    /// By the target's identity.
    active: HashMap<String, Active>,
    /// The version of what `active` was made from.
    seen: Option<u64>,
    /// What the active targets still have of the job's earlier settings.
    outdated: Option<Outdated>,
    is_over_limit: Arc<AtomicBool>,
    pub invalid_targets: Throttle,
    debut: Debut,
    /// In this time each target has had a turn, even if it is down.
    pub round: Duration,
    /// Whether monitors or an allocator gave the job, rather than the configuration.
    pub is_listed: bool,
    _polling: DropGuard,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outdated {
    Client,
    Job,
}

struct Active {
    labels: Labels<'static>,
    url: Box<str>,
    last: Arc<Mutex<Option<Outcome>>>,
    /// Whether a scrape has ever succeeded with these settings.
    is_heard: Arc<AtomicBool>,
    /// Dropping it ends the task. Boxed, since a channel sets aside room for 32 messages.
    changes: mpsc::UnboundedSender<Box<Change>>,
}

impl RunningPool {
    pub fn new(pool: Arc<Pool>, outlet: Arc<ArcSwap<Outlet>>, tasks: &mut JoinSet<()>) -> Self {
        let (active, seen, outdated, is_over_limit, invalid_targets, debut, round, is_listed) =
            Default::default();
        let _polling = poll(pool.clone(), tasks);
        Self {
            pool,
            outlet,
            active,
            seen,
            outdated,
            is_over_limit,
            invalid_targets,
            debut,
            round,
            is_listed,
            _polling,
        }
    }

    /// Takes the job's current settings. Its targets follow at the next `scrape_only`.
    pub fn change_to(&mut self, pool: &Arc<Pool>, tasks: &mut JoinSet<()>) {
        if !Arc::ptr_eq(&self.pool, pool) {
            let outdated =
                if self.pool.job.reads_pages_like(&pool.job) { Outdated::Client } else { Outdated::Job };
            self.outdated = self.outdated.max(Some(outdated));
            (self.pool, self._polling) = (pool.clone(), poll(pool.clone(), tasks));
        }
    }

    pub fn has_begun(&self) -> bool {
        self.seen.is_some()
    }

    /// Whether the targets must be worked out again, which the caller then does.
    pub fn is_due(&mut self, version: u64) -> bool {
        let is_new = self.seen.replace(version) != Some(version);
        // A job that has changed keeps its old targets until it knows the new ones.
        if self.outdated.is_some() { self.pool.has_answered() } else { is_new }
    }

    pub fn gap(&mut self, discovery: Discovery) -> Option<Gap> {
        let are_heard = || self.active.values().all(|active| active.is_heard.load(Ordering::Relaxed));
        self.debut.advance(discovery, self.round, are_heard);
        self.debut.gap(&self.pool.job.name)
    }

    pub fn has_targets(&self) -> bool {
        !self.active.is_empty()
    }

    /// Another job has ended. If this one is new, it may be that one under another name.
    pub fn succeed_another(&mut self, covered: &Covered) {
        if !self.debut.is_over() {
            self.debut.interrupt(if self.has_targets() { self.round } else { LONGEST_ROUND });
            covered.widen(self.debut.gap(&self.pool.job.name));
        }
    }

    pub fn last_outcomes(&self) -> HashMap<String, Outcome> {
        self.active
            .iter()
            .filter_map(|(identity, it)| Some((identity.clone(), it.last.lock().clone()?)))
            .collect()
    }

    /// Of the targets that are new, the first is scraped after `delay`, and the others are spread
    /// over the interval.
    pub fn scrape_only(
        &mut self,
        mut wanted: IndexMap<String, Target>,
        delay: Duration,
        covered: &Covered,
        tasks: &mut JoinSet<()>,
    ) {
        // A graph that scraped nothing has come in between, and the tasks ended with the one before it.
        self.active.retain(|_, active| !active.changes.is_closed());
        let (outdated, client) = (self.outdated.take(), self.pool.client.clone());
        let turns = wanted.values().map(|target| target.interval + target.timeout + SETTLING);
        self.round = turns.max().unwrap_or_default();
        let is_over_limit = self.pool.job.limits.targets.is_some_and(|limit| wanted.len() > limit);
        self.is_over_limit.store(is_over_limit, Ordering::Relaxed);

        let gone = self.active.extract_if(|identity, _| outdated.is_some() || !wanted.contains_key(identity));
        let mut gone: HashMap<_, _> = gone.map(|(_, gone)| (gone.labels.clone(), gone)).collect();
        wanted.retain(|identity, _| !self.active.contains_key(identity));
        self.foresee(outdated, &gone, &wanted, delay);
        // Ahead of any stale marker.
        covered.widen(self.debut.gap(&self.pool.job.name));

        let count = wanted.len() as u32;
        for ((identity, target), index) in wanted.into_iter().zip(0..) {
            let offset = place_in(target.interval, index, count);
            // The same labels stay with the same task, which keeps their samples in order.
            let url = target.url.url().as_str().into();
            if let Some(kept) = gone.remove(&target.labels) {
                let change = match outdated {
                    None => Change::Move(target),
                    Some(Outdated::Client) => Change::Reconnect(target, client.clone(), offset),
                    Some(Outdated::Job) => {
                        kept.is_heard.store(false, Ordering::Relaxed);
                        Change::Restart(target, client.clone(), offset)
                    }
                };
                _ = kept.changes.send(Box::new(change));
                self.active.insert(identity, Active { url, ..kept });
                continue;
            }
            let ((changes, changed), labels) = (mpsc::unbounded_channel(), target.labels.clone());
            let task = Task {
                outlet: self.outlet.clone(),
                is_over_limit: self.is_over_limit.clone(),
                last: Arc::default(),
                is_heard: Arc::default(),
                changed,
            };
            let (last, is_heard) = (task.last.clone(), task.is_heard.clone());
            self.active.insert(identity, Active { labels, url, last, is_heard, changes });
            let first = Instant::now() + delay + offset;
            tasks.spawn(task.run(target, client.clone(), first));
        }
    }

    /// Notes which series will be missing once the `coming` targets have replaced those that are `gone`.
    fn foresee(
        &mut self,
        outdated: Option<Outdated>,
        gone: &HashMap<Labels<'static>, Active>,
        coming: &IndexMap<String, Target>,
        delay: Duration,
    ) {
        let (kept, new): (Vec<_>, Vec<_>) =
            coming.values().partition(|target| gone.contains_key(&target.labels));
        let kept: HashSet<_> = kept.into_iter().map(|target| &target.labels).collect();
        let ending =
            gone.values().filter(|old| !kept.contains(&old.labels) && old.is_heard.load(Ordering::Relaxed));
        let ending: HashSet<_> = ending.map(|old| &*old.url).collect();
        let is_reload = outdated.is_some();
        // A new discovery that fails has none of the old one's targets.
        let is_blind = is_reload && Discovery::of(&self.pool) != Discovery::Sound;
        let is_relabeled = |target: &&Target| {
            ending.contains(target.url.url().as_str()) || (is_reload && !ending.is_empty())
        };

        if (outdated == Some(Outdated::Job) && !kept.is_empty()) || new.iter().any(is_relabeled) {
            if self.debut.is_over() {
                // Those that stay as they are have no series to bring back.
                self.active.values().for_each(|active| active.is_heard.store(true, Ordering::Relaxed));
            }
            self.debut.interrupt(delay + self.round);
        } else if is_blind || (is_reload && !new.is_empty()) {
            self.debut.begin_anew();
        }
        if is_blind && !ending.is_empty() {
            self.debut.lose_targets();
        }
    }
}

fn place_in(interval: Duration, index: u32, count: u32) -> Duration {
    let spacing = interval / count;
    let together = (SHARED_TURN.div_duration_f32(spacing) as u32).clamp(1, MOST_IN_A_TURN);
    spacing * (index - index % together)
}

fn poll(pool: Arc<Pool>, tasks: &mut JoinSet<()>) -> DropGuard {
    let token = CancellationToken::new();
    let guard = token.clone().drop_guard();
    tasks.spawn(async move { _ = token.run_until_cancelled(pool.poll()).await });
    guard
}
