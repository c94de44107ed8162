//! Keeps one task for each target of a job, so that a slow target delays no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::{join, join_all};
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use crate::pipeline::{Counter, Intake};
use crate::prometheus::{Client, Dropped, Labels, Outcome, Pool, Scraper, Share, Target};
use crate::throttle::Throttle;

const LOOK_FOR_CHANGES_EVERY: Duration = Duration::from_millis(500);
/// In a large cluster something always changes. Resting this many times as long as a pass over the
/// targets took keeps discovery to a small part of a core.
const REST_FACTOR: u32 = 50;

pub struct Outlet {
    pub intake: Intake,
    pub left_out: Counter,
}

pub struct RunningPool {
    pub(super) pool: Pool,
    share: Share,
    client: Arc<Client>,
    outlet: Arc<Outlet>,
    /// By the target's identity.
    active: Mutex<HashMap<String, Active>>,
    is_over_limit: AtomicBool,
    invalid_targets: Throttle,
}

struct Active {
    labels: Labels<'static>,
    last: Arc<Mutex<Option<Outcome>>>,
    /// Tells the task where its target has moved. Dropping it ends the task.
    moves: mpsc::UnboundedSender<Target>,
}

impl RunningPool {
    pub fn new(pool: Pool, share: Share, outlet: Arc<Outlet>) -> Self {
        let (client, (active, is_over_limit, invalid_targets)) =
            (Arc::new(Client::new(pool.client.clone())), Default::default());
        Self { pool, share, client, outlet, active, is_over_limit, invalid_targets }
    }

    /// Never returns. Dropping it stops all scrapes, and marks nothing stale.
    pub async fn run(self: Arc<Self>) {
        let follow = async {
            let (mut tasks, mut seen) = (JoinSet::new(), None);
            loop {
                let (started, version) = (
                    Instant::now(),
                    self.pool.discoveries.iter().map(|source| source.version()).sum::<u64>(),
                );
                if seen.replace(version) != Some(version) {
                    self.reconcile(&mut tasks);
                }
                while tasks.try_join_next().is_some() {}
                sleep(LOOK_FOR_CHANGES_EVERY.max(started.elapsed() * REST_FACTOR)).await;
            }
        };
        join(join_all(self.pool.discoveries.iter().map(|source| source.poll())), follow).await;
    }

    /// Gives everything that is discovered now, with what becomes of it. Dropped targets are worked
    /// out afresh for whoever asks, since keeping them would cost more than all the rest.
    pub(super) fn visit(&self, mut visit: impl FnMut(Labels<'static>, Result<Target, Dropped>)) {
        for discovery in &self.pool.discoveries {
            discovery.visit(&mut |mut labels| {
                self.pool.job.complete(&mut labels);
                let target = Target::new(&labels, &self.pool.job, &self.share);
                visit(labels, target);
            });
        }
    }

    pub(super) fn last_outcome(&self, target: &Target) -> Option<Outcome> {
        self.active.lock().get(&target.identity())?.last.lock().clone()
    }

    fn reconcile(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        let (job, mut wanted) = (&self.pool.job, IndexMap::new());
        self.visit(|_, target| match target {
            Ok(target) => _ = wanted.entry(target.identity()).or_insert(target),
            Err(Dropped::Invalid(why)) if self.invalid_targets.fault() => {
                tracing::warn!("job {:?}: a target is left out: {why}", job.name)
            }
            Err(_) => {}
        });
        self.is_over_limit
            .store(job.limits.targets.is_some_and(|limit| wanted.len() > limit), Ordering::Relaxed);

        let mut active = self.active.lock();
        let gone = active.extract_if(|identity, _| !wanted.contains_key(identity));
        let mut gone: HashMap<_, _> = gone.map(|(_, gone)| (gone.labels.clone(), gone)).collect();
        wanted.retain(|identity, _| !active.contains_key(identity));
        // The first new target is scraped at once, and the others are spread over the interval.
        let count = wanted.len() as u32;
        for ((identity, target), index) in wanted.into_iter().zip(0..) {
            // A target that only moved goes on with the same series.
            if let Some(moved) = gone.remove(&target.labels) {
                _ = moved.moves.send(target);
                active.insert(identity, moved);
                continue;
            }
            let ((moves, moved), last) = (mpsc::unbounded_channel(), Arc::default());
            active.insert(identity, Active { labels: target.labels.clone(), last: Arc::clone(&last), moves });
            let first = Instant::now() + target.interval / count * index;
            tasks.spawn(self.clone().scrape(target, first, last, moved));
        }
    }

    async fn scrape(
        self: Arc<Self>,
        target: Target,
        first: Instant,
        last: Arc<Mutex<Option<Outcome>>>,
        mut moves: mpsc::UnboundedReceiver<Target>,
    ) {
        let schedule = |first, target: &Target| {
            let mut ticks = interval_at(first, target.interval);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            ticks
        };
        let (mut ticks, mut scraper) = (schedule(first, &target), Scraper::new(target, self.client.clone()));
        loop {
            let next_scrape = async {
                ticks.tick().await;
                scraper
                    .scrape(
                        self.is_over_limit
                            .load(Ordering::Relaxed)
                            .then_some("the job has more targets than `target_limit`"),
                    )
                    .await
            };
            tokio::select! {
                (batch, outcome) = next_scrape => {
                    self.outlet.left_out.add(outcome.series_left_out);
                    *last.lock() = Some(outcome);
                    // A refusal is counted and logged where it happens, and the next scrape is the retry.
                    _ = self.outlet.intake.submit(batch);
                }
                moved = moves.recv() => {
                    let Some(target) = moved else { break };
                    ticks = schedule(Instant::now(), &target);
                    scraper.move_to(target);
                }
            }
        }
        if last.lock().is_some() {
            _ = self.outlet.intake.submit(scraper.end());
        }
    }
}
